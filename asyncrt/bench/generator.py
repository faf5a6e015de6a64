"""Sends one level of load to a target.

Every request is timed from when it was *planned*. In an open loop the schedule fixes that in
advance, so a stall costs each request that it delayed. In a closed loop it is the moment that the
client's previous request ended, so waiting for the loop behind other clients counts too.

A request in flight is an entry of `_pending`, and whoever removes the entry records the request:
its own task, or the monitor once it is overdue. So the generator never waits for a target, not even
for one that ignores cancellation.
"""

import asyncio
import gc
import itertools
import math
from collections import OrderedDict
from collections.abc import AsyncIterable, Awaitable, Callable
from types import AsyncGeneratorType, CoroutineType

from asyncrt.bench.arrivals import planned_starts
from asyncrt.bench.clock import Clock
from asyncrt.bench.recording import (
    COMPLETED,
    DROPPED,
    EXPIRED,
    FAILED,
    SHED,
    TIMED_OUT,
    Items,
    Recording,
)
from asyncrt.bench.settings import MAX_IN_FLIGHT, MAX_REQUESTS, Load, Settings
from asyncrt.bench.target import ErrorStatus, Response, Target, is_stream
from asyncrt.values.compiling import CompilingWatch
from asyncrt.values.errors import Overloaded

_TICK = 0.01  # between the monitor's looks
_BURST = 1024  # requests started in one turn of the loop, when behind the schedule
_LONE_TURN = 1e-3  # how long a lone client keeps the loop, if its target never yields
_GRACE = 0.25  # for cancelled requests to end


class _InFlight:
    __slots__ = ("items", "planned", "started", "status")

    def __init__(self, planned: float, started: float) -> None:
        self.planned = planned
        self.started = started
        self.status = 0
        self.items: Items | None = None


class Generator:
    def __init__(self, target: Target, load: Load, settings: Settings, clock: Clock) -> None:
        self._target = target
        self._prepare: Callable[[], None] | None = getattr(target, "prepare", None)
        self._count_connections = getattr(target, "count_connections", None)
        self._settings = settings
        self._clock = clock
        self._now = clock.now
        self._loop = asyncio.get_running_loop()
        self._keys = itertools.count()
        # By the key of its task, each request, oldest first.
        self._pending: OrderedDict[int, _InFlight] = OrderedDict()
        self._tasks: dict[int, asyncio.Task[None]] = {}  # abandoned ones too
        self._stopped = False
        self.cancelled_any = False
        gc.collect()  # so that earlier garbage is not charged to this run
        self.began = self.heartbeat = self._now()
        opens = self.began + settings.warmup
        self.recording = Recording(load, opens, opens + settings.duration_of(load))
        self.recording.is_counted = settings.requests is not None
        self._unsent = settings.requests or math.inf  # by the clients of a closed loop
        self._compiling = CompilingWatch()

    def progress(self) -> float:
        """Return the share of the run that is done."""
        if self.recording.closes == math.inf:
            return 1 - self._unsent / (self._settings.requests or 1)
        return (self._now() - self.began) / max(self.recording.closes - self.began, _TICK)

    async def run(self) -> Recording:
        load = self.recording.load
        on_collection = self.recording.gc_callback(self._now)
        gc.callbacks.append(on_collection)
        if load.rate is None:
            sender = self._loop.create_task(self._start_clients(load.concurrency or 1))
        else:
            sender = self._loop.create_task(self._pace(load.rate))
        try:
            await self._monitor(sender)
        finally:
            gc.callbacks.remove(on_collection)
            self._stopped = True
            self.cancelled_any |= bool(self._pending)
            self._pending.clear()
            tasks = [sender, *self._tasks.values()]
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks, timeout=_GRACE)
        return self.recording

    def stop(self) -> None:
        """End the run now. A signal handler or another thread may call this."""
        if self._stopped:
            return
        self._stopped = True
        recording = self.recording
        recording.closes = min(recording.closes, self._now())
        recording.unfinished = len(self._pending)
        if self.heartbeat <= recording.opens:
            recording.opens = self.began
            recording.only_warmup = True

    def give_up(self) -> None:
        """From another thread, time out the requests on a loop that the target has blocked."""
        while self._pending:
            self._record(self._pending.popitem(last=False)[1], self._now(), TIMED_OUT)
        self.stop()

    async def _monitor(self, sender: asyncio.Task[None]) -> None:
        """Measure the loop's lag and time requests out, until the run is over."""
        recording = self.recording
        looked = self.began
        connections = self._count_connections() if self._count_connections else 0
        while not self._stopped:
            due = self._now() + _TICK
            await asyncio.sleep(_TICK)
            now = self.heartbeat = self._now()
            if now >= recording.opens:
                # A stall also delayed each look that would have fallen inside it.
                lag = max(0.0, now - due)
                recording.loop_lags.extend(lag - n * _TICK for n in range(int(lag / _TICK) + 1))
            if self._compiling.saw_any() and looked >= recording.opens:
                recording.compiled_until = now
            if self._count_connections and now < recording.opens:
                connections = self._count_connections()
            elif self._count_connections:
                recording.connections = self._count_connections() - connections
            looked = now
            self._expire(now)
            if not self._unsent and not self._pending:
                recording.closes = recording.ended[-1]
            if sender.done() and now >= recording.closes and not self._pending:
                break
            if len(recording.outcomes) > MAX_REQUESTS and recording.load.rate is None:
                self.stop()

    def _expire(self, now: float) -> None:
        while self._pending:
            key, request = next(iter(self._pending.items()))
            if now - request.planned <= self._settings.timeout:
                break
            del self._pending[key]
            self._record(request, now, TIMED_OUT)
            self._tasks[key].cancel()
            self.cancelled_any = True
            if self.recording.load.rate is None and len(self._tasks) < 2 * MAX_IN_FLIGHT:
                self._start(self._client, now)

    def _start(self, sender: Callable[[int, float], Awaitable[object]], planned: float) -> None:
        key = next(self._keys)
        task = self._loop.create_task(self._own_task(sender, key, planned))
        if not task.done():  # an eager task factory may have finished it
            self._tasks[key] = task

    async def _own_task(
        self, sender: Callable[[int, float], Awaitable[object]], key: int, planned: float
    ) -> None:
        try:
            await sender(key, planned)
        finally:
            self._tasks.pop(key, None)

    async def _pace(self, rate: float) -> None:
        recording = self.recording
        burst = 0
        for planned in planned_starts(rate, recording.opens, self._settings):
            now = self._now()
            if planned > now or burst == _BURST:
                await (self._clock.sleep_until(planned) if planned > now else asyncio.sleep(0))
                now, burst = self._now(), 0
            burst += 1
            if now - planned > self._settings.timeout:
                recording.add(planned, now, now, EXPIRED)
            elif len(self._tasks) >= MAX_IN_FLIGHT:
                recording.add(planned, now, now, DROPPED)
            else:
                self._start(self._request, planned)
            recording.issuing += self._now() - now
        await asyncio.sleep(0)  # lets the last requests enter `_pending`

    async def _start_clients(self, count: int) -> None:
        for _ in range(count):
            self._start(self._client, self.began)
        await asyncio.sleep(0)

    async def _client(self, key: int, planned: float) -> None:
        turn = _LONE_TURN if self.recording.load.concurrency == 1 else 0.0
        yielded = planned
        while planned < self.recording.closes and self._unsent:
            self._unsent -= planned >= self.recording.opens
            if not await self._request(key, planned):
                break
            planned = self._now()
            if planned - yielded >= turn:
                yielded = planned
                await asyncio.sleep(0)

    async def _request(self, key: int, planned: float) -> bool:
        """Send and record one request. Return False if this task has been given up."""
        if self._stopped:
            return False
        started = self.heartbeat = self._now()
        if started - planned > self._settings.timeout:
            self.recording.add(planned, started, started, EXPIRED)
            return True
        request = self._pending[key] = _InFlight(planned, started)
        outcome, cause = COMPLETED, 0
        try:
            reply = self._target()
            if type(reply) is not CoroutineType and is_stream(reply):
                await self._read_stream(reply, request)
            else:
                reply = await reply
                if type(reply) is Response:
                    request.status, reply = reply
                if type(reply) is AsyncGeneratorType:  # None of its work has been done yet.
                    await self._read_stream(reply, request)
        except Overloaded:
            outcome = SHED
        except (Exception, asyncio.CancelledError, SystemExit, BaseExceptionGroup) as error:
            outcome = FAILED
            if isinstance(error, ErrorStatus):
                request.status = error.status
            if key in self._pending:
                cause = self.recording.causes.number_of(error)
        ended = self._now()
        if self._pending.pop(key, None) is None or (self._stopped and request.items is not None):
            return False
        if outcome == COMPLETED and ended - planned > self._settings.timeout:
            outcome = TIMED_OUT
        self._record(request, ended, outcome, cause)
        if self._prepare is not None:
            self._prepare()
        return True

    async def _read_stream(self, stream: AsyncIterable[object], request: _InFlight) -> None:
        items = request.items = Items()
        deadline = request.planned + self._settings.timeout
        iterator = aiter(stream)
        try:
            async for _ in iterator:
                now = self.heartbeat = self._now()
                items.add(now)
                if now > deadline or self._stopped:
                    break  # The monitor cannot end a stream that never waits.
        finally:
            if hasattr(iterator, "aclose"):
                await iterator.aclose()

    def _record(self, request: _InFlight, ended: float, outcome: int, cause: int = 0) -> None:
        self.recording.add(
            request.planned, request.started, ended, outcome, request.status, cause, request.items
        )
