"""Ops that build a larger tensor from others: joining, repeating and padding."""

import functools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.shapes import with_new_axis
from asyncrt_kernels.tf.support import (
    INDICES,
    DType,
    Tensor,
    check_axis,
    check_indices,
    element_count,
    one_of,
    scalar,
    shaped,
    staged,
    vector,
    zeros,
)

Margins = Sequence[Sequence[int]]


@tf_op(
    "ConcatV2", "values: N*T, axis: Tidx -> output: T", Tidx=INDICES, fresh=True, shaped_by="axis"
)
def concat(site: Site) -> Body:
    return lambda *operands: np.concatenate(operands[:-1], operands[-1].item())


@tf_op("Pack", "values: N*T -> output: T", fresh=True)
def pack(site: Site, *, T: DType, axis: int = 0) -> Body:
    if axis == 0 and T.size:
        storage = T.numpy
        return lambda *values: np.array(values, storage)
    index = with_new_axis(axis)
    return lambda *values: np.concatenate([value[index] for value in values], axis)


@tf_op(
    "Tile",
    "input: T, multiples: Tmultiples -> output: T",
    Tmultiples=INDICES,
    fresh=True,
    work=lambda x, multiples: x.size * element_count(multiples),
    shaped_by="multiples",
)
def tile(site: Site) -> Body:
    def body(x: Tensor, multiples: Tensor) -> Tensor:
        counts = vector(multiples, "multiples")
        if len(counts) != x.ndim:
            raise ValueError(f"multiples must have length {x.ndim}, not {len(counts)}")
        pairs = list(zip(counts, x.shape, strict=True))
        result = np.empty([count * size for count, size in pairs], x.dtype)
        if min(counts, default=0) < 0:
            raise ValueError(f"multiples must not be negative, as in {counts}")
        if result.size:
            copies = result.reshape([size for pair in pairs for size in pair])
            copies[...] = x[(None, slice(None)) * x.ndim + (...,)]
        return result

    return body


def margins_in(paddings: Tensor, what: str = "paddings") -> Margins:
    """The sizes before and after each axis."""
    margins: list[list[int]] = paddings.tolist()
    if paddings.shape[1:] != (2,) or any(min(pair) < 0 for pair in margins):
        raise ValueError(f"{what} must be a matrix of two columns, and not negative")
    return margins


def _layout(unpadded: Sequence[int], margins: Margins) -> tuple[list[int], tuple[Any, ...]]:
    """The shape of a tensor once it is padded, and the index of the tensor within that."""
    if len(margins) != len(unpadded):
        raise ValueError(f"paddings must have {len(unpadded)} rows, not {len(margins)}")
    shape, inside = [], []
    for size, (before, after) in zip(unpadded, margins, strict=True):
        shape.append(before + size + after)
        inside.append(slice(before, before + size))
    return shape, (*inside, ...)


def _padder(margins: Margins, unpadded: Sequence[int]) -> Body:
    shape, inside = _layout(unpadded, margins)

    def body(x: Tensor, _: Tensor = None, filler: Tensor | None = None) -> Tensor:
        if filler is not None and filler.ndim:
            raise ValueError("constant_values must be a scalar")
        result = zeros(shape, x.dtype) if filler is None else np.full(shape, filler, x.dtype)
        result[inside] = x
        return result

    return body


def padded(x: Tensor, margins: Margins) -> Tensor:
    return _padder(margins, x.shape)(x)


def _padding_work(x: Tensor, paddings: Tensor, *filler: Tensor) -> float:
    if paddings.shape != (x.ndim, 2):
        return 0
    sizes = map(operator.add, x.shape, map(sum, paddings.tolist()))
    return float(min(abs(math.prod(sizes)), 1 << 62))


_padding = functools.partial(
    tf_op, Tpaddings=INDICES, fresh=True, work=_padding_work, shaped_by="paddings"
)


@_padding("Pad", "input: T, paddings: Tpaddings -> output: T")
@_padding("PadV2", "input: T, paddings: Tpaddings, constant_values: T -> output: T")
def pad(site: Site) -> Body:
    def prepare(paddings: Tensor) -> Body:
        return shaped(site, functools.partial(_padder, margins_in(paddings)))

    return staged(site, prepare, 1)


@_padding("MirrorPad", "input: T, paddings: Tpaddings -> output: T")
def mirror_pad(site: Site, *, mode: str) -> Body:
    one_of("mode", mode, "REFLECT", "SYMMETRIC")
    skip = int(mode == "REFLECT")  # The edge itself is not repeated.

    def body(x: Tensor, paddings: Tensor) -> Tensor:
        margins = margins_in(paddings)
        result = padded(x, margins)
        for axis, (size, (before, after)) in enumerate(zip(x.shape, margins, strict=True)):
            if max(before, after) > size - skip:
                raise ValueError(f"paddings {before}, {after} are too wide for a size of {size}")
            rows, end = result.swapaxes(0, axis), before + size
            rows[:before] = rows[before + skip : 2 * before + skip][::-1]
            rows[end:] = rows[end - skip - after : end - skip][::-1]
        return result

    return body


@tf_op(
    "Roll",
    "input: T, shift: Tshift, axis: Taxis -> output: T",
    Tshift=INDICES,
    Taxis=INDICES,
    fresh=True,
)
def roll(site: Site) -> Body:
    def body(x: Tensor, shift: Tensor, axis: Tensor) -> Tensor:
        if not x.ndim or shift.ndim > 1 or shift.shape != axis.shape:
            raise ValueError("shift and axis must be two scalars, or two vectors of one length")
        return np.roll(x, shift.ravel().tolist(), axis.ravel().tolist())

    return body


@tf_op("ReverseSequence", "input: T, seq_lengths: Tlen -> output: T", Tlen=INDICES, fresh=True)
def reverse_sequence(site: Site, *, seq_dim: int, batch_dim: int = 0) -> Body:
    if min(seq_dim, batch_dim) < 0 or seq_dim == batch_dim:
        raise ValueError("seq_dim and batch_dim must differ, and not be negative")

    def body(x: Tensor, lengths: Tensor) -> Tensor:
        result = x.copy()
        source, target = (np.moveaxis(t, (batch_dim, seq_dim), (0, 1)) for t in (x, result))
        if lengths.shape != source.shape[:1]:
            raise ValueError(f"seq_lengths must be a vector of length {len(source)}")
        check_indices(lengths, source.shape[1] + 1, "seq_lengths")
        for row, length in enumerate(lengths.tolist()):
            target[row, :length] = source[row, :length][::-1]
        return result

    return body


@tf_op(
    "ConcatOffset",
    "concat_dim: int32, shape: N*shape_type -> offset: N*shape_type",
    shape_type=INDICES,
    fresh=True,
    work=None,
)
def concat_offset(site: Site) -> Body:
    def body(concat_dim: Tensor, *shapes: Tensor) -> list[Tensor]:
        sizes = np.array([vector(shape, "shape") for shape in shapes], shapes[0].dtype)
        axis = check_axis(scalar(concat_dim, "concat_dim"), sizes.shape[1])
        if np.delete(sizes != sizes[0], axis, 1).any():
            raise ValueError(f"the shapes {sizes.tolist()} may differ only along axis {axis}")
        offsets = np.zeros_like(sizes)
        offsets[1:, axis] = sizes[:-1, axis].cumsum()
        return list(offsets)

    return body
