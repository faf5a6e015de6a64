"""Kernels that print, measure and compare tensors."""

import numpy as np

from asyncrt.registry import declare, dtypes, total_size
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt_dht.suffixes import DTYPES
from asyncrt_kernels.tfrt_tensor import (
    TENSOR,
    Array,
    HostTensor,
    Shape,
    format_list,
    format_tensor,
    require_dense,
)
from asyncrt_kernels.ts import SHAPE

COMPARISON = f"({TENSOR}, {TENSOR}, !tfrt.chain) -> (i1, !tfrt.chain)"
DEFAULT_ULPS = 2
_OTHER_ULPS = (3, 1000, 2000, 100000)


@declare("tfrt_dht.print_tensor", f"({TENSOR}) -> (!tfrt.chain)")
def print_tensor(tensor: HostTensor) -> None:
    """Print any host tensor: of a dense one, the first 16 elements."""
    emit(format_tensor(tensor))


# TFRT leaves this kernel's operand untyped, and its tests link it to values that are not tensors.
@declare("tfrt_dht.print_tensor_shape", "(any) -> (!tfrt.chain)")
def print_tensor_shape(tensor: HostTensor) -> None:
    """Print a tensor's shape."""
    emit(format_list(tensor.shape))


@declare("tfrt_dht.get_tensor_shape", f"({TENSOR}) -> ({SHAPE})")
def get_tensor_shape(tensor: HostTensor) -> Shape:
    """Give a tensor's shape."""
    return tensor.shape


@declare("tfrt_dht.no_op_ht", f"({TENSOR}) -> (!tfrt.chain)")
def no_op(tensor: HostTensor) -> None:
    """Give a chain once the tensor is ready."""


def all_close(left: Array, right: Array, ulps: int) -> bool:
    """Compare floats to within `ulps` epsilons of their sum, and other elements exactly."""
    if left.shape != right.shape:
        return False
    if left.dtype.kind == "c":
        return all_close(left.real, right.real, ulps) and all_close(left.imag, right.imag, ulps)
    if left.dtype.kind != "f":
        return np.array_equal(left, right)
    limits = np.finfo(left.dtype)
    with np.errstate(all="ignore"):
        gap = abs(left - right)
        close = (gap <= limits.eps * abs(left + right) * ulps) | (gap < limits.smallest_normal)
    return bool(close.all())


def _declare_equal(suffix: str, dtype: dtypes.DType) -> None:
    @declare(f"tfrt_dht.tensor_equal.{suffix}", COMPARISON, work=total_size)
    def tensor_equal(left: Array, right: Array) -> bool:
        """Say whether two tensors have the same shape and elements."""
        require_dense(dtype, left, right)
        return np.array_equal(left, right)


def _declare_all_close(suffix: str, dtype: dtypes.DType, ulps: int) -> None:
    @declare(f"tfrt_dht.tensor_allclose.{suffix}", COMPARISON, work=total_size)
    def tensor_allclose(left: Array, right: Array) -> bool:
        """Say whether two tensors agree to 2 units in the last place, or as many as named."""
        require_dense(dtype, left, right)
        return all_close(left, right, ulps)


for _suffix, _dtype in DTYPES.items():
    _declare_equal(_suffix, _dtype)
    if _suffix not in ("f16", "bf16"):
        _declare_all_close(_suffix, _dtype, DEFAULT_ULPS)
        for _ulps in _OTHER_ULPS:
            _declare_all_close(f"{_ulps}ulp.{_suffix}", _dtype, _ulps)
