"""Host buffers: the bytes under dense tensors, held as vectors of `uint8` that share memory."""

import math

import numpy as np

from asyncrt.registry import ValueType, declare, declare_type, dtypes, limits
from asyncrt_kernels.support import failure
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt_dht.suffixes import DTYPES
from asyncrt_kernels.tfrt_tensor import TENSOR, Array, HostTensor, Shape, format_list
from asyncrt_kernels.ts import SHAPE

_BUFFER = "!ht.host_buffer"

declare_type(_BUFFER, ValueType(accept=lambda data: np.frombuffer(data, np.uint8).copy()))


@declare("tfrt_dht.allocate_buffer", f"(i64, i64) -> ({_BUFFER})")
def allocate_buffer(size: int, alignment: int) -> Array:
    """Make a buffer of zeros, of a size and an alignment in bytes."""
    if size < 0 or alignment < 1:
        raise failure(f"Cannot allocate host buffer of size {size} and alignment {alignment}")
    limits.CONSTANT_SIZE.check(size + alignment - 1, "a host buffer")
    room = np.zeros(size + alignment - 1, np.uint8)
    start = -room.ctypes.data % alignment
    return room[start : start + size]


@declare("tfrt_dht.get_buffer", f"({TENSOR}, !tfrt.chain) -> ({_BUFFER}, !tfrt.chain)")
def get_buffer(tensor: HostTensor) -> Array:
    """Give the buffer under a tensor."""
    if not isinstance(tensor, np.ndarray) or tensor.dtype.hasobject:
        raise failure("only a dense tensor of numbers has a buffer")
    return tensor.reshape(-1).view(np.uint8)


@declare("tfrt_dht.get_buffer_slice", f"({_BUFFER}, i64, i64) -> ({_BUFFER})")
def get_buffer_slice(buffer: Array, offset: int, size: int) -> Array:
    """Give the part of a buffer at an offset and of a size."""
    if offset < 0 or not 0 <= size <= buffer.size - offset:
        raise failure(f"a buffer of {buffer.size} bytes has no {size} bytes at offset {offset}")
    return buffer[offset : offset + size]


@declare("tfrt_dht.print_buffer", f"({_BUFFER}, !tfrt.chain) -> (!tfrt.chain)")
def print_buffer(buffer: Array) -> None:
    """Print a buffer's address and size."""
    emit(f"HostBuffer<pointer={buffer.ctypes.data:#x}, size={buffer.size}>")


def _declare_make_tensor(suffix: str, dtype: dtypes.DType) -> None:
    @declare(
        f"tfrt_dht.make_tensor.{suffix}",
        f"({_BUFFER}, {SHAPE}, !tfrt.chain) -> ({TENSOR}, !tfrt.chain)",
    )
    def make_tensor(buffer: Array, shape: Shape) -> Array:
        """View a buffer as a tensor."""
        if buffer.size != math.prod(shape) * dtype.size:
            raise failure(
                f"dht.make_tensor failed: buffer_size ({buffer.size}) is not equal to the number "
                f"of elements in shape ({format_list(shape)}) times element size ({dtype.size})"
            )
        return buffer.view(dtype.numpy).reshape(shape)


for _suffix, _dtype in DTYPES.items():
    _declare_make_tensor(_suffix, _dtype)
