"""Ops that hash strings into buckets."""

import functools
import struct
from collections.abc import Callable, Sequence

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.farmhash import shift_mix
from asyncrt_kernels.tf.fingerprints import fingerprinter
from asyncrt_kernels.tf.strings import string_op, tensor_of
from asyncrt_kernels.tf.support import Tensor

_LONG = 2**64 - 1
_MURMUR_SEED = 0xDECAFCAFFE
_MURMUR_FACTOR = 0xC6A4A7935BD1E995


def _hash_each(hash_: Callable[[bytes], int], strings: Tensor) -> Tensor:
    return tensor_of(map(hash_, strings.ravel().tolist()), strings.shape, np.uint64)


def keyed_hashes(key: Sequence[int], strings: Tensor) -> Tensor:
    """SipHash-2-4 of each string, as uint64. The key is two numbers of 64 bits."""
    from siphash24 import siphash24  # type: ignore[import-not-found]

    secret = struct.pack("<2Q", *(half & _LONG for half in key))
    return _hash_each(
        lambda text: int.from_bytes(siphash24(text, key=secret).digest(), "little"), strings
    )


def combine_fingerprints(first: Tensor, second: Tensor) -> Tensor:
    """TensorFlow's FingerprintCat64, on vectors of uint64."""
    factor = np.uint64(_MURMUR_FACTOR)
    mixed = (first ^ factor ^ shift_mix(second * factor) * factor) * factor
    return shift_mix(shift_mix(mixed) * factor)


def buckets(hashes: Tensor, count: int) -> Tensor:
    """Each hash modulo `count`, as int64, in the buffer of `hashes`."""
    # NumPy divides by a scalar several times faster than it takes the remainder.
    hashes -= hashes // np.uint64(count) * np.uint64(count)
    return hashes.view(np.int64)


def _bucketed(hash_: Body, num_buckets: int) -> Body:
    if num_buckets < 1:
        raise ValueError(f"num_buckets must be 1 or more, not {num_buckets}")
    return lambda strings: buckets(hash_(strings), num_buckets)


@string_op("StringToHashBucketFast", "input: string -> output: int64", fresh=True)
def string_to_hash_bucket_fast(site: Site, *, num_buckets: int) -> Body:
    return _bucketed(fingerprinter(site), num_buckets)


@string_op("StringToHashBucketStrong", "input: string -> output: int64", fresh=True)
def string_to_hash_bucket_strong(site: Site, *, num_buckets: int, key: tuple[int, ...]) -> Body:
    if len(key) != 2:
        raise ValueError(f"key must have 2 elements, not {len(key)}")
    return _bucketed(functools.partial(keyed_hashes, key), num_buckets)


def _murmur(text: bytes) -> int:
    """MurmurHash64A, with TensorFlow's seed."""

    def mix(value: int) -> int:
        value = value * _MURMUR_FACTOR & _LONG
        return value ^ value >> 47

    state = _MURMUR_SEED ^ len(text) * _MURMUR_FACTOR & _LONG
    whole = len(text) - len(text) % 8
    for (word,) in struct.iter_unpack("<Q", text[:whole]):
        state = (state ^ mix(word) * _MURMUR_FACTOR) * _MURMUR_FACTOR & _LONG
    if tail := text[whole:]:
        state = (state ^ int.from_bytes(tail, "little")) * _MURMUR_FACTOR & _LONG
    return mix(state ^ state >> 47)


@string_op("StringToHashBucket", "string_tensor: string -> output: int64", fresh=True)
def string_to_hash_bucket(site: Site, *, num_buckets: int) -> Body:
    return _bucketed(functools.partial(_hash_each, _murmur), num_buckets)
