"""Convolutions in two and three dimensions, and their transposes."""

import functools
import math

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.correlation import plan_dense, plan_depthwise, plan_grouped
from asyncrt_kernels.tf.precision import widen, widened
from asyncrt_kernels.tf.support import FLOATS, INDICES, Tensor, vector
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

_FORWARD = "input: T, filter: T -> output: T"
_TYPES = FLOATS | {"int32"}
_GPU_HINT = "use_cudnn_on_gpu"
_MULTIPLY_ADDS_PER_NANOSECOND = 8  # with the time to gather the windows


def _work(x: Tensor, weights: Tensor) -> float:
    """As if there were no stride: each element meets every tap of every output's filter."""
    if weights.ndim < 2 or not weights.size:
        return 0
    return float(x.size * weights.size / (weights.shape[-2] * _MULTIPLY_ADDS_PER_NANOSECOND))


def _groups(shape: Shape, filter_shape: Shape) -> int:
    *_, depth, outputs = filter_shape
    groups = shape[-1] // depth
    if not groups or shape[-1] % depth or outputs % groups:
        raise ValueError(
            f"a filter of shape {list(filter_shape)} does not fit an input of {shape[-1]} channels"
        )
    return groups


def _check_filter(windows: Windows, shape: Shape) -> None:
    windows.check_rank("the filter", shape)
    if min(shape) < 1:
        raise ValueError(f"the filter must not be empty, but has shape {list(shape)}")


def _forward(site: Site, windows: Windows, depthwise: bool = False) -> Body:
    constant = widen(site.constants[1]) if 1 in site.constants else None

    @functools.lru_cache(maxsize=PLANS_KEPT)
    def plan(shape: Shape, filter_shape: Shape, itemsize: int) -> Body:
        _check_filter(windows, filter_shape)
        *taps, depth, outputs = filter_shape
        axes = windows.axes(shape, taps)
        if depthwise and depth != shape[-1]:
            raise ValueError(f"the input has {shape[-1]} channels, but the filter has {depth}")
        groups = depth if depthwise else _groups(shape, filter_shape)
        result = output_shape(shape[0], axes, outputs * depth if depthwise else outputs)
        if 0 in result:
            return lambda x, _: np.zeros(result, x.dtype)
        if groups == 1:
            return plan_dense(shape, axes, outputs, itemsize, constant)
        if groups == shape[-1]:
            return plan_depthwise(shape, axes, result[-1] // groups, itemsize, constant)
        return plan_grouped(shape, axes, filter_shape, itemsize)

    def convolve(x: Tensor, weights: Tensor) -> Tensor:
        return plan(x.shape, weights.shape, x.itemsize)(x, weights)

    return widened(windows.in_data_format(convolve))


@tf_op("Conv2D", _FORWARD, T=_TYPES, fresh=True, calls_blas=True, work=_work, hints=_GPU_HINT)
def conv_2d(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
    dilations: Shape = (1, 1, 1, 1),
) -> Body:
    return _forward(site, Windows(2, data_format, strides, padding, explicit_paddings, dilations))


@tf_op("DepthwiseConv2dNative", _FORWARD, T=FLOATS, fresh=True, work=_work)
def depthwise_conv_2d(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
    dilations: Shape = (1, 1, 1, 1),
) -> Body:
    windows = Windows(2, data_format, strides, padding, explicit_paddings, dilations)
    return _forward(site, windows, depthwise=True)


@tf_op("Conv3D", _FORWARD, T=FLOATS, fresh=True, calls_blas=True, work=_work)
def conv_3d(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Shape = (1, 1, 1, 1, 1),
) -> Body:
    return _forward(site, Windows(3, data_format, strides, padding, dilations=dilations))


def _backward_axes(
    windows: Windows, shape: Shape, filter_shape: Shape, gradient: Tensor
) -> list[Axis]:
    _check_filter(windows, filter_shape)
    axes = windows.axes(shape, filter_shape[:-2])
    expected = output_shape(shape[0], axes, filter_shape[-1])
    if gradient.shape != expected:
        raise ValueError(
            f"out_backprop has shape {list(gradient.shape)}, but the convolution gives "
            f"{list(expected)} (both with channels last)"
        )
    return axes


def _by_group(x: Tensor, groups: int) -> Tensor:
    """View [..., channels] as [groups, pixels, channels of the group]."""
    return x.reshape(math.prod(x.shape[:-1]), groups, x.shape[-1] // groups).swapaxes(0, 1)


def _transposed(windows: Windows) -> Body:
    def spread(gradient: Tensor, weights: Tensor, sizes: list[int]) -> Tensor:
        _check_filter(windows, weights.shape)
        if len(sizes) == windows.rank == 2:
            shape = (len(gradient), *sizes, weights.shape[-2])
        else:
            windows.check_rank("the input", sizes)
            shape = windows.channels_last(sizes)
        if min(shape) < 0:
            raise ValueError(f"input_sizes must not be negative: {sizes}")
        axes = _backward_axes(windows, shape, weights.shape, gradient)
        groups = _groups(shape, weights.shape)
        rows = _by_group(gradient, groups)
        result = np.zeros(padded_shape(shape, axes), gradient.dtype)
        for place, index in each_tap(axes):
            share = rows @ _by_group(weights[place], groups).mT
            result[index] += share.swapaxes(0, 1).reshape(*gradient.shape[:-1], shape[-1])
        return np.ascontiguousarray(result[interior(axes)])

    adapted = windows.in_data_format(spread)

    def convolve(sizes: Tensor, weights: Tensor, gradient: Tensor) -> Tensor:
        result = adapted(widen(gradient), widen(weights), vector(sizes, "input_sizes"))
        return result.astype(gradient.dtype, copy=False)

    return convolve


def _transposed_work(sizes: Tensor, weights: Tensor, gradient: Tensor) -> float:
    return _work(gradient, weights.mT) if weights.ndim > 1 else 0


@tf_op(
    "Conv2DBackpropInput",
    "input_sizes: int32, filter: T, out_backprop: T -> output: T",
    T=_TYPES,
    fresh=True,
    calls_blas=True,
    work=_transposed_work,
    shaped_by="input_sizes",
    hints=_GPU_HINT,
)
def conv_2d_backprop_input(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
    dilations: Shape = (1, 1, 1, 1),
) -> Body:
    return _transposed(Windows(2, data_format, strides, padding, explicit_paddings, dilations))


@tf_op(
    "Conv3DBackpropInputV2",
    "input_sizes: Tshape, filter: T, out_backprop: T -> output: T",
    T=FLOATS,
    Tshape=INDICES,
    fresh=True,
    calls_blas=True,
    work=_transposed_work,
    shaped_by="input_sizes",
)
def conv_3d_backprop_input(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    data_format: str = "NDHWC",
    dilations: Shape = (1, 1, 1, 1, 1),
) -> Body:
    return _transposed(Windows(3, data_format, strides, padding, dilations=dilations))


@tf_op(
    "Conv2DBackpropFilter",
    "input: T, filter_sizes: int32, out_backprop: T -> output: T",
    T=FLOATS,
    fresh=True,
    calls_blas=True,
    work=lambda x, sizes, gradient: gradient.size * math.prod(sizes.ravel()[:3].tolist()) / 4,
    shaped_by="filter_sizes",
    hints=_GPU_HINT,
)
def conv_2d_backprop_filter(
    site: Site,
    *,
    strides: Shape,
    padding: str,
    explicit_paddings: Shape = (),
    data_format: str = "NHWC",
    dilations: Shape = (1, 1, 1, 1),
) -> Body:
    windows = Windows(2, data_format, strides, padding, explicit_paddings, dilations)

    def correlate(x: Tensor, sizes: Tensor, gradient: Tensor) -> Tensor:
        x, gradient = windows.to_channels_last(x), windows.to_channels_last(gradient)
        filter_shape = tuple(vector(sizes, "filter_sizes"))
        axes = _backward_axes(windows, x.shape, filter_shape, gradient)
        groups = _groups(x.shape, filter_shape)
        padded, rows = padder(x.shape, axes)(x), _by_group(gradient, groups)
        result = np.empty(filter_shape, x.dtype)
        for place, index in each_tap(axes):
            product = _by_group(padded[index], groups).mT @ rows
            result[place] = product.swapaxes(0, 1).reshape(filter_shape[-2:])
        return result

    return widened(correlate)
