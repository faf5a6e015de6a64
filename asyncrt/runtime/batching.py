"""Gathers items from concurrent requests into shared calls.

A batch runs in a task of its own and an empty context, so no caller's cancellation or context
reaches the others. Its items are chosen at the last moment, which leaves out callers that have
gone. A batch that fails is split in two until the failure belongs to a single item.
"""

from __future__ import annotations

import asyncio
import functools
import math
import weakref
from collections.abc import Awaitable, Callable, Mapping, Set
from contextvars import Context
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from asyncrt.runtime.failures import Failure
from asyncrt.values.errors import Cancelled

if TYPE_CHECKING:
    from asyncrt.runtime.lane import Lane

RunBatch = Callable[[list[Any]], Awaitable[Any]]


class Receiver(Protocol):
    def set_result(self, value: Any) -> None: ...

    def set_exception(self, error: BaseException) -> None: ...


class Entry:
    __slots__ = ("_batcher", "added", "item", "receiver", "size")

    def __init__(self, batcher: Batcher, item: Any, size: int, receiver: Receiver) -> None:
        self._batcher = batcher
        self.receiver: Receiver | None = receiver  # None once the caller has gone
        self.item = item
        self.size = size
        self.added = perf_counter()

    def withdraw(self) -> None:
        self.receiver = self.item = None
        self._batcher.remove(self)


class Batcher:
    """It exists only while it has items or batches, so that keys such as shapes cannot pile up."""

    def __init__(
        self,
        lane: Lane,
        key: object,
        label: str,
        run: RunBatch,
        max_size: int,
        timeout: float,
        max_running: int | None,
    ) -> None:
        self._lane = lane
        self._key = key
        self._label = label
        self._run = run
        self._max_size = max_size
        self._timeout = timeout
        self._max_running = max_running
        self._waiting: dict[Entry, None] = {}
        self._size = 0  # of the waiting entries
        self._starting = 0  # tasks that have yet to choose their entries
        self._alarm = 0.0  # when the timer that is set will fire
        self.tasks: set[asyncio.Task[None]] = set()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, item: Any, size: int, receiver: Receiver) -> Entry:
        entry = Entry(self, item, size, receiver)
        self._waiting[entry] = None
        self._size += size
        self._review()
        return entry

    def remove(self, entry: Entry) -> None:
        if entry in self._waiting:
            del self._waiting[entry]
            self._size -= entry.size
            self._review()

    def _review(self) -> None:
        """Start a batch if one is full or due, else set the timer, else retire."""
        if not self._waiting:
            if not self.tasks and self._lane.batchers.get(self._key) is self:
                del self._lane.batchers[self._key]
            return
        if self._starting or len(self.tasks) == self._max_running:
            return
        due = next(iter(self._waiting)).added + self._timeout
        if self._size >= self._max_size or perf_counter() >= due:
            self._starting += 1
            task = asyncio.Task(self._main(), loop=self._lane.scheduler.loop, context=Context())
            self.tasks.add(task)
            task.add_done_callback(self._reap, context=Context())
        elif not self._alarm:
            self._alarm = due
            self._lane.call_at(due, functools.partial(_ring, weakref.ref(self)))

    def ring(self) -> None:
        self._alarm = 0.0
        self._review()

    def _reap(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        self._review()

    def _choose(self) -> list[Entry]:
        entries: list[Entry] = []
        size = 0
        for entry in self._waiting:
            if entries and size + entry.size > self._max_size:
                break
            entries.append(entry)
            size += entry.size
        for entry in entries:
            del self._waiting[entry]
        self._size -= size
        if entries:
            self._lane.tally.count_batch(self._label, size, perf_counter() - entries[0].added)
        return entries

    async def _main(self) -> None:
        if self._lane.room < math.inf:  # Its own calls must not queue behind its callers.
            self._lane.serving.set(self.tasks)
        parts = [self._choose()]
        self._starting -= 1
        self._review()
        try:
            while parts:
                parts[-1] = [entry for entry in parts[-1] if entry.receiver is not None]
                if parts[-1]:
                    await self._try_last(parts)
                else:
                    parts.pop()
        finally:
            while parts:  # The task was cancelled.
                _fail(parts.pop(), Cancelled())

    async def _try_last(self, parts: list[list[Entry]]) -> None:
        """Resolve the last part, or replace it by its halves. An error will hold these locals."""
        count = len(parts[-1])
        try:
            results = await self._run([entry.item for entry in parts[-1]])
            listed = hasattr(results, "__len__") and not isinstance(results, Mapping | Set | str)
            if not listed or len(results) != count:
                gave = len(results) if listed else type(results).__name__
                raise ValueError(f"a batch of {count} items must give {count} results, not {gave}")
        except Exception as error:
            if count > 1 and any(entry.receiver is not None for entry in parts[-1]):
                parts[-1:] = parts[-1][count // 2 :], parts[-1][: count // 2]
            else:
                _fail(parts.pop(), error)
        else:
            for entry, result in zip(parts.pop(), results, strict=True):
                if entry.receiver is not None:
                    entry.receiver.set_result(result)


def _fail(entries: list[Entry], error: Exception) -> None:
    waiting = [entry.receiver for entry in entries if entry.receiver is not None]
    Failure(error, received=bool(waiting))  # It logs the error if every caller has gone.
    for receiver in waiting:
        receiver.set_exception(error)


def _ring(reference: weakref.ref[Batcher]) -> None:
    if (batcher := reference()) is not None:
        batcher.ring()
