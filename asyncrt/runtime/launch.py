"""Starts a step that does not run inline."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Placement, Step
from asyncrt.runtime.batch_run import BatchRun
from asyncrt.runtime.devices import device_for
from asyncrt.runtime.task_run import TaskRun
from asyncrt.runtime.thread_run import ThreadRun

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


def launch(frame: Frame, step: Step, arguments: list[Any]) -> None:
    request = frame.request
    start: Callable[[Frame, Step, list[Any]], object]
    if step.placement is Placement.TASK or step.compute.policy:
        start = BatchRun if step.only_batched else TaskRun
    else:
        start = device_for(request.lane, step).launch if step.device else ThreadRun
    if request.lane.deterministic:
        request.lane.defer(request, functools.partial(start, frame, step, arguments))
        return
    start(frame, step, arguments)
    if step.yields:
        request.scheduler.end_slice()
