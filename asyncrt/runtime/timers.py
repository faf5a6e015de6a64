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
        self._heap: list[tuple[float, int, Callable[[], None]]] = []
        self._thread: threading.Thread | None = None

    def call_at(self, when: float, callback: Callable[[], None]) -> None:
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
        me = threading.current_thread()
        with self._changed:
            while self._thread is me:
                if not self._heap:
                    if not self._changed.wait(_IDLE_SECONDS) and not self._heap:
                        self._thread = None
                elif (left := self._heap[0][0] - perf_counter()) > 0:
                    self._changed.wait(min(left, _IDLE_SECONDS))
                else:
                    heapq.heappop(self._heap)[2]()

    def close(self) -> list[threading.Thread]:
        """Fire the remaining timers now and end the thread. Return it, to be joined."""
        with self._changed:
            while self._heap:
                heapq.heappop(self._heap)[2]()
            thread, self._thread = self._thread, None
            self._changed.notify()
        return [thread] if thread else []
