"""Number literals, to and from the values and little-endian bytes of a scalar type."""

import functools
import math
import re
import struct
from typing import NamedTuple

from asyncrt.values.dtypes import BY_MLIR

NUMBER = r"-?(?:0x[0-9A-Fa-f]++|\d++(?:\.\d*+)?(?:[eE][+-]?\d++)?)"

_INTEGER_TYPE = re.compile(r"([su]?)i([1-9]\d{0,2})")
_MAX_DIGITS = 400  # more than the widest of those holds
_STRUCT_CODES = {"f16": "<e", "f32": "<f", "f64": "<d"}


class BadLiteral(Exception):
    """A literal that its type cannot hold. The caller knows where it stands."""


class IntegerType(NamedTuple):
    width: int
    lowest: int
    highest: int  # of a literal: a signless type takes both signed and unsigned ones
    signed: bool  # how its bits are read


@functools.lru_cache(maxsize=256)
def integer_type(type_: str) -> IntegerType | None:
    found = _INTEGER_TYPE.fullmatch("si64" if type_ == "index" else type_)
    if found is None:
        return None
    sign, width = found[1], int(found[2])
    half = 1 << (width - 1)
    lowest = 0 if sign == "u" else -half
    highest = half - 1 if sign == "s" else 2 * half - 1
    return IntegerType(width, lowest, highest, signed=sign != "u" and type_ != "i1")


def is_float_type(type_: str) -> bool:
    return type_ in BY_MLIR and type_.startswith(("f", "bf"))


def is_integer_literal(literal: str) -> bool:
    return "x" in literal or literal.lstrip("-").isdecimal()


def integer_value(literal: str, type_: str) -> int:
    kind = integer_type(type_)
    if kind is None:
        raise BadLiteral(f"a number cannot have the type {type_}")
    if not is_integer_literal(literal):
        raise BadLiteral(f"expected an integer for {type_}")
    if len(literal) <= _MAX_DIGITS:
        value = int(literal, 16 if "x" in literal else 10)
        if kind.lowest <= value <= kind.highest:
            wraps = kind.signed and value >= 1 << (kind.width - 1)
            return value - (1 << kind.width) if wraps else value if kind.signed else abs(value)
    raise BadLiteral(f"this integer is out of range for {type_}")


def float_bytes(literal: str, type_: str) -> bytes:
    """Encode a decimal, which MLIR rounds by way of a double, or a bit pattern in hex."""
    if "x" not in literal:
        return pack_float(float(literal), type_)
    size, bits = BY_MLIR[type_].size, int(literal, 16)
    if literal.startswith("-") or bits >> (8 * size):
        raise BadLiteral(f"a hex float gives the bits of {type_}: at most {8 * size}, and no sign")
    return bits.to_bytes(size, "little")


def pack_float(value: float, type_: str) -> bytes:
    """Round to the nearest value of the type, with ties to even and overflow to infinity."""
    if code := _STRUCT_CODES.get(type_):
        try:
            return struct.pack(code, value)
        except OverflowError:
            return struct.pack(code, math.copysign(math.inf, value))
    if type_ == "bf16":
        if abs(value) < 2.0**128:
            step = 2.0 ** (max(math.frexp(value)[1], -125) - 8)
            value = math.copysign(round(value / step) * step, value)
        return pack_float(value, "f32")[2:]
    import numpy as np

    with np.errstate(all="ignore"):
        return np.array(value).astype(BY_MLIR[type_].numpy).tobytes()


def unpack_float(data: bytes, type_: str) -> float:
    if type_ == "bf16":
        data, type_ = b"\0\0" + data, "f32"
    if code := _STRUCT_CODES.get(type_):
        return float(struct.unpack(code, data)[0])
    import numpy as np

    return float(np.frombuffer(data, BY_MLIR[type_].numpy)[0])


def float_literal(data: bytes, type_: str) -> str:
    """Return a short literal that gives exactly `data`: in hex for an infinity or a NaN."""
    value = unpack_float(data, type_)
    if not math.isfinite(value):
        return "0x" + data[::-1].hex().upper()
    for digits in () if type_ == "f64" else range(1, 10):
        shorter = float(f"{value:.{digits}g}")
        if pack_float(shorter, type_) == data:
            value = shorter
            break
    text = repr(value)
    return text if "." in text else text.replace("e", ".0e")
