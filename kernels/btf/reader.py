"""Reads TFRT's binary tensor format. Every number in it is little-endian.

    file    u64 count, u64 offset of each record, the records
    record  u64 rank, u8 dtype, u8 layout, 6 bytes of padding, a payload
    dense   u64 dimensions, the elements in row-major order
    COO     u64 dimensions, dense payloads of the indices (count x rank, i64) and of the values

Only the record asked for is read, and nothing is allocated for bytes that the file does not hold.
"""

import io
import math
import struct
from typing import Any

import numpy as np

from asyncrt import ProgramError
from asyncrt.registry import dtypes
from asyncrt_kernels.tfrt_tensor import Array, CooTensor, Shape, check_shape, format_list

# Each in the order of its code.
DTYPES = tuple(
    dtypes.BY_MLIR[name]
    for name in ("i8", "i16", "i32", "i64", "f32", "f64", "ui8", "ui16", "ui32", "ui64")
)
_LAYOUTS = ("Row-Major Dense tensor", "COOrdinate list sparse tensor")
_DENSE, _COO = range(2)


class Reader:
    """Reads tensors from a seekable stream. Raises `ProgramError` for whatever is wrong in it."""

    def __init__(self, stream: io.BufferedIOBase) -> None:
        self._stream = stream
        self._size = stream.seek(0, io.SEEK_END)
        self._offset = 0

    def dense(self, index: int, dtype: dtypes.DType, rank: int) -> Array:
        self._enter_record(index, dtype, rank, _DENSE)
        return self._payload(dtype, rank)

    def coo(self, index: int, dtype: dtypes.DType, rank: int) -> CooTensor:
        self._enter_record(index, dtype, rank, _COO)
        shape = self._dimensions(rank)
        indices = self._payload(dtypes.BY_MLIR["i64"], 2)
        values = self._payload(dtype, 1)
        if indices.shape != (values.size, rank):
            raise ProgramError(
                f"indices of shape {format_list(indices.shape)} do not place {values.size} values "
                f"in a tensor of rank {rank}"
            )
        outside = np.flatnonzero(((indices < 0) | (indices >= np.array(shape))).any(axis=1))
        if outside.size:
            first = format_list(indices[outside[0]])
            raise ProgramError(f"the index {first} is outside the shape {format_list(shape)}")
        return CooTensor(shape, values, indices, shape)

    def _enter_record(self, index: int, dtype: dtypes.DType, rank: int, layout: int) -> None:
        self._offset = 0
        (count,) = self._unpack("<Q", "num_tensors")
        if not 0 <= index < count:
            raise ProgramError(f"invalid tensor index {index} in a file of {count} tensors")
        self._offset += 8 * index
        (self._offset,) = self._unpack("<Q", "offset")
        found_rank, code, found_layout = self._unpack("<QBB6x", "header")
        if code != DTYPES.index(dtype):
            name = DTYPES[code].mlir if code < len(DTYPES) else f"BadDtype({code})"
            raise ProgramError(f"unexpected tensor dtype {name}. Expected dtype is {dtype.mlir}")
        if found_rank != rank:
            raise ProgramError(f"unexpected tensor rank {found_rank}. Expected rank is {rank}")
        if found_layout != layout:
            name = _LAYOUTS[found_layout] if found_layout < len(_LAYOUTS) else "Unknown"
            raise ProgramError(f"unexpected tensor layout {name}")

    def _dimensions(self, rank: int) -> Shape:
        shape = self._unpack(f"<{rank}q", "dims")
        if any(dimension < 0 for dimension in shape):
            raise ProgramError(f"the shape {format_list(shape)} has a negative dimension")
        return shape

    def _payload(self, dtype: dtypes.DType, rank: int) -> Array:
        shape = check_shape(self._dimensions(rank), dtype.size)
        data = self._take(math.prod(shape) * dtype.size, "data")
        return np.frombuffer(data, dtype.numpy).reshape(shape)

    def _unpack(self, layout: str, what: str) -> tuple[Any, ...]:
        return struct.unpack(layout, self._take(struct.calcsize(layout), what))

    def _take(self, size: int, what: str) -> bytearray:
        """Read the next `size` bytes into a buffer that kernels may write to."""
        offset = self._offset
        if offset + size <= self._size:
            data = bytearray(size)
            self._stream.seek(offset)
            if self._stream.readinto(data) == size:
                self._offset += size
                return data
        raise ProgramError(
            f"failed to read tensor {what}: {size} bytes at offset {offset} "
            f"of a file of {self._size}"
        )
