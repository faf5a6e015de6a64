"""Warnings: the reasons not to take a run's figures at face value."""

from collections.abc import Iterator

from asyncrt.bench.document import PERCENTILES, Caution, Run, count_errors
from asyncrt.bench.recording import COMPLETED, DROPPED, Recording
from asyncrt.bench.samples import Samples, median_with_bounds, quantiles, samples_needed
from asyncrt.bench.settings import MAX_IN_FLIGHT, Budget
from asyncrt.bench.units import duration, number

FAILING = "failing"  # the code of the warning that every report puts first
GENERATOR = "generator"

_UNSTABLE_RATIO = 1.25
_NOTICEABLE = 50e-6
# Starting a request is about a third of what the generator spends on it.
_BUSY_GENERATOR = 0.2
_CONNECTING_SHARE, _FEW_CONNECTIONS = 0.1, 16
_LATE = 1e-3
# On a loop that is too busy, a request waits one turn to start and several more for its reply.
_LATE_SHARE = 0.1


def cautions(
    run: Run, recording: Recording, samples: Samples, budgets: tuple[Budget, ...]
) -> Iterator[Caution]:
    found = {
        FAILING: _failing(run),
        "stopped": _stopped(recording),
        "budget": _unproven(run, samples, budgets),
        "samples": _too_few(samples),
        "behind": _behind(run),
        "unstable": _unstable(samples),
        "compiling": _compiling(recording),
        "connections": _reconnecting(run, recording),
        "redirected": _redirected(run),
        GENERATOR: _generator_limits(recording, samples),
        "dropped": _dropped(samples),
    }
    if found[GENERATOR] is None:
        found["late"] = _late(recording, samples)
    for code, message in found.items():
        if message is not None:
            yield Caution(code=code, message=message)


def _stopped(recording: Recording) -> str | None:
    if recording.only_warmup:
        return "the run stopped during its warm-up, so these figures are the warm-up's"
    if recording.unfinished:
        return f"the figures leave out {recording.unfinished:,} in flight when the run stopped"
    return None


def _failing(run: Run) -> str | None:
    errors, total = count_errors(run)
    if 2 * errors < total or not total:
        return None
    kinds = {"failed": "failed", "shed": "were shed", "timed_out": "timed out"}
    counts: dict[str, int] = dict(run["requests"])  # type: ignore[arg-type]
    what = ", ".join(f"{counts[key]:,} {verb}" for key, verb in kinds.items() if counts[key])
    if errors == total:
        return f"the run failed: no request completed ({what})"
    return (
        f"the run mostly failed: {errors / total:.1%} of {total:,} requests were errors ({what}),"
        " so the latency is not that of a working target"
    )


def _unproven(run: Run, samples: Samples, budgets: tuple[Budget, ...]) -> str | None:
    short = [
        f"{budget.name} ({getattr(samples, budget.series).size:,}"
        f" of the {samples_needed(budget.percentile or 0):,} that it needs)"
        for budget, verdict in zip(budgets, run["budgets"], strict=True)
        if verdict["met"] and verdict["too_few_samples"]
    ]
    if not short:
        return None
    return f"a budget was met on too few samples to rely on: {', '.join(short)}; run for longer"


def _too_few(samples: Samples) -> str | None:
    if not samples.counts[COMPLETED]:
        return None if sum(samples.counts) else "no request completed"
    short = [
        f"{name} (needs {samples_needed(percent):,})"
        for name, percent in PERCENTILES.items()
        if percent < 100 and samples.latency.size < samples_needed(percent)
    ]
    if not short:
        return None
    return f"too few samples ({samples.latency.size:,}) for {', '.join(short)}: run for longer"


def _behind(run: Run) -> str | None:
    if run["kept_up"]:
        return None
    return (
        f"the target fell behind: it completed {number(run['throughput'])} requests a second,"
        " and its latency grew through the run, so a longer run would read worse"
    )


def _compiling(recording: Recording) -> str | None:
    if recording.compiled_until is None:
        return None
    late = duration(recording.compiled_until - recording.opens)
    return (
        f"the warm-up did not outlast compiling, which went on until {late} into the measurement:"
        " lengthen the warm-up"
    )


def _reconnecting(run: Run, recording: Recording) -> str | None:
    opened, total = recording.connections or 0, count_errors(run)[1]
    if opened <= max(_CONNECTING_SHARE * total, _FEW_CONNECTIONS, run["concurrency"] or 0):
        return None
    return (
        f"{opened:,} connections were opened for {total:,} requests, and latency includes that:"
        " either the server closes them, or requests piled up, which --connections would contain"
    )


def _redirected(run: Run) -> str | None:
    count = sum(run["statuses"].get(str(status), 0) for status in (301, 302, 303, 307, 308))
    if not count:
        return None
    return f"{count:,} replies were redirects, which are not followed: give the final URL"


def _unstable(samples: Samples) -> str | None:
    """Compare the medians of the run's thirds, allowing for their sampling error."""
    thirds = samples.split(3)
    if any(third.size < samples_needed(50) for third in thirds):
        return None
    lows, medians, highs = zip(*map(median_with_bounds, thirds), strict=True)
    if max(lows) < max(min(highs) * _UNSTABLE_RATIO, min(highs) + _NOTICEABLE):
        return None
    shown = ", ".join(map(duration, medians))
    message = f"the run is unstable: the medians of its thirds are {shown}"
    if highs[0] < lows[1] and highs[1] < lows[2]:
        return f"{message}; a queue seems to be growing, so the load is more than it can sustain"
    return message


def _generator_limits(recording: Recording, samples: Samples) -> str | None:
    if recording.load.rate is None or samples.lateness.size < samples_needed(90):
        return None
    [lateness] = quantiles(samples.lateness, [90])
    elapsed = recording.ended[-1] - recording.planned[0]
    is_busy = recording.issuing >= _BUSY_GENERATOR * elapsed
    if recording.connections is not None:  # A remote target cannot be what holds the loop.
        is_busy = lateness >= _LATE_SHARE * quantiles(samples.elapsed, [90])[0]
    if lateness < _LATE or not is_busy:
        return None
    return (
        f"the generator is the bottleneck: it started a tenth of the requests {duration(lateness)}"
        " or more late, so the figures describe the harness rather than the target"
    )


def _late(recording: Recording, samples: Samples) -> str | None:
    if recording.load.rate is None or not samples.latency.size:
        return None
    [lateness] = quantiles(samples.lateness, [99])
    [latency] = quantiles(samples.latency, [99])
    if lateness < max(_LATE, latency / 2):
        return None
    return (
        f"the generator ran {duration(lateness)} late at p99, which is most of that latency:"
        " either the target held the loop that they share, or the machine was busy"
    )


def _dropped(samples: Samples) -> str | None:
    if not samples.counts[DROPPED]:
        return None
    return (
        f"{samples.counts[DROPPED]:,} of the shed requests were never sent,"
        f" because {MAX_IN_FLIGHT:,} were in flight"
    )
