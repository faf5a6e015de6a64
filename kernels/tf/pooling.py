"""Pooling. A maximum or a sum over a box is taken along one axis at a time."""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import FLOATS, IN_PLACE_SIZE, REALS, Tensor, one_of, staged, vector
from asyncrt_kernels.tf.windows import (
    PLANS_KEPT,
    Axis,
    Shape,
    Windows,
    each_tap,
    interior,
    output_shape,
    padded_shape,
    padder,
)

_Planner = Callable[[Shape, list[Axis], np.dtype[Any]], Body]


def _work(x: Tensor, *others: Tensor) -> float:
    return float(3 * x.size)


def _along(ufunc: np.ufunc, position: int, axis: Axis) -> Callable[[Tensor], Tensor]:
    """A function that reduces the windows along one axis, into a new array."""
    leading = (slice(None),) * position
    if axis.windows == 1:
        window = (*leading, slice(axis.taps))
        return lambda x: ufunc.reduce(x[window], position, x.dtype, keepdims=True)
    first, *others = [(*leading, axis.tap(index)) for index in range(axis.taps)]
    if not others:
        return lambda x: x[first].copy()
    second, *others = others

    def reduce(x: Tensor) -> Tensor:
        result = ufunc(x[first], x[second])
        for index in others:
            ufunc(result, x[index], out=result)
        return result

    return reduce


def _reducer(ufunc: np.ufunc, shape: Shape, axes: Sequence[Axis], fill: Tensor) -> Body:
    steps = [_along(ufunc, position, axis) for position, axis in enumerate(axes, 1)]
    if padded_shape(shape, axes) != shape:
        steps.insert(0, padder(shape, axes, fill))

    def reduce(x: Tensor) -> Tensor:
        for step in steps:
            x = step(x)
        return x

    return reduce


def _lowest(dtype: np.dtype[Any]) -> Tensor:
    return -np.inf if dtype.kind == "f" else np.iinfo(dtype).min


def _plan_maximum(shape: Shape, axes: list[Axis], dtype: np.dtype[Any]) -> Body:
    return _reducer(np.maximum, shape, axes, _lowest(dtype))


def _window_sizes(shape: Shape, axes: list[Axis], dtype: np.dtype[Any]) -> Tensor:
    """How many elements each window has, padding left out."""
    if padded_shape(shape, axes) == shape:
        return np.prod([axis.taps for axis in axes]).astype(dtype)
    plane = (1, *shape[1:-1], 1)
    return _reducer(np.add, plane, axes, 0)(np.ones(plane, dtype))


def _plan_average(shape: Shape, axes: list[Axis], dtype: np.dtype[Any]) -> Body:
    total = _reducer(np.add, shape, axes, 0)
    sizes = _window_sizes(shape, axes, dtype)
    if math.prod(shape) < IN_PLACE_SIZE:  # then broadcasting would take longer than dividing
        sizes = np.full(output_shape(shape[0], axes, shape[-1]), sizes)

    def average(x: Tensor) -> Tensor:
        sums = total(x)
        sums /= sizes
        return sums

    return average


def _pool(planner: _Planner, windows: Windows, ksize: Sequence[int]) -> Body:
    taps = windows.spatial("ksize", ksize)
    if any(
        max(pads) >= size for size, *pads in zip(taps, windows.before, windows.after, strict=True)
    ):
        raise ValueError("explicit_paddings must be smaller than the window")

    @functools.lru_cache(maxsize=PLANS_KEPT)
    def plan(shape: Shape, dtype: np.dtype[Any]) -> Body:
        axes = windows.axes(shape, taps)
        result = output_shape(shape[0], axes, shape[-1])
        if 0 in result:
            return lambda x: np.zeros(result, dtype)
        return planner(shape, axes, dtype)

    return widened(windows.in_data_format(lambda x, *_: plan(x.shape, x.dtype)(x)))


def _maximum_2d(
    ksize: Shape, strides: Shape, padding: str, data_format: str, explicit_paddings: Shape = ()
) -> Body:
    across_channels = len(ksize) == 4 and ksize[:3] == (1, 1, 1) and ksize[3] > 1
    if not (across_channels and data_format == "NHWC" and strides == ksize):
        windows = Windows(2, data_format, strides, padding, explicit_paddings)
        return _pool(_plan_maximum, windows, ksize)
    one_of("padding", padding, "SAME", "VALID")
    depth = ksize[3]

    def pool_channels(x: Tensor, *_: Tensor) -> Tensor:
        if x.ndim != 4 or x.shape[3] % depth:
            message = f"windows of {depth} channels do not divide the shape {list(x.shape)}"
            raise KernelError(message, "Unimplemented" if x.ndim == 4 else "InvalidArgument")
        return x.reshape(*x.shape[:3], x.shape[3] // depth, depth).max(-1)

    return pool_channels


@tf_op("MaxPool", "input: T -> output: T", T=REALS, fresh=True, work=_work)
def max_pool(
    site: Site,
    *,
    ksize: Shape,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
) -> Body:
    return _maximum_2d(ksize, strides, padding, data_format, explicit_paddings)


@tf_op(
    "MaxPoolV2",
    "input: T, ksize: int32, strides: int32 -> output: T",
    T=REALS,
    fresh=True,
    work=_work,
    shaped_by="ksize strides",
)
def max_pool_v2(site: Site, *, padding: str, data_format: str = "NHWC") -> Body:
    def prepare(ksize: Tensor, strides: Tensor) -> Body:
        window, steps = tuple(vector(ksize, "ksize")), tuple(vector(strides, "strides"))
        return _maximum_2d(window, steps, padding, data_format)

    return staged(site, prepare, 1, 2)


@tf_op("AvgPool", "value: T -> output: T", T=FLOATS, fresh=True, work=_work)
def avg_pool(
    site: Site, *, ksize: Shape, strides: Shape, padding: str, data_format: str = "NHWC"
) -> Body:
    return _pool(_plan_average, Windows(2, data_format, strides, padding), ksize)


@tf_op("MaxPool3D", "input: T -> output: T", T=FLOATS, fresh=True, work=_work)
def max_pool_3d(
    site: Site, *, ksize: Shape, strides: Shape, padding: str, data_format: str = "NDHWC"
) -> Body:
    return _pool(_plan_maximum, Windows(3, data_format, strides, padding), ksize)


@tf_op("AvgPool3D", "input: T -> output: T", T=FLOATS, fresh=True, work=_work)
def avg_pool_3d(
    site: Site, *, ksize: Shape, strides: Shape, padding: str, data_format: str = "NDHWC"
) -> Body:
    return _pool(_plan_average, Windows(3, data_format, strides, padding), ksize)


def _check_pooled(tensor: Tensor, shape: Shape, axes: list[Axis]) -> None:
    expected = output_shape(shape[0], axes, shape[-1])
    if tensor.shape != expected:
        raise ValueError(f"the pooling gives shape {list(expected)}, not {list(tensor.shape)}")


@tf_op(
    "MaxPoolGrad",
    "orig_input: T, orig_output: T, grad: T -> output: T",
    T=REALS,
    fresh=True,
    work=lambda x, *_: 10 * x.size,
)
def max_pool_grad(
    site: Site,
    *,
    ksize: Shape,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
) -> Body:
    windows = Windows(2, data_format, strides, padding, explicit_paddings)
    taps = windows.spatial("ksize", ksize)

    def route(x: Tensor, pooled: Tensor, gradient: Tensor) -> Tensor:
        axes = windows.axes(x.shape, taps)
        pooled, gradient = windows.to_channels_last(pooled), windows.to_channels_last(gradient)
        _check_pooled(pooled, x.shape, axes)
        _check_pooled(gradient, x.shape, axes)
        padded = padder(x.shape, axes, _lowest(x.dtype))(x)
        result = np.zeros_like(padded)
        unclaimed = np.ones(pooled.shape, bool)  # of equal maxima, the first takes the gradient
        for _, index in each_tap(axes):
            claimed = unclaimed & (padded[index] == pooled)
            result[index] += np.where(claimed, gradient, 0)
            unclaimed ^= claimed
        return np.ascontiguousarray(result[interior(axes)])

    return widened(windows.in_data_format(route))


@tf_op(
    "AvgPoolGrad",
    "orig_input_shape: int32, grad: T -> output: T",
    T=FLOATS,
    fresh=True,
    work=lambda _, gradient: 20 * gradient.size,
    shaped_by="orig_input_shape",
)
def avg_pool_grad(
    site: Site, *, ksize: Shape, strides: Shape, padding: str, data_format: str = "NHWC"
) -> Body:
    windows = Windows(2, data_format, strides, padding)
    taps = windows.spatial("ksize", ksize)

    def spread(gradient: Tensor, input_shape: Tensor) -> Tensor:
        sizes = vector(input_shape, "orig_input_shape")
        windows.check_rank("the input", sizes)
        shape = windows.channels_last(sizes)
        axes = windows.axes(shape, taps)
        _check_pooled(gradient, shape, axes)
        result = np.zeros(padded_shape(shape, axes), gradient.dtype)
        share = gradient / _window_sizes(shape, axes, gradient.dtype)
        for _, index in each_tap(axes):
            result[index] += share
        return np.ascontiguousarray(result[interior(axes)])

    adapted = widened(windows.in_data_format(spread))
    return lambda input_shape, gradient: adapted(gradient, input_shape)
