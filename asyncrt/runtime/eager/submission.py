"""One call of a kernel from plain code, which is also the `AsyncValue` of its result.

A submission is an activity of its request and the owner of one launch. It launches once its
operands have resolved and, if it is an effect, once the effects before it have ended.
"""

from __future__ import annotations

import sys
from asyncio import CancelledError, Future
from collections.abc import Generator
from contextvars import copy_context
from functools import partial
from typing import Any, TypeVar

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Request
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.runtime.eager.leftovers import Leftovers
from asyncrt.runtime.eager.scope import STOPS, Effects, Scope, effects_here, scope_here
from asyncrt.runtime.launch.base import ATTEMPT
from asyncrt.values.async_value import OUTCOME, AsyncValue, Outcome
from asyncrt.values.errors import Cancelled

T = TypeVar("T")
_SUBSCRIBING = -1
_NOT_JOINED: dict[int, object] = {_SUBSCRIBING: None}


class Submission(AsyncValue[T]):
    """The result of `kernel.submit(...)`."""

    __slots__ = (
        *("request", "context", "scope", "forgiven", "event"),
        *("_handling", "_scheduler", "_step", "_operands"),
        *("_awaited", "_effects", "_launch", "_launched", "_failure", "_futures"),
    )
    request: Request

    def __init__(self, scheduler: Scheduler, step: Step, operands: list[Any]) -> None:
        """It does nothing until it `join`s a request."""
        self._cell, self._waiters = {}, {}
        self._scheduler = scheduler
        self._step = step
        self._operands: list[Any] | None = operands  # None once it has launched or failed
        # Its subscriptions to operands, by position. Until it has joined, it is not ready either.
        self._awaited: dict[int, object] | None = _NOT_JOINED
        self._launch: Any = None
        self._failure: Failure | None = None
        self._futures: list[Future[None]] = []  # of the tasks on its loop that await it
        self.event: Any = None  # what observers were told of it
        self.forgiven = False  # whether its request may succeed although it fails unawaited
        self._handling = sys.exception()  # in the `except` or `finally` that it comes from
        self.context = context = copy_context()
        self.scope: Scope | None = scope_here() if ATTEMPT in context else None
        if self.scope is not None:
            self.scope.pending[self] = None
        self._effects: Effects | None = None
        if step.effect:
            self._effects = effects_here(scheduler) if self.scope is None else self.scope.effects
            self._effects[self] = None

    def join(self, request: Request, *, waited_for: bool = True) -> None:
        self.request, self._awaited = request, None
        if self._handling is not None and self._handling is getattr(request, "ambient", None):
            self._handling = None  # It is the function's caller that is handling that.
        if waited_for:
            request.add(self)
        for operand in self._operands or ():
            if isinstance(operand, AsyncValue):
                self._wait_for_operands()
                break
        self._launch_if_ready()

    # From submitted to launched.

    def _wait_for_operands(self) -> None:
        # Subscribing may call back at once, and that must not pass for the last operand.
        self._awaited = awaited = _NOT_JOINED.copy()
        for position, operand in enumerate(self._operands or ()):
            if self._operands is None or not isinstance(operand, AsyncValue):
                continue
            if operand.done():
                self._take(position, operand)
                continue
            awaited[position] = None
            key = operand._subscribe(partial(self._arrived, position), self._scheduler.loop)
            if position in awaited:
                awaited[position] = key
        awaited.pop(_SUBSCRIBING, None)

    def _arrived(self, position: int, operand: AsyncValue[Any]) -> None:
        if self._awaited and position in self._awaited:
            del self._awaited[position]
            self._take(position, operand)
            self._launch_if_ready()

    def _take(self, position: int, operand: AsyncValue[Any]) -> None:
        if isinstance(operand, Submission):
            self.event = operand.event or self.event
            if operand._failure is not None:  # Passing an error on is not hearing of it.
                self._end(operand._failure)
                return
        if (error := operand.exception()) is not None:
            self._end(Failure(error))
        elif self._operands is not None:
            self._operands[position] = operand.result()

    def _launch_if_ready(self) -> None:
        operands = self._operands
        if operands is None or self._awaited or (request := self.request).stopped:
            return
        if self._effects is not None and next(iter(self._effects)) is not self:
            return
        self._operands = None
        if request.observation is not None:
            self._launched = self._scheduler.now()
            self.event = self.event or request.observation.cause
        self._launch = request.host.launchers[self._step.route](self, self._step, operands)

    # From launched to resolved.

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        self._launch, request = None, self.request
        if request.observation is not None and request.observation.kernels:
            record = request.observation.record_submitted
            self.event = self.context.run(record, launch, box[0], self._launched, self.event)
        if type(box[0]) is Failure or self._cell:
            self._end(box.pop())
            return
        if len(self._step.values) != 1:
            box[0] = tuple(box[0]) if self._step.values else None
        if self._effects is not None:
            self._leave_effects(None)
        self._resolve((box.pop(), None, None))
        self._leave()

    def _end(self, outcome: Any) -> None:
        """End with a `Failure`, or with whatever comes once it has been cancelled."""
        if self._operands is not None:
            self._forgive_operands()
            self._stop_waiting()
        is_error = not self._cell and not isinstance(outcome.error, Cancelled)
        is_awaited = not all(future.cancelled() for future in self._futures)
        if is_error and not (is_awaited or self.forgiven or self.request.ended):
            Leftovers.of(self.request).unheard[outcome] = self.scope
        if self._effects is not None:
            self._leave_effects(outcome if is_error else None)
        self._give(outcome)
        del outcome
        self._leave()

    def _leave(self) -> None:
        if self.scope is not None:
            self.scope.pending.pop(self, None)
        if self.forgiven and self.request.submitted is not None:
            Leftovers.of(self.request).unneeded.pop(self._end_as_unneeded, None)
        self.scope = self._handling = None
        self.request.settle(self)

    def _give(self, failure: Failure) -> None:
        if not self._cell:
            self._failure, error = failure, failure.noted(failure.error)
            self._resolve((None, error, error.__traceback__))

    def _resolve(self, outcome: Outcome) -> None:
        AsyncValue._resolve(self, outcome)
        for future in self._futures:
            if not future.done():
                future.set_result(None)

    def _forgive_operands(self) -> None:
        """Its own error stands for those of its operands, of which any others are only logged."""
        for operand in self._operands or ():
            if isinstance(operand, Submission) and not operand._step.effect and not self._cell:
                operand.forgiven = True
                if operand._failure is not None and operand.request is self.request:
                    Leftovers.of(self.request).unheard.pop(operand._failure, None)

    def _stop_waiting(self) -> None:
        operands, self._operands = self._operands or [], None
        while self._awaited and self._awaited is not _NOT_JOINED:
            position, key = self._awaited.popitem()
            if key is not None:
                operands[position]._unsubscribe(key)

    def _leave_effects(self, failure: Failure | None) -> None:
        """A failed effect skips those behind it. A withdrawn one only makes way for them."""
        effects, self._effects = self._effects, None
        assert effects is not None
        skipped = []
        while failure is not None and next(reversed(effects)) is not self:
            skipped.append(effects.popitem()[0])
            skipped[-1]._effects = None
            skipped[-1]._stop_waiting()
        del effects[self]
        for submission in reversed(skipped):
            submission._end(failure)
        if effects:
            next(iter(effects))._launch_if_ready()

    # Stopping.

    def cancel(self) -> bool:
        """Withdraw the call, and resolve to `Cancelled`. Return False if it is too late."""
        if self._cell:
            return False
        if not self._scheduler.is_here():
            self._scheduler.post(self.cancel)
        elif hasattr(self, "request"):
            self._release_operands()
            self._give(Failure(Cancelled()))
            self.withdraw(spare_effect=False)
        else:
            self._scheduler.call_soon(self.cancel)
        return True

    def withdraw(self, *, spare_effect: bool) -> None:
        if not self.abandon(spare_effect):
            self.request.settle(self)

    def _release_operands(self) -> None:
        """The calls that only this one was waiting for no longer hold up the request.

        They go on for now, because the body may still have a use for their values.
        """
        request, unneeded = self.request, [self]
        for each in unneeded:  # It grows.
            for operand in {id(v): v for v in each._operands or ()}.values():
                if isinstance(operand, Submission) and operand._serves_only_one(request):
                    unneeded.append(operand)
        for each in unneeded[1:]:
            each.forgiven = True
            Leftovers.of(request).unneeded[each._end_as_unneeded] = None
            request.settle(each)

    def _serves_only_one(self, request: Request) -> bool:
        has_one_use = len(self._waiters) == 1 and not (self._futures or self._step.effect)
        return has_one_use and not self._cell and getattr(self, "request", None) is request

    def _end_as_unneeded(self) -> None:
        if self.abandon(False):
            self.request.add(self)

    def is_clean_up(self, error: BaseException | None = None) -> bool:
        """Whether it was submitted on the way out of its body, which `error` may have ended.

        An `except` that raises another error cannot be told from a fallback that has failed. So
        of what that submits, only effects count.
        """
        handling = self._handling
        if handling is None or handling is error or isinstance(handling, STOPS):
            return handling is not None
        is_cause = error is not None and error.__context__ is handling
        return is_cause and self._step.effect and not isinstance(error, STOPS)

    def abandon(self, spare_effects: bool) -> bool:
        if self._launch is not None and self._launch.give_up(spare_effects):
            return True
        if self._operands is not None:
            self._end(Failure(Cancelled()))
        self._give(Failure(Cancelled()))
        return False

    # Reading.

    def _read(self) -> Outcome:
        if (failure := self._failure) is not None and not failure.received:
            failure.received = True
            if self.request.submitted is not None:
                Leftovers.of(self.request).unheard.pop(failure, None)
        return AsyncValue._read(self)

    def __await__(self) -> Generator[Any, None, T]:
        if not self._cell:
            if not self._scheduler.is_here():
                return (yield from AsyncValue.__await__(self))
            future: Future[None] = Future(loop=self._scheduler.loop)
            self._futures.append(future)
            try:
                yield from future
            except CancelledError:
                self._futures.remove(future)
                # anyio cancels a task again at every `await`, and clean-up must survive that.
                if self._cell:
                    self._read()  # Its error had a waiter, so it is not one that nobody awaited.
                elif not (self._futures or self._waiters or self.is_clean_up()):
                    self.cancel()
                raise
        value: T
        value, error, _ = self._cell[OUTCOME]
        if error is None:
            return value
        try:
            del error, _
            return self.result()
        finally:
            del self
