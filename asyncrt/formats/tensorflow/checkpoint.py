"""Checkpoints: an index of named tensors, whose bytes lie in one or more shards."""

import math
import re
import struct
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt.formats.tensorflow.graph import Constant
from asyncrt.formats.tensorflow.messages import CHECKPOINT_SCHEMA, blaming, read_file
from asyncrt.formats.tensorflow.sorted_table import masked_crc, read_table
from asyncrt.values.errors import ProgramError
from asyncrt.values.tensor_proto import checked_layout, numbers_from_bytes, split_strings
from asyncrt.values.varints import read_varints

_WHOLE = -1  # the length of a slice that takes all of a dimension
_SLICE_SPEC = re.compile(rb"((?:\d{1,18} )+)((?:(?:-|\d{1,18},\d{1,18})(?::|$))+)")
_Extents = list[tuple[int, int]]  # a start and a length for each dimension


class Checkpoint:
    """Reads a tensor when its value is needed, so that unused ones never take up memory."""

    def __init__(self, index: Path) -> None:
        self._index = index
        self._assembled: dict[bytes, NDArray[Any]] = {}
        self._unread: dict[bytes, None] = {}
        with blaming(index):
            self._entries = read_table(read_file(index))
            header = CHECKPOINT_SCHEMA.parse("BundleHeaderProto", self._entries.get(b"", b""))
            if header.endianness:
                raise ProgramError("the checkpoint was written on a big-endian machine")
        self._shard_count = header.num_shards
        shards = index.parent.glob(f"{index.stem}.data-*")
        self.size = sum(shard.stat().st_size for shard in shards if shard.is_file())

    def find(self, key: bytes, part: bytes = b"") -> Constant:
        """Return the tensor under `key`, or a `part` of it in the notation of RestoreV2."""
        with blaming(self._index):
            entry = self._entry(key, _quoted(key))
            dtype, shape = checked_layout(entry.dtype, entry.shape)
            region = _region(_parse_part(part, shape) if part else [(0, n) for n in shape], shape)
        self._unread[key] = None
        sizes = tuple(extent.stop - extent.start for extent in region[:-1])
        return Constant(lambda: self._read(key)[region], dtype, sizes)

    def verify(self) -> None:
        """Check the tensors that were found but never read. Reading checks the others."""
        for key in list(self._unread):
            self._read(key)

    def _read(self, key: bytes) -> NDArray[Any]:
        name = _quoted(key)
        with blaming(self._index):
            entry = self._entry(key, name)
            if entry.slices and key not in self._assembled:
                self._assembled[key] = self._assemble(key, name, entry)
            whole = self._assembled[key] if entry.slices else self._load(entry, name)
        self._unread.pop(key, None)
        return whole

    def _entry(self, key: bytes, name: str) -> Any:
        if key not in self._entries:
            raise ProgramError(f"the checkpoint has no value for {name}")
        return CHECKPOINT_SCHEMA.parse("BundleEntryProto", self._entries[key])

    def _load(self, entry: Any, name: str) -> NDArray[Any]:
        dtype, shape = checked_layout(entry.dtype, entry.shape)
        shard = self._index.with_suffix(f".data-{entry.shard_id:05}-of-{self._shard_count:05}")
        with blaming(shard):
            if not 0 <= entry.offset <= entry.offset + entry.size <= shard.stat().st_size:
                raise ProgramError(f"the file is cut short: the value of {name} lies past its end")
            with shard.open("rb") as file:
                file.seek(entry.offset)
                data = file.read(entry.size)
            count = math.prod(shape)
            summed = data
            if dtype.name == "string":
                # The lengths, a checksum of them, then the bytes. Lengths are summed at full width.
                lengths, end = read_varints(data, 0, count)
                summed = struct.pack(f"<{count}I", *(n & 0xFFFFFFFF for n in lengths)) + data[end:]
            if masked_crc(summed) != entry.crc32c:
                raise ProgramError(f"bad checksum for {name}: the file is corrupt")
            if dtype.name == "string":
                return split_strings(data, end + 4, lengths).reshape(shape)
            return numbers_from_bytes(data, dtype, count).reshape(shape)

    def _assemble(self, key: bytes, name: str, entry: Any) -> NDArray[Any]:
        """Join the slices of a partitioned variable, which each have an entry of their own."""
        dtype, shape = checked_layout(entry.dtype, entry.shape)
        whole = np.empty(shape, dtype.numpy)
        missing = np.ones(shape, bool)
        for stored in entry.slices:
            extents = [
                (e.start, e.length if e.HasField("length") else _WHOLE) for e in stored.extent
            ]
            region = _region(extents, shape)
            part = self._load(self._entry(_slice_key(key, extents), f"a slice of {name}"), name)
            if (part.dtype, part.shape) != (whole.dtype, whole[region].shape):
                raise ProgramError(f"a slice of {name} does not fit its place")
            whole[region] = part
            missing[region] = False
        if missing.any():
            raise ProgramError(f"the slices of {name} do not cover it")
        return whole


def _quoted(key: bytes) -> str:
    return repr(key.decode(errors="replace"))


def _parse_part(part: bytes, shape: tuple[int, ...]) -> _Extents:
    """Read `10 4 5,2:-`, which is rows 5 and 6 of a 10 by 4 tensor."""
    match = _SLICE_SPEC.fullmatch(part)
    if match is None or tuple(map(int, match[1].split())) != shape:
        wanted = part.decode(errors="replace")
        raise ProgramError(f"cannot take the slice {wanted!r} of a tensor of shape {list(shape)}")
    pairs = [extent.split(b",") for extent in match[2].rstrip(b":").split(b":")]
    return [(int(pair[0]), int(pair[1])) if len(pair) == 2 else (0, _WHOLE) for pair in pairs]


def _region(extents: _Extents, shape: tuple[int, ...]) -> tuple[Any, ...]:
    if len(extents) != len(shape):
        raise ProgramError(f"a slice has another rank than the shape {list(shape)}")
    region = []
    for (start, length), size in zip(extents, shape, strict=True):
        stop = size if length == _WHOLE else start + length
        if not 0 <= start <= stop <= size:
            raise ProgramError(f"a slice lies outside the shape {list(shape)}")
        region.append(slice(start, stop))
    return (*region, ...)


def _slice_key(key: bytes, extents: _Extents) -> bytes:
    """Zero, the name, the rank and the extents, in TensorFlow's order-preserving `OrderedCode`."""
    escaped = b"\0\xff".join(part.replace(b"\xff", b"\xff\0") for part in key.split(b"\0"))
    rank = bytes([1, len(extents)]) if extents else b"\0"
    numbers = b"".join(_ordered_integer(number) for extent in extents for number in extent)
    return b"\0" + escaped + b"\0\1" + rank + numbers


def _ordered_integer(number: int) -> bytes:
    """Two's complement in as few bytes as hold it, with one leading bit flipped for each."""
    size = max(number, ~number).bit_length() // 7 + 1
    marks = ((1 << size) - 1) << (7 * size)
    return (number % (1 << 8 * size) ^ marks).to_bytes(size, "big")
