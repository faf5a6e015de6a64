"""Runs a `Loop`.

An iteration starts as soon as its condition is known, so it may run ahead of values that are still
on their way. A compiled, flat body with all its values at hand spins in a plain Python loop.
"""

import operator
from collections.abc import Callable, Sequence
from typing import Any

from asyncrt.compiler.analysis import MAX_WEIGHT
from asyncrt.compiler.interface import Turn
from asyncrt.compiler.plan import Step
from asyncrt.ir import CHAIN_TYPE
from asyncrt.registry import Loop
from asyncrt.runtime.core.calls import Caller, Repeating, Repetition
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Placeholder, unwrap
from asyncrt.runtime.core.request import Sink

# Without a bound, a quick counter beside slow kernels would fill memory with open iterations.
MAX_OPEN_ITERATIONS = 1024
NOT_VALUES = frozenset([Failure, Placeholder])  # the arguments that compiled code cannot take


class _Progress:
    __slots__ = ("condition", "state")

    def __init__(self, condition: Any, state: list[Any]) -> None:
        self.condition = condition  # or how many iterations are left
        self.state = state


class Looping(Repeating):
    """One run of a loop."""

    __slots__ = ("_progress", "loop", "missing")

    def __init__(self, frame: Caller, step: Step, loop: Loop, operands: list[Any]) -> None:
        super().__init__(frame, step)
        self.loop = loop
        self.missing = 0  # values, other than chains, that iterations have yet to give
        self._progress = _Progress(operands[0], operands[1:])
        operands.clear()
        frame.request.add(self)

    def proceed(self, _: Any = None, __: Any = None) -> None:
        frame, progress, body = self.frame, self._progress, self.step.callees[0]
        going = self.failure is None and self._is_going()
        if going is None:
            self.hold()
        elif not going:
            self._end()
        elif self.open >= MAX_OPEN_ITERATIONS:
            self.hold()
        else:
            frame.request.push_next_round((self.proceed, None, None))
            progress.state = list(map(unwrap, progress.state))
            code = frame.plain_function(body)
            if code is None or not NOT_VALUES.isdisjoint(map(type, progress.state)):
                frame.call(body, progress.state, self._open_iteration())
                return
            scheduler = frame.request.scheduler
            rounds = max(1, MAX_WEIGHT // (body.weight + 2))  # between two readings of the clock
            spin = _spin_counted if self.loop.counted else _spin
            unwound = scheduler.invoke((spin, (scheduler, code, progress, rounds)))
            if unwound is not None:
                frame.resume_call(body, unwound, self._open_iteration())

    def _is_going(self) -> bool | None:
        """Return None while the condition is not known."""
        request = self.frame.request
        going = self._progress.condition = unwrap(self._progress.condition)
        if type(going) is Placeholder:
            return None
        if type(going) not in (bool, Failure):
            going = request.scheduler.invoke((_count if self.loop.counted else bool, (going,)))
            if type(going) is Failure:
                request.blame(going, self.step)
        if type(going) is Failure:
            self.fail(going)
        return going is True

    def _open_iteration(self) -> "_Iteration":
        progress = self._progress
        results = [Placeholder(self.frame.request) for _ in self.step.callees[0].result_types]
        iteration = _Iteration(self, results)
        progress.condition = progress.condition - 1 if self.loop.counted else results.pop()
        progress.state = results
        return iteration

    def _end(self) -> None:
        state, failure = self._progress.state, self.failure
        if failure is not None:
            types = self.step.callees[0].argument_types
            pairs = zip(state, types, strict=True)
            self.give([self._after(v, failure) if t == CHAIN_TYPE else failure for v, t in pairs])
        elif self.loop.raises and self.missing:  # One of them may yet fail it.
            self.hold()
        else:
            self.give(state)

    def _after(self, chain: Any, failure: Failure) -> Placeholder:
        """Return a chain that fails once the iterations' effects have ended, and no sooner."""
        failed = Placeholder(self.frame.request)
        if type(chain) is Placeholder:
            chain.listen(_fail_chain, (failed, failure))
        else:
            _fail_chain((failed, failure), chain)
        return failed

    def abandon(self, spare_effects: bool) -> bool:
        self._progress = _Progress(False, [])
        return False


def _fail_chain(waiting: tuple[Placeholder, Failure], chain: Any) -> None:
    failed, failure = waiting
    failed.resolve(chain if type(chain) is Failure else failure)


def _count(value: Any) -> bool:
    return operator.index(value) > 0


# An error's traceback keeps these two frames, so they hold nothing that leads to a register.


def _spin_counted(turn: Turn, call: Callable[..., Any], progress: _Progress, rounds: int) -> None:
    state, left, progress.state = progress.state, progress.condition, []
    try:
        while left:
            for _ in range(min(left, rounds)):
                state = call(turn, *state)
                left -= 1
            if turn.now() > turn.deadline:
                break
        progress.state = list(state)
    finally:
        progress.condition = left
        del progress


def _spin(turn: Turn, call: Callable[..., Any], progress: _Progress, rounds: int) -> None:
    state, condition, progress.state = progress.state, True, []
    try:
        while condition is True:  # `proceed` tests any other value, with its errors.
            for _ in range(rounds):
                *state, condition = call(turn, *state)
                if condition is not True:
                    break
            if turn.now() > turn.deadline:
                break
        progress.state, progress.condition = state, condition
    finally:
        del progress


class _Iteration(Repetition):
    __slots__ = ("_results",)
    owner: Looping

    def __init__(self, owner: Looping, results: list[Placeholder]) -> None:
        super().__init__(owner)
        self._results = dict(enumerate(results))
        types = owner.step.callees[0].result_types
        owner.missing += len(types) - types.count(CHAIN_TYPE)

    def deliver(self, index: int, value: Any) -> None:
        owner = self.owner
        self._results.pop(index).resolve(value)
        if type(value) is Failure and owner.loop.raises:
            owner.fail(value)
        if owner.step.callees[0].result_types[index] != CHAIN_TYPE:
            owner.missing -= 1
        if index == len(owner.step.values) or not owner.missing:  # the condition, or the last value
            owner.rouse()
        self.count_down()

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        frame, step = self.owner.frame, self.owner.step
        condition = len(step.values)
        if condition in indices or self.owner.loop.raises:
            return super().spread(indices)
        # A loop value stays an error only if the next iteration fails it again, or the condition.
        reach = step.callees[0].reach
        lasting = [i for i in indices if reach.get(i, 0) & (1 << i | 1 << condition)]
        return frame.sink, frame.reached([step.values[index] for index in lasting])
