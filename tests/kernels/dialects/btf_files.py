"""BTF files for the tests and the fuzzer."""

import contextlib
import io
import struct

import numpy as np

from asyncrt import ProgramError
from asyncrt.registry import dtypes
from asyncrt_kernels.btf.reader import Reader
from asyncrt_kernels.tfrt_tensor import densify, format_tensor

_CODES = [np.dtype(code) for code in ("i1", "i2", "i4", "i8", "f4", "f8", "u1", "u2", "u4", "u8")]


def _dimensions(shape):
    return struct.pack(f"<{len(shape)}q", *shape)


def _payload(array):
    return _dimensions(array.shape) + array.tobytes()


def _header(rank, dtype, layout):
    return struct.pack("<QBB6x", rank, _CODES.index(dtype), layout)


def dense_record(array):
    return _header(array.ndim, array.dtype, 0) + _payload(array)


def claimed_record(shape):
    """An `f32` record with no elements after its dimensions."""
    return _header(len(shape), np.dtype("float32"), 0) + _dimensions(shape)


def coo_record(shape, indices, values):
    payloads = _payload(np.array(indices, np.int64)) + _payload(values)
    return _header(len(shape), values.dtype, 1) + _dimensions(shape) + payloads


def btf_file(*records):
    start = 8 * (1 + len(records))
    offsets, body = [], b""
    for record in records:
        body += bytes(-len(body) % 8)
        offsets.append(start + len(body))
        body += record
    return struct.pack(f"<{1 + len(records)}Q", len(records), *offsets) + body


SAMPLE = btf_file(
    dense_record(np.int8([-1, 0, 1])),
    dense_record(np.float32([[0.5, 2]])),
    coo_record((2, 3), [[0, 2], [1, 0]], np.int32([4, 6])),
)
_SAMPLE_RECORDS = ((Reader.dense, "i8", 1), (Reader.dense, "f32", 2), (Reader.coo, "i32", 2))


def read_sample(data):
    """Read `data` as if it were SAMPLE, and return the records that are intact, as dense text."""
    texts = []
    for index, (read, type_, rank) in enumerate(_SAMPLE_RECORDS):
        with contextlib.suppress(ProgramError):
            tensor = read(Reader(io.BytesIO(data)), index, dtypes.BY_MLIR[type_], rank)
            texts.append(format_tensor(densify(tensor)))
    return texts
