"""Time, as the load generator sees it. Tests put a simulated clock in its place."""

import asyncio
import contextlib
from collections.abc import Callable
from time import perf_counter

from asyncrt.runtime.launch.timers import Timers

# Waking a thread and then the loop takes up to about this long.
_WAKE_SECONDS = 250e-6


class Clock:
    """Waits to within microseconds, although the loop's timers are whole milliseconds.

    A timer thread wakes the loop a little early, and the loop then keeps turning until the time
    has come. It sleeps through the rest of a wait, which leaves the core to the target's threads.
    """

    now: Callable[[], float] = staticmethod(perf_counter)

    def __init__(self) -> None:
        self._timers = Timers()

    async def sleep_until(self, when: float) -> None:
        if when - perf_counter() > 2 * _WAKE_SECONDS:
            loop = asyncio.get_running_loop()
            near = asyncio.Event()

            def wake() -> None:
                with contextlib.suppress(RuntimeError):  # the loop has closed
                    loop.call_soon_threadsafe(near.set)

            self._timers.call_at(when - _WAKE_SECONDS, wake)
            await near.wait()
        while perf_counter() < when:
            await asyncio.sleep(0)

    def close(self) -> None:
        for thread in self._timers.close():
            thread.join()
