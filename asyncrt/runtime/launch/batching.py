"""Gathers items from concurrent requests into shared calls.

A batch is a request of the runtime's own, in an empty context, so no caller's cancellation or
context reaches the others. Its items are chosen at the last moment, which leaves out callers that
have gone, and it is withdrawn when its last caller goes. A batch that fails is split in two, and
the halves run ahead of any new batch, until the failure belongs to a single item.
"""

from __future__ import annotations

import functools
import itertools
import math
import weakref
from collections import deque
from collections.abc import Callable, Mapping, Set
from contextvars import Context
from typing import Any

from asyncrt.compiler.plan import Placement, Step
from asyncrt.runtime.core.clock import FineTimers
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Host, Owner, Request
from asyncrt.runtime.core.terms import TERMS, Terms, durations
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.runtime.launch.queues import WaitQueue
from asyncrt.values.errors import Overloaded

CountBatch = Callable[[str, int, float, bool], None]  # a label, size and wait, and whether a half


class Batchers:
    """The batchers of one loop. Each exists only while it has items, so keys cannot pile up."""

    def __init__(self, timers: FineTimers | None, workers: int, count: CountBatch) -> None:
        self.workers = workers  # of the compute pool
        self.timers = timers
        self.count = count
        self.by_key: dict[object, _Batcher] = {}

    @property
    def waiting(self) -> int:
        return sum(len(batcher.waiting) for batcher in list(self.by_key.values()))


class Batched(Launch):
    """One call of a batched kernel: an item that waits for a batch, and then for its result."""

    __slots__ = ("added", "batch", "batcher", "operands", "size")

    def __init__(
        self,
        batchers: Batchers,
        inner: InnerLauncher,
        owner: Owner,
        step: Step,
        operands: list[Any],
    ) -> None:
        Launch.__init__(self, owner, step)
        policy = step.policy
        self.operands = operands
        self.size = 1 if policy.size_of is None else policy.size_of(*operands)
        self.added = self.request.scheduler.now()
        self.batch: _Batch | None = None
        key = (policy.owner, policy.variant)
        if key not in batchers.by_key:
            batchers.by_key[key] = _Batcher(batchers, key, inner, self.request.host, step)
        self.batcher = batchers.by_key[key]
        self.batcher.add(self)

    def answer(self, box: list[Any]) -> None:
        self.operands, self.batch = [], None
        self.end(box)

    def refuse(self, error: BaseException) -> None:
        self.withdrawals += 1  # It is on its way out, so withdrawing it has nothing left to do.
        super().refuse(error)

    def _withdraw(self) -> bool:
        if self.withdrawals == 1:
            batch, self.operands, self.batch = self.batch, [], None
            self.batcher.remove(self) if batch is None else batch.lose_caller()
            self.end_soon()
        return False


class _Batcher:
    def __init__(
        self, batchers: Batchers, key: object, inner: InnerLauncher, host: Host, step: Step
    ) -> None:
        self._batchers = batchers
        self._key = key
        self.inner = inner
        self.host = host
        self.step = step
        self.policy = policy = step.policy
        self.size = 0  # of the waiting items
        self._max_size = policy.max_batch_size or 1
        self._halves: deque[list[Batched]] = deque()
        self._running = 0
        self._max_running = policy.max_concurrency or math.inf
        if step.placement is Placement.THREAD and batchers.workers:
            # A further batch would only wait for a worker, and could no longer grow meanwhile.
            self._max_running = min(self._max_running, batchers.workers)
        turns = durations() if policy.turns is None else policy.turns
        self.waiting = WaitQueue[Batched](
            "batches", self._max_running, turns, _refuse, step.label, self._max_size
        )
        self._starting = False  # `_start` is on its way
        self._timed = False  # and so is `ring`

    def add(self, item: Batched) -> None:
        is_busy = self._running >= self._max_running
        if is_busy and (error := self.waiting.refusal(item, self.policy.timeout)):
            item.refuse(error)
            return
        self.waiting.add(item, self.policy.timeout)
        self.size += item.size
        if not self._timed or self.size >= self._max_size:  # Otherwise the timer will see to it.
            self._review()

    def remove(self, item: Batched) -> None:
        if self.waiting.remove(item):
            self.size -= item.size
            self._review()

    def batch_ended(self, failed: list[Batched]) -> None:
        """`failed` are its items if it must be split."""
        if self._running >= self._max_running:
            self.waiting.shed()
        self._running -= 1
        if failed:
            self._halves += failed[: len(failed) // 2], failed[len(failed) // 2 :]
        self._review()

    def _review(self) -> None:
        """Start a batch if one is full or due, else set the timer, else retire."""
        if self._starting or self._running >= self._max_running:
            return
        scheduler = self.host.scheduler
        if self._halves or (self.waiting and self._time_left() <= 0):
            self._starting = True  # In the next turn, so that the calls of this one can join.
            scheduler.call_soon(self._start)
        elif self.waiting and not self._timed:
            self._timed = True
            ring = functools.partial(scheduler.post, functools.partial(_ring, weakref.ref(self)))
            scheduler.clock.call_punctually(self._time_left(), ring, self._batchers.timers)
        elif not (self.waiting or self._running) and self._batchers.by_key.get(self._key) is self:
            del self._batchers.by_key[self._key]

    def _time_left(self) -> float:
        if self.size >= self._max_size:
            return 0.0
        return self.waiting.waiting_since() + self.policy.batch_timeout - self.host.scheduler.now()

    def ring(self) -> None:
        self._timed = False
        self._review()

    def _start(self) -> None:
        if not self._halves:
            self._run(self._choose(), is_half=False)
        while self._halves and self._running < self._max_running:
            self._run(self._halves.popleft(), is_half=True)
        self._starting = False
        self._review()

    def _choose(self) -> list[Batched]:
        items: list[Batched] = []
        size = 0
        for _ in range(len(self.waiting)):
            item = self.waiting.first()
            if items and size + item.size > self._max_size:
                break
            items.append(self.waiting.serve_first())
            size += item.size
        self.size -= size
        return items

    def _run(self, items: list[Batched], *, is_half: bool) -> None:
        # A caller that has been cancelled in this turn will withdraw its item in the next.
        items = [item for item in items if not (item.withdrawals or item.request.cancelled)]
        if items:
            self._running += 1
            size = sum(item.size for item in items)
            wait = self.host.scheduler.now() - min(item.added for item in items)
            self._batchers.count(self.step.label, size, wait, is_half)
            _Batch(self, items)


def _refuse(item: Batched, error: Overloaded) -> None:
    item.batcher.size -= item.size
    item.refuse(error)


def _ring(reference: weakref.ref[_Batcher]) -> None:
    if (batcher := reference()) is not None:
        batcher.ring()


class _Batch(Request):
    __slots__ = ("_batcher", "_callers", "_failed", "_items", "_launch", "_started")

    def __init__(self, batcher: _Batcher, items: list[Batched]) -> None:
        super().__init__(batcher.host, batcher.step.label, Context())
        self._batcher = batcher
        self._items = items
        self._callers = len(items)
        self._failed: list[Batched] = []
        for item in items:
            item.batch = self
        if terms := Terms.of_batch([item.context.get(TERMS) for item in items]):
            self.context.run(TERMS.set, terms)
        self._started = self.scheduler.now()
        self.host.enrol(self)
        columns = [list(column) for column in zip(*[item.operands for item in items], strict=True)]
        self._launch: Launch | None = batcher.inner(self, batcher.step, columns)
        self.add(self._launch)

    def lose_caller(self) -> None:
        self._callers -= 1
        if not self._callers and self._launch is not None:
            self._launch.withdraw()

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        self._launch = None
        if not self.stopped:
            self.push((self._share_out, box, None))
        self.settle(launch)

    def _share_out(self, box: list[Any], _: None) -> None:
        items, self._items = self._items, []
        step, count, outcome = self._batcher.step, len(items), box.pop()
        if type(outcome) is not Failure:
            outcome = self.scheduler.invoke((_one_for_each, (outcome, count)))
        if type(outcome) is not Failure:
            self._batcher.waiting.turns.append(self.scheduler.now() - self._started)
            for item, result in zip(items, outcome, strict=True):
                if not item.withdrawals:
                    item.answer([result])
            return
        error, items = outcome.blame(step).error, [item for item in items if not item.withdrawals]
        outcome.received = bool(items)  # If every caller has gone, it is logged.
        splits = isinstance(error, self._batcher.policy.split_on) and type(error) is not _NotRows
        was_refused = type(error) is Overloaded and TERMS in self.context
        if splits and count > 1 and not was_refused:
            self._failed = items
            for item in items:
                item.batch = None
        else:
            for item in items:
                if not item.withdrawals:
                    item.answer([Failure(outcome.noted(error))])

    def _on_stop(self, failure: Failure) -> None:
        """The runtime or the loop is shutting down, which is not an error to split or recover."""
        items, self._items, self._launch = self._items, [], None
        for item in items:
            if not item.withdrawals:
                item.request.cancel()

    def _on_end(self) -> None:
        failed, self._failed = self._failed, []
        self._batcher.batch_ended(failed)


class _NotRows(ValueError):
    """No smaller batch would do better, and one might pass by having as many rows as columns."""


def _one_for_each(results: Any, count: int) -> list[Any]:
    """Return a batch's results as a list. Raises `ValueError` unless each item has one."""
    problem = f"a batch of {count} items must give {count} results, not"
    if not hasattr(results, "__len__") or isinstance(results, Mapping | Set | str):
        raise ValueError(f"{problem} {type(results).__name__}")
    if len(results) != count:
        raise ValueError(f"{problem} {len(results)}")
    rows = [] if hasattr(results, "columns") else list(itertools.islice(results, count + 1))
    if len(rows) != count:
        kind = type(results).__name__
        raise _NotRows(f"{problem} a {kind}, which does not iterate over its rows: return a list")
    return rows
