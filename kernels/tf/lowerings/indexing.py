"""Slices and gathers. An index that is not constant is checked each time that the code runs."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from asyncrt.native.graph import INT64, Array, Tensor, apply, constant, take, where
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.indexing import ignores_bad_indices
from asyncrt_kernels.tf.slicing import Masks


def _fixed_bounds(attributes: Mapping[str, Any]) -> str:
    return "strides" if attributes.get("shrink_axis_mask") else "begin end strides"


@lowering("StridedSlice", known=_fixed_bounds)
def strided_slice(
    call: Call,
    x: Tensor,
    begin: Tensor | Array,
    end: Tensor | Array,
    strides: Array,
    *,
    begin_mask: int,
    end_mask: int,
    ellipsis_mask: int,
    new_axis_mask: int,
    shrink_axis_mask: int,
) -> Tensor:
    """A single index may vary, as in `x[:, i]` in a loop. The bounds of a range may not."""
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)
    index = list(masks.index(*call.samples[1:]))
    for place, entry in enumerate(index):
        if isinstance(entry, slice) and shrink_axis_mask:
            for position, bound in ((1, entry.start), (2, entry.stop)):
                if bound is not None:
                    call.known(position, place)
    if not isinstance(begin, Tensor) or begin.array is not None:
        return x[tuple(index)]
    varying = [place for place, entry in enumerate(index) if isinstance(entry, int)]
    for place in varying:
        index[place] = slice(None)
    x = x[tuple(index)]
    kept = [place for place, entry in enumerate(index) if not isinstance(entry, int)]
    # An entry after the ellipsis is further on, by all the axes that the ellipsis stands for.
    axes = [kept.index(i) + (x.ndim - len(kept)) * (i > index.index(...)) for i in varying]
    for place, axis in reversed(list(zip(varying, axes, strict=True))):
        at = begin[place].astype(INT64)
        at = where(at < 0, at + x.shape[axis], at)
        call.require_below(at, x.shape[axis])
        x = take(x, at, axis)
    return x


@lowering("Slice", known="size")
def slice_(call: Call, x: Tensor, begin: Tensor, size: Array) -> Tensor:
    for axis, length in enumerate(call.shape):
        if begin.array is not None or size[axis] == -1 or length == x.shape[axis]:
            start = call.known(1, axis).item()
            x = x.along(axis, slice(start, start + length))
        else:
            starts = x.shape[axis] - length + 1
            call.require_below(begin[axis], starts)
            shape = (starts, *x.shape[:axis], length, *x.shape[axis + 1 :])
            strides = (x.view.strides[axis], *x.view.strides)
            x = take(x.through(x.view._replace(shape=shape, strides=strides)), begin[axis], 0)
    return x


@lowering("GatherV2")
def gather(call: Call, x: Tensor, indices: Tensor, axis: Array, *, batch_dims: int) -> Tensor:
    along = axis.item() % x.ndim
    call.require_below(indices, x.shape[along])
    return take(x, indices, along, batch_dims + indices.ndim if batch_dims < 0 else batch_dims)


@lowering("GatherNd")
def gather_nd(call: Call, x: Tensor, indices: Tensor, *, bad_indices_policy: str) -> Tensor:
    depth = indices.shape[-1]
    row, valid = constant(0, INT64).broadcast(indices.shape[:-1]), constant(True)
    for axis, size in enumerate(x.shape[:depth]):
        index = indices[..., axis].astype(INT64)
        row, valid = row * size + index, valid & (index >= 0) & (index < size)
    picked = take(x.reshape((math.prod(x.shape[:depth]), *x.shape[depth:])), row, 0)
    if ignores_bad_indices(bad_indices_policy):
        return where(valid[(..., *[None] * (x.ndim - depth))], picked, 0)
    call.require(valid)
    return picked


@lowering("OneHot")
def one_hot(
    call: Call, indices: Tensor, depth: Array, on: Tensor, off: Tensor, *, axis: int
) -> Tensor:
    axis %= indices.ndim + 1
    classes = np.arange(depth.item()).reshape(-1, *[1] * (indices.ndim - axis))
    return where(apply("equal", indices.astype(INT64).along(axis, None), classes), on, off)


@lowering("ReverseSequence")
def reverse_sequence(
    call: Call, x: Tensor, lengths: Tensor, *, seq_dim: int, batch_dim: int
) -> Tensor:
    order = [batch_dim, seq_dim, *(a for a in range(x.ndim) if a not in (batch_dim, seq_dim))]
    call.require_below(lengths, x.shape[seq_dim] + 1)
    steps, ends = np.arange(x.shape[seq_dim]), lengths.astype(INT64)[:, None]
    sources = where(ends > steps, ends - 1 - steps, steps)
    return take(x.transpose(order), sources, 1, 1).transpose(np.argsort(order).tolist())
