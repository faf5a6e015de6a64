"""A result as tables of text, which the terminal and the HTML page each lay out in their way."""

import math
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from asyncrt.bench.cautions import FAILING, GENERATOR
from asyncrt.bench.document import (
    STATISTICS,
    Document,
    Failure,
    KernelRow,
    Percentiles,
    Profile,
    Run,
    Verdict,
    count_errors,
    meets_budgets,
    runs_of,
)
from asyncrt.bench.settings import ERRORS, THROUGHPUT
from asyncrt.bench.units import duration, number
from asyncrt.values.text import printable

_FAILURE_ROWS = 10


class Row(NamedTuple):
    cells: list[str]
    tone: str = ""  # "good", "doubtful", "bad" or "strong"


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
    """Yield each run's warnings, with the alarms first."""
    yield from alarms(document)
    yield from (message for code, message in _warnings(document) if code != FAILING)


def alarms(document: Document) -> list[str]:
    """Return what must be read before any figure."""
    return [message for code, message in _warnings(document) if code == FAILING]


def _warnings(document: Document) -> Iterator[tuple[str, str]]:
    # A search overloads its target by design, so only the peak's warnings matter.
    runs = [document] if document["settings"]["find_peak"] else runs_of(document)
    for run in runs:
        place = f"at {load_of(run)}: " if len(runs) > 1 else ""
        yield from ((warning["code"], place + warning["message"]) for warning in run["warnings"])
    above = [
        run for run in document["sweep"] if (run["rate"] or 0) > (document["peak"] or math.inf)
    ]
    if above and any(warning["code"] == GENERATOR for warning in above[0]["warnings"]):
        limit = f"at {load_of(above[0])} the generator was the bottleneck"
        yield GENERATOR, f"{limit}, so the target's own peak may be higher"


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
    judged, is_search = bool(document["budgets"]), document["settings"]["find_peak"]
    header = ["load", "done/s", *STATISTICS, "errors", *["budgets"] * judged]
    rows = []
    for run in document["sweep"]:
        errors = f"{count_errors(run)[0]:,}"
        cells = [load_of(run), number(run["throughput"]), *_times(run["latency"]), errors]
        if is_search and meets_budgets(run) and not run["kept_up"]:
            rows.append(Row([*cells, "BEHIND"], "bad"))
        elif judged:
            is_doubtful = any(verdict["too_few_samples"] for verdict in run["budgets"])
            rows.append(_with_verdict(cells, meets_budgets(run), is_doubtful))
        else:
            rows.append(Row(cells))
    if not is_search:
        return Table("Sweep", header, rows)
    peak = "none; at no rate did the target keep up and meet the budgets"
    if document["peak"] is not None:
        peak = f"{number(document['peak'])} requests/s"
    return Table("Search for the peak", header, rows, notes=(f"peak: {peak}",))


def _times(times: Percentiles) -> list[str]:
    return [duration(times.get(name)) for name in STATISTICS]


def _latency(run: Run) -> Table:
    rows = [Row(["latency", *_times(run["latency"])], "strong")]
    if stream := run["stream"]:
        rows.append(Row(["first item", *_times(stream["first_item"])], "strong"))
        rows.append(Row(["between items", *_times(stream["between_items"])], "strong"))
    if run["failed_latency"]["max"] is not None:
        rows.append(Row(["failed or shed", *_times(run["failed_latency"])], "bad"))
    rows.append(Row(["uncorrected", *_times(run["uncorrected"])]))
    rows.append(Row(["generator lateness", *_times(run["lateness"])]))
    rows.append(Row(["loop lag", *_times(run["loop_lag"])]))
    return Table(f"Latency at {load_of(run)}", ["", *STATISTICS], rows, notes=tuple(_counts(run)))


def _counts(run: Run) -> Iterator[str]:
    yield f"throughput: {number(run['throughput'])} requests/s"
    if stream := run["stream"]:
        yield f"items: {stream['items']:,}"
    if statuses := run["statuses"]:
        yield f"status codes: {', '.join(f'{n:,} x {status}' for status, n in statuses.items())}"
    counts = [f"{count:,} {name.replace('_', ' ')}" for name, count in run["requests"].items()]
    yield f"requests: {', '.join(counts)}"
    yield from map(_failure, run["failures"][:_FAILURE_ROWS])
    if rest := run["failures"][_FAILURE_ROWS:]:
        yield f"  and {len(rest):,} more kinds of failure, which the JSON lists"
    pauses = run["gc"]
    lengths = f", {duration(pauses['total'])} in all, the longest {duration(pauses['max'])}"
    yield f"GC pauses: {pauses['count']:,}{lengths if pauses['count'] else ''}"


def _failure(failure: Failure) -> str:
    facts = ["and others like it"] if failure["pattern"] else []
    if (median := failure["latency"]["p50"]) is not None:
        facts.append(f"p50 {duration(median)}")
    said = f"  {failure['count']:,} x {failure['type']}: {failure['message']}"
    return printable(f"{said} ({'; '.join(facts)})" if facts else said)


def _budget(verdict: Verdict) -> Row:
    show = {ERRORS: _share, THROUGHPUT: _rate}.get(verdict["name"], duration)
    cells = [verdict["name"], show(verdict["limit"]), show(verdict["measured"])]
    return _with_verdict(cells, verdict["met"], verdict["too_few_samples"])


def _rate(rate: float | None) -> str:
    return "-" if rate is None else f"{number(rate)}/s"


def _share(share: float | None) -> str:
    return "-" if share is None else f"{number(share * 100)}%"


def _with_verdict(cells: list[str], met: bool, is_doubtful: bool) -> Row:
    if met and is_doubtful:
        return Row([*cells, "met, on too few samples"], "doubtful")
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
