"""The queue in front of everything that is limited: admission, slots, batches and pools.

Waiters go by priority, and within one priority first come, first served.

Under overload, such a queue would grow until each waiter reached its head just before its
deadline, and every turn would be spent on a call that then timed out. So a waiter with a deadline
is refused unless it has time for its wait and for the rest of its call, both of which are
estimated from recent calls. The estimates are rough. So while a queue is refusing waiters, a new
one may spend only half of its spare time on waiting. That costs nothing, since others are waiting.
"""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Generic, NamedTuple, TypeVar

from asyncrt.runtime.core.request import Member
from asyncrt.runtime.core.terms import TERMS, Terms, typical
from asyncrt.values.errors import Overloaded

_W = TypeVar("_W", bound=Member)


class _Entry(NamedTuple):
    terms: Terms | None
    kernel: str
    since: float


class WaitQueue(Generic[_W]):
    """Not safe across threads: a pool holds its lock around each call."""

    __slots__ = ("_alike", "_lanes", "_name", "_refuse", "_refusing_until", "_width", "turns")

    def __init__(
        self,
        name: str,
        width: float,  # how many waiters are served at once
        turns: deque[float],  # how long the latest were served for
        refuse: Callable[[_W, Overloaded], None],
        *,
        alike: bool = False,  # every waiter is a call of one kernel, and takes about one turn
    ) -> None:
        self._name = name
        self._width = width
        self.turns = turns
        self._refuse = refuse
        self._alike = alike
        self._lanes: dict[float, OrderedDict[_W, _Entry]] = {}  # by priority; none is empty
        self._refusing_until = -math.inf

    def __bool__(self) -> bool:
        return bool(self._lanes)

    def __len__(self) -> int:
        return sum(map(len, list(self._lanes.values())))

    def waiters(self) -> list[_W]:
        return [waiter for lane in self._lanes.values() for waiter in lane]

    def refusal(self, waiter: _W, kernel: str) -> Overloaded | None:
        """Return the error for a waiter that could not finish in time if it joined now."""
        terms = waiter.context.get(TERMS)
        if terms is None or not terms.binding:
            return None
        now = waiter.request.scheduler.now()
        spare = self._spare(terms, kernel, now)
        ahead = sum(len(lane) for rank, lane in self._lanes.items() if rank >= terms.priority)
        wait = ahead // self._width * typical(self.turns)
        if wait <= (spare / 2 if now < self._refusing_until else spare):
            return None
        return self._too_late(terms, kernel)

    def add(self, waiter: _W, kernel: str) -> None:
        terms = waiter.context.get(TERMS)
        priority = 0 if terms is None else terms.priority
        if priority not in self._lanes:
            self._lanes[priority] = OrderedDict()
        self._lanes[priority][waiter] = _Entry(terms, kernel, waiter.request.scheduler.now())

    def remove(self, waiter: _W) -> _Entry | None:
        priority = priority_of(waiter)
        entry = self._lanes[priority].pop(waiter, None) if priority in self._lanes else None
        if entry is not None and not self._lanes[priority]:
            del self._lanes[priority]
        return entry

    def first(self) -> _W:
        return next(iter(self._lanes[max(self._lanes)]))

    def last(self) -> _W:
        return next(reversed(self._lanes[min(self._lanes)]))

    def waiting_since(self) -> float:
        return min(next(iter(lane.values())).since for lane in self._lanes.values())

    def serve(self, waiter: _W) -> _W:
        """Take out a waiter whose turn has come."""
        entry, request = self.remove(waiter), waiter.request
        assert entry is not None
        request.host.measure("wait", self._name, request.scheduler.now() - entry.since)
        if entry.terms is not None:
            entry.terms.leave_queue(entry.kernel)
        return waiter

    def shed(self) -> None:
        """Refuse the waiters at either end that can no longer finish in time."""
        while self._lanes and self._refuse_if_late(self.first(), 0):
            pass
        while self._lanes and self._refuse_if_late(self.last(), len(self) - 1):
            pass

    def _refuse_if_late(self, waiter: _W, ahead: int) -> bool:
        terms, kernel, _ = self._lanes[priority_of(waiter)][waiter]
        if terms is None or not terms.binding:
            return False
        spare = self._spare(terms, kernel, waiter.request.scheduler.now())
        if ahead // self._width * typical(self.turns) <= spare:
            return False
        self.remove(waiter)
        self._refuse(waiter, self._too_late(terms, kernel))
        return True

    def _spare(self, terms: Terms, kernel: str, now: float) -> float:
        needed = max(terms.needed_after(kernel), typical(self.turns) if self._alike else 0.0)
        return terms.deadline - now - needed

    def _too_late(self, terms: Terms, kernel: str) -> Overloaded:
        self._refusing_until = terms.deadline
        wanted = repr(kernel) if kernel else self._name
        return Overloaded(f"the queue for {wanted} is too long for the call to meet its deadline")


def priority_of(waiter: Member) -> float:
    terms = waiter.context.get(TERMS)
    return 0 if terms is None else terms.priority


def skip_queue(waiter: Member, kernel: str) -> None:
    """Note that a waiter is served at once."""
    if TERMS in waiter.context:
        waiter.context[TERMS].leave_queue(kernel)
