"""Machine code that a kernel writes itself, for a loop that NumPy cannot do quickly.

A routine belongs to no model and to no shape, so a process compiles it once. The kernel keeps
another way to the same answer, which it takes until the code is ready.
"""

import contextlib
import ctypes
import logging
from collections.abc import Callable
from typing import Any

from asyncrt.native import background
from asyncrt.native.codegen.builder import Function

_log = logging.getLogger("asyncrt")

_NAME = "routine"
_WORTH_COMPILING = 0.002  # seconds spent without the code, so that a short job never loads LLVM


class Routine:
    """`emit` builds a function whose parameters and result are all integers or pointers."""

    def __init__(self, emit: Callable[[], Function], parameters: int) -> None:
        self.code: Callable[..., int] | None = None  # It holds the GIL while it runs.
        self._emit = emit
        self._prototype = ctypes.PYFUNCTYPE(ctypes.c_int64, *[ctypes.c_int64] * parameters)
        self._library: Any = None
        self._missed = 0.0
        self._submitted_in: object = None

    def missed(self, seconds: float) -> None:
        """Count time spent without the code, and start to compile it once there has been enough."""
        self._missed += seconds
        if self._missed >= _WORTH_COMPILING and self._submitted_in is not background.generation():
            self._submitted_in = background.generation()
            with contextlib.suppress(RuntimeError):  # The system has no thread to give.
                background.submit(self._compile_quietly)

    def _compile_quietly(self) -> None:
        try:
            self.compile()
        except Exception:
            _log.debug("a routine stays on NumPy, because compiling it failed", exc_info=True)

    def compile(self) -> None:
        """Compile now, on this thread. A routine may read Python's objects, so it needs a GIL."""
        from asyncrt.native.codegen.entry import structs_are_as_expected

        if self.code is None and structs_are_as_expected():
            background.preload_llvm()
            from asyncrt.native import jit

            library = jit.Library({_NAME: self._emit()}, jit.host())
            with background.fork_lock:
                if self.code is None:  # Code that another thread may be running must not be freed.
                    self._library, self.code = library, self._prototype(library.addresses[_NAME])
