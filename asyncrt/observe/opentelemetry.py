"""An observer that reports requests and kernels to OpenTelemetry."""

from __future__ import annotations

import time
import weakref
from collections import Counter
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asyncrt.observe.events import KernelEvent, Observer, RequestEvent
from asyncrt.runtime.core.request import Measure
from asyncrt.values.errors import needs_extra

if TYPE_CHECKING:
    from opentelemetry.metrics import CallbackOptions, MeterProvider, Observation
    from opentelemetry.trace import Span, TracerProvider

# In seconds, from 10 µs to 10 s. The SDK's default buckets would put every request in the first.
_BUCKETS = (*(float(f"{step}e{power}") for power in range(-5, 1) for step in (1, 2.5, 5)), 10.0)
_SIZES = tuple(2.0**power for power in range(11))
_KERNEL, _QUEUE = "asyncrt.kernel.name", "asyncrt.queue.name"


class OpenTelemetry(Observer):
    """Gives each request a span, and records durations in histograms.

    A request's span is a child of the caller's, and the parent of any that its kernels start. With
    `kernels=True` each kernel is reported too. The providers default to the global ones.
    """

    def __init__(
        self,
        *,
        kernels: bool = False,
        tracer_provider: TracerProvider | None = None,
        meter_provider: MeterProvider | None = None,
    ) -> None:
        try:
            from opentelemetry import context, metrics, trace
        except ImportError as error:
            raise ImportError(needs_extra("OpenTelemetry", "otel")) from error
        self.kernels = kernels
        self._context_api = context
        self._trace_api = trace
        self._tracer = trace.get_tracer("asyncrt", tracer_provider=tracer_provider)
        meter = metrics.get_meter("asyncrt", meter_provider=meter_provider)

        def histogram(name: str, description: str) -> metrics.Histogram:
            return meter.create_histogram(
                name, "s", description, explicit_bucket_boundaries_advisory=_BUCKETS
            )

        self._active = meter.create_up_down_counter(
            "asyncrt.request.active", "{request}", "Requests that were admitted and have not ended"
        )
        self._request_time = histogram("asyncrt.request.duration", "From admission to the end")
        self._run_time = histogram("asyncrt.kernel.duration", "From a kernel's start to its end")
        self._queue_time = histogram(
            "asyncrt.kernel.queue.duration", "From a kernel's last operand to its start"
        )
        counter = meter.create_counter
        shed = counter("asyncrt.request.shed", "{request}", "Requests refused as overloaded")
        hedges = counter("asyncrt.kernel.hedges", "{attempt}", "Second attempts that started")
        recovered = counter("asyncrt.kernel.recovered", "{error}", "Errors that were recovered")
        waits = histogram("asyncrt.queue.wait.duration", "From joining a queue to being served")
        sizes = meter.create_histogram(
            "asyncrt.batch.size", "{item}", "Items", explicit_bucket_boundaries_advisory=_SIZES
        )
        self._instruments: dict[Measure, tuple[Callable[[float, dict[str, str]], None], str]] = {
            "shed": (shed.add, "asyncrt.function"),
            "hedge": (hedges.add, _KERNEL),
            "recovery": (recovered.add, _KERNEL),
            "wait": (waits.record, _QUEUE),
            "batch": (sizes.record, _KERNEL),
        }
        self._runtimes: list[weakref.WeakMethod[Callable[[], dict[str, Any]]]] = []
        self._observation = metrics.Observation
        gauge = meter.create_observable_gauge
        gauge("asyncrt.queue.depth", [self._depths], "{call}", "Calls that are waiting")
        gauge("asyncrt.loop.lag", [self._lag], "s", "The p99 of the event loop's latest turns")

    def _watch(self, stats: Callable[[], dict[str, Any]]) -> None:
        self._runtimes = [*(each for each in self._runtimes if each()), weakref.WeakMethod(stats)]

    def _measure(self, what: Measure, label: str, amount: float) -> None:
        record, attribute = self._instruments[what]
        record(amount, {attribute: label})

    def _stats(self) -> list[dict[str, Any]]:
        return [stats() for reference in self._runtimes if (stats := reference())]

    def _depths(self, _: CallbackOptions) -> list[Observation]:
        depths = Counter[str]()
        for stats in self._stats():
            depths.update(stats["queues"], slots=sum(stats["slots"].values()))
        return [self._observation(depth, {_QUEUE: name}) for name, depth in depths.items()]

    def _lag(self, _: CallbackOptions) -> list[Observation]:
        lags = [stats["loop_lag"]["p99"] for stats in self._stats()]
        return [self._observation(max(lags))] if lags else []

    def request_started(self, request: RequestEvent) -> None:
        # One offset to the wall clock for the whole request keeps its kernels inside its span.
        offset = time.time_ns() - time.perf_counter_ns()
        labels = {"asyncrt.function": request.function}
        span = self._tracer.start_span(
            request.function, attributes=labels, start_time=_wall(request.started, offset)
        )
        request.notes[self] = (span, offset)
        # Never detached: this is the request's own copy of the caller's context, and ends with it.
        self._context_api.attach(self._trace_api.set_span_in_context(span))
        self._active.add(1, labels)

    def kernel_ended(self, request: RequestEvent, kernel: KernelEvent) -> None:
        parent, offset = request.notes[self]
        labels = {
            "asyncrt.function": request.function,
            _KERNEL: kernel.name,
            "asyncrt.kernel.placement": kernel.placement,
        }
        queued = kernel.started - kernel.ready
        self._queue_time.record(queued, labels)
        self._run_time.record(kernel.ended - kernel.started, labels | _error_labels(kernel.error))
        if not parent.is_recording():
            return
        span = self._tracer.start_span(
            kernel.name,
            self._trace_api.set_span_in_context(parent),
            attributes={
                **labels,
                "asyncrt.kernel.queue.duration": queued,
                "thread.name": kernel.thread,
            },
            start_time=_wall(kernel.started, offset),
        )
        if kernel.location is not None:
            span.set_attribute("asyncrt.kernel.location", kernel.location)
        self._end(span, kernel.error, _wall(kernel.ended, offset))

    def request_ended(self, request: RequestEvent) -> None:
        span, offset = request.notes.pop(self)
        labels = {"asyncrt.function": request.function}
        self._active.add(-1, labels)
        seconds = request.ended - request.started
        self._request_time.record(seconds, labels | _error_labels(request.error))
        self._end(span, request.error, _wall(request.ended, offset))

    def _end(self, span: Span, error: BaseException | None, when: int) -> None:
        if error is not None and span.is_recording():
            span.set_attributes(_error_labels(error))
            span.set_status(self._trace_api.StatusCode.ERROR, f"{type(error).__name__}: {error}")
            span.record_exception(error, timestamp=when)
        span.end(when)


def _wall(reading: float, offset: int) -> int:
    """Turn a `perf_counter()` reading into nanoseconds since the epoch."""
    return round(reading * 1e9) + offset


def _error_labels(error: BaseException | None) -> dict[str, str]:
    """Name the class as the SDK does in the span's `exception.type`."""
    if error is None:
        return {}
    kind = type(error)
    module = "" if kind.__module__ in (None, "builtins") else f"{kind.__module__}."
    return {"error.type": module + kind.__qualname__}
