"""Models on asyncrt, against ONNX Runtime, LiteRT and TensorFlow.

pip install '.[models]'
python benchmarks/models.py
python benchmarks/models.py --rows small batch --models mlp cnn --peers onnx litert

The models are built in Keras with random weights, and exported once to a cache. The `published` and
`reference` rows need models that are not part of this repository, and leave out any that is absent.
"""

import argparse
import os
import statistics
import subprocess
import sys
from collections.abc import Iterable
from pathlib import Path

from measuring import megabytes, row, run
from model_zoo import catalogue, footprint
from model_zoo.catalogue import BATCH, LARGE, SMALL, Model
from model_zoo.engines import LITERT, ONNX_RUNTIME, TENSORFLOW, cores
from model_zoo.timing import OURS, time_every_batch_size, time_model

ROWS = [
    "small",
    "batch",
    "varying",
    "one-core",
    "all-cores",
    "published",
    "reference",
    "lag",
    "memory",
    "start",
]
PEERS = {"onnx": ONNX_RUNTIME, "litert": LITERT, "tensorflow": TENSORFLOW}
BEST = "the best peer"
PUBLISHED = [
    "tensorflow/public/dtln",
    "tensorflow/public/basic_pitch",
    "more-models/public/facemask",
    "more-models/public/fsrcnn",
]
ON_ONE_CORE = dict(zip(LARGE, [1.1, 1.1, 0.9], strict=True))

Times = dict[str, float]


class Table:
    """Each public method prints one of `ROWS`."""

    def __init__(self, options: argparse.Namespace) -> None:
        self._options = options
        self._peers = [PEERS[name] for name in options.peers]

    def _chosen(self, name: str) -> bool:
        return not self._options.models or name in self._options.models

    def _built(self, names: list[str], batch: int = 1) -> list[Model]:
        return [catalogue.built(n, self._options.cache, batch) for n in names if self._chosen(n)]

    def _recorded(self, folders: Iterable[Path]) -> list[Model]:
        return [catalogue.recorded(f) for f in folders if f.is_dir() and self._chosen(f.name)]

    async def _compare(
        self, model: Model, peers: list[str], targets: Times, where: str = ""
    ) -> Times:
        """Print a row for each peer. The target against the best one stands in that one's row."""
        times = await time_model(model, peers, self._options.warm_up)
        best = min(peers, key=times.__getitem__)
        for peer in peers:
            target = max(targets.get(peer, 0), targets.get(BEST, 0) if peer == best else 0)
            row(f"{model.name}{where}: {peer} / {OURS}", times[peer], times[OURS], at_least=target)
        return times | {BEST: times[best]}

    async def _compare_all(
        self, models: list[Model], peers: list[str], each: Times, mean: Times, where: str = ""
    ) -> None:
        results = [await self._compare(model, peers, each, where) for model in models]
        for peer, target in mean.items():
            if len(results) > 1 and peer in results[0]:
                means = [statistics.geometric_mean(r[who] for r in results) for who in (peer, OURS)]
                measure = f"**Geometric mean of these {len(results)}**: {peer} / {OURS}"
                row(measure, *means, at_least=target)

    async def small(self) -> None:
        mean = {ONNX_RUNTIME: 3, BEST: 1.5, TENSORFLOW: 30}
        await self._compare_all(self._built(SMALL), self._peers, {BEST: 1}, mean)

    async def batch(self) -> None:
        mean = {ONNX_RUNTIME: 2.5, BEST: 0}
        await self._compare_all(self._built(SMALL, BATCH), self._peers, {}, mean)

    async def varying(self) -> None:
        for model in self._built(SMALL, BATCH):
            times = await time_every_batch_size(model, self._options.warm_up)
            name = model.name.replace(str(BATCH), f"1 to {BATCH}")
            row(f"{name}: unprepared / each size warmed up", *times, at_most=1.5)

    async def one_core(self) -> None:
        models = self._built(LARGE)
        if cores() == 1:
            for model in models:
                targets = {BEST: ON_ONE_CORE[model.name]}
                await self._compare(model, self._peers, targets, " on one core")
        elif hasattr(os, "sched_setaffinity"):
            _repeat_on_one_core()
        else:
            print("this system cannot keep a process to one core", file=sys.stderr)

    async def all_cores(self) -> None:
        mean = {ONNX_RUNTIME: 1, BEST: 0.9}
        await self._compare_all(self._built(LARGE), self._peers, {}, mean, " on all cores")

    async def published(self) -> None:
        models = self._recorded(self._options.folder / path for path in PUBLISHED)
        await self._compare_all(models, [TENSORFLOW], {TENSORFLOW: 1.3}, {})

    async def reference(self) -> None:
        models = self._recorded(sorted(self._options.folder.glob("tensorflow/models/*")))
        stateless = [m for m in models if m.case["kind"] not in ("stateful", "training")]
        await self._compare_all(stateless, [TENSORFLOW], {TENSORFLOW: 1}, {TENSORFLOW: 5})

    async def lag(self) -> None:
        for model in self._built(LARGE):
            lag = await footprint.loop_lag(model, self._options.warm_up)
            row(f"{model.name}, from its first call: p99 loop lag / 5 ms", lag, 0.005, at_most=1)

    async def memory(self) -> None:
        for model in self._built(SMALL if sys.platform == "linux" else []):
            peak = footprint.peak_when_hot(model, self._options.warm_up)
            row(f"{model.name}, hot: peak memory / 150 MB", peak, 150e6, at_most=1, show=megabytes)

    async def start(self) -> None:
        for model in self._built(["mlp"] if sys.platform == "linux" else []):
            seconds, peaks = footprint.first_answer(model)
            both = f"{TENSORFLOW} / {OURS}"
            row(f"{model.name}, start to first answer: {both}", *seconds, at_least=10)
            row(f"{model.name}, peak memory by then: {both}", *peaks, at_least=5, show=megabytes)


def _repeat_on_one_core() -> None:
    """Libraries size their pools as they start, so these rows need a process of their own."""
    allowed = os.sched_getaffinity(0)
    command = [sys.executable, *sys.argv, "--rows", "one-core"]
    os.sched_setaffinity(0, {max(allowed)})  # A child starts with its parent thread's cores.
    try:
        table = subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout
    finally:
        os.sched_setaffinity(0, allowed)
    print(*table.splitlines(keepends=True)[2:], sep="", end="", flush=True)


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "asyncrt" / "models"
    shared = Path(__file__).resolve().parents[2] / "shared"
    add = parser.add_argument
    add("--rows", nargs="+", choices=ROWS, default=ROWS, help="only these groups of rows")
    add("--models", nargs="+", metavar="NAME", help=f"only these: {', '.join(SMALL + LARGE)}...")
    add("--peers", nargs="+", choices=PEERS, default=list(PEERS), help="of our own models")
    add("--warm-up", type=float, default=5, metavar="SECONDS", help="of calls first (default: 5)")
    add("--cache", type=Path, default=cache, help="of exported models (default: %(default)s)")
    add("--folder", type=Path, default=shared, help="that holds tensorflow/ and more-models/")
    options = parser.parse_args()
    known = {*SMALL, *LARGE, *(path.name for path in options.folder.glob("*/*/*"))}
    if unknown := set(options.models or ()) - known:
        parser.error(f"no model is named {', '.join(sorted(unknown))}")
    return options


async def main(options: argparse.Namespace) -> None:
    table = Table(options)
    for name in options.rows:
        await getattr(table, name.replace("-", "_"))()


if __name__ == "__main__":
    run(main(parse_options()))
