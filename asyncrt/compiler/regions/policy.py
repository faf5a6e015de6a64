"""A runtime's choices about machine code, and its counts of what came of them."""

import array
import contextlib
import functools
import importlib.util
import os
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Literal, cast, get_args

NativeMode = Literal["auto", "always", "never"]

VARIABLE = "ASYNCRT_NATIVE"

_WARMING_UP = ContextVar("asyncrt.warming_up", default=False)


def native_mode(given: str | None) -> NativeMode:
    mode = given if given is not None else os.environ.get(VARIABLE) or "auto"
    if mode not in get_args(NativeMode):
        name = VARIABLE if given is None else "native"
        raise ValueError(f"{name} must be 'auto', 'always' or 'never', not {mode!r}")
    return cast(NativeMode, mode)


@contextlib.contextmanager
def warming_up() -> Iterator[None]:
    """Make the calls in this context compile their regions and wait, as under "always"."""
    token = _WARMING_UP.set(True)
    try:
        yield
    finally:
        _WARMING_UP.reset(token)


@functools.cache
def _has_llvm() -> bool:
    return importlib.util.find_spec("llvmlite") is not None


class NativePolicy:
    """Shared by all the regions of one runtime."""

    def __init__(self, mode: NativeMode, threads: int) -> None:
        self._mode = mode
        self.threads = threads
        self.versions = 0  # that have been compiled
        # The calls that machine code has answered. It is in an array for short code to add to.
        self.calls = array.array("q", [0])
        self.fallbacks = 0  # calls in which machine code bailed out

    @property
    def enabled(self) -> bool:
        """Without threads a run is repeatable, so its tier must not depend on the time."""
        wanted = self._mode == "always" or (self._mode == "auto" and self.threads > 0)
        return wanted and _has_llvm()

    @property
    def waits(self) -> bool:
        """Whether the current call should wait for machine code, rather than run on NumPy."""
        return self._mode == "always" or _WARMING_UP.get()

    def stats(self) -> dict[str, int]:
        return {"regions": self.versions, "calls": self.calls[0], "fallbacks": self.fallbacks}
