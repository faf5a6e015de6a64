"""A write-once future that any thread may resolve.

There is no lock. Two steps must be atomic, and each is one dict operation: `setdefault` picks the
one writer that wins, and `pop` picks the one thread that fires a callback when registering it
races with resolving.
"""

import asyncio
import contextlib
import logging
import os
import threading
from collections import deque
from collections.abc import Callable, Generator
from contextvars import Context, copy_context
from types import TracebackType
from typing import Any, Generic, TypeVar

T = TypeVar("T")
_Callback = Callable[["AsyncValue[Any]"], object]
Outcome = tuple[Any, BaseException | None, TracebackType | None]

_log = logging.getLogger("asyncrt")
OUTCOME = 0
_MAX_NESTED_CALLBACKS = 16


class _Trampoline(threading.local):
    """Runs one thread's callbacks in turn, so a long line of values needs no deep stack."""

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self.queue: deque[tuple[_Callback, Context, AsyncValue[Any]]] = deque()
        self.depth = 0

    def run(self, callback: _Callback, context: Context, value: "AsyncValue[Any]") -> None:
        depth = self.depth
        try:
            self.depth = depth + 1
            _call(callback, context, value)
            while not depth and self.queue:
                _call(*self.queue.popleft())
        finally:
            self.depth = depth

    def run_in_turn(self, callback: _Callback, context: Context, value: "AsyncValue[Any]") -> None:
        if self.depth:
            self.queue.append((callback, context, value))
        else:
            self.run(callback, context, value)


_trampoline = _Trampoline()
if hasattr(os, "register_at_fork"):
    # A child that was forked inside a callback never returns from it, so would run no other.
    os.register_at_fork(after_in_child=_trampoline.reset)


def _call(callback: _Callback, context: Context, value: "AsyncValue[Any]") -> None:
    try:
        context.run(callback, value)
    except Exception:
        _log.exception("an AsyncValue's callback %r failed", callback)


def wake(waiter: "asyncio.Future[None]") -> None:
    """Resume whoever awaits `waiter`, unless they were cancelled first."""
    if not waiter.done():
        waiter.set_result(None)


class AsyncValue(Generic[T]):
    """Unavailable at first, then a value or an error for good. Many may await it."""

    __slots__ = ("__weakref__", "_cell", "_waiters")

    def __init__(self) -> None:
        self._cell: dict[int, Outcome] = {}
        self._waiters: dict[object, tuple[_Callback, Context, asyncio.AbstractEventLoop | None]]
        self._waiters = {}

    def done(self) -> bool:
        """Return whether it holds a value or an error."""
        return bool(self._cell)

    def result(self) -> T:
        """Return the value or raise the error. Raises `InvalidStateError` while unavailable."""
        value: T
        value, error, traceback = self._read()
        if error is None:
            return value
        try:
            # Every reader shares the error, so each starts from its original traceback.
            raise error.with_traceback(traceback)
        finally:
            del self, error  # The traceback holds this frame: leave no cycle through it.

    def exception(self) -> BaseException | None:
        """Return the error, or None for a value. Raises `InvalidStateError` while unavailable."""
        _, error, traceback = self._read()
        # As in `result`: otherwise an error that is passed on would gather every reader's frames.
        return None if error is None else error.with_traceback(traceback)

    def set_result(self, value: T) -> None:
        """Resolve to `value`. Raises `InvalidStateError` if already resolved."""
        self._resolve((value, None, None))

    def set_exception(self, error: BaseException | type[BaseException]) -> None:
        """Resolve to `error`. Raises `InvalidStateError` if already resolved."""
        if isinstance(error, type):
            error = error()
        if not isinstance(error, BaseException):
            raise TypeError(f"set_exception takes an exception, not {error!r}")
        self._resolve((None, error, error.__traceback__))

    def set_from(self, source: "AsyncValue[T]") -> None:
        """Take the outcome of `source`, now or when it has one."""
        if source is self:
            raise ValueError("an AsyncValue cannot take its outcome from itself")
        if self._cell:
            raise asyncio.InvalidStateError("the AsyncValue is already resolved")
        if source._cell:
            self._resolve(source._read())
        else:
            source._subscribe(lambda done: self._resolve(done._read()), None)

    def and_then(self, callback: Callable[["AsyncValue[T]"], object]) -> None:
        """Call `callback(self)` on resolution, at once if resolved, on this loop and context."""
        if self._cell and _trampoline.depth < _MAX_NESTED_CALLBACKS:
            _trampoline.run(callback, copy_context(), self)
        else:
            self._subscribe(callback, asyncio._get_running_loop())

    def __await__(self) -> Generator[Any, None, T]:
        if not self._cell:
            loop = asyncio.get_running_loop()
            woken = loop.create_future()
            key = self._subscribe(lambda _: wake(woken), loop)
            try:
                yield from woken
            finally:
                self._unsubscribe(key)
        try:
            return self.result()
        finally:
            del self

    def __repr__(self) -> str:
        if not self._cell:
            return "<AsyncValue unavailable>"
        value, error, _ = self._cell[OUTCOME]
        return f"<AsyncValue {value!r}>" if error is None else f"<AsyncValue error {error!r}>"

    def _read(self) -> Outcome:
        if not self._cell:
            raise asyncio.InvalidStateError("the AsyncValue is not resolved yet")
        return self._cell[OUTCOME]

    def _resolve(self, outcome: Outcome) -> None:
        if self._cell.setdefault(OUTCOME, outcome) is not outcome:
            raise asyncio.InvalidStateError("the AsyncValue is already resolved")
        if self._waiters:
            for key in self._waiters.copy():
                self._fire(key)

    def _subscribe(self, callback: _Callback, loop: asyncio.AbstractEventLoop | None) -> object:
        """Register `callback` to run on `loop`, or on the resolving thread if that is None."""
        key = object()
        self._waiters[key] = (callback, copy_context(), loop)
        if self._cell:
            self._fire(key)
        return key

    def _unsubscribe(self, key: object) -> None:
        self._waiters.pop(key, None)

    def _fire(self, key: object) -> None:
        waiter = self._waiters.pop(key, None)
        if waiter is None:
            return
        callback, context, loop = waiter
        if loop is None or loop is asyncio._get_running_loop():
            _trampoline.run_in_turn(callback, context, self)
        else:
            with contextlib.suppress(RuntimeError):  # A closed loop has nobody left to tell.
                loop.call_soon_threadsafe(_run_on_this_thread, callback, context, self)


def _run_on_this_thread(callback: _Callback, context: Context, value: AsyncValue[Any]) -> None:
    _trampoline.run_in_turn(callback, context, value)
