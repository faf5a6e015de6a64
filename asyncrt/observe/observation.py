"""Feeds observers. A request that nobody observes never comes here."""

from __future__ import annotations

import contextlib
import logging
import threading
from collections.abc import Callable, Iterator, Sequence
from types import CoroutineType
from typing import Any

from asyncrt.compiler.plan import Placement, Plan, Step
from asyncrt.observe.events import KernelEvent, Observer, RequestEvent
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.frame import Frame
from asyncrt.runtime.core.placeholder import Timing
from asyncrt.runtime.core.request import Request, Sink
from asyncrt.runtime.core.tiered import TieredFrame
from asyncrt.runtime.launch.base import Launch
from asyncrt.runtime.loop_state import EVERYWHERE

_log = logging.getLogger("asyncrt")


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


def _timing_of(launch: Launch, launched: float) -> Timing | None:
    """The time of a kernel with options covers every attempt, and every wait."""
    if launch.step.compute.policy is None:
        return launch.timing()
    return launched, launch.request.scheduler.now(), ""


class Observation:
    """The observers of one request."""

    __slots__ = ("_observers", "cause", "event", "frame_type", "kernels")

    def __init__(self, request: Request, observers: Sequence[Observer]) -> None:
        self._observers = observers
        self.kernels = [observer for observer in observers if observer.kernels]
        self.frame_type: type[Frame] = ObservedFrame if self.kernels else TieredFrame
        self.event = RequestEvent(request.name, request.scheduler.now())
        self.cause: KernelEvent | None = None  # the kernel whose results are being delivered
        for observer in observers:
            request.context.run(_tell, observer.request_started, self.event)

    def record(
        self, step: Step, outcome: Any, timing: Timing, ready: float, cause: KernelEvent | None
    ) -> KernelEvent | None:
        """Tell observers that a kernel has ended. Return the kernel that has ended last."""
        if self.event.ended:  # The kernel cancelled its own request.
            return self.cause
        started, ended, thread = timing
        placement = step.placement
        if placement is Placement.ADAPTIVE or (placement is Placement.INLINE and thread):
            placement = Placement.THREAD if thread else Placement.INLINE
        if step.compute.policy is not None and placement is not Placement.DEVICE:
            placement = Placement.TASK  # It is reported as one task, wherever its body ran.
        self.cause = kernel = KernelEvent(
            step.label,
            step.location,
            placement.value,
            None if step.placement is Placement.ADAPTIVE else step.cost,
            min(ready, started),
            started,
            ended,
            thread or threading.current_thread().name,
            outcome.error if type(outcome) is Failure else None,
            cause,
        )
        if self.event.last is None or kernel.ended >= self.event.last.ended:
            self.event.last = kernel
        for observer in self.kernels:
            _tell(observer.kernel_ended, self.event, kernel)
        return kernel

    def record_submitted(
        self, launch: Launch, outcome: Any, launched: float, cause: KernelEvent | None
    ) -> KernelEvent | None:
        timing = _timing_of(launch, launched)
        return (
            None if timing is None else self.record(launch.step, outcome, timing, launched, cause)
        )

    def end(self, request: Request) -> None:
        request.observation = None
        self.event.ended = request.scheduler.now()
        self.event.error = request.error
        for observer in self._observers:
            request.context.copy().run(_tell, observer.request_ended, self.event)


class ObservedFrame(Frame):
    """Interprets, and remembers which kernel gave each register."""

    __slots__ = ("_launched", "_observation", "_origins")

    def __init__(
        self, request: Request, plan: Plan, arguments: list[Any], sink: Sink, depth: int
    ) -> None:
        self._observation: Observation = request.observation
        self._origins: dict[int, KernelEvent | None] = {-1: self._observation.cause}
        self._launched: dict[Step, float] = {}  # when, for the steps that have options
        super().__init__(request, plan, arguments, sink, depth)

    def _cause_of(self, step: Step) -> KernelEvent | None:
        origins = [self._origins.get(register) for register in (-1, *step.inputs)]
        return max(filter(None, origins), key=lambda event: event.ended, default=None)

    def start(self, step: Step, operands: list[Any]) -> None:
        self._observation.cause = self._cause_of(step)
        if step.launched and step.compute.policy is not None:
            self._launched[step] = self.request.scheduler.now()
        super().start(step, operands)

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        timing = _timing_of(launch, self._launched.pop(launch.step, 0.0))
        # As work, since observers run in the request's context.
        self.request.push((self._finish_launch, (launch.step, timing), box.pop()))
        self.request.settle(launch)

    def _finish_launch(self, ended: tuple[Step, Timing | None], outcome: Any) -> None:
        step, timing = ended
        if timing is not None:
            self.record(step, outcome, timing)
        self.finish(step, outcome)

    def record(self, step: Step, outcome: Any, timing: Timing) -> None:
        if type(outcome) is CoroutineType and step.user is not None:
            return  # The kernel ends when that has been awaited.
        cause = self._cause_of(step)
        ready = self._observation.event.started if cause is None else cause.ended
        self._observation.record(step, outcome, timing, ready, cause)
        # A device may have given the results in advance.
        self._origins.update(dict.fromkeys(step.op.results, self._observation.cause))

    def deliver(self, register: int, value: Any) -> None:
        self._origins[register] = self._observation.cause
        super().deliver(register, value)

    def emit(self, register: int, value: Any) -> None:
        self.request.push((self._emit_as, self._observation.cause, (register, value)))

    def _emit_as(self, cause: KernelEvent | None, result: tuple[int, Any]) -> None:
        self._observation.cause = cause
        super().emit(*result)
