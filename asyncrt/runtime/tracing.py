"""While a thread traces a function, its calls of other functions are recorded rather than run."""

import threading
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, Protocol


class Tracer(Protocol):
    def call_loaded(self, function: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        """Record a call of a `LoadedFunction`, which then runs in the same request."""

    def call_awaited(
        self,
        function: Callable[..., Awaitable[Any]],
        name: str,
        unsaved: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        """Record a call that must be a request of its own. `unsaved` says why no file holds it."""


class _Tracing(threading.local):
    tracer: Tracer | None = None

    def __reduce__(self) -> str:
        return "tracing"  # A kernel that cloudpickle sends by value refers to it.


tracing = _Tracing()
# Those of every thread. Seeing that there are none is quicker than reading a thread's own.
tracers: list[Tracer] = []
