"""Kernels and functions that are defined in a class."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable
from types import MethodType
from typing import Any, TypeVar

_T = TypeVar("_T")


class _PerInstance(dict[Any, Any]):
    """What is kept in an instance, and left out of its pickles and deep copies."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _PerInstance, ()


def per_instance(member: object, instance: object, make: Callable[[], _T]) -> _T:
    """Return `make()`, made once for this member of this instance."""
    has_dict = isinstance(getattr(instance, "__dict__", None), dict)
    home = vars(instance) if has_dict else vars(member)
    kept = home.get("_asyncrt_methods") or home.setdefault("_asyncrt_methods", _PerInstance())
    if has_dict and any(owner_id != id(instance) for _, owner_id in kept):
        # The instance is a shallow copy, and these are bound to the one that it was copied from.
        kept = home["_asyncrt_methods"] = _PerInstance()
    key = (member, id(instance))
    if key not in kept:
        kept[key] = make()
    made: _T = kept[key]
    return made


def is_defined_in_a_class(function: Callable[..., Any]) -> bool:
    plain = None if inspect.ismethod(function) else inspect.unwrap(function)
    names = plain.__qualname__.split(".") if inspect.isfunction(plain) else []
    return len(names) > 1 and names[-2] != "<locals>"


class KernelMethod:
    """A kernel in a class. It passes for a function in every way, but its `submit` binds too.

    Python's own bound method looks `submit` up on its function, which would lose `self`.
    """

    __slots__ = ("__weakref__", "_call")
    _call: Any

    def __init__(self, call: Any) -> None:
        object.__setattr__(self, "_call", call)

    def __getattribute__(self, name: str) -> Any:
        is_own = name in ("_call", "__get__", "__call__", "__reduce_ex__")
        return object.__getattribute__(self, name) if is_own else getattr(self._call, name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._call, name, value)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        return self._call if instance is None else _BoundKernel(self._call, instance)

    def __reduce_ex__(self, protocol: object) -> Any:
        """Under `staticmethod` its name leads to this very object, and otherwise to the kernel."""
        named: Any = sys.modules.get(self.__module__)
        for name in self._call.__qualname__.split("."):
            named = getattr(named, name, None)
        return self._call.__qualname__ if named is self else (KernelMethod, (self._call,))


class _BoundKernel:
    """It passes for a bound method in the same way."""

    __slots__ = ("__weakref__", "_method")

    def __init__(self, call: Any, instance: object) -> None:
        self._method = MethodType(call, instance)

    def __getattribute__(self, name: str) -> Any:
        method = object.__getattribute__(self, "_method")
        if name == "submit":
            return functools.partial(method.submit, method.__self__)
        return method if name == "_method" else getattr(method, name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._method(*args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return self._method == (other._method if type(other) is _BoundKernel else other)

    def __hash__(self) -> int:
        return hash(self._method)

    def __repr__(self) -> str:
        return repr(self._method)
