"""Places a kernel whose time depends on its operands, from its measured times."""

import math
from collections.abc import Callable
from typing import Any

from asyncrt.compiler.interface import NotInline, Turn
from asyncrt.registry import threads

_SECONDS_PER_COST = 1e-6
_SECONDS_PER_WORK = 1e-9
_CALL_OVERHEAD = 10e-6
_LEAST_BLAS_WORK = 16_000  # OpenBLAS itself keeps a smaller product on one thread
# A segment holds up to 64 such kernels, and reads the clock only for those that it measures. So
# only kernels this quick may go unmeasured, or it could hold the loop for much more than a slice.
_QUICK = 20e-6
# Deoptimising a segment takes about this long, so it may as well overstay its slice by as much.
GRACE = 200e-6


class CostModel:
    """The times of one op, kept for each power of two of its work."""

    __slots__ = ("_blas_work", "_guess", "_last", "_limit", "_rates", "_samples", "quick")

    def __init__(self, guess: int, threshold: float, calls_blas: bool = False) -> None:
        self._blas_work = _LEAST_BLAS_WORK if calls_blas else math.inf
        self.quick = -1.0  # work up to this is known to be quick
        self._guess = guess * _SECONDS_PER_COST
        self._limit = threshold * _SECONDS_PER_COST
        self._rates: dict[int, float] = {}
        self._samples: dict[int, float] = {}  # the latest rate measured on the loop
        self._last = 0.0  # the latest rate, less the overhead of a call

    def offloads(self, work: float) -> bool:
        """Whether this much work belongs on a thread."""
        if work <= self.quick:
            return False
        if self.needs_claim(work) and not threads.BUDGET.ready:
            return True
        rate = self._rates.get(int(work).bit_length())
        if rate is not None:
            return rate * (work + 1) > self._limit
        if not self._rates and self._guess > self._limit:
            return True
        return max(self._last, _SECONDS_PER_WORK) * work > self._limit

    def needs_claim(self, work: float) -> bool:
        """Whether BLAS would start threads of its own for this much work."""
        return work > self._blas_work

    def record(self, work: float, seconds: float, *, on_loop: bool) -> None:
        size = int(work).bit_length()
        rate = seconds / (work + 1)
        if on_loop:
            # One slow run may be a collection or a cold cache: it takes two to move an op.
            self._rates[size] = min(rate, self._samples.get(size, _SECONDS_PER_WORK))
            self._samples[size] = rate
        else:
            # On a thread, time includes waiting for the GIL, so it is only an upper bound.
            self._rates[size] = min(rate, self._rates.get(size, rate))
        self._last = max(0.0, self._rates[size] - _CALL_OVERHEAD / (work + 1))
        if work > self.quick and seconds < min(_QUICK, self._limit):
            self.quick = min(work, self._blas_work)

    def run(self, turn: Turn, work: float, body: Callable[..., Any], *arguments: Any) -> Any:
        """Run and time a kernel for compiled code, unless it is too slow or the turn is over."""
        started = turn.now()
        if started > turn.deadline + GRACE or self.offloads(work):
            raise NotInline
        if self.needs_claim(work):
            with threads.ON_LOOP:
                result = body(*arguments)
        else:
            result = body(*arguments)
        self.record(work, turn.now() - started, on_loop=True)
        return result
