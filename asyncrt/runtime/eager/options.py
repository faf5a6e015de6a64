"""`fn.options(timeout=, priority=)`."""

from __future__ import annotations

import asyncio
import contextlib
import math
from collections.abc import Awaitable, Callable, Sequence
from typing import Any, NamedTuple

from asyncrt.runtime.core.clock import Timer
from asyncrt.runtime.core.scheduler import Scheduler, scheduler_of
from asyncrt.runtime.core.terms import TERMS, History, Terms
from asyncrt.runtime.eager.interrupts import Interrupt, Interrupter


class CallOptions(NamedTuple):
    history: History  # of the function
    timeout: float | None = None
    priority: float | None = None

    def updated(self, timeout: float | None, priority: float | None) -> CallOptions:
        """Raises `ValueError` unless each is None or a suitable number."""
        if timeout is not None and not (_is_finite(timeout) and timeout >= 0):
            raise ValueError(f"timeout must be a number of at least 0, not {timeout!r}")
        if priority is not None and not _is_finite(priority):
            raise ValueError(f"priority must be a number, not {priority!r}")
        return CallOptions(
            self.history,
            self.timeout if timeout is None else timeout,
            self.priority if priority is None else priority,
        )


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool) and math.isfinite(value)


class UnderTerms:
    """A block whose work has a deadline and a priority. What the options leave out is inherited."""

    __slots__ = ("_follows", "_interrupt", "_scheduler", "_seconds", "_terms", "_timer", "_token")

    def __init__(self, options: CallOptions, scheduler: Scheduler, interrupt: Interrupt) -> None:
        now, outer = scheduler.now(), TERMS.get(None)
        self._seconds = math.inf if options.timeout is None else options.timeout
        self._follows: Terms | None = None  # Two timers for one deadline would cancel twice.
        if outer is not None and outer.binding and outer.deadline - now <= self._seconds:
            self._seconds = max(0.0, outer.deadline - now)
            self._follows = outer if outer.home is scheduler else None
        inherited = 0 if outer is None else outer.priority
        priority = inherited if options.priority is None else options.priority
        self._terms = Terms(now + self._seconds, priority, scheduler.now, options.history, outer)
        self._terms.home = self._scheduler = scheduler
        self._interrupt = interrupt
        self._timer: Timer | None = None

    def __enter__(self) -> None:
        if self._follows is not None:
            self._follows.on_expiry[self] = lambda: self._terms.expire(self._timed_out())
        elif not self._seconds:
            raise self._timed_out()
        elif self._terms.binding:
            self._timer = self._scheduler.clock.call_later(self._seconds, self._expire)
        self._token = TERMS.set(self._terms)

    def _expire(self) -> None:
        # First, so that the block wakes to its cancellation and not to its kernels'.
        self._interrupt(self._timed_out())
        self._terms.expire(self._timed_out())

    def _timed_out(self) -> TimeoutError:
        return TimeoutError(f"the call did not end within its deadline of {self._seconds:.3g} s")

    def __exit__(self, kind: object, *_: object) -> None:
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None
        if self._follows is not None:
            del self._follows.on_expiry[self]
        self._terms.end(succeeded=kind is None)
        with contextlib.suppress(ValueError):  # Python may close a coroutine in any context.
            TERMS.reset(self._token)


async def call_with_options(
    options: CallOptions,
    function: Callable[..., Awaitable[Any]],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    scheduler = scheduler_of(asyncio.get_running_loop())
    with Interrupter(scheduler.loop) as block, UnderTerms(options, scheduler, block.interrupt):
        result = await function(*args, **kwargs)
    return result
