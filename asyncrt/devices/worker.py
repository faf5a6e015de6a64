"""What runs on a worker of any device."""

from __future__ import annotations

import asyncio
import functools
import os
import pickle
import threading
from collections.abc import Callable, Coroutine, Sequence
from contextvars import Context
from time import perf_counter, time
from types import CoroutineType
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.compiler.recipes import Recipe
from asyncrt.devices.errors import Dumps, Raised
from asyncrt.runtime.core.terms import TERMS, History, Terms

_CACHED_BODIES = 1024

# The position of an operand that is still to be made, which earlier stage makes it, and its
# position among that stage's values.
Link = tuple[int, int, int]
# One call of one kernel, and its deadline by the wall clock, which other processes share. It is a
# plain tuple, as that pickles several times faster than a class.
Stage = tuple[Recipe | bytes, list[Any], Sequence[Link], float | None]
# The seconds that each stage took, and the values or the error of the last one.
Report = tuple[list[float], list[Any] | Raised]


def deadline_in(context: Context) -> float | None:
    left = context[TERMS].remaining() if TERMS in context else None
    return None if left is None else time() + left


def pack(
    step: Step, operands: list[Any], links: Sequence[Link], deadline: float | None, dumps: Dumps
) -> bytes:
    """Pickle a stage.

    An engine only ever sees bytes. What it cannot unpickle would break it for every request,
    whereas here that fails one call.
    """
    pickles = step.shipping.pickles
    if dumps not in pickles:
        pickles[dumps] = dumps(step.shipping.recipe)
    return dumps((pickles[dumps], operands, links, deadline))


def as_outcome(values: list[Any]) -> Any:
    """Return what the body did."""
    return values[0] if len(values) == 1 else values


def run_stage(stage: Stage | bytes, sources: Sequence[Sequence[Any]], context: Context) -> Any:
    """Return the list of the kernel's values."""
    recipe, operands, links, deadline = pickle.loads(stage) if isinstance(stage, bytes) else stage
    body, own_context, count = _bound(recipe)
    for position, source, index in links:
        operands[position] = sources[source][index]
    context = (context if own_context is None else own_context).copy()
    if deadline is not None and TERMS not in context:
        context.run(TERMS.set, Terms(deadline, 0, time, History(), None))
    try:
        outcome = context.run(body, *operands)
        while type(outcome) is CoroutineType:
            outcome = context.run(_loop.run, outcome)
    finally:
        operands.clear()
    return [outcome] if count == 1 else list(outcome) if count else []


@functools.lru_cache(_CACHED_BODIES)
def _bound(source: Recipe | bytes) -> tuple[Callable[..., Any], Context | None, int]:
    recipe: Recipe = pickle.loads(source) if isinstance(source, bytes) else source
    body, context = recipe.bind({})
    return body, context, recipe.count


class Caller:
    """What a worker knows of the request. In another process that is nothing."""

    def __init__(self, context: Context | None = None) -> None:
        self.context = Context() if context is None else context
        self.waiting = True

    def __reduce__(self) -> tuple[Any, ...]:
        return Caller, ()


def run_stages(stages: Sequence[Stage | bytes], caller: Caller) -> Report:
    """Run kernels of which each continues the one before, up to the first that fails."""
    seconds: list[float] = []
    values: list[Any] = []
    for stage in stages:
        if not caller.waiting:
            break
        started = perf_counter()
        try:
            values = run_stage(stage, (values,), caller.context)
        except BaseException as error:
            values = []
            return [*seconds, perf_counter() - started], raised(error)
        seconds.append(perf_counter() - started)
    return seconds, values


def run_packed(*stages: bytes) -> tuple[list[float], bytes]:
    """As `run_stages`, with the outcome pickled."""
    seconds, outcome = run_stages(stages, _NOBODY)
    try:
        return seconds, dumps(outcome)
    except Exception as error:
        return seconds, dumps(raised(error))


def dumps(value: Any) -> bytes:
    return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)


def raised(error: BaseException, pickler: Dumps = dumps) -> Raised:
    """Wrap `error`, less the entries of its traceback that are this module's and its caller's."""
    entry = error.__traceback__ and error.__traceback__.tb_next
    while entry is not None and entry.tb_frame.f_globals is globals():
        entry = entry.tb_next
    return Raised(error.with_traceback(entry), pickler)


class _Loop:
    """The event loop of a worker process, on which all its async kernels and replicas run.

    It lasts as long as the process, so kernels can keep connections open between calls.
    """

    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._lock = threading.Lock()
        self._loop: asyncio.AbstractEventLoop | None = None

    def run(self, coroutine: Coroutine[Any, Any, Any]) -> Any:
        with self._lock:
            if self._loop is None:
                self._loop = asyncio.new_event_loop()
                name = "asyncrt-device-loop"
                threading.Thread(target=self._loop.run_forever, name=name, daemon=True).start()
        errors: list[BaseException] = []
        main = _shielded(coroutine, errors)
        outcome = asyncio.run_coroutine_threadsafe(main, self._loop).result()
        if errors:
            raise errors.pop()
        return outcome


async def _shielded(coroutine: Coroutine[Any, Any, Any], errors: list[BaseException]) -> Any:
    try:
        return await coroutine
    except BaseException as error:  # `SystemExit` would stop the loop for good.
        errors.append(error)


_NOBODY = Caller()
_loop = _Loop()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loop.reset)
