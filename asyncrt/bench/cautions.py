"""Warnings: the reasons not to take a run's figures at face value."""

import math
from collections.abc import Iterator

from asyncrt.bench.document import PERCENTILES, Caution
from asyncrt.bench.recording import COMPLETED, DROPPED, Recording
from asyncrt.bench.samples import Samples, Times, quantiles, samples_needed
from asyncrt.bench.settings import MAX_IN_FLIGHT, Budget
from asyncrt.bench.units import duration

_UNSTABLE_RATIO = 1.25
_NOTICEABLE = 50e-6
# Starting a request is about a third of what the generator spends on it.
_BUSY_GENERATOR = 0.2
_LATE = 1e-3


def cautions(
    recording: Recording, samples: Samples, budgets: tuple[Budget, ...]
) -> Iterator[Caution]:
    found = {
        "stopped": _stopped(recording),
        "samples": _too_few(samples, budgets),
        "unstable": _unstable(samples),
        "generator": _generator_limits(recording, samples),
        "dropped": _dropped(samples),
    }
    if found["generator"] is None:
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


def _too_few(samples: Samples, budgets: tuple[Budget, ...]) -> str | None:
    if not samples.counts[COMPLETED]:
        return "no request completed"
    asked = PERCENTILES | {budget.name: budget.percentile for budget in budgets}
    short = [
        f"{name} (needs {samples_needed(percent):,})"
        for name, percent in asked.items()
        if percent is not None and percent < 100 and samples.latency.size < samples_needed(percent)
    ]
    if not short:
        return None
    return f"too few samples ({samples.latency.size:,}) for {', '.join(short)}: run for longer"


def _unstable(samples: Samples) -> str | None:
    """Compare the medians of the run's thirds, allowing for their sampling error."""
    thirds = samples.split(3)
    if any(third.size < samples_needed(50) for third in thirds):
        return None
    lows, medians, highs = zip(*map(_median_with_bounds, thirds), strict=True)
    if max(lows) < max(min(highs) * _UNSTABLE_RATIO, min(highs) + _NOTICEABLE):
        return None
    shown = ", ".join(map(duration, medians))
    message = f"the run is unstable: the medians of its thirds are {shown}"
    if highs[0] < lows[1] and highs[1] < lows[2]:
        return f"{message}; a queue seems to be growing, so the load is more than it can sustain"
    return message


def _median_with_bounds(times: Times) -> list[float]:
    margin = 100 / math.sqrt(times.size)  # two standard errors of the median's rank
    return quantiles(times, [50 - margin, 50, 50 + margin])


def _generator_limits(recording: Recording, samples: Samples) -> str | None:
    if recording.load.rate is None or not samples.lateness.size:
        return None
    [lateness] = quantiles(samples.lateness, [90])
    elapsed = recording.ended[-1] - recording.planned[0]
    if lateness < _LATE or recording.issuing < _BUSY_GENERATOR * elapsed:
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
