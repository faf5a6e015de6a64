"""The nodes of a tensor graph.

A node computes a row-major array, and reads each operand through a strided view. So reshaping,
transposing, slicing and broadcasting make no node. No node can trap, whatever its operands hold:
an index is clamped and a zero divisor replaced. A `Check` beside it bails out in those cases.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from asyncrt.native.graph.views import Shape, View

DType: TypeAlias = np.dtype[Any]
Array: TypeAlias = NDArray[Any]

BOOL, FLOAT32, INT32, INT64 = map(np.dtype, ("bool", "float32", "int32", "int64"))
DTYPES = frozenset(
    [BOOL, FLOAT32, *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8))]
)

_serials = itertools.count()


class Unsupported(Exception):
    """The computation cannot be compiled for these operands. The message says why."""


@dataclass(frozen=True, eq=False)
class Scope:
    """The top level of a graph, the body of a loop, or one arm of a branch."""

    depth: int = 0


TOP = Scope()


@dataclass(frozen=True, eq=False)
class Operand:
    node: Node
    view: View
    # A node belongs to the deepest scope of its operands. So work that does not depend on a loop's
    # state is done before the loop, with no pass to move it there.
    scope: Scope = TOP

    @property
    def is_whole(self) -> bool:
        """Whether it has all of the node's elements, in their order."""
        return self.view.is_dense and self.view.size == self.node.size


@dataclass(eq=False, repr=False)
class Node:
    shape: Shape
    dtype: DType
    operands: Sequence[Operand] = ()

    def __post_init__(self) -> None:
        if self.dtype not in DTYPES:
            raise Unsupported(f"{self.dtype} is not a native dtype")
        self.serial = next(_serials)  # An operand is always older than its reader.
        scopes = [operand.scope for operand in self.operands]
        self.scope = max(scopes, key=lambda scope: scope.depth, default=TOP)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def blocks(self) -> Sequence[Block]:
        return ()


@dataclass(eq=False, repr=False)
class Input(Node):
    """An argument of the graph."""


@dataclass(eq=False, repr=False, kw_only=True)
class Constant(Node):
    array: Array  # row-major


@dataclass(eq=False, repr=False, kw_only=True)
class Map(Node):
    """An elementwise function of operands that all have the node's shape."""

    function: str  # a name in `codegen.elementwise`


@dataclass(eq=False, repr=False, kw_only=True)
class Gather(Node):
    """Each element of the first operand, moved `stride` elements for each unit of the second."""

    stride: int
    limit: int  # the second operand is clamped to below this
    in_turn: bool = False  # a loop is expected to ask for every index


@dataclass(eq=False, repr=False, kw_only=True)
class Reduce(Node):
    """Combines one operand, or the product of two, along `axes`.

    With overlapping and broadcast views this is also a matrix product, a convolution or a pooling.
    """

    function: str
    axes: tuple[int, ...]


def identity(function: str, dtype: DType) -> float:
    """The value with which a reduction starts."""
    if function not in ("maximum", "minimum"):
        return {"add": 0, "or": 0, "multiply": 1, "and": 1}[function]
    if dtype.kind == "f":
        return -math.inf if function == "maximum" else math.inf
    return np.iinfo(dtype).min if function == "maximum" else np.iinfo(dtype).max


@dataclass(eq=False, repr=False)
class Largest(Node):
    """The largest elements of each row of a dense int64 matrix, descending. No two are equal."""


@dataclass(eq=False, repr=False, kw_only=True)
class Store(Node):
    """Writes its operand to a part of the `Join` or `Update` that owns it."""

    place: View


@dataclass(eq=False, repr=False)
class Join(Node):
    """A new array. Its operands are the `Store`s that fill it."""


@dataclass(eq=False, repr=False)
class Update(Node):
    """The first operand, with the row at the second replaced by a `Store`, which is the third."""


@dataclass(eq=False, repr=False)
class Variable(Node):
    """A value that a `Loop` or a `Branch` assigns."""


@dataclass(eq=False, repr=False)
class Check(Node):
    """Bails out unless its operand, a boolean scalar, is true."""


@dataclass(eq=False)
class Block:
    """What one scope computes: all that its effects and its results depend on."""

    scope: Scope
    effects: list[Node] = field(default_factory=list)  # its checks, loops and branches
    results: Sequence[Operand] = ()

    def ends(self) -> list[Node]:
        return [*self.effects, *(result.node for result in self.results)]


@dataclass(eq=False, repr=False, kw_only=True)
class Loop(Node):
    """Runs `body` while the first value of its state is true. The operands are the first state."""

    body: Block
    state: Sequence[Variable]  # as the body reads it
    results: Sequence[Variable]  # the last state

    @property
    def blocks(self) -> Sequence[Block]:
        return [self.body]


@dataclass(eq=False, repr=False, kw_only=True)
class Branch(Node):
    """Runs the arm that its operand numbers, or the last one if there is no such arm."""

    arms: Sequence[Block]
    results: Sequence[Variable]

    @property
    def blocks(self) -> Sequence[Block]:
        return self.arms
