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
        self.seconds: dict[str, deque[float]] = {}  # by the queue's kernel
        self.updated = -math.inf


class Terms:
    __slots__ = (
        *("deadline", "priority", "binding", "error", "on_expiry"),
        *("_now", "_history", "_left_queues"),
    )

    def __init__(
        self, deadline: float, priority: float, now: Callable[[], float], history: History
    ) -> None:
        self.deadline = deadline
        self.priority = priority
        # A deadline stops binding when it passes or its call ends. Clean-up then waits its turn
        # like any other work, and so does a task that has outlived the call.
        self.binding = deadline < math.inf
        self.error: TimeoutError | None = None  # once it has passed
        self.on_expiry: dict[object, Callable[[], None]] = {}
        self._now = now
        self._history = history
        self._left_queues: dict[str, float] = {}

    @classmethod
    def of_batch(cls, callers: Sequence[Terms | None]) -> Terms | None:
        """Return the latest of the callers' deadlines, with the highest of their priorities."""
        given = [terms for terms in callers if terms is not None]
        if not given:
            return None
        latest = max(given, key=lambda terms: terms.deadline)
        all_bind = all(terms is not None and terms.binding for terms in callers)
        priority = max(terms.priority if terms else 0 for terms in callers)
        joint = cls(
            latest.deadline if all_bind else math.inf, priority, latest._now, latest._history
        )
        joint._left_queues = latest._left_queues
        return joint

    def remaining(self) -> float | None:
        if self.binding:
            return max(0.0, self.deadline - self._now())
        return None if self.error is None else 0.0

    def leave_queue(self, kernel: str) -> None:
        self._left_queues[kernel] = self._now()

    def needed_after(self, kernel: str) -> float:
        """Return the seconds that the call is likely to take once it has left a kernel's queue."""
        history = self._history
        seconds = typical(history.seconds[kernel]) if kernel in history.seconds else 0.0
        # Only successes update the history, so one that refuses every call must not last.
        return seconds if self._now() - history.updated < _STALE_SECONDS + seconds else 0.0

    def expire(self, error: TimeoutError) -> None:
        self.binding, self.error = False, error
        for callback in list(self.on_expiry.values()):
            callback()

    def end(self, *, succeeded: bool) -> None:
        if succeeded and self.binding:
            history, now = self._history, self._now()
            history.updated = now
            for kernel, left in self._left_queues.copy().items():
                history.seconds.setdefault(kernel, durations()).append(now - left)
        self.binding = False


def remaining() -> float | None:
    """Return the seconds to the deadline of the call at hand, or None if it has none.

    It is 0 once the deadline has passed. A batch has the latest of its callers' deadlines.
    """
    terms = TERMS.get(None)
    return None if terms is None else terms.remaining()
