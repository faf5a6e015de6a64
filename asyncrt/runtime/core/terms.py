"""A call's deadline and priority, which all the work that it starts finds in its context."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Sequence
from contextvars import ContextVar

TERMS: ContextVar[Terms] = ContextVar("asyncrt.terms")
_STALE_SECONDS = 1.0


def durations() -> deque[float]:
    """Return a place for the latest times that something took."""
    return deque(maxlen=32)


def typical(seconds: deque[float]) -> float:
    """Return their mean without the longest, which may be a cold start, or 0 if there are none."""
    count = len(seconds)
    return (sum(seconds) - max(seconds)) / (count - 1) if count > 1 else sum(seconds)


class History:
    """How long one function's calls took to end after they had left each queue."""

    def __init__(self) -> None:
        # By the queue's name, and whether it was the last time that the call left it or the first.
        self.seconds: dict[tuple[str, bool], deque[float]] = {}
        self.updated = -math.inf
        self.overloaded_until = -math.inf  # the deadline of the latest call that was refused


class Terms:
    __slots__ = (
        *("deadline", "priority", "binding", "error", "home", "on_expiry", "joined"),
        *("_now", "_history", "_outer", "_left"),
    )

    def __init__(
        self,
        deadline: float,
        priority: float,
        now: Callable[[], float],
        history: History,
        outer: Terms | None,
    ) -> None:
        self.deadline = deadline
        self.priority = priority
        # A deadline stops binding when it passes or its call ends. Clean-up then waits its turn
        # like any other work, and so does a task that has outlived the call.
        self.binding = deadline < math.inf
        self.error: TimeoutError | None = None  # once it has passed
        self.home: object = None  # the scheduler on whose loop `on_expiry` is called
        self.on_expiry: dict[object, Callable[[], None]] = {}
        self._now = now
        self._history = history
        self._outer = outer if outer is not None and outer.binding else None
        self.joined: set[str] = self._outer.joined if self._outer else set()  # names of queues
        self._left: dict[tuple[str, bool], float] = {}  # when, keyed as in the history

    @classmethod
    def of_batch(cls, callers: Sequence[Terms | None]) -> Terms | None:
        """Return the latest of the callers' deadlines, with the highest of their priorities."""
        given = [terms for terms in callers if terms is not None]
        if not given:
            return None
        latest = max(given, key=lambda terms: terms.deadline)
        all_bind = all(terms is not None and terms.binding for terms in callers)
        priority = max(terms.priority if terms else 0 for terms in callers)
        deadline = latest.deadline if all_bind else math.inf
        return cls(deadline, priority, latest._now, History(), latest)

    def remaining(self) -> float | None:
        if self.binding:
            return max(0.0, self.deadline - self._now())
        return None if self.error is None else 0.0

    def leave(self, queue: str) -> None:
        self.joined.add(queue)
        self._left[queue, True] = now = self._now()
        self._left.setdefault((queue, False), now)
        if self._outer is not None:
            self._outer.leave(queue)

    def note_refusal(self) -> None:
        self._history.overloaded_until = self.deadline
        if self._outer is not None:
            self._outer.note_refusal()

    def is_overloaded(self) -> bool:
        """Whether any queue has lately refused a call of this function, or of one around it."""
        lately = self._now() < self._history.overloaded_until
        return lately or bool(self._outer and self._outer.is_overloaded())

    def has_left(self, queue: str) -> bool:
        return (queue, False) in self._left or bool(self._outer and self._outer.has_left(queue))

    def spare(self, queue: str) -> float:
        """Return how long the call can wait in a queue and still be likely to end in time."""
        history, now = self._history, self._now()
        key = queue, (queue, False) in self._left
        needed = typical(history.seconds[key]) if key in history.seconds else 0.0
        # Only successes update the history, so one that refuses every call must not last.
        if now - history.updated > _STALE_SECONDS + needed:
            needed = 0.0
        outer = self._outer
        around = outer.spare(queue) if outer is not None and outer.binding else math.inf
        return min(self.deadline - now - needed, around)

    def expire(self, error: TimeoutError) -> None:
        self.binding, self.error = False, error
        for callback in list(self.on_expiry.values()):
            callback()

    def end(self, *, succeeded: bool) -> None:
        if succeeded and self.binding:
            history, now = self._history, self._now()
            history.updated = now
            for key, left in self._left.copy().items():
                history.seconds.setdefault(key, durations()).append(now - left)
        self.binding = False


def remaining() -> float | None:
    """Return the seconds to the deadline of the call at hand, or None if it has none.

    It is 0 once the deadline has passed. A batch has the latest of its callers' deadlines.
    """
    terms = TERMS.get(None)
    return None if terms is None else terms.remaining()
