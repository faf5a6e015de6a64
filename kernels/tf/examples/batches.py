"""Reads a whole batch of Examples at once, with no step of Python for each feature of each record.

The records are joined into one buffer, and a vector of positions moves through all of them side by
side: one step of NumPy finds the next field of every record. This reads only the layout that
protobuf writes. On anything else, valid or not, it gives up, and `wire` has the last word.
"""

import functools
import itertools
import random
from collections.abc import Sequence

import numpy as np

from asyncrt_kernels.tf.examples import wire
from asyncrt_kernels.tf.examples.wire import FIRST, KINDS, SECOND, Column
from asyncrt_kernels.tf.integer_index import ABSENT, IntegerIndex
from asyncrt_kernels.tf.rows import row_splits, spans
from asyncrt_kernels.tf.strings import tensor_of
from asyncrt_kernels.tf.support import DType, Tensor

_FEW_MESSAGES = 16  # A step of NumPy costs as much as this many of Python.
_LONG_LIST = 64  # bytes, from which slicing out each list beats indexing each of its bytes
_KEPT_BYTES = 8 << 20
_MAX_LENGTH_BYTES, _MAX_VARINT_BYTES = 4, 10


class Irregular(Exception):
    """The batch is not laid out as this reader needs."""


def _require(conditions: Tensor) -> None:
    if np.count_nonzero(conditions) != conditions.size:
        raise Irregular


@functools.cache
def _masks(width: int) -> Tensor:
    """For each size up to `width`, the words that keep so many bytes."""
    keeps = np.arange(width) < np.arange(width + 1)[:, None]
    return (keeps * np.uint8(0xFF)).view(np.int64)


class _Buffer:
    """The joined records. A span of them is a start and a stop, and methods take vectors of spans.

    A corrupt length can point anywhere. So reading a tag or a length stops at the buffer's end,
    and nothing else is read before its span is known to lie within its message.
    """

    def __init__(self, data: bytes) -> None:
        self.data = data
        self.bytes = np.frombuffer(data, np.uint8)
        self._after_tags = self.bytes[1:]

    def _payloads(self, heads: Tensor) -> tuple[Tensor, Tensor]:
        """The contents of the fields whose tags are at `heads`."""
        sizes: Tensor = self._after_tags.take(heads, mode="clip")
        starts = heads + 2
        if sizes.tobytes().isascii():  # Every length is one byte, as nearly always.
            return starts, starts + sizes
        long, sizes = (sizes >= 0x80).nonzero()[0], sizes.astype(np.int64)
        for shift in range(7, 7 * _MAX_LENGTH_BYTES + 1, 7):
            if not len(long):
                return starts, starts + sizes
            digits = self.bytes.take(starts[long], mode="clip").astype(np.int64)
            sizes[long] += (digits - 1) << shift  # The 1 takes away the last byte's high bit.
            starts[long] += 1
            long = long[digits >= 0x80]
        raise Irregular

    def field(self, heads: Tensor, tag: int) -> tuple[Tensor, Tensor]:
        _require(self.bytes.take(heads, mode="clip") == tag)
        return self._payloads(heads)

    def last_field(self, heads: Tensor, ends: Tensor, tag: int) -> Tensor:
        """Where the contents start of fields that must reach to the ends of their messages."""
        starts, stops = self.field(heads, tag)
        _require(stops == ends)
        return starts

    def repeated(self, starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Split messages that hold only field 1. Return each item's message, start and stop.

        The items of one message keep their order, but those of different messages are mixed.
        """
        owners = (starts < stops).nonzero()[0]
        positions, ends = starts[owners], stops[owners]
        all_owners, heads = [], []
        while len(owners) >= _FEW_MESSAGES:
            all_owners.append(owners)
            heads.append(positions)
            positions = self._payloads(positions)[1]
            going = positions < ends
            if np.count_nonzero(going) < len(going):
                owners, positions, ends = owners[going], positions[going], ends[going]
        last_owners, last_heads = [], []
        for owner, position, end in np.stack([owners, positions, ends], 1).tolist():
            while position < end:
                last_owners.append(owner)
                last_heads.append(position)
                position = wire.delimited(self.data, position + 1, end)[1]
        owners = np.concatenate([*all_owners, np.array(last_owners, np.int64)])
        items = self.field(np.concatenate([*heads, np.array(last_heads, np.int64)]), FIRST)
        _require(items[1] <= stops[owners])
        return owners, *items

    def windows(self, starts: Tensor, size: int) -> Tensor:
        """The `size` bytes from each start, as one element each."""
        count = len(self.data) - size + 1
        return np.ndarray((count,), f"V{size}", self.data, strides=(1,))[starts]

    def words(self, starts: Tensor, sizes: Tensor, width: int) -> Tensor:
        """Spans cut or padded with zeros to `width` bytes, as rows of words of eight."""
        words = self.windows(starts, width).view(np.int64).reshape(-1, width // 8)
        words &= _masks(width).take(sizes, 0, mode="clip")
        return words

    def strings(self, starts: Tensor, stops: Tensor) -> Tensor:
        """NumPy makes short strings faster than slicing does, but it drops zeros at their ends."""
        sizes = stops - starts
        width = 8 * (min(int(sizes.max(initial=0)), _LONG_LIST) // 8 + 1)
        strings = self.words(starts, sizes, width).view(f"S{width}").ravel().astype(object)
        odd = ((sizes > width) | (self.bytes.take(stops - 1) == 0)).nonzero()[0]
        strings[odd] = tensor_of(self.slices(starts[odd], stops[odd]), odd.shape)
        return strings

    def slices(self, starts: Tensor, stops: Tensor) -> list[bytes]:
        data = self.data
        return [data[a:b] for a, b in zip(starts.tolist(), stops.tolist(), strict=True)]

    def joined(self, starts: Tensor, stops: Tensor, unit: int) -> Tensor:
        """The bytes of spans whose sizes are multiples of `unit`, end to end."""
        sizes = stops - starts
        if sizes.sum() > _LONG_LIST * len(sizes):
            return np.frombuffer(bytearray().join(self.slices(starts, stops)), np.uint8)
        if unit == 1:
            return self.bytes.take(spans(starts, sizes))
        counts = sizes // unit
        return self.windows(starts.repeat(counts) + unit * spans(0, counts), unit).view(np.uint8)


# Each of these takes lists that are not empty, and returns all their values and each one's count.


def _strings(buffer: _Buffer, starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    owners, item_starts, item_stops = buffer.repeated(starts, stops)
    order = owners.argsort(kind="stable")
    values = buffer.strings(item_starts[order], item_stops[order])
    return values, np.bincount(owners, minlength=len(starts))


def _floats(buffer: _Buffer, starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    starts = buffer.last_field(starts, stops, FIRST)
    sizes = stops - starts
    _require(sizes & 3 == 0)
    return buffer.joined(starts, stops, 4).view("<f4"), sizes >> 2


def _integers(buffer: _Buffer, starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
    """A varint has seven bits in each byte, the lowest first. Only its last byte is below 0x80."""
    starts = buffer.last_field(starts, stops, FIRST)
    _require(buffer.bytes.take(stops - 1) < 0x80)
    digits = buffer.joined(starts, stops, 1)
    lasts = (digits < 0x80).nonzero()[0]
    sizes = np.diff(lasts, prepend=-1)
    _require(sizes <= _MAX_VARINT_BYTES)
    values = digits.take(lasts).astype(np.int64)
    long = (sizes > 1).nonzero()[0]
    for back in itertools.count(1):
        if not len(long):
            break
        values[long] = values[long] << 7 | digits.take(lasts[long] - back) & 0x7F
        long = long[sizes[long] > back + 1]
    return values, np.diff(lasts.searchsorted(row_splits(stops - starts)))


_READERS = {"string": _strings, "float32": _floats, "int64": _integers}


class _KeyMatcher:
    """Finds which of an op's keys each entry has, by a hash of the key's words of eight bytes."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self.width = 8 * (max(map(len, keys)) // 8 + 1)
        self._sizes = np.array(list(map(len, keys)))
        self._words = np.array(keys, f"S{self.width}")[:, None].view(np.int64)
        factors = random.Random(0)
        self._factors = np.array([factors.getrandbits(63) | 1 for _ in self._words.T])
        hashes, self._numbers = np.unique(self._hash(self._words, self._sizes), return_index=True)
        self._index = IntegerIndex(hashes)

    def _hash(self, words: Tensor, sizes: Tensor) -> Tensor:
        return words.dot(self._factors) + sizes

    def match(self, buffer: _Buffer, starts: Tensor, stops: Tensor) -> tuple[Tensor, Tensor]:
        """Return the entries whose keys are wanted, and the numbers of those keys."""
        sizes = stops - starts
        words = buffer.words(starts, sizes, self.width)
        found = self._index.find(self._hash(words, sizes))
        entries = (found != ABSENT).nonzero()[0]
        if len(entries) < len(found):
            found, sizes, words = found[entries], sizes[entries], words.take(entries, 0)
        numbers = self._numbers.take(found)
        _require(self._sizes.take(numbers) == sizes)  # Two keys may have one hash.
        _require(self._words.take(numbers, 0) == words)
        return entries, numbers


class BatchReader:
    def __init__(self, keys: Sequence[bytes], types: Sequence[DType]) -> None:
        # Reading makes many arrays of 100 KB or so. glibc would give their pages back after every
        # batch and fault them in for the next, at a third of the batch's time. Once it has seen a
        # large block freed, it keeps twice that much. Other allocators take no notice.
        np.empty(_KEPT_BYTES // 2, np.uint8)
        self._matcher = _KeyMatcher(keys)
        self._count = len(keys)
        self._by_kind = {
            name: numbers
            for name in KINDS
            if (numbers := [number for number, dtype in enumerate(types) if dtype.name == name])
        }

    def read(self, records: list[bytes]) -> list[Column]:
        """Return a column for each key, or raise `Irregular`. An empty Feature is a missing one."""
        padding = bytes(self._matcher.width + _LONG_LIST)  # so that no window runs off the end
        buffer = _Buffer(b"".join([*records, padding]))
        try:
            starts, stops = self._locate(buffer, records)
            columns: dict[int, Column] = {}
            for name, numbers in self._by_kind.items():
                found = _columns(buffer, name, starts[numbers], stops[numbers])
                columns.update(zip(numbers, found, strict=True))
        except wire.Corrupt:
            raise Irregular from None
        return [columns[number] for number in range(self._count)]

    def _locate(self, buffer: _Buffer, records: list[bytes]) -> tuple[Tensor, Tensor]:
        """The span of each key's Feature in each record. It is empty where there is none."""
        splits = row_splits(np.fromiter(map(len, records), np.int64, len(records)))
        rows, *maps = buffer.repeated(splits[:-1], splits[1:])
        owners, starts, stops = buffer.repeated(*maps)
        key_starts, key_stops = buffer.field(starts, FIRST)
        starts = buffer.last_field(key_stops, stops, SECOND)
        entries, numbers = self._matcher.match(buffer, key_starts, key_stops)
        cells = numbers * len(records) + rows[owners[entries]]
        table = np.zeros((2, self._count * len(records)), np.int64)
        table[0][cells], table[1][cells] = starts[entries], stops[entries]
        if np.count_nonzero(table[0]) < len(cells):  # A record has a key twice.
            raise Irregular
        return table[0].reshape(self._count, -1), table[1].reshape(self._count, -1)


def _columns(buffer: _Buffer, name: str, starts: Tensor, stops: Tensor) -> list[Column]:
    """Read the Features of one kind. The spans are matrices, with a row for each key."""
    missing = starts == stops
    cells = (~missing).ravel().nonzero()[0]
    ends = stops.take(cells)
    list_starts = buffer.last_field(starts.take(cells), ends, KINDS[name])
    full = list_starts < ends
    values, counts = _READERS[name](buffer, list_starts[full], ends[full])
    lengths = np.zeros(starts.shape, np.int64)
    lengths.reshape(-1)[cells[full]] = counts
    bounds = itertools.pairwise(row_splits(lengths.sum(1)).tolist())
    return [
        Column(values[start:stop], row, gaps.nonzero()[0])
        for (start, stop), row, gaps in zip(bounds, lengths, missing, strict=True)
    ]
