"""A whole graph: its inputs and outputs, and the checks, loops and branches between them."""

import contextlib
from collections.abc import Callable, Iterator, Sequence

from asyncrt.native.graph import nodes
from asyncrt.native.graph.nodes import BOOL, Block, DType, Node, Scope, Unsupported
from asyncrt.native.graph.operations import assemble, reduce, store
from asyncrt.native.graph.tensors import Tensor, constant
from asyncrt.native.graph.views import Shape, View


class Graph:
    """Tensors compute without it. It records what must happen in a certain scope."""

    def __init__(self) -> None:
        self.inputs: list[nodes.Input] = []
        self.top = self._block = Block(nodes.TOP)

    @property
    def scope(self) -> Scope:
        return self._block.scope

    def input(self, shape: Shape, dtype: DType) -> Tensor:
        self.inputs.append(nodes.Input(shape, dtype))
        return Tensor.of(self.inputs[-1])

    def finish(self, outputs: Sequence[Tensor]) -> None:
        self.top.results = list(map(self._fresh, outputs))

    def needed(self) -> list[Node]:
        """All the nodes that are needed, oldest first."""
        needed: set[Node] = set()
        pending = list(self.top.ends())
        while pending:
            if (node := pending.pop()) not in needed:
                needed.add(node)
                pending += [operand.node for operand in node.operands]
                pending += [end for block in node.blocks for end in block.ends()]
        return sorted(needed, key=lambda node: node.serial)

    def require(self, condition: Tensor) -> None:
        """Bail out unless every element of `condition` is true."""
        verdict = reduce("and", condition, range(condition.ndim))
        self._block.effects.append(nodes.Check((), BOOL, [verdict.within(self.scope)]))

    def update(self, rows: Tensor, index: Tensor, row: Tensor) -> Tensor:
        """`rows`, with `row` at the scalar `index`, which is clamped."""
        part = store(row.within(self.scope), View.dense(rows.shape[1:]))
        return Tensor.of(nodes.Update(rows.shape, rows.dtype, [rows, index, part]))

    def loop(
        self, initial: Sequence[Tensor], step: Callable[[list[Tensor]], Sequence[Tensor]]
    ) -> list[Tensor]:
        """Replace the state by `step(state)` while its first value is true. Return the last."""
        operands = list(map(self._fresh, initial))
        with self._nested() as body:
            state = self._variables(initial)
            body.results = following = step(list(map(Tensor.of, state)))
        if _layouts(following) != _layouts(initial):
            raise Unsupported("a shape changes in a loop")
        results = self._variables(initial)
        loop = nodes.Loop((), BOOL, operands, body=body, state=state, results=results)
        self._block.effects.append(loop)
        return list(map(Tensor.of, results))

    def branch(
        self, index: Tensor, arms: Sequence[Callable[[], Sequence[Tensor] | None]], likely: int
    ) -> list[Tensor]:
        """The results of the arm at `index`, or of the last arm if there is none there.

        An arm bails out if it gives None, or results that are not shaped as the likely arm's are.
        It should take its operands `within(graph.scope)`, or its work is done in any case.
        """
        blocks, expected = {}, None
        for number in sorted(range(len(arms)), key=lambda number: number != likely):
            with self._nested() as blocks[number]:
                values = arms[number]()
                expected = values if number == likely else expected
                assert expected is not None
                if values is not None and _layouts(values) == _layouts(expected):
                    self._block.results = list(map(self._fresh, values))
                else:
                    self._block.effects.clear()
                    self.require(constant(False))
        results = self._variables(expected or ())
        ordered = [blocks[number] for number in range(len(arms))]
        operands = [index.within(self.scope)]
        self._block.effects.append(nodes.Branch((), BOOL, operands, arms=ordered, results=results))
        return list(map(Tensor.of, results))

    @contextlib.contextmanager
    def _nested(self) -> Iterator[Block]:
        outer = self._block
        self._block = Block(Scope(outer.scope.depth + 1))
        try:
            yield self._block
        finally:
            self._block = outer

    def _fresh(self, value: Tensor) -> Tensor:
        """A copy that has a buffer to itself. It is free where fusion computes the value there."""
        return assemble(value.shape, [(value.within(self.scope), View.dense(value.shape))])

    def _variables(self, values: Sequence[Tensor]) -> list[nodes.Variable]:
        variables = [nodes.Variable(value.shape, value.dtype) for value in values]
        for variable in variables:
            variable.scope = self.scope
        return variables


def _layouts(values: Sequence[Tensor]) -> list[tuple[Shape, DType]]:
    return [(value.shape, value.dtype) for value in values]
