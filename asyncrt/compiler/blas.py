"""Shares the cores among the kernels that may call BLAS.

OpenBLAS splits a product among a thread for each core, and they spin until the last is done. With
a core busy, that turns microseconds into a time slice of the operating system. So a product on the
loop gets one thread, and busy workers divide the cores that the loop leaves. The number of threads
is the whole process's, so it is changed only while such a kernel runs, and never raised.
"""

import logging
import os
import sys
import threading
from collections.abc import Callable
from typing import NamedTuple

_log = logging.getLogger("asyncrt")

LEAST_WORK = 16_000  # OpenBLAS itself keeps a smaller product on one thread


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Library(NamedTuple):
    get_num_threads: Callable[[], int]
    set_num_threads: Callable[[int], object]


class _Threads:
    def __init__(self) -> None:
        self.libraries: list[_Library] | None = None  # found once NumPy is loaded
        self._cores = core_count()
        self._lock = threading.Lock()
        self._claimed = 0
        self._usual: list[int] = []  # each library's own number, while there is a claim
        self._limit = 0  # in force, if not 0

    def claim(self, shares: int) -> None:
        """Take shares of the cores, or give them back if `shares` is negative."""
        if self.libraries is None and hasattr(sys.modules.get("numpy"), "ndarray"):
            try:
                self.libraries = _find_libraries()
            except Exception:  # The kernels still run, and a worker that raised would hang them.
                self.libraries = []
                _log.exception("BLAS keeps its own number of threads: it could not be inspected")
        with self._lock:
            self._claimed = max(0, self._claimed + shares)  # A fork may have reset it.
            if self.libraries:
                self._apply(self.libraries)

    def _apply(self, libraries: list[_Library]) -> None:
        limit = max(1, (self._cores - 1) // self._claimed) if self._claimed else 0
        if limit == self._limit:
            return
        if not self._limit:
            self._usual = [library.get_num_threads() for library in libraries]
        self._limit = limit
        for library, usual in zip(libraries, self._usual, strict=True):
            if usual > 1:
                library.set_num_threads(min(limit or usual, usual))

    def reset_after_fork(self) -> None:
        """Only the thread that forked is left, and the child will not finish its kernel."""
        self._lock = threading.Lock()
        self._claimed = 0
        if self.libraries:
            self._apply(self.libraries)


def _find_libraries() -> list[_Library]:
    """Takes milliseconds. Other builds keep a number for each thread, which no other can reset."""
    import ctypes

    from threadpoolctl import ThreadpoolController

    libraries = []
    for found in ThreadpoolController().select(internal_api="openblas").lib_controllers:
        if found.threading_layer == "pthreads":
            # threadpoolctl's own setter obeys only the first thread to call it, and drops the GIL.
            symbols = ctypes.PyDLL(found.filepath)
            getter = next(name for name in found.check_symbols if hasattr(symbols, name))
            libraries.append(_Library(symbols[getter], symbols[getter.replace("_get_", "_set_")]))
    return libraries


_threads = _Threads()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_threads.reset_after_fork)


def is_found() -> bool:
    """Whether a claim is quick from now on. The first should be made off the loop."""
    return _threads.libraries is not None


class Claim:
    """Holds shares of the cores for the length of a `with`."""

    def __init__(self, shares: int) -> None:
        self._shares = shares

    def __enter__(self) -> None:
        _threads.claim(self._shares)

    def __exit__(self, *_: object) -> None:
        _threads.claim(-self._shares)


ON_WORKER = Claim(1)
ON_LOOP = Claim(core_count())
