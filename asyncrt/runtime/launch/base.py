"""The one way in which a step runs away from its request's inline work.

A *launcher* takes an owner, a step and its operands, and returns a `Launch`. Whatever happens, the
launch later calls `owner.launch_ended` exactly once, on the loop, and never before the launcher or
`withdraw` has returned. An option is a launch too, which owns the launches inside it. Only the
outermost is an activity of the request.

The base class runs the step in a task. Every other kind inherits that, since any kernel may turn
out to return a coroutine.
"""

from __future__ import annotations

import asyncio
from asyncio import Task
from collections.abc import Callable
from contextvars import ContextVar
from types import CoroutineType
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure, caught
from asyncrt.runtime.core.placeholder import Timing
from asyncrt.runtime.core.request import Owner
from asyncrt.values.errors import Cancelled

ATTEMPT: ContextVar[Any] = ContextVar("asyncrt.attempt")  # in a kernel's task, its launch


class _Pause:
    """Suspends a coroutine once."""

    __await__: Any = (None,).__iter__  # several times cheaper than a generator


_PAUSE = _Pause()


class Launch:
    __slots__ = (
        *("owner", "request", "context", "step", "started", "withdrawals"),
        *("scope", "_abandoned", "_task"),
    )
    scope: Any  # of what its task has submitted, and unset until that submits something

    def __init__(self, owner: Owner, step: Step, operands: list[Any] | None = None) -> None:
        """Start a task if `operands` are given. A subclass starts in its own way."""
        self.owner: Owner | None = owner  # None once it has ended
        self.request = owner.request
        self.context = owner.context  # The kernel runs in a copy.
        self.step = step
        self.started: float | None = None  # when the kernel did, if anyone is observing
        self.withdrawals = 0
        self._abandoned = False
        self._task: asyncio.Task[None] | None = None
        if operands is not None:
            self._start_task(step.body, operands)

    def begin(self) -> bool:
        """Return whether the kernel may start now. It is safe on any thread.

        This writes `started` and then reads `withdrawals`, and `abandon` does the opposite. So if
        they race, the kernel either does not start or is seen to have started.
        """
        request = self.request
        self.started = 0.0 if request.observation is None else request.scheduler.now()
        return not (self.withdrawals or request.cancelled)

    def end(self, box: list[Any]) -> None:
        """Report the outcome in `box`.

        The request runs on from inside this call, and an error's traceback may keep the frames
        above it. So an outcome is never in their locals, only in a list that its receiver empties.
        """
        if type(box[0]) is CoroutineType and self.step.user is not None:
            self.await_returned(box.pop())
            return
        owner: Any = self.owner
        self.owner = self._task = None
        owner.launch_ended(self, box)

    def end_soon(self, failure: Failure | None = None) -> None:
        """End in the next turn without having run: by default, as cancelled."""
        self.request.scheduler.call_soon(self.end, [failure or Failure(Cancelled())])

    def refuse(self, error: BaseException) -> None:
        """End in the next turn, with an error that is not the kernel's own."""
        self.end_soon(Failure(error).blame(self.step))

    def timing(self) -> Timing | None:
        """Return how the kernel ran, if it did. It has just ended."""
        return None if self.started is None else (self.started, self.request.scheduler.now(), "")

    # Stopping.

    def abandon(self, spare_effects: bool) -> bool:
        """Leave the outcome to the request, and `give_up`."""
        if self.owner is None:
            return False
        self.owner = self.request
        return self.give_up(spare_effects)

    def give_up(self, spare_effects: bool) -> bool:
        """Withdraw, unless this is a started effect that is spared. Return whether to wait."""
        if self._abandoned or (spare_effects and self.in_effect()):
            return True
        self._abandoned = True
        return self.withdraw() or (spare_effects and self.in_effect())

    def in_effect(self) -> bool:
        return self.step.effect and self.started is not None

    def withdraw(self) -> bool:
        """Stop as soon as can be. Return whether its end is worth waiting for, as a task's is."""
        self.withdrawals += 1
        if self._task is None:
            return self._withdraw()
        self._task.cancel()
        return True

    def _withdraw(self) -> bool:
        """As `withdraw`, for a launch that is not in a task of its own."""
        return False

    # Tasks.

    def await_returned(self, coroutine: Any) -> Launch:
        """Await what a kernel has returned, and take its result for the kernel's."""
        self.started = self.started or 0.0
        self._start_task(_Returned(coroutine), [])
        return self

    def _start_task(self, body: Callable[..., Any], operands: list[Any]) -> None:
        main = self._run_task(body, operands)
        # A task that is cancelled before its first step throws into the start of its coroutine. So
        # that no cancellation goes unheard, this one has already entered its `try`.
        main.send(None)
        # Not `create_task`: an eager task factory would start the kernel inside other inline work.
        loop = self.request.scheduler.loop
        self._task = Task(main, loop=loop, name=self.step.label, context=self.context.copy())

    async def _run_task(self, body: Callable[..., Any], operands: list[Any]) -> None:
        """The request runs on from inside the task, a turn sooner than from a done callback."""
        try:
            await _PAUSE
            ATTEMPT.set(self)
            box = [await body(*operands) if self.begin() else Failure(Cancelled())]
        except BaseException as error:
            if not self._takes(error):
                raise
            if hasattr(self, "scope"):
                self.scope.fail(error)
            box = [self.request.blame(caught(error), self.step)]
        del body, operands
        self.end(box)

    def _takes(self, error: BaseException) -> bool:
        """Return whether an exception in the task is the kernel's outcome."""
        task = asyncio.current_task(self.request.scheduler.loop)
        if task is None or task is not self._task:
            return False  # Its loop has gone, and Python is closing the coroutine.
        if isinstance(error, KeyboardInterrupt | SystemExit):
            self.request.cancel()
            self.end_soon()
            return False
        if isinstance(error, asyncio.CancelledError) and task.cancelling() > self.withdrawals:
            self.request.cancel()  # It comes from outside, as at shutdown: nothing may recover.
        return True


class _Returned:
    """A body that gives a kernel's coroutine, and closes that quietly if it never runs."""

    def __init__(self, coroutine: Any) -> None:
        self._coroutine = coroutine

    def __call__(self) -> Any:
        return self._coroutine

    def __del__(self) -> None:
        if not self._coroutine.cr_suspended:
            self._coroutine.close()


InnerLauncher = Callable[[Owner, Step, list[Any]], Launch]
