"""Kernels that fail, at once or late, or that cancel their request."""

from typing import Any, NoReturn

from asyncrt.registry import Control, Site, Suspend, declare, declare_linked
from asyncrt_kernels.support import detached, failed, failure, with_chains

_BAD = "something bad happened"


@declare("tfrt_test.fail", "() -> (i32)")
def fail() -> NoReturn:
    """Fail."""
    raise failure(_BAD)


@declare("tfrt_test.error_chain", "(!tfrt.chain) -> (!tfrt.chain)")
def error_chain() -> NoReturn:
    """Give a failed chain."""
    raise failure("error chain")


@declare("tfrt_test.error_tensorhandle", "() -> (!corert.tensorhandle)")
def error_tensorhandle() -> NoReturn:
    """Give a failed tensor handle."""
    raise failure("invalid tensorhandle")


@declare_linked("tfrt_test.partial_fail", "() -> (i32, i32)")
def partial_fail(site: Site) -> Suspend:
    """Give 1 and an error."""
    site = detached(site)

    def run(control: Control, *chains: Any) -> list[Any]:
        error = failed(failure(_BAD))
        return with_chains(site, (1, error), chain=error)

    return Suspend(run)


@declare("tfrt_test.report_error_async", "() -> (i32)")
async def report_error_async() -> NoReturn:
    """Fail in a task."""
    raise failure(f"{_BAD} asynchronously")


@declare("tfrt_test.report_error_concrete_async", "(i32) -> (i32)")
@declare("tfrt_test.report_error_indirect_async", "(i32) -> (i32)")
async def report_error_unless_zero(value: int) -> int:
    """Give 0 for 0 and fail otherwise, in a task."""
    if value:
        await report_error_async()
    return value


@declare_linked("tfrt_test.cancel", "(!tfrt.chain) -> (i32, !tfrt.chain)")
def cancel(site: Site) -> Suspend:
    """Cancel the request."""
    site = detached(site)

    def run(control: Control, *chains: Any) -> list[Any]:
        control.cancel()
        return with_chains(site, (0,))

    return Suspend(run)
