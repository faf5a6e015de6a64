"""Kernels that print, or that tell where they stand and run."""

import functools
import itertools
import threading
from typing import Any

from asyncrt.registry import Compute, Site, declare, declare_linked, ir
from asyncrt_kernels.tfrt.prints import emit


@declare("tfrt_test.print_hello", "() -> (!tfrt.chain)")
def print_hello() -> None:
    """Print a greeting."""
    emit("hello host executor!")


@declare("tfrt_test.print_string", "(!tfrt.string) -> (!tfrt.chain)")
def print_string(text: str) -> None:
    """Print a string."""
    emit(f"string = {text}")


@declare("tfrt_test.print_bool", "(!tfrt.chain, i1) -> (!tfrt.chain)")
def print_bool(value: bool) -> None:
    """Print `true` or `false`."""
    emit("true" if value else "false")


@declare(
    "tfrt_test.test_cost",
    "(any...) -> (i32)",
    attributes={"id": "i64"},
    syntax="$args attr-dict `:` type($args)",
)
def test_cost(*operands: Any, id: int) -> int:
    """Print `id` and give 0, wherever the op's `_tfrt_cost` places it."""
    emit(f"id: {id}")
    return 0


def _debug_info(location: ir.Location) -> str:
    match location:
        case ir.NameLocation(name) | ir.CallSiteLocation(ir.NameLocation(name)):
            return name
        case ir.FusedLocation(parts):
            return "".join(part.name for part in parts if isinstance(part, ir.NameLocation))
    return "Kernel has no debug info"


@declare_linked("tfrt_test.print_debug_info", "() -> (!tfrt.chain)")
def print_debug_info(site: Site) -> Compute:
    """Print the name in the op's location."""
    return Compute(functools.partial(emit, _debug_info(site.op.location)))


@declare("tfrt_test.unique_loc", "() -> (!tfrt.chain)", attributes={"name": "string"})
def unique_loc(*, name: str) -> None:
    """Give a chain. In TFRT it fails if two ops share a location record, as none can here."""


class _ThreadNumber(threading.local):
    _numbers = itertools.count()

    def __init__(self) -> None:
        self.value = next(self._numbers)


_thread_number = _ThreadNumber()


@declare("tfrt_test.get_thread_id", "(!tfrt.chain) -> (i32)")
def get_thread_id() -> int:
    """Give a small number that stands for the thread that it runs on."""
    return _thread_number.value
