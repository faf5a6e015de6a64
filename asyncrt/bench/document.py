"""The stored result, which is also what every report is drawn from. Times are in seconds.

A change that an older reader would misread needs a new `FORMAT`.
"""

from typing import Any, TypeAlias, TypedDict, cast

FORMAT = 1
SECTIONS = 10  # the stretches of a run whose spread gives a comparison its confidence intervals
PERCENTILES = {"p50": 50.0, "p90": 90.0, "p95": 95.0, "p99": 99.0, "p99.9": 99.9, "max": 100.0}
MEAN = "mean"
STATISTICS = (MEAN, *PERCENTILES)

# A time for each of `STATISTICS`, or None where there is no sample.
Percentiles: TypeAlias = dict[str, float | None]


class Requests(TypedDict):
    completed: int
    failed: int
    shed: int
    timed_out: int


class Failure(TypedDict):
    """Failed requests that said the same, or the same but for their numbers and quoted names."""

    type: str
    message: str  # of the first one
    pattern: str | None  # if the messages differ, what they share
    count: int
    latency: Percentiles


class Stream(TypedDict):
    items: int
    first_item: Percentiles
    between_items: Percentiles


class Pauses(TypedDict):
    count: int
    total: float
    max: float


class Slice(TypedDict):
    """The requests that were planned in one stretch of a run."""

    start: float
    samples: int
    latency: Percentiles
    first_item: Percentiles | None


class Traffic(TypedDict):
    """Requests a second, in one stretch of a run."""

    start: float
    throughput: float
    errors: float


class Verdict(TypedDict):
    name: str
    limit: float
    measured: float | None
    met: bool
    too_few_samples: bool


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
    failed_latency: Percentiles
    stream: Stream | None
    gc: Pauses
    throughput: float
    kept_up: bool
    requests: Requests
    statuses: dict[str, int]
    failures: list[Failure]
    budgets: list[Verdict]
    warnings: list[Caution]
    curve: list[list[float]]  # [percentile, latency]
    timeline: list[Slice]
    sections: list[Slice]
    traffic: list[Traffic]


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


def fill_in(document: Document) -> None:
    """Give a stored result an empty value for each field that was added after it was written."""
    for run in cast(list[dict[str, Any]], [document, *document["sweep"]]):
        run |= {"stream": None, "kept_up": True, "statuses": {}, "traffic": []} | run
        run.setdefault("failed_latency", dict.fromkeys(STATISTICS))
        for part in (run, *run["timeline"], *run["sections"]):
            part["latency"] = {"p95": None, MEAN: None} | part["latency"]
        for part in (*run["timeline"], *run["sections"]):
            part.setdefault("first_item", None)
        for failure in run["failures"]:
            failure |= {"pattern": None, "latency": dict.fromkeys(STATISTICS)} | failure
        for verdict in run["budgets"]:
            verdict.setdefault("too_few_samples", False)


def count_errors(run: Run) -> tuple[int, int]:
    """Return how many requests failed, were shed or timed out, and how many there were in all."""
    requests = run["requests"]
    errors = requests["failed"] + requests["shed"] + requests["timed_out"]
    return errors, errors + requests["completed"]


def meets_budgets(run: Run) -> bool:
    return run["requests"]["completed"] > 0 and all(budget["met"] for budget in run["budgets"])


def passed(document: Document) -> bool:
    """Tell whether a peak was found or, without a search, whether each run met its budgets."""
    if document["stopped"] is not None:
        return False
    if document["settings"]["find_peak"]:
        return document["peak"] is not None and meets_budgets(document)
    return all(map(meets_budgets, runs_of(document)))
