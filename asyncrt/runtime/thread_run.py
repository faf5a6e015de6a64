"""Runs a costly step on a worker thread, and with it the steps that only continue it.

A follower is the sole reader of the results before it, and has its other operands already, so
taking it along delays nothing. The frame still dispatches each follower afterwards. It finds an
`Ahead` in place of the operand, and so learns that it has run.
"""

from __future__ import annotations

import contextlib
import threading
from collections import deque
from collections.abc import Callable
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Placement, Step
from asyncrt.runtime.failures import Failure, caught
from asyncrt.values.chain import CHAIN

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame

_MAX_FOLLOWERS = 256


# When a step started and ended, and on which thread. The loop's has no name here.
Timing = tuple[float, float, str]


class Ahead:
    """A timing for each step of a run that has ended, and the outcome of the last."""

    __slots__ = ("outcome", "timings")

    def __init__(self) -> None:
        self.timings: deque[Timing] = deque()
        self.outcome: Any = None


Follower = tuple[Step, dict[int, Any]]  # with its operands from outside the run


def followers(frame: Frame, step: Step, may_follow: Callable[[Step], bool]) -> list[Follower]:
    """Return the steps that can run straight after `step` with nothing more from the loop."""
    found: list[Follower] = []
    registers = frame.registers
    while (after := step.successor) and may_follow(after) and len(found) < _MAX_FOLLOWERS:
        outside = {
            r: registers.get(r, Ahead) for r in after.op.operands if r not in step.op.results
        }
        if any(value is Ahead or type(value) in (Failure, Ahead) for value in outside.values()):
            break
        found.append((after, outside))
        step = after
    return found


def _suits_a_thread(step: Step) -> bool:
    if step.placement is Placement.INLINE:
        return step.kernel.builtin  # A user's inline kernel may rely on being on the loop.
    return step.placement in (Placement.THREAD, Placement.ADAPTIVE) and not step.compute.policy


class ThreadRun:
    __slots__ = ("_ahead", "_arguments", "_context", "_followers", "_frame", "_request", "_step")

    def __init__(self, frame: Frame, step: Step, arguments: list[Any]) -> None:
        self._request = request = frame.request
        self._frame: Frame | None = frame
        self._context = copy_context()
        self._step: Step | None = None  # the one that the worker is in
        self._arguments = arguments
        self._ahead: Ahead | None = Ahead()
        self._followers: deque[Follower] = deque([(step, {})])
        blocking = step.placement is Placement.BLOCKING
        if not blocking and not request.lane.deterministic:
            self._followers += followers(frame, step, _suits_a_thread)
            while self._followers[-1][0].placement is Placement.INLINE:
                self._followers.pop()
        request.pending[self] = None
        (request.lane.blocking_pool if blocking else request.lane.compute_pool).submit(self)

    def run(self) -> Callable[[], None]:
        """Run on a worker. An error's traceback keeps these frames, so they hold only `self`."""
        head = self._followers[0][0]
        while self._followers and self._run_next():
            pass
        self._followers.clear()
        self._arguments = []
        return lambda: self._request.scheduler.post(lambda: self._complete(head))

    def _run_next(self) -> bool:
        assert self._ahead is not None
        step = self._prepare()
        # `abandon` follows `stopped = True` by reading `_step`. This writes and reads them in the
        # other order, so an effect either is seen to have started or never starts.
        self._step = step
        if self._request.stopped:
            return False
        work = self._measure(step)
        started = perf_counter()
        try:
            self._ahead.outcome = self._context.copy().run(step.body, *self._arguments)
        except BaseException as error:
            self._ahead.outcome = caught(error)
            self._ahead.outcome.blame(step)
        ended = perf_counter()
        self._ahead.timings.append((started, ended, threading.current_thread().name))
        if type(self._ahead.outcome) is Failure:
            return False
        if step.gauge is not None:
            step.gauge.record(work, ended - started, on_loop=False)
        return True

    def _prepare(self) -> Step:
        """Take the next step, and give it the results of the one before."""
        step, known = self._followers.popleft()
        if self._step is not None and self._ahead is not None:
            values = self._step.values
            outcome, self._ahead.outcome = self._ahead.outcome, None
            known.update(zip(values, outcome if len(values) > 1 else [outcome], strict=False))
            self._arguments = [known.get(register, CHAIN) for register in step.arguments]
        return step

    def _measure(self, step: Step) -> float:
        if step.compute.work is not None:
            with contextlib.suppress(Exception):  # The kernel itself reports wrong operands.
                return step.compute.work(*self._arguments)
        return 0.0

    def _complete(self, head: Step) -> None:
        frame, ahead = self._frame, self._ahead
        self._frame = self._ahead = None
        self._request.settle(self, None if frame is None else (frame.catch_up, head, ahead))

    def abandon(self, spare_effects: bool) -> bool:
        self._frame = None
        return spare_effects and self._step is not None and self._step.effect
