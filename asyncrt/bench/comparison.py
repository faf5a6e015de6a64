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

from asyncrt.bench.document import FORMAT, PERCENTILES, SECTIONS, Document, Run, runs_of
from asyncrt.bench.samples import samples_needed
from asyncrt.bench.tables import Row, Table, load_of
from asyncrt.bench.units import duration, number
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import FILE_SIZE

NO_DIFFERENCE = "no clear difference"
TOO_FEW = "too few samples"
# Student's t for 99%. It has the degrees of freedom of just one run's sections, to be safe.
_T = 3.25
# Two processes differ by about this much in ways that neither can see in itself.
_SMALLEST_CHANGE = 0.05
_TONES = {"better": "good", "worse": "bad"}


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
    names = ("rate", "concurrency", "arrivals", "timeout")
    if unlike := [n for n in names if before["settings"].get(n) != after["settings"].get(n)]:
        yield f"the results were measured with different settings: {', '.join(unlike)}"


def _compare_runs(before: Run, after: Run) -> Table:
    rows = []
    for name, percent in PERCENTILES.items():
        if percent < 100:
            cells = [name, duration(before["latency"][name]), duration(after["latency"][name])]
            rows.append(_row(cells, _latency(before, name), _latency(after, name), "worse"))
    cells = ["done/s", number(before["throughput"]), number(after["throughput"])]
    rows.append(_row(cells, _throughput(before), _throughput(after), "better"))
    loads = " and ".join(dict.fromkeys([load_of(before), load_of(after)]))
    errors = [_error_share(before), _error_share(after)]
    note = f"failed, shed or timed out: {errors[0]:.2%} before, {errors[1]:.2%} after"
    header = ["", "before", "after", "change", "99% interval", "verdict"]
    return Table(f"Comparison at {loads}", header, rows, notes=(note,) if any(errors) else ())


def _latency(run: Run, name: str) -> Estimate | None:
    if sum(section["samples"] for section in run["sections"]) < samples_needed(PERCENTILES[name]):
        return None
    return estimate(run["latency"][name], [section["latency"][name] for section in run["sections"]])


def _throughput(run: Run) -> Estimate | None:
    counts = [section["samples"] for section in run["sections"]]
    spread = estimate(sum(counts) / SECTIONS, counts)
    return Estimate(run["throughput"], spread.variance) if spread and run["throughput"] else None


def _error_share(run: Run) -> float:
    total = sum(cast(dict[str, int], run["requests"]).values())
    return 1 - run["requests"]["completed"] / total if total else 0.0


def _row(cells: list[str], before: Estimate | None, after: Estimate | None, rise: str) -> Row:
    """`rise` is the verdict on a figure that has clearly gone up."""
    if before is None or after is None:
        return Row([*cells, "-", "-", TOO_FEW])
    change = change_between(before, after)
    fall = "better" if rise == "worse" else "worse"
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
        compare(document, document)
        _compare_runs(document, document)
        list(differences(document, document))
    except KeyError as error:
        raise ProgramError(f"the benchmark result lacks {error}", file) from error
    except (TypeError, ValueError, AttributeError, ArithmeticError) as error:
        raise ProgramError(f"the benchmark result is damaged: {error}", file) from error
    return document
