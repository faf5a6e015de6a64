"""The one hook through which traces, profiles and telemetry watch requests."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from asyncrt.runtime.core.request import Measure


@dataclass(slots=True, eq=False)
class KernelEvent:
    """One run of one kernel. Times are `time.perf_counter()` readings."""

    name: str
    location: str | None
    placement: str  # "inline", "task", "thread", "blocking" or "device"
    cost: int | None  # as declared, in units of about a microsecond; None if it has no fixed cost
    ready: float  # when its last operand resolved
    started: float
    ended: float
    thread: str
    error: BaseException | None
    cause: KernelEvent | None  # the kernel that gave its last operand


@dataclass(slots=True, eq=False)
class RequestEvent:
    """One call of a function. Times are `time.perf_counter()` readings."""

    function: str
    started: float
    ended: float = 0.0
    error: BaseException | None = None
    last: KernelEvent | None = None  # the kernel that ended last, if kernels are observed
    notes: dict[Any, Any] = field(default_factory=dict)  # for observers, each under its own key

    def critical_path(self) -> list[KernelEvent]:
        """Return the kernels that the request's end waited for, first to last."""
        path = []
        event = self.last
        while event is not None:
            path.append(event)
            event = event.cause
        return path[::-1]


class Observer:
    """Subclass this and pass an instance in `Runtime(observers=[...])`.

    The methods run on the request's loop, in the request's context, so they must be quick. Their
    exceptions are logged.
    """

    # Whether to call `kernel_ended`. Requests then run on the interpreter, which times kernels.
    kernels: bool = False

    def request_started(self, request: RequestEvent) -> None:
        """A request was admitted. Its kernels see context variables that are set here."""

    def kernel_ended(self, request: RequestEvent, kernel: KernelEvent) -> None:
        """A kernel returned or failed. Skipped kernels and constants give no event."""

    def request_ended(self, request: RequestEvent) -> None:
        """Every kernel of a request has ended or been abandoned."""

    def _watch(self, stats: Callable[[], dict[str, Any]]) -> None:
        """Hear of a runtime that it observes, as that runtime's `stats` method."""

    def _measure(self, what: Measure, label: str, amount: float) -> None:
        """Hear of something that `stats()` adds up. This may be on any thread."""
