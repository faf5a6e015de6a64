"""Random tensors. With a seed they hold TensorFlow's numbers, from the same generator.

That is Philox 4x32-10 (Salmon et al., "Parallel random numbers: as easy as 1, 2, 3"), which NumPy
has only in its 64-bit form. Without a seed the bits come from the operating system, so forked
workers never repeat each other.
"""

import functools
import math
import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from asyncrt.registry import Site, dtypes
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    FLOAT32,
    FLOATS,
    INDICES,
    INT64,
    DType,
    Tensor,
    check_size,
    element_count,
    scalar,
    vector,
)

_Words = Callable[[int], Tensor]  # gives that many random uint32
_Distribution = Callable[[DType, int, _Words], Tensor]

_FLOAT64 = dtypes.BY_NAME["float64"]
_WORD = 2**32 - 1
_LONG = 2**64 - 1
_MANTISSA_BITS = {"float16": 10, "bfloat16": 7, "float32": 23, "float64": 52}
_BLOCKS_RESERVED = 256  # for each element of each call to a seeded op
_SEED_MIXING_KEY = 0x02461E29_3EC8F720
_PHILOX_ALGORITHMS = (1, 3)  # by name, and as the automatic choice


def _philox(key: int, counter: int, count: int) -> Tensor:
    """The first `count` words from a 64-bit key and a 128-bit counter."""
    start = np.uint64(counter & _LONG)
    low = start + np.arange(-(-count // 4), dtype=np.uint64)
    high = np.uint64(counter >> 64 & _LONG) + (low < start)
    a, b, c, d = low & _WORD, low >> 32, high & _WORD, high >> 32
    first_key, second_key = key & _WORD, key >> 32 & _WORD
    for _ in range(10):
        left, right = a * 0xD2511F53, c * 0xCD9E8D57
        a, b = right >> 32 ^ b ^ first_key, right & _WORD
        c, d = left >> 32 ^ d ^ second_key, left & _WORD
        first_key, second_key = (first_key + 0x9E3779B9) & _WORD, (second_key + 0xBB67AE85) & _WORD
    return np.stack([a, b, c, d], 1).astype(np.uint32).ravel()[:count]


def _entropy(count: int) -> Tensor:
    return np.frombuffer(os.urandom(4 * count), np.uint32)


def _stream(site: Site, seed: int, seed2: int, number: int) -> Callable[[int], _Words]:
    """A function that reserves the words for a call that makes so many elements.

    Ops share one if they have the same `stream`, which is not one of TensorFlow's attributes. The
    importer gives it to the copies that it makes of one op.
    """
    if not seed and not seed2:
        return lambda _: _entropy
    lock = threading.Lock()
    counter = (seed2 & _LONG) << 64

    def reserve(size: int) -> _Words:
        nonlocal counter
        with lock:
            start, counter = counter, counter + size * _BLOCKS_RESERVED
        return functools.partial(_philox, seed & _LONG, start)

    key = "random stream", number, seed, seed2
    return site.resources.setdefault(key, reserve) if number else reserve


def _uniform(dtype: DType, size: int, words: _Words) -> Tensor:
    bits = _MANTISSA_BITS[dtype.name]
    if dtype.name != "float64":
        fractions = (words(size) & (2**bits - 1)).astype(np.float32) / 2**bits
        return fractions.astype(dtype.numpy, copy=False)
    high, low = words(2 * size).astype(np.uint64).reshape(size, 2).T
    return ((high << 32 | low) & (2**bits - 1)) / 2**bits


def _normal(dtype: DType, size: int, words: _Words) -> Tensor:
    """The Box-Muller transform."""
    pairs = -(-size // 2)
    uniform = _uniform(dtype if dtype.name == "float64" else FLOAT32, 2 * pairs, words)
    radius = np.sqrt(-2 * np.log(np.maximum(uniform[::2], 1e-7)))
    angle = 2 * np.pi * uniform[1::2]
    values = np.stack([np.sin(angle) * radius, np.cos(angle) * radius], 1)
    return values.ravel()[:size].astype(dtype.numpy, copy=False)


def _dimensions(shape: Tensor) -> list[int]:
    dimensions = vector(shape, "shape")
    if min(dimensions, default=0) < 0:
        raise ValueError(f"the shape {dimensions} has a negative dimension")
    return dimensions


def _work(shape: Tensor, *others: Tensor) -> float:
    return 30 * element_count(shape)


def _declare(stateful: str, stateless: str, distribution: _Distribution) -> None:
    @tf_op(
        stateful,
        "shape: T -> output: dtype",
        T=INDICES,
        dtype=FLOATS,
        state="random",
        fresh=True,
        work=_work,
        shaped_by="shape",
    )
    def draw(site: Site, *, dtype: DType, seed: int = 0, seed2: int = 0, stream: int = 0) -> Body:
        reserve = _stream(site, seed, seed2, stream)

        def fill(shape: Tensor) -> Tensor:
            dimensions = _dimensions(shape)
            size = math.prod(dimensions)
            return distribution(dtype, size, reserve(size)).reshape(dimensions)

        return fill

    @tf_op(
        stateless,
        "shape: Tshape, key: uint64, counter: uint64, alg: int32 -> output: dtype",
        Tshape=INDICES,
        dtype=FLOATS,
        fresh=True,
        work=_work,
        shaped_by="shape",
    )
    def derive(site: Site, *, dtype: DType = FLOAT32) -> Body:
        def fill(shape: Tensor, key: Tensor, counter: Tensor, algorithm: Tensor) -> Tensor:
            if scalar(algorithm, "alg") not in _PHILOX_ALGORITHMS:
                raise ValueError(f"alg = {algorithm} is not supported; only Philox is")
            if key.shape != (1,) or counter.ndim != 1 or len(counter) < 2:
                raise ValueError("Philox takes a key of one number and a counter of two")
            low, high = counter[:2].tolist()
            words = functools.partial(_philox, key.item(), high << 64 | low)
            dimensions = _dimensions(shape)
            return distribution(dtype, math.prod(dimensions), words).reshape(dimensions)

        return fill


_declare("RandomUniform", "StatelessRandomUniformV2", _uniform)
_declare("RandomStandardNormal", "StatelessRandomNormalV2", _normal)


def _key_and_counter(seed: Tensor) -> tuple[int, int]:
    """The key, and the high half of the counter, into which a stateless op's seed is mixed."""
    if seed.shape != (2,):
        raise ValueError(f"seed must have shape [2], not {list(seed.shape)}")
    low, high = seed.astype(np.uint64).tolist()
    a, b, c, d = _philox(_SEED_MIXING_KEY, high << 64 | low, 4).tolist()
    return b << 32 | a, d << 32 | c


@tf_op("StatelessRandomGetKeyCounter", "seed: Tseed -> key: uint64, counter: uint64", Tseed=INDICES)
def stateless_random_get_key_counter(site: Site) -> Body:
    def mix(seed: Tensor) -> Tensor:
        key, counter = _key_and_counter(seed)
        return np.array([key], np.uint64), np.array([0, counter], np.uint64)

    return mix


def _sample_count(logits: Tensor, num_samples: Tensor) -> int:
    count: int = scalar(num_samples, "num_samples")
    if logits.ndim != 2 or not logits.shape[1] or count < 0:
        raise ValueError(
            f"cannot draw {count} samples from logits of shape {list(logits.shape)}, which must be "
            "[batch, classes] with one class or more"
        )
    check_size([len(logits), count], 8, "the result")
    return count


def _categories(logits: Tensor, count: int, words: _Words, dtype: DType) -> Tensor:
    """Draw classes for each row. A logit that is not finite is never drawn."""
    wide = logits.astype(np.float64)
    wide[~np.isfinite(wide)] = -np.inf
    highest = wide.max(1, keepdims=True, initial=np.finfo(np.float64).min)
    totals = np.exp(wide - highest).cumsum(1)
    targets = _uniform(_FLOAT64, len(logits) * count, words).reshape(len(logits), count)
    targets *= totals[:, -1:]
    if count == 1:
        return (totals <= targets).sum(1, dtype.numpy, keepdims=True)
    drawn = np.empty(targets.shape, dtype.numpy)
    for row, wanted, result in zip(totals, targets, drawn, strict=True):
        result[:] = row.searchsorted(wanted, "right")
    return drawn


_MULTINOMIAL: dict[str, Any] = {
    "T": FLOATS,
    "output_dtype": INDICES,
    "fresh": True,
    "work": lambda logits, count, *_: 15 * logits.size + 60 * element_count(count),
    "shaped_by": "num_samples",
}


@tf_op(
    "Multinomial",
    "logits: T, num_samples: int32 -> output: output_dtype",
    state="random",
    **_MULTINOMIAL,
)
def multinomial(
    site: Site, *, seed: int = 0, seed2: int = 0, output_dtype: DType = INT64, stream: int = 0
) -> Body:
    reserve = _stream(site, seed, seed2, stream)

    def draw(logits: Tensor, num_samples: Tensor) -> Tensor:
        count = _sample_count(logits, num_samples)
        per_row = -(-count // 4) * 8  # TensorFlow reserves two words a draw, by fours.
        return _categories(logits, count, reserve(len(logits) * per_row), output_dtype)

    return draw


@tf_op(
    "StatelessMultinomial",
    "logits: T, num_samples: int32, seed: Tseed -> output: output_dtype",
    Tseed=INDICES,
    **_MULTINOMIAL,
)
def stateless_multinomial(site: Site, *, output_dtype: DType = INT64) -> Body:
    def draw(logits: Tensor, num_samples: Tensor, seed: Tensor) -> Tensor:
        key, counter = _key_and_counter(seed)
        words = functools.partial(_philox, key, counter << 64)
        return _categories(logits, _sample_count(logits, num_samples), words, output_dtype)

    return draw
