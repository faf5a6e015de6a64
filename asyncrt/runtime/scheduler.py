"""Shares one event loop among all the requests on it, whatever their runtime.

Inline work gets a slice of about a millisecond in each turn of the loop. The first work of a turn
starts the slice and queues `_turn`, whose running shows that the loop has gone round. Work that
finds the slice spent joins a queue, and `_turn` runs that queue in order, in a new slice. A request
that is still not done goes to the back.

A busy loop turns far more often than it needs watching. So for a while after each `_turn`, work
counts against that slice and queues no `_turn`, whether or not the loop has gone round since.
"""

from __future__ import annotations

import asyncio
import contextlib
import os
from collections import deque
from collections.abc import Callable, Sized
from contextvars import Context
from time import perf_counter
from typing import Protocol

from asyncrt.compiler.pieces import Pieces
from asyncrt.runtime.failures import make_invoker

_SLICE = 0.001
_CAREFREE = 0.0003
# A piece of compiling may overrun a slice. Waking a task takes two turns, so it meets at most one.
_TURNS_PER_PIECE = 3
_LAG_SAMPLES = 4096


class Runnable(Protocol):
    """A request, or one attempt at an inline kernel that has options."""

    scheduled: bool
    context: Context

    @property
    def work(self) -> Sized: ...

    def advance(self) -> None: ...


class Scheduler:
    """Only `post` may be called from another thread."""

    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.loop = loop
        self.deadline = 0.0  # of the current slice
        self.busy = False  # inline work is running, so more must queue rather than nest
        self.queue: deque[Runnable] = deque()
        self.invoke = make_invoker()
        self.lags: deque[float] = deque(maxlen=_LAG_SAMPLES)  # how long recent turns took
        self._turn_queued = 0.0  # when, if `_turn` is waiting to run
        self._carefree_until = 0.0
        self._giving_way = False
        self._context = Context()  # so that no callback of ours keeps a request's context alive
        self._compilations: dict[Pieces, None] = {}
        self._resting = 0  # turns until the next piece may be compiled
        self._inbox: deque[Callable[[], None]] = deque()
        self._woken = False

    def may_run(self) -> bool:
        """Whether inline work may start now. Starts this turn's slice if none has."""
        if self.busy or self.queue:
            return False
        now = perf_counter()
        if now < self._carefree_until:
            return True
        if not self._turn_queued:
            self._start_slice(now, _SLICE - _CAREFREE)
        return now < self.deadline

    def submit(self, request: Runnable) -> None:
        """Run the ready work of `request`, now or in its turn."""
        if request.scheduled:
            return
        if self.may_run():
            self._run(request)
        else:
            self.enqueue(request)

    def enqueue(self, request: Runnable) -> None:
        """As `submit`, but always in a later turn."""
        request.scheduled = True
        self.queue.append(request)
        self._queue_turn()

    def has_backlog(self) -> bool:
        return bool(self.queue or self._inbox)

    def end_slice(self) -> None:
        """Run nothing more until the callbacks that are queued on the loop now have run."""
        self.deadline = self._carefree_until = 0.0
        self._giving_way = bool(self._turn_queued)  # A `_turn` that is queued already is too early.
        self._queue_turn()

    def compile(self, compilation: Pieces) -> None:
        """Carry `compilation` on, a piece at a time."""
        self._compilations[compilation] = None
        self._queue_turn()
        if not self._resting:
            self._compile_piece()

    def post(self, callback: Callable[[], None]) -> None:
        """Call `callback` on the loop. Posts that arrive together share one wake-up."""
        self._inbox.append(callback)
        if not self._woken:
            self._woken = True
            with contextlib.suppress(RuntimeError):  # The loop has closed.
                self.loop.call_soon_threadsafe(self._read_inbox, context=self._context)

    def _read_inbox(self) -> None:
        # Cleared first: a post that we miss below then sends a wake-up of its own.
        self._woken = False
        for _ in range(len(self._inbox)):
            self._inbox.popleft()()

    def _start_slice(self, now: float, seconds: float) -> None:
        self.deadline = now + seconds
        self._queue_turn()

    def _queue_turn(self) -> None:
        if not self._turn_queued:
            self._turn_queued = perf_counter()
            self.loop.call_soon(self._turn, context=self._context)

    def _turn(self) -> None:
        if self._giving_way:
            self._giving_way = False
            self.loop.call_soon(self._turn, context=self._context)
            return
        now = perf_counter()
        self.lags.append(now - self._turn_queued)
        self._turn_queued = 0.0
        self._resting = max(0, self._resting - 1)
        self._carefree_until = now + _CAREFREE
        self.deadline = now + _SLICE
        if not self.queue and not self._compilations:
            return
        self._queue_turn()
        if self._compilations and not self._resting:
            self._compile_piece()
        while self.queue:
            self._run(self.queue.popleft())
            if perf_counter() > self.deadline:
                break

    def _compile_piece(self) -> None:
        self._resting = _TURNS_PER_PIECE
        compilation = next(iter(self._compilations))
        if not compilation.advance():
            del self._compilations[compilation]

    def _run(self, request: Runnable) -> None:
        self.busy = request.scheduled = True
        try:
            request.context.run(request.advance)
        finally:
            self.busy = False
            if request.work:
                self.enqueue(request)
            else:
                request.scheduled = False


_schedulers: dict[asyncio.AbstractEventLoop, Scheduler] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_schedulers.clear)


def scheduler_of(loop: asyncio.AbstractEventLoop) -> Scheduler:
    if loop not in _schedulers:
        for other in list(_schedulers):
            if other.is_closed():
                _schedulers.pop(other, None)
        _schedulers[loop] = Scheduler(loop)
    return _schedulers[loop]
