"""All that compiled code and the runtime know of each other.

Generated source uses no member of the runtime's objects beyond those that these protocols list.
"""

import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Protocol

from asyncrt.values.compiling import compiling

STARTED = -1  # in place of the count of a segment


class Job:
    """Some compiling, done a piece at a time so that the event loop can run in between.

    Any loop that calls the code may advance it.
    """

    def __init__(self, pieces: Iterator[bool]) -> None:
        self._pieces = pieces
        self._lock = threading.Lock()

    def advance(self) -> bool:
        """Compile one more piece, unless another thread is at it. Return whether any is left."""
        if not self._lock.acquire(blocking=False):
            return True
        try:
            with compiling():
                return next(self._pieces, False)
        finally:
            self._lock.release()


class Turn(Protocol):
    """The scheduler, which all compiled code gets as its first argument."""

    now: Callable[[], float]
    deadline: float  # of the slice
    stopped: bool  # the request that is running has been stopped, by one of its own kernels

    def end_slice(self) -> None:
        """Let the loop start what has been launched before any more inline work runs."""

    def compile(self, job: Job) -> None:
        """Advance `job` in this turn or later ones."""


class Launching(Protocol):
    def launch(self, owner: Any, step: Any, operands: list[Any]) -> object:
        """Start a step of the frame `owner`, whose results will arrive later."""


class Activation(Protocol):
    """The frame, which a segment gets as its second argument."""

    registers: list[Any]
    unread: dict[int, int]  # how many steps have yet to read a register, once one of them has
    waits: list[int]  # for how many more segments and suspension points each segment waits

    @property
    def request(self) -> Launching: ...

    def take(self, register: int, reads: int) -> Any:
        """Read a register for so many steps, and release it if no others are left."""

    def start_next(self, step: Any, operands: list[Any]) -> None:
        """Start a step of control flow, as soon as the segment has returned."""

    def run_later(self, index: int) -> None:
        """Queue a segment that has nothing left to wait for."""

    def count_ended(self, count: int) -> None:
        """Note that so many closing steps have ended."""

    def emit(self, register: int, value: Any) -> None:
        """Hand a returned register to the caller."""


class NotInline(Exception):
    """Raised in compiled code before a kernel that must not run there and then."""


class Returned(Exception):
    """Raised in compiled code after a kernel, if the next must not run. It holds the outcome."""


class Deoptimisation(BaseException):
    """The only exception that compiled code lets out, besides Ctrl-C and `SystemExit`.

    Each compiled function that it leaves adds itself to `frames`: its listing, its Python frame and
    the point that it had reached. Nothing is read from the traceback of `error`, since that belongs
    to an object which other requests and threads may be raising too.
    """

    def __init__(self, error: BaseException) -> None:
        self.error = error
        self.frames: list[tuple[Any, FrameType, int]] = []  # innermost first
