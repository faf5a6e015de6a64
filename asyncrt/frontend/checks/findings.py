"""`TraceWarning` and `TraceError`, and the line of the user's that each one names."""

from __future__ import annotations

import enum
import functools
import os
import sys
import warnings
from collections.abc import Iterator
from types import CodeType, FrameType
from typing import Any, NamedTuple

from asyncrt.frontend.graph import PACKAGE_FOLDER, Value, user_location
from asyncrt.ir import FileLocation

IN_ASYNC_DEF = "make the function an `async def` that calls kernel.submit(...)"
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
# What `warnings` has shown. It lasts beyond a trace, as each instance traces its methods again.
_shown: dict[Any, Any] = {}


class TraceWarning(UserWarning):
    """A traced body holds Python that the trace cannot honour."""


class TraceError(TypeError):
    """Python code that cannot be traced. The message starts with the user's line."""

    def __init__(self, message: str, place: FileLocation | None = None) -> None:
        self.message = message
        self.place = place = place or user_location()
        super().__init__(f"{place.file}:{place.line}: {message}" if place else message)


class Origin(enum.Enum):
    ASYNCRT = enum.auto()
    PYTHON = enum.auto()
    LIBRARY = enum.auto()
    USER = enum.auto()


@functools.lru_cache(maxsize=1024)
def _origin_of_file(file: str) -> Origin:
    if file.startswith(PACKAGE_FOLDER):
        return Origin.ASYNCRT
    if "site-packages" in file or "dist-packages" in file:
        return Origin.LIBRARY
    return Origin.PYTHON if file.startswith(_STANDARD_LIBRARY) else Origin.USER


def outwards(frame: FrameType | None, stop: FrameType | None = None) -> Iterator[FrameType]:
    """Yield `frame` and its callers, as far as `stop` and without it."""
    while frame is not None and frame is not stop:
        yield frame
        frame = frame.f_back


def place_of(frame: FrameType) -> FileLocation:
    return FileLocation(frame.f_code.co_filename, frame.f_lineno or 0, 1)


class Finding(NamedTuple):
    place: FileLocation
    module: str  # of the traced function, for the filters of `warnings`
    message: str

    def warn(self) -> None:
        file, line = self.place.file, self.place.line
        text = f"{file}:{line}: {self.message}"
        warnings.warn_explicit(text, TraceWarning, file, line, self.module, _shown)


class Findings:
    """What one trace will warn of once it has succeeded: at most one thing for each line."""

    def __init__(self, module: str) -> None:
        self.module = module
        self.root: FrameType | None = None  # asyncrt's frame under the body, while that runs
        self.misused: set[Value] = set()  # the values that findings are about
        self._by_line: dict[tuple[str, int], Finding] = {}
        self._causes: set[object] = set()

    def origin_of(self, frame: FrameType) -> Origin:
        return self._origin(frame.f_code, frame.f_globals)

    def is_users(self, function: Any) -> bool:
        code = getattr(function, "__code__", None)
        return code is not None and self._origin(code, function.__globals__) is Origin.USER

    def _origin(self, code: CodeType, namespace: dict[str, Any]) -> Origin:
        """Say whose code it is. The traced function's package is the user's, even if installed."""
        # Nobody wrote the `__init__` of a dataclass, which uses `is` to find omitted arguments.
        if code.co_name == "__init__" and code.co_filename.startswith(("<string>", "<attrs")):
            return Origin.PYTHON
        origin = _origin_of_file(code.co_filename)
        if origin is Origin.LIBRARY:
            package = str(namespace.get("__name__")).partition(".")[0]
            if package == self.module.partition(".")[0]:
                return Origin.USER
        return origin

    def add(self, place: FileLocation, message: str, cause: object = None) -> None:
        """Keep a finding, unless its line has one or its `cause` has had one on another line."""
        if cause is None or cause not in self._causes:
            self._by_line.setdefault(place[:2], Finding(place, self.module, message))
            self._causes.add(cause)

    def settle(self, cause: object) -> None:
        """Keep no later finding that has this cause."""
        self._causes.add(cause)

    def add_here(self, message: str, cause: object = None, *, replace: bool = False) -> None:
        """Keep a finding for the line that the user's innermost frame is running."""
        for frame in outwards(sys._getframe(), self.root):
            if self.origin_of(frame) is Origin.USER:
                if replace:
                    self._by_line.pop(place_of(frame)[:2], None)
                self.add(place_of(frame), message, cause)
                return

    def __len__(self) -> int:
        return len(self._by_line)

    def forget_since(self, count: int) -> None:
        """Keep only the first `count` findings."""
        self._by_line = dict(list(self._by_line.items())[:count])

    def warn(self) -> None:
        self._causes.clear()
        for finding in self._by_line.values():
            finding.warn()
