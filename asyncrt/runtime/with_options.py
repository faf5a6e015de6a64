"""What `fn.options(...)` returns."""

from __future__ import annotations

from typing import Any, NoReturn

from asyncrt.runtime.eager.options import CallOptions, call_with_options
from asyncrt.runtime.tracing import tracers, tracing


class WithOptions:
    """A function whose calls have a deadline, a priority or both."""

    _records_in_a_trace = True

    def __init__(self, function: Any, name: str, options: CallOptions) -> None:
        self.__wrapped__ = function
        self.__name__, self.__doc__ = name, function.__doc__
        self._options = options

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        if tracers and tracing.tracer is not None:
            unsaved = f"the options of {self.__name__!r}: call it without them"
            return tracing.tracer.call_awaited(self, self.__name__, unsaved, args, kwargs)
        return call_with_options(self._options, self.__wrapped__, args, kwargs)

    def options(self, *, timeout: float | None = None, priority: float | None = None) -> Any:
        options = self._options.updated(timeout, priority)
        return WithOptions(self.__wrapped__, self.__name__, options)

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        await self.__wrapped__.warm_up(*args, **kwargs)

    def batched(self, **rules: Any) -> WithOptions:
        return WithOptions(self.__wrapped__.batched(**rules), self.__name__, self._options)

    def execute(self, *args: Any) -> NoReturn:
        raise TypeError("options apply to a call that is awaited; `cancel` an execution instead")

    def __get__(self, instance: object, owner: type | None = None) -> WithOptions:
        bind = getattr(self.__wrapped__, "__get__", None)
        bound = self.__wrapped__ if bind is None else bind(instance, owner)
        return WithOptions(bound, self.__name__, self._options)

    def _bind_to(self, runtime: Any) -> WithOptions:
        return WithOptions(runtime.load(self.__wrapped__), self.__name__, self._options)

    def __repr__(self) -> str:
        _, timeout, priority = self._options
        return f"<{self.__wrapped__!r} with timeout={timeout}, priority={priority}>"
