"""Reads records one at a time, by the rules of TensorFlow's own parser.

Those are not protobuf's rules. A key need not be UTF-8, a feature that nobody asks for is never
looked into, a message may claim more bytes than are left, and only the first list of a feature
counts. The messages are these, and every field in them is a length and then that many bytes:

    Example            1: Features
    SequenceExample    1: Features    2: FeatureLists
    Features           1: entries of 1: key and 2: Feature
    FeatureLists       1: entries of 1: key and 2: FeatureList
    FeatureList        1: a Feature for each step
    Feature            1: BytesList, 2: FloatList or 3: Int64List, each with its values as field 1
"""

import struct
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

from asyncrt.registry.tensors import Schema
from asyncrt_kernels.tf.strings import tensor_of
from asyncrt_kernels.tf.support import DType, Tensor

FIRST, SECOND = 0x0A, 0x12  # the tags of fields 1 and 2, where they have a length
KINDS = {"string": 0x0A, "float32": 0x12, "int64": 0x1A}  # the tags of a Feature's fields
_KIND_NAMES = {0x0A: "bytes_list", 0x12: "float_list", 0x1A: "int64_list"}
_LONE_INTEGER, _LONE_FLOAT = 0x08, 0x0D  # the tags of values that are not packed
_VARINT, _DELIMITED = 0, 2  # the low bits of a tag
_FIXED_SIZES = {1: 8, 5: 4}
_LONG_LIST = 24  # bytes, from which protobuf reads packed integers faster than Python
# All schemas share one pool, so this needs another name and package than tf.Example's own.
_SCHEMA = Schema("integers", {"Int64List": ["repeated int64 value = 1"]}, package="asyncrt")

Entries = dict[bytes, bytes]


class Corrupt(ValueError):
    def __init__(self) -> None:
        super().__init__("it is cut short or corrupt")


class Column(NamedTuple):
    """One feature of every record, or of every step of a list."""

    values: Tensor  # a vector, record after record
    lengths: Sequence[int] | Tensor
    missing: Sequence[int] | Tensor  # the records that lack the feature, whose lengths are 0


def quoted(key: bytes) -> str:
    return repr(key.decode(errors="replace"))


def _varint(data: bytes, position: int, end: int) -> tuple[int, int]:
    """Return an unsigned integer of 64 bits, and the position after it."""
    value = shift = 0
    while position < end and shift < 70:
        byte = data[position]
        value |= (byte & 0x7F) << shift
        position += 1
        if byte < 0x80:
            return value & 0xFFFF_FFFF_FFFF_FFFF, position
        shift += 7
    raise Corrupt


def delimited(data: bytes, position: int, end: int) -> tuple[int, int]:
    """Read a length, and return where the bytes that it counts start and stop."""
    if position < end and (size := data[position]) < 0x80:
        return position + 1, position + 1 + size
    size, position = _varint(data, position, end)
    return position, position + (size & 0xFFFF_FFFF)


def _message(data: bytes, position: int, end: int) -> tuple[int, int]:
    start, stop = delimited(data, position, end)
    return start, stop if stop < end else end


def _skip_field(data: bytes, position: int) -> int:
    tag, position = _varint(data, position, len(data))
    if tag & 7 == _VARINT:
        return _varint(data, position, len(data))[1]
    if tag & 7 == _DELIMITED:
        start, stop = delimited(data, position, len(data))
        return start if stop - start >= 2**31 else stop
    if tag & 7 not in _FIXED_SIZES or position + _FIXED_SIZES[tag & 7] > len(data):
        raise Corrupt
    return position + _FIXED_SIZES[tag & 7]


def _entry(data: bytes, position: int, end: int) -> tuple[bytes, bytes]:
    """An entry of a map has two fields, in either order."""
    fields = {FIRST: b"", SECOND: b""}
    for _ in range(2):
        tag, position = _varint(data, position, end)
        start, position = delimited(data, position, end)
        fields[tag & 0xFFFF_FFFF] = data[start:position]
    if position != end or len(fields) > 2:
        raise Corrupt
    return fields[FIRST], fields[SECOND]


def _read_map(data: bytes, position: int, end: int, into: Entries, keeps: Container[bytes]) -> None:
    while position < end:
        if data[position] != FIRST:
            raise Corrupt
        start, position = _message(data, position + 1, end)
        # Most entries are short and have the key first, and then every length is one byte.
        second = start + 2 + data[start + 1] if 4 <= position - start < 0x80 else position
        if (
            second + 2 <= position
            and data[start] == FIRST
            and data[second] == SECOND
            and second + 2 + data[second + 1] == position
        ):
            key, value = data[start + 2 : second], data[second + 2 : position]
        else:
            key, value = _entry(data, start, position)
        if value or key not in keeps:
            into[key] = value


def read_maps(
    record: bytes, tags: Sequence[int] = (FIRST,), keeps: Container[bytes] = ()
) -> dict[int, Entries]:
    """Return the map under each of `tags`.

    Records may be concatenated, and then the last entry for a key wins. For the keys in `keeps`,
    the last that is not empty does.
    """
    maps: dict[int, Entries] = {tag: {} for tag in tags}
    position = 0
    while position < len(record):
        entries = maps.get(record[position])
        if entries is None:
            position = _skip_field(record, position)
        else:
            start, position = _message(record, position + 1, len(record))
            _read_map(record, start, position, entries, keeps)
    return maps


def repeated(data: bytes, position: int, end: int) -> list[bytes]:
    """Split a BytesList or a FeatureList into its items."""
    items = []
    while position < end:
        if data[position] != FIRST:
            raise Corrupt
        start, position = delimited(data, position + 1, end)
        items.append(data[start:position])
    if position > end:
        raise Corrupt
    return items


def _floats(data: bytes, position: int, end: int) -> Sequence[float]:
    if data[position] == FIRST:
        start, stop = delimited(data, position + 1, end)
        count = (stop - start) // 4
        if start + 4 * count > end:
            raise Corrupt
        return struct.unpack_from(f"<{count}f", data, start)
    if (end - position) % 5 or set(data[position:end:5]) != {_LONE_FLOAT}:
        raise Corrupt
    return [value for (value,) in struct.iter_unpack("<xf", data[position:end])]


def _integers(data: bytes, position: int, end: int) -> Sequence[int]:
    is_packed = data[position] == FIRST
    if is_packed:
        start, stop = delimited(data, position + 1, end)
        if _LONG_LIST < stop - start < 2**28 and stop <= end:
            values: list[int] = _SCHEMA.parse("Int64List", data[position:stop]).value[:]
            return values
        position, end = start, min(stop, end)
    values = []
    while position < end:
        if not is_packed and data[position] != _LONE_INTEGER:
            raise Corrupt
        value, position = _varint(data, position + (not is_packed), end)
        values.append(value - (value >> 63 << 64))
    return values


_READERS = {"string": repeated, "float32": _floats, "int64": _integers}


def read_column(
    features: Sequence[bytes | None], dtype: DType, key: bytes, unit: str = "example"
) -> Column:
    """Read the Feature under `key` of each record, or of each other `unit`."""
    kind, read = KINDS[dtype.name], _READERS[dtype.name]
    values: list[Any] = []
    lengths: list[int] = []
    missing = []
    try:
        for feature in features:
            items: Sequence[Any] = ()
            if feature is None:
                missing.append(len(lengths))
            elif feature:
                if feature[0] != kind:
                    found = _KIND_NAMES.get(feature[0], "an unknown kind")
                    raise ValueError(f"it has {found}, not {_KIND_NAMES[kind]}")
                start, stop = _message(feature, 1, len(feature))
                if start < stop:
                    items = read(feature, start, stop)
                    values += items
            lengths.append(len(items))
    except ValueError as error:
        raise ValueError(f"feature {quoted(key)} of {unit} {len(lengths)}: {error}") from None
    return Column(tensor_of(values, [len(values)], dtype.numpy), lengths, missing)
