"""One call of an `async def` function, whose body runs in its caller's task."""

from __future__ import annotations

import contextlib
import sys
from asyncio import CancelledError, Future
from collections.abc import Awaitable, Callable, Sequence
from contextvars import Token, copy_context
from typing import Any

from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import CURRENT, Request
from asyncrt.runtime.core.terms import TERMS
from asyncrt.runtime.eager.interrupts import Interrupt, Interrupter
from asyncrt.runtime.eager.submission import Submission
from asyncrt.runtime.loop_state import LoopState
from asyncrt.values.async_value import wake

_NONE: frozenset[object] = frozenset()


class Body(Request):
    """A request around a block of plain code. The block counts as one of its activities.

    Any other request starts nothing once it has stopped. This one must, since a `finally` may
    submit clean-up. So stopping it withdraws what is pending and interrupts the block, and it
    never counts as `stopped`.
    """

    __slots__ = ("_clean_up", "_failure", "_interrupt", "_terms", "_tokens", "_waiter", "ambient")
    host: LoopState

    def __init__(self, host: LoopState, name: str, interrupt: Interrupt) -> None:
        Request.__init__(self, host, name, copy_context())
        self._interrupt: Interrupt | None = interrupt  # None once the block has ended
        self.ambient = sys.exception()  # the caller's own, if it is handling one
        self._clean_up = _NONE
        self._failure: Failure | None = None
        self._waiter: Future[None] | None = None
        self._tokens: list[Token[Any]] = []
        terms = self.context.get(TERMS)
        self._terms = terms if terms is not None and terms.home is self.scheduler else None
        self._pending[self] = None

    async def begin(self) -> None:
        """Wait for admission. Unless this raises, `end` or `drop` must follow."""
        if self._terms is not None:
            self._terms.on_expiry[self] = self._withdraw_all_but_clean_up
        if self.host.admit_unobserved(self):
            self._tokens.append(CURRENT.set(self))
            return
        admitted: Future[None] = Future(loop=self.scheduler.loop)
        self.push((_wake, admitted, None))
        try:
            self.host.admit(self)
        except BaseException:
            self._let_go()
            raise
        try:
            await admitted
        except BaseException as error:
            self.discard()
            await self.end(error)
            raise
        # Observers may have set variables in the request's context, for its kernels to see.
        here = copy_context()
        changed = [item for item in self.context.items() if here.get(item[0], here) is not item[1]]
        self._tokens += [variable.set(value) for variable, value in changed]

    async def end(self, error: BaseException | None = None) -> None:
        """Hear that the block has returned or raised, and wait for what it has submitted."""
        self._interrupt = None
        for token in self._tokens:
            token.var.reset(token)
        if error is not None:
            self._end_with(error)
        self.settle(self)
        cancellation = None
        # A caller that is cancelled here does not wait for clean-up, which goes on without it.
        while not self.ended and (cancellation is None or self._pending.keys() - self._clean_up):
            self._waiter = Future(loop=self.scheduler.loop)
            try:
                await self._waiter
            except CancelledError as caught:
                cancellation = caught
                self._end_with(caught)
        failure, self._failure, self._tokens = self._failure, None, []
        try:
            if cancellation is not None:
                raise cancellation
            if failure is not None and error is None:
                failure.received = True
                raise failure.noted(failure.error)
        finally:
            del failure, cancellation

    def drop(self) -> None:
        """End the block of a coroutine that Python is closing, which may be on any thread."""
        self._interrupt = None
        for token in self._tokens:
            with contextlib.suppress(ValueError):  # It is not in its own context either.
                token.var.reset(token)
        self.scheduler.post(self.cancel)
        self.scheduler.post(lambda: self.settle(self))

    def _end_with(self, error: BaseException) -> None:
        if self.error is None:
            self.error = error if isinstance(error, Exception) else self._why_cancelled()
        self._withdraw_all_but_clean_up(error)

    def _withdraw_all_but_clean_up(self, error: BaseException | None = None) -> None:
        """With no error, it is the deadline that has passed."""
        submitted = [each for each in self._pending if isinstance(each, Submission)]
        self._clean_up |= {each for each in submitted if each.is_clean_up(error)}
        others = [activity for activity in self._pending if activity not in self._clean_up]
        spares = error is not None and not isinstance(error, CancelledError)
        self._abandon_latest_first(others, spare_effects=spares)

    def stop(self, failure: Failure, *, spare_effects: bool = False) -> None:
        if self.ended:
            return
        if self.error is None:
            self.error, self._failure = failure.error, failure
        if self._interrupt is not None:
            self._interrupt(failure.error)
        self._abandon_latest_first(list(self._pending), spare_effects=False)

    def _abandon_latest_first(self, activities: list[Any], *, spare_effects: bool) -> None:
        """The other way round, withdrawing one effect would let the next one start."""
        self._abandon(activities[::-1], spare_effects)
        self._end_if_idle()

    def abandon(self, spare_effects: bool) -> bool:
        return True

    def _let_go(self) -> None:
        self._pending.clear()
        self.ambient, self._clean_up = None, _NONE
        if self._terms is not None:
            self._terms.on_expiry.pop(self, None)

    def _on_end(self) -> None:
        self._let_go()
        if self._waiter is not None:
            wake(self._waiter)


def _wake(waiter: Future[None], _: None) -> None:
    wake(waiter)


async def call_body(
    find_state: Callable[[], LoopState],
    name: str,
    python: Callable[..., Awaitable[Any]],
    args: Sequence[Any],
    kwargs: dict[str, Any],
) -> Any:
    state = find_state()
    with Interrupter(state.scheduler.loop) as interrupter:
        body = Body(state, name, interrupter.interrupt)
        await body.begin()
        try:
            result = await python(*args, **kwargs)
        except GeneratorExit:  # Nothing may be awaited now.
            body.drop()
            raise
        except BaseException as error:
            await body.end(error)
            raise
        await body.end()
    return result
