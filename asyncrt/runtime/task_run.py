"""Runs one step in an asyncio task of its own, in a copy of the request's context."""

from __future__ import annotations

import asyncio
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.failures import caught
from asyncrt.runtime.policy import call_guarded
from asyncrt.runtime.segments import carry_on

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


class TaskRun:
    """It carries the request on from inside the task, a turn sooner than a done callback could."""

    __slots__ = ("_arguments", "_frame", "_request", "_task", "past_limits", "started", "step")

    def __init__(self, frame: Frame, step: Step, arguments: list[Any]) -> None:
        self._request = request = frame.request
        self._frame: Frame | None = frame  # None once the request no longer wants the result
        self.step = step
        self._arguments = arguments
        self.started = 0.0
        self.past_limits = not step.guarded  # It no longer waits for its first slot.
        request.pending[self] = None
        # Not `create_task`: an eager task factory would start the kernel inside other inline work.
        self._task: asyncio.Task[None] | None = asyncio.Task(
            self._main(), loop=request.scheduler.loop
        )

    @property
    def abandoned(self) -> bool:
        return self._frame is None

    async def _main(self) -> None:
        waiter = self._request.waiter
        if waiter is not None and waiter.cancelled():  # The caller has yet to hear of it.
            self._request.cancel()
            return
        self.started = perf_counter()
        step = self.step
        # The request carries on below this frame, and an error's traceback may keep the frame. So
        # the outcome is in no local, only in a box that its receiver empties.
        try:
            if step.guarded:
                box = [await call_guarded(self._request.lane, self, self._arguments)]
            else:
                box = [await step.body(*self._arguments)]
        except (KeyboardInterrupt, SystemExit):
            self._request.cancel()
            raise
        except GeneratorExit:
            raise
        except BaseException as error:
            box = [caught(error)]
            box[0].blame(step)
        self._arguments.clear()
        frame = self._frame
        if frame is not None:
            self._task = self._frame = None
            carry_on(frame, self, box)
        del frame, box

    def abandon(self, spare_effects: bool) -> bool:
        spared = spare_effects and self.step.effect and self.started and self.past_limits
        if self._frame is not None and self._task is not None and not spared:
            self._frame = None
            self._task.cancel()
            # A task that is cancelled before its first step never runs `_main`.
            self._task.add_done_callback(self._reap)
        return True

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._task = None
        self._request.settle(self)
