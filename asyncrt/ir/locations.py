"""Where an op came from: MLIR's kinds of location. None stands for `loc(unknown)`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple, TypeAlias


class FileLocation(NamedTuple):
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


@dataclass(frozen=True, slots=True)
class NameLocation:
    name: str
    child: Location = None


@dataclass(frozen=True, slots=True)
class CallSiteLocation:
    callee: Location
    caller: Location


@dataclass(frozen=True, slots=True)
class FusedLocation:
    parts: tuple[Location, ...]


Location: TypeAlias = FileLocation | NameLocation | CallSiteLocation | FusedLocation | None


def describe(location: Location) -> str | None:
    """Return the first file position inside `location`, else its first name, else None."""
    name = None
    stack = [location]
    while stack:
        match stack.pop():
            case FileLocation() as found:
                return str(found)
            case NameLocation(label, child):
                name = name or label
                stack.append(child)
            case CallSiteLocation(callee, caller):
                stack += (caller, callee)
            case FusedLocation(parts):
                stack += reversed(parts)
    return name
