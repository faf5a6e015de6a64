"""How fast programs load: BEF against MLIR, growth with size, and the command's start-up.

Run `python benchmarks/loading.py`. The two sides of each ratio take turns, and each counts its
fastest run.
"""

import gc
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from pathlib import Path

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


def python(cache: Path, *arguments: str) -> Callable[[], object]:
    """Bytecode goes in `cache`, so that a checkout starts as an installed package does."""
    environment = {**os.environ, "PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(cache)}
    command = [sys.executable, *arguments]
    return lambda: subprocess.run(command, check=True, env=environment, stdout=subprocess.DEVNULL)


def row(measure: str, first: float, second: float, low: float = 0, high: float = 0) -> None:
    ratio = first / second
    target, met = (f"at least {low}", ratio >= low) if low else (f"at most {high}", ratio <= high)
    times = f"{first * 1e3:,.0f} ms / {second * 1e3:,.0f} ms"
    print(f"| {measure} | {times} | {ratio:.2f} | {target} | {'met' if met else 'missed'} |")


def main() -> None:
    print("| Measure | Times | Ratio | Target | |\n|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for shape, build in (("one function", one_function), ("100 a function", many_functions)):
            paths = [*save_both(build(LARGE), folder / "a"), *save_both(build(SMALL), folder / "b")]
            mlir, bef, small_mlir, small_bef = fastest([*map(loading, paths)], LOAD_RUNS)
            row(f"MLIR / BEF, {LARGE:,} kernels, {shape}", mlir, bef, low=3)
            # Ten times the size, with room for a heap that no longer fits the processor's caches.
            row(f"BEF, {LARGE:,} / {SMALL:,} kernels, {shape}", bef, small_bef, high=15)
            row(f"MLIR, {LARGE:,} / {SMALL:,} kernels, {shape}", mlir, small_mlir, high=15)

        plain = one_function(20)
        costed = f"module attributes {{tfrt.cost_threshold = 100}} {{\n{plain}}}\n"
        baseline = python(folder, "-c", "import asyncio, numpy")
        for kind, text in (("small.bef", plain), ("small.bef with costs", costed)):
            _, path = save_both(text, folder / "small")
            run = python(folder, "-m", "asyncrt", "run", str(path))
            measure = f"`asyncrt run` on {kind} / `import asyncio, numpy`"
            row(measure, *fastest([run, baseline], START_RUNS), high=1.5)


if __name__ == "__main__":
    main()
