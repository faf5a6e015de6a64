"""Feeds observers. A request that nobody observes never comes here."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from time import perf_counter
from typing import Any

from asyncrt.compiler.plan import Placement, Plan, Step
from asyncrt.runtime.failures import Failure
from asyncrt.runtime.frame import Frame
from asyncrt.runtime.observers import KernelEvent, Observer, RequestEvent
from asyncrt.runtime.request import Request, Sink
from asyncrt.runtime.thread_run import Ahead, Timing

_log = logging.getLogger("asyncrt")

EVERYWHERE: list[Observer] = []  # the observers of every runtime


@contextlib.contextmanager
def observe_everywhere(observer: Observer) -> Iterator[None]:
    """Let `observer` watch the requests that start meanwhile on any runtime."""
    EVERYWHERE.append(observer)
    try:
        yield
    finally:
        EVERYWHERE.remove(observer)


def _tell(method: Callable[..., None], *arguments: Any) -> None:
    try:
        method(*arguments)
    except Exception:
        _log.exception("the observer %r failed", method)


class Observation:
    """The observers of one request."""

    __slots__ = ("_observers", "cause", "event", "kernels")

    def __init__(self, request: Request, observers: Sequence[Observer]) -> None:
        self._observers = observers
        self.kernels = [observer for observer in observers if observer.kernels]
        self.event = RequestEvent(request.name, perf_counter())
        self.cause: KernelEvent | None = None  # the kernel whose results are being delivered
        for observer in observers:
            request.context.run(_tell, observer.request_started, self.event)

    def record(self, kernel: KernelEvent) -> None:
        if self.event.ended:  # The kernel cancelled its own request.
            return
        self.cause = kernel
        if self.event.last is None or kernel.ended >= self.event.last.ended:
            self.event.last = kernel
        for observer in self.kernels:
            _tell(observer.kernel_ended, self.event, kernel)

    def end(self, request: Request) -> None:
        request.observation = None
        self.event.ended = perf_counter()
        self.event.error = request.error
        for observer in self._observers:
            request.context.copy().run(_tell, observer.request_ended, self.event)


class ObservedFrame(Frame):
    """Interprets, and remembers which kernel gave each register."""

    __slots__ = ("_observation", "_origins")
    compiled = False

    def __init__(
        self, request: Request, plan: Plan, sink: Sink, ports: Sequence[int], depth: int
    ) -> None:
        assert request.observation is not None
        self._observation = request.observation
        self._origins: dict[int, KernelEvent | None] = {-1: self._observation.cause}
        super().__init__(request, plan, sink, ports, depth)

    def _cause_of(self, step: Step) -> KernelEvent | None:
        origins = [self._origins.get(register) for register in (-1, *step.inputs)]
        return max(filter(None, origins), key=lambda event: event.ended, default=None)

    def start(self, step: Step, arguments: list[Any]) -> None:
        self._observation.cause = self._cause_of(step)
        super().start(step, arguments)

    def finish(self, step: Step, outcome: Any, timing: Timing | None = None) -> None:
        if timing is not None:
            self._record(step, timing, outcome.error if type(outcome) is Failure else None)
        super().finish(step, outcome)

    def finish_late(self, step: Step, failure: Failure | None, timing: Timing) -> None:
        self._record(step, timing, None if failure is None else failure.error)
        self._origins.update(dict.fromkeys(step.op.results, self._observation.cause))
        super().finish_late(step, failure, timing)

    def pass_on(self, step: Step, ahead: Ahead, timing: Timing) -> None:
        self._record(step, timing, None)
        super().pass_on(step, ahead, timing)

    def _record(self, step: Step, timing: Timing, error: BaseException | None) -> None:
        cause = self._cause_of(step)
        started, ended, thread = timing
        placement = step.placement
        if placement is Placement.ADAPTIVE or (placement is Placement.INLINE and thread):
            placement = Placement.THREAD if thread else Placement.INLINE
        if step.compute.policy is not None and placement is not Placement.DEVICE:
            placement = Placement.TASK  # What was timed is the task that applies the policy.
        ready = self._observation.event.started if cause is None else cause.ended
        self._observation.record(
            KernelEvent(
                step.label,
                step.location,
                placement.value,
                None if step.placement is Placement.ADAPTIVE else step.cost,
                min(ready, started),
                started,
                ended,
                thread or threading.current_thread().name,
                error,
                cause,
            )
        )

    def deliver(self, register: int, value: Any) -> None:
        self._origins[register] = self._observation.cause
        super().deliver(register, value)

    def emit(self, register: int, value: Any) -> None:
        for index in self.plan.returned[register]:
            cause = self._observation.cause
            self.request.work.append((self._emit_as, cause, (self.ports[index], value)))

    def _emit_as(self, cause: KernelEvent | None, result: tuple[int, Any]) -> None:
        self._observation.cause = cause
        self.sink.deliver(*result)
