"""A kernel's options, each as a launch that owns others: `Attempts`, and inside that `Limited`."""

import random
from collections import OrderedDict
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.registry import Policy
from asyncrt.runtime.core.clock import Timer
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.values.errors import Cancelled

_FIRST_BACKOFF = 0.005
_MAX_BACKOFF = 1.0
_jitter = random.Random()  # The shared generator may be seeded by the user, for other ends.


def policy_of(step: Step) -> Policy:
    policy = step.compute.policy
    assert policy is not None
    return policy


class Attempts(Launch):
    """Applies `timeout` and `retries`.

    An attempt in a task is cancelled at its timeout, and ends with that task. A thread or a device
    cannot be interrupted, so there the attempt fails at once and leaves a *straggler*. The next
    attempt first waits for the straggler to return, within its own timeout.
    """

    __slots__ = ("_attempt", "_failed", "_inner", "_operands", "_state", "_straggler", "_timer")

    def __init__(self, inner: InnerLauncher, owner: Owner, step: Step, operands: list[Any]) -> None:
        Launch.__init__(self, owner, step)
        self._inner = inner
        self._operands = operands
        self._failed = 0  # attempts
        self._attempt: Launch | None = None
        self._straggler: Launch | None = None
        self._timer: Timer | None = None  # for the timeout, or the pause before a retry
        self._start()

    def _start(self) -> None:
        self._state = "trying"
        timeout = policy_of(self.step).timeout
        if timeout is not None:
            self._timer = self.request.scheduler.clock.call_later(timeout, self._time_out)
        if self._straggler is None:
            self._attempt = self._inner(self, self.step, self._operands)

    def _time_out(self) -> None:
        # A loop that has stalled may run this before a task that is ready to start or to finish.
        self._timer = self.request.scheduler.call_soon(self._expire)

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
        if self._timer is not None:
            self._timer.cancel()
        expired, self._state, self._timer = self._state == "expired", "idle", None
        if type(box[0]) is Failure:
            policy = policy_of(self.step)
            cancelled = isinstance(box[0].error, Cancelled)
            if expired and cancelled:
                error = TimeoutError(f"no result within {policy.timeout:g} s")
                box[0] = self.request.blame(Failure(error), self.step)
            wanted = not (self.withdrawals or self.request.cancelled)
            if self._failed < policy.retries and wanted and (expired or not cancelled):
                box.pop().received = True
                backoff = min(_MAX_BACKOFF, _FIRST_BACKOFF * 2 ** min(self._failed, 20))
                self._failed += 1
                pause = backoff * _jitter.uniform(0.5, 1.0)
                self._timer = self.request.scheduler.clock.call_later(pause, self._start)
                return
        self._operands = []
        self.end(box)

    def in_effect(self) -> bool:
        attempt = self._attempt
        return self.step.effect and (self._failed > 0 or bool(attempt and attempt.in_effect()))

    def _withdraw(self) -> bool:
        if self._timer is not None:
            self._timer.cancel()
        self._state, self._timer = "idle", None
        if self._attempt is not None:
            return self._attempt.withdraw()
        self.end_soon()
        return False


class _Slots:
    """The calls of one kernel with `max_concurrency`, which run or wait."""

    __slots__ = ("free", "waiting")

    def __init__(self, limit: int) -> None:
        self.free = limit
        self.waiting: OrderedDict[Limited, list[Any]] = OrderedDict()  # with their operands


class Limited(Launch):
    """Applies `max_concurrency`. A call keeps its slot until it has really ended."""

    __slots__ = ("_call", "_inner", "_slots", "_table")

    def __init__(
        self,
        table: dict[object, _Slots],
        inner: InnerLauncher,
        owner: Owner,
        step: Step,
        operands: list[Any],
    ) -> None:
        """`table` has the slots of a kernel only while it has calls, or it would keep it alive."""
        Launch.__init__(self, owner, step)
        policy = policy_of(step)
        if policy.owner not in table:
            table[policy.owner] = _Slots(policy.max_concurrency or 0)
        self._table = table
        self._slots = slots = table[policy.owner]
        self._inner = inner
        self._call: Launch | None = None
        if slots.free:
            slots.free -= 1
            self._call = inner(self, step, operands)
        else:
            slots.waiting[self] = operands

    def launch_ended(self, launch: Launch, box: list[Any]) -> None:
        slots, policy = self._slots, policy_of(self.step)
        self._call = None
        if slots.waiting:
            following, operands = slots.waiting.popitem(last=False)
            following._call = following._inner(following, following.step, operands)
            del following, operands
        else:
            slots.free += 1
            if slots.free == policy.max_concurrency:
                del self._table[policy.owner]
        self.end(box)

    def in_effect(self) -> bool:
        return self._call is not None and self._call.in_effect()

    def _withdraw(self) -> bool:
        if self._call is not None:
            return self._call.withdraw()
        if self._slots.waiting.pop(self, None) is not None:
            self.end_soon()
        return False
