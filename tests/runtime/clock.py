"""A clock that moves only when a test moves it."""

import heapq
import itertools

from asyncrt.runtime.core.clock import Clock
from tests.runtime.support import turns


class Timer:
    def __init__(self, callback):
        self.callback = callback

    def cancel(self):
        self.callback = None


class ManualClock(Clock):
    """While it stands still, no slice ends and no timeout passes."""

    def __init__(self):
        self.time = 1.0
        self._heap = []
        self._order = itertools.count()

    def now(self):
        return self.time

    def call_later(self, delay, callback):
        timer = Timer(callback)
        heapq.heappush(self._heap, (self.time + delay, next(self._order), timer))
        return timer

    def call_punctually(self, delay, callback, timers):
        self.call_later(delay, callback)

    @property
    def timers(self):
        return sum(timer.callback is not None for *_, timer in self._heap)

    async def advance(self, seconds):
        """Fire the timers on the way, and let the loop deal with each."""
        until = self.time + seconds
        await turns()
        while self._heap and self._heap[0][0] <= until:
            self.time, _, timer = heapq.heappop(self._heap)
            if timer.callback is not None:
                timer.callback()
                await turns()
        self.time = until
