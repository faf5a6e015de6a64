"""Kernels whose results come late: from a task, a queued region or a sleeping thread."""

import random
import time
from typing import Any

from asyncrt.registry import Control, OpParser, Site, Suspend, Suspension, declare, declare_linked
from asyncrt_kernels.support import callees, check_types
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt.scalars import wrap_i32


@declare("tfrt_test.async_add.i32", "(i32, i32) -> (i32)")
async def async_add(left: int, right: int) -> int:
    """Add two integers in a task."""
    return wrap_i32(left + right)


async def async_constant(*, value: int) -> int:
    """Give `value` from a task."""
    return value


for _type in ("i1", "i32"):
    declare(f"tfrt_test.async_constant.{_type}", f"() -> ({_type})", attributes={"value": _type})(
        async_constant
    )


@declare("tfrt_test.async_copy.i32", "(i32) -> (i32)")
@declare("tfrt_test.async_copy_2.i32", "(i32) -> (i32)")
async def async_copy(value: int) -> int:
    """Give the operand back from a task."""
    return value


def copy_with_delay(value: int) -> int:
    """Give the operand back after a random sleep of 1 to 10 ms."""
    time.sleep(random.uniform(0.001, 0.010))
    return value


for _type in ("i32", "i64"):
    for _name in ("copy", "async_copy"):
        declare(f"tfrt_test.{_name}.with_delay.{_type}", f"({_type}) -> ({_type})", blocking=True)(
            copy_with_delay
        )


@declare("tfrt_test.usleep", "(i32) -> ()", blocking=True)
@declare("tfrt_test.blocking.usleep", "(i32) -> (!tfrt.chain)", blocking=True)
def usleep(microseconds: int) -> None:
    """Sleep for that many microseconds, then print a line."""
    time.sleep(max(microseconds, 0) / 1e6)
    emit(f"Slept for {microseconds} microseconds")


def _parse_do_async(parser: OpParser) -> None:
    """Read `%a, %b attributes {...} : (i32, i32) -> (i32) { ... }`."""
    operands = parser.operands()
    if parser.accept("attributes"):
        parser.attributes.update(parser.attribute_dict())
    parser.expect(":")
    operand_types, result_types = parser.function_type()
    parser.check_types(operands, operand_types)
    parser.result_types += result_types
    parser.region(operands)


@declare_linked("tfrt_test.do.async", "(any...) -> (any...)", syntax=_parse_do_async)
def do_async(site: Site) -> Suspend:
    """Run the region after the work that is already queued."""
    (region,) = callees(site, 1)
    check_types("the region's arguments", region.argument_types, site.operand_types)
    check_types("the region's results", region.result_types, site.result_types)

    def run(control: Control, *operands: Any) -> Suspension:
        yield None
        return control.start(region, operands)

    return Suspend(run)
