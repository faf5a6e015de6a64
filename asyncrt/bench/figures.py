"""From a run's samples to its figures and its verdicts."""

import math

import numpy as np

from asyncrt.bench.cautions import cautions
from asyncrt.bench.document import (
    SECTIONS,
    Failure,
    Pauses,
    Requests,
    Run,
    Slice,
    Stream,
    Traffic,
    Verdict,
)
from asyncrt.bench.recording import COMPLETED, DROPPED, EXPIRED, FAILED, SHED, TIMED_OUT, Recording
from asyncrt.bench.samples import Samples, Times, percentiles, quantiles, samples_needed
from asyncrt.bench.settings import ERRORS, THROUGHPUT, Budget

_TIMELINE_SLICES = 100
_SAMPLES_IN_SLICE = 20
_REQUESTS_IN_RATE = 400  # Chance moves a count of this many by about 5%.
_CURVE_POINTS_PER_NINE = 20


def summarize(recording: Recording, budgets: tuple[Budget, ...]) -> Run:
    samples = Samples(recording)
    counts = samples.counts
    pauses = recording.gc_pauses.tolist()
    statuses = np.unique(samples.statuses[samples.statuses > 0], return_counts=True)
    run = Run(
        rate=recording.load.rate,
        concurrency=recording.load.concurrency,
        duration=round(samples.duration, 6),
        latency=percentiles(samples.latency),
        uncorrected=percentiles(samples.uncorrected),
        lateness=percentiles(samples.lateness),
        loop_lag=percentiles(np.array(recording.loop_lags.tolist())),
        failed_latency=percentiles(samples.failed_latency),
        stream=_stream(samples),
        gc=Pauses(count=len(pauses), total=sum(pauses), max=max(pauses, default=0.0)),
        throughput=samples.throughput,
        kept_up=samples.kept_up,
        requests=Requests(
            completed=counts[COMPLETED],
            failed=counts[FAILED],
            shed=counts[SHED] + counts[DROPPED],
            timed_out=counts[TIMED_OUT] + counts[EXPIRED],
        ),
        statuses={str(status): int(count) for status, count in zip(*statuses, strict=True)},
        failures=_failures(recording, samples),
        budgets=[_judge(budget, samples) for budget in budgets],
        warnings=[],
        curve=_curve(samples.latency),
        timeline=_slices(samples, _parts(samples.latency.size // _SAMPLES_IN_SLICE)),
        sections=_slices(samples, SECTIONS),
        traffic=_traffic(samples, _parts(sum(counts) // _REQUESTS_IN_RATE)),
    )
    run["warnings"] += cautions(run, recording, samples, budgets)
    return run


def _stream(samples: Samples) -> Stream | None:
    if not samples.has_streams:
        return None
    return Stream(
        items=int(np.nansum(samples.items)),
        first_item=percentiles(samples.first_item),
        between_items=percentiles(samples.between_items),
    )


def _failures(recording: Recording, samples: Samples) -> list[Failure]:
    failed = samples.outcomes == FAILED
    numbers, elapsed = samples.cause_numbers[failed], samples.elapsed[failed]
    failures = [
        Failure(
            type=group.type,
            message=group.message,
            pattern=group.pattern,
            count=times.size,
            latency=percentiles(times),
        )
        for group in recording.causes.groups()
        if (times := elapsed[np.isin(numbers, group.numbers)]).size
    ]
    return sorted(failures, key=lambda failure: -failure["count"])


def _judge(budget: Budget, samples: Samples) -> Verdict:
    measured, too_few = None, False
    if budget.name == THROUGHPUT:
        measured = samples.throughput
    elif budget.name == ERRORS:
        total = sum(samples.counts)
        measured = (total - samples.counts[COMPLETED]) / total if total else None
    elif (times := getattr(samples, budget.series)).size:
        if budget.percentile is None:
            measured = float(times.mean(dtype=np.float64))
        else:
            [measured] = quantiles(times, [budget.percentile])
            too_few = budget.percentile < 100 and times.size < samples_needed(budget.percentile)
    met = measured is not None and (
        round(measured, 6) >= budget.limit
        if budget.name == THROUGHPUT
        else measured <= budget.limit
    )
    return Verdict(
        name=budget.name, limit=budget.limit, measured=measured, met=met, too_few_samples=too_few
    )


def _curve(latency: Times) -> list[list[float]]:
    """Sample the percentiles evenly in their number of nines, as far as the samples reach."""
    if not latency.size:
        return []
    steps = math.ceil(math.log10(latency.size) * _CURVE_POINTS_PER_NINE) + 1
    percents = [100 - 100 / 10 ** (step / _CURVE_POINTS_PER_NINE) for step in range(steps)]
    return [list(point) for point in zip(percents, quantiles(latency, percents), strict=True)]


def _parts(wanted: int) -> int:
    return min(_TIMELINE_SLICES, max(SECTIONS, wanted))


def _slices(samples: Samples, parts: int) -> list[Slice]:
    first_items = samples.split_first_items(parts) if samples.has_streams else None
    return [
        Slice(
            start=index * samples.duration / parts,
            samples=part.size,
            latency=percentiles(part),
            first_item=percentiles(first_items[index]) if first_items else None,
        )
        for index, part in enumerate(samples.split(parts))
    ]


def _traffic(samples: Samples, parts: int) -> list[Traffic]:
    """Count completions by when they ended, and errors by when they were planned.

    A time-out ends long after the trouble that caused it, and often after the run.
    """
    if samples.duration <= 0:
        return []
    length = samples.duration / parts
    errors = np.clip(samples.starts[samples.outcomes != COMPLETED], 0, samples.duration)
    completed, failed = (
        (np.histogram(times, parts, (0, samples.duration))[0] / length).tolist()
        for times in (samples.completions, errors)
    )
    return [
        Traffic(start=index * length, throughput=completed[index], errors=failed[index])
        for index in range(parts)
    ]
