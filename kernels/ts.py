"""`ts`: tensor shapes. A shape is a tuple, and a partial shape of unknown rank is None."""

import operator
from collections.abc import Iterable
from typing import TypeAlias

from asyncrt import ProgramError
from asyncrt.registry import Constant, Site, ValueType, declare, declare_linked, declare_type
from asyncrt_kernels.support import attribute, failure
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt.scalars import WRAP
from asyncrt_kernels.tfrt_tensor import Shape, format_list

SHAPE = "!ts.shape"
_PARTIAL = "!ts.partial_shape"
_DIMENSIONS = {"value": "array<i64>"}

PartialShape: TypeAlias = Shape | None


def _as_partial_shape(dimensions: Iterable[int] | None) -> PartialShape:
    return None if dimensions is None else tuple(map(operator.index, dimensions))


def _as_shape(dimensions: Iterable[int]) -> Shape:
    shape = tuple(map(operator.index, dimensions))
    if any(dimension < 0 for dimension in shape):
        raise ProgramError(f"the shape {format_list(shape)} has a negative dimension")
    return shape


declare_type(SHAPE, ValueType(accept=_as_shape))
declare_type(_PARTIAL, ValueType(accept=_as_partial_shape))


@declare_linked(
    "ts.build_shape", f"() -> ({SHAPE})", attributes=_DIMENSIONS, syntax="$value attr-dict"
)
def build_shape(site: Site) -> Constant:
    """Give the shape `value`."""
    return Constant((_as_shape(attribute(site, "value")),))


@declare("ts.print_shape", f"({SHAPE}) -> (!tfrt.chain)")
def print_shape(shape: Shape) -> None:
    """Print a shape."""
    emit(f"shape = {format_list(shape)}")


@declare("ts.equal_shape", f"({SHAPE}, {SHAPE}) -> (i1)")
def equal_shape(left: Shape, right: Shape) -> bool:
    """Say whether two shapes are the same."""
    return left == right


@declare("ts.get_dimension", f"({SHAPE}, i32) -> (i64)")
def get_dimension(shape: Shape, index: int) -> int:
    """Give one dimension."""
    if not 0 <= index < len(shape):
        raise failure(f"the shape {format_list(shape)} has no dimension {index}")
    return shape[index]


@declare("ts.get_num_elements", f"({SHAPE}) -> (i64)")
def get_num_elements(shape: Shape) -> int:
    """Multiply the dimensions."""
    count = 1
    for dimension in shape:
        count = WRAP["i64"](count * dimension)
    return count


def _declare_fixed_rank(rank: int) -> None:
    fixed = f"!ts.fixed_rank_shape.{rank}"

    @declare(f"ts.as_fixed_rank_shape.{rank}", f"({SHAPE}) -> ({fixed})")
    def as_fixed_rank_shape(shape: Shape) -> Shape:
        """Check a shape's rank, and put it in its type."""
        if len(shape) != rank:
            raise failure(f"the shape {format_list(shape)} is not of rank {rank}")
        return shape

    @declare(f"ts.print_fixed_rank_shape.{rank}", f"({fixed}) -> (!tfrt.chain)")
    def print_fixed_rank_shape(shape: Shape) -> None:
        """Print a shape of fixed rank, or `[]` if it has no elements."""
        emit(f"fixed_rank_shape = {format_list(shape if all(shape) else ())}")


for _rank in range(4):
    _declare_fixed_rank(_rank)


@declare_linked(
    "ts.build_partial_shape",
    f"() -> ({_PARTIAL})",
    attributes=_DIMENSIONS,
    syntax="$value attr-dict",
)
def build_partial_shape(site: Site) -> Constant:
    """Give the partial shape `value`, in which -1 is an unknown dimension."""
    return Constant((_as_partial_shape(attribute(site, "value")),))


@declare_linked("ts.build_unranked_partial_shape", f"() -> ({_PARTIAL})")
def build_unranked_partial_shape(site: Site) -> Constant:
    """Give the partial shape of unknown rank."""
    return Constant((None,))


@declare("ts.print_partial_shape", f"({_PARTIAL}) -> (!tfrt.chain)")
def print_partial_shape(shape: PartialShape) -> None:
    """Print a partial shape."""
    emit(f"partial_tensor_shape = {'Unknown rank' if shape is None else format_list(shape)}")


@declare("ts.to_shape", f"({_PARTIAL}) -> ({SHAPE})")
def to_shape(shape: PartialShape) -> Shape:
    """Turn a partial shape into a shape, or fail if any of it is unknown."""
    if shape is None:
        raise failure("Unknown rank")
    unknown = [index for index, dimension in enumerate(shape) if dimension < 0]
    if unknown:
        raise failure(f"Unknown dimensions at following indices = {format_list(unknown)}")
    return shape


@declare("ts.to_partial_shape", f"({SHAPE}) -> ({_PARTIAL})")
def to_partial_shape(shape: Shape) -> PartialShape:
    """Turn a shape into a partial shape."""
    return shape
