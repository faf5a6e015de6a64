"""Whether time and memory grow in proportion, from a usual size to ten times that.

Run `python benchmarks/scaling.py`. Each job goes from a program's text or file to its answer.
"""

import asyncio
import gc
import tempfile
import tracemalloc
from collections.abc import Awaitable, Callable
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from measuring import Job, megabytes, row, run

import asyncrt

IN_PROPORTION = 15  # ten times, with room for a heap that outgrows the processor's caches
ROUNDS = 3


@asyncrt.kernel(name="bench.later")
async def later(value: int) -> int:
    await asyncio.sleep(0)
    return value


@asyncrt.kernel(name="bench.total", cost=1)
def total(*values: int) -> int:
    return sum(values)


def function(name: str, lines: list[str], result: str) -> str:
    head = f"func.func @{name}(%v0: i32) -> i32 {{"
    return "\n".join([head, *lines, f"tfrt.return %{result} : i32 }}", ""])


def from_text(text: str) -> Job:
    return lambda: asyncrt.Runtime(compile="always").load(asyncrt.parse(text))["main"](1)


def kernels(count: int, folder: Path) -> Job:
    lines = [f"%v{i + 1} = tfrt.add.i32 %v{i}, %v0" for i in range(count)]
    return from_text(function("main", lines, f"v{count}"))


def functions(count: int, folder: Path) -> Job:
    names = ["main", *(f"f{i}" for i in range(count))]
    calls = [[f"%v1 = tfrt.call @{name}(%v0) : (i32) -> i32"] for name in names[1:]]
    callers = [function(name, call, "v1") for name, call in zip(names, calls, strict=False)]
    return from_text("".join(callers) + function(names[-1], [], "v0"))


def fan_in(count: int, folder: Path) -> Job:
    values = [f"%v{i + 1}" for i in range(count)]
    lines = [f'{value} = "bench.later"(%v0) : (i32) -> i32' for value in values]
    types = ", ".join(["i32"] * count)
    lines.append(f'%sum = "bench.total"({", ".join(values)}) : ({types}) -> i32')
    return from_text(function("main", lines, "sum"))


def requests(count: int, folder: Path) -> Job:
    handler: Callable[..., Awaitable[Any]] = asyncrt.function(lambda x: total(later(x), later(x)))
    return lambda: asyncio.gather(*map(handler, range(count)))


def weights(count: int, folder: Path) -> Job:
    path = folder / f"{count}.bef"
    values = np.random.default_rng(0).random(count, np.float32)
    asyncrt.save(asyncrt.function(lambda: values), path)
    return lambda: asyncrt.load(path)["<lambda>"]()


async def measure(job: Job) -> tuple[float, int]:
    times = []
    for _ in range(ROUNDS):
        gc.collect()
        started = perf_counter()
        await job()
        times.append(perf_counter() - started)
    tracemalloc.start()
    await job()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return min(times), peak


async def main() -> None:
    sizes = {kernels: 5000, functions: 500, fan_in: 1000, requests: 1000, weights: 10_000_000}
    with tempfile.TemporaryDirectory() as folder:
        for build, usual in sizes.items():
            small_time, small_peak = await measure(build(usual, Path(folder)))
            large_time, large_peak = await measure(build(10 * usual, Path(folder)))
            what = f"{build.__name__.replace('_', '-').capitalize()}, {10 * usual:,} / {usual:,}"
            row(f"{what}: time", large_time, small_time, at_most=IN_PROPORTION)
            row(f"{what}: memory", large_peak, small_peak, at_most=IN_PROPORTION, show=megabytes)


if __name__ == "__main__":
    run(main())
