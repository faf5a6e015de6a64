"""Runs a frame on its plan's compiled segments (see `compiler.wiring`), until the first surprise.

While `frame.waits` is set, a task's result goes straight into the segment that follows it. On an
error, or a kernel that must leave the loop, the interpreter takes the segments still to come.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.runtime.failures import Failure
from asyncrt.runtime.handover import hand_over

if TYPE_CHECKING:
    from asyncrt.runtime.batch_run import BatchRun
    from asyncrt.runtime.frame import Frame
    from asyncrt.runtime.task_run import TaskRun


def run_segment(frame: Frame, segment: Callable[..., None], *arguments: Any) -> None:
    """Run a segment from outside the request's work, once the scheduler has allowed it."""
    request = frame.request
    scheduler = request.scheduler
    scheduler.busy = request.scheduled = True
    try:
        failure = request.context.run(scheduler.invoke, (segment, (scheduler, frame, *arguments)))
    finally:
        scheduler.busy = request.scheduled = False
    if failure is not None:
        request.work.append((hand_over, frame, failure))
    if request.work:
        scheduler.submit(request)
    elif not request.pending:
        request.end_if_idle()


def carry_on(frame: Frame, run: TaskRun | BatchRun, box: list[Any]) -> None:
    """Settle `run` with the outcome in `box`, and empty that."""
    request, wiring = frame.request, frame.plan.wiring
    if wiring and frame.waits and type(box[0]) is not Failure and request.may_run():
        del request.pending[run]
        run_segment(frame, wiring.arrivals[run.step], box)
    else:
        request.settle(run, (_carry_on_in_turn, frame, (run, box)))


def _carry_on_in_turn(frame: Frame, ended: tuple[TaskRun | BatchRun, list[Any]]) -> None:
    (run, box), wiring = ended, frame.plan.wiring
    if wiring and frame.waits and type(box[0]) is not Failure:
        scheduler = frame.request.scheduler
        failure = scheduler.invoke((wiring.arrivals[run.step], (scheduler, frame, box)))
        if failure is not None:
            hand_over(frame, failure)
    else:
        unwire(frame)
        frame.finish(run.step, box.pop(), (run.started, perf_counter(), ""))


def unwire(frame: Frame) -> None:
    """Interpret the segments that have not started."""
    waits, frame.waits = frame.waits, None
    if waits and frame.plan.wiring:
        segments = itertools.compress(frame.plan.wiring.steps, waits)
        frame.request.work.append((frame.walk, itertools.chain.from_iterable(segments), None))
