"""What the families share: sets of dtypes, ways to build a body, and checks on operands."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from asyncrt.registry import Site, dtypes, limits, tensors
from asyncrt.registry.tf_ops import Body

Tensor: TypeAlias = Any  # a NumPy array or NumPy scalar
DType: TypeAlias = dtypes.DType

FLOAT32 = dtypes.BY_NAME["float32"]
INT32 = dtypes.BY_NAME["int32"]
INT64 = dtypes.BY_NAME["int64"]

FLOATS = frozenset({"float16", "bfloat16", "float32", "float64"})
COMPLEX = frozenset({"complex64", "complex128"})
SIGNED = frozenset({"int8", "int16", "int32", "int64"})
UNSIGNED = frozenset({"uint8", "uint16", "uint32", "uint64"})
INDICES = frozenset({"int32", "int64"})
INTEGERS = SIGNED | UNSIGNED
INEXACT = FLOATS | COMPLEX
REALS = FLOATS | INTEGERS
NUMBERS = REALS | COMPLEX

# Below this many elements, a new buffer costs less than finding out whether an old one will do.
IN_PLACE_SIZE = 4096


def staged(site: Site, prepare: Callable[..., Body], *positions: int) -> Body:
    """Split an op in two: `prepare(*operands at positions)` returns the body for all operands.

    Those operands are axes, shapes and the like. Where they are constants, as they nearly always
    are, `prepare` runs once and only its body is left. A bad constant still fails at run time,
    because the op may stand in a branch that is never taken.
    """
    if all(position in site.constants for position in positions):
        try:
            return prepare(*(site.constants[position] for position in positions))
        except ValueError:
            pass
    return lambda *operands: prepare(*[operands[position] for position in positions])(*operands)


def shaped(site: Site, prepare: Callable[..., Body], count: int = 1) -> Body:
    """As `staged`, where `prepare` takes the shapes of the first `count` operands.

    It runs once if the op is specialised, and else on every call.
    """
    if site.layouts:
        return prepare(*(layout.shape for layout in site.layouts[:count]))
    if count == 1:
        return lambda x, *others: prepare(x.shape)(x, *others)
    return lambda *operands: prepare(*[x.shape for x in operands[:count]])(*operands)


def is_small(site: Site) -> bool:
    """Whether every operand is known to be too small to be worth writing into."""
    return bool(site.layouts) and all(layout.size < IN_PLACE_SIZE for layout in site.layouts)


def keeper(site: Site, position: int) -> Callable[[Tensor], Tensor]:
    """How to make an operand safe to keep beyond the request: read-only, and nobody's to change."""
    private = position in site.owned or position in site.constants

    def keep(tensor: Tensor) -> Tensor:
        kept = np.asarray(tensor) if private else np.array(tensor)
        kept.flags.writeable = False
        return kept

    return keep


def dtype_of(storage: np.dtype[Any]) -> DType:
    """The dtype that NumPy's `storage` holds. Objects count as strings."""
    return tensors.dtype_of(np.empty(0, storage))


def boxed(value: object) -> Tensor:
    """A scalar tensor that holds a Python object: bytes, a resource or a variant."""
    box = np.empty((), object)
    box[()] = value
    return box


def zeros(shape: Sequence[int], dtype: np.dtype[Any]) -> Tensor:
    """A new tensor of zeros, or of empty strings."""
    return np.full(shape, b"", object) if dtype.hasobject else np.zeros(shape, dtype)


def filled(shape: Sequence[int], value: Tensor) -> Tensor:
    """A new tensor with `value` throughout."""
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def check_size(shape: Sequence[int], itemsize: int, what: str) -> None:
    """Refuse a tensor that a small input would expand to, before any of it is allocated."""
    limits.CONSTANT_SIZE.check(math.prod(shape) * itemsize, f"{what}, of shape {list(shape)},")


def scalar(tensor: Tensor, what: str) -> Any:
    """The Python value of a tensor that must have rank 0."""
    if tensor.ndim:
        raise ValueError(f"{what} must be a scalar, but has shape {list(tensor.shape)}")
    return tensor.item()


def is_true(x: Tensor) -> bool:
    """Whether a scalar is not zero or empty, or whether any other tensor has elements."""
    return bool(x.size if x.ndim else x)


def vector(tensor: Tensor, what: str) -> list[Any]:
    """The Python values of a tensor that must have rank 1."""
    if tensor.ndim != 1:
        raise ValueError(f"{what} must be a vector, but has shape {list(tensor.shape)}")
    values: list[Any] = tensor.tolist()
    return values


def check_indices(indices: Tensor, limit: int, what: str = "indices") -> None:
    """Refuse an index outside `[0, limit)`: NumPy would count a negative one from the end."""
    if not indices.size:
        return
    if indices.size <= 32:
        values = indices.ravel().tolist()
        low, high = min(values), max(values)
    else:
        low, high = (
            indices.item(indices.argmin()),
            indices.item(indices.argmax()),
        )  # quicker than min
    if low < 0 or high >= limit:
        place = np.argwhere((indices < 0) | (indices >= limit))[0].tolist()
        where = f"[{','.join(map(str, place))}]" if place else ""
        raise ValueError(f"{what}{where} = {indices[tuple(place)]} is not in [0, {limit})")


def one_of(attribute: str, value: object, *supported: object) -> None:
    """Refuse an attribute's value unless it is among those `supported`."""
    if value not in supported:
        choices = ", ".join(map(repr, supported))
        raise ValueError(f"{attribute} = {value!r} is not supported; it can be {choices}")


def check_axis(axis: int, rank: int) -> int:
    """An axis of a tensor of `rank`, counted from the front."""
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} is not in [{-rank}, {rank})")
    return axis % rank


def element_count(shape: Tensor) -> float:
    """How many elements the sizes in `shape` ask for: the work of filling them."""
    return float(min(abs(math.prod(shape.ravel().tolist())), 1 << 62))


def extremes(dtype: DType, *, finite: bool = False) -> tuple[float, float]:
    """The lowest and the highest value of a real dtype."""
    if dtype.name in INTEGERS:
        bounds = np.iinfo(dtype.numpy)
        return bounds.min, bounds.max
    highest = math.inf
    if finite:
        highest = float(np.nextafter(*np.array([highest, 0], dtype.numpy)))
    return -highest, highest
