"""OpenBLAS as an engine of the thread budget. Its own number of threads is never raised."""

import logging
import sys
from collections.abc import Callable
from typing import NamedTuple

_log = logging.getLogger("asyncrt")


class _Library(NamedTuple):
    get_num_threads: Callable[[], int]
    set_num_threads: Callable[[int], object]


class Blas:
    def __init__(self) -> None:
        self.ready = False  # The libraries can be found only once NumPy has loaded them.
        self._libraries: list[_Library] = []
        self._usual: list[int] = []  # each library's own number, while there is a limit
        self._limit: int | None = None

    def prepare(self) -> None:
        if self.ready or not hasattr(sys.modules.get("numpy"), "ndarray"):
            return
        try:
            self._libraries = _find_libraries()
        except Exception:  # The kernels still run, and a worker that raised would hang them.
            _log.exception("BLAS keeps its own number of threads: it could not be inspected")
        self.ready = True

    def limit(self, threads: int | None) -> None:
        if threads == self._limit or not self._libraries:
            return
        if self._limit is None:
            self._usual = [library.get_num_threads() for library in self._libraries]
        self._limit = threads
        for library, usual in zip(self._libraries, self._usual, strict=True):
            if usual > 1:
                library.set_num_threads(min(threads or usual, usual))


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
