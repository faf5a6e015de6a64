"""One call of a function, from admission to its end.

A request is a stack of ready work and a set of pending activities: tasks, thread runs and waits for
outside values. Work items push more work and never call each other, so no graph size or call depth
touches Python's stack. The request ends when both are empty. Stopping it early drops the stack,
which is all that holds the frames, and abandons the activities.
"""

from __future__ import annotations

import asyncio
import contextlib
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from contextvars import Context
from time import perf_counter
from typing import TYPE_CHECKING, Any, Protocol

from asyncrt.runtime.failures import Failure
from asyncrt.values.async_value import AsyncValue, wake
from asyncrt.values.errors import Cancelled

if TYPE_CHECKING:
    from asyncrt.runtime.lane import Lane
    from asyncrt.runtime.observing import Observation

Work = tuple[Callable[[Any, Any], None], Any, Any]

_LONG_RUN = 4  # slices


class Activity(Protocol):
    def abandon(self, spare_effects: bool) -> bool:
        """Stop as soon as can be. Return whether the request must still wait for `settle`."""


class Sink(Protocol):
    """Where the results of a called function go. A port is the sink's number for one of them."""

    def deliver(self, port: int, value: Any) -> None: ...

    def spread(self, ports: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        """Return the next sink out, and its ports that errors at `ports` are sure to reach."""


class Request:
    """Subclasses take the results. Everything here runs on the request's loop."""

    __slots__ = (
        "_slices",
        "context",
        "counted",
        "ended",
        "error",
        "lane",
        "name",
        "observation",
        "pending",
        "scheduled",
        "scheduler",
        "stopped",
        "waiter",
        "work",
    )

    def __init__(self, lane: Lane, name: str, context: Context) -> None:
        self.lane = lane
        self.scheduler = lane.scheduler
        self.name = name
        self.context = context
        self.work: deque[Work] = deque()
        self.pending: dict[Activity, None] = {}
        self.scheduled = False  # running, or in the scheduler's queue
        self.counted = True  # a caller's, and not one that the runtime made for itself
        self.stopped = False
        self.ended = False
        self.error: BaseException | None = None
        self.observation: Observation | None = None
        self.waiter: asyncio.Future[None] | None = None  # where a caller awaits the end
        self._slices = 0

    def advance(self) -> None:
        """Run ready work until there is none or the slice is spent."""
        work, scheduler = self.work, self.scheduler
        # A caller hears of its cancellation a turn later, and no kernel may start in between.
        if self.waiter is not None and self.waiter.cancelled():
            self.cancel()
        try:
            while work and not self.stopped:
                function, first, second = work.pop()
                function(first, second)
                if work and perf_counter() > scheduler.deadline:
                    break
        except Exception as error:  # MemoryError, say: the caller must not be left waiting.
            self.stop(Failure(error))
        except BaseException:
            self.cancel()
            raise
        if self.stopped:
            work.clear()
        if work:
            self._slices += not self.lane.deterministic
        else:
            self._slices = 0
            if not self.pending:
                self.end_if_idle()

    def may_run(self) -> bool:
        """Whether work may run now, without going through `advance`."""
        if self.scheduled or self.stopped or (self.waiter is not None and self.waiter.cancelled()):
            return False
        return self.scheduler.may_run()

    def resume(self, function: Callable[[Any, Any], None], first: Any, second: Any) -> None:
        """Add work from outside `advance`."""
        self.work.append((function, first, second))
        self.scheduler.submit(self)

    def continue_with(self, work: Work) -> None:
        """Add a loop's next round: last if the loop has run long, or it would starve the rest."""
        if self._slices < _LONG_RUN:
            self.work.append(work)
        else:
            self.work.appendleft(work)

    def settle(self, activity: Activity, work: Work | None = None) -> None:
        """Note that `activity` is over, and run what follows from it unless stopped."""
        self.pending.pop(activity, None)
        if work is None or self.stopped:
            self.end_if_idle()
        else:
            self.work.append(work)
            self.scheduler.submit(self)

    def watch(self, value: AsyncValue[Any], then: Callable[[Any, Any], None], key: Any) -> None:
        """Run `then(key, value)` as work once `value` has resolved."""
        if value.done():
            self.work.append((then, key, value))
        elif not self.stopped:
            _Watch(self, value, then, key)

    def cancel(self) -> None:
        self.stop(Failure(Cancelled()))

    def stop(self, failure: Failure, *, spare_effects: bool = False) -> None:
        """Start no further kernel, and end once the tasks have."""
        if self.ended:
            return
        first = not self.stopped
        self.stopped = True
        self.work.clear()
        for activity in list(self.pending):
            if not activity.abandon(spare_effects):
                self.pending.pop(activity, None)
        if first:
            self.error = failure.error
            self._on_stop(failure)
        self.end_if_idle()

    def check(self, sink: Sink, ports: Iterable[int], failure: Failure) -> None:
        """Hear that `failure` has appeared at `ports` of `sink`."""

    def deliver(self, port: int, value: Any) -> None:
        raise NotImplementedError

    def spread(self, ports: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        return None, ports

    def _on_stop(self, failure: Failure) -> None:
        raise NotImplementedError

    def _on_end(self) -> None:
        pass

    def end_if_idle(self) -> None:
        if not (self.pending or self.work or self.ended):
            self.ended = True
            self.lane.release(self)
            self.error = None
            self._on_end()


class AwaitedRequest(Request):
    """For `await fn(...)`: it stops as soon as an error is sure to reach a result."""

    __slots__ = ("failure", "results")

    def __init__(self, lane: Lane, name: str, context: Context, count: int) -> None:
        super().__init__(lane, name, context)
        self.results: list[Any] = [None] * count
        self.failure: Failure | None = None

    async def wait(self) -> None:
        """Wait for the end. If cancelled meanwhile, cancel the request and wait for its tasks."""
        try:
            if not self.ended:
                self.waiter = self.scheduler.loop.create_future()
                await self.waiter
        except asyncio.CancelledError:
            self.cancel()
            self.failure = None
            self.results = []
            while not self.ended:  # As in a TaskGroup, being cancelled again leaves no task behind.
                self.waiter = self.scheduler.loop.create_future()
                with contextlib.suppress(asyncio.CancelledError):
                    await self.waiter
            raise

    def check(self, sink: Sink, ports: Iterable[int], failure: Failure) -> None:
        outer: Sink | None = sink
        reached: Sequence[int] = list(ports)
        while reached and outer is not None:
            outer, reached = outer.spread(reached)
        if reached and not self.stopped:
            self.stop(failure, spare_effects=True)

    def deliver(self, port: int, value: Any) -> None:
        if type(value) is Failure:
            self.check(self, (port,), value)
        elif not self.stopped:
            self.results[port] = value

    def take_error(self) -> BaseException:
        failure, self.failure = self.failure, None
        assert failure is not None
        failure.received = True
        return failure.error

    def _on_stop(self, failure: Failure) -> None:
        self.failure = failure
        self.results = []

    def _on_end(self) -> None:
        if self.waiter is not None:
            wake(self.waiter)


class ExecutedRequest(Request):
    """For `fn.execute(...)`: each result resolves on its own, and errors stop nothing."""

    __slots__ = ("_exposers", "_outputs")

    def __init__(
        self,
        lane: Lane,
        name: str,
        context: Context,
        outputs: Sequence[AsyncValue[Any]],
        exposers: Sequence[Callable[[Any], Any] | None] | None = None,
    ) -> None:
        super().__init__(lane, name, context)
        self._outputs = dict(enumerate(outputs))
        self._exposers = exposers

    def deliver(self, port: int, value: Any) -> None:
        if port not in self._outputs:
            return
        if type(value) is Failure:
            value.received = True
            self.error = self.error or value.error
        elif self._exposers is not None and (expose := self._exposers[port]) is not None:
            value = expose(value)
        output = self._outputs.pop(port)
        if not output.done():  # Its owner may have resolved it.
            resolve(output, value)

    def _on_stop(self, failure: Failure) -> None:
        for port in list(self._outputs):
            self.deliver(port, failure)


def resolve(target: AsyncValue[Any], value: Any) -> None:
    """Give `target` what a register holds."""
    if type(value) is Failure:
        target.set_exception(value.error)
    else:
        target.set_result(value)


class _Watch:
    __slots__ = ("_key", "_request", "_subscription", "_then", "_value")

    def __init__(
        self, request: Request, value: AsyncValue[Any], then: Callable[[Any, Any], None], key: Any
    ) -> None:
        self._request = request
        self._value = value
        self._then = then
        self._key = key
        request.pending[self] = None
        self._subscription = value._subscribe(self._resolved, request.scheduler.loop)

    def _resolved(self, value: AsyncValue[Any]) -> None:
        self._request.settle(self, (self._then, self._key, value))

    def abandon(self, spare_effects: bool) -> bool:
        self._value._unsubscribe(self._subscription)
        return False
