"""A region's machine code for operands of certain dtypes and shapes."""

import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt.native.executable import Board, Executable
from asyncrt.native.graph import Array
from asyncrt.registry import threads

Results = tuple[Any, ...]

_TRIAL_NANOSECONDS = 10**10  # Rounding may keep a loop going that ended on NumPy.
_TURN, _TURNS_OF_USUAL = 0.05, 8  # A worker gives loops these seconds, plus so many usual times.
_PIECE = 1 << 16
_TOLERANCE = 2e-3  # of the largest element. It is there to catch wrong code, not rounding.


class Version:
    def __init__(self, executable: Executable, seconds: float) -> None:
        self.executable = executable
        self.seconds = seconds  # that a call is expected to take on one core
        self.usual = seconds  # that it took on its samples
        self.used = 0.0  # when it was last looked up
        self.wasted = 0.0  # the seconds that it has spent on padding
        self._last = seconds

    def record(self, seconds: float) -> None:
        """One slow call may be a cold cache or a stalled machine, so it takes two to count."""
        self.seconds, self._last = min(seconds, self._last), seconds

    def fits(self, limit: float) -> bool:
        """Whether it may run on a loop that allows a kernel `limit` seconds."""
        return self.seconds <= limit and self.executable.entry is not None

    def call(self, operands: Sequence[Any]) -> Results | None:
        """Run it with the GIL held. Give None if it bails out, or if a loop goes on for long."""
        entry = self.executable.entry
        assert entry is not None
        started = time.perf_counter()
        results: Results | None = entry(*operands) or entry(*self.executable.plain_arrays(operands))
        if results is not None:
            self.record(time.perf_counter() - started)
        return results

    def new_board(self) -> Board:
        return Board()

    def run(self, operands: Sequence[Any], board: Board, most_threads: int) -> Results | None:
        """Run it without the GIL, on this worker and its share of the idle cores.

        Workers are few, so its loops get a limited time. With no `most_threads`, the thread is not
        a worker but the call's own, and the loops may take for ever.
        """
        helpers = min(most_threads, threads.BUDGET.share()) - 1
        started = time.thread_time()
        if most_threads:
            fuel = int(1e9 * (_TURN + _TURNS_OF_USUAL * self.usual))
            results = self.executable.run(operands, board, helpers, fuel)
        else:
            results = self.executable.run(operands, board)
        if results is not None:
            sharing = helpers if self.executable.is_shared else 0
            self.record((time.thread_time() - started) * (1 + max(sharing, 0)))
        return results

    def trial(self, samples: Sequence[Array]) -> Results | None:
        """Run it on this thread alone, and not for ever."""
        return self.executable.run(samples, fuel=_TRIAL_NANOSECONDS)


def agree(results: Results | None, expected: Sequence[Array]) -> bool:
    return results is not None and all(map(_agree, results, expected))


def _agree(result: Array, expected: Array) -> bool:
    if expected.dtype.kind != "f" or result.shape != expected.shape:
        return np.array_equal(result, expected)
    count = 1 + result.size // _PIECE  # Whole tensors would need several temporaries as large.
    ours, theirs = (np.array_split(each.reshape(-1), count) for each in (result, expected))
    scale = max(np.abs(piece).max(initial=1e-2, where=np.isfinite(piece)) for piece in theirs)
    with np.errstate(all="ignore"):
        pairs = zip(ours, theirs, strict=True)
        return all(np.allclose(a, b, 0, _TOLERANCE * scale, equal_nan=True) for a, b in pairs)
