"""Turns a fused graph into statements, and gives a buffer to each node that is stored."""

from collections.abc import Callable, Sequence

from asyncrt.native import background
from asyncrt.native.graph import Graph, nodes
from asyncrt.native.graph.nodes import Block, Node, Operand
from asyncrt.native.graph.tensors import own_size
from asyncrt.native.graph.views import View
from asyncrt.native.schedule import statements as s
from asyncrt.native.schedule.fusion import Fusion
from asyncrt.native.schedule.statements import Access, Buffer, Nest, Statement


def schedule(graph: Graph) -> s.Schedule:
    scheduler = _Scheduler(Fusion(graph))
    statements = scheduler.block(graph.top)
    outputs = [scheduler.buffer(result.node) for result in graph.top.results]
    return s.Schedule(list(map(scheduler.buffer, graph.inputs)), outputs, statements)


class _Scheduler:
    def __init__(self, fusion: Fusion) -> None:
        self._fusion = fusion
        self._buffers: dict[Node, Buffer] = {}

    def buffer(self, node: Node) -> Buffer:
        if node not in self._buffers:
            array = node.array if isinstance(node, nodes.Constant) else None
            self._buffers[node] = Buffer(node.size, node.dtype, array)
        return self._buffers[node]

    def _access(self, operand: Operand) -> Access:
        return Access(self.buffer(operand.node), operand.view)

    def block(self, block: Block) -> list[Statement]:
        statements: list[Statement] = []
        for node in self._fusion.nodes[block.scope]:
            background.pause()
            if node not in self._fusion.root:
                statements += self._statements(node)
        return statements

    def _statements(self, node: Node) -> Sequence[Statement]:
        match node:
            case nodes.Map() | nodes.Gather() | nodes.Reduce():
                return [self._nest(node, Access(self.buffer(node), View.dense(node.shape)))]
            case nodes.Join():
                return [self._store(part, self.buffer(node)) for part in node.operands]
            case nodes.Update():
                return self._update(node)
            case nodes.Largest():
                (keys,) = node.operands
                buffers = [self.buffer(node), self.buffer(keys.node)]
                rows, length = keys.view.shape
                return [s.Selection(buffers, rows, length, node.shape[1])]
            case nodes.Check():
                return [s.Guard(self._access(node.operands[0]))]
            case nodes.Loop():
                return [self._loop(node)]
            case nodes.Branch():
                for arm in node.arms:
                    for result, variable in zip(arm.results, node.results, strict=False):
                        self._buffers[result.node] = self.buffer(variable)
                return [s.Switch(self._access(node.operands[0]), list(map(self.block, node.arms)))]
        return []

    def _nest(self, root: Node, result: Access) -> Nest:
        return _NestBuilder(self._fusion, self.buffer, root, result).nest

    def _store(self, part: Operand, buffer: Buffer) -> Nest:
        assert isinstance(part.node, nodes.Store)
        return self._nest(part.node, Access(buffer, part.node.place))

    def _update(self, node: nodes.Update) -> list[Statement]:
        rows, index, part = node.operands
        statements: list[Statement] = []
        if self._fusion.may_overwrite(node):
            self._buffers[node] = self.buffer(rows.node)
        else:
            statements.append(_copy(self._access(rows), self.buffer(node)))
        nest = self._store(part, self.buffer(node))
        nest.row = s.Lookup(len(nest.accesses), 0, node.size // node.shape[0], node.shape[0])
        nest.accesses.append(Access(self.buffer(index.node), index.view.broadcast(nest.shape)))
        return [*statements, nest]

    def _loop(self, loop: nodes.Loop) -> s.While:
        state = [self.buffer(first.node) for first in loop.operands]
        self._buffers.update(zip(loop.state, state, strict=True))
        self._buffers.update(zip(loop.results, state, strict=True))
        body = self.block(loop.body)
        copies = []
        for buffer, result in zip(state, loop.body.results, strict=True):
            source = self._access(result)
            if source.buffer is buffer and result.is_whole:
                continue
            if source.buffer in state:  # An earlier copy may overwrite it, so it is set aside.
                spare = Buffer(buffer.size, buffer.dtype)
                body.append(_copy(source, spare))
                source = Access(spare, View.dense(source.view.shape))
            copies.append(_copy(source, buffer))
        return s.While(Access(state[0], View.dense(())), [*body, *copies])


def _copy(source: Access, buffer: Buffer) -> Nest:
    shape = source.view.shape
    return Nest(shape, len(shape), [Access(buffer, View.dense(shape)), source], [s.Load(1)])


class _NestBuilder:
    """Writes out the formulas of the nodes that are fused into one root."""

    def __init__(
        self, fusion: Fusion, buffer: Callable[[Node], Buffer], root: Node, result: Access
    ) -> None:
        self._fusion = fusion
        self._buffer = buffer
        self.nest = nest = Nest(root.shape, len(root.shape), [result], [])
        formula: list[s.Instruction] = []
        self._compute(root, formula, {}, range(nest.rank))
        nest.formula = formula
        # The epilogue's accesses stay where they are while the reduction runs.
        for place, (its_buffer, view, _) in enumerate(nest.accesses):
            strides = view.strides + (0,) * (len(nest.shape) - len(view.shape))
            nest.accesses[place] = Access(its_buffer, View(nest.shape, strides, view.offset))

    def _compute(
        self, node: Node, formula: list[s.Instruction], done: dict[Node, int], axes: Sequence[int]
    ) -> int:
        """Append what computes `node`. `axes` lists its axes in the order of the nest's."""
        match node:
            case nodes.Store():
                return self._read(node.operands[0], formula, done, axes)
            case nodes.Map():
                operands = [self._read(each, formula, done, axes) for each in node.operands]
                formula.append(s.Apply(node.function, node.dtype, tuple(operands)))
            case nodes.Gather():
                table, index = node.operands
                position = self._read(index, formula, done, axes)
                formula.append(s.Lookup(self._add(table, axes), position, node.stride, node.limit))
            case nodes.Reduce():
                self._reduce(node)
                formula.append(s.Total())
        return len(formula) - 1

    def _reduce(self, node: nodes.Reduce) -> None:
        view = node.operands[0].view
        axes = [*(axis for axis in range(len(view.shape)) if axis not in node.axes), *node.axes]
        factors: list[list[s.Instruction]] = [[] for _ in node.operands]
        for operand, factor in zip(node.operands, factors, strict=True):
            self._read(operand, factor, {}, axes)
        self.nest.shape = view.with_axes(axes).shape
        self.nest.reduction = s.Reduction(node.function, node.dtype, factors)

    def _read(
        self,
        operand: Operand,
        formula: list[s.Instruction],
        done: dict[Node, int],
        axes: Sequence[int],
    ) -> int:
        node = operand.node
        if node in self._fusion.root:
            if node not in done:
                done[node] = self._compute(node, formula, done, axes)
            return done[node]
        if isinstance(node, nodes.Constant) and own_size(operand.view) == 1:
            formula.append(s.Literal(node.array.item(operand.view.offset), node.dtype))
        else:
            formula.append(s.Load(self._add(operand, axes)))
        return len(formula) - 1

    def _add(self, operand: Operand, axes: Sequence[int]) -> int:
        self.nest.accesses.append(Access(self._buffer(operand.node), operand.view.with_axes(axes)))
        return len(self.nest.accesses) - 1
