"""The ways that a host tensor is stored, and the checks on its shape and dtype."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from asyncrt import ProgramError
from asyncrt.registry import dtypes, limits
from asyncrt_kernels.support import failure

if TYPE_CHECKING:
    from numpy.typing import NDArray

Array: TypeAlias = "NDArray[Any]"
Shape: TypeAlias = tuple[int, ...]


class _Compact:
    """A tensor that does not store every element. It has an array's `dtype`, `shape` and `size`."""

    def __init__(self, shape: Shape, values: Array) -> None:
        self.shape = shape
        self.values = values

    @property
    def dtype(self) -> Any:
        return self.values.dtype

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class ScalarTensor(_Compact):
    """`values` has rank 0, and stands for every element."""


class CooTensor(_Compact):
    """Zero but for `values`, each at one row of `indices`.

    The indices count through `grid` in row-major order. That is the shape itself, except that
    TFRT's conversion from a dense tensor reverses the dimensions, and its tests print the result.
    """

    def __init__(self, shape: Shape, values: Array, indices: Array, grid: Shape) -> None:
        super().__init__(shape, values)
        self.indices = indices
        self.grid = grid


HostTensor: TypeAlias = "NDArray[Any] | ScalarTensor | CooTensor"


def format_list(items: Iterable[object]) -> str:
    return f"[{', '.join(map(str, items))}]"


def check_shape(dimensions: Sequence[int], element_size: int) -> Shape:
    """Return `dimensions` as a shape, or refuse them. Call this before allocating."""
    if len(dimensions) > limits.MAX_RANK:
        message = f"a tensor has at most {limits.MAX_RANK} dimensions, not {len(dimensions)}"
        raise ProgramError(message)
    text = format_list(dimensions)
    if any(dimension < 0 for dimension in dimensions):
        raise ProgramError(f"the shape {text} has a negative dimension")
    limits.CONSTANT_SIZE.check(math.prod(dimensions) * element_size, f"a tensor of shape {text}")
    if math.prod(filter(None, dimensions)) * element_size > sys.maxsize:
        raise ProgramError(f"the shape {text} is too large, even for an empty tensor")
    return tuple(dimensions)


def densify(tensor: HostTensor) -> Array:
    """Return `tensor` as an array, which is `tensor` itself if it is one."""
    import numpy as np

    if not isinstance(tensor, _Compact):
        return np.asarray(tensor)
    check_shape(tensor.shape, tensor.dtype.itemsize)
    if isinstance(tensor, ScalarTensor):
        return np.full(tensor.shape, tensor.values)
    dense = np.zeros(tensor.grid, tensor.dtype)
    # The leading axis of length 1 lets a tensor of rank 0 be indexed like any other.
    dense[np.newaxis][np.zeros(len(tensor.values), int), *tensor.indices.T] = tensor.values
    return dense.reshape(tensor.shape)


def require_dense(dtype: dtypes.DType, *tensors: HostTensor, rank: int | None = None) -> None:
    """Fail unless each tensor is an array of what a kernel's name promises."""
    for tensor in tensors:
        if isinstance(tensor, _Compact):
            raise failure(f"expected a dense tensor, not a {type(tensor).__name__}")
        if tensor.dtype != dtype.numpy:
            actual = "string" if tensor.dtype.hasobject else tensor.dtype.name
            raise failure(f"expected a tensor of {dtype.name}, not of {actual}")
        if rank is not None and tensor.ndim != rank:
            raise failure(f"expected a tensor of rank {rank}, not {format_list(tensor.shape)}")
