"""Models whose every call has another sequence length, with default settings and on NumPy alone.

Run `python benchmarks/lengths.py`, which needs TensorFlow to export the models. Each length needs
machine code of its own, so this shows how long that takes to come, and what calls cost until then.
"""

import os
import random
import tempfile
from pathlib import Path
from time import perf_counter

import numpy as np
from measuring import Job, row, run, side_by_side

import asyncrt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import keras
from keras import layers

LENGTHS = range(8, 72)
VOCABULARY, WIDTH = 1000, 64
PATIENCE = 120  # seconds


def transformer(x: keras.KerasTensor) -> keras.KerasTensor:
    for _ in range(2):
        x = layers.LayerNormalization()(x + layers.MultiHeadAttention(4, WIDTH // 4)(x, x))
        x = layers.LayerNormalization()(x + layers.Dense(WIDTH)(layers.Dense(256, "gelu")(x)))
    return layers.GlobalAveragePooling1D()(x)


def sweeping(runtime: asyncrt.Runtime, folder: Path) -> Job:
    function, rng = runtime.load(folder)["serving_default"], np.random.default_rng(0)
    calls = [rng.integers(VOCABULARY, size=(1, length), dtype=np.int32) for length in LENGTHS]

    async def sweep() -> None:
        for ids in random.sample(calls, len(calls)):
            await function(ids=ids)

    return sweep


async def measure(name: str, folder: Path) -> None:
    async with asyncrt.Runtime(native="never") as plain, asyncrt.Runtime() as default:
        on_numpy, ours = sweeping(plain, folder), sweeping(default, folder)
        (before,) = await side_by_side([on_numpy], rounds=3)
        started, times = perf_counter(), []
        while perf_counter() < started + PATIENCE:
            began, calls = perf_counter(), default.stats()["native"]["calls"]
            await ours()
            times.append(perf_counter() - began)
            if default.stats()["native"]["calls"] == calls + len(LENGTHS):
                break
        settling = perf_counter() - started
        row(f"{name}: until each has code / a second for each length", settling, len(LENGTHS))
        row(f"{name}, until then: NumPy alone / default", before, sum(times) / len(times))
        row(f"{name}, afterwards: NumPy alone / default", *await side_by_side([on_numpy, ours], 5))


async def main() -> None:
    random.seed(0)
    models = {"A transformer": transformer, "An LSTM": layers.Bidirectional(layers.LSTM(WIDTH))}
    for name, encode in models.items():
        ids = keras.Input((None,), dtype="int32", name="ids")
        model = keras.Model({"ids": ids}, encode(layers.Embedding(VOCABULARY, WIDTH)(ids)))
        with tempfile.TemporaryDirectory() as folder:
            model.export(folder, verbose=False)
            await measure(name, Path(folder))


if __name__ == "__main__":
    run(main())
