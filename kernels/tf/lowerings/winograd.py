"""A 3 by 3 convolution in 16 products for each 2 by 2 *tile* of its result, in place of 36.

This is Winograd's F(2x2, 3x3). The 4 by 4 pixels under a tile and the filter are each turned into
16 *frequencies*, each frequency is one matrix product over the channels, and sums of those products
give the tile. Larger tiles would save more, but a pixel's rounding error would then reach results
whose windows do not hold it.
"""

import math
import weakref
from collections.abc import Sequence

import numpy as np

from asyncrt.native import background
from asyncrt.native.graph import FLOAT32, Array, Tensor, View, constant, contract
from asyncrt.native.lowering import Call
from asyncrt_kernels.tf.lowerings.patches import patches_of
from asyncrt_kernels.tf.windows import Axis

# Along one axis: each frequency from four pixels, and from three taps.
_FROM_PIXELS = np.array([[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]], FLOAT32)
_FROM_TAPS = np.array([[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]], FLOAT32)
# The first result of a tile comes from frequencies 0 to 2, and the second from 1 to 3.
_TO_RESULTS = np.array([[1, 1, 1], [1, -1, -1]], FLOAT32)

_TRANSFORMING = 400  # one channel of one tile takes about as long as this many products
_LEAST_GAIN = 1.2
_FEWEST_TILES = 16  # With fewer, the time goes on reading the larger filter from memory.
_MOST_BYTES = 128 << 20  # of frequencies, which take four times the room of the pixels
_LARGEST = 2.0**50  # Products and sums of such numbers are far from overflowing.

# Code for other shapes finds its filter here, by the original's address, and so shares its panels.
_filters: weakref.WeakValueDictionary[object, Array] = weakref.WeakValueDictionary()


def pays(call: Call, x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> bool:
    """`x` is [batch, height, width, channels], and `weights` [*taps, inputs, outputs]."""
    if [(axis.taps, axis.stride, axis.dilation) for axis in axes] != [(3, 1, 1)] * 2:
        return False
    inputs, outputs = weights.shape[2:]
    if weights.array is None or x.dtype != FLOAT32 or inputs != x.shape[-1]:
        return False
    pixels = x.shape[0] * math.prod(axis.windows for axis in axes)
    tiles = x.shape[0] * math.prod(map(_tiles, axes))
    work = tiles * (16 * inputs * outputs + _TRANSFORMING * (inputs + outputs))
    return (
        tiles >= _FEWEST_TILES
        and _LEAST_GAIN * work <= pixels * 9 * inputs * outputs
        and tiles * 16 * (inputs + outputs) * FLOAT32.itemsize <= _MOST_BYTES
        and _moderate(weights.array, call.samples[0])  # or else it would always bail out
        # A pixel that a causal or masked filter leaves out must not add its rounding error.
        and bool(weights.array.any(axis=(2, 3)).all())
    )


def _tiles(axis: Axis) -> int:
    return -(-axis.windows // 2)


def _moderate(*arrays: Array) -> bool:
    return all(array.min() > -_LARGEST and array.max() < _LARGEST for array in arrays)


def convolve(call: Call, x: Tensor, weights: Tensor, axes: Sequence[Axis]) -> Tensor:
    # An infinity would be subtracted from itself, and give NaN where the plain sum does not.
    call.require(abs(x) < _LARGEST)
    assert weights.array is not None
    from_pixels = constant(np.kron(_FROM_PIXELS, _FROM_PIXELS).reshape(16, 4, 4))
    pixels = patches_of(x, [a._replace(taps=4, stride=2, windows=_tiles(a)) for a in axes])
    frequencies = contract(from_pixels, "fij", pixels, "nhwijc", "fnhwc")
    products = contract(frequencies, "fnhwc", constant(_filter(weights.array)), "fco", "fnhwo")
    return _results(products)[:, : axes[0].windows, : axes[1].windows]


def _results(products: Tensor) -> Tensor:
    """Go from [16, batch, *tiles, channels] to [batch, height, width, channels]."""
    _, batch, down, across, channels = products.shape
    step, image, row, column, channel = products.view.strides
    shape = (batch, down, 2, across, 2, 3, 3, channels)
    strides = (image, row, 4 * step, column, step, 4 * step, step, channel)
    signs = constant(np.einsum("ri,sj->rsij", _TO_RESULTS, _TO_RESULTS))
    y = contract(signs, "rsij", products.through(View(shape, strides)), "nhrwsijo", "nhrwso")
    return y.reshape((batch, 2 * down, 2 * across, channels))


def _filter(weights: Array) -> Array:
    """The filter's frequencies, as [16, inputs, outputs]."""
    key = (weights.ctypes.data, weights.shape, weights.strides)
    if (frequencies := _filters.get(key)) is None:
        frequencies = np.empty((16, *weights.shape[2:]), FLOAT32)
        for frequency, factors in zip(frequencies, np.kron(_FROM_TAPS, _FROM_TAPS), strict=True):
            background.pause()
            np.einsum("ij,ijco->co", factors.reshape(3, 3), weights, out=frequency)
        _filters[key] = frequencies
        # Holding the original for as long keeps its address from being used again.
        weakref.finalize(frequencies, lambda _: None, weights).atexit = False
    return frequencies
