"""Runs one step in an asyncio task of its own, in a copy of the request's context."""

from __future__ import annotations

import asyncio
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Placement, Step
from asyncrt.runtime.failures import Failure, caught
from asyncrt.runtime.policy import call_guarded

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


class TaskRun:
    """It carries the request on from inside the task, a turn sooner than a done callback could."""

    __slots__ = ("_arguments", "_frame", "_outcome", "_request", "_started", "_step", "_task")

    def __init__(self, frame: Frame, step: Step, arguments: list[Any]) -> None:
        self._request = request = frame.request
        self._frame: Frame | None = frame  # None once the request no longer wants the result
        self._step = step
        self._arguments = arguments
        self._outcome: Any = None
        self._started = 0.0
        request.pending[self] = None
        # Not `create_task`: an eager task factory would start the kernel inside other inline work.
        self._task: asyncio.Task[None] | None = asyncio.Task(
            self._main(), loop=request.scheduler.loop
        )

    async def _main(self) -> None:
        # An error's traceback may keep this frame, so nothing but `self` is held in a local.
        self._started = perf_counter()
        try:
            self._outcome = await self._call()
        except (KeyboardInterrupt, SystemExit):
            self._request.cancel()
            raise
        except GeneratorExit:
            raise
        except BaseException as error:
            self._outcome = caught(error)
        self._complete()

    def _call(self) -> Any:
        step, arguments = self._step, self._arguments
        self._arguments = []
        if step.placement is Placement.TASK and step.compute.policy is None:
            return step.body(*arguments)
        return call_guarded(self._request.lane, step, arguments)

    def _complete(self) -> None:
        # The request carries on below this call, so the outcome travels in a box that it empties.
        frame, box = self._frame, [self._outcome]
        self._frame = self._outcome = None
        if type(box[0]) is Failure:
            box[0].blame(self._step)
        if frame is not None:
            self._task = None
            self._request.settle(self, (self._finish, frame, box))

    def _finish(self, frame: Frame, box: list[Any]) -> None:
        frame.finish(self._step, box.pop(), (self._started, perf_counter(), ""))

    def abandon(self, spare_effects: bool) -> bool:
        spared = spare_effects and self._step.effect and self._started
        if self._frame is not None and self._task is not None and not spared:
            self._frame = None
            self._arguments = []
            self._task.cancel()
            # A task that is cancelled before its first step never runs `_main`.
            self._task.add_done_callback(self._reap)
        return True

    def _reap(self, task: asyncio.Task[None]) -> None:
        self._task = None
        self._request.settle(self)


def inside_kernel() -> bool:
    """Whether the running task is an async kernel's."""
    task = asyncio.current_task()
    return task is not None and getattr(task.get_coro(), "cr_code", None) is TaskRun._main.__code__
