"""Shares one event loop among all the requests on it, whatever their runtime.

Inline work gets a slice of about a millisecond in each turn of the loop. The first work of a turn
starts the slice and queues `_turn`, whose running shows that the loop has gone round. Work that
finds the slice spent joins a queue, and `_turn` runs that queue in order, in a new slice. A request
that is still not done goes to the back. Each runtime has a queue of its own, and the queues take
turns, so that a backlog in one runtime does not hold up another.

Queueing `_turn` costs about as much as a small request does, and a busy loop turns every few
microseconds. So for a short while after each `_turn`, work simply counts against the slice that it
began, and queues no other.
"""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import Context
from threading import get_ident
from typing import Any, Protocol

from asyncrt.compiler.interface import Job
from asyncrt.native import background
from asyncrt.runtime.core.clock import Clock
from asyncrt.runtime.core.failures import make_invoker

_SLICE = 0.001
_UNWATCHED = 0.0003  # the short while after a `_turn`
# A piece of compiling may overrun a slice. Waking a task takes two turns, so it meets at most one.
_TURNS_PER_PIECE = 3
_LAG_SAMPLES = 4096


class Runnable(Protocol):
    """A request, or one call of an inline kernel that was launched."""

    scheduled: bool  # it is running, or in the queue
    context: Context

    @property
    def host(self) -> object:
        """Its runtime's state on this loop."""

    def advance(self) -> bool:
        """Run until the slice is spent. Return whether work is left."""


class Scheduler:
    """Only `post` and `is_here` may be called from another thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop, clock: Clock) -> None:
        self.loop = loop
        self.clock = clock
        self.now = clock.now
        self.deadline = -math.inf  # of the current slice
        self.running: object = None  # whose inline work is running; more must queue, not nest
        self.stopped = False  # that work's request has been stopped since it began
        self.queues: dict[object, deque[Runnable]] = {}  # by host, next first; none is empty
        self.invoke = make_invoker()
        self.lags: deque[float] = deque(maxlen=_LAG_SAMPLES)  # how long recent turns took
        self._turn_number = 0  # of the `_turn` that is wanted next; any other does nothing
        self._turn_queued: float | None = None  # when, if it is waiting to run
        self.open_until = -math.inf  # Until then, work may start with no turn to queue first.
        self._context = Context()  # so that no callback of ours keeps a request's context alive
        self._jobs: dict[Job, None] = {}
        self._resting = 0  # turns until the next piece may be compiled
        self._inbox: deque[Callable[[], object]] = deque()
        self._woken = False
        self._thread = 0  # that the loop was last seen running on

    def is_here(self) -> bool:
        """Whether this is the loop's thread. Asking for the running loop may be a system call."""
        if self._thread == get_ident():
            return True
        if here := asyncio._get_running_loop() is self.loop:
            self._thread = get_ident()
        return here

    def may_run(self) -> bool:
        """Whether inline work may start now. Starts this turn's slice if none has."""
        if self.running is not None or self.queues:
            return False
        now = self.now()
        if now < self.open_until:
            return True
        if self._turn_queued is None:
            self.deadline = self.open_until = now + _SLICE - _UNWATCHED
            self._queue_turn()
        return now < self.deadline

    def run(self, runnable: Runnable) -> None:
        """Run the ready work of `runnable`, which `may_run` has allowed."""
        self.running = runnable
        runnable.scheduled = True
        try:
            unfinished = runnable.context.run(runnable.advance)
        except BaseException:
            self.invoke = make_invoker()
            raise
        finally:
            self.running = None
            self.stopped = runnable.scheduled = False
        if unfinished:
            self.enqueue(runnable)

    def call(
        self,
        caller: object,
        context: Context,
        function: Any,
        arguments: Sequence[Any],
    ) -> Any:
        """As `run`, for one `invoke` of compiled code. Return None unless it may run now."""
        is_free = self.running is None and not self.queues and self.now() < self.open_until
        if not is_free and not self.may_run():
            return None
        self.running = caller
        try:
            return context.run(self.invoke, (function, arguments))
        except BaseException:
            self.invoke = make_invoker()
            raise
        finally:
            self.running = None
            self.stopped = False

    def enqueue(self, runnable: Runnable) -> None:
        """Run the ready work of `runnable` in a later turn."""
        if runnable.host not in self.queues:
            self.queues[runnable.host] = deque()
        self.queues[runnable.host].append(runnable)
        runnable.scheduled = True
        # Even if one is queued already: a Ctrl-C can make the loop lose a callback.
        self._queue_turn()

    def has_backlog(self) -> bool:
        return bool(self.queues or self._inbox)

    def end_slice(self) -> None:
        """Run nothing more until the callbacks that are queued on the loop now have run."""
        self.deadline = self.open_until = -math.inf
        self._turn_number += 1
        self._queue_turn()

    def compile(self, job: Job) -> None:
        """Advance `job`, a piece at a time."""
        self._jobs[job] = None
        if self._turn_queued is None:
            self._queue_turn()
        if not self._resting:
            self._compile_piece()

    def is_compiling(self) -> bool:
        return bool(self._jobs)

    def call_soon(self, callback: Callable[..., object], *arguments: Any) -> asyncio.Handle:
        return self.loop.call_soon(callback, *arguments, context=self._context)

    def post(self, callback: Callable[[], object]) -> None:
        """Call `callback` on the loop. Posts that arrive together share one wake-up."""
        self._inbox.append(callback)
        if not self._woken:
            self._woken = True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self._read_inbox, context=self._context)

    def _read_inbox(self) -> None:
        # Cleared first: a post that we miss below then sends a wake-up of its own.
        self._woken = False
        try:
            for _ in range(len(self._inbox)):
                self._inbox.popleft()()
        except BaseException:
            self.post(lambda: None)  # The posts behind the one that raised still need a wake-up.
            raise

    def _queue_turn(self) -> None:
        if self._turn_queued is None:
            self._turn_queued = self.now()
        self.loop.call_soon(self._turn, self._turn_number, context=self._context)

    def _turn(self, number: int) -> None:
        if number != self._turn_number:
            return
        if self.queues:
            background.give_way()
        now = self.now()
        if self._turn_queued is not None:
            self.lags.append(now - self._turn_queued)
        self._turn_number += 1
        self._turn_queued = None
        self._resting = max(0, self._resting - 1)
        self.open_until = now + _UNWATCHED
        self.deadline = now + _SLICE
        if not self.queues and not self._jobs:
            return
        self._queue_turn()
        if self._jobs and not self._resting:
            self._compile_piece()
        while self.queues:
            self.run(self._take_next())
            if self.now() > self.deadline:
                break

    def _take_next(self) -> Runnable:
        host = next(iter(self.queues))
        queue = self.queues.pop(host)
        runnable = queue.popleft()
        if queue:
            self.queues[host] = queue
        return runnable

    def _compile_piece(self) -> None:
        self._resting = _TURNS_PER_PIECE
        job = next(iter(self._jobs))
        if not job.advance():
            del self._jobs[job]


_schedulers: dict[asyncio.AbstractEventLoop, Scheduler] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_schedulers.clear)


def scheduler_of(loop: asyncio.AbstractEventLoop, clock: Clock | None = None) -> Scheduler:
    """Return the loop's scheduler. The first call for a loop chooses its clock."""
    if loop not in _schedulers:
        for other in list(_schedulers):
            if other.is_closed():
                _schedulers.pop(other, None)
        _schedulers[loop] = Scheduler(loop, clock or Clock(loop))
    return _schedulers[loop]
