"""The queue in front of everything that is limited: admission, slots, batches and pools.

Waiters go by priority, and within one priority first come, first served.

Under overload, such a queue would grow until each waiter reached its head just before its
deadline, and every turn would be spent on a call that then timed out. So a waiter with a deadline
is refused unless it has time for its wait and for the rest of its call, both of which are
estimated from recent calls. Two more rules hold under overload:

- A call that comes back to a long queue goes ahead of those that have had no turn. Otherwise every
  call would get some of the turns that it needs, and none would get all.
- While calls of its function are being refused, one that is new to the queue may spend only half of
  its spare time there, since the estimates are rough. That costs nothing, as others are waiting.
"""

from __future__ import annotations

import bisect
import math
from collections import OrderedDict, deque
from collections.abc import Callable
from typing import Generic, TypeVar

from asyncrt.runtime.core.request import Member
from asyncrt.runtime.core.terms import TERMS, Terms, typical
from asyncrt.values.errors import Overloaded

_W = TypeVar("_W", bound=Member)
_LONG = 0.1  # of the time that a call has left
_Rank = tuple[float, bool]  # a priority, and whether the call has come back


class _Entry:
    __slots__ = ("since", "terms", "timeout")

    def __init__(self, terms: Terms | None, since: float, timeout: float | None) -> None:
        self.terms = terms
        self.since = since
        self.timeout = timeout  # the kernel's own, which covers this wait too


class WaitQueue(Generic[_W]):
    """Not safe across threads: a pool holds its lock around each call."""

    __slots__ = (
        *("turns", "_kind", "_name", "_servers", "_turn_size", "_refuse"),
        *("_by_rank", "_ranks", "_count", "_last_served"),
    )

    def __init__(
        self,
        kind: str,
        servers: float,  # how many turns may be under way at once
        turns: deque[float],  # how long the latest took
        refuse: Callable[[_W, Overloaded], None],
        kernel: str = "",  # if every waiter is a call of it, and so takes about one turn
        turn_size: int = 1,  # how many waiters one turn serves
    ) -> None:
        self.turns = turns
        self._kind = kind
        self._name = repr(kernel) if kernel else kind
        self._servers = servers
        self._turn_size = turn_size
        self._refuse = refuse
        self._by_rank: dict[_Rank, OrderedDict[_W, _Entry]] = {}  # none is empty
        self._ranks: list[_Rank] = []  # that have waiters, lowest first
        self._count = 0
        self._last_served = -math.inf

    def __len__(self) -> int:
        return self._count

    def waiters(self) -> list[_W]:
        return [waiter for waiting in self._by_rank.values() for waiter in waiting]

    def first(self) -> _W:
        return next(iter(self._by_rank[self._ranks[-1]]))

    def last(self) -> _W:
        return next(reversed(self._by_rank[self._ranks[0]]))

    def waiting_since(self) -> float:
        return min(map(_oldest, self._by_rank.values()))

    def add(self, waiter: _W, timeout: float | None = None) -> None:
        terms, now = waiter.context.get(TERMS), waiter.request.scheduler.now()
        rank = self._rank(terms, now)
        if rank not in self._by_rank:
            self._by_rank[rank] = OrderedDict()
            bisect.insort(self._ranks, rank)
        self._count += 1
        self._by_rank[rank][waiter] = _Entry(terms, now, timeout)
        if terms is not None:
            terms.joined.add(self._name)

    def _rank(self, terms: Terms | None, now: float) -> _Rank:
        if terms is None:
            return 0, False
        if not (terms.binding and terms.has_left(self._name)):
            return terms.priority, False
        others = self._by_rank.get((terms.priority, False))
        is_long = others is not None and now - _oldest(others) > _LONG * (terms.deadline - now)
        return terms.priority, is_long or terms.is_overloaded()

    def remove(self, waiter: _W) -> _Entry | None:
        priority = priority_of(waiter)
        for rank in ((priority, False), (priority, True)):
            if waiter in self._by_rank.get(rank, ()):
                return self._take(rank, waiter)
        return None

    def _take(self, rank: _Rank, waiter: _W) -> _Entry:
        waiting = self._by_rank[rank]
        self._count -= 1
        if len(waiting) == 1:
            del self._by_rank[rank], self._ranks[bisect.bisect_left(self._ranks, rank)]
        return waiting.pop(waiter)

    def serve_first(self) -> _W:
        waiter = self.first()
        since, request = self._take(self._ranks[-1], waiter).since, waiter.request
        self.serve(waiter, now := request.scheduler.now())
        request.host.measure("wait", self._kind, now - since)
        return waiter

    def serve(self, waiter: _W, now: float) -> None:
        """Note that a waiter's turn begins, whether or not it has had to wait."""
        self._last_served = now
        if TERMS in waiter.context:
            waiter.context[TERMS].leave(self._name)

    # Refusing.

    def refusal(self, waiter: _W, timeout: float | None = None) -> Overloaded | None:
        """Return the error for a waiter that could not finish in time if it joined now."""
        terms = waiter.context.get(TERMS)
        if terms is None or not terms.binding:
            return None
        now = waiter.request.scheduler.now()
        rank, spare = self._rank(terms, now), self._spare(_Entry(terms, now, timeout), terms, now)
        ahead = sum(
            len(self._by_rank[r]) for r in self._ranks[bisect.bisect_left(self._ranks, rank) :]
        )
        wait = self._wait_behind(ahead, now)
        is_new = self._name not in terms.joined
        if is_new and terms.is_overloaded() and ahead >= self._servers * self._turn_size:
            # Those who come back, or are more urgent, make the wait longer than the queue shows.
            longest = now - _oldest(self._by_rank[rank]) if rank in self._by_rank else 0.0
            wait = 2 * max(wait, longest)
        return None if wait <= spare else self._too_late(terms)

    def shed(self) -> None:
        """A turn has ended. Refuse the waiters at either end that can no longer finish in time."""
        for end in (-1, 0):
            while self._count and self._refuse_if_late(
                rank := self._ranks[end], next(iter(self._by_rank[rank])), 0
            ):
                pass
        while self._count and self._refuse_if_late(self._ranks[0], self.last(), self._count - 1):
            pass

    def _refuse_if_late(self, rank: _Rank, waiter: _W, ahead: int) -> bool:
        entry = self._by_rank[rank][waiter]
        if entry.terms is None or not entry.terms.binding:
            return False
        now = waiter.request.scheduler.now()
        wait = ahead // (self._servers * self._turn_size) * typical(self.turns)
        if wait <= self._spare(entry, entry.terms, now):
            return False
        self.remove(waiter)
        self._refuse(waiter, self._too_late(entry.terms))
        return True

    def _wait_behind(self, ahead: int, now: float) -> float:
        """This errs on the short side: turns are taken to end at even intervals."""
        interval = typical(self.turns) / self._servers
        return max(0.0, self._last_served + interval - now) + ahead // self._turn_size * interval

    def _spare(self, entry: _Entry, terms: Terms, now: float) -> float:
        ends = min(
            terms.deadline, math.inf if entry.timeout is None else entry.since + entry.timeout
        )
        turn = typical(self.turns) if self._name != self._kind or entry.timeout else 0.0
        return min(terms.spare(self._name), ends - now - turn)

    def _too_late(self, terms: Terms) -> Overloaded:
        terms.note_refusal()
        return Overloaded(f"the queue for {self._name} is too long for the call's deadline")


def _oldest(waiting: OrderedDict[_W, _Entry]) -> float:
    return next(iter(waiting.values())).since


def priority_of(waiter: Member) -> float:
    terms = waiter.context.get(TERMS)
    return 0 if terms is None else terms.priority
