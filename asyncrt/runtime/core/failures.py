"""Errors as values: how a register holds one, who is blamed for it, and who hears about it."""

from __future__ import annotations

import asyncio
import logging
from collections.abc import Callable, Collection, Generator, Sequence
from typing import Any

from asyncrt.compiler.interface import Deoptimisation
from asyncrt.compiler.plan import Step
from asyncrt.values.errors import Cancelled, KernelError, Overloaded

_log = logging.getLogger("asyncrt")

Kinds = tuple[type[BaseException], ...]


class Origin(str):
    """The note on an exception that names the kernel which raised it."""

    kernel: str
    location: str | None
    callers: Collection[object] = ()  # the marks of the requests that its own was nested in


def _notes(error: BaseException) -> list[Any]:
    # An exception may answer any `getattr`, or refuse any assignment as a frozen dataclass does.
    notes = vars(error).get("__notes__")
    return list(notes) if isinstance(notes, list | tuple) else []


def origin_of(error: BaseException) -> Origin | None:
    return next((note for note in _notes(error) if isinstance(note, Origin)), None)


class Failure:
    """What a register holds in place of a value when its kernel failed or was skipped.

    One instance travels to every kernel that the error skips. If the last of them lets go of it
    before anyone has received it, it logs the error, which therefore happens exactly once.
    """

    __slots__ = ("_recovered", "_shadowed", "error", "origin", "received")

    def __init__(self, error: BaseException, *, received: bool = False) -> None:
        self.error = error
        self.received = received
        # The exception has this note too, but another request may raise the same object meanwhile.
        self.origin = origin_of(error)
        self._recovered: Kinds = ()
        self._shadowed: list[Failure] = []

    def blame(self, step: Step, callers: Collection[object] = ()) -> Failure:
        """Name `step` as the error's origin, unless it has one. Return the failure."""
        if self.origin is not None:
            return self
        error = self.error
        if isinstance(error, asyncio.CancelledError):
            self.error = Cancelled()
        elif not isinstance(error, Exception) or (
            step.kernel.builtin
            and not step.kernel.own_errors
            and not isinstance(error, KernelError | Cancelled)
        ):
            code = "ResourceExhausted" if isinstance(error, MemoryError) else step.kernel.error_code
            self.error = KernelError(str(error) or type(error).__name__, code)
            self.error.__cause__ = error
        place = f" at {step.location}" if step.location else ""
        self.origin = origin = Origin(f"in kernel {step.label!r}{place}")
        origin.kernel, origin.location, origin.callers = step.label, step.location, callers
        self.noted(self.error)
        return self

    def noted(self, error: BaseException) -> BaseException:
        """Return `error`, with this failure's origin as its only one."""
        if self.origin is not None:
            others = [note for note in _notes(error) if not isinstance(note, Origin)]
            vars(error)["__notes__"] = [*others, self.origin]
        return error

    def shadow(self, other: Failure) -> None:
        """Stand for `other` too, as the first error of a map does for those of its other items.

        A `recover` that takes this one then takes the other as well, if that is of its kinds.
        """
        if other is not self and not other.recover(self._recovered):
            self._shadowed.append(other)

    def recover(self, kinds: Kinds) -> bool:
        """Return whether the error is of these kinds, and if it is, count it as received."""
        if not isinstance(self.error, kinds):
            return False
        self.received = True
        self._recovered += tuple(kind for kind in kinds if kind not in self._recovered)
        shadowed, self._shadowed = self._shadowed, []
        for other in shadowed:
            other.recover(kinds)
        return True

    def __del__(self) -> None:
        if not self.received and not isinstance(self.error, Cancelled | Overloaded):
            error, where = self.noted(self.error), self.origin or "in a kernel"
            details = type(error), error, error.__traceback__
            _log.error("nobody received an error %s", where, exc_info=details)


def caught(error: BaseException) -> Failure:
    """Wrap an exception, less the traceback entry of the runtime's frame that caught it."""
    traceback = error.__traceback__
    return Failure(BaseException.with_traceback(error, traceback and traceback.tb_next))


Invoke = Callable[[tuple[Callable[..., Any], Sequence[Any]]], Any]


def make_invoker() -> Invoke:
    """Return `invoke((function, arguments))`, which gives a result, `Failure` or `Deoptimisation`.

    A traceback holds its frames, each of which holds its caller's, locals and all. An error in a
    register would so lead back to that register. A suspended generator's frame has no caller, so
    calling kernels from inside one cuts that cycle.

    `invoke` is not re-entrant. Ctrl-C and `SystemExit` pass through it, and that ends it.
    """

    def invoker() -> Generator[Any, tuple[Callable[..., Any], Sequence[Any]], None]:
        box: list[Any] = [None]
        while True:
            function, arguments = yield box.pop()
            try:
                box.append(function(*arguments))
            except (KeyboardInterrupt, SystemExit):
                raise
            except Deoptimisation as unwound:
                box.append(unwound)
            except BaseException as error:
                box.append(caught(error))
            del function, arguments

    generator = invoker()
    next(generator)
    return generator.send
