"""What control flow needs of its frame, and the sinks of the calls that it makes."""

from collections.abc import Callable, Sequence
from typing import Any, Protocol

from asyncrt.compiler.interface import Deoptimisation
from asyncrt.compiler.plan import Plan, Step
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Request, Sink


class Caller(Protocol):
    request: Request
    sink: Sink

    def call(self, plan: Plan, arguments: list[Any], sink: Sink) -> None:
        """Call `plan`, and use up the list. When it closes, `sink` must call `count_ended`."""

    def plain_function(self, plan: Plan) -> Callable[..., tuple[Any, ...]] | None:
        """Return the compiled code of a flat plan, if it has some and this frame may run it."""

    def sole_launch(self, plan: Plan) -> Step | None:
        """Return the step that is all of a compiled plan, if this frame may launch it directly."""

    def resume_call(self, plan: Plan, unwound: Deoptimisation, sink: Sink) -> None:
        """As `call`, for a call of that code which did not run to its end."""

    def deliver(self, register: int, value: Any) -> None: ...

    def receive(self, register: int, value: Any) -> None: ...

    def finish(self, step: Step, outcome: Any) -> None: ...

    def count_ended(self, count: int = 1, _: None = None) -> None: ...

    def reached(self, registers: Sequence[int]) -> list[int]:
        """Return the results of the frame that errors in `registers` are sure to reach."""

    def foresee(self, registers: Sequence[int], failure: Failure) -> None: ...


class StepSink:
    """The sink of a call whose results are those of a step."""

    __slots__ = ("_frame", "_registers")

    def __init__(self, frame: Caller, step: Step) -> None:
        self._frame = frame
        self._registers = step.values

    def deliver(self, index: int, value: Any) -> None:
        self._frame.request.push((self._frame.deliver, self._registers[index], value))

    def close(self) -> None:
        self._frame.request.push((self._frame.count_ended, 1, None))

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        return self._frame.sink, self._frame.reached([self._registers[i] for i in indices])


class Repeating:
    """A step that calls its body many times, and bounds how many of those calls are open.

    It is an activity of its request only so that a stop can break the cycles that it is part of.
    """

    __slots__ = ("_held", "failure", "frame", "open", "step")

    def __init__(self, frame: Caller, step: Step) -> None:
        self.frame = frame
        self.step = step
        self.open = 0  # calls with a result to give or a step to end, whether or not that is used
        self.failure: Failure | None = None  # the first that fails the whole step
        self._held = False

    def proceed(self, _: Any = None, __: Any = None) -> None:
        """Make the next call, or end the step, or `hold` until one of those may be possible."""
        raise NotImplementedError

    def hold(self) -> None:
        self._held = True

    def rouse(self) -> None:
        if self._held:
            self._held = False
            self.frame.request.push((self.proceed, None, None))

    def fail(self, failure: Failure) -> None:
        if self.failure is None:
            self.failure = failure
            self.frame.foresee(self.step.values, failure)
            self.rouse()
        else:
            self.failure.shadow(failure)

    def give(self, values: Sequence[Any]) -> None:
        """End the step with these results, any of which may be a placeholder."""
        self.abandon(False)
        for register, value in zip(self.step.values, values, strict=True):
            self.frame.receive(register, value)
        self.frame.count_ended()
        self.frame.request.settle(self)

    def abandon(self, spare_effects: bool) -> bool:
        raise NotImplementedError


class Repetition:
    """The sink of one of those calls."""

    __slots__ = ("_left", "owner")

    def __init__(self, owner: Repeating) -> None:
        self.owner = owner
        self._left = len(owner.step.callees[0].result_types) + 1  # the results, and the close
        owner.open += 1

    def close(self) -> None:
        self.count_down()
        frame = self.owner.frame
        frame.request.push((frame.count_ended, 1, None))

    def count_down(self) -> None:
        self._left -= 1
        if not self._left:
            self.owner.open -= 1
            self.owner.rouse()

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        return self.owner.frame.sink, self.owner.frame.reached(self.owner.step.values)
