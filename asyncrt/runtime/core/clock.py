"""Time, as the runtime on one loop sees it. A test can put its own clock in its place."""

import asyncio
from collections.abc import Callable
from contextvars import Context
from time import perf_counter
from typing import Protocol


class Timer(Protocol):
    def cancel(self) -> None: ...


class FineTimers(Protocol):
    def call_later(self, delay: float, callback: Callable[[], object]) -> None:
        """Call `callback` on some thread, more punctually than a loop would."""


class Clock:
    def __init__(self, loop: asyncio.AbstractEventLoop) -> None:
        self.now: Callable[[], float] = perf_counter
        self._loop = loop
        self._context = Context()  # so that no timer keeps a request's context alive

    def call_later(self, delay: float, callback: Callable[[], object]) -> Timer:
        """Call `callback` on the loop. On uvloop, the delay is rounded to whole milliseconds."""
        return self._loop.call_later(delay, callback, context=self._context)

    def call_punctually(
        self, delay: float, callback: Callable[[], object], timers: FineTimers | None
    ) -> None:
        """Call `callback`, which must be safe on any thread, through `timers` if there are any."""
        (timers or self).call_later(delay, callback)
