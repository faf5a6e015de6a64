"""Finds a stand-in inside a constant, where it would reach a kernel or a caller."""

import gc
import sys
from collections.abc import Container, Iterable, Iterator
from types import CodeType, FrameType, FunctionType, ModuleType
from typing import Any, NoReturn

from asyncrt.frontend.checks.findings import TraceError
from asyncrt.frontend.traced import Traced
from asyncrt.ir import FileLocation

# All of a program can be reached through these, and none of it is part of the constant.
_NOT_DATA = (ModuleType, type, FrameType, CodeType)


def reachable(root: Any, seen: set[int], closed: Container[int] = ()) -> Iterator[Any]:
    """Yield what `root` holds at any depth, but for what is in `seen` or inside what is `closed`.

    Both hold ids, and `seen` grows, so that several searches together visit an object only once.
    """
    stack = [root]
    while stack:
        thing = stack.pop()
        if id(thing) not in seen:
            seen.add(id(thing))
            yield thing
            if id(thing) not in closed:
                stack += _contents(thing)


def reaches_traced(root: Any) -> bool:
    return Traced in map(type, reachable(root, set()))


def _contents(thing: Any) -> Iterable[Any]:
    kind = type(thing)
    if kind is Traced or issubclass(kind, _NOT_DATA):
        return ()
    if kind is FunctionType:  # Its globals are left out, as a module is.
        return thing.__closure__, thing.__defaults__, thing.__kwdefaults__
    numpy = sys.modules.get("numpy")
    if numpy is not None and kind is numpy.ndarray and thing.dtype == object:
        return list(thing.flat)  # The collector does not see into arrays.
    return gc.get_referents(thing)


class Unusable:
    """Takes the place of a coroutine or a generator that would have run on stand-ins."""

    def __init__(self, message: str, place: FileLocation | None) -> None:
        self._message = message
        self._place = place

    def _refuse(self, *args: Any) -> NoReturn:
        raise TraceError(self._message, self._place)

    __await__ = __iter__ = __next__ = __aiter__ = __anext__ = send = _refuse

    def close(self) -> None:
        """Do nothing, as a coroutine that has not started would."""
