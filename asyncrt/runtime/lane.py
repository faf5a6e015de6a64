"""A runtime's state on one event loop: admission, concurrency limits and batches."""

from __future__ import annotations

import asyncio
import functools
from collections import OrderedDict, deque
from collections.abc import Callable, Sequence, Sized
from contextvars import Context, ContextVar, copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any, cast

from asyncrt.compiler.plan import Plan
from asyncrt.registry import Callee
from asyncrt.runtime.batching import Batcher, RunBatch
from asyncrt.runtime.frame import Frame
from asyncrt.runtime.observing import EVERYWHERE, Observation, ObservedFrame
from asyncrt.runtime.request import ExecutedRequest, Request
from asyncrt.runtime.scheduler import scheduler_of
from asyncrt.runtime.statistics import Tally
from asyncrt.values import limits
from asyncrt.values.async_value import AsyncValue, wake
from asyncrt.values.errors import Overloaded

if TYPE_CHECKING:
    from asyncrt.runtime.runtime import Runtime


class Lane:
    """Everything here runs on its loop, so nothing needs a lock."""

    def __init__(self, runtime: Runtime, loop: asyncio.AbstractEventLoop) -> None:
        self.scheduler = scheduler_of(loop)
        self.compute_pool = runtime._compute_pool
        self.blocking_pool = runtime._blocking_pool
        self.deterministic = runtime._threads == 0
        self.max_depth = limits.CALL_DEPTH.value
        self.observers = runtime._observers
        self.devices = runtime._devices
        self.tally = Tally()
        self.closed = runtime._closed
        self.room = 0 if self.closed else runtime._max_in_flight  # for more requests in flight
        self.running: dict[Request, bool] = {}  # whether it takes up room
        self.queued: OrderedDict[Request, None] = OrderedDict()
        self.batchers: dict[object, Batcher] = {}
        # In the context of a request or a batch: its open work, which is empty once it has ended.
        self.serving: ContextVar[Sized] = ContextVar("asyncrt.serving")
        self._max_queued = runtime._max_queued
        self._timers = runtime._timers
        self._slots: dict[object, asyncio.Semaphore] = {}
        self._deferred: deque[_Deferred] = deque()
        self._idle_waiters: list[asyncio.Future[None]] = []

    def admit(self, request: Request) -> None:
        """Run a caller's request now or in its turn. Raises `Overloaded` if it cannot wait."""
        if self.room > 0 and not self.closed:
            self.start(request, takes_room=True)
        elif self.serving.get(()):
            self.start(request)  # It serves a request that is in flight, and would wait for ever.
        elif self.closed:
            request.work.clear()
            raise RuntimeError("the runtime is closed")
        elif len(self.queued) < self._max_queued:
            self.queued[request] = None
        else:
            request.work.clear()
            self.tally.requests["shed"] += 1
            raise Overloaded(
                f"{len(self.running)} requests in flight and {len(self.queued)} queued"
            )

    def start(self, request: Request, *, takes_room: bool = False) -> None:
        self.enrol(request, takes_room)
        self.scheduler.submit(request)

    def enrol(self, request: Request, takes_room: bool) -> None:
        self.running[request] = takes_room
        self.room -= takes_room
        request.context.run(self.serving.set, request.pending)
        if self.observers or EVERYWHERE:
            request.observation = Observation(request, (*self.observers, *EVERYWHERE))

    def release(self, request: Request) -> None:
        """Note that `request` has ended."""
        if request.counted:
            self.tally.count(request.error)
        if request.observation is not None:
            request.observation.end(request)
        if request in self.running:
            self.room += self.running.pop(request)
        else:
            del self.queued[request]
        if self.queued and self.room > 0:
            admitted, _ = self.queued.popitem(last=False)
            self.enrol(admitted, takes_room=True)
            self.scheduler.enqueue(admitted)
        while self._idle_waiters and not self.running:
            wake(self._idle_waiters.pop())

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` as a request of the runtime's own, which needs no admission."""
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in function.result_types]
        request = ExecutedRequest(self, function.name, copy_context(), results)
        request.counted = False
        request.work.append((enter, request, (cast(Plan, function), list(arguments))))
        self.start(request)
        return results

    async def quiesce(self) -> None:
        while self.running or (tasks := self.batch_tasks()):
            if self.running:
                self._idle_waiters.append(self.scheduler.loop.create_future())
                await self._idle_waiters[-1]
            else:
                await asyncio.wait(tasks)

    def cancel_all(self) -> None:
        for request in [*self.queued, *self.running]:
            request.cancel()
        for task in self.batch_tasks():
            task.cancel()

    def batch_tasks(self) -> list[asyncio.Task[None]]:
        return [task for batcher in self.batchers.values() for task in batcher.tasks]

    def slots(self, owner: object, limit: int) -> asyncio.Semaphore:
        if owner not in self._slots:
            self._slots[owner] = asyncio.Semaphore(limit)
        return self._slots[owner]

    def batcher(
        self,
        key: object,
        label: str,
        run: RunBatch,
        max_size: int,
        timeout: float,
        max_running: int | None = None,
    ) -> Batcher:
        if key not in self.batchers:
            self.batchers[key] = Batcher(self, key, label, run, max_size, timeout, max_running)
        return self.batchers[key]

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
        """Call `callback` on the loop when `perf_counter()` reaches `when`, or a little before."""
        if self.deterministic:
            self.scheduler.loop.call_later(when - perf_counter(), callback, context=Context())
        else:
            self._timers.call_at(when, functools.partial(self.scheduler.post, callback))

    def defer(self, request: Request, start: Callable[[], object]) -> None:
        """Call `start` in a later turn, first in first out, unless `request` has stopped."""
        if not self._deferred:
            self.scheduler.loop.call_soon(self._start_deferred, context=Context())
        self._deferred.append(_Deferred(request, start))

    def _start_deferred(self) -> None:
        count = len(self._deferred)
        if self.deterministic:  # One at a time, and only once no inline kernel is ready.
            count = 0 if self.scheduler.has_backlog() else 1
        try:
            for _ in range(count):
                try:
                    self._deferred[0].run()
                finally:
                    self._deferred.popleft()
        finally:
            if self._deferred:
                self.scheduler.loop.call_soon(self._start_deferred, context=Context())


def enter(request: Request, call: tuple[Plan, list[Any]]) -> None:
    """The first work of a request."""
    plan, arguments = call
    observed = request.observation is not None and request.observation.kernels
    frame_type = ObservedFrame if observed else Frame
    frame_type.enter(request, plan, arguments, request, range(len(plan.result_types)), 0)


class _Deferred:
    __slots__ = ("_request", "_start")

    def __init__(self, request: Request, start: Callable[[], object]) -> None:
        self._request = request
        self._start: Callable[[], object] | None = start
        request.pending[self] = None

    def run(self) -> None:
        if self._start is not None:
            self._request.context.copy().run(self._start)
            self._request.settle(self)

    def abandon(self, spare_effects: bool) -> bool:
        self._start = None
        return False
