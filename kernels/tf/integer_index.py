"""A hash table of integers that finds a whole vector of them in a few NumPy calls.

Each key hashes to a slot. A slot that one key has to itself holds that key's position. The keys
that share a slot go into another, smaller table with another hash function, and so on. A table is
at most a quarter full, so about four keys in five stop at each level and nothing is ever probed
twice.
"""

import random
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from asyncrt_kernels.tf.support import Tensor

ABSENT = -1
_SHARED = -2
_LEAST_BITS = 12


class _Level(NamedTuple):
    factor: np.uint64
    shift: np.uint64
    slots: Tensor  # a key's position, `ABSENT` or `_SHARED`

    def slots_of(self, keys: Tensor) -> Tensor:
        hashes = keys.view(np.uint64) * self.factor
        hashes >>= self.shift
        return hashes.view(np.int64)


def _levels(keys: Tensor) -> Iterator[_Level]:
    factors = random.Random(0)
    positions = np.arange(len(keys))
    while len(keys):
        bits = max((4 * len(keys) - 1).bit_length(), _LEAST_BITS)
        slots = np.full(1 << bits, ABSENT, np.int32)
        level = _Level(np.uint64(factors.getrandbits(64) | 1), np.uint64(64 - bits), slots)
        places = level.slots_of(keys)
        slots[places] = positions
        slots[places[slots[places] != positions]] = _SHARED
        yield level
        left = slots[places] == _SHARED
        keys, positions = keys[left], positions[left]


class IntegerIndex:
    def __init__(self, keys: Tensor) -> None:
        """`keys` is a vector of distinct int64, with one at least."""
        self._keys = keys
        self._levels = list(_levels(keys))

    def find(self, wanted: Tensor) -> Tensor:
        """The position among the keys of each of a vector of int64, or else `ABSENT`."""
        found = self._candidates(wanted, 0).astype(np.intp)
        return np.where(self._keys.take(found) == wanted, found, ABSENT)

    def _candidates(self, wanted: Tensor, depth: int) -> Tensor:
        level = self._levels[depth]
        found = level.slots.take(level.slots_of(wanted))
        shared = (found == _SHARED).nonzero()[0]
        if len(shared):
            found[shared] = self._candidates(wanted.take(shared), depth + 1)
        return found
