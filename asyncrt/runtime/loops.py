"""Runs a `Loop`.

An iteration starts as soon as its condition is known, so it may run ahead of values that are still
on their way. A compiled, flat body with all its values at hand spins in a plain Python loop.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.analysis import MAX_WEIGHT
from asyncrt.compiler.plan import Step
from asyncrt.runtime.failures import Failure
from asyncrt.runtime.handover import hand_over
from asyncrt.runtime.late import UNUSUAL, Late, unwrap
from asyncrt.runtime.request import Sink

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame

# Without a bound, a quick counter beside a slow chain would fill memory with waiting iterations.
MAX_OPEN_ITERATIONS = 1024


class Looping:
    """One run of a loop. It is an activity of its request only so that a stop can empty it."""

    __slots__ = ("_condition", "_counted", "_held", "_open", "_state", "frame", "step")

    def __init__(self, frame: Frame, step: Step, counted: bool, arguments: list[Any]) -> None:
        self.frame = frame
        self.step = step
        self._counted = counted
        self._condition: Any = arguments.pop(0)  # or how many iterations are left
        self._state = arguments.copy()
        arguments.clear()
        self._open = 0  # iterations with a result still to come
        self._held = False  # by MAX_OPEN_ITERATIONS
        frame.request.pending[self] = None

    def iterate(self, _: Any = None, __: Any = None) -> None:
        """Start the next iteration, or end the loop, or wait until one of them is possible."""
        frame, step = self.frame, self.step
        request, body = frame.request, step.callees[0]
        self._condition = unwrap(self._condition)
        if type(self._condition) is Late:
            self._condition.listen(self.iterate, None)
            return
        state = self._state
        clean = UNUSUAL.isdisjoint(map(type, state))
        if not clean:
            self._state = state = [unwrap(value) for value in state]
            clean = UNUSUAL.isdisjoint(map(type, state))
        going = self._condition
        if type(going) not in (bool, Failure):
            going = request.scheduler.invoke((_count if self._counted else bool, (going,)))
            if type(going) is Failure:
                going.blame(step)
        if type(going) is Failure or not going:
            self._end(going)
        elif self._open >= MAX_OPEN_ITERATIONS:
            self._held = True
        else:
            request.continue_with((self.iterate, None, None))
            if body.call is not None and clean and frame.compiled:
                del state
                self._spin()
            else:
                iteration = self._open_iteration()
                frame.enter(request, body, state, iteration, iteration.ports, frame.depth)

    def _end(self, going: Any) -> None:
        frame, state = self.frame, self._state
        self.abandon(False)
        frame.request.pending.pop(self, None)
        if type(going) is Failure:
            frame.finish(self.step, going)
        else:
            for register, value in zip(self.step.values, state, strict=True):
                frame.receive(register, value)

    def _open_iteration(self) -> _Iteration:
        results = [Late(self.frame.request) for _ in self.step.callees[0].result_types]
        iteration = _Iteration(self, results)
        self._open += bool(results)
        self._condition = self._condition - 1 if self._counted else results.pop()
        self._state = results
        return iteration

    def _spin(self) -> None:
        frame, body = self.frame, self.step.callees[0]
        scheduler = frame.request.scheduler
        failure = scheduler.invoke((self._spin_for_a_slice, ()))
        if failure is not None:
            failure.traceback.tb_frame.clear()
            failure.traceback = failure.traceback.tb_next
            iteration = self._open_iteration()
            hand_over(
                type(frame)(frame.request, body, iteration, iteration.ports, frame.depth), failure
            )

    def _spin_for_a_slice(self) -> None:
        body = self.step.callees[0]
        call, scheduler = body.call, self.frame.request.scheduler
        assert call is not None
        between_clocks = max(1, MAX_WEIGHT // (body.weight + 2))
        state: Sequence[Any] = self._state
        self._state = []
        condition = self._condition
        try:
            while condition:
                if self._counted:
                    for _ in range(min(condition, between_clocks)):
                        state = call(scheduler, *state)
                        condition -= 1
                else:
                    for _ in range(between_clocks):
                        *state, condition = call(scheduler, *state)
                        if condition is not True:
                            self._state = list(state)
                            return  # `iterate` tests any other value, with its errors.
                if perf_counter() > scheduler.deadline:
                    break
        finally:
            self._condition = condition
        self._state = list(state)

    def close_iteration(self) -> None:
        self._open -= 1
        if self._held:
            self._held = False
            self.frame.request.work.append((self.iterate, None, None))

    def abandon(self, spare_effects: bool) -> bool:
        self._state = []
        self._condition = None
        return False


def _count(value: Any) -> bool:
    return operator.index(value) > 0


class _Iteration:
    """The sink of one call of the body."""

    __slots__ = ("_loop", "_results", "ports")

    def __init__(self, loop: Looping, results: list[Late]) -> None:
        self._loop = loop
        self._results = dict(enumerate(results))
        self.ports = range(len(results))

    def deliver(self, port: int, value: Any) -> None:
        self._results.pop(port).resolve(value)
        if not self._results:
            self._loop.close_iteration()

    def spread(self, ports: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        step = self._loop.step
        condition = len(step.values)
        if condition in ports:
            return self._loop.frame, step.values
        # A loop value stays an error only if the next iteration fails it again, or the condition.
        reach = step.callees[0].reach
        lasting = [port for port in ports if reach.get(port, 0) & (1 << port | 1 << condition)]
        return self._loop.frame, [step.values[port] for port in lasting]
