"""FarmHash's Fingerprint64 (Pike and Alakuijala, 2014), which TensorFlow hashes strings with.

It has a formula for each range of lengths. Each is written once, for Python's integers, vectors of
uint64 and the values of machine code alike. Here a few strings go one by one, and many go side by
side. Python's integers do not wrap, but that changes only bits above the 64th, so they are cut off
just before each shift.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from asyncrt_kernels.tf.rows import row_splits
from asyncrt_kernels.tf.strings import in_chunks
from asyncrt_kernels.tf.support import Tensor

_Word: TypeAlias = Any  # an integer, a register, or a vector with a uint64 for each string
_Read: TypeAlias = Callable[[_Word, int], _Word]  # the little-endian number at an offset, by size

_LONG = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F
_SEED = 81
BLOCK = 64  # bytes
_FEW = 24  # strings, which Python hashes faster than NumPy
_SMALL_BATCH = 1024  # strings, up to which the fixed cost of NumPy's calls matters
_SEPARATOR = 0xFF  # UTF-8 never has this byte.


def _rotate(word: _Word, bits: int) -> _Word:
    if type(word) is int:
        word &= _LONG
    return word >> bits | word << 64 - bits


def shift_mix(word: _Word) -> _Word:
    if type(word) is int:
        word &= _LONG
    return word ^ word >> 47


def _mix(u: _Word, v: _Word, factor: _Word) -> _Word:
    return shift_mix((v ^ shift_mix((u ^ v) * factor)) * factor) * factor


def _empty(read: _Read, size: _Word) -> _Word:
    return size + _K2


def _up_to_3(read: _Read, size: _Word) -> _Word:
    y, z = read(0, 1) + (read(size >> 1, 1) << 8), size + (read(size - 1, 1) << 2)
    return shift_mix(y * _K2 ^ z * _K0) * _K2


def _up_to_7(read: _Read, size: _Word) -> _Word:
    return _mix(size + (read(0, 4) << 3), read(size - 4, 4), size * 2 + _K2)


def _up_to_16(read: _Read, size: _Word) -> _Word:
    factor, a, b = size * 2 + _K2, read(0, 8) + _K2, read(size - 8, 8)
    return _mix(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)


def _ends(read: _Read, size: _Word, a: _Word, factor: _Word) -> tuple[_Word, _Word]:
    """Mix the first 16 bytes, which `a` starts, with the last 16."""
    b, c, d = read(8, 8), read(size - 8, 8) * factor, read(size - 16, 8) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    return y, _mix(y, a + _rotate(b + _K2, 18) + c, factor)


def _up_to_32(read: _Read, size: _Word) -> _Word:
    return _ends(read, size, read(0, 8) * _K1, size * 2 + _K2)[1]


def _up_to_64(read: _Read, size: _Word) -> _Word:
    factor, a = size * 2 + _K2, read(0, 8) * _K2
    y, z = _ends(read, size, a, factor)
    e, f = read(16, 8) * factor, read(24, 8)
    g, h = (y + read(size - 32, 8)) * factor, (z + read(size - 24, 8)) * factor
    return _mix(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _half_block(words: list[_Word], a: _Word, b: _Word) -> tuple[_Word, _Word]:
    a = a + words[0]
    total = a + words[1] + words[2]
    mixed = _rotate(b + a + words[3], 21) + _rotate(total, 44) + a
    return total + words[3] & _LONG, mixed & _LONG


def mix_block(
    read: _Read, start: _Word, state: list[_Word], factor: _Word = _K1, weight: int = 1
) -> list[_Word]:
    x, y, z, v0, v1, w0, w1 = state
    words = [read(start + offset, 8) for offset in range(0, BLOCK, 8)]
    x = _rotate(x + y + v0 + words[1], 37) * factor ^ w1 * weight
    y = _rotate(y + v1 + words[6], 42) * factor + v0 * weight + words[5]
    z = _rotate(z + w0, 33) * factor
    v, w = _half_block(words[:4], v1 * factor, x + w0), _half_block(words[4:], z + w1, y + words[2])
    return [z, y, x, *v, *w]


def first_state(read: _Read, size: _Word) -> list[_Word]:
    zero = size * 0
    y = zero + (_SEED * _K1 + 113 & _LONG)
    return [read(0, 8) + (_SEED * _K2 & _LONG), y, shift_mix(y * _K2 + 113) * _K2, *[zero] * 4]


def finish(read: _Read, size: _Word, state: list[_Word]) -> _Word:
    """Mix in the last 64 bytes, which may overlap the block before."""
    x, y, z, v0, v1, w0, w1 = state
    factor = ((z & 0xFF) << 1) + _K1
    w0 = w0 + (size - 1) % BLOCK
    state = [x, y, z, v0 + w0, v1, v0 + w0 * 2, w1]
    x, y, z, v0, v1, w0, w1 = mix_block(read, size - BLOCK, state, factor, 9)
    return _mix(_mix(v0, w0, factor) + shift_mix(y) * _K0 + z, _mix(v1, w1, factor) + x, factor)


def _longer(read: _Read, size: _Word) -> _Word:
    """Strings that go side by side must have the same number of whole blocks."""
    state = first_state(read, size)
    for start in range(0, (size if type(size) is int else int(size[0])) - BLOCK, BLOCK):
        state = mix_block(read, start, state)
    return finish(read, size, state)


# Each formula for a short string, by the longest that it takes.
FORMULAS = {0: _empty, 3: _up_to_3, 7: _up_to_7, 16: _up_to_16, 32: _up_to_32, 64: _up_to_64}
_BY_KIND = tuple(FORMULAS.values())
_KINDS = np.searchsorted(list(FORMULAS), np.arange(BLOCK + 1))  # a formula for each size
_BY_SIZE = [_BY_KIND[kind] for kind in _KINDS]


def _one(text: bytes) -> int:
    def read(offset: int, size: int) -> int:
        return int.from_bytes(text[offset : offset + size], "little")

    formula = _BY_SIZE[len(text)] if len(text) <= BLOCK else _longer
    return int(formula(read, len(text)) & _LONG)


_remembered = functools.lru_cache(1 << 12)(_one)  # Words and categories come again and again.


def _each(texts: list[bytes]) -> list[int]:
    return [_remembered(text) if len(text) <= BLOCK else _one(text) for text in texts]


def _joined(texts: list[bytes]) -> tuple[bytes, Tensor, Tensor]:
    """The strings in one buffer, and each one's start and size."""
    data = bytes([_SEPARATOR]).join(texts)
    # NumPy finds the separators of short strings several times faster than Python measures them.
    separators = (np.frombuffer(data, np.uint8) == _SEPARATOR).nonzero()[0]
    if len(separators) == len(texts) - 1:
        splits = np.concatenate([[0], separators + 1, [len(data) + 1]])
    else:
        splits = row_splits(np.fromiter(map(len, texts), np.int64, len(texts)) + 1)
    return data, splits[:-1], splits[1:] - splits[:-1] - 1


def _reader(data: bytes, starts: Tensor) -> _Read:
    def read(offset: _Word, size: int) -> Tensor:
        numbers = np.ndarray((len(data) - size + 1,), f"<u{size}", data, strides=(1,))
        places = starts + (offset if isinstance(offset, int) else offset.view(np.int64))
        return numbers[places].astype(np.uint64, copy=False)

    return read


def _many(texts: list[bytes]) -> Tensor:
    data, starts, sizes = _joined(texts)
    # Past the first block, each further one makes a kind of its own.
    kinds = _KINDS.take(sizes, mode="clip")
    if sizes.max() > BLOCK:
        kinds += np.maximum(sizes - 1, 0) // BLOCK
    counts = np.bincount(kinds)
    hashes = np.empty(len(texts), np.uint64)
    for kind in counts.nonzero()[0].tolist():
        if counts[kind] < _FEW:
            places = (kinds == kind).nonzero()[0]
            hashes[places] = _each([texts[place] for place in places.tolist()])
        else:
            chosen = slice(None) if counts[kind] == len(texts) else (kinds == kind).nonzero()[0]
            formula = _BY_KIND[kind] if kind < len(_BY_KIND) else _longer
            hashes[chosen] = formula(_reader(data, starts[chosen]), sizes[chosen].view(np.uint64))
    return hashes


def fingerprints(strings: Tensor) -> Tensor:
    """The fingerprint of each string, as uint64."""
    flat = strings.ravel()
    if len(flat) <= _SMALL_BATCH:
        texts = flat.tolist()
        if len(texts) < 2 * _FEW:
            return np.array(_each(texts), np.uint64).reshape(strings.shape)
        # A categorical feature has few distinct values, and a sample shows whether this is one.
        if (
            len(set(texts[: 2 * _FEW])) < 1.5 * _FEW
            and len(distinct := list(set(texts))) < 4 * _FEW
        ):
            places = dict(zip(distinct, range(len(distinct)), strict=True))
            chosen = np.frombuffer(bytes(map(places.__getitem__, texts)), np.uint8)
            return np.array(_each(distinct), np.uint64).take(chosen).reshape(strings.shape)
    return in_chunks(lambda chunk: _many(chunk.tolist()), flat).reshape(strings.shape)
