"""Kernels that print a scalar, in TFRT's words."""

import math
import struct
import sys
from collections.abc import Callable
from typing import Any

from asyncrt.registry import PLAIN, Compute, Site, declare_linked
from asyncrt_kernels.tfrt.scalars import INTEGER_TYPES

_WITH_CUSTOM_FORM = ("i1", "i32", "i64", "f32", "f64")


def emit(line: str) -> None:
    """Print a line in one write, so that lines from several threads do not mix."""
    sys.stdout.write(line + "\n")
    sys.stdout.flush()


def _fixed(value: float) -> str:
    """Format as C's `%f`, which shows the sign of a NaN."""
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else f"{value:f}"


def _complex(value: complex) -> str:
    return f"{_fixed(value.real)}+{_fixed(value.imag)}i"


def _half_bits(value: float) -> str:
    return str(int.from_bytes(struct.pack("<e", value), "little"))


def _declare_print(suffix: str, type_: str, label: str, show: Callable[[Any], str]) -> None:
    syntax = PLAIN if type_ in _WITH_CUSTOM_FORM else None
    binding = Compute(lambda value: emit(f"{label} = {show(value)}"), effect=True)

    # TFRT's own programs leave the chains out in generic form.
    @declare_linked(f"tfrt.print.{suffix}", f"({type_}) -> (!tfrt.chain)", syntax=syntax)
    def print_(site: Site) -> Compute:
        """Print the value on a line, after its type."""
        return binding


for _type in ("i1", *INTEGER_TYPES):
    _declare_print(_type, _type, _type.replace("i", "int"), "{:d}".format)
_declare_print("f16", "f16", "f16", _half_bits)
_declare_print("f32", "f32", "f32", _fixed)
_declare_print("f64", "f64", "f64", _fixed)
_declare_print("complex64", "complex<f32>", "complex64", _complex)
_declare_print("complex128", "complex<f64>", "complex128", _complex)
