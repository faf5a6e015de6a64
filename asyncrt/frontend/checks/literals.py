"""Finds a literal that a call changes.

In plain Python, `fetch({"Accept": "json"})` makes a new dict for each call. A trace makes one, and
all calls share it, so whatever a kernel writes there reaches the next request. A constant that
something else refers to, such as a global, would be shared in plain Python too, and is left alone.
"""

import dataclasses
import itertools
import operator
import sys
from collections import deque
from collections.abc import Iterable
from types import SimpleNamespace
from typing import Any

from asyncrt.frontend.checks.findings import Finding

_SEQUENCES = (list, tuple, set, frozenset, deque)
_ITEMS_PER_CALL = 16  # how many are compared in an average call, once the first calls are over
_FIRST_CALLS = 20


def contents_of(thing: Any) -> list[Any] | None:
    """Return what a container holds just now, and None for anything that is not plain data."""
    kind = type(thing)
    if issubclass(kind, dict):
        return [*dict.keys(thing), *dict.values(thing)]
    if issubclass(kind, _SEQUENCES):
        return list(thing)
    if kind is SimpleNamespace:
        return contents_of(vars(thing))
    if dataclasses.is_dataclass(kind):
        return [getattr(thing, field.name, None) for field in dataclasses.fields(kind)]
    return None


def _bytes_of(thing: Any) -> bytes | None:
    numpy = sys.modules.get("numpy")
    if type(thing) is bytearray or (numpy is not None and type(thing) is numpy.ndarray):
        return bytes(thing) if type(thing) is bytearray else thing.tobytes()
    return None


def find_literals(holders: list[tuple[dict[str, Any], str]]) -> list[list[Any]]:
    """Return, for each `(attributes, name)`, the objects under it that only the graph refers to.

    An object is a literal if its reference count is all accounted for by the graph's attributes
    and by other literals. The count of a probe, which is held as they are, gives the overhead.
    """
    found: list[list[Any]] = [[] for _ in holders]
    candidates: dict[int, Any] = {0: object()}  # by id, beside the probe
    references = {0: 0}
    pending: list[tuple[int, int]] = []  # each is the index of a holder, and an id

    def count(index: int, things: Iterable[Any]) -> None:
        for thing in things:
            if type(thing) not in (str, int, float, bool, bytes):
                candidates[id(thing)] = thing
                references[id(thing)] = references.get(id(thing), 0) + 1
                pending.append((index, id(thing)))

    def others(key: int) -> int:
        return sys.getrefcount(candidates[key]) - references[key]

    for index, (attributes, name) in enumerate(holders):
        count(index, [attributes[name]])
    overhead, literals = others(0), []
    for index, key in pending:  # It grows as literals are opened.
        if references[key] and others(key) <= overhead:
            references[key] = 0
            literals.append((index, key))
            count(index, contents_of(candidates[key]) or ())
    for index, key in literals:
        found[index].append(candidates[key])
    return found


class _Snapshot:
    def __init__(self, literal: Any, finding: Finding) -> None:
        self.finding = finding
        self._literal = literal
        self._contents = contents_of(literal)
        self._bytes = _bytes_of(literal)
        self.size = 1 + len(self._contents or ()) + len(self._bytes or b"") // 256

    def is_stale(self) -> bool:
        if self._contents is None:
            return _bytes_of(self._literal) != self._bytes
        now = contents_of(self._literal) or []
        return len(now) != len(self._contents) or any(map(operator.is_not, now, self._contents))


class LiteralWatch:
    """Compares the literals of a trace with what they first held, as its calls end."""

    def __init__(self) -> None:
        self._snapshots: list[_Snapshot] = []
        self._calls = itertools.count()
        self._size = 0
        self._due = 0

    def add(self, literal: Any, finding: Finding) -> None:
        is_data = contents_of(literal) is not None or _bytes_of(literal) is not None
        is_frozen = getattr(getattr(type(literal), "__dataclass_params__", None), "frozen", False)
        if is_data and not is_frozen and not isinstance(literal, tuple | frozenset):
            self._snapshots.append(_Snapshot(literal, finding))
            self._size += self._snapshots[-1].size

    def __bool__(self) -> bool:
        return bool(self._snapshots)

    def check(self, result: Any = None) -> Any:
        """Return `result`. A comparison holds up the loop, so few of the later calls make one."""
        call = next(self._calls)
        if call >= self._due:
            if call >= _FIRST_CALLS:
                self._due = call + _FIRST_CALLS + self._size // _ITEMS_PER_CALL
            for finding in dict.fromkeys(s.finding for s in self._snapshots if s.is_stale()):
                self._snapshots = [s for s in self._snapshots if s.finding != finding]
                finding.warn()
        return result
