"""Reductions along axes, and running sums and products."""

import functools
import math
from collections.abc import Callable, Collection
from typing import Any, TypeAlias

import numpy as np

from asyncrt.registry import Site, dtypes
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.arithmetic import divide_toward_zero
from asyncrt_kernels.tf.elementwise import in_float32, number
from asyncrt_kernels.tf.support import (
    FLOATS,
    INDICES,
    INTEGERS,
    NUMBERS,
    REALS,
    UNSIGNED,
    DType,
    Tensor,
    check_axis,
    extremes,
    scalar,
    shaped,
    staged,
)

Axes: TypeAlias = tuple[int, ...]
Shape: TypeAlias = tuple[int, ...]
# From the dtype, the axes, `keep_dims` and the operand's shape to a body.
Reducer: TypeAlias = Callable[[DType, Axes, bool, Shape], Body]

# NumPy pays for each row that it sums. BLAS does not, and up to this length it is as accurate.
_SHORT_ROW = 512

_add: Body = np.add.reduce
_multiply: Body = np.multiply.reduce
_most: Body = np.maximum.reduce
_least: Body = np.minimum.reduce


@functools.lru_cache(256)
def _ones(length: int, dtype: np.dtype[Any]) -> Tensor:
    return np.ones(length, dtype)


def _sum(dtype: DType, axes: Axes, keep_dims: bool, shape: Shape) -> Body:
    along_rows = len(shape) > 1 and axes in ((-1,), (len(shape) - 1,))
    if not (along_rows and 0 < shape[-1] <= _SHORT_ROW and dtype.name in ("float32", "float64")):
        return lambda x, _: _add(x, axes, x.dtype, None, keep_dims)
    ones = _ones(shape[-1], dtype.numpy)
    rows, result = (-1, shape[-1]), (*shape[:-1], *[1] * keep_dims)
    return lambda x, _: x.reshape(rows).dot(ones).reshape(result)


def _mean(dtype: DType, axes: Axes, keep_dims: bool, shape: Shape) -> Body:
    count = math.prod([shape[check_axis(axis, len(shape))] for axis in axes])

    def of_integers(x: Tensor, _: Tensor) -> Tensor:
        wide = np.uint64 if dtype.name in UNSIGNED else np.int64
        total = _add(x, axes, wide, keepdims=keep_dims)
        return divide_toward_zero(total, max(count, 1)).astype(x.dtype)

    if dtype.name in INTEGERS:
        return of_integers
    add_up, divisor = _sum(dtype, axes, keep_dims, shape), number(count, dtype)
    return lambda x, indices: add_up(x, indices) / divisor


def _product(dtype: DType, axes: Axes, keep_dims: bool, shape: Shape) -> Body:
    return lambda x, _: _multiply(x, axes, x.dtype, keepdims=keep_dims)


def _maximum(dtype: DType, axes: Axes, keep_dims: bool, shape: Shape) -> Body:
    lowest = extremes(dtype)[0]
    return lambda x, _: _most(x, axes, keepdims=keep_dims, initial=lowest)


def _minimum(dtype: DType, axes: Axes, keep_dims: bool, shape: Shape) -> Body:
    highest = extremes(dtype)[1]
    return lambda x, _: _least(x, axes, keepdims=keep_dims, initial=highest)


def _bind(site: Site, reducer: Reducer, dtype: DType, keep_dims: bool) -> Body:
    def prepare(indices: Tensor) -> Body:
        plan = functools.partial(reducer, dtype, tuple(indices.ravel().tolist()), keep_dims)
        return in_float32(shaped(site, plan), dtype)

    return staged(site, prepare, 1)


_reduction = functools.partial(tf_op, Tidx=INDICES, fresh=True, shaped_by="reduction_indices")


def _declare_numeric(name: str, reducer: Reducer, types: Collection[str]) -> None:
    @_reduction(
        name,
        "input: T, reduction_indices: Tidx -> output: T",
        T=types,
        calls_blas=reducer in (_sum, _mean),
    )
    def bind(site: Site, *, T: DType, keep_dims: bool = False) -> Body:
        return _bind(site, reducer, T, keep_dims)


def _declare_logical(name: str, reducer: Reducer) -> None:
    @_reduction(name, "input: bool, reduction_indices: Tidx -> output: bool")
    def bind(site: Site, *, keep_dims: bool = False) -> Body:
        return _bind(site, reducer, dtypes.BY_NAME["bool"], keep_dims)


_declare_numeric("Sum", _sum, NUMBERS)
_declare_numeric("Mean", _mean, NUMBERS)
_declare_numeric("Prod", _product, NUMBERS)
_declare_numeric("Max", _maximum, REALS)
_declare_numeric("Min", _minimum, REALS)
_declare_logical("All", _product)
_declare_logical("Any", _sum)


def _declare_scan(name: str, ufunc: np.ufunc) -> None:
    @tf_op(name, "x: T, axis: Tidx -> out: T", T=NUMBERS, Tidx=INDICES, fresh=True)
    def bind(site: Site, *, T: DType, exclusive: bool = False, reverse: bool = False) -> Body:
        def body(x: Tensor, axis: Tensor) -> Tensor:
            along = check_axis(scalar(axis, "axis"), x.ndim)
            result = np.empty(x.shape, x.dtype)
            source, target = x.swapaxes(0, along), result.swapaxes(0, along)
            if reverse:
                source, target = source[::-1], target[::-1]
            if exclusive:
                target[:1] = ufunc.identity
                source, target = source[:-1], target[1:]
            ufunc.accumulate(source, 0, x.dtype, target)
            return result

        return in_float32(body, T)


_declare_scan("Cumsum", np.add)
_declare_scan("Cumprod", np.multiply)


@tf_op("L2Loss", "t: T -> output: T", T=FLOATS, fresh=True)
def l2_loss(site: Site, *, T: DType) -> Body:
    return in_float32(lambda x: np.add.reduce(x * x, None) / 2, T)
