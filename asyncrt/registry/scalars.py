"""The scalar types: how a caller's number becomes one."""

import functools
import math
import operator
import struct
from collections.abc import Callable, Iterator
from typing import Any

_INTEGER_CODES = {8: "b", 16: "h", 32: "i", 64: "q"}


def _unwrap(value: Any) -> Any:
    """Take the number out of a tensor of rank 0."""
    if getattr(value, "shape", None) == () and hasattr(value, "__array__"):
        return value.__array__().item()
    return value


def _accept_integer(low: int, high: int, value: Any) -> int:
    number = operator.index(_unwrap(value))
    if not low <= number <= high:
        raise ValueError(f"{number} is not between {low} and {high}")
    return number


def _accept_bool(value: Any) -> bool:
    return bool(_accept_integer(0, 1, value))


def _accept_float(code: str, value: Any) -> float:
    number = _unwrap(value)
    if not hasattr(number, "__float__"):
        raise TypeError(f"a {type(number).__name__} is not a number")
    try:
        rounded: float = struct.unpack(code, struct.pack(code, float(number)))[0]
    except OverflowError:
        return math.inf if number > 0 else -math.inf
    return rounded


def scalar_types() -> Iterator[tuple[str, Callable[[Any], Any], str | None]]:
    """Yield each type's name, its `accept` function and its `struct` code."""
    yield "i1", _accept_bool, None
    for bits, code in _INTEGER_CODES.items():
        half = 1 << bits - 1
        yield f"i{bits}", functools.partial(_accept_integer, -half, half - 1), code
        yield f"ui{bits}", functools.partial(_accept_integer, 0, 2 * half - 1), code.upper()
    for name, code in {"f16": "e", "f32": "f", "f64": "d"}.items():
        yield name, functools.partial(_accept_float, f"={code}"), code
