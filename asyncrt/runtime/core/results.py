"""The two kinds of request that callers make, each of which is the sink of its function."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Host, Request, Sink
from asyncrt.values.async_value import AsyncValue


class Call(Request):
    """A request that is the sink of a function."""

    __slots__ = ()

    def deliver(self, index: int, value: Any) -> None:
        raise NotImplementedError

    def close(self) -> None:
        pass

    def spread(self, indices: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        return None, indices


class AwaitedRequest(Call):
    """For `await fn(...)`: it stops as soon as an error is sure to reach a result."""

    __slots__ = ("_messages", "_waiter", "failure", "results")

    def __init__(self, host: Host, name: str, context: Context, count: int) -> None:
        Request.__init__(self, host, name, context)
        self.results: list[Any] = [None] * count
        self.failure: Failure | None = None
        self._waiter: asyncio.Future[None] | None = None
        self._messages: tuple[Any, ...] = ()  # that of its caller's cancellation, once there is one

    def end(self) -> asyncio.Future[None]:
        """Return the future of its end, which has not come yet. Cancelling that cancels it."""
        waiter: asyncio.Future[None] = asyncio.Future(loop=self.scheduler.loop)
        # Not a subclass, which a task takes a microsecond longer to await.
        waiter.cancel = self._cancel_waiter  # type: ignore[method-assign]
        self._waiter = waiter
        return waiter

    def _cancel_waiter(self, msg: Any = None) -> bool:
        """`Task.cancel` calls this directly, so no kernel can start after that has returned.

        As with `asyncio.gather`, the future is done only once the tasks behind it are, however
        often its task is cancelled meanwhile.
        """
        if self._waiter is None:
            return False
        if not self._messages:
            self.cancel_soon()
        self._messages = (msg,)
        return True

    def deliver(self, index: int, value: Any) -> None:
        if type(value) is Failure:
            self.foresee(self, (index,), value)
        elif not self.stopped:
            self.results[index] = value

    def foresee(self, sink: Sink, indices: Sequence[int], failure: Failure) -> None:
        outer: Sink | None = sink
        while indices and outer is not None:
            outer, indices = outer.spread(indices)
        if indices and not self.stopped:
            self.stop(failure, spare_effects=True)

    def take_error(self) -> BaseException:
        failure, self.failure = self.failure, None
        assert failure is not None
        failure.received = True
        error = failure.error
        if isinstance(error, StopIteration):  # Python would do this too, but lose the note.
            error = RuntimeError("a kernel raised StopIteration")
            error.__cause__ = failure.error
        return failure.noted(error)

    def _on_stop(self, failure: Failure) -> None:
        self.failure = failure
        self.results = []

    def _on_end(self) -> None:
        waiter, self._waiter = self._waiter, None
        if waiter is not None and self._messages:
            asyncio.Future.cancel(waiter, *self._messages)
        elif waiter is not None:
            waiter.set_result(None)


class ExecutedRequest(Call):
    """For `fn.execute(...)`: each result resolves on its own, and errors stop nothing."""

    __slots__ = ("_exposers", "_outputs")

    def __init__(
        self,
        host: Host,
        name: str,
        context: Context,
        outputs: Sequence[AsyncValue[Any]],
        exposers: Sequence[Callable[[Any], Any] | None] | None = None,
    ) -> None:
        super().__init__(host, name, context)
        self._outputs = dict(enumerate(outputs))
        self._exposers = exposers

    def deliver(self, index: int, value: Any) -> None:
        self.push((self._resolve, index, value))

    def _resolve(self, index: int, value: Any) -> None:
        if index not in self._outputs:
            return
        if type(value) is Failure:
            value.received = True
            self.error = value.error if self.error is None else self.error
        elif self._exposers is not None and (expose := self._exposers[index]) is not None:
            value = expose(value)
        output = self._outputs.pop(index)
        if not output.done():  # Its owner may have resolved it.
            resolve(output, value)

    def _on_stop(self, failure: Failure) -> None:
        for index in list(self._outputs):
            self._resolve(index, failure)


def resolve(target: AsyncValue[Any], value: Any) -> None:
    """Give `target` what a register holds."""
    if type(value) is Failure:
        target.set_exception(value.noted(value.error))
    else:
        target.set_result(value)
