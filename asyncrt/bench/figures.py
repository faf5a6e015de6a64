"""From a run's samples to its figures and its verdicts."""

import math

import numpy as np

from asyncrt.bench.cautions import cautions
from asyncrt.bench.document import SECTIONS, Pauses, Requests, Run, Slice, Verdict
from asyncrt.bench.recording import COMPLETED, DROPPED, EXPIRED, FAILED, SHED, TIMED_OUT, Recording
from asyncrt.bench.samples import Samples, Times, percentiles, quantiles
from asyncrt.bench.settings import Budget

_TIMELINE_SLICES = 100
_SAMPLES_IN_SLICE = 20
_CURVE_POINTS_PER_NINE = 20


def summarize(recording: Recording, budgets: tuple[Budget, ...]) -> Run:
    samples = Samples(recording)
    counts = samples.counts
    pauses = recording.gc_pauses.tolist()
    slices = min(_TIMELINE_SLICES, max(SECTIONS, samples.latency.size // _SAMPLES_IN_SLICE))
    return Run(
        rate=recording.load.rate,
        concurrency=recording.load.concurrency,
        duration=round(samples.duration, 6),
        latency=percentiles(samples.latency),
        uncorrected=percentiles(samples.uncorrected),
        lateness=percentiles(samples.lateness),
        loop_lag=percentiles(np.array(recording.loop_lags.tolist())),
        gc=Pauses(count=len(pauses), total=sum(pauses), max=max(pauses, default=0.0)),
        throughput=samples.throughput,
        requests=Requests(
            completed=counts[COMPLETED],
            failed=counts[FAILED],
            shed=counts[SHED] + counts[DROPPED],
            timed_out=counts[TIMED_OUT] + counts[EXPIRED],
        ),
        failures=sorted(recording.failures.values(), key=lambda failure: -failure["count"]),
        budgets=[_judge(budget, samples) for budget in budgets],
        warnings=list(cautions(recording, samples, budgets)),
        curve=_curve(samples.latency),
        timeline=_slices(samples, slices),
        sections=_slices(samples, SECTIONS),
    )


def _judge(budget: Budget, samples: Samples) -> Verdict:
    measured = None
    total = sum(samples.counts)
    if budget.percentile is None and total:
        measured = (total - samples.counts[COMPLETED]) / total
    elif budget.percentile is not None and samples.latency.size:
        [measured] = quantiles(samples.latency, [budget.percentile])
    met = measured is not None and measured <= budget.limit
    return Verdict(name=budget.name, limit=budget.limit, measured=measured, met=met)


def _curve(latency: Times) -> list[list[float]]:
    """Sample the percentiles evenly in their number of nines, as far as the samples reach."""
    if not latency.size:
        return []
    steps = math.ceil(math.log10(latency.size) * _CURVE_POINTS_PER_NINE) + 1
    percents = [100 - 100 / 10 ** (step / _CURVE_POINTS_PER_NINE) for step in range(steps)]
    return [list(point) for point in zip(percents, quantiles(latency, percents), strict=True)]


def _slices(samples: Samples, parts: int) -> list[Slice]:
    return [
        Slice(start=index * samples.duration / parts, samples=part.size, latency=percentiles(part))
        for index, part in enumerate(samples.split(parts))
    ]
