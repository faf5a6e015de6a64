"""`timeout`, `retries` and `hedge_after`: launches that own the attempts at one call."""

from __future__ import annotations

import functools
import random
from collections.abc import Callable
from contextvars import Context
from types import CoroutineType
from typing import Any, Protocol

from asyncrt.compiler.plan import Step
from asyncrt.registry import Policy
from asyncrt.runtime.core.clock import Clock, Timer
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.core.terms import TERMS
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.values.errors import Cancelled, Overloaded

_FIRST_BACKOFF = 0.005
_MAX_BACKOFF = 1.0
_jitter = random.Random()  # The shared generator may be seeded by the user, for other ends.


def pause_before_retry(
    policy: Policy, error: BaseException, failed: int, context: Context
) -> float | None:
    """Return the seconds to wait after `failed` earlier failures, or None to give up."""
    if failed >= policy.retries or not isinstance(error, policy.retry_on):
        return None
    if isinstance(error, Overloaded) and TERMS in context and context[TERMS].binding:
        return None  # There was too little time, and there will be less.
    return min(_MAX_BACKOFF, _FIRST_BACKOFF * 2.0 ** min(failed, 20)) * _jitter.uniform(0.5, 1.0)


def timed_out(policy: Policy) -> TimeoutError:
    return TimeoutError(f"no result within {policy.timeout:g} s")


class Expiring(Protocol):
    def time_out(self) -> None: ...


class Timeouts:
    """The timeouts of one loop's kernels, nearly all of which are dropped before they pass.

    Timeouts of one length pass in the order that they began. So they share one of the loop's
    timers, which is set for the oldest, and dropping one is only deleting it from a dict.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._by_length: dict[float, dict[Expiring, float]] = {}

    def start(self, seconds: float, launch: Expiring) -> dict[Expiring, float]:
        """Call `launch.time_out` later, unless it is first taken out of the dict returned."""
        due = self._clock.now() + seconds
        if seconds not in self._by_length:
            self._by_length[seconds] = {}
            self._clock.call_later(seconds, functools.partial(self._ring, seconds, due))
        running = self._by_length[seconds]
        running[launch] = due
        return running

    def _ring(self, seconds: float, set_for: float) -> None:
        running, now = self._by_length[seconds], max(set_for, self._clock.now())
        passed = []
        for launch, due in running.items():
            if due > now:
                self._clock.call_later(due - now, functools.partial(self._ring, seconds, due))
                break
            passed.append(launch)
        else:
            del self._by_length[seconds]
        for launch in passed:
            del running[launch]
            launch.time_out()


class _Timed(Launch):
    """A launch that waits for one time at most: a timeout, or else a timer."""

    __slots__ = ("_inner", "_operands", "_timeout", "_timeouts", "_timer")
    _timeout: dict[Any, float]
    _timer: Timer | None

    def _soon(self, callback: Callable[[], None]) -> None:
        """A loop that has stalled may run a timer before a task that is ready to start or end."""
        self._timer = self.request.scheduler.call_soon(callback)

    def _stop_timing(self) -> None:
        self._timeout.pop(self, None)
        if self._timer is not None:
            self._timer.cancel()
            self._timer = None


class Attempts(_Timed):
    """Applies `timeout` and `retries`.

    An attempt in a task is cancelled at its timeout, and ends with that task. A thread or a device
    cannot be interrupted, so there the attempt fails at once and leaves a *straggler*. The next
    attempt first waits for the straggler to return, within its own timeout.
    """

    __slots__ = ("_attempt", "_failed", "_state", "_straggler")

    def __init__(
        self,
        timeouts: Timeouts,
        inner: InnerLauncher,
        owner: Owner,
        step: Step,
        operands: list[Any],
    ) -> None:
        Launch.__init__(self, owner, step)
        self._timeouts = timeouts
        self._inner = inner
        self._operands = operands
        self._failed = 0  # attempts
        self._attempt: Launch | None = None
        self._straggler: Launch | None = None
        self._start()

    def _start(self) -> None:
        self._state, self._timer = "trying", None
        timeout = self.step.policy.timeout
        self._timeout = {} if timeout is None else self._timeouts.start(timeout, self)
        if self._straggler is None:
            self._attempt = self._inner(self, self.step, self._operands)

    def time_out(self) -> None:
        self._soon(self._expire)

    def _expire(self) -> None:
        self._state, self._timer = "expired", None
        if self._attempt is None or not self._attempt.withdraw():
            self._straggler, self._attempt = self._straggler or self._attempt, None
            self._conclude([Failure(Cancelled())])

    def launch_ended(self, launch: Launch, box: list[Any]) -> None:
        if launch is self._attempt:
            self._attempt = None
            self._conclude(box)
            return
        box.clear()
        self._straggler = None
        if self._state == "trying":
            self._attempt = self._inner(self, self.step, self._operands)

    def _conclude(self, box: list[Any]) -> None:
        """End with the outcome of an attempt, or pause before the next."""
        self._stop_timing()
        if type(box[0]) is Failure and self._retries(box):
            return
        self._state, self._operands = "idle", []
        self.end(box)

    def _retries(self, box: list[Any]) -> bool:
        policy = self.step.policy
        if isinstance(box[0].error, Cancelled):
            if self._state != "expired":
                return False
            box[0] = self.request.blame(Failure(timed_out(policy)), self.step)
        pause = pause_before_retry(policy, box[0].error, self._failed, self.context)
        if pause is None or self.withdrawals or self.request.cancelled:
            return False
        box.pop().received = True
        self._state, self._failed = "idle", self._failed + 1
        self._timer = self.request.scheduler.clock.call_later(pause, self._start)
        return True

    def in_effect(self) -> bool:
        attempt = self._attempt
        return self.step.effect and (self._failed > 0 or bool(attempt and attempt.in_effect()))

    def _withdraw(self) -> bool:
        self._stop_timing()
        self._state = "idle"
        if self._attempt is not None:
            return self._attempt.withdraw()
        if self.withdrawals == 1:
            self.end_soon()
        return False


class TimedTask(Launch):
    """An async kernel whose only option is `timeout`, which is common enough to save a launch."""

    __slots__ = ("_expired", "_timeout")

    def __init__(self, timeouts: Timeouts, owner: Owner, step: Step, operands: list[Any]) -> None:
        Launch.__init__(self, owner, step, operands)
        self._expired = False
        self._timeout = timeouts.start(step.policy.timeout or 0.0, self)

    def time_out(self) -> None:
        self.request.scheduler.call_soon(self._expire)  # See `_Timed._soon`.

    def _expire(self) -> None:
        if self.owner is not None and not self.withdrawals:
            self._expired = True
            self.withdraw()

    def end(self, box: list[Any]) -> None:
        if type(box[0]) is not CoroutineType:
            self._timeout.pop(self, None)
        if self._expired and type(box[0]) is Failure and isinstance(box[0].error, Cancelled):
            box[0] = self.request.blame(Failure(timed_out(self.step.policy)), self.step)
        Launch.end(self, box)


class Hedged(_Timed):
    """Applies `hedge_after`. It fails only when every attempt that it has started has failed."""

    __slots__ = ("_attempts",)

    def __init__(
        self,
        timeouts: Timeouts,
        inner: InnerLauncher,
        owner: Owner,
        step: Step,
        operands: list[Any],
    ) -> None:
        Launch.__init__(self, owner, step)
        self._inner = inner
        self._operands = operands
        self._timeout, self._timer = timeouts.start(step.policy.hedge_after or 0.0, self), None
        self._attempts = [inner(self, step, operands)]

    def time_out(self) -> None:
        self._soon(self._hedge)

    def _hedge(self) -> None:
        self.request.host.measure("hedge", self.step.label, 1)
        self._attempts.append(self._inner(self, self.step, self._operands))

    def launch_ended(self, launch: Launch, box: list[Any]) -> None:
        self._attempts.remove(launch)
        if self._attempts and type(box[0]) is Failure:
            box.pop().received = True
            return
        self._stop_timing()
        self._operands = []
        if self._attempts and (loser := self._attempts.pop()).abandon(False):
            self.request.add(loser)
        self.end(box)

    def _withdraw(self) -> bool:
        self._stop_timing()
        worth_waiting = [attempt.withdraw() for attempt in self._attempts]
        return any(worth_waiting)
