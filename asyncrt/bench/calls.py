"""Calls of a Python target: the inputs are taken in turn, and each request gets its own copy.

Only plain data is copied. Any other object, such as a client or a lock, is there to be shared.
"""

import contextlib
import copy
import functools
import itertools
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt.frontend.signatures import signature_of
from asyncrt.runtime.function import LoadedFunction

_CONTAINERS = frozenset([list, dict, set, tuple, bytearray, np.ndarray])


class Arguments(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Calls:
    """A `Target` that calls `function` on each of `inputs` in turn, and then starts again."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Arguments]) -> None:
        # A model's ops never write to their inputs, and its tensors can be large.
        copies = not is_model(function) and any(
            type(value) in _CONTAINERS
            for args, kwargs in inputs
            for value in (*args, *kwargs.values())
        )
        calls = [functools.partial(function, *args, **kwargs) for args, kwargs in inputs]
        self._turns = (
            map(_with_copies, itertools.cycle(calls)) if copies else itertools.cycle(calls)
        )
        self.first = inputs[0]
        self._ready: deque[Callable[[], Any]] = deque()
        self.prepare()

    def __call__(self) -> Any:
        return (self._ready.popleft() if self._ready else next(self._turns))()

    def prepare(self) -> None:
        """Copy a later request's inputs now, between requests, so that it is not timed."""
        self._ready.append(next(self._turns))


def is_model(function: object) -> bool:
    return isinstance(function, LoadedFunction) and all(
        parameter.dtype is not None for parameter in function._convention.parameters
    )


def _with_copies(call: "functools.partial[Any]") -> "functools.partial[Any]":
    args, kwargs = _copy((call.args, call.keywords), {})
    return functools.partial(call.func, *args, **kwargs)


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """Copy plain data deeply. `copies` keeps two references to one container the same."""
    kind = type(value)
    if kind not in _CONTAINERS:
        return value
    if kind is tuple:
        return tuple([_copy(item, copies) for item in value])
    if id(value) not in copies:
        made = copies[id(value)] = copy.copy(value)
        if kind in (list, dict):
            items = value.values() if kind is dict else value
            if not _CONTAINERS.isdisjoint(map(type, items)):
                for key, item in value.items() if kind is dict else enumerate(value):
                    made[key] = _copy(item, copies)
    return copies[id(value)]


def binder(function: Callable[..., Any], fixed: Arguments) -> Callable[[Any], Arguments]:
    """Return what adds one item of a list of inputs to the `fixed` arguments of `function`.

    An object whose keys are the function's parameters gives keywords. Anything else is one argument
    or, if the function needs more than one, a list of them. It raises `TypeError` if none fits.
    """
    names, check = _parameters(function)

    def bind(item: Any) -> Arguments:
        whole = spread = Arguments([*fixed.args, item], fixed.kwargs)
        if isinstance(item, list | tuple):
            spread = Arguments([*fixed.args, *item], fixed.kwargs)
        elif isinstance(item, dict):
            spread = Arguments(fixed.args, {**fixed.kwargs, **item})
        is_named = isinstance(item, dict) and item.keys() <= names
        for reading in (spread, whole) if is_named else (whole, spread):
            with contextlib.suppress(TypeError):
                check(*reading.args, **reading.kwargs)
                return reading
        check(*spread.args, **spread.kwargs)  # Of the two refusals, this one says more.
        return spread

    return bind


def _parameters(function: Callable[..., Any]) -> tuple[set[str], Callable[..., object]]:
    """Return the names of the parameters, and what raises `TypeError` if arguments do not fit."""
    if isinstance(function, LoadedFunction):
        convention = function._convention
        names = {parameter.name for parameter in convention.parameters}
        return names, lambda *args, **kwargs: convention.bind(args, kwargs)
    try:
        signature = signature_of(function)
    except ValueError:  # It is written in C.
        return set(), lambda *args, **kwargs: None
    return set(signature.parameters), signature.bind
