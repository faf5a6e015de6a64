"""A runtime's state on one event loop: the requests that it has admitted, and its launchers."""

from __future__ import annotations

import asyncio
import functools
import math
import weakref
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from threading import get_ident
from typing import Any, cast

from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Callee
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import CURRENT, Measure, Owner, Request
from asyncrt.runtime.core.results import AwaitedRequest, Call, ExecutedRequest
from asyncrt.runtime.core.scheduler import scheduler_of
from asyncrt.runtime.core.terms import TERMS, durations
from asyncrt.runtime.core.tiered import TieredFrame
from asyncrt.runtime.launch.attempts import Timeouts
from asyncrt.runtime.launch.base import Launch
from asyncrt.runtime.launch.batching import Batchers
from asyncrt.runtime.launch.limits import Slots
from asyncrt.runtime.launch.on_loop import Deferrals
from asyncrt.runtime.launch.queues import WaitQueue, priority_of
from asyncrt.runtime.launch.routes import Pools, launch_on_device, launchers
from asyncrt.runtime.settings import Settings
from asyncrt.runtime.statistics import Tally
from asyncrt.values import limits
from asyncrt.values.async_value import AsyncValue, wake
from asyncrt.values.errors import Closed, Overloaded

EVERYWHERE: list[Any] = []  # the observers of every runtime
_PATIENCE = 4


class LoopState:
    """It is its requests' `Host`. Everything here runs on its loop, so nothing needs a lock."""

    engine: Callable[[], Any]  # a weak reference to its owner

    def __init__(
        self, loop: asyncio.AbstractEventLoop, settings: Settings, pools: Pools | None, closed: bool
    ) -> None:
        self.scheduler = scheduler_of(loop)
        self.max_depth = limits.CALL_DEPTH.value
        self.cost_threshold = settings.cost_threshold
        self.tally = Tally()
        self.closed = closed
        self.room = settings.max_in_flight  # for more requests in flight
        self.observers = settings.observers
        self.queued = WaitQueue[Request]("admission", self.room, durations(), _shed)
        self._is_limited = self.room < math.inf
        self._admitted: dict[Request, float] = {}  # when, if admission is limited
        self._settings = settings
        self._thread = get_ident()  # that the loop first ran on
        # For a caller's request, whether it takes up room. For one of the runtime's own, None.
        self._running: dict[Request, bool | None] = {}
        self._awaiting_request: list[Callable[[Request], None]] = []
        self._idle_waiters: list[asyncio.Future[None]] = []

        # Without threads a run is repeatable, so its order must not depend on the time.
        self.patience = math.inf if pools is None else _PATIENCE
        turns = Deferrals(self.scheduler, one_at_a_time=pools is None)
        self.defer = turns.add
        # A bound method would put this state in a cycle, and keep a dropped model's with it.
        count_batch = functools.partial(LoopState._count_batch, weakref.proxy(self))
        self.batchers = Batchers(pools and pools.timers, settings.threads, count_batch)
        self.timeouts = Timeouts(self.scheduler.clock)
        self.slots: dict[object, Slots] = {}
        on_device = functools.partial(launch_on_device, settings.devices)
        self.launchers = launchers(
            pools, on_device, self.slots, self.batchers, self.timeouts, turns
        )

    @property
    def in_flight(self) -> int:
        return sum(takes_room is not None for takes_room in list(self._running.values()))

    def may_call(self) -> bool:
        """Whether machine code may answer a call now, with no request, in a slice that is open.

        This does not touch the loop, so the caller need not be sure that it is the running one.
        """
        scheduler = self.scheduler
        if self.room <= 0 or self.closed or self.observers or EVERYWHERE or scheduler.queues:
            return False
        return scheduler.now() < scheduler.open_until and get_ident() == self._thread

    def call(self, context: Context, code: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
        """Run a flat function as one plain call, with no request, if nothing stands in its way.

        Return None if it may not start, the tuple of its results if it ran to its end, and else
        the `Deoptimisation` from which a request must take over.
        """
        if self.room <= 0 or self.closed or self.observers or EVERYWHERE:
            return None
        outcome = self.scheduler.call(self, context, code, arguments)
        if type(outcome) is tuple:
            self.tally.requests["completed"] += 1
        return outcome

    def when_call_has_request(self, callback: Callable[[Request], None]) -> None:
        """Deoptimise the plain call that is running, as soon as its kernel has returned."""
        self._awaiting_request.append(callback)
        self.scheduler.stopped = True

    def take_over(self, request: Request) -> None:
        """Run the request that finishes a plain call."""
        self.start_quietly(request, takes_room=True)
        while self._awaiting_request:
            self._awaiting_request.pop(0)(request)
        request.wake()

    def admit_unobserved(self, request: Request) -> bool:
        """Put a request in flight without running it, if there is room and nobody observes it."""
        if self.room <= 0 or self.closed or self.observers or EVERYWHERE:
            return False
        self.enrol(request, True)
        return True

    def admit(self, request: Request) -> None:
        """Run a caller's request now or in its turn. Raises `Overloaded` if it cannot wait."""
        if self.room > 0 and not self.closed:
            self.start(request, takes_room=True)
        elif self._is_nested(request):  # It would wait for ever, behind the request that it serves.
            self.start(request, takes_room=False)
        elif self.closed:
            request.discard()
            raise Closed("the runtime is closed")
        elif error := self.queued.refusal(request) or self._make_place_for(request):
            request.discard()
            self.measure("shed", request.name, 1)
            raise error
        else:
            self.queued.add(request)

    def _make_place_for(self, request: Request) -> Overloaded | None:
        """A full queue sheds its lowest priority. Return the error if that is `request`'s."""
        if len(self.queued) < self._settings.max_queued:
            return None
        error = Overloaded(f"{self.in_flight} requests in flight and {len(self.queued)} queued")
        if not self.queued or priority_of(self.queued.last()) >= priority_of(request):
            return error
        lowest = self.queued.last()
        self.queued.remove(lowest)
        _shed(lowest, error)
        return None

    def _is_nested(self, request: Request) -> bool:
        outer = request.parent
        while outer is not None and (outer.host is not self or outer.ended):
            outer = outer.parent
        return outer is not None or self.scheduler.running is self  # A flat call has no request.

    def start(self, request: Request, takes_room: bool | None) -> None:
        self.start_quietly(request, takes_room)
        request.wake()

    def start_quietly(self, request: Request, takes_room: bool | None) -> None:
        self.enrol(request, takes_room)
        if (self.observers or EVERYWHERE) and self._settings.observe is not None:
            request.observation = self._settings.observe(request, (*self.observers, *EVERYWHERE))

    def enrol(self, request: Request, takes_room: bool | None = None) -> None:
        self._running[request] = takes_room
        if takes_room:
            self.room -= 1
            if self._is_limited:
                self._admitted[request] = now = self.scheduler.now()
                self.queued.serve(request, now)
        request.context.run(CURRENT.set, request)

    def release(self, request: Request) -> None:
        was_queued = request not in self._running
        takes_room = self._running.pop(request, False)
        if was_queued:
            self.queued.remove(request)
        if type(request.error) is Overloaded and (was_queued or TERMS in request.context):
            self.measure("shed", request.name, 1)
        elif takes_room is not None:
            self.tally.count(request.error)
        if request.observation is not None:
            request.observation.end(request)
        if takes_room:
            self.room += 1
            if self._is_limited:
                self._admit_next(self.scheduler.now() - self._admitted.pop(request))
        while self._idle_waiters and not self._running:
            wake(self._idle_waiters.pop())

    def _admit_next(self, seconds_in_flight: float) -> None:
        self.queued.turns.append(seconds_in_flight)
        self.room -= 1  # Shedding runs callbacks, whose new requests must not jump the queue.
        self.queued.shed()
        self.room += 1
        if self.queued:
            admitted = self.queued.serve_first()
            self.start_quietly(admitted, takes_room=True)
            self.scheduler.enqueue(admitted)

    def measure(self, what: Measure, label: str, amount: float) -> None:
        self.tally.measure(what, label, amount)
        for meter in self._settings.meters:
            meter(what, label, amount)

    def _count_batch(self, label: str, size: int, wait: float, is_half: bool) -> None:
        self.tally.count_batch(label, size, wait, is_half)
        self.measure("batch", label, size)

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in function.result_types]
        request = ExecutedRequest(self, function.name, copy_context(), results)
        request.push((enter, request, (cast(Plan, function), list(arguments))))
        self.start(request, None)
        return results

    async def call_detached(self, function: Callee, arguments: Sequence[Any]) -> list[Any]:
        request = AwaitedRequest(self, function.name, copy_context(), len(function.result_types))
        request.push((enter, request, (cast(Plan, function), list(arguments))))
        self.start(request, None)
        if not request.ended:
            await request.end()
        if request.failure is not None:
            raise request.take_error()
        return request.results

    def await_returned(self, owner: Owner, step: Step, coroutine: Any) -> Launch:
        return Launch(owner, step).await_returned(coroutine)

    async def quiesce(self) -> None:
        while self._running:
            self._idle_waiters.append(self.scheduler.loop.create_future())
            await self._idle_waiters[-1]

    def cancel_all(self) -> None:
        for request in [*self.queued.waiters(), *self._running]:
            request.cancel()


def _shed(request: Request, error: Overloaded) -> None:
    request.stop(Failure(error, received=True))


def enter(request: Call, call: tuple[Plan, list[Any]]) -> None:
    """The first work of a request."""
    frame_type = TieredFrame if request.observation is None else request.observation.frame_type
    frame_type.enter(request, call[0], call[1], request, 1)
