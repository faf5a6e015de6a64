"""`@function`."""

import inspect
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, ParamSpec, TypeVar, overload

from asyncrt.frontend.function import Function
from asyncrt.frontend.plain_functions import AsyncFunction, StreamFunction
from asyncrt.frontend.source import Source

_P = ParamSpec("_P")
_R = TypeVar("_R")


@overload
def function(python: Callable[_P, Coroutine[Any, Any, _R]], /) -> Function[_P, _R]: ...


@overload
def function(python: Callable[_P, AsyncIterator[_R]], /) -> StreamFunction[_P, _R]: ...


@overload
def function(python: Callable[_P, _R], /) -> Function[_P, _R]: ...


def function(python: Callable[..., Any], /) -> Function[..., Any]:
    """Make each call of a function that uses kernels one request.

    A `def` is traced at its first use, and compiled. An `async def` or an async generator is
    ordinary Python, which starts kernels with `submit`.
    """
    # From Python 3.12, `inspect` takes a kernel's or a function's mark for an `async def`.
    if hasattr(python, "_records_in_a_trace"):
        return Function(Source(python))
    if inspect.isasyncgenfunction(python):
        return StreamFunction(Source(python))
    return (AsyncFunction if inspect.iscoroutinefunction(python) else Function)(Source(python))
