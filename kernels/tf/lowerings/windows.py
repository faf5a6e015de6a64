"""Convolutions, pooling and resizing."""

import itertools
import math
from collections.abc import Sequence

import numpy as np

from asyncrt.native.graph import (
    FLOAT32,
    Array,
    Tensor,
    View,
    apply,
    assemble,
    constant,
    contract,
    identity,
    pad,
    reduce,
    take,
)
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.lowerings import winograd
from asyncrt_kernels.tf.lowerings.patches import patches_of
from asyncrt_kernels.tf.windows import Axis, Shape, Windows


def _channels_last(x: Tensor, windows: Windows) -> Tensor:
    return x.moveaxis(1, -1).dense() if windows.channels_first else x


def _in_data_format(x: Tensor, windows: Windows) -> Tensor:
    return x.moveaxis(-1, 1) if windows.channels_first else x


def _correlate(patches: Tensor, weights: Tensor) -> Tensor:
    """Multiply what `patches_of` gives by [*taps, groups, inputs, outputs of each group]."""
    *taps, groups, inputs, outputs = weights.shape
    places, offsets = "dhw"[: len(taps)], "ijk"[: len(taps)]
    grouped = patches.reshape((*patches.shape[:-1], groups, inputs))
    y = contract(grouped, f"n{places}{offsets}gc", weights, f"{offsets}gco", f"n{places}go")
    return y.reshape((*y.shape[:-2], groups * outputs))


def _by_group(weights: Tensor, channels: int) -> Tensor:
    """View a filter for an input of `channels` as [*taps, groups, inputs, outputs of each]."""
    *taps, inputs, outputs = weights.shape
    groups = channels // inputs
    return weights.reshape((*taps, inputs, groups, outputs // groups)).moveaxis(-2, -3)


def _declare_convolution(name: str, depthwise: bool = False) -> None:
    @lowering(name)
    def lower(
        call: Call,
        x: Tensor,
        weights: Tensor,
        *,
        strides: Shape,
        padding: str,
        data_format: str,
        dilations: Shape,
        explicit_paddings: Shape = (),
    ) -> Tensor:
        windows = Windows(x.ndim - 2, data_format, strides, padding, explicit_paddings, dilations)
        x = _channels_last(x, windows)
        axes = windows.axes(x.shape, weights.shape[:-2])
        if not depthwise and winograd.pays(call, x, weights, axes):
            return _in_data_format(winograd.convolve(call, x, weights, axes), windows)
        grouped = weights[..., None, :] if depthwise else _by_group(weights, x.shape[-1])
        return _in_data_format(_correlate(patches_of(x, axes), grouped), windows)


_declare_convolution("Conv2D")
_declare_convolution("Conv3D")
_declare_convolution("DepthwiseConv2dNative", depthwise=True)


def _phase(axis: Axis, first: int) -> tuple[range, int, int]:
    """For every `stride`th input element from `first`: the taps that reach it, from the last.

    Also give the window in which the first of those taps reaches the first element, and how many
    windows further on each next tap does.
    """
    at, period = first + axis.before, axis.stride // math.gcd(axis.stride, axis.dilation)
    reaching = [tap for tap in range(axis.taps) if (at - tap * axis.dilation) % axis.stride == 0]
    if not reaching:
        return range(0), 0, 0
    window = (at - reaching[-1] * axis.dilation) // axis.stride
    return range(reaching[-1], -1, -period), window, period * axis.dilation // axis.stride


@lowering("Conv2DBackpropInput", "Conv3DBackpropInputV2")
def transposed_convolution(
    call: Call,
    sizes: Array,
    weights: Tensor,
    gradient: Tensor,
    *,
    strides: Shape,
    padding: str,
    data_format: str,
    dilations: Shape,
    explicit_paddings: Shape = (),
) -> Tensor:
    """Elements that lie a stride apart meet the same taps, so each such set is one convolution."""
    rank = gradient.ndim - 2
    windows = Windows(rank, data_format, strides, padding, explicit_paddings, dilations)
    shape = windows.channels_last(call.shape)
    axes = windows.axes(shape, weights.shape[:-2])
    margins = [(a.span // a.stride + 1, max(a.padded // a.stride + 1 - a.windows, 0)) for a in axes]
    padded = pad(_channels_last(gradient, windows), [(0, 0), *margins, (0, 0)])
    swapped = _by_group(weights, shape[-1]).moveaxis(-1, -2)
    parts = []
    for firsts in itertools.product(*(range(min(axis.stride, axis.size)) for axis in axes)):
        spaced = [slice(first, None, axis.stride) for first, axis in zip(firsts, axes, strict=True)]
        place = View.dense(shape).indexed([slice(None), *spaced])
        source, chosen, its_axes = padded, swapped, []
        for number, (axis, first) in enumerate(zip(axes, firsts, strict=True)):
            taps, window, dilation = _phase(axis, first)
            chosen = chosen.along(number, slice(taps.start, None, taps.step) if taps else slice(0))
            source = source.along(number + 1, slice(margins[number][0] + window, None))
            size, count = source.shape[number + 1], place.shape[number + 1]
            its_axes.append(Axis(size, len(taps), 1, dilation, 0, count))
        if chosen.size:
            parts.append((_correlate(patches_of(source, its_axes), chosen), place))
        else:
            parts.append((constant(0, call.dtype), place))
    return _in_data_format(assemble(shape, parts), windows)


def _pool(function: str, x: Tensor, axes: Sequence[Axis]) -> Tensor:
    patches = patches_of(x, axes, identity(function, x.dtype))
    return reduce(function, patches, range(1 + len(axes), 1 + 2 * len(axes)))


@lowering("MaxPool", "MaxPool3D", "MaxPoolV2")
def max_pool(
    call: Call,
    x: Tensor,
    *given: Array,
    padding: str,
    data_format: str,
    ksize: Shape = (),
    strides: Shape = (),
    explicit_paddings: Shape = (),
) -> Tensor:
    if given:
        ksize, strides = (tuple(each.tolist()) for each in given)
    if data_format == "NHWC" and ksize[3] > 1:
        return reduce("maximum", x.reshape((*call.shape, ksize[3])), [-1])
    windows = Windows(x.ndim - 2, data_format, strides, padding, explicit_paddings)
    x = _channels_last(x, windows)
    axes = windows.axes(x.shape, windows.spatial("ksize", ksize))
    return _in_data_format(_pool("maximum", x, axes), windows)


@lowering("AvgPool", "AvgPool3D")
def avg_pool(
    call: Call, x: Tensor, *, ksize: Shape, strides: Shape, padding: str, data_format: str
) -> Tensor:
    windows = Windows(x.ndim - 2, data_format, strides, padding)
    x = _channels_last(x, windows)
    axes = windows.axes(x.shape, windows.spatial("ksize", ksize))
    counts = np.ones((), FLOAT32)  # of the elements in each window, padding left out
    for axis in axes:
        starts = np.arange(axis.windows) * axis.stride - axis.before
        inside = np.minimum(starts + axis.taps, axis.size) - np.maximum(starts, 0)
        counts = np.multiply.outer(counts, inside.astype(FLOAT32))
    return _in_data_format(_pool("add", x, axes) / counts[..., None], windows)


@lowering("ExtractImagePatches")
def extract_image_patches(
    call: Call, x: Tensor, *, ksizes: Shape, strides: Shape, rates: Shape, padding: str
) -> Tensor:
    windows = Windows(2, "NHWC", strides, padding, dilations=rates)
    return patches_of(x, windows.axes(x.shape, windows.spatial("ksizes", ksizes))).reshape(
        call.shape
    )


@lowering("LRN")
def local_response_normalization(
    call: Call, x: Tensor, *, depth_radius: int, bias: float, alpha: float, beta: float
) -> Tensor:
    radius = min(depth_radius, x.shape[-1] - 1)
    squares = pad(x * x, [(0, 0), (0, 0), (0, 0), (radius, radius)])
    _, strides, offset = squares.view
    near = squares.through(View((*x.shape, 2 * radius + 1), (*strides, strides[-1]), offset))
    base = reduce("add", near, [-1]) * alpha + bias
    if bias > 0 and alpha > 0 and beta:  # The base is then positive, and these two are far quicker.
        return x * apply("exp", apply("log", base) * -beta)
    return x * apply("power", base, -beta)


def _positions(old: int, new: int, align_corners: bool, half_pixel_centers: bool) -> Array:
    """Where the centre of each new pixel falls among the old ones."""
    ends = align_corners and new > 1
    pixels: Array = np.arange(new, dtype=FLOAT32) + np.float32(0.5 * half_pixel_centers)
    pixels *= np.float32(old - ends) / np.float32(new - ends)
    return pixels


def _pixels(x: Tensor, positions: Array, axis: int) -> Tensor:
    return take(x, constant(positions.astype(np.int32).clip(0, x.shape[axis] - 1)), axis)


@lowering("ResizeNearestNeighbor")
def resize_nearest(
    call: Call, x: Tensor, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    for axis in (2, 1):
        positions = _positions(x.shape[axis], call.shape[axis], align_corners, half_pixel_centers)
        x = _pixels(x, positions.astype(np.float64) + 0.5 * align_corners, axis)
    return x


@lowering("ResizeBilinear")
def resize_bilinear(
    call: Call, x: Tensor, size: Array, *, align_corners: bool, half_pixel_centers: bool
) -> Tensor:
    if x.shape == call.shape:
        return x.astype(FLOAT32)
    for axis in (1, 2) if call.shape[1] < x.shape[1] else (2, 1):
        positions = _positions(x.shape[axis], call.shape[axis], align_corners, half_pixel_centers)
        positions -= np.float32(0.5 * half_pixel_centers)
        low, high = (_pixels(x, f(positions), axis).astype(FLOAT32) for f in (np.floor, np.ceil))
        x = (high - low) * (positions - np.floor(positions)).reshape(-1, *[1] * (3 - axis)) + low
    return x
