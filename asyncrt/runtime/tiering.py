"""When a plan moves from the interpreter to compiled code."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from typing import Literal

from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.codegen.generate import compile_job
from asyncrt.compiler.codegen.specialiser import HOT_CALLS
from asyncrt.compiler.plan import Plan
from asyncrt.compiler.regions.policy import warming_up
from asyncrt.runtime.core.scheduler import scheduler_of

CompileMode = Literal["auto", "always", "never"]

_VARIABLE = "ASYNCRT_COMPILE"
_COLD_CALLS = 20  # compiling a step costs about as much as interpreting it this many times


def _compile_when_hot(plan: Plan) -> None:
    plan.code.job, plan.code.cold_calls = compile_job(plan), _COLD_CALLS


def _compile_now(plan: Plan) -> None:
    job = compile_job(plan)
    while job.advance():
        pass


# What each mode does with a plan that has just been linked.
TIERINGS: dict[CompileMode, Callable[[Plan], None]] = {
    "auto": _compile_when_hot,
    "always": _compile_now,
    "never": lambda plan: None,
}


def compile_mode(given: str | None) -> CompileMode:
    mode = given if given is not None else os.environ.get(_VARIABLE) or "auto"
    if mode not in tuple(TIERINGS):
        name = _VARIABLE if given is None else "compile"
        raise ValueError(f"{name} must be 'auto', 'always' or 'never', not {mode!r}")
    return mode


async def compile_reachable(plan: Plan) -> None:
    """Compile `plan` and all that it calls, unless their mode is "never"."""
    for each in callees_first([plan]):
        while (job := each.code.job) is not None:
            job.advance()
            await asyncio.sleep(0)


async def call_until_hot(call: Callable[[], Awaitable[object]]) -> None:
    """Make enough calls for every tier. The first of them waits for machine code."""
    scheduler = scheduler_of(asyncio.get_running_loop())
    with warming_up():
        for _ in range(HOT_CALLS + 2):
            await call()
            while scheduler.is_compiling():
                await asyncio.sleep(0)
