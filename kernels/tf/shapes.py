"""Ops that ask for a tensor's shape, or give its elements another one without copying them."""

import functools
import math
from collections.abc import Sequence

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import (
    INDICES,
    INT32,
    DType,
    Tensor,
    check_axis,
    element_count,
    staged,
    vector,
)

_measure = functools.partial(tf_op, fresh=True, work=None, shapes_only=True)


@_measure("Shape", "input: T -> output: out_type", out_type=INDICES)
def shape(site: Site, *, out_type: DType = INT32) -> Body:
    target = out_type.numpy
    return lambda x: np.array(x.shape, target)


@_measure("ShapeN", "input: N*T -> output: N*out_type", out_type=INDICES)
def shape_n(site: Site, *, out_type: DType = INT32) -> Body:
    target = out_type.numpy
    return lambda *tensors: [np.array(x.shape, target) for x in tensors]


@_measure("Size", "input: T -> output: out_type", out_type=INDICES)
def size(site: Site, *, out_type: DType = INT32) -> Body:
    target = out_type.numpy
    return lambda x: np.array(x.size, target)


@_measure("Rank", "input: T -> output: int32")
def rank(site: Site) -> Body:
    return lambda x: np.array(x.ndim, np.int32)


# Reshaping a transposed tensor copies it, so it counts as work.
@tf_op("Reshape", "tensor: T, shape: Tshape -> output: T", Tshape=INDICES, shaped_by="shape")
def reshape(site: Site) -> Body:
    def prepare(shape: Tensor) -> Body:
        sizes = tuple(vector(shape, "shape") if shape.ndim else [shape.item()])
        if min(sizes, default=0) < -1:
            raise ValueError(f"a size must be -1 or more, not as in {list(sizes)}")
        if 0 in sizes and sizes.count(-1) == 1:
            return lambda x, _: x.reshape(_infer_beside_zero(x.shape, sizes))
        return lambda x, _: x.reshape(sizes)

    return staged(site, prepare, 1)


def _infer_beside_zero(old: Sequence[int], new: Sequence[int]) -> list[int]:
    """TensorFlow finds the missing size from the sizes that are not zero."""
    missing = math.prod(filter(None, old)) // -math.prod(filter(None, new))
    return [missing if size == -1 else size for size in new]


@tf_op("Squeeze", "input: T -> output: T", work=None)
def squeeze(site: Site, *, squeeze_dims: tuple[int, ...] = ()) -> Body:
    if not squeeze_dims:
        return lambda x: x.squeeze()
    if len(squeeze_dims) == 1:
        return lambda x: x.squeeze(squeeze_dims)
    return lambda x: x.squeeze(tuple({check_axis(axis, x.ndim) for axis in squeeze_dims}))


def with_new_axis(axis: int) -> tuple[object, ...]:
    """The index that inserts an axis. NumPy refuses it for a tensor of too low a rank."""
    if abs(axis) > 64:
        raise ValueError(f"axis {axis} is out of range")
    if axis >= 0:
        return (*[slice(None)] * axis, None)
    return (..., None, *[slice(None)] * (-axis - 1))


@tf_op("ExpandDims", "input: T, dim: Tdim -> output: T", Tdim=INDICES, work=None, shaped_by="dim")
def expand_dims(site: Site) -> Body:
    def prepare(dim: Tensor) -> Body:
        index = with_new_axis(dim.item())
        return lambda x, _: x[index]

    return staged(site, prepare, 1)


_PERMUTATION = "x: T, perm: Tperm -> y: T"


@tf_op("Transpose", _PERMUTATION, Tperm=INDICES, work=None, shaped_by="perm")
def transpose(site: Site) -> Body:
    def prepare(perm: Tensor) -> Body:
        axes = tuple(vector(perm, "perm"))
        return lambda x, _: x.transpose(axes)

    return staged(site, prepare, 1)


@tf_op("ConjugateTranspose", _PERMUTATION, Tperm=INDICES, shaped_by="perm")
def conjugate_transpose(site: Site) -> Body:
    permute = transpose(site)
    return lambda x, perm: permute(x.conj() if x.dtype.kind == "c" else x, perm)


@tf_op("InvertPermutation", "x: T -> y: T", T=INDICES, fresh=True, work=lambda x: 100 * x.size)
def invert_permutation(site: Site) -> Body:
    def body(x: Tensor) -> Tensor:
        if sorted(vector(x, "x")) != list(range(x.size)):
            raise ValueError(f"x is not a permutation of the numbers below {x.size}")
        return x.argsort().astype(x.dtype)

    return body


@tf_op("ReverseV2", "tensor: T, axis: Tidx -> output: T", Tidx=INDICES, work=None)
def reverse(site: Site) -> Body:
    return lambda x, axis: np.flip(x, tuple(vector(axis, "axis"))) if axis.shape != (0,) else x


@tf_op(
    "BroadcastTo",
    "input: T, shape: Tidx -> output: T",
    Tidx=INDICES,
    fresh=True,
    work=lambda _, shape: element_count(shape),
    shaped_by="shape",
)
def broadcast_to(site: Site) -> Body:
    def body(x: Tensor, shape: Tensor) -> Tensor:
        result = np.empty(vector(shape, "shape"), x.dtype)
        if x.ndim > result.ndim:
            raise ValueError(f"cannot broadcast shape {list(x.shape)} to {list(result.shape)}")
        result[...] = x
        return result

    return body


@tf_op("BroadcastArgs", "s0: T, s1: T -> r0: T", T=INDICES, fresh=True, work=None)
def broadcast_args(site: Site) -> Body:
    return lambda a, b: np.array(np.broadcast_shapes(vector(a, "s0"), vector(b, "s1")), a.dtype)
