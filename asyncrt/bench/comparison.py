"""Did a change make it worse? Two results, compared with confidence intervals.

Neighbouring requests share queues and stalls, so they are not independent samples, and treating
them as such gives intervals that are far too narrow. This uses *sectioning* instead: a run is cut
into a few long stretches, which are nearly independent, and the spread of a figure over them
estimates its error over the whole run. It works on logarithms, so that the interval is of a ratio.
"""

import json
import math
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple, cast

from asyncrt.bench.document import (
    FORMAT,
    MEAN,
    PERCENTILES,
    SECTIONS,
    Document,
    Percentiles,
    Run,
    count_errors,
    fill_in,
    runs_of,
)
from asyncrt.bench.samples import samples_needed
from asyncrt.bench.tables import Row, Table, load_of
from asyncrt.bench.units import duration, number
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import FILE_SIZE

BETTER, WORSE = "better", "worse"
NO_DIFFERENCE = "no clear difference"
TOO_FEW = "too few samples"
# Student's t for 99%. It has the degrees of freedom of just one run's sections, to be safe.
_T = 3.25
# Two processes differ by about this much in ways that neither can see in itself.
_SMALLEST_CHANGE = 0.05
_TONES = {BETTER: "good", WORSE: "bad"}
_THROUGHPUT = "done/s"
_STREAM_PERCENTILES = ("p50", "p99")


class Estimate(NamedTuple):
    value: float
    variance: float  # of its logarithm


class Change(NamedTuple):
    """After divided by before, and the 99% confidence interval of that."""

    ratio: float
    low: float
    high: float

    @property
    def is_clear(self) -> bool:
        return abs(self.ratio - 1) >= _SMALLEST_CHANGE and not self.low <= 1 <= self.high


def estimate(whole: float | None, sections: Sequence[float | None]) -> Estimate | None:
    """Return None unless the run and each of its sections has the figure."""
    known = [section for section in sections if section]
    if not whole or len(known) < SECTIONS:
        return None
    squares = sum(math.log(section / whole) ** 2 for section in known)
    return Estimate(whole, squares / (SECTIONS - 1) / SECTIONS)


def change_between(before: Estimate, after: Estimate) -> Change:
    ratio = after.value / before.value
    margin = math.exp(_T * math.sqrt(before.variance + after.variance))
    return Change(ratio, ratio / margin, ratio * margin)


def compare(before: Document, after: Document) -> list[Table]:
    """Compare the runs at each load that both have, else the results' own figures."""
    earlier = {load_of(run): run for run in runs_of(before)}
    pairs = [(earlier[load_of(run)], run) for run in runs_of(after) if load_of(run) in earlier]
    if not pairs or before["peak"] or after["peak"]:
        pairs = [(before, after)]
    return [_compare_runs(*pair) for pair in pairs]


def differences(before: Document, after: Document) -> Iterator[str]:
    """Yield warnings about what else differs between two results."""
    if before["machine"] | {"asyncrt": ""} != after["machine"] | {"asyncrt": ""}:
        yield "the results come from different machines or environments"
    names = ("rate", "concurrency", "arrivals", "timeout", "requests")
    if unlike := [n for n in names if before["settings"].get(n) != after["settings"].get(n)]:
        yield f"the results were measured with different settings: {', '.join(unlike)}"


def regressions(before: Document, after: Document) -> list[str]:
    """Name each figure that is clearly worse."""
    if before["peak"] and after["settings"]["find_peak"] and not after["peak"]:
        return ["the peak"]
    # Two peaks are two loads, and the higher may well have the higher latency within its budget.
    are_peaks = before["peak"] and after["peak"]
    return [
        f"{row.cells[0]} {table.title.removeprefix('Comparison ')}"
        for table in compare(before, after)
        for row in table.rows
        if row.cells[-1] == WORSE and (not are_peaks or row.cells[0] == _THROUGHPUT)
    ]


def _compare_runs(before: Run, after: Run) -> Table:
    rows = []
    for name in (MEAN, *PERCENTILES):
        # A result from before the mean and p95 were stored has neither.
        is_absent = any(r["latency"][name] is None and r["latency"]["p50"] for r in (before, after))
        if name != "max" and not is_absent:
            cells = [name, duration(before["latency"][name]), duration(after["latency"][name])]
            rows.append(_row(cells, _latency(before, name), _latency(after, name), WORSE))
    if (earlier := before["stream"]) and (later := after["stream"]):
        for name in _STREAM_PERCENTILES:
            times = [duration(stream["first_item"][name]) for stream in (earlier, later)]
            estimates = _first_item(before, name), _first_item(after, name)
            rows.append(_row([f"first item {name}", *times], *estimates, WORSE))
    cells = [_THROUGHPUT, number(before["throughput"]), number(after["throughput"])]
    rows.append(_row(cells, _throughput(before), _throughput(after), BETTER))
    if count_errors(before)[0] or count_errors(after)[0]:
        rows.append(_errors(before, after))
    loads = " and ".join(dict.fromkeys([load_of(before), load_of(after)]))
    header = ["", "before", "after", "change", "99% interval", "verdict"]
    return Table(f"Comparison at {loads}", header, rows)


def _latency(run: Run, name: str) -> Estimate | None:
    return _statistic(run, name, run["latency"], [part["latency"] for part in run["sections"]])


def _first_item(run: Run, name: str) -> Estimate | None:
    assert run["stream"] is not None
    parts = [part["first_item"] or {} for part in run["sections"]]
    return _statistic(run, name, run["stream"]["first_item"], parts)


def _statistic(
    run: Run, name: str, whole: Percentiles, parts: list[Percentiles]
) -> Estimate | None:
    count = sum(section["samples"] for section in run["sections"])
    if count < samples_needed(PERCENTILES.get(name, 50)):
        return None
    return estimate(whole[name], [part.get(name) for part in parts])


def _throughput(run: Run) -> Estimate | None:
    counts = [section["samples"] for section in run["sections"]]
    spread = estimate(sum(counts) / SECTIONS, counts)
    return Estimate(run["throughput"], spread.variance) if spread and run["throughput"] else None


def _errors(before: Run, after: Run) -> Row:
    """Compare the shares of errors by their difference, since one of them is often zero."""
    (errors, total), (new_errors, new_total) = count_errors(before), count_errors(after)
    if not total or not new_total:
        return Row(["errors", "-", "-", "-", "-", TOO_FEW])
    share, new_share = errors / total, new_errors / new_total
    pooled = (errors + new_errors) / (total + new_total)
    margin = _T * math.sqrt(pooled * (1 - pooled) * (1 / total + 1 / new_total))
    change = new_share - share
    verdict = NO_DIFFERENCE
    if abs(change) > max(margin, _SMALLEST_CHANGE * share):
        verdict = WORSE if change > 0 else BETTER
    interval = f"{max(change - margin, -1):+.1%} to {min(change + margin, 1):+.1%}"
    cells = ["errors", f"{share:.2%}", f"{new_share:.2%}", f"{change:+.2%}", interval, verdict]
    return Row(cells, _TONES.get(verdict, ""))


def _row(cells: list[str], before: Estimate | None, after: Estimate | None, rise: str) -> Row:
    """`rise` is the verdict on a figure that has clearly gone up."""
    if before is None or after is None:
        return Row([*cells, "-", "-", TOO_FEW])
    change = change_between(before, after)
    fall = BETTER if rise == WORSE else WORSE
    verdict = (rise if change.ratio > 1 else fall) if change.is_clear else NO_DIFFERENCE
    interval = f"{change.low - 1:+,.0%} to {change.high - 1:+,.0%}"
    return Row([*cells, f"{change.ratio - 1:+,.1%}", interval, verdict], _TONES.get(verdict, ""))


def read_result(file: str) -> Document:
    """Read what `--json` wrote, and check all that a comparison will use of it."""
    if Path(file).stat().st_size > FILE_SIZE.value:
        raise ProgramError(FILE_SIZE.refusal("the file"), file)
    try:
        data: Any = json.loads(Path(file).read_bytes())
    except (ValueError, RecursionError) as error:
        raise ProgramError(f"not a benchmark result in JSON: {error}", file) from error
    version = data.get("format") if isinstance(data, dict) else None
    if version is None:
        raise ProgramError("not a benchmark result: it has no 'format'", file)
    if version != FORMAT:
        raise ProgramError(f"its format is {version!r}, and this asyncrt reads {FORMAT}", file)
    document = cast(Document, data)
    try:
        fill_in(document)
        compare(document, document)
        _compare_runs(document, document)
        list(differences(document, document))
    except KeyError as error:
        raise ProgramError(f"the benchmark result lacks {error}", file) from error
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ProgramError(f"the benchmark result is damaged: {error}", file) from error
    return document
