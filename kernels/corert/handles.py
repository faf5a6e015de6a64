"""Tensor handles. A register holds the host tensor itself, and no kernel writes into it."""

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import ValueType, declare, declare_type, total_size
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt_tensor import (
    HANDLE,
    TENSOR,
    HostTensor,
    Shape,
    accept,
    densify,
    expose,
    format_tensor,
)
from asyncrt_kernels.ts import SHAPE

declare_type(HANDLE, ValueType(accept=accept, expose=expose))


# TFRT's tests spell the result's type in more than one way.
@declare("corert.tensorhandle_to_ht", f"({HANDLE}) -> (any)", work=total_size)
@declare("corert.ht_to_tensorhandle", f"({TENSOR}, !tfrt.chain) -> ({HANDLE})", work=total_size)
def copy_tensor(tensor: HostTensor) -> HostTensor:
    """Copy a tensor between a handle and a host tensor, which kernels may write into."""
    return np.array(tensor, order="C") if isinstance(tensor, np.ndarray | np.generic) else tensor


@declare("corert.tensorhandle_to_shape", f"({HANDLE}) -> ({SHAPE})")
def tensorhandle_to_shape(tensor: HostTensor) -> Shape:
    """Give a tensor's shape."""
    return tensor.shape


@declare("corert.tensorhandle_to_int32", f"({HANDLE}) -> (i32)")
def tensorhandle_to_int32(tensor: HostTensor) -> int:
    """Give the one element of an `i32` tensor, such as the index for a `tfrt.case`."""
    if tensor.dtype != np.int32:
        message = "Expecting a DenseHostTensor of int32 as branch index."
    elif tensor.shape not in ((), (1,)):
        message = "The tensor should have only one element, which is the index."
    else:
        return int(densify(tensor).item())
    raise KernelError(message, "InvalidArgument")


@declare("corert.print_tensorhandle", f"({HANDLE}) -> (!tfrt.chain)")
def print_tensorhandle(tensor: HostTensor) -> None:
    """Print a tensor."""
    emit(format_tensor(tensor))
