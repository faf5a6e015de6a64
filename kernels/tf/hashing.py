"""Ops that hash strings into buckets."""

import struct
from collections.abc import Callable

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.strings import each, string_op

_LONG = 2**64 - 1
_MURMUR_SEED = 0xDECAFCAFFE
_MURMUR_FACTOR = 0xC6A4A7935BD1E995


def _bucketed(hash_: Callable[[bytes], int], num_buckets: int) -> Body:
    if num_buckets < 1:
        raise ValueError(f"num_buckets must be 1 or more, not {num_buckets}")
    return each(lambda text: hash_(text) % num_buckets, np.int64)


@string_op("StringToHashBucketFast", "input: string -> output: int64", fresh=True)
def string_to_hash_bucket_fast(site: Site, *, num_buckets: int) -> Body:
    from farmhash import Fingerprint64  # type: ignore[import-untyped]

    return _bucketed(Fingerprint64, num_buckets)


@string_op("StringToHashBucketStrong", "input: string -> output: int64", fresh=True)
def string_to_hash_bucket_strong(site: Site, *, num_buckets: int, key: tuple[int, ...]) -> Body:
    from siphash24 import siphash24  # type: ignore[import-not-found]

    if len(key) != 2:
        raise ValueError(f"key must have 2 elements, not {len(key)}")
    secret = struct.pack("<2Q", *(half & _LONG for half in key))

    def hash_(text: bytes) -> int:
        return int.from_bytes(siphash24(text, key=secret).digest(), "little")

    return _bucketed(hash_, num_buckets)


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
    return _bucketed(_murmur, num_buckets)
