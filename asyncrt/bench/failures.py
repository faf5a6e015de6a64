"""Why requests failed, grouped by what their errors say.

A few different messages stay apart, even if only a number tells them apart, as it does two error
codes. Once many differ only in numbers or quoted names, those are taken for ids, and the messages
for one group. So the number of groups stays small, whatever a target raises.
"""

import re
from typing import NamedTuple

from asyncrt.bench.target import ErrorStatus

_MAX_MESSAGE = 200
_MAX_VARIANTS = 5  # of one pattern, before they are merged
_MAX_PATTERNS = 100  # Further messages are grouped by type alone,
_MAX_GROUPS = 200  # and then all together.
_ANY = "*"
_VARIABLE = re.compile(r"(?<!\w)'[^']*'|(?<![\w-])[\w-]*\d[\w.-]*")


class Group(NamedTuple):
    type: str
    message: str  # the first
    pattern: str | None  # what the messages share, if they differ
    numbers: list[int]


class Causes:
    """Gives each cause of failure a small number, which is all that a request's sample holds."""

    def __init__(self) -> None:
        self._numbers: dict[tuple[str, str], int] = {}  # by type and message
        self._variants: dict[tuple[str, str], list[tuple[str, str]]] = {}  # by type and pattern

    def number_of(self, error: BaseException) -> int:
        kind = f"HTTP {error.status}" if isinstance(error, ErrorStatus) else type(error).__name__
        cause = (kind, _message(error))
        if cause in self._numbers:
            return self._numbers[cause]
        key = (kind, _VARIABLE.sub(_ANY, cause[1]))
        if key not in self._variants and len(self._variants) >= _MAX_PATTERNS:
            key = (kind, _ANY)
        if key not in self._variants and len(self._variants) >= _MAX_GROUPS:
            key = ("other errors", _ANY)
        variants = self._variants.setdefault(key, [])
        if len(variants) > _MAX_VARIANTS:
            return self._numbers[variants[-1]]
        number = self._numbers[cause] = len(self._numbers) + 1
        variants.append(cause)
        return number

    def groups(self) -> list[Group]:
        groups = []
        for (kind, pattern), variants in list(self._variants.items()):
            numbers = [self._numbers[cause] for cause in variants]
            if len(variants) > _MAX_VARIANTS:
                groups.append(Group(kind, variants[0][1], pattern, numbers))
            else:
                pairs = zip(variants, numbers, strict=False)
                groups += [Group(*cause, None, [number]) for cause, number in pairs]
        return groups


def _message(error: BaseException) -> str:
    if isinstance(error, BaseExceptionGroup):  # Its own message only counts what it holds.
        first = error.exceptions[0]
        return f"{type(first).__name__}: {_message(first)}"[:_MAX_MESSAGE]
    try:
        return str(error)[:_MAX_MESSAGE]
    except Exception:
        return "<its __str__ failed>"
