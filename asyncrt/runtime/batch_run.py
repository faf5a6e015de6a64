"""Adds one step's call to a batch. With no timeout to watch, it needs no task of its own."""

from __future__ import annotations

from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.batching import Entry
from asyncrt.runtime.failures import Failure
from asyncrt.runtime.policy import batcher_for
from asyncrt.runtime.segments import carry_on

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


class BatchRun:
    __slots__ = ("_entry", "_frame", "started", "step")

    def __init__(self, frame: Frame, step: Step, arguments: list[Any]) -> None:
        self._frame: Frame | None = frame  # None once the request no longer wants the result
        self.step = step
        self.started = perf_counter()
        frame.request.pending[self] = None
        self._entry: Entry = batcher_for(frame.request.lane, step).add(arguments, 1, self)

    def set_result(self, value: Any) -> None:
        self._end([value])

    def set_exception(self, error: BaseException) -> None:
        failure = Failure(error)
        failure.blame(self.step)
        if self._frame is not None:
            # Not from inside the batcher's `except`, where later errors would be chained to this.
            self._frame.request.scheduler.loop.call_soon(self._end, [failure])

    def _end(self, box: list[Any]) -> None:
        frame = self._frame
        self.abandon(False)
        if frame is not None:
            carry_on(frame, self, box)

    def abandon(self, spare_effects: bool) -> bool:
        self._frame = None
        self._entry.withdraw()
        return False
