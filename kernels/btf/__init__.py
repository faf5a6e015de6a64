"""`btf`: kernels that read one tensor from a file in TFRT's binary tensor format."""

import os
from collections.abc import Callable
from typing import TypeAlias

from asyncrt import ProgramError
from asyncrt.registry import declare, dtypes
from asyncrt_kernels.btf.reader import DTYPES, Reader
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt_tensor import TENSOR, HostTensor

_SIGNATURE = f"(!tfrt.string, i32) -> ({TENSOR})"

_Read: TypeAlias = Callable[[Reader], HostTensor]


def _read_file(path: str, read: _Read) -> HostTensor:
    unreadable = f"failed to open file {path} for reading"
    if not os.path.isfile(path):  # Opening a pipe would wait for ever.
        raise failure(unreadable)
    try:
        with open(path, "rb") as stream:
            return read(Reader(stream))
    except OSError as error:
        raise failure(f"{unreadable}: {error.strerror}") from None
    except ProgramError as error:
        raise failure(f"{path}: {error.message}") from None


def _declare_family(dtype: dtypes.DType, rank: int) -> None:
    @declare(f"btf.read_dense_tensor.{dtype.mlir}.{rank}", _SIGNATURE, blocking=True)
    def read_dense_tensor(path: str, index: int) -> HostTensor:
        """Read the dense tensor at an index of the file at a path."""
        return _read_file(path, lambda reader: reader.dense(index, dtype, rank))

    @declare(f"btf.read_coo_tensor.{dtype.mlir}.{rank}", _SIGNATURE, blocking=True)
    def read_coo_tensor(path: str, index: int) -> HostTensor:
        """Read the sparse tensor at an index of the file at a path."""
        return _read_file(path, lambda reader: reader.coo(index, dtype, rank))


for _dtype in DTYPES:
    for _rank in range(5):
        _declare_family(_dtype, _rank)
