"""Runs an async generator for a reader, in a context of its own, and can end it at any time.

The generator runs in its reader's task, one item at a time, so it is never ahead. But Python would
run it in the reader's context too. Here each of its steps enters the stream's own.
"""

from __future__ import annotations

import asyncio
import contextlib
import sys
import types
from collections.abc import AsyncGenerator, Awaitable, Callable, Generator
from contextvars import Context, copy_context
from typing import Any

from asyncrt.runtime.eager.interrupts import Interrupter

Items = AsyncGenerator[Any, None]


def stream(make: Callable[[Flow], Items]) -> Items:
    """Return the items of `make(flow)`, which starts at the first read, in the context of now."""
    return _read(make, copy_context())


async def _read(make: Callable[[Flow], Items], context: Context) -> Items:
    """If its reader drops this generator, the loop closes it, and it closes the one inside."""
    flow = Flow(make, context)
    reading, run, items = flow.reading, flow.run, flow.items
    advance: Callable[[Items], Awaitable[Any]] = first_step
    try:
        while flow.reason is None:
            try:
                with reading:
                    box = [await run(advance(items))]
            except StopAsyncIteration:
                return
            advance = anext
            try:
                yield box.pop()
            except asyncio.CancelledError:
                # The task that the loop made to close us was cancelled before its first step.
                # Before Python 3.13 it still throws GeneratorExit at its next one, so take that
                # here, where it cuts no clean-up short.
                with contextlib.suppress(GeneratorExit):
                    await asyncio.sleep(0)
                raise
    finally:
        await flow.close()
    raise flow.reason


class Flow:
    __slots__ = ("_closing", "_loop", "context", "items", "reading", "reason")

    def __init__(self, make: Callable[[Flow], Items], context: Context) -> None:
        self.context = context
        self._loop = asyncio.get_running_loop()
        self._closing: asyncio.Task[None] | None = None
        self.reading = Interrupter(self._loop)
        self.reason: BaseException | None = None  # for the next read, once it has been interrupted
        self.items = make(self)

    def interrupt(self, reason: BaseException) -> None:
        """End the stream now, whether or not it is being read."""
        if self.reading.task is not None:
            self.reading.interrupt(reason)
        elif self.reason is None:
            self.reason = reason
            closing = self._close_soon()
            closing.send(None)
            self._closing = asyncio.Task(closing, loop=self._loop, context=Context())

    async def _close_soon(self) -> None:
        # A loop that shuts down may cancel the task before its first step, and the request waits
        # for this stream all the same. So the coroutine enters this block before it has a task.
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.sleep(0)
        await self._close()

    async def _close(self) -> None:
        await self.run(self.items.aclose())

    async def close(self) -> None:
        if self._closing is not None:
            await asyncio.wait([self._closing])
        elif not getattr(self.items, "ag_running", False):  # It is, if its task was destroyed.
            self.reason = GeneratorExit()  # Nothing interrupts its clean-up.
            await self._close()

    @types.coroutine
    def run(self, awaitable: Any) -> Generator[Any, Any, Any]:
        """Await something in the stream's context."""
        resume, value = awaitable.send, None
        while True:
            try:
                waits_for = self.context.run(resume, value)
            except StopIteration as end:
                return end.value
            finally:
                del value
            try:
                resume, value = awaitable.send, (yield waits_for)
            except GeneratorExit:
                raise
            except BaseException as error:
                resume, value = awaitable.throw, error


def first_step(items: Items) -> Awaitable[Any]:
    """As `anext`, for a generator that we will close, and that the loop must not know of.

    A loop that shuts down closes all the generators that it knows of at once, and not in their own
    contexts. A generator makes itself known when it is first asked for an item.
    """
    hooks = sys.get_asyncgen_hooks()
    sys.set_asyncgen_hooks(None, lambda generator: None)
    try:
        return anext(items)
    finally:
        sys.set_asyncgen_hooks(*hooks)
