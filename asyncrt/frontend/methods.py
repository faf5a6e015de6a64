"""Kernels and functions that are defined in a class."""

from __future__ import annotations

import functools
import inspect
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
    """A kernel in a class. It binds as a function does, and its `submit` binds too.

    A bound method looks its attributes up on its function, which would lose `self`. So the
    function of each bound method is a copy of this object whose `submit` has the instance.
    """

    __wrapped__: Callable[..., Any]
    submit: Callable[..., Any]

    def __init__(self, call: Callable[..., Any]) -> None:
        functools.update_wrapper(self, call)
        self.submit = call.submit  # type: ignore[attr-defined]

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.__wrapped__(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Callable[..., Any]:
        if instance is None:
            return self.__wrapped__
        function = object.__new__(KernelMethod)
        vars(function).update(vars(self), submit=functools.partial(self.submit, instance))
        return MethodType(function, instance)

    def __getattr__(self, name: str) -> Any:
        """It has a function's other attributes, such as `__code__`, for those who inspect it."""
        return getattr(object.__getattribute__(self, "__wrapped__"), name)

    def __eq__(self, other: object) -> bool:
        same = other.__wrapped__ if isinstance(other, KernelMethod) else other
        return same is self.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return KernelMethod, (self.__wrapped__,)
