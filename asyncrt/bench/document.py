"""The stored result, which is also what every report is drawn from. Times are in seconds.

A change that an older reader would misread needs a new `FORMAT`.
"""

from typing import Any, TypeAlias, TypedDict

FORMAT = 1
SECTIONS = 10  # the stretches of a run whose spread gives a comparison its confidence intervals
PERCENTILES = {"p50": 50.0, "p90": 90.0, "p99": 99.0, "p99.9": 99.9, "max": 100.0}

# A time for each key of `PERCENTILES`, or None where there is no sample.
Percentiles: TypeAlias = dict[str, float | None]


class Requests(TypedDict):
    completed: int
    failed: int
    shed: int
    timed_out: int


class Failure(TypedDict):
    type: str
    message: str  # of the first one
    count: int


class Pauses(TypedDict):
    count: int
    total: float
    max: float


class Slice(TypedDict):
    """The requests that were planned in one stretch of a run."""

    start: float
    samples: int
    latency: Percentiles


class Verdict(TypedDict):
    name: str
    limit: float
    measured: float | None
    met: bool


class Caution(TypedDict):
    code: str
    message: str


class Run(TypedDict):
    """What one level of load measured."""

    rate: float | None
    concurrency: int | None
    duration: float
    latency: Percentiles
    uncorrected: Percentiles
    lateness: Percentiles
    loop_lag: Percentiles
    gc: Pauses
    throughput: float
    requests: Requests
    failures: list[Failure]
    budgets: list[Verdict]
    warnings: list[Caution]
    curve: list[list[float]]  # [percentile, latency]
    timeline: list[Slice]
    sections: list[Slice]


class KernelRow(TypedDict):
    name: str
    location: str | None
    placement: str
    calls: int
    queue_time: float
    run_time: float
    critical_share: float
    cost: int | None
    advice: str | None


class Profile(TypedDict):
    requests: int
    concurrency: int
    kernels: list[KernelRow]


class Document(Run):
    """A result. Its own figures are those of the only run, of the peak, or of a sweep's last."""

    format: int
    target: str
    started: str
    settings: dict[str, Any]
    machine: dict[str, Any]
    stopped: str | None  # why it ended early
    peak: float | None
    sweep: list[Run]
    profile: Profile | None


def runs_of(document: Document) -> list[Run]:
    return document["sweep"] or [document]


def meets_budgets(run: Run) -> bool:
    return run["requests"]["completed"] > 0 and all(budget["met"] for budget in run["budgets"])


def passed(document: Document) -> bool:
    """Tell whether a peak was found or, without a search, whether each run met its budgets."""
    if document["stopped"] is not None:
        return False
    if document["settings"]["find_peak"]:
        return document["peak"] is not None
    return all(map(meets_budgets, runs_of(document)))
