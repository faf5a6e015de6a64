"""TFRT's stream analysis, which groups a function's kernels into runs for one thread.

asyncrt places kernels by its own rules and never reads stream ids. It computes them so that a file
written here is the file that TFRT writes, and is scheduled there as TFRT intends.

Each op hangs under the operand's producer that is costliest to reach, which makes a tree. From the
leaves up, a leaf starts a stream and any other op merges its children's cheap streams and joins
one. The order of each step decides the ids, so it follows TFRT's `stream_analysis.cc`.
"""

from dataclasses import dataclass, field

from asyncrt.ir import CHAIN_TYPE, COST, COST_THRESHOLD, Attribute, Attributes, Function, IntAttr

_MERGE_DEPENDENT = "tfrt.merge_inter_dependent_streams"
_CHEAP_KERNEL = "tfrt.merge.chains"
# The only op in the dialects of TFRT's translator whose `_tfrt_cost` the analysis reads.
_COSTED_KERNEL = "tfrt_test.test_cost"


@dataclass(slots=True, eq=False)
class _Stream:
    id: int
    cost: int = 0
    has_return: bool = False
    merged_into: "_Stream | None" = None
    # The streams that it exchanges data with, in the order found. Some may have merged since.
    neighbours: "dict[_Stream, None]" = field(default_factory=dict)

    def latest(self) -> "_Stream":
        """Return the stream that this one is now part of."""
        last = self
        while last.merged_into is not None:
            last = last.merged_into
        stream = self
        while stream.merged_into is not None:
            stream.merged_into, stream = last, stream.merged_into
        return last

    def absorb(self, other: "_Stream") -> None:
        for neighbour in other.neighbours:
            if neighbour.latest() is not self:
                self.neighbours[neighbour.latest()] = None
        self.neighbours.pop(other, None)
        other.neighbours.clear()
        self.has_return |= other.has_return
        self.cost += other.cost
        other.merged_into = self


@dataclass(slots=True, eq=False)
class _Node:
    cost: int
    cost_from_root: int
    children: "list[_Node]" = field(default_factory=list)
    side_users: "dict[_Node, None]" = field(default_factory=dict)  # of its data, not children


def stream_ids(function: Function, module_attributes: Attributes) -> list[int]:
    """Return the stream of the function's entry, then that of each op."""
    options = {**module_attributes, **function.attributes}
    threshold = _positive(options.get(COST_THRESHOLD))
    nodes = _build_tree(function, default_cost=threshold or 1)
    builder = _StreamBuilder(
        threshold or max(node.cost_from_root for node in nodes),
        from_root=threshold is None,
        merge_dependent=options.get(_MERGE_DEPENDENT) == IntAttr(1, "i1"),
    )
    for node in reversed(nodes):
        builder.place(node, is_return=node is nodes[-1])
    return [builder.streams[node].latest().id for node in nodes[:-1]]


def _positive(attribute: Attribute | None) -> int | None:
    if isinstance(attribute, IntAttr) and attribute.type != "i1" and attribute.value > 0:
        return attribute.value
    return None


def _build_tree(function: Function, default_cost: int) -> list[_Node]:
    """Return a node for the entry, for each op and for the return."""
    root = _Node(1, 1)
    nodes = [root]
    producers = [root] * len(function.argument_types)

    def add(cost: int, operands: tuple[int, ...]) -> _Node:
        node = _Node(cost, cost)
        parent = root
        if operands:
            parent = max((producers[r] for r in operands), key=lambda n: n.cost_from_root)
            node.cost_from_root += parent.cost_from_root
        parent.children.append(node)
        for register in operands:
            producer = producers[register]
            if producer is not parent and function.register_types[register] != CHAIN_TYPE:
                producer.side_users[node] = None
        nodes.append(node)
        return node

    for op in function.ops:
        cost = default_cost
        if op.name == _CHEAP_KERNEL:
            cost = 1
        elif op.name == _COSTED_KERNEL:
            cost = _positive(op.attributes.get(COST)) or default_cost
        producers += [add(cost, op.operands)] * len(op.results)
    add(1, function.returns)
    return nodes


class _StreamBuilder:
    """With `from_root`, the threshold is the critical path's cost and limits whole paths."""

    def __init__(self, threshold: int, *, from_root: bool, merge_dependent: bool) -> None:
        self.streams: dict[_Node, _Stream] = {}
        self._threshold = threshold
        self._from_root = from_root
        self._merge_dependent = merge_dependent
        self._count = 0

    def place(self, node: _Node, *, is_return: bool) -> None:
        """Give `node` a stream. All the nodes after it have one."""
        if not node.children:
            self._join(node, _Stream(self._count, has_return=is_return))
            self._count += 1
            return
        base = node.cost_from_root if self._from_root else 0
        children = [self.streams[child] for child in node.children]
        if self._merge_dependent and len(children) > 1:
            children = self._merge_neighbours(children, base)
        chosen, last_cheap = self._merge_cheap(children, base)
        self._join(node, chosen)
        if self._from_root or last_cheap is None or last_cheap is chosen:
            return
        if last_cheap.cost < self._threshold:
            chosen.absorb(last_cheap)

    def _join(self, node: _Node, stream: _Stream) -> None:
        self.streams[node] = stream
        stream.cost += node.cost
        if self._merge_dependent:
            for user in node.side_users:
                other = self.streams[user].latest()
                if other is not stream:
                    stream.neighbours[other] = None
                    other.neighbours[stream] = None

    def _merge_cheap(self, children: list[_Stream], base: int) -> tuple[_Stream, _Stream | None]:
        """Merge each run of cheap streams until it reaches the threshold.

        Return the stream for their parent to join, which is the return's or else the costliest,
        and the last run.
        """
        run = returning = None
        costliest, highest = children[0], 0
        for stream in children:
            if base + stream.cost < self._threshold:
                added = stream.cost if self._from_root else 0
                if run is None or base + run.cost + added >= self._threshold:
                    run = stream
                else:
                    run.absorb(stream)
                    stream = run
            if stream.cost > highest:
                costliest, highest = stream, stream.cost
            if stream.has_return:
                returning = stream
        return returning or costliest, run

    def _merge_neighbours(self, children: list[_Stream], base: int) -> list[_Stream]:
        """Merge siblings that exchange data, and return those that are left."""
        siblings = set(children)
        for stream in children:
            if stream.merged_into is not None:
                continue
            found = dict.fromkeys(s.latest() for s in stream.neighbours if s in siblings)
            cheap = [s for s in found if s.cost < self._threshold and s is not stream]
            for other in _in_hash_order(cheap):
                stream.absorb(other)
                if base + stream.cost >= self._threshold:
                    break
        return [stream for stream in children if stream.merged_into is None]


def _in_hash_order(streams: list[_Stream]) -> list[_Stream]:
    """Order `streams` as LLVM's `DenseSet<int>` orders their ids, since TFRT iterates over one."""
    size = 64
    while 4 * len(streams) >= 3 * size:
        size *= 2
    buckets: dict[int, _Stream] = {}
    for stream in streams:
        bucket, step = stream.id * 37 % size, 1
        while bucket in buckets:
            bucket, step = (bucket + step) % size, step + 1
        buckets[bucket] = stream
    return [buckets[bucket] for bucket in sorted(buckets)]
