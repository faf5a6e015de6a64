"""The two kinds of stream: that of a function, which is a request, and that of a kernel."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from typing import Any, cast

from asyncrt.registry import Policy
from asyncrt.runtime.core.request import CURRENT, Request
from asyncrt.runtime.eager.body import Body
from asyncrt.runtime.eager.flow import Flow, Items, first_step
from asyncrt.runtime.eager.interrupts import Interrupter
from asyncrt.runtime.eager.leftovers import Leftovers
from asyncrt.runtime.eager.options import CallOptions, UnderTerms
from asyncrt.runtime.eager.submission import Submission
from asyncrt.runtime.eager.submit import Steps
from asyncrt.runtime.launch.attempts import pause_before_retry, timed_out
from asyncrt.runtime.launch.base import ATTEMPT
from asyncrt.runtime.loop_state import LoopState
from asyncrt.values.async_value import AsyncValue, wake
from asyncrt.values.errors import Cancelled


class _Tie:
    """A block in a stream, which the enclosing request closes once it has nothing else left."""

    def __init__(self, state: LoopState, flow: Flow, *, only_on_error: bool) -> None:
        request = CURRENT.get(None)
        is_live = request is not None and not request.ended and request.scheduler is state.scheduler
        self._request = request if is_live else None
        self._flow = flow
        self._only_on_error = only_on_error  # A function may hand its stream to its own caller.

    def __enter__(self) -> None:
        if self._request is not None:
            Leftovers.of(self._request).unneeded[self._close] = None

    def _close(self) -> None:
        request = self._request
        if request is not None and (request.error is not None or not self._only_on_error):
            request.add(self)
            reason = f"the call of {request.name!r} that submitted the stream ended"
            self._flow.interrupt(Cancelled(reason))

    def abandon(self, spare_effects: bool) -> bool:
        return True  # It is closing already.

    def __exit__(self, *_: object) -> None:
        request, self._request = self._request, None
        if request is not None and not request.ended:
            Leftovers.of(request).unneeded.pop(self._close, None)
            request.settle(self)


async def function_items(
    find_state: Callable[[], LoopState],
    name: str,
    start: Callable[[], Items],
    options: CallOptions | None,
    flow: Flow,
) -> Items:
    """Yield the items of `start()` as one request."""
    state = find_state()
    terms = options and UnderTerms(options, state.scheduler, flow.interrupt)
    with _Tie(state, flow, only_on_error=True), terms or contextlib.nullcontext():
        body = Body(state, name, flow.interrupt)
        await body.begin()
        try:
            async with contextlib.aclosing(start()) as items:
                with contextlib.suppress(StopAsyncIteration):
                    yield await first_step(items)
                async for item in items:
                    yield item
        except BaseException as error:
            await body.end(error)
            raise
        await body.end()


async def hold(granted: asyncio.Future[None], released: asyncio.Future[Any]) -> None:
    """The body of a stream's *holder*, which is a kernel that lasts as long as the stream.

    It is launched like any other. So it takes the stream's slot, by priority, and observers see it.
    """
    wake(granted)
    if (error := await released) is not None:
        raise error


class KernelStream:
    """One call of a kernel that is an async generator."""

    def __init__(
        self,
        function: Callable[..., Items],
        operands: Sequence[Any],
        policy: Policy,
        holder: Steps,
    ) -> None:
        self._function = function
        self._operands = operands
        self._policy = policy
        self._holder = holder
        # It counts as a waiter of its operands from now on, although it starts when it is read.
        self._values = [value for value in operands if isinstance(value, AsyncValue)]
        self._changed = changed = asyncio.Event()
        for value in self._values:
            value.and_then(lambda _: changed.set())

    async def _resolved_operands(self) -> list[Any]:
        while True:
            self._changed.clear()
            if len([value.result() for value in self._values if value.done()]) == len(self._values):
                return [v.result() if isinstance(v, AsyncValue) else v for v in self._operands]
            await self._changed.wait()

    def items(self, state: LoopState, name: str, flow: Flow) -> Items:
        """It belongs to the request that submitted it, or is its own if that has gone."""
        request = flow.context.get(CURRENT)
        if request is not None and request.host is state and not (request.ended or request.stopped):
            return self._items(flow)
        return function_items(lambda: state, name, partial(self._items, flow), None, flow)

    async def _items(self, flow: Flow) -> Items:
        request = CURRENT.get()
        with _Tie(cast(LoopState, request.host), flow, only_on_error=False):
            operands = await self._resolved_operands()
            failed = 0
            while True:
                attempt = _Attempt(request, self._policy, self._holder)
                try:
                    async with attempt, contextlib.aclosing(self._function(*operands)) as items:
                        advance: Callable[[Items], Awaitable[Any]] = first_step
                        while (box := await attempt.wait_for(advance(items))) is not None:
                            advance = anext
                            yield box.pop()
                    return
                except Exception as error:
                    pause = pause_before_retry(self._policy, error, failed, flow.context)
                    if pause is None or attempt.has_yielded or isinstance(error, Cancelled):
                        raise
                failed += 1
                rested = request.scheduler.loop.create_future()
                request.scheduler.clock.call_later(pause, partial(wake, rested))
                await rested


class _Attempt:
    """A block that has the stream's slot. The wait for it counts towards the first item's."""

    scope: Any  # as that of a launch

    def __init__(self, request: Request, policy: Policy, holder: Steps) -> None:
        self.request = request
        self._state = cast(LoopState, request.host)
        self._policy = policy
        loop = request.scheduler.loop
        self._waiting = Interrupter(loop)
        self._timeout: dict[Any, float] = {}
        self._granted: asyncio.Future[None] = loop.create_future()
        self._released: asyncio.Future[BaseException | None] = loop.create_future()
        ATTEMPT.set(None)  # The holder is in no scope, as only its stream may end it.
        step, operands = holder[self._state.cost_threshold], [self._granted, self._released]
        self._holder: Submission[None] = Submission(request.scheduler, step, operands)
        ATTEMPT.set(self)
        self.has_yielded = False

    async def __aenter__(self) -> None:
        # Its request does not wait for a stream, but closes it when nothing else is left.
        self._holder.join(self.request, waited_for=False)
        self._holder.and_then(lambda _: wake(self._granted))
        self._start_timeout()
        try:
            with self._waiting:
                await self._granted
            if self._holder.done():  # It was refused.
                self._holder.result()
        except BaseException:
            self._timeout.pop(self, None)
            self._holder.cancel()
            raise

    async def wait_for(self, step: Awaitable[Any]) -> list[Any] | None:
        """Return a list of the next item, or None at the end."""
        if self.has_yielded:
            self._start_timeout()
        try:
            with self._waiting:
                box = [await step]
        except StopAsyncIteration:
            return None
        finally:
            self._timeout.pop(self, None)
        self.has_yielded = True
        return box

    def _start_timeout(self) -> None:
        if self._policy.timeout is not None:
            self._timeout = self._state.timeouts.start(self._policy.timeout, self)

    def time_out(self) -> None:
        self._waiting.interrupt(timed_out(self._policy))

    async def __aexit__(self, _: object, error: BaseException | None, __: object) -> None:
        """An error goes through the holder, which names the kernel in it."""
        self._timeout.pop(self, None)
        if error is not None and hasattr(self, "scope"):
            self.scope.fail(error)
        if not self._released.done():
            self._released.set_result(error if isinstance(error, Exception) else None)
        with contextlib.suppress(Cancelled):  # The loop is shutting down, and cancels every task.
            await self._holder
