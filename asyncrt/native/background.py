"""The one thread on which all compiling is done.

Python takes the GIL from a busy thread only after 5 ms, and an event loop would be late by as much.
So the compiler calls `pause` between small pieces of work, which gives the GIL up far sooner.
"""

import atexit
import contextlib
import functools
import os
import queue
import sys
import threading
import time
from collections.abc import Callable, Iterator

from asyncrt.values.compiling import compiling

_SLICE_SECONDS = 0.0005
_PAUSE_SECONDS = 0.00002  # long enough for a thread that waits for the GIL to wake and take it
_BUSY_SECONDS, _IDLE_SECONDS = 0.01, 0.004  # for which a loop must be so, to count as such

# A child that is forked while another thread is inside LLVM, or is importing it, would find a lock
# held for ever. So a fork takes this one, which the compiler's thread holds except in a pause.
fork_lock = threading.RLock()


class Exiting(BaseException):
    """Raised in a job, to abandon it, when the interpreter is about to exit."""


class _Worker:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self.thread: threading.Thread | None = None
        self.starting = threading.Lock()
        self.exiting = False
        self.pause_at = 0.0
        self.give_way_at = 0.0
        self.busy_until = 0.0  # A loop that has not asked to give way by then has been idle.
        self.needs_gil = False  # It has a job, and is not inside LLVM.

    def serve(self) -> None:
        while job := self.jobs.get():
            self.needs_gil = True
            try:
                with fork_lock:
                    job()
            except Exiting:
                return
            finally:
                self.needs_gil = False
            del job  # It may be all that keeps a dropped model alive.


_worker = _Worker()


def submit(job: Callable[[], object]) -> None:
    """Run `job`, which must not raise, after those submitted before it."""
    with _worker.starting:
        if _worker.thread is None:
            thread = threading.Thread(target=_worker.serve, name="asyncrt-compiler", daemon=True)
            thread.start()
            _worker.thread = thread
    _worker.jobs.put(compiling()(job))


def defer(job: Callable[[], object]) -> None:
    """As `submit`, but safe in a finaliser, because it never waits and starts no thread."""
    if _worker.thread is None and fork_lock.acquire(blocking=False):
        try:
            job()
        finally:
            fork_lock.release()
    else:
        _worker.jobs.put(job)


@functools.cache
def preload_llvm() -> None:
    """Importing llvmlite would hold the GIL for 40 ms while its library loads. This does not."""
    if sys.platform != "win32":
        import ctypes

        import llvmlite.utils

        folder = os.path.join(os.path.dirname(llvmlite.__file__), "binding")
        library = os.path.join(folder, llvmlite.utils.get_library_name())
        ctypes.CDLL(None).dlopen(os.fsencode(library), os.RTLD_NOW | os.RTLD_LOCAL)


def generation() -> object:
    """An object that a fork replaces. A job submitted under another one will never run here."""
    return _worker


def pause() -> None:
    """Let other threads run, if this is the compiler's thread and it has had its slice."""
    if time.perf_counter() > _worker.pause_at and threading.current_thread() is _worker.thread:
        if _worker.exiting:
            raise Exiting
        fork_lock.release()
        time.sleep(_PAUSE_SECONDS)
        fork_lock.acquire()
        _worker.pause_at = time.perf_counter() + _SLICE_SECONDS


def give_way() -> None:
    """Say that a loop is busy. If it stays so, this leaves the GIL to the compiler now and then.

    A loop that is never idle lets go of the GIL at every turn, but takes it back before a waiting
    thread has woken. That restarts the waiter's 5 ms, so the compiler could be kept out for a long
    time. It gets a whole slice, since it loses the GIL again at each call of NumPy.
    """
    if not _worker.needs_gil:
        return
    now = time.perf_counter()
    if now > _worker.busy_until:
        _worker.give_way_at = now + _BUSY_SECONDS
    elif now > _worker.give_way_at:
        time.sleep(_SLICE_SECONDS)
        now = time.perf_counter()
        _worker.give_way_at = now + _SLICE_SECONDS
    _worker.busy_until = now + _IDLE_SECONDS


@contextlib.contextmanager
def without_gil() -> Iterator[None]:
    """Mark a long call that releases the GIL, during which nobody needs to give way."""
    if threading.current_thread() is not _worker.thread:
        yield
        return
    _worker.needs_gil = False
    try:
        yield
    finally:
        _worker.needs_gil = True


@atexit.register
def _stop() -> None:
    """A thread that is inside LLVM while the process destroys LLVM's globals would crash it."""
    _worker.exiting = True
    if _worker.thread is not None:
        _worker.jobs.put(None)
        _worker.thread.join()


def _forget_thread() -> None:
    global _worker
    _worker = _Worker()
    fork_lock._at_fork_reinit()  # type: ignore[attr-defined]


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=fork_lock.acquire, after_in_parent=fork_lock.release, after_in_child=_forget_thread
    )
