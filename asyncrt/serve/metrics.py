"""What the server counts.

A `Table` maps a metric's label values to a row of numbers: one for a counter or a gauge, and for a
histogram the count in each bucket and then the sum. Rows add up element by element, which is how
the figures of several workers, or of several versions, are joined.

Label values come only from the configuration and the code, and never from a request.
"""

import operator
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable
from typing import Literal, NamedTuple

Labels = tuple[str, ...]
Table = dict[Labels, list[float]]
Snapshot = dict[str, Table]  # by the metric's name


class Metric(NamedTuple):
    name: str
    kind: Literal["counter", "gauge", "histogram"]
    labels: Labels
    summary: str
    bounds: tuple[float, ...] = ()


def _growing(first: float, factor: float, count: int) -> tuple[float, ...]:
    return tuple(first * factor**index for index in range(count))


# The buckets are TensorFlow Serving's, so that one observation serves under both names.
_SECONDS = _growing(10e-6, 1.8, 33)
_VERSION = ("model", "version")
_CALL = (*_VERSION, "api", "protocol")

REQUESTS = Metric("asyncrt_requests_total", "counter", (*_CALL, "status"), "Requests that ended.")
REQUEST_TIME = Metric(
    "asyncrt_request_seconds", "histogram", _CALL, "The time of successful requests.", _SECONDS
)
MODEL_TIME = Metric(
    "asyncrt_model_seconds", "histogram", _CALL, "Their time in queues and the model.", _SECONDS
)
IN_FLIGHT = Metric("asyncrt_requests_in_flight", "gauge", _VERSION, "Requests not yet answered.")
QUEUED = Metric("asyncrt_requests_queued", "gauge", _VERSION, "Those that wait to start.")
AVAILABLE = Metric("asyncrt_model_available", "gauge", _VERSION, "Workers that serve a version.")
LOADS = Metric("asyncrt_model_loads_total", "counter", (*_VERSION, "status"), "Attempts to load.")
BATCH_ROWS = Metric(
    "asyncrt_batch_rows", "histogram", _VERSION, "The rows in each batch.", _growing(1, 2, 13)
)
BATCH_WAIT = Metric(
    "asyncrt_batch_wait_seconds",
    "histogram",
    _VERSION,
    "The time that requests waited for their batch to start.",
    _growing(100e-6, 1.2, 52),
)
EXAMPLES = Metric(
    "asyncrt_multi_inference_examples",
    "histogram",
    _VERSION,
    "The examples in each MultiInference request.",
    _growing(1, 2, 15),
)
_WARM_UP = (*_VERSION, "path", "status")
WARM_UP_TIME = Metric(
    "asyncrt_warm_up_seconds", "histogram", _WARM_UP, "The time of each warm-up.", _SECONDS
)
WARM_UP_RECORDS = Metric(
    "asyncrt_warm_up_records_total", "counter", _WARM_UP, "Records read from warm-up files."
)
METRICS = (
    *(REQUESTS, REQUEST_TIME, MODEL_TIME, IN_FLIGHT, QUEUED, AVAILABLE, LOADS),
    *(BATCH_ROWS, BATCH_WAIT, EXAMPLES, WARM_UP_TIME, WARM_UP_RECORDS),
)


class Metrics:
    """The counters and histograms of one process. Only its loop's thread may use them."""

    def __init__(self) -> None:
        self._tables: Snapshot = defaultdict(dict)
        self._rows_of_successes: dict[Labels, tuple[list[float], ...]] = {}

    def count(self, metric: Metric, labels: Labels, amount: int = 1) -> None:
        self._row(metric, labels)[0] += amount

    def observe(self, metric: Metric, labels: Labels, value: float) -> None:
        row = self._row(metric, labels)
        row[bisect_left(metric.bounds, value)] += 1
        row[-1] += value

    def count_inference(self, labels: Labels, seconds: float, model_seconds: float) -> None:
        """Count one that succeeded. Nearly every request is one, so its rows are kept at hand."""
        rows = self._rows_of_successes.get(labels)
        if rows is None:
            rows = self._rows_of_successes[labels] = (
                self._row(REQUESTS, (*labels, "OK")),
                self._row(REQUEST_TIME, labels),
                self._row(MODEL_TIME, labels),
            )
        requests, times, model_times = rows
        requests[0] += 1
        times[bisect_left(_SECONDS, seconds)] += 1
        times[-1] += seconds
        model_times[bisect_left(_SECONDS, model_seconds)] += 1
        model_times[-1] += model_seconds

    def _row(self, metric: Metric, labels: Labels) -> list[float]:
        size = len(metric.bounds) + 2 if metric.kind == "histogram" else 1
        return self._tables[metric.name].setdefault(labels, [0] * size)

    def forget(self, model: str, version: str) -> None:
        """Move a version's figures under the empty version, so that the model's totals hold."""
        self._rows_of_successes.clear()
        for metric in METRICS:
            table = self._tables[metric.name]
            for labels in [labels for labels in table if labels[:2] == (model, version)]:
                named = zip(metric.labels, labels, strict=True)
                kept = tuple("" if name in ("version", "path") else value for name, value in named)
                add_row(table, kept, table.pop(labels))

    def snapshot(self) -> Snapshot:
        return add_snapshots([self._tables])


def add_row(table: Table, labels: Labels, row: list[float]) -> None:
    table[labels] = list(map(operator.add, table[labels], row) if labels in table else row)


def add_snapshots(snapshots: Iterable[Snapshot]) -> Snapshot:
    total: Snapshot = {}
    for snapshot in snapshots:
        for name, table in snapshot.items():
            for labels, row in table.items():
                add_row(total.setdefault(name, {}), labels, row)
    return total


def without_gauges(snapshot: Snapshot) -> Snapshot:
    """Return what still holds once the process that took `snapshot` has gone."""
    return {m.name: snapshot.get(m.name, {}) for m in METRICS if m.kind != "gauge"}
