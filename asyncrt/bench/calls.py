"""Calls of a Python target: the inputs are taken in turn, and each request gets its own copy.

Only data is copied: containers, arrays and records such as dataclasses. Any other object, such as a
client or a lock, is there to be shared.
"""

import contextlib
import copy
import dataclasses
import functools
import itertools
from collections import Counter, OrderedDict, defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from asyncrt.frontend.signatures import signature_of
from asyncrt.runtime.function import LoadedFunction

_ATOMS = frozenset([str, bytes, int, float, bool, type(None)])  # told at once, as most are
_MAPPINGS = (dict, OrderedDict, defaultdict, Counter)
_CONTAINERS = frozenset([*_MAPPINGS, list, deque, set, tuple, bytearray, np.ndarray])


class Arguments(NamedTuple):
    args: Sequence[Any]
    kwargs: Mapping[str, Any]


class Calls:
    """A `Target` that calls `function` on each of `inputs` in turn, and then starts again."""

    def __init__(self, function: Callable[..., Any], inputs: Sequence[Arguments]) -> None:
        # A model's ops never write to their inputs, and its tensors can be large.
        copies = not is_model(function) and any(
            _is_data(type(value)) for args, kwargs in inputs for value in (*args, *kwargs.values())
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


def _is_data(kind: type) -> bool:
    if kind in _CONTAINERS or kind in _ATOMS:
        return kind in _CONTAINERS
    is_named_tuple = issubclass(kind, tuple) and hasattr(kind, "_make")
    return is_named_tuple or kind is SimpleNamespace or dataclasses.is_dataclass(kind)


def _copy(value: Any, copies: dict[int, Any]) -> Any:
    """Copy data deeply. `copies` keeps two references to one container the same."""
    kind: Any = type(value)
    if not _is_data(kind):
        return value
    if isinstance(value, tuple):
        return getattr(kind, "_make", tuple)([_copy(item, copies) for item in value])
    if id(value) not in copies:
        made = copies[id(value)] = copy.copy(value)
        if kind in _MAPPINGS or kind in (list, deque):
            items = value.values() if kind in _MAPPINGS else value
            if any(map(_is_data, set(map(type, items)))):
                for key, item in value.items() if kind in _MAPPINGS else enumerate(value):
                    made[key] = _copy(item, copies)
        elif kind not in _CONTAINERS:
            for name in _fields(value):
                if _is_data(type(item := getattr(value, name, None))):
                    object.__setattr__(made, name, _copy(item, copies))  # It may be frozen.
    return copies[id(value)]


def _fields(record: Any) -> list[str]:
    if isinstance(record, SimpleNamespace):
        return list(vars(record))
    return [field.name for field in dataclasses.fields(record)]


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
