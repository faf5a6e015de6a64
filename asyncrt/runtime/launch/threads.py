"""Runs a step on a worker thread, and with it the steps that only continue it.

A *follower* is the sole reader of the results before it, and has its other operands already, so
taking it along delays nothing and saves two hops between threads. The outcome is then `Fused`.
"""

from __future__ import annotations

import threading
from collections import deque
from collections.abc import Callable
from types import CoroutineType
from typing import Any

from asyncrt.compiler.plan import UNRESOLVED, Placement, Step
from asyncrt.runtime.core.failures import Failure, caught
from asyncrt.runtime.core.frame import MARKS, Frame
from asyncrt.runtime.core.placeholder import Fused, Timing
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.launch.base import Launch
from asyncrt.runtime.launch.pools import Pool
from asyncrt.values.chain import CHAIN
from asyncrt.values.errors import Cancelled, Overloaded

_MAX_FOLLOWERS = 256

Follower = tuple[Step, dict[int, Any]]  # with its operands from outside the run


def followers(owner: Owner, step: Step, may_follow: Callable[[Step], bool]) -> list[Follower]:
    """Return the steps that can run straight after `step` with nothing more from the loop."""
    found: list[Follower] = []
    if not isinstance(owner, Frame):  # An option or a batch must see the outcome first.
        return found
    while (after := step.successor) and may_follow(after) and len(found) < _MAX_FOLLOWERS:
        outside = {r: owner.registers[r] for r in after.op.operands if r not in step.op.results}
        if any(value is UNRESOLVED or type(value) in MARKS for value in outside.values()):
            break
        found.append((after, outside))
        step = after
    return found


def _suits_a_thread(step: Step) -> bool:
    if step.placement is Placement.INLINE:
        return step.user is None  # A user's inline kernel may rely on being on the loop.
    return step.placement in (Placement.THREAD, Placement.ADAPTIVE) and not step.compute.policy


class FusingLaunch(Launch):
    """A launch whose worker reports a `Fused` result, of one step or several."""

    __slots__ = ("_timing",)
    _timing: Timing | None

    def end_fused(self, fused: Fused) -> None:
        box: list[Any] = [fused]
        self._timing = fused.timings[0] if len(fused.timings) == 1 else None
        if len(fused.timings) <= 1:
            box[0], fused.outcome = fused.outcome if fused.timings else Failure(Cancelled()), None
        del fused
        self.end(box)

    def timing(self) -> Timing | None:
        return getattr(self, "_timing", None)


class ThreadLaunch(FusingLaunch):
    __slots__ = ("_current", "_fused", "_operands", "_pool", "_steps")

    def __init__(self, pool: Pool, owner: Owner, step: Step, operands: list[Any]) -> None:
        super().__init__(owner, step)
        self.context = self.context.copy()
        self._current = step  # the one that the worker is in
        self._operands = operands
        self._pool = pool
        self._fused = Fused()
        self._steps: deque[Follower] = deque()
        if step.successor is not None and step.placement is not Placement.BLOCKING:
            self._steps += followers(owner, step, _suits_a_thread)
            while self._steps and self._steps[-1][0].placement is Placement.INLINE:
                self._steps.pop()
        try:
            pool.submit(self, step.policy.timeout if step.route.timed else None)
        except (Overloaded, RuntimeError) as error:
            self.refuse(error.with_traceback(None))

    def _withdraw(self) -> bool:
        if self.started is None and self._pool.withdraw(self):
            self._operands = []
            self.end_soon()
        return False

    def in_effect(self) -> bool:
        return self._current.effect and self.started is not None

    def run(self) -> Callable[[], None]:
        """Run on a worker. An error's traceback keeps these frames, so they hold only `self`."""
        while self.begin() and self._run_step() and self._take_follower():
            pass
        self._steps.clear()
        self._operands = []
        return lambda: self.request.scheduler.post(self._report)

    def _run_step(self) -> bool:
        step, fused, now = self._current, self._fused, self.request.scheduler.now
        work = 0.0 if step.cost_model is None else step.compute.work_of(self._operands)
        started = now()
        try:
            fused.outcome = self.context.copy().run(step.body, *self._operands)
        except BaseException as error:
            fused.outcome = self.request.blame(caught(error), step)
        ended = now()
        fused.timings.append((started, ended, threading.current_thread().name))
        went_well = type(fused.outcome) not in (Failure, CoroutineType)
        if went_well and step.cost_model is not None:
            step.cost_model.record(work, ended - started, on_loop=False)
        del fused
        return went_well

    def _take_follower(self) -> bool:
        """Move on to the next step, and give it the results of the one before."""
        if not self._steps:
            return False
        values = self._current.values
        # An effect that was spared is the last step to run. `abandon` follows `stopped = True` by
        # reading `_current`, and this does the opposite, so it never misses an effect that starts.
        before, (self._current, known) = self._current, self._steps.popleft()
        if self.request.stopped:
            self._current = before
            return False
        outcome, self._fused.outcome = self._fused.outcome, None
        known.update(zip(values, outcome if len(values) > 1 else [outcome], strict=False))
        self._operands = [known.get(register, CHAIN) for register in self._current.arguments]
        return True

    def _report(self) -> None:
        fused = [self._fused]
        del self._fused
        self.end_fused(fused.pop())
