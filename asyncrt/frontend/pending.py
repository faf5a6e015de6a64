"""How a call looks to type checkers and to `inspect`."""

import asyncio
import functools
import inspect
from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, TypeVar

from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.with_options import WithOptions

_Result = TypeVar("_Result")

if TYPE_CHECKING:

    class Pending(Coroutine[Any, Any, _Result], Any):  # type: ignore[misc]
        """Outside a trace a call gives a coroutine, and inside one it stands for its result.

        `await` sees the first. Deriving from `Any` lets it pass for the second.
        """

else:
    Pending = Coroutine[Any, Any, _Result]


def mark_as_async(function: Any) -> None:
    """Tell frameworks that `function` returns a coroutine, although it is not an `async def`."""
    if hasattr(inspect, "markcoroutinefunction"):
        inspect.markcoroutinefunction(function)
    else:
        function._is_coroutine = asyncio.coroutines._is_coroutine  # type: ignore[attr-defined]


def is_async(function: Any) -> bool:
    """Whether a call gives a coroutine. `inspect` alone knows too few kinds of callable."""
    while isinstance(function, functools.partial):
        function = function.func
    knows_marks = inspect if hasattr(inspect, "markcoroutinefunction") else asyncio
    return (
        isinstance(function, LoadedFunction | WithOptions)
        or knows_marks.iscoroutinefunction(function)
        or inspect.iscoroutinefunction(type(function).__call__)
    )


def is_stream(function: Any) -> bool:
    """Whether a call gives an async generator."""
    return inspect.isasyncgenfunction(function) or (
        hasattr(function, "_records_in_a_trace")
        and is_stream(getattr(function, "__wrapped__", None))
    )


mark_as_async(WithOptions)  # Its instances find the mark on their class.
