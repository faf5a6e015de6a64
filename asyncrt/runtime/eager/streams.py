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
from asyncrt.runtime.eager.effects import EFFECTS
from asyncrt.runtime.eager.flow import Flow, Items, first_step
from asyncrt.runtime.eager.interrupts import Interrupter
from asyncrt.runtime.eager.leftovers import Leftovers
from asyncrt.runtime.eager.options import CallOptions, UnderTerms
from asyncrt.runtime.eager.submission import Submission
from asyncrt.runtime.eager.submit import Steps
from asyncrt.runtime.launch.attempts import pause_before_retry, timed_out
from asyncrt.runtime.loop_state import LoopState
from asyncrt.values.async_value import AsyncValue, wake
from asyncrt.values.errors import Cancelled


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
    with terms or contextlib.nullcontext():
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

    def items(self, state: LoopState, name: str, flow: Flow) -> Items:
        """It belongs to the request that submitted it, or is its own if that has gone."""
        request = flow.context.get(CURRENT)
        if request is not None and request.host is state and not (request.ended or request.stopped):
            return self._items(flow)
        return function_items(lambda: state, name, partial(self._items, flow), None, flow)

    async def _items(self, flow: Flow) -> Items:
        EFFECTS.set(None)
        request = CURRENT.get()
        close = partial(self._close, request, flow)
        Leftovers.of(request).streams[close] = None
        try:
            operands = [await v if isinstance(v, AsyncValue) else v for v in self._operands]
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
                    pause = pause_before_retry(self._policy, error, failed)
                    if pause is None or attempt.has_yielded or isinstance(error, Cancelled):
                        raise
                failed += 1
                rested = request.scheduler.loop.create_future()
                request.scheduler.clock.call_later(pause, partial(wake, rested))
                await rested
        finally:
            if request.submitted is not None:
                Leftovers.of(request).streams.pop(close, None)
            request.settle(self)

    def _close(self, request: Request, flow: Flow) -> None:
        request.add(self)
        flow.interrupt(Cancelled(f"the call of {request.name!r} that submitted the stream ended"))

    def abandon(self, spare_effects: bool) -> bool:
        return True  # It is closing already.


class _Attempt:
    """A block that has the stream's slot. The wait for it counts towards the first item's."""

    def __init__(self, request: Request, policy: Policy, holder: Steps) -> None:
        self._request = request
        self._state = cast(LoopState, request.host)
        self._policy = policy
        loop = request.scheduler.loop
        self._waiting = Interrupter(loop)
        self._timeout: dict[Any, float] = {}
        self._granted: asyncio.Future[None] = loop.create_future()
        self._released: asyncio.Future[BaseException | None] = loop.create_future()
        step, operands = holder[self._state.cost_threshold], [self._granted, self._released]
        self._holder: Submission[None] = Submission(request.scheduler, step, operands)
        self.has_yielded = False

    async def __aenter__(self) -> None:
        # Its request does not wait for a stream, but closes it when nothing else is left.
        self._holder.join(self._request, waited_for=False)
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
        if not self._released.done():
            self._released.set_result(error if isinstance(error, Exception) else None)
        with contextlib.suppress(Cancelled):  # The loop is shutting down, and cancels every task.
            await self._holder
