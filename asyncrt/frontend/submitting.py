"""`kernel.submit`, outside a trace."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

from asyncrt.compiler.one_call import link_call
from asyncrt.compiler.plan import Step
from asyncrt.frontend.declaration import Declaration
from asyncrt.frontend.override import OPEN, overridden
from asyncrt.frontend.runtime import default_engine
from asyncrt.frontend.traced import refuse_leaks
from asyncrt.registry import Policy
from asyncrt.runtime.eager.flow import stream
from asyncrt.runtime.eager.streams import KernelStream, hold
from asyncrt.runtime.eager.submit import state_for_submitting, submit
from asyncrt.values.async_value import AsyncValue

_MAX_CACHED = 64  # sets of attributes, for one kernel
_SCALARS = (bool, int, float, str, bytes, type(None))


class _Steps(dict[int, Step]):
    """One way of calling a kernel, linked for each cost threshold when that is first needed."""

    def __init__(self, declaration: Declaration, operands: int, attributes: dict[str, Any]) -> None:
        results = 1 if declaration.options.results is None else declaration.options.results
        self._link = partial(
            link_call, declaration.kernel, operands, results, attributes, declaration.location
        )

    def __missing__(self, threshold: int) -> Step:
        return self.setdefault(threshold, self._link(threshold))


def submit_call(declaration: Declaration, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if OPEN:
        declaration = overridden(declaration)
    refuse_leaks(*args)
    steps = None if kwargs else declaration.submitted.get(len(args))
    if steps is None:
        count, (args, attributes) = len(args), _bind(declaration, args, kwargs)
        if declaration.is_stream:
            return _submit_stream(declaration, args, attributes)
        steps = _steps_for(declaration, len(args), attributes)
        if not kwargs and len(args) == count:
            declaration.submitted[count] = steps
    return submit(steps, list(args), default_engine)


def _bind(
    declaration: Declaration, args: Sequence[Any], kwargs: dict[str, Any]
) -> tuple[Sequence[Any], dict[str, Any]]:
    refuse_leaks(*kwargs.values())
    operands, attributes = declaration.split(args, kwargs)
    for name, value in attributes.items():
        if isinstance(value, AsyncValue):
            raise TypeError(
                f"{name!r} of {declaration.label}() is keyword-only, so it is an attribute and is "
                "not waited for; await the value first, or make the parameter positional"
            )
    return operands, attributes


def _steps_for(declaration: Declaration, operands: int, attributes: dict[str, Any]) -> _Steps:
    if not all(type(value) in _SCALARS for value in attributes.values()):
        return _Steps(declaration, operands, attributes)
    key = (operands, *[(name, repr(value)) for name, value in attributes.items()])
    if (steps := declaration.submitted.get(key)) is None:
        if len(declaration.submitted) >= _MAX_CACHED:
            declaration.submitted.clear()
        steps = declaration.submitted[key] = _Steps(declaration, operands, attributes)
    return steps


def _submit_stream(
    declaration: Declaration, operands: Sequence[Any], attributes: dict[str, Any]
) -> Any:
    state = state_for_submitting(default_engine)
    if (holder := declaration.submitted.get(hold)) is None:
        holder = declaration.submitted[hold] = _Steps(declaration.slot_holder(hold), 2, {})
    function, policy = partial(declaration.function, **attributes), declaration.options.policy
    call = KernelStream(function, operands, policy or Policy(), holder)
    return stream(partial(call.items, state, declaration.label))
