"""The arithmetic of convolution, planned for one shape of input with its channels last.

Windows are copied into the rows of a matrix, a bounded number at a time, and BLAS multiplies that
by the filter. With few output channels or a long filter, the copy takes far longer than the
product. So a row may hold a *block* of neighbouring windows, which mostly overlap, and the filter
becomes a banded matrix with a shifted copy for each. That spends multiplications by zero to save
copying and to give BLAS a wider matrix. A model of both costs picks the block.
"""

import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np

from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.support import Tensor
from asyncrt_kernels.tf.windows import Axis, Shape, output_shape, window_viewer

_SCRATCH_ELEMENTS = 1 << 18
_LEAST_ROWS = 256  # BLAS repacks the filter for each product, so each must be worth that
_BLOCKS = (1, 2, 4, 8, 16, 32, 64)

# The model of cost, in nanoseconds.
_PER_RUN_COPIED = 6.0
_PER_ELEMENT_COPIED = 0.25  # by NumPy, and again as BLAS packs it
_PER_MULTIPLY_ADD = 0.025
_COLUMNS_AT_ONCE = 8
_PER_BLOCKED_CALL = 4000.0


def _merged(axis: Axis, block: int) -> Axis:
    """The axis whose windows each cover `block` of those of `axis`."""
    if block == 1:
        return axis
    span = (block - 1) * axis.stride + axis.span
    return Axis(axis.size, span, axis.stride * block, 1, axis.before, -(-axis.windows // block))


def _cost(shape: Shape, axes: Sequence[Axis], outputs: int, constant: bool, block: int) -> float:
    last = _merged(axes[-1], block)
    rows = shape[0] * math.prod(axis.windows for axis in axes[:-1]) * last.windows
    depth = math.prod(axis.taps for axis in axes[:-1]) * last.taps * shape[-1]
    run = shape[-1] * (last.taps if last.dilation == 1 else 1)
    columns = -(-block * outputs // _COLUMNS_AT_ONCE) * _COLUMNS_AT_ONCE
    per_element = _PER_RUN_COPIED / run + _PER_ELEMENT_COPIED + columns * _PER_MULTIPLY_ADD
    cost = rows * depth * per_element
    if block == 1:
        return cost
    if depth * columns > _SCRATCH_ELEMENTS:
        return math.inf
    banding = 0 if constant else depth * columns + block * 1000
    return cost + banding + _PER_BLOCKED_CALL + (rows + depth) * columns * _PER_ELEMENT_COPIED


def _as_matrix(weights: Tensor, axis: Axis, block: int) -> Tensor:
    """The filter as a matrix from a row of `block` windows to their outputs."""
    *outer, _, channels, outputs = weights.shape
    if block == 1:
        return weights.reshape(-1, outputs)
    banded = np.zeros((*outer, _merged(axis, block).taps, channels, block, outputs), weights.dtype)
    for index in range(block):
        start = index * axis.stride
        banded[..., start : start + axis.span : axis.dilation, :, index, :] = weights
    return banded.reshape(-1, block * outputs)


def _pieces(shape: Shape, limit: int) -> Iterator[tuple[int | slice, ...]]:
    """Indices that cover an array of `shape` in order, with at most `limit` elements each."""
    split = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= limit)
    step = limit // math.prod(shape[split + 1 :])
    for outer in np.ndindex(shape[:split]):
        for start in range(0, shape[split], step):
            yield (*outer, slice(start, start + step))


def _multiplier(shape: Shape, axes: Sequence[Axis], itemsize: int) -> Body:
    """A function that multiplies a matrix with a row for each window by another matrix."""
    view = window_viewer(shape, axes, itemsize)
    places = (shape[0], *(axis.windows for axis in axes))
    depth = math.prod(axis.taps for axis in axes) * shape[-1]
    limit = max(_SCRATCH_ELEMENTS // depth, min(_LEAST_ROWS, 16 * _SCRATCH_ELEMENTS // depth), 1)
    pointwise = all(axis.taps == axis.stride == 1 for axis in axes)
    if pointwise or math.prod(places) <= limit:
        return lambda x, matrix: view(x).reshape(-1, depth).dot(matrix)

    def multiply(x: Tensor, matrix: Tensor) -> Tensor:
        windows = view(x)
        product = np.empty((math.prod(places), matrix.shape[1]), x.dtype)
        scratch = np.empty(limit * depth, x.dtype)
        done = 0
        for index in _pieces(places, limit):
            piece = windows[index]
            rows = scratch[: piece.size].reshape(-1, depth)
            rows.reshape(piece.shape)[...] = piece
            np.dot(rows, matrix, product[done : done + len(rows)])
            done += len(rows)
        return product

    return multiply


def plan_dense(
    shape: Shape, axes: Sequence[Axis], outputs: int, itemsize: int, constant: Tensor | None
) -> Body:
    """Plan `(input, filter) -> output`. `constant` is the filter, if it is always the same."""
    result = output_shape(shape[0], axes, outputs)
    multiply = _multiplier(shape, axes, itemsize)

    def plain(x: Tensor, weights: Tensor) -> Tensor:
        return multiply(x, weights.reshape(-1, outputs)).reshape(result)

    block = min(_BLOCKS, key=functools.partial(_cost, shape, axes, outputs, constant is not None))
    if block == 1:
        return plain
    last = axes[-1]
    multiply_blocks = _multiplier(shape, [*axes[:-1], _merged(last, block)], itemsize)
    banded = None if constant is None else _as_matrix(constant, last, block)

    def blocked(x: Tensor, weights: Tensor) -> Tensor:
        product = multiply_blocks(x, _as_matrix(weights, last, block) if banded is None else banded)
        # Zero times an infinity or NaN spoils the whole of its row, so one column shows it.
        if not math.isfinite(product[:, 0].sum()):
            return plain(x, weights)
        whole_blocks = product.reshape(*result[:-2], -1, outputs)
        return np.ascontiguousarray(whole_blocks[..., : last.windows, :])

    return blocked


def plan_grouped(shape: Shape, axes: Sequence[Axis], filter_shape: Shape, itemsize: int) -> Body:
    """Plan a convolution whose channels fall into groups, each with its own part of the filter."""
    *_, depth, outputs = filter_shape
    groups = shape[-1] // depth
    one = plan_dense((*shape[:-1], depth), axes, outputs // groups, itemsize, None)

    def convolve(x: Tensor, weights: Tensor) -> Tensor:
        parts = map(one, np.split(x, groups, -1), np.split(weights, groups, -1))
        return np.concatenate(list(parts), -1)

    return convolve


def plan_depthwise(
    shape: Shape, axes: Sequence[Axis], multiplier: int, itemsize: int, constant: Tensor | None
) -> Body:
    """Plan a convolution that gives each channel `multiplier` filters of its own."""
    channels = shape[-1] * multiplier
    view = window_viewer((*shape[:-1], channels), axes, itemsize)
    result = output_shape(shape[0], axes, channels)
    taps = tuple(axis.taps for axis in axes)
    outer, offsets = "dh"[3 - len(axes) :], "ijk"[: len(axes)]
    # Without a stride, a row of pixels is contiguous, and einsum's inner loop can cover all of it
    # if the filter is repeated to match.
    run = axes[-1].windows if axes[-1].stride == 1 else 1
    runs = (*result[:-2], axes[-1].windows // run)
    equation = f"n{outer}w{offsets}c,{offsets}c->n{outer}wc"
    rank = len(axes)
    order = (*range(rank), *range(rank + 1, 2 * rank + 1), rank, 2 * rank + 1)

    def spread(weights: Tensor) -> Tensor:
        return weights.reshape(*taps, 1, channels).repeat(run, -2).reshape(*taps, -1)

    prepared = None if constant is None else spread(constant)

    def convolve(x: Tensor, weights: Tensor) -> Tensor:
        windows = view(x if multiplier == 1 else x.repeat(multiplier, -1))
        if run > 1:
            windows = windows.transpose(order).reshape(*runs, *taps, -1)
        filters = spread(weights) if prepared is None else prepared
        sums = np.empty((*runs, run * channels), x.dtype)
        return np.einsum(equation, windows, filters, out=sums).reshape(result)

    return convolve
