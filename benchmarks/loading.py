"""How fast programs load: BEF against MLIR, and growth with size.

Run `python benchmarks/loading.py`. The two sides of each ratio take turns, and each counts its
fastest run.
"""

import gc
import random
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from measuring import row, run

import asyncrt

SMALL, LARGE = 10_000, 100_000
LOAD_RUNS, START_RUNS = 3, 11


def one_function(kernels: int, name: str = "main") -> str:
    """Additions of recent values, among constants that make up a tenth of the kernels."""
    rng = random.Random(0)
    lines = [f"func.func @{name}() -> i32 {{"]
    for index in range(kernels):
        if index % 10 == 0:
            lines.append(f"  %v{index} = tfrt.constant.i32 {rng.randrange(10**6)}")
        else:
            other = rng.randrange(max(0, index - 20), index)
            lines.append(f"  %v{index} = tfrt.add.i32 %v{index - 1}, %v{other}")
    return "\n".join([*lines, f"  tfrt.return %v{kernels - 1} : i32", "}", ""])


def many_functions(kernels: int) -> str:
    return "".join(one_function(100, f"f{index}") for index in range(kernels // 100))


def save_both(text: str, stem: Path) -> tuple[Path, Path]:
    mlir, bef = stem.with_suffix(".mlir"), stem.with_suffix(".bef")
    mlir.write_text(text)
    asyncrt.save(asyncrt.parse(text), bef)
    return mlir, bef


def fastest(jobs: Sequence[Callable[[], object]], runs: int) -> list[float]:
    times: list[list[float]] = [[] for _ in jobs]
    for _ in range(runs):
        for job, seconds in zip(jobs, times, strict=True):
            gc.collect()
            start = time.perf_counter()
            result = job()
            seconds.append(time.perf_counter() - start)
            del result  # after the clock has stopped
    return [min(seconds) for seconds in times]


def loading(path: Path) -> Callable[[], object]:
    return lambda: asyncrt.load(path)


async def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape, build in (("one function", one_function), ("100 a function", many_functions)):
            paths = [*save_both(build(LARGE), folder / "a"), *save_both(build(SMALL), folder / "b")]
            mlir, bef, small_mlir, small_bef = fastest([*map(loading, paths)], LOAD_RUNS)
            row(f"MLIR / BEF, {LARGE:,} kernels, {shape}", mlir, bef, at_least=3)
            # Ten times the size, with room for a heap that no longer fits the processor's caches.
            row(f"BEF, {LARGE:,} / {SMALL:,} kernels, {shape}", bef, small_bef, at_most=15)
            row(f"MLIR, {LARGE:,} / {SMALL:,} kernels, {shape}", mlir, small_mlir, at_most=15)


if __name__ == "__main__":
    run(main())
