"""asyncrt beside other ways to run a graph of Python functions.

Run `python benchmarks/peers` after `pip install ".[peers]"`. The libraries take turns, so that a
noisy moment costs them all alike, and every result is checked against the hand-written code's.
"""

import argparse
import asyncio
import gc
import importlib.util
import math
import shutil
import statistics
import sys
import tempfile
from collections import defaultdict
from pathlib import Path
from time import perf_counter
from typing import Any

import bef_executor
import report
from libraries import LIBRARIES
from workloads import WORKLOADS, Runner, Workload

from asyncrt.bench.machine import describe_machine
from asyncrt.cli.runtimes import run_loop

TURN_SECONDS = 0.08
WARMUP_SECONDS = 0.4  # long enough for asyncrt to compile
NEEDED = ("aiodag", "dask", "hamilton", "matplotlib", "threadpoolctl")


async def take_turn(run: Runner, argument: Any, seconds: float) -> tuple[Any, float]:
    """Return the result, and the median time of the calls that fit in `seconds`."""
    gc.collect()
    times = []
    deadline = perf_counter() + seconds
    while True:
        started = perf_counter()
        result = await run(argument)
        times.append(perf_counter() - started)
        if started + times[-1] > deadline:
            return result, statistics.median(times)
        await asyncio.sleep(0)


async def measure(workload: Workload, rounds: int, executor: str | None) -> dict[str, float]:
    runners = {name: run for name, build in LIBRARIES.items() if (run := build(workload))}
    expected = await workload.by_hand(workload.argument)
    times = defaultdict(list)

    def record(name: str, result: Any, seconds: float) -> None:
        if not math.isclose(result, expected, rel_tol=1e-9):
            raise SystemExit(f"{name} gives {result!r} for {workload.name}, not {expected!r}")
        times[name].append(seconds)

    for run in runners.values():
        await take_turn(run, workload.argument, WARMUP_SECONDS)
    gc.freeze()  # so that no library's collections pay for the others' graphs
    with tempfile.TemporaryDirectory() as folder:
        bef = Path(folder, "workload.bef")
        if executor and workload.mlir:
            bef_executor.write_bef(workload, bef)
        for _ in range(rounds):
            for name, run in runners.items():
                record(name, *await take_turn(run, workload.argument, TURN_SECONDS))
            if executor and workload.mlir:
                record(bef_executor.NAME, *bef_executor.run_bef(executor, bef))
    return {name: statistics.median(seconds) for name, seconds in times.items()}


async def main(args: argparse.Namespace) -> None:
    from threadpoolctl import threadpool_limits

    # BLAS would otherwise use every core for one branch, and leave nothing to run in parallel.
    threadpool_limits(1)
    sys.setrecursionlimit(20_000)  # Hamilton walks a chain recursively.
    timings = {}
    for build in WORKLOADS:
        workload = build()
        print(f"measuring {workload.name}", file=sys.stderr)
        timings[workload.name] = await measure(workload, args.rounds, args.bef_executor)
    machine = "{python}, {loop}, {cpus} CPUs, {platform}".format(**describe_machine())
    print(report.times_table(timings), report.targets_table(timings), machine, sep="\n\n")
    if args.chart:
        report.draw_chart(timings, args.chart)


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/peers", description=__doc__)
    parser.add_argument("--bef-executor", metavar="PATH", help="also run TFRT's executor")
    parser.add_argument("--chart", type=Path, metavar="FILE", help="also draw the times")
    parser.add_argument("--rounds", type=int, default=9, help="turns for each library")
    args = parser.parse_args()
    if missing := [name for name in NEEDED if importlib.util.find_spec(name) is None]:
        parser.error(f'needs {", ".join(missing)}: pip install ".[peers]"')
    if args.bef_executor and shutil.which(args.bef_executor) is None:
        parser.error(f"{args.bef_executor} is not an executable")
    if args.rounds < 1 or (args.chart and not args.chart.parent.is_dir()):
        parser.error("--rounds must be at least 1, and the folder of --chart must exist")
    return args


if __name__ == "__main__":
    run_loop(main(parse_arguments()))
