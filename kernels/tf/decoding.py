"""From strings to what they encode: raw numbers, base64, compressed bytes and rows of CSV."""

import base64
import re
import zlib
from collections.abc import Callable, Sequence

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site, limits
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.strings import (
    attribute_bytes,
    byte_work,
    each,
    number_parser,
    tensor_of,
)
from asyncrt_kernels.tf.support import (
    COMPLEX,
    FLOATS,
    INDICES,
    SIGNED,
    DType,
    Tensor,
    check_size,
    element_count,
    one_of,
    scalar,
)

_RAW_TYPES = FLOATS | SIGNED | {"uint8", "uint16"}
_BASE64 = re.compile(rb"[-\w]*+(={0,2})")
_WINDOW_BITS = {"ZLIB": zlib.MAX_WBITS, "GZIP": zlib.MAX_WBITS + 16}


def _numbers(
    rows: Sequence[bytes], shape: Sequence[int], width: int, dtype: DType, little_endian: bool
) -> Tensor:
    """Read strings of `width` bytes each, which become a last axis after `shape`."""
    if width % dtype.size:
        raise ValueError(f"a string of {width} bytes is not a whole number of {dtype.name} values")
    numbers = np.frombuffer(bytearray().join(rows), np.uint8)
    if dtype.name == "bool":
        numbers = numbers != 0
    elif not little_endian:
        part = dtype.size // (2 if dtype.name in COMPLEX else 1)
        numbers = numbers.view(f"u{part}").byteswap()
    return numbers.view(dtype.numpy).reshape(*shape, width // dtype.size)


@tf_op(
    "DecodeRaw",
    "bytes: string -> output: out_type",
    out_type=_RAW_TYPES | COMPLEX | {"bool"},
    fresh=True,
    work=byte_work(0.2),
    shaped_by=None,
)
def decode_raw(site: Site, *, out_type: DType, little_endian: bool = True) -> Body:
    def decode(strings: Tensor) -> Tensor:
        rows = strings.ravel().tolist()
        widths = set(map(len, rows)) or {0}
        if len(widths) > 1:
            raise ValueError(f"all strings must have one size, not {min(widths)} and {max(widths)}")
        return _numbers(rows, strings.shape, widths.pop(), out_type, little_endian)

    return decode


@tf_op(
    "DecodePaddedRaw",
    "input_bytes: string, fixed_length: int32 -> output: out_type",
    out_type=_RAW_TYPES,
    fresh=True,
    work=lambda strings, length: strings.size * (200 + element_count(length)),
    shaped_by="fixed_length",
)
def decode_padded_raw(site: Site, *, out_type: DType, little_endian: bool = True) -> Body:
    def decode(strings: Tensor, fixed_length: Tensor) -> Tensor:
        width = scalar(fixed_length, "fixed_length")
        if width < 1:
            raise ValueError(f"fixed_length must be positive, not {width}")
        check_size([*strings.shape, width], 1, "the padded bytes")
        rows = [text[:width].ljust(width, b"\0") for text in strings.ravel().tolist()]
        return _numbers(rows, strings.shape, width, out_type, little_endian)

    return decode


def _from_base64(text: bytes) -> bytes:
    match = _BASE64.fullmatch(text)
    if match is None or (match[1] and len(text) % 4):
        raise ValueError("Invalid character found in base64: it must be web-safe, with - and _")
    if len(text) % 4 == 1:
        raise ValueError("Base64 string length cannot be 1 modulo 4")
    return base64.urlsafe_b64decode(text + b"=" * (-len(text) % 4))


@tf_op("DecodeBase64", "input: string -> output: string", work=byte_work(8))
def decode_base64(site: Site) -> Body:
    return each(_from_base64)


@tf_op("EncodeBase64", "input: string -> output: string", work=byte_work(3))
def encode_base64(site: Site, *, pad: bool = False) -> Body:
    return each(lambda text: base64.urlsafe_b64encode(text).rstrip(b"" if pad else b"="))


@tf_op("DecodeCompressed", "bytes: string -> output: string", work=byte_work(20))
def decode_compressed(site: Site, *, compression_type: str = "") -> Body:
    one_of("compression_type", compression_type, "", *_WINDOW_BITS)
    if not compression_type:
        return lambda strings: strings

    def decode(strings: Tensor) -> Tensor:
        room = limits.CONSTANT_SIZE.value
        results = []
        for rest in strings.ravel().tolist():
            parts = []
            while rest:  # A gzip file may have several members.
                stream = zlib.decompressobj(_WINDOW_BITS[compression_type])
                try:
                    parts.append(stream.decompress(rest, room + 1))
                except zlib.error as error:
                    raise KernelError(f"not {compression_type} data: {error}", "DataLoss") from None
                room -= len(parts[-1])
                if room < 0:
                    raise ValueError(limits.CONSTANT_SIZE.refusal("the decompressed data"))
                rest = stream.unused_data if compression_type == "GZIP" else b""
            results.append(b"".join(parts))
        return tensor_of(results, strings.shape)

    return decode


def _field_splitter(delimiter: bytes, quotes: bool, most: int) -> Callable[[bytes], list[bytes]]:
    """Split a record as TensorFlow does, which is not quite as Python's `csv` module does.

    Line breaks before a field are skipped, and any other must be in quotes. Unless `most` is -1,
    what follows that many fields is not looked at.
    """
    special = rb'"\r\n' if quotes else rb"\r\n"
    escaped = re.escape(delimiter)
    quoted = rb'"((?:[^"]++|"")*+)"' if quotes else rb"(?!)()"
    field = re.compile(rb"[\r\n]*+(?:%s|([^%s%s]*+))(%s|\Z)" % (quoted, escaped, special, escaped))
    is_special = re.compile(b"[%s]" % special).search

    def split(record: bytes) -> list[bytes]:
        if not is_special(record):
            return record.split(delimiter, most) if record else []
        fields: list[bytes] = []
        position, end = 0, len(record.rstrip(b"\r\n"))
        while position < end and len(fields) != most:
            match = field.match(record, position)
            if match is None:
                raise ValueError(
                    f"field {len(fields)} has a quote or a line break out of place: such a field "
                    "must be wholly in quotes, with its own quotes doubled"
                )
            fields.append(match[2] if match[1] is None else match[1].replace(b'""', b'"'))
            position = match.end()
        return [*fields, b""] if record.endswith(delimiter) else fields

    return split


def _column_reader(number: int, dtype: DType, na_value: bytes) -> Body:
    convert = bytes if dtype.name == "string" else number_parser(dtype)
    absent = {b"", na_value}

    def read(fields: Sequence[bytes], default: Tensor, shape: Sequence[int]) -> Tensor:
        if default.ndim > 1 or default.size > 1:
            raise ValueError(f"field {number} can have one default, not {list(default.shape)}")
        fallback = default.item() if default.size else None
        values: list[object] = []
        try:
            for field in fields:
                values.append(fallback if field in absent else convert(field))
        except ValueError as error:
            raise ValueError(f"Field {number} in record {len(values)}: {error}") from None
        if fallback is None and None in values:
            record = values.index(None)
            raise ValueError(f"Field {number} is required but missing in record {record}")
        return tensor_of(values, shape, dtype.numpy)

    return read


@tf_op(
    "DecodeCSV",
    "records: string, record_defaults: *OUT_TYPE -> output: *OUT_TYPE",
    OUT_TYPE=INDICES | {"float32", "float64", "string"},
    fresh=True,
    work=byte_work(150),
)
def decode_csv(
    site: Site,
    *,
    OUT_TYPE: tuple[DType, ...],
    field_delim: str = ",",
    use_quote_delim: bool = True,
    na_value: str = "",
    select_cols: tuple[int, ...] = (),
) -> Body:
    delimiter = attribute_bytes(field_delim)
    if len(delimiter) != 1:
        raise ValueError(f"field_delim must be one byte, not {field_delim!r}")
    if select_cols and (len(select_cols) != len(OUT_TYPE) or select_cols[0] < 0):
        raise ValueError("select_cols must have a column, counted from 0, for each output")
    if list(select_cols) != sorted(set(select_cols)):
        raise ValueError("select_cols must be strictly increasing")
    split = _field_splitter(delimiter, use_quote_delim, select_cols[-1] + 1 if select_cols else -1)
    readers = [_column_reader(*each, attribute_bytes(na_value)) for each in enumerate(OUT_TYPE)]

    def decode(records: Tensor, *defaults: Tensor) -> list[Tensor]:
        rows: list[list[bytes]] = []
        for record in records.ravel().tolist():
            try:
                fields = split(record)
            except ValueError as error:
                raise ValueError(f"in record {len(rows)}, {error}") from None
            if select_cols:
                fields = [fields[column] for column in select_cols if column < len(fields)]
            if len(fields) != len(readers):
                raise ValueError(
                    f"Expect {len(readers)} fields but have {len(fields)} in record {len(rows)}"
                )
            rows.append(fields)
        columns = zip(*rows, strict=True) if rows else [()] * len(readers)
        return [
            read(column, default, records.shape)
            for read, column, default in zip(readers, columns, defaults, strict=True)
        ]

    return decode
