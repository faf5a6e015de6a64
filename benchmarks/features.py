"""The edges of serving graphs against TensorFlow: parsing, tokens, hashing and look-ups.

Run `python benchmarks/features.py`, which needs TensorFlow. It exports each model, checks that both
sides give the same answers, and times their signature calls in turns, from NumPy to NumPy. With
`--shared FOLDER`, it also times the published taxi_estimator and guesslang in that folder.
"""

import argparse
import asyncio
import math
import os
import random
import statistics
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from time import perf_counter, process_time
from typing import Any, NamedTuple

import numpy as np
from measuring import Job, row, run

import asyncrt

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
import tensorflow as tf

ROWS, TEXTS, TEXT_SIZE, IDS = 512, 8, 20_000, 10_000
ROUNDS = 40
LONGEST_HOLD = 0.005  # seconds
WORDS = [f"word{number}" for number in range(2000)]


class Work(NamedTuple):
    name: str
    model: Path
    inputs: dict[str, Any]
    signature: str = "serving_default"


def export(folder: Path, function: Callable[[Any], Any], x: Any, *state: Any) -> Path:
    module = tf.Module()
    module.state = list(state)
    module.call = tf.function(function, [tf.TensorSpec([None], tf.constant(x).dtype, "x")])
    tf.saved_model.save(module, str(folder), module.call)
    return folder


def table_of(keys: Any) -> Any:
    pairs = tf.lookup.KeyValueTensorInitializer(keys, np.arange(1, len(keys) + 1))
    return tf.lookup.StaticHashTable(pairs, 0)


def weights(*shape: int) -> Any:
    return tf.Variable(np.random.default_rng(0).normal(size=shape).astype(np.float32))


def example(choices: random.Random) -> bytes:
    """Eight floats, four integers, six words and two lists of words. A tenth are missing."""
    message = tf.train.Example()
    features = message.features.feature
    for index in range(20):
        name = f"feature_{index}"
        if choices.random() < 0.1:
            continue
        if index < 8:
            features[name].float_list.value.append(choices.random())
        elif index < 12:
            features[name].int64_list.value.append(choices.randrange(10**5))
        else:
            words = choices.choices(WORDS, k=1 if index < 18 else choices.randint(1, 5))
            features[name].bytes_list.value.extend(word.encode() for word in words)
    return message.SerializeToString()


def ranker(folder: Path) -> Work:
    kinds = [(tf.float32, 0.0)] * 8 + [(tf.int64, 0)] * 4 + [(tf.string, "")] * 6
    spec = [tf.io.FixedLenFeature([], *kind) for kind in kinds] + [
        tf.io.VarLenFeature(tf.string)
    ] * 2
    names = [f"feature_{index}" for index in range(20)]
    table, embeddings, top = table_of(WORDS[:1500]), weights(2000, 8), weights(104, 1)

    def score(x: Any) -> Any:
        parsed = tf.io.parse_example(x, dict(zip(names, spec, strict=True)))
        columns = [parsed[name] for name in names]
        ids = [column % 2000 for column in columns[8:12]]
        ids += [table.lookup(column) for column in columns[12:15]]
        ids += [tf.strings.to_hash_bucket_fast(column, 2000) for column in columns[15:18]]
        parts = [tf.stack(columns[:8], 1), *(tf.gather(embeddings, each) for each in ids)]
        parts += [
            tf.nn.safe_embedding_lookup_sparse(embeddings, table.lookup(c)) for c in columns[18:]
        ]
        return tf.concat(parts, 1) @ top

    choices = random.Random(0)
    x = np.array([example(choices) for _ in range(ROWS)], object)
    model = export(folder, score, x, table, embeddings, top)
    return Work(f"{ROWS} Examples of 20 features", model, {"x": x})


def texts() -> Any:
    """Python's own source, which is at hand everywhere."""
    source = b"".join(
        file.read_bytes() for file in sorted(Path(asyncio.__file__).parent.glob("*.py"))
    )
    starts = range(0, TEXTS * TEXT_SIZE, TEXT_SIZE)
    return np.array([source[start : start + TEXT_SIZE] for start in starts], object)


def classifier(folder: Path, unit: str, split: Callable[[Any], Any]) -> Work:
    embeddings = weights(5000, 32)

    def embed(x: Any) -> Any:
        ids = tf.strings.to_hash_bucket_fast(tf.strings.ngrams(split(x), 2), 5000)
        return tf.nn.embedding_lookup_sparse(embeddings, ids.to_sparse(), None, combiner="mean")

    model = export(folder, embed, texts(), embeddings)
    return Work(f"Hashed pairs of {unit} in {TEXTS} texts of 20 KB", model, {"x": texts()})


def look_up(folder: Path) -> Work:
    rng = np.random.default_rng(0)
    known = rng.choice(10**9, 125_000, replace=False)
    table, x = table_of(known[:100_000]), rng.choice(known, IDS)
    return Work(f"A look-up of {IDS:,} ids", export(folder, table.lookup, x, table), {"x": x})


def long_keys(folder: Path) -> Work:
    choices = random.Random(0)
    x = np.array([choices.randbytes(choices.randint(40, 200)) for _ in range(IDS)], object)
    model = export(folder, lambda x: tf.strings.to_hash_bucket_fast(x, 10**6), x)
    return Work(f"Hashing {IDS:,} strings of 40 to 200 bytes", model, {"x": x})


def published(shared: Path) -> Iterator[Work]:
    with np.load(shared / "taxi_estimator" / "call3.in.npz") as archive:
        inputs = {name: values.astype(object) for name, values in archive.items()}
    yield Work("taxi_estimator", shared / "taxi_estimator" / "saved_model", inputs, "predict")
    yield Work("guesslang", shared / "guesslang" / "saved_model", {"content": texts()}, "predict")


async def fastest(jobs: Sequence[Job]) -> list[float]:
    """The seconds of each job's fastest call. The jobs take turns at making a few calls."""
    best = [math.inf] * len(jobs)
    for _ in range(ROUNDS):
        for index, job in enumerate(jobs):
            for _ in range(3):
                started = perf_counter()
                await job()
                best[index] = min(best[index], perf_counter() - started)
    return best


async def longest_hold(call: Job) -> float:
    """The longest that another task waits for the loop during a call: the median over calls.

    A wait counts only as far as this process was running, so a busy machine does not add to it.
    """
    holds = []
    for _ in range(ROUNDS):
        task, longest = asyncio.ensure_future(call()), 0.0
        while not task.done():
            started, used = perf_counter(), process_time()
            await asyncio.sleep(0)
            longest = max(longest, min(perf_counter() - started, process_time() - used))
        holds.append(longest)
    return statistics.median(holds)


async def measure(work: Work) -> None:
    ours = asyncrt.load(work.model)[work.signature]
    loaded = tf.saved_model.load(str(work.model))
    theirs = loaded.signatures[work.signature]

    async def call_ours() -> dict[str, Any]:
        return {name: value.numpy() for name, value in (await ours(**work.inputs)).items()}

    async def call_theirs() -> dict[str, Any]:
        inputs = {name: tf.constant(value) for name, value in work.inputs.items()}
        return {name: value.numpy() for name, value in theirs(**inputs).items()}

    await ours.warm_up(**work.inputs)
    answers = await call_ours()
    for name, wanted in (await call_theirs()).items():
        if wanted.dtype.kind == "f":
            np.testing.assert_allclose(answers[name], wanted, 1e-3, 1e-3)
        else:
            np.testing.assert_array_equal(answers[name], wanted)
    times = await fastest([call_ours, call_theirs])
    row(f"{work.name}: asyncrt / TensorFlow", *times, at_most=1.5)
    row(
        "The same: the loop's longest wait / 5 ms",
        await longest_hold(call_ours),
        LONGEST_HOLD,
        at_most=1,
    )


async def main(shared: Path | None) -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        await measure(ranker(folder / "ranker"))
        await measure(classifier(folder / "bytes", "bytes", tf.strings.bytes_split))
        await measure(classifier(folder / "words", "words", tf.strings.split))
        await measure(long_keys(folder / "keys"))
        await measure(look_up(folder / "ids"))
    for work in published(shared) if shared else ():
        await measure(work)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--shared", type=Path, metavar="FOLDER")
    run(main(parser.parse_args().shared))
