"""Runs a `Suspend` body, and is the `Control` that it is given."""

from __future__ import annotations

import functools
import traceback
from collections import deque
from collections.abc import Callable, Generator, Sequence
from types import GeneratorType
from typing import Any, cast

from asyncrt.compiler.placement import place
from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Callee, Compute, Policy, Suspend
from asyncrt.registry.bindings import BatchControl
from asyncrt.runtime.core.calls import Caller
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Placeholder
from asyncrt.runtime.core.request import Activity, Sink
from asyncrt.runtime.core.results import resolve
from asyncrt.values.async_value import AsyncValue


class Suspension:
    __slots__ = ("_calls", "_data", "_failures", "_generator", "frame", "request", "step")

    def __init__(self, frame: Caller, step: Step, binding: Suspend, operands: list[Any]) -> None:
        self.frame = frame
        self.request = frame.request
        self.step = step
        self._generator: Generator[Any, None, Any] | None = None
        self._calls: deque[tuple[Plan, list[Any], Sink]] = deque()
        # The errors shown to the body, so that one which it passes on is still logged only once.
        self._failures: dict[int, Failure] = {}
        # An operand that happens to be an `AsyncValue` is data, and is passed on as it is.
        self._data = [operand for operand in operands if isinstance(operand, AsyncValue)]
        outcome = self.request.scheduler.invoke((binding.body, (self, *operands)))
        operands.clear()
        if isinstance(outcome, GeneratorType):
            self._generator = outcome
            self.request.add(self)
            self._resume()
        else:
            self._end(outcome)

    def _resume(self, _: Any = None, __: Any = None) -> None:
        request = self.request
        if request.stopped:
            return
        yielded: list[Any] = []
        request.push((self._wait_for, yielded, None))  # The calls that the body starts go first.
        outcome = request.scheduler.invoke((_next, (self._generator,)))
        if outcome is None or isinstance(outcome, AsyncValue):
            yielded.append(outcome)
        elif not request.stopped:
            self._generator = None
            self._end(outcome)
            request.settle(self)

    def _wait_for(self, yielded: list[AsyncValue[Any] | None], _: None) -> None:
        for value in yielded:
            if value is None:
                self.request.host.defer(self._resume_soon)
            else:
                self.request.watch(value, self._resume, None)

    def _resume_soon(self) -> None:
        self.request.push((self._resume, None, None))
        self.request.wake()

    def _end(self, outcome: Any) -> None:
        if type(outcome) is Failure:
            traceback.clear_frames(outcome.error.__traceback__)  # They hold `self`.
            if id(outcome.error) in self._failures:
                outcome.received = True
                outcome = self._failures[id(outcome.error)]
            self.frame.finish(self.step, outcome.blame(self.step))
            return
        for register, value in zip(self.step.values, outcome, strict=True):
            self.frame.receive(register, self._for_register(value))
        self.frame.count_ended()

    def _for_register(self, value: Any) -> Any:
        if not isinstance(value, AsyncValue) or value in self._data:
            return value
        if value.done():
            return self._read(value)
        placeholder = Placeholder(self.request)
        self.request.watch(value, self._fill, placeholder)
        return placeholder

    def _fill(self, placeholder: Placeholder, value: AsyncValue[Any]) -> None:
        placeholder.resolve(self._read(value))

    def _read(self, value: AsyncValue[Any]) -> Any:
        error = value.exception()
        if error is None:
            return value.result()
        if id(error) not in self._failures:
            self._failures[id(error)] = Failure(error).blame(self.step)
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
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in function.result_types]
        if not self.request.stopped:
            values = list(map(self._for_register, arguments))
            # Work is a stack, so the calls keep their order in a queue of their own.
            self._calls.append((cast(Plan, function), values, _Started(self, results)))
            self.frame.count_ended(-1)  # The frame stays open until the call has been made.
            self.request.push((self._call, None, None))
            self.request.wake()
        return results

    def _call(self, _: None, __: None) -> None:
        self.frame.call(*self._calls.popleft())
        self.frame.count_ended()

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        return self.request.host.detach(function, arguments)

    def batch(
        self,
        key: object,
        run: Callable[[BatchControl, list[Any]], Any],
        item: Any,
        *,
        size: int,
        max_size: int,
        timeout: float,
        max_running: int | None = None,
        split_on: tuple[type[BaseException], ...] = (Exception,),
    ) -> AsyncValue[Any]:
        # The batch outlives this request, so its control is the host.
        body = functools.partial(run, cast(BatchControl, self.request.host))
        policy = Policy(None, 0, max_running, max_size, timeout, split_on, lambda _: size, key)
        step = Step(self.step.op, Compute(body, policy=policy, device=""), self.step.kernel)
        step.body = body
        place(step, step.compute, 0)
        started = _Started(self, [result := AsyncValue[Any]()])
        if not self.request.stopped:
            self.request.launch(started, step, [item])
        return result

    def busy(self) -> bool:
        return self.request.ready_count > 1  # One item waits for what the body will yield.

    def cancel(self) -> None:
        self.request.cancel()


def _next(generator: Generator[Any, None, Sequence[Any]]) -> Any:
    """Return what the body yields, or a list of what it returns."""
    try:
        return next(generator)
    except StopIteration as end:
        return list(end.value or ())


class _Started:
    """The sink of a function that the body has started, or the owner of its item in a batch."""

    __slots__ = ("_results", "_suspension", "context", "request")

    def __init__(self, suspension: Suspension, results: list[AsyncValue[Any]]) -> None:
        self.request = suspension.request
        self.context = self.request.context
        self._suspension = suspension
        self._results = dict(enumerate(results))

    def deliver(self, index: int, value: Any) -> None:
        self.request.push((self._suspension.show, self._results.pop(index), value))

    def close(self) -> None:
        self.request.push((self._suspension.frame.count_ended, 1, None))

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        return None, ()  # Only the body knows what it will do with an error.

    def launch_ended(self, launch: Activity, box: list[Any]) -> None:
        self.deliver(0, box.pop())
        self.request.settle(launch)
