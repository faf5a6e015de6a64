"""Finds the request that a submitted call belongs to."""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, cast

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import CURRENT, Request
from asyncrt.runtime.core.scheduler import scheduler_of
from asyncrt.runtime.eager.submission import Submission
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.loop_state import LoopState

Steps = Mapping[int, Step]  # one call of a kernel, by the cost threshold that it is linked for


class _Alone(Request):
    """The request of a call that was submitted outside any other."""

    __slots__ = ()

    def _on_stop(self, failure: Failure) -> None:
        pass


def submit(steps: Steps, operands: list[Any], default: Callable[[], Engine]) -> Submission[Any]:
    submission: Submission[Any]
    request = CURRENT.get(None)
    if request is not None and not (request.stopped or request.ended):
        scheduler = request.scheduler
        if scheduler.is_here() and type(scheduler.running) is not LoopState:
            submission = Submission(scheduler, steps[request.host.cost_threshold], operands)
            submission.join(request)
            return submission
    state = state_for_submitting(default)
    submission = Submission(state.scheduler, step := steps[state.cost_threshold], operands)
    if state.scheduler.running is state:
        state.when_call_has_request(partial(_move_into, submission))
    else:  # A request that has stopped starts nothing, so its kernels' clean-up comes here too.
        alone = _Alone(state, step.label, submission.context)
        state.start_quietly(alone, takes_room=False)
        submission.join(alone)
    return submission


def state_for_submitting(default: Callable[[], Engine]) -> LoopState:
    """Return the state of the runtime at hand. Raises `RuntimeError` where nothing may submit."""
    loop, request = asyncio._get_running_loop(), CURRENT.get(None)
    if loop is None:
        raise RuntimeError(
            "submit needs a running event loop: call it from an `async def`, or call the kernel "
            "itself to run it as a plain function"
        )
    running = scheduler_of(loop).running
    if type(running) is LoopState:
        return running
    if request is not None and request.ended:
        raise RuntimeError(
            f"this task has outlived the call of {request.name!r} that started it, so it cannot "
            "submit to that call; await the task there, or make it independent with "
            "asyncio.create_task(..., context=contextvars.Context())"
        )
    return state_at_hand(default)


def state_at_hand(default: Callable[[], Engine]) -> LoopState:
    """Return the state of the enclosing request's runtime, or else of the default one."""
    request = CURRENT.get(None)
    if request is not None and not request.ended and request.scheduler.is_here():
        return cast(LoopState, request.host)
    return default().state()


def _move_into(submission: Submission[Any], request: Request) -> None:
    submission.context.run(CURRENT.set, request)
    submission.join(request)
