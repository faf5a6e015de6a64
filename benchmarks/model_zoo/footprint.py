"""What a model costs besides its calls' time: the loop's lag, memory, and the wait to start."""

import asyncio
import os
import statistics
import subprocess
import sys
import tempfile
from time import perf_counter

from measuring import heartbeat_p99

import asyncrt
from model_zoo.catalogue import Model
from model_zoo.engines import on_asyncrt

# Each program is given a model, its inputs and a time. It answers once, and then for that long.
_PROGRAMS = {
    "TensorFlow": """
import sys, numpy, tensorflow as tf
serve = tf.saved_model.load(sys.argv[1]).signatures["serving_default"]
serve(**{name: tf.constant(x) for name, x in numpy.load(sys.argv[2]).items()})
""",
    "asyncrt": """
import sys, asyncio, time, numpy, asyncrt
async def main():
    serve, inputs = asyncrt.load(sys.argv[1])["serving_default"], dict(numpy.load(sys.argv[2]))
    await serve(**inputs)
    until = time.perf_counter() + float(sys.argv[3])
    while time.perf_counter() < until:
        await serve(**inputs)
asyncio.run(main())
""",
}
_PRINT_PEAK = "print(next(l for l in open('/proc/self/status') if 'VmHWM' in l).split()[1])"


def _run(engine: str, model: Model, seconds: float = 0, **variables: str) -> tuple[float, int]:
    """Return how long a new process takes to its last answer, and its peak memory in bytes."""
    arguments = [model.path, *model.files("in.npz"), str(seconds)]
    command = [sys.executable, "-uc", _PROGRAMS[engine] + _PRINT_PEAK, *arguments]
    started = perf_counter()
    with subprocess.Popen(command, env=os.environ | variables, stdout=subprocess.PIPE) as child:
        assert child.stdout is not None
        peak = 1024 * int(child.stdout.readline())
        return perf_counter() - started, peak


def peak_when_hot(model: Model, seconds: float) -> int:
    return _run("asyncrt", model, seconds)[1]


def first_answer(model: Model) -> list[tuple[float, float]]:
    """Return TensorFlow's and our time from start to first answer, and then our peak memories."""
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, so both sides get to keep theirs.
        variables = {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        _, *rounds = [[_run(engine, model, **variables) for engine in _PROGRAMS] for _ in range(4)]
    theirs, ours = (
        [statistics.median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    )
    return list(zip(theirs, ours, strict=True))


async def loop_lag(model: Model, seconds: float) -> float:
    """Return a heartbeat's p99 lateness while a newly loaded model is called back to back.

    The time runs from the first call, so it takes in compiling.
    """
    inputs = model.arrays("in")
    async with asyncrt.Runtime() as runtime:
        function = on_asyncrt(model, runtime)
        heartbeat = asyncio.ensure_future(heartbeat_p99(beats=max(100, round(1000 * seconds))))
        while not heartbeat.done():
            await function(**inputs)
    return heartbeat.result()
