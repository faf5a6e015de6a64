"""Timers finer than the loop's, which on uvloop are whole milliseconds."""

import heapq
import itertools
import threading
from collections.abc import Callable
from time import perf_counter

_IDLE_SECONDS = 10.0


class Timers:
    """One thread, there only while it is in use, that calls each callback at its time."""

    def __init__(self) -> None:
        self._order = itertools.count()
        self.reset()

    def reset(self) -> None:
        """Forget the thread and every timer, as the child of a fork must."""
        self._changed = threading.Condition(threading.Lock())
        self._heap: list[tuple[float, int, Callable[[], object]]] = []
        self._thread: threading.Thread | None = None

    def call_later(self, delay: float, callback: Callable[[], object]) -> None:
        self.call_at(perf_counter() + delay, callback)

    def call_at(self, when: float, callback: Callable[[], object]) -> None:
        """Call `callback` on the timer thread once `perf_counter()` reaches `when`."""
        with self._changed:
            heapq.heappush(self._heap, (when, next(self._order), callback))
            if self._thread is None:
                self._thread = threading.Thread(
                    target=self._serve, name="asyncrt-timer", daemon=True
                )
                self._thread.start()
            elif self._heap[0][0] == when:
                self._changed.notify()

    def _serve(self) -> None:
        while (callback := self._wait_for_next()) is not None:
            callback()  # Without the lock, since it may set another timer.
            del callback

    def _wait_for_next(self) -> Callable[[], object] | None:
        with self._changed:
            while self._thread is threading.current_thread():
                if not self._heap:
                    if not self._changed.wait(_IDLE_SECONDS) and not self._heap:
                        self._thread = None
                elif (left := self._heap[0][0] - perf_counter()) > 0:
                    self._changed.wait(min(left, _IDLE_SECONDS))
                else:
                    return heapq.heappop(self._heap)[2]
        return None

    def close(self) -> list[threading.Thread]:
        """Fire the remaining timers now and end the thread. Return it, to be joined."""
        with self._changed:
            remaining, self._heap = sorted(self._heap), []
            thread, self._thread = self._thread, None
            self._changed.notify()
        for _, _, callback in remaining:
            callback()
        return [thread] if thread else []
