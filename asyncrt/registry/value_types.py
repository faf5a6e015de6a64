"""How values of each type enter and leave a program."""

from collections.abc import Callable
from typing import Any, NamedTuple

from asyncrt.registry.kernels import load_dialect
from asyncrt.registry.scalars import scalar_types


class ValueType(NamedTuple):
    """Each function is None where there is nothing to do."""

    # A caller's value to a register's. Raises TypeError or ValueError with the reason.
    accept: Callable[[Any], Any] | None = None
    expose: Callable[[Any], Any] | None = None  # a register's value to a caller's
    code: str | None = None  # the `struct` code whose round trip does what `accept` does


_OPAQUE = ValueType()
_types = {name: ValueType(accept, code=code) for name, accept, code in scalar_types()}


def declare_type(name: str, value_type: ValueType) -> None:
    _types[name] = value_type


def find_type(name: str) -> ValueType:
    if name not in _types and name.startswith("!"):
        load_dialect(name)
    return _types.get(name, _OPAQUE)
