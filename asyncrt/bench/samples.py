"""A recording as NumPy arrays, without its warm-up."""

import math
from array import array
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from asyncrt.bench.document import MEAN, PERCENTILES, Percentiles
from asyncrt.bench.recording import (
    COMPLETED,
    DROPPED,
    EXPIRED,
    FAILED,
    SHED,
    TIMED_OUT,
    Recording,
)

Times: TypeAlias = NDArray[np.float64]

# A percentile says little unless this many samples lie beyond it.
_TAIL_SAMPLES = 10
_END_SAMPLES = 5  # the fewest at each end of a run that can show a trend
_GROWTH = 0.01  # A target that serves 1% less than it is sent falls behind by 1% of the time.


class Samples:
    """Latency covers completed requests, and timed-out ones up to when they were given up.

    Leaving the second kind out would let a stall improve the percentiles.
    """

    def __init__(self, recording: Recording) -> None:
        count = len(recording.outcomes)
        planned, ended = _copy(recording.planned, count), _copy(recording.ended, count)
        outcomes = np.frombuffer(recording.outcomes[:count], np.uint8)
        order = np.flatnonzero(recording.counts(planned, ended))
        order = order[np.argsort(planned[order], kind="stable")]
        self.duration = recording.closes - recording.opens
        # The warm-up's requests are among these, since they use the target's time too.
        self.completions: Times = ended[outcomes == COMPLETED] - recording.opens

        # These have an entry for each request, in the order of their planned starts.
        planned, ended, outcomes = planned[order], ended[order], outcomes[order]
        started = _copy(recording.started, count)[order]
        self.outcomes = outcomes
        self.starts: Times = planned - recording.opens
        self.lateness: Times = started - planned
        self.elapsed: Times = ended - planned
        self.statuses = _copy(recording.statuses, count)[order]
        self.cause_numbers = _copy(recording.cause_numbers, count)[order]
        self.counts: list[int] = np.bincount(outcomes, minlength=DROPPED + 1).tolist()

        answered = (outcomes == COMPLETED) | (outcomes == TIMED_OUT)
        self._timed = answered | (outcomes == EXPIRED)
        self.latency: Times = self.elapsed[self._timed]
        self.uncorrected: Times = (ended - started)[answered]
        self.failed_latency: Times = self.elapsed[(outcomes == FAILED) | (outcomes == SHED)]
        self._read_streams(recording, count, order, planned)

        keeps_up = None if recording.load.rate is None else _keeps_up(self.latency, self.duration)
        self.kept_up = keeps_up is not False
        completed = ended[outcomes == COMPLETED]
        span = self.duration
        if completed.size and not keeps_up:
            # An overloaded target goes on answering after the last request was planned.
            span = max(span, float(np.ptp(completed)))
        self.throughput = completed.size / span if span else 0.0

    def _read_streams(
        self, recording: Recording, count: int, order: NDArray[np.intp], planned: Times
    ) -> None:
        streams = _copy(recording.streams, len(recording.streams) // 3 * 3).reshape(-1, 3)
        streams = streams[streams[:, 0] < count]
        self.has_streams = bool(streams.size)
        self.between_items: Times = _copy(recording.gaps, len(recording.gaps))
        self.first_item: Times = np.empty(0)
        if not self.has_streams:
            return
        by_request = np.full((count, 2), np.nan)
        by_request[streams[:, 0].astype(np.intp)] = streams[:, 1:]
        # These two have an entry for each request, which is NaN if there is nothing to tell.
        self.waits: Times = by_request[order, 0] - planned
        self.items: Times = by_request[order, 1]
        given_up = np.isnan(self.waits) & (self.outcomes != COMPLETED)
        waits = np.where(given_up, self.elapsed, self.waits)
        self._waited = self._timed & ~np.isnan(waits)
        self.first_item = waits[self._waited]

    def split(self, parts: int) -> list[Times]:
        """Return the latencies of each of `parts` equal stretches of the run."""
        return self._split(self.latency, self._timed, parts)

    def split_first_items(self, parts: int) -> list[Times]:
        return self._split(self.first_item, self._waited, parts)

    def _split(self, times: Times, chosen: NDArray[np.bool_], parts: int) -> list[Times]:
        edges = np.arange(1, parts) * (self.duration / parts)
        return np.split(times, np.searchsorted(self.starts[chosen], edges))


def _copy(values: "array[Any]", count: int) -> NDArray[Any]:
    # A view would stop the array from growing, should a blocked loop come back to life.
    return np.frombuffer(values[:count], values.typecode)


def _keeps_up(latency: Times, duration: float) -> bool | None:
    """Tell whether no queue grew through the run, or None if there are too few samples to see.

    Medians are not moved by one stall, nor by requests whose own times vary widely. A burst of
    arrivals near the end does move them, but then some requests before it still found no queue.
    """
    size = max(latency.size // 10, _END_SAMPLES)
    if latency.size < 2 * size:
        return None
    allowed = _GROWTH * max(duration, 1.0)
    growth = median_with_bounds(latency[-size:])[0] - median_with_bounds(latency[:size])[2]
    [quickest], [lately] = (quantiles(latency[start:], [5]) for start in (0, -latency.size // 3))
    return growth <= allowed or lately - quickest <= allowed / 4


def median_with_bounds(times: Times) -> list[float]:
    margin = 100 / math.sqrt(times.size)  # two standard errors of the median's rank
    return quantiles(times, [50 - margin, 50, 50 + margin])


def quantiles(times: ArrayLike, percents: list[float]) -> list[float]:
    """Return, for each percentage, the smallest sample that so many are at or below."""
    ordered = np.sort(times)
    ranks = [math.ceil(round(ordered.size * percent / 100, 6)) for percent in percents]
    return [float(ordered[max(rank - 1, 0)]) for rank in ranks]


def percentiles(times: Times) -> Percentiles:
    if not times.size:
        return dict.fromkeys([*PERCENTILES, MEAN])
    found = zip(PERCENTILES, quantiles(times, list(PERCENTILES.values())), strict=True)
    return {**dict(found), MEAN: float(times.mean(dtype=np.float64))}


def samples_needed(percent: float) -> int:
    return round(_TAIL_SAMPLES * 100 / (100 - percent))
