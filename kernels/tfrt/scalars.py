"""C's scalar arithmetic on Python numbers, and what the families of scalar kernels share."""

import math
import struct
from collections.abc import Callable

from asyncrt.registry import Constant, Site, declare_linked
from asyncrt_kernels.support import attribute

INTEGER_TYPES = tuple(f"{sign}i{width}" for sign in ("", "u") for width in (8, 16, 32, 64))

_F32 = struct.Struct("<f")


def integer_range(type_: str) -> range:
    size = 1 << int(type_.lstrip("ui"))
    return range(size) if type_.startswith("u") else range(-size // 2, size // 2)


def _wrapper(values: range) -> Callable[[int], int]:
    lowest, mask = values.start, values.stop - values.start - 1

    def wrap(value: int) -> int:
        return ((value - lowest) & mask) + lowest

    return wrap


# For each integer type, the function that drops the bits beyond its width.
WRAP = {type_: _wrapper(integer_range(type_)) for type_ in INTEGER_TYPES}
wrap_i32 = WRAP["i32"]


def round_f32(value: float) -> float:
    """Round to the nearest `f32`. One operation on doubles, so rounded, is that of `f32`."""
    try:
        rounded: float = _F32.unpack(_F32.pack(value))[0]
    except OverflowError:
        return math.copysign(math.inf, value)
    return rounded


def declare_constant(name: str, type_: str) -> None:
    @declare_linked(
        name, f"() -> ({type_})", attributes={"value": type_}, syntax="$value attr-dict"
    )
    def constant(site: Site) -> Constant:
        """Give `value`."""
        return Constant((attribute(site, "value"),))
