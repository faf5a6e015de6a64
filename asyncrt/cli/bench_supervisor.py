"""Watches a benchmark from a thread, so that a target that blocks the loop cannot hang it."""

import contextlib
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterator
from time import perf_counter

from asyncrt.bench.generator import Generator
from asyncrt.bench.session import Session
from asyncrt.bench.tables import describe_load
from asyncrt.cli.errors import INTERRUPTED, TERMINATED
from asyncrt.cli.stopping import handling

_INTERRUPTION, _TERMINATION = "interrupted", "terminated"
STATUS_AFTER = {_INTERRUPTION: INTERRUPTED, _TERMINATION: TERMINATED}  # by why a session stopped
_BLOCKED = "the target blocked the loop"
_POLL = 0.25
_PATIENCE = 5.0  # with a blocked loop, unless the timeout is longer
_PATIENCE_AFTER_INTERRUPT = 1.5
_BAR_WIDTH = 24


@contextlib.contextmanager
def supervise(session: Session, timeout: float, conclude: Callable[[], object]) -> Iterator[None]:
    """Show progress and let a signal stop `session`. If its loop gets stuck, call `conclude`."""
    over = threading.Event()
    progress = _Progress(session)

    def watch() -> None:
        # Counting polls, not reading the clock, forgives a process that was suspended.
        heartbeat, silent = None, 0.0
        while not over.wait(_POLL):
            generator = session.generator
            if generator is None:
                continue
            progress.show(generator)
            silent = silent + _POLL if generator.heartbeat == heartbeat else 0.0
            heartbeat = generator.heartbeat
            patience = _PATIENCE_AFTER_INTERRUPT if session.stopped else max(timeout, _PATIENCE)
            if silent >= patience:
                progress.clear()
                session.give_up(_BLOCKED)
                conclude()
                return

    thread = threading.Thread(target=watch, name="asyncrt-bench", daemon=True)
    with (
        handling(signal.SIGINT, lambda *_: session.stop(_INTERRUPTION)),
        handling(signal.SIGTERM, lambda *_: session.stop(_TERMINATION)),
    ):
        thread.start()
        try:
            yield
        finally:
            over.set()
            thread.join()
            progress.clear()


class _Progress:
    """A bar on a terminal, and otherwise a line for each run.

    It is drawn with one write. Holding the GIL for even a millisecond, a few times a second, would
    show in p99.9.
    """

    def __init__(self, session: Session) -> None:
        self._session = session
        self._live = sys.stderr.isatty() and os.environ.get("TERM") != "dumb"
        self._announced: float | None = None

    def show(self, generator: Generator) -> None:
        recording = generator.recording
        load = describe_load(*recording.load)
        if self._live:
            now = perf_counter()
            filled = min(_BAR_WIDTH, round(_BAR_WIDTH * generator.progress()))
            bar = "━" * filled + "·" * (_BAR_WIDTH - filled)
            ended = f"{len(recording.outcomes):,} requests"
            # Unwrapped, to keep to one line. The cursor returns, so that a log line overwrites it.
            self._write(
                f"\r\x1b[?7l{bar} {self._stage(generator, now)} {load}, {ended}\x1b[K\x1b[?7h\r"
            )
        elif generator.began != self._announced and not self._session.profiling:
            self._announced = generator.began
            self._write(f"asyncrt: measuring at {load}\n")

    def _stage(self, generator: Generator, now: float) -> str:
        if self._session.profiling:
            return "profiling at"
        if now < generator.recording.opens:
            return "warming up at"
        return "measuring at" if now < generator.recording.closes else "finishing at"

    def clear(self) -> None:
        if self._live:
            self._write("\r\x1b[K")

    def _write(self, text: str) -> None:
        with contextlib.suppress(OSError):  # the watch must go on without a reader
            print(text, end="", file=sys.stderr, flush=True)
