"""What the benchmarks share: taking turns, watching the loop, and the table of results."""

import asyncio
import gc
import math
import statistics
from collections.abc import Awaitable, Callable, Coroutine, Sequence
from time import perf_counter
from typing import Any

import uvloop

Job = Callable[[], Awaitable[object]]


def run(main: Coroutine[Any, Any, None]) -> None:
    print("| Measure | Figures | Ratio | Target | |\n|---|---|---|---|---|")
    uvloop.run(main)


async def side_by_side(jobs: Sequence[Job], rounds: int = 31, seconds: float = 0.02) -> list[float]:
    """Return the seconds per call of each job: the median over rounds in which they take turns."""
    counts = []
    for job in jobs:
        await _calls_in(job, 20 * seconds, at_least=2)  # Warm up, so that the count is a warm one.
        counts.append(await _calls_in(job, seconds, at_least=1))
    samples: list[list[float]] = [[] for _ in jobs]
    gc.collect()
    for _ in range(rounds):
        for job, count, times in zip(jobs, counts, samples, strict=True):
            started = perf_counter()
            for _ in range(count):
                await job()
            times.append((perf_counter() - started) / count)
    return [statistics.median(times) for times in samples]


async def _calls_in(job: Job, seconds: float, at_least: int) -> int:
    calls, until = 0, perf_counter() + seconds
    while calls < at_least or perf_counter() < until:
        await job()
        calls += 1
    return calls


async def heartbeat_p99(beats: int = 1500) -> float:
    """Return how late a 1 ms sleep wakes, at the 99th percentile."""
    lateness = []
    for _ in range(beats):
        started = perf_counter()
        await asyncio.sleep(0.001)
        lateness.append(perf_counter() - started - 0.001)
    return statistics.quantiles(lateness, n=100)[-1]


def duration(seconds: float) -> str:
    for unit, scale in (("s", 1.0), ("ms", 1e-3)):
        if seconds >= 0.9995 * scale:  # Any less would not round up to 1,000 of the next unit.
            return f"{seconds / scale:.3g} {unit}"
    return f"{seconds * 1e6:.3g} µs"


def row(
    measure: str,
    first: float,
    second: float,
    *,
    at_least: float = 0.0,
    at_most: float = math.inf,
    show: Callable[[float], str] = duration,
) -> None:
    """Print `first / second` against its target, where it has one."""
    ratio = first / second
    target = f"at least {at_least:g}" if at_least else f"at most {at_most:g}"
    verdict = "met" if at_least <= ratio <= at_most else "missed"
    if not at_least and at_most == math.inf:
        target = verdict = ""
    figures = f"{show(first)} / {show(second)}"
    print(f"| {measure} | {figures} | {ratio:.2f} | {target} | {verdict} |", flush=True)


def megabytes(size: float) -> str:
    return f"{size / 1e6:,.1f} MB"
