"""Runs a `Suspend` body, and is the `Control` that it is given."""

from __future__ import annotations

import functools
import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from types import GeneratorType
from typing import TYPE_CHECKING, Any, cast

from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Callee, Control, Suspend
from asyncrt.runtime.batching import Entry
from asyncrt.runtime.failures import Failure, raise_if_exiting
from asyncrt.runtime.late import Late
from asyncrt.runtime.request import Sink, resolve
from asyncrt.values.async_value import AsyncValue

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


class Suspension:
    __slots__ = ("_calls", "_failures", "_generator", "frame", "step")

    def __init__(self, frame: Frame, step: Step) -> None:
        self.frame = frame
        self.step = step
        self._generator: Generator[Any, None, Any] | None = None
        self._calls: deque[tuple[Plan, list[Any], list[AsyncValue[Any]]]] = deque()
        # The errors shown to the body, so that one which it passes on is still logged only once.
        self._failures: dict[int, Failure] = {}

    def begin(self, arguments: list[Any]) -> None:
        operands = [self._as_operand(value) for value in arguments]
        arguments.clear()
        body = cast(Suspend, self.step.binding).body
        outcome = self.frame.request.scheduler.invoke((body, (self, *operands)))
        if isinstance(outcome, GeneratorType):
            self._generator = outcome
            self.frame.request.pending[self] = None
            self._resume()
        else:
            self._end(outcome)

    def _as_operand(self, value: Any) -> Any:
        if type(value) is not Failure:
            return value
        failed: AsyncValue[Any] = AsyncValue()
        self.show(failed, value)
        return failed

    def _resume(self, _: Any = None, __: Any = None) -> None:
        request = self.frame.request
        earlier_work = len(request.work)
        outcome = request.scheduler.invoke((_next, (self._generator,)))
        if request.stopped:
            return
        if outcome is None:
            request.lane.defer(request, functools.partial(request.resume, self._resume, None, None))
        elif isinstance(outcome, AsyncValue):
            if outcome.done():  # The calls that the body has just started go first.
                request.work.insert(earlier_work, (self._resume, None, None))
            else:
                request.watch(outcome, self._resume, None)
        else:
            self._generator = None
            del request.pending[self]
            self._end(outcome)

    def _end(self, outcome: Any) -> None:
        frame = self.frame
        if type(outcome) is Failure:
            raise_if_exiting(outcome)
            traceback.clear_frames(outcome.error.__traceback__)  # They hold `self`.
            if id(outcome.error) in self._failures:
                outcome.received = True
                outcome = self._failures[id(outcome.error)]
            outcome.blame(self.step)
            frame.finish(self.step, outcome)
            return
        for register, value in zip(self.step.values, outcome, strict=True):
            if not isinstance(value, AsyncValue):
                frame.deliver(register, value)
            elif value.done():
                self._forward(register, value)
            else:
                frame.request.watch(value, self._forward, register)

    def _forward(self, register: int, value: AsyncValue[Any]) -> None:
        self.frame.receive(register, self._read(value))

    def _read(self, value: AsyncValue[Any]) -> Any:
        error = value.exception()
        if error is None:
            return value.result()
        if id(error) not in self._failures:
            self._failures[id(error)] = Failure(error)
            self._failures[id(error)].blame(self.step)
        return self._failures[id(error)]

    def show(self, target: AsyncValue[Any], value: Any) -> None:
        """Give the body what a register holds."""
        if type(value) is Failure:
            self._failures[id(value.error)] = value
        resolve(target, value)

    def abandon(self, spare_effects: bool) -> bool:
        self._generator = None
        self._calls.clear()
        return False

    # The Control protocol.

    def start(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        request = self.frame.request
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in function.result_types]
        if not request.stopped:
            values = [self._as_argument(argument) for argument in arguments]
            # Work is a stack, so the calls keep their order in a queue of their own.
            self._calls.append((cast(Plan, function), values, results))
            request.resume(self._enter, None, None)
        return results

    def _as_argument(self, value: Any) -> Any:
        if not isinstance(value, AsyncValue):
            return value
        if value.done():
            return self._read(value)
        late = Late(self.frame.request)
        self.frame.request.watch(value, self._resolve_late, late)
        return late

    def _resolve_late(self, late: Late, value: AsyncValue[Any]) -> None:
        late.resolve(self._read(value))

    def _enter(self, _: None, __: None) -> None:
        frame = self.frame
        plan, arguments, results = self._calls.popleft()
        sink = _Started(self, results)
        frame.enter(
            frame.request, plan, arguments, sink, range(len(plan.result_types)), frame.depth
        )

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        return self.frame.request.lane.detach(function, arguments)

    def batch(
        self,
        key: object,
        run: Callable[[Control, list[Any]], Any],
        item: Any,
        *,
        size: int,
        max_size: int,
        timeout: float,
    ) -> AsyncValue[Any]:
        request = self.frame.request
        lane = request.lane
        # The batch outlives this request, so its control is the lane, which can only detach.
        run_batch = functools.partial(run, cast(Control, lane))
        batcher = lane.batcher(key, self.step.label, run_batch, max_size, timeout)
        result: AsyncValue[Any] = AsyncValue()
        waiting = _InBatch(batcher.add(item, size, result))
        request.pending[waiting] = None
        result.and_then(lambda _: request.settle(waiting))
        return result

    def absorb(self, error: BaseException) -> None:
        if id(error) in self._failures:
            self._failures[id(error)].received = True

    def busy(self) -> bool:
        return bool(self.frame.request.work)

    def cancel(self) -> None:
        self.frame.request.cancel()


def _next(generator: Generator[Any, None, Sequence[Any]]) -> Any:
    """Return what the body yields, or a list of what it returns."""
    try:
        return next(generator)
    except StopIteration as end:
        return list(end.value or ())


class _Started:
    """The sink of a function that the body started."""

    __slots__ = ("_owner", "_results")

    def __init__(self, owner: Suspension, results: list[AsyncValue[Any]]) -> None:
        self._owner = owner
        self._results = dict(enumerate(results))

    def deliver(self, port: int, value: Any) -> None:
        self._owner.show(self._results.pop(port), value)

    def spread(self, ports: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        step = self._owner.step
        propagates = cast(Suspend, step.binding).propagates
        if propagates == "same":
            return self._owner.frame, [step.values[port] for port in ports]
        return self._owner.frame, step.values if propagates == "all" else ()


class _InBatch:
    __slots__ = ("_entry",)

    def __init__(self, entry: Entry) -> None:
        self._entry = entry

    def abandon(self, spare_effects: bool) -> bool:
        self._entry.withdraw()
        return False
