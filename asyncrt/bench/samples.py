"""A recording as NumPy arrays, without its warm-up."""

import math
from array import array
from typing import TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asyncrt.bench.document import PERCENTILES, Percentiles
from asyncrt.bench.recording import COMPLETED, DROPPED, EXPIRED, TIMED_OUT, Recording

Times: TypeAlias = NDArray[np.float64]

# A percentile says little unless this many samples lie beyond it.
_TAIL_SAMPLES = 10


class Samples:
    """Latency covers completed requests, and timed-out ones up to when they were given up.

    Leaving the second kind out would let a stall improve the percentiles.
    """

    def __init__(self, recording: Recording) -> None:
        count = len(recording.outcomes)
        planned = _copy(recording.planned, count)
        ended = _copy(recording.ended, count)
        order = np.flatnonzero(recording.counts(planned, ended))
        order = order[np.argsort(planned[order], kind="stable")]
        planned, ended = planned[order], ended[order]
        started = _copy(recording.started, count)[order]
        outcomes = np.frombuffer(recording.outcomes[:count], np.uint8)[order]
        answered = (outcomes == COMPLETED) | (outcomes == TIMED_OUT)
        timed = answered | (outcomes == EXPIRED)

        self.duration = recording.closes - recording.opens
        self.counts: list[int] = np.bincount(outcomes, minlength=DROPPED + 1).tolist()
        self.offsets: Times = np.maximum(planned[timed] - recording.opens, 0.0)  # ascending
        self.latency: Times = (ended - planned)[timed]  # in the order of `offsets`
        self.uncorrected: Times = (ended - started)[answered]
        self.lateness: Times = started - planned
        completions = ended[outcomes == COMPLETED]
        # An overloaded target goes on answering after the last request was planned.
        span = max(self.duration, float(np.ptp(completions))) if completions.size else 0.0
        self.throughput = completions.size / span if span else 0.0

    def split(self, parts: int) -> list[Times]:
        """Return the latencies of each of `parts` equal stretches of the run."""
        edges = np.arange(1, parts) * (self.duration / parts)
        return np.split(self.latency, np.searchsorted(self.offsets, edges))


def _copy(values: "array[float]", count: int) -> Times:
    # A view would stop the array from growing, should a blocked loop come back to life.
    return np.frombuffer(values[:count], np.float64)


def quantiles(times: ArrayLike, percents: list[float]) -> list[float]:
    """Return, for each percentage, the smallest sample that so many are at or below."""
    ordered = np.sort(times)
    ranks = [math.ceil(round(ordered.size * percent / 100, 6)) for percent in percents]
    return [float(ordered[max(rank - 1, 0)]) for rank in ranks]


def percentiles(times: Times) -> Percentiles:
    if not times.size:
        return dict.fromkeys(PERCENTILES)
    return dict(zip(PERCENTILES, quantiles(times, list(PERCENTILES.values())), strict=True))


def samples_needed(percent: float) -> int:
    return round(_TAIL_SAMPLES * 100 / (100 - percent))
