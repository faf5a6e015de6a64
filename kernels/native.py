"""TFRT's sample native functions. One declared as `@f` runs the kernel `f`, or else `native.f`."""

from typing import Any, NoReturn

from asyncrt.registry import declare
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt.scalars import wrap_i32


@declare("native.native_add", "(i32, i32) -> (i32)")
def add(left: int, right: int) -> int:
    """Add two integers."""
    return wrap_i32(left + right)


@declare("native.native_async_add", "(i32, i32) -> (i32)")
async def async_add(left: int, right: int) -> int:
    """Add two integers in a task."""
    return add(left, right)


@declare("native.native_sink", "(any...) -> ()")
@declare("native.native_async_sink", "(any...) -> (!tfrt.chain)")
def sink(*values: Any) -> None:
    """Wait for the operands and drop them."""


@declare("native.native_error", "() -> (any)")
def error() -> NoReturn:
    """Fail."""
    raise failure("something bad happened")
