"""A scheduled program: loop nests over buffers, in the order in which they run."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from asyncrt.native.graph.nodes import Array, DType
from asyncrt.native.graph.views import Shape, View


@dataclass(eq=False)
class Buffer:
    """An input, an output, a constant, or else a temporary in the arena."""

    size: int
    dtype: DType
    array: Array | None = None  # of a constant


class Access(NamedTuple):
    """The element of a buffer that belongs to each point of a nest."""

    buffer: Buffer
    view: View
    # For packed weights, the distance from one tile's panel to the next along the vector axis.
    panel_stride: int = 0


class Load(NamedTuple):
    access: int  # a place in `Nest.accesses`


class Lookup(NamedTuple):
    """A load that is moved by `stride` elements for each unit of an index below `limit`."""

    access: int
    position: int  # the instruction that computes the index
    stride: int
    limit: int


class Literal(NamedTuple):
    value: float
    dtype: DType


class Apply(NamedTuple):
    function: str
    dtype: DType
    operands: tuple[int, ...]  # earlier instructions


class Total(NamedTuple):
    """The result of the nest's reduction."""


Instruction: TypeAlias = Load | Lookup | Literal | Apply | Total
Formula: TypeAlias = Sequence[Instruction]  # Its value is that of its last instruction.


class Reduction(NamedTuple):
    function: str
    dtype: DType
    factors: Sequence[Formula]  # one, or two whose product is summed


class Tiling(NamedTuple):
    """How a nest is cut into tiles, each of which is computed in registers."""

    vector_axis: int | None  # None if the nest has no axes
    width: int  # of a tile along that axis, if it is one of the result's
    row_axis: int | None
    rows: int
    order: tuple[int, ...]  # of the loops over the result's axes, outermost first
    group: int = 1  # how many terms of a product lie side by side in a vector, for each column


class Number(NamedTuple):
    """Names one of a nest's numbers."""

    kind: str  # an axis's "size", an access's "stride" along an axis, or a look-up's "limit"
    axis: int = 0
    access: int = 0


@dataclass(eq=False)
class Nest:
    """For each point of the result, reduce if there is a reduction, apply `formula`, and store.

    The first access is the result's. It never overlaps the others, so a point may be computed
    twice: the last tile along an axis is moved back to fit, and needs no code of its own.
    """

    shape: Shape  # the result's axes, then the reduced ones
    rank: int  # how many are the result's
    accesses: list[Access]
    formula: Formula
    reduction: Reduction | None = None
    row: Lookup | None = None  # moves the result by the scalar at `row.access`
    tiling: Tiling = Tiling(None, 1, None, 1, ())  # noqa: RUF009 (it is immutable)
    nanoseconds: float = 0.0  # a rough estimate
    next_panel: int | None = None  # an access that is only prefetched, at each term
    varying: Collection[Number] = ()  # those that differ among the model's shapes

    @property
    def buffers(self) -> list[Buffer]:
        return [access.buffer for access in self.accesses]

    @property
    def lookups(self) -> list[Lookup]:
        formulas = [self.formula, *(self.reduction.factors if self.reduction else ())]
        found = [each for formula in formulas for each in formula if isinstance(each, Lookup)]
        return found if self.row is None else [*found, self.row]

    def numbers(self) -> Iterator[tuple[Number, int]]:
        for axis, size in enumerate(self.shape):
            yield Number("size", axis), size
            for place, access in enumerate(self.accesses):
                yield Number("stride", axis, place), access.view.strides[axis]
        for lookup in self.lookups:
            yield Number("limit", access=lookup.access), lookup.limit

    def extent(self, axis: int) -> int:
        """How far a tile reaches along one of the result's axes."""
        tiling = self.tiling
        return {tiling.row_axis: tiling.rows, tiling.vector_axis: tiling.width}.get(axis, 1)

    def tiles(self, axis: int) -> int:
        return -(-self.shape[axis] // self.extent(axis))

    @property
    def is_along_terms(self) -> bool:
        """Whether its vectors lie along an axis that is reduced."""
        return self.tiling.vector_axis is not None and self.tiling.vector_axis >= self.rank

    @property
    def depth(self) -> int:
        """How many terms the reduction combines."""
        return math.prod(self.shape[self.rank :])


class Selection(NamedTuple):
    """Writes the largest `kept` of each row of `length` integers, in descending order."""

    buffers: Sequence[Buffer]  # the result's, then the operand's
    rows: int
    length: int
    kept: int

    @property
    def nanoseconds(self) -> float:
        return self.rows * self.length * (1 + self.kept / 16)


class Guard(NamedTuple):
    """Bails out unless a boolean is true."""

    condition: Access


class While(NamedTuple):
    condition: Access
    body: Sequence[Statement]


class Switch(NamedTuple):
    """Runs the arm that an integer numbers, or else the last."""

    condition: Access
    arms: Sequence[Sequence[Statement]]


Statement: TypeAlias = Nest | Selection | Guard | While | Switch


class Schedule(NamedTuple):
    inputs: Sequence[Buffer]
    outputs: Sequence[Buffer]
    statements: Sequence[Statement]


def walk(statements: Sequence[Statement]) -> Iterator[Statement]:
    """Yield every statement, each before those that it contains."""
    for statement in statements:
        yield statement
        if isinstance(statement, While):
            yield from walk(statement.body)
        elif isinstance(statement, Switch):
            for arm in statement.arms:
                yield from walk(arm)


def buffers_of(statement: Statement) -> Sequence[Buffer]:
    """The buffers that a statement itself touches, not counting those that it contains."""
    if isinstance(statement, Nest | Selection):
        return statement.buffers
    return [statement.condition.buffer]


def loads_of(formula: Formula) -> list[int]:
    return [each.access for each in formula if isinstance(each, Load | Lookup)]
