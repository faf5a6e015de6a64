"""TensorFlow models on asyncrt, against TensorFlow's own signature call and ONNX Runtime.

pip install '.[models]'
python benchmarks/models.py [folder]

The folder holds `models/` and `public/`, with a folder for each model: `case.json`, the recorded
input `call0.in.npz`, and `saved_model/` or `graph.pb`. Models that are absent are left out.
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
from measuring import Job, megabytes, row, run, side_by_side

import asyncrt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import tensorflow as tf
from tensorflow.python.saved_model import load_v1_in_v2

DEFAULT_FOLDER = Path(__file__).resolve().parents[2] / "shared" / "tensorflow"
STATEFUL_KINDS = ("stateful", "training")
MLP, CNN = "models/mlp_classifier", "models/small_cnn"
LARGE_BATCH = 1024
ROUNDS = 15

# Each program is given the model and its input, and prints its peak memory after the first answer.
PEAK = "print(next(l for l in open('/proc/self/status') if l.startswith('VmHWM')).split()[1])"
FIRST_ANSWER = {
    "tensorflow": """
import sys, numpy, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
serve(**{name: tf.constant(x) for name, x in numpy.load(sys.argv[2]).items()})
""",
    "asyncrt": """
import sys, asyncio, numpy, asyncrt
asyncio.run(asyncrt.load(sys.argv[1])["serving_default"](**numpy.load(sys.argv[2])))
""",
}


class Model(NamedTuple):
    name: str
    path: Path
    case: dict[str, Any]
    inputs: dict[str, Any]

    @classmethod
    def read(cls, folder: Path) -> "Model":
        case = json.loads((folder / "case.json").read_text())
        with np.load(folder / "call0.in.npz") as archive:
            inputs = {k: v.astype(object) if v.dtype.kind == "S" else v for k, v in archive.items()}
        path = folder / ("saved_model" if case["signature"] else "graph.pb")
        return cls(folder.name, path, case, inputs)

    def at_batch(self, size: int) -> "Model":
        random = np.random.default_rng(0)
        inputs = {
            name: random.standard_normal((size, *x.shape[1:]), x.dtype)
            for name, x in self.inputs.items()
        }
        return self._replace(name=f"{self.name} at batch {size:,}", inputs=inputs)


def on_asyncrt(model: Model) -> Job:
    options = {key: model.case[key] for key in ("tags", "inputs", "outputs") if key in model.case}
    if "fallback_ops" in model.case:
        options["fallback"] = "tensorflow"
    function = asyncrt.load(model.path, **options)[model.case["signature"] or "main"]
    return lambda: function(**model.inputs)


def as_job(call: Callable[[], object]) -> Job:
    async def job() -> object:
        return call()

    return job


def on_tensorflow(model: Model) -> Job:
    tensors = {name: tf.constant(x) for name, x in model.inputs.items()}
    if model.case["signature"]:
        try:
            loaded = tf.saved_model.load(str(model.path), model.case.get("tags"))
        except AttributeError:  # Under Keras 3, this loader fails on a Keras 2 optimiser.
            loaded = load_v1_in_v2.load(str(model.path), model.case.get("tags"))
        return as_job(lambda: loaded.signatures[model.case["signature"]](**tensors))
    graph = tf.compat.v1.GraphDef.FromString(model.path.read_bytes())
    whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
    pruned = whole.prune([model.case["inputs"][name] for name in tensors], model.case["outputs"])
    return as_job(lambda: pruned(*tensors.values()))


def on_onnx_runtime(model: Model) -> Job:
    import onnxruntime

    with tempfile.TemporaryDirectory() as folder:
        file = str(Path(folder) / "model.onnx")
        command = ["-m", "tf2onnx.convert", "--saved-model", str(model.path), "--output", file]
        subprocess.run([sys.executable, *command], check=True, capture_output=True)
        options = onnxruntime.SessionOptions()
        # Its idle threads would otherwise spin through the others' turns.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        session = onnxruntime.InferenceSession(file, options)
    names = [output.name for output in session.get_outputs()]
    return as_job(lambda: dict(zip(names, session.run(names, model.inputs), strict=True)))


async def check_equal(model: Model, jobs: list[Job]) -> None:
    expected, *others = [await job() for job in jobs]
    assert isinstance(expected, Mapping)
    for answer in others:
        assert isinstance(answer, Mapping) and answer.keys() == expected.keys()
        for name, tensor in expected.items():
            wanted, got = np.asarray(tensor), np.asarray(answer[name])
            if wanted.dtype.kind == "f":
                tolerances = model.case["rtol"], model.case["atol"]
                np.testing.assert_allclose(got, wanted, *tolerances, err_msg=model.name)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=model.name)


async def measure(model: Model, *peers: Callable[[Model], Job]) -> list[float]:
    """Return the time of TensorFlow, of asyncrt and of each peer."""
    jobs = [make(model) for make in (on_tensorflow, on_asyncrt, *peers)]
    await check_equal(model, jobs)
    times = await side_by_side(jobs, ROUNDS)
    if model.name != "dtln":  # It has state, and the jobs have had different numbers of calls.
        await check_equal(model, jobs)
    return times


async def small_models(folder: Path) -> None:
    times = []
    for case in sorted(folder.glob("models/*/case.json")):
        model = Model.read(case.parent)
        if model.case["kind"] in STATEFUL_KINDS:
            continue
        peers = [on_onnx_runtime] if case.parent in (folder / MLP, folder / CNN) else []
        theirs, ours, *others = await measure(model, *peers)
        times.append((theirs, ours))
        row(f"{model.name}: TensorFlow / asyncrt", theirs, ours, at_least=1)
        for seconds in others:
            row(f"{model.name}: ONNX Runtime / asyncrt", seconds, ours)
    if times:
        means = map(statistics.geometric_mean, zip(*times, strict=True))
        row(f"Geometric mean of these {len(times)}: TensorFlow / asyncrt", *means, at_least=5)


async def large_models(folder: Path) -> None:
    for name in ("public/dtln", "public/basic_pitch", MLP):
        if (folder / name).is_dir():
            model = Model.read(folder / name)
            model = model.at_batch(LARGE_BATCH) if name == MLP else model
            theirs, ours = await measure(model)
            row(f"{model.name}: asyncrt / TensorFlow", ours, theirs, at_most=2)


def first_answer(folder: Path) -> None:
    seconds: dict[str, list[float]] = {name: [] for name in FIRST_ANSWER}
    peaks = {}
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, so both sides get to keep theirs.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        for _ in range(4):
            for name, source in FIRST_ANSWER.items():
                files = [folder / "saved_model", folder / "call0.in.npz"]
                command = [sys.executable, "-uc", source + PEAK, *files]
                started = perf_counter()
                with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE) as child:
                    assert child.stdout is not None
                    peaks[name] = 1024 * int(child.stdout.readline())
                    seconds[name].append(perf_counter() - started)
    theirs, ours = (statistics.median(times[1:]) for times in seconds.values())
    row(f"{folder.name}, start to first answer: TensorFlow / asyncrt", theirs, ours, at_least=10)
    measure = f"{folder.name}, peak memory: TensorFlow / asyncrt"
    row(measure, *peaks.values(), at_least=5, show=megabytes)


async def main(folder: Path) -> None:
    await small_models(folder)
    await large_models(folder)
    if (folder / MLP).is_dir() and sys.platform == "linux":
        first_answer(folder / MLP)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Time TensorFlow models on three runtimes.")
    parser.add_argument("folder", nargs="?", type=Path, default=DEFAULT_FOLDER)
    run(main(parser.parse_args().folder))
