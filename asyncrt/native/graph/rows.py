"""Finds out whether the rows of a batch are computed apart from each other.

Each element of the inputs is given a *mark* for its row. Every node then gets marks in place of
elements: the union of the marks of all that each element is computed from. A row's mark has the
bits of its number and the bits of that number's complement, so no mark is part of another.
"""

from collections.abc import Collection, Sequence

import numpy as np

from asyncrt.native import background
from asyncrt.native.graph import nodes
from asyncrt.native.graph.control import Graph
from asyncrt.native.graph.nodes import Array, Block, Node, Operand
from asyncrt.native.graph.tensors import viewed
from asyncrt.native.graph.views import Shape, View

MOST_ROWS = 1 << 16

_NO_MARK = np.zeros((), np.uint32)


def rows_are_independent(graph: Graph, inputs: Collection[int], outputs: Collection[int]) -> bool:
    """Whether each row of `outputs` depends on no other row of `inputs`, nor the rest on any.

    The rows lie along the first axis. Checks do not count, since they change no result.
    """
    marks = _Marks(graph)
    marks.of |= {graph.inputs[place]: _own(graph.inputs[place].shape).copy() for place in inputs}
    marks.spread(graph.top)
    return not marks.steer and not any(
        (marks.read(result) & ~(_own(result.view.shape) if place in outputs else _NO_MARK)).any()
        for place, result in enumerate(graph.top.results)
    )


def _own(shape: Shape) -> Array:
    numbers = np.arange(shape[0], dtype=np.uint32).reshape(-1, *[1] * (len(shape) - 1))
    return np.broadcast_to(numbers | ~numbers << 16, shape)


def _union(marks: Array, axes: Sequence[int]) -> Array:
    """Unite along `axes`, and keep them. An axis that only repeats its marks shrinks to one."""
    compact = marks[tuple(slice(None if stride else 1) for stride in marks.strides)]
    united: Array = np.bitwise_or.reduce(compact, tuple(axes), keepdims=True)
    return united


class _Marks:
    def __init__(self, graph: Graph) -> None:
        self.of: dict[Node, Array] = {}  # row-major; a node that is absent has none
        self.steer = False  # whether a row decides a branch, or how long a loop runs
        self._nodes = graph.needed()
        # Marks are as large as tensors, so each goes with its last reader, unless that may rerun.
        self._last_reader = {each.node: node for node in self._nodes for each in node.operands}
        blocks = [graph.top, *(block for node in self._nodes for block in node.blocks)]
        self._lasting = {result.node for block in blocks for result in block.results}
        for node in self._nodes:
            if node.scope is not nodes.TOP or isinstance(node, nodes.Variable):
                self._lasting.update([node, *(operand.node for operand in node.operands)])

    def read(self, operand: Operand, view: View | None = None) -> Array:
        view = view or operand.view
        if operand.node not in self.of:
            return np.broadcast_to(_NO_MARK, view.shape)
        return viewed(self.of[operand.node], view)

    def _add(self, node: Node, marks: Array, place: View | None = None) -> bool:
        """Return whether that has added any."""
        if node not in self.of:
            self.of[node] = np.zeros(node.shape, np.uint32)
        old = self.of[node] if place is None else viewed(self.of[node], place)
        is_new = bool((marks & ~old).any())
        old |= marks
        return is_new

    def spread(self, block: Block) -> None:
        for node in self._nodes:
            if node.scope is block.scope:
                background.pause()
                self._mark(node)
                for operand in node.operands:
                    if (
                        self._last_reader[operand.node] is node
                        and operand.node not in self._lasting
                    ):
                        self.of.pop(operand.node, None)

    def _mark(self, node: Node) -> None:
        match node:
            case nodes.Loop():
                self._assign(node.state, node.operands)
                self.spread(node.body)
                while self._assign(node.state, node.body.results):
                    self.spread(node.body)
                self.of |= {
                    last: self.of[v] for last, v in zip(node.results, node.state, strict=True)
                }
                self.steer |= bool(self.of[node.state[0]].any())
            case nodes.Branch():
                self.steer |= bool(self.read(node.operands[0]).any())
                for arm in node.arms:
                    self.spread(arm)
                    self._assign(node.results, arm.results)
            case _ if not any(operand.node in self.of for operand in node.operands):
                pass
            case nodes.Map() | nodes.Store():
                for operand in node.operands:
                    self._add(node, self.read(operand))
            case nodes.Gather():
                table, index = node.operands
                shape, strides, offset = table.view
                reach = View((node.limit, *shape), (node.stride, *strides), offset)
                self._add(node, _union(self.read(table, reach), [0])[0] | self.read(index))
            case nodes.Reduce():
                for operand in node.operands:
                    self._add(node, _union(self.read(operand), node.axes).squeeze(node.axes))
            case nodes.Largest():
                self._add(node, _union(self.read(node.operands[0]), [1]))
            case nodes.Join():
                for part in node.operands:
                    assert isinstance(part.node, nodes.Store)
                    self._add(node, self.read(part), part.node.place)
            case nodes.Update():
                rows, at, row = map(self.read, node.operands)
                self._add(node, rows | at | row.reshape(node.shape[1:]))
            case _:
                assert isinstance(node, nodes.Check)

    def _assign(self, variables: Sequence[Node], values: Sequence[Operand]) -> bool:
        pairs = zip(variables, values, strict=False)  # An arm that bails out has no values.
        return sum(self._add(variable, self.read(value)) for variable, value in pairs) > 0
