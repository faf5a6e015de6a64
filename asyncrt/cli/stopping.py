"""Ways for a command to end early: a signal, a closed pipe, and a kernel that will not let go."""

import asyncio
import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any, Self, TextIO

from asyncrt.cli.errors import Terminated

_GRACE_SECONDS = 2.0


class Watchdog:
    """Ends the process if cancelling does not work.

    Nothing interrupts a kernel that is stuck on the loop's own thread, and a task can ignore its
    cancellation. Leaving the `with` block disarms it.
    """

    def __init__(self, status: int, message: str) -> None:
        self._status = status
        self._message = message
        self._timer: threading.Timer | None = None

    def arm(self, seconds: float = 0.0) -> None:
        """Expect the block to be cancelled in `seconds`, and to end soon after."""
        if self._timer is None:
            delay = min(seconds + _GRACE_SECONDS, threading.TIMEOUT_MAX)
            self._timer = threading.Timer(delay, self._exit)
            self._timer.daemon = True
            self._timer.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._timer is not None:
            self._timer.cancel()

    def _exit(self) -> None:
        import multiprocessing

        try:
            for worker in multiprocessing.active_children():
                worker.kill()
            print(f"{self._message}, and a kernel did not stop", file=sys.stderr, flush=True)
        finally:
            os._exit(self._status)


@contextlib.contextmanager
def handling(number: int, handler: Callable[[int, FrameType | None], object]) -> Iterator[None]:
    """Give a signal this handler for the block. Python lets only the main thread do so."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(number, handler)
    try:
        yield
    finally:
        signal.signal(number, previous)


def also_on_interrupt(action: Callable[[], None]) -> contextlib.AbstractContextManager[None]:
    """Call `action` on Ctrl-C, ahead of the handler that is installed."""
    installed = signal.getsignal(signal.SIGINT)
    if not callable(installed):
        return contextlib.nullcontext()

    def handle(number: int, frame: FrameType | None) -> None:
        action()
        installed(number, frame)

    return handling(signal.SIGINT, handle)


@contextlib.contextmanager
def cancel_on_sigterm(action: Callable[[], None]) -> Iterator[None]:
    """On SIGTERM, call `action` and cancel this task, and then raise `Terminated` in its place.

    By default the signal ends the process on the spot, so nothing would stop its workers.
    """
    task = asyncio.current_task()
    assert task is not None
    received = False

    def handle(*_: object) -> None:
        nonlocal received
        if not received:  # A second cancellation would cut the clean-up short.
            received = True
            action()
            task.get_loop().call_soon_threadsafe(task.cancel)

    try:
        with handling(signal.SIGTERM, handle):
            yield
    except asyncio.CancelledError:
        if not received:
            raise
    if received:
        raise Terminated


@contextlib.contextmanager
def cancel_when_stdout_closes() -> Iterator[None]:
    """Cancel this task once nobody reads stdout, and raise `BrokenPipeError` in its place.

    A printing kernel's failure would only be a value, which a loop could pass around for ever.
    """
    task = asyncio.current_task()
    assert task is not None
    output = _WatchedOutput(sys.stdout, lambda: task.get_loop().call_soon_threadsafe(task.cancel))
    try:
        with contextlib.redirect_stdout(output):
            yield
    except asyncio.CancelledError:
        if not output.broken:
            raise
    if output.broken:
        raise BrokenPipeError


class _WatchedOutput:
    def __init__(self, stream: TextIO, on_broken: Callable[[], object]) -> None:
        self.broken = False
        self._stream = stream
        self._on_broken = on_broken

    def write(self, text: str) -> int:
        self._attempt(self._stream.write, text)
        return len(text)

    def flush(self) -> None:
        self._attempt(self._stream.flush)

    def _attempt(self, operation: Callable[..., object], *arguments: str) -> None:
        if not self.broken:
            try:
                operation(*arguments)
            except BrokenPipeError:
                self.broken = True
                self._on_broken()

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)
