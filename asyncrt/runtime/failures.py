"""Errors as values: how a register holds one, and who hears about it."""

import asyncio
import logging
from collections.abc import Callable, Generator, Sequence
from types import TracebackType
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.values.errors import Cancelled, KernelError

_log = logging.getLogger("asyncrt")


class Origin(str):
    """The note on an exception that names the kernel which raised it."""

    kernel: str
    location: str | None


def origin_of(error: BaseException) -> Origin | None:
    return next((n for n in getattr(error, "__notes__", ()) if isinstance(n, Origin)), None)


class Failure:
    """What a register holds in place of a value when its kernel failed or was skipped.

    One instance travels to every kernel that the error skips. If the last of them lets go of it
    before anyone has received it, it logs the error, which therefore happens exactly once.
    """

    __slots__ = ("error", "received", "traceback")

    def __init__(self, error: BaseException, *, received: bool = False) -> None:
        self.error = error
        self.received = received
        # As it was when the error was caught. Whoever raises the same exception object again, on
        # any thread, replaces the exception's own.
        self.traceback: TracebackType | None = None

    def blame(self, step: Step) -> None:
        """Record that `step` raised the error. An error that has an origin keeps it."""
        error = self.error
        if origin_of(error) is not None:
            return
        if isinstance(error, asyncio.CancelledError):
            error = Cancelled()
        elif not isinstance(error, Exception) or (
            step.kernel.builtin
            and not step.kernel.own_errors
            and not isinstance(error, KernelError | Cancelled)
        ):
            error = KernelError(str(error) or type(error).__name__)
            error.__cause__ = self.error
        place = f" at {step.location}" if step.location else ""
        note = Origin(f"in kernel {step.label!r}{place}")
        note.kernel, note.location = step.label, step.location
        # Not `add_note`, which an exception that is a frozen dataclass refuses.
        vars(error).setdefault("__notes__", []).append(note)
        self.error = error

    def __del__(self) -> None:
        if not self.received and not isinstance(self.error, Cancelled):
            where = origin_of(self.error) or "in a kernel"
            _log.error("nobody received an error %s", where, exc_info=self.error)


def caught(error: BaseException) -> Failure:
    """Wrap an exception, less the traceback entry of the runtime's frame that caught it."""
    return Failure(error.with_traceback(error.__traceback__ and error.__traceback__.tb_next))


Invoke = Callable[[tuple[Callable[..., Any], Sequence[Any]]], Any]


def make_invoker() -> Invoke:
    """Return `invoke((function, arguments))`, which gives the result or a `Failure`.

    A traceback holds its frames, each of which holds its caller's, locals and all. An error in a
    register would so lead back to that register. A suspended generator's frame has no caller, so
    calling kernels from inside one cuts that cycle. `invoke` is not re-entrant.
    """

    def invoker() -> Generator[Any, tuple[Callable[..., Any], Sequence[Any]], None]:
        box: list[Any] = [None]
        while True:
            function, arguments = yield box.pop()
            try:
                box.append(function(*arguments))
            except BaseException as error:
                # Read before any call, since a call is where another thread can take over.
                traceback = error.__traceback__
                box.append(caught(error))
                box[0].traceback = traceback and traceback.tb_next
                del traceback
            del function, arguments

    generator = invoker()
    next(generator)
    return generator.send


def raise_if_exiting(failure: Failure) -> None:
    """Let Ctrl-C and `sys.exit` out of a kernel that ran on the loop's thread."""
    if isinstance(failure.error, KeyboardInterrupt | SystemExit):
        failure.received = True
        raise failure.error
