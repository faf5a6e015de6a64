"""What the latency harness itself costs, and whether it gets known answers on the real clock.

Run `python benchmarks/harness.py`.
"""

import asyncio
import statistics
import time

import asyncrt
from asyncrt.bench.units import duration
from asyncrt.cli.runtimes import run_loop

RATE = 20_000


async def empty() -> None:
    pass


async def sleep_5_ms() -> None:
    await asyncio.sleep(0.005)


async def block_300_ms_a_second() -> None:
    if (phase := time.perf_counter() % 1) < 0.3:
        time.sleep(0.3 - phase)


async def bare_median() -> float:
    times = []
    for _ in range(100_000):
        started = time.perf_counter()
        await empty()
        times.append(time.perf_counter() - started)
    return statistics.median(times)


def row(what: str, measured: str, target: str, met: bool) -> None:
    print(f"| {what} | {measured} | {target} | {'met' if met else '**missed**'} |")


def time_row(what: str, seconds: float | None, low: float, high: float) -> None:
    target = f"{duration(low)} to {duration(high)}" if low else f"under {duration(high)}"
    row(what, duration(seconds), target, seconds is not None and low <= seconds < high)


async def main() -> None:
    print("| Harness | Measured | Target | Verdict |\n| --- | ---: | ---: | --- |")
    closed = await asyncrt.benchmark(empty, concurrency=1, duration=2)
    added = closed.latency["p50"] - await bare_median()
    time_row("Added to an empty target's median, closed loop", added, 0, 20e-6)

    paced = await asyncrt.benchmark(empty, rate=RATE, arrivals="uniform", duration=5)
    held = abs(paced.throughput / RATE - 1) < 0.01
    row(f"Rate reached of {RATE:,}/s", f"{paced.throughput:,.0f}/s", "within 1%", held)
    time_row("Median lateness at that rate", paced.data["lateness"]["p50"], 0, 1 / RATE)
    time_row("p99 lateness at that rate", paced.data["lateness"]["p99"], 0, 1e-3)

    sleeping = await asyncrt.benchmark(sleep_5_ms, rate=500, duration=3)
    time_row("p50 of a target that sleeps 5 ms", sleeping.latency["p50"], 4.5e-3, 5.5e-3)
    blocking = await asyncrt.benchmark(block_300_ms_a_second, rate=1000, duration=5)
    time_row("p90 of one that blocks 0.3 s a second", blocking.latency["p90"], 0.18, 0.22)


if __name__ == "__main__":
    run_loop(main())
