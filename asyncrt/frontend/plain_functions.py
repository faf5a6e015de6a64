"""`@function` on an `async def` or an async generator, neither of which is traced."""

from __future__ import annotations

import contextlib
from collections.abc import AsyncGenerator
from functools import partial
from typing import TYPE_CHECKING, Any, Concatenate, NoReturn, ParamSpec, Self, TypeVar, overload

from asyncrt.frontend.checks.findings import TraceError
from asyncrt.frontend.function import Function
from asyncrt.frontend.runtime import default_engine
from asyncrt.frontend.traced import refuse_leaks
from asyncrt.runtime.eager.body import call_body
from asyncrt.runtime.eager.flow import stream
from asyncrt.runtime.eager.options import CallOptions
from asyncrt.runtime.eager.streams import function_items
from asyncrt.runtime.eager.submit import state_at_hand
from asyncrt.runtime.loop_state import LoopState
from asyncrt.runtime.tracing import tracers, tracing

_P = ParamSpec("_P")
_Q = ParamSpec("_Q")
_R = TypeVar("_R")


class AsyncFunction(Function[_P, _R]):
    """Each call is one request, whose body is ordinary Python."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        source = self._source
        if tracers and tracing.tracer is not None:
            unsaved = f"the call of {source.name!r}, an `async def`: wrap it in @kernel(name=...)"
            return tracing.tracer.call_awaited(self, source.name, unsaved, args, kwargs)
        refuse_leaks(*args, *kwargs.values())
        return call_body(self._state, source.name, source.python, args, kwargs)

    def _state(self) -> LoopState:
        if self._runtime is None:
            return state_at_hand(default_engine)
        return self._runtime._engine.state()

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Given arguments, call it once with them. It has no code of its own to compile."""
        if args or kwargs:
            await self(*args, **kwargs)

    def _link(self) -> NoReturn:
        raise TypeError(
            f"{self._source.name} is an `async def`, so it has no graph to execute or batch; "
            "await a call of it, or make it a plain `def` to have it traced"
        )

    def _prepare(self) -> None:
        pass


class StreamFunction(AsyncFunction[_P, _R]):
    """Each call is one request, which lasts until its stream ends, is closed or is dropped."""

    _returns_a_coroutine = False
    _options: CallOptions | None = None

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> AsyncGenerator[_R, None]:  # type: ignore[override]
        source = self._source
        if tracers and tracing.tracer is not None:
            raise stream_in_a_trace(source.name)
        refuse_leaks(*args, *kwargs.values())
        start = partial(source.python, *args, **kwargs)
        return stream(partial(function_items, self._state, source.name, start, self._options))

    def options(self, *, timeout: float | None = None, priority: float | None = None) -> Self:
        """Return the function with a priority, and a deadline that counts from the first read."""
        function = type(self)(self._source, self._runtime)
        function._options = (self._options or CallOptions(self._history)).updated(timeout, priority)
        return function

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Given arguments, read one stream to its end."""
        if args or kwargs:
            async with contextlib.aclosing(self(*args, **kwargs)) as items:
                async for _ in items:
                    pass

    if TYPE_CHECKING:

        @overload  # type: ignore[no-overload-impl]
        def __get__(self, instance: None, owner: type | None = None) -> Self: ...

        @overload
        def __get__(
            self: StreamFunction[Concatenate[Any, _Q], _R], instance: object, owner: Any = None
        ) -> StreamFunction[_Q, _R]: ...

    def _bind_to(self, runtime: Any) -> Self:
        bound = super()._bind_to(runtime)
        bound._options = self._options
        return bound


def stream_in_a_trace(name: str) -> TraceError:
    return TraceError(
        f"{name} is a stream, which a trace cannot hold; make the function that uses it an "
        "`async def`, and read it there with `async for`"
    )
