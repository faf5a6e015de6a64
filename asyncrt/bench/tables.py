"""A result as tables of text, which the terminal and the HTML page each lay out in their way."""

from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from asyncrt.bench.document import (
    PERCENTILES,
    Document,
    KernelRow,
    Profile,
    Run,
    Verdict,
    meets_budgets,
    runs_of,
)
from asyncrt.bench.settings import ERRORS
from asyncrt.bench.units import duration, number
from asyncrt.values.text import printable


class Row(NamedTuple):
    cells: list[str]
    tone: str = ""  # "good", "bad" or "strong"


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[Row]
    labels: int = 1  # how many of the first columns hold words rather than figures
    notes: tuple[str, ...] = ()


def describe_load(rate: float | None, concurrency: int | None) -> str:
    if rate is not None:
        return f"{number(rate)}/s"
    return f"{concurrency:,} client{'' if concurrency == 1 else 's'}"


def load_of(run: Run) -> str:
    return describe_load(run["rate"], run["concurrency"])


def heading(document: Document) -> str:
    """Say what load the document's own figures were measured under."""
    arrivals = document["settings"]["arrivals"].replace("poisson", "Poisson")
    if document["rate"] is None:
        load = f"closed loop of {load_of(document)}"
    else:
        load = f"open loop at {load_of(document)}, {arrivals} arrivals"
    stopped = f" (stopped: {document['stopped']})" if document["stopped"] else ""
    return f"{load}, {duration(document['duration'])}{stopped}"


def warnings(document: Document) -> Iterator[str]:
    """Yield each run's warnings. A search overloads its target by design, so only the peak's."""
    runs = [document] if document["settings"]["find_peak"] else runs_of(document)
    for run in runs:
        place = f"at {load_of(run)}: " if len(runs) > 1 else ""
        yield from (place + warning["message"] for warning in run["warnings"])


def tables(document: Document, kernels: int) -> Iterator[Table]:
    """Yield the report's tables, with at most about `kernels` rows of the profile."""
    if document["sweep"]:
        yield _sweep(document)
    yield _latency(document)
    if document["budgets"]:
        rows = [_budget(verdict) for verdict in document["budgets"]]
        yield Table("Budgets", ["budget", "limit", "measured", "verdict"], rows)
    if document["profile"] is not None:
        yield _kernels(document["profile"], kernels)


def _sweep(document: Document) -> Table:
    judged = bool(document["budgets"])
    header = ["load", "done/s", *PERCENTILES, "errors", *["budgets"] * judged]
    rows = []
    for run in document["sweep"]:
        requests = run["requests"]
        errors = requests["failed"] + requests["shed"] + requests["timed_out"]
        latency = map(duration, run["latency"].values())
        cells = [load_of(run), number(run["throughput"]), *latency, f"{errors:,}"]
        rows.append(_with_verdict(cells, meets_budgets(run)) if judged else Row(cells))
    if not document["settings"]["find_peak"]:
        return Table("Sweep", header, rows)
    peak = "none; no rate met the budgets"
    if document["peak"] is not None:
        peak = f"{number(document['peak'])} requests/s"
    return Table("Search for the peak", header, rows, notes=(f"peak: {peak}",))


def _latency(run: Run) -> Table:
    series = {
        "latency": run["latency"],
        "uncorrected": run["uncorrected"],
        "generator lateness": run["lateness"],
        "loop lag": run["loop_lag"],
    }
    rows = [
        Row([name, *map(duration, times.values())], "strong" if name == "latency" else "")
        for name, times in series.items()
    ]
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in run["requests"].items()]
    pauses = run["gc"]
    lengths = f", {duration(pauses['total'])} in all, the longest {duration(pauses['max'])}"
    notes = (
        f"throughput: {number(run['throughput'])} requests/s",
        f"requests: {', '.join(counts)}",
        *(printable(f"  {f['count']:,} x {f['type']}: {f['message']}") for f in run["failures"]),
        f"GC pauses: {pauses['count']:,}{lengths if pauses['count'] else ''}",
    )
    return Table(f"Latency at {load_of(run)}", ["", *PERCENTILES], rows, notes=notes)


def _budget(verdict: Verdict) -> Row:
    show = _share if verdict["name"] == ERRORS else duration
    cells = [verdict["name"], show(verdict["limit"]), show(verdict["measured"])]
    return _with_verdict(cells, verdict["met"])


def _share(share: float | None) -> str:
    return "-" if share is None else f"{number(share * 100)}%"


def _with_verdict(cells: list[str], met: bool) -> Row:
    return Row([*cells, "met"], "good") if met else Row([*cells, "MISSED"], "bad")


def _kernels(profile: Profile, limit: int) -> Table:
    kernels = profile["kernels"]
    wrong = [kernel for kernel in kernels if kernel["advice"]]
    notes = [f"{_label(kernel)} {kernel['advice']}" for kernel in wrong[:limit]]
    if len(kernels) > limit:
        notes.insert(0, f"and {len(kernels) - limit:,} more, which the JSON lists")
    header = ["kernel", "runs as", "calls", "queued", "ran", "cost", "critical"]
    title = f"Kernels (medians of {profile['requests']:,} requests, in a pass of their own)"
    return Table(title, header, list(map(_kernel, kernels[:limit])), 2, tuple(notes))


def _kernel(kernel: KernelRow) -> Row:
    cells = [
        _label(kernel),
        kernel["placement"],
        f"{kernel['calls']:,}",
        duration(kernel["queue_time"]),
        duration(kernel["run_time"]),
        "-" if kernel["cost"] is None else f"{kernel['cost']:,}",
        f"{kernel['critical_share']:.1%}",
    ]
    return Row(cells, "bad" if kernel["advice"] else "")


def _label(kernel: KernelRow) -> str:
    location = kernel["location"] or ""
    if PurePath(location).is_absolute():
        location = PurePath(location).name
    return printable(f"{kernel['name']} ({location})" if location else kernel["name"])
