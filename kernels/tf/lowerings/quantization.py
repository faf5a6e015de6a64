"""Fake quantisation. Its steps are in the NumPy body's order, so it picks the same levels."""

import numpy as np

from asyncrt.native.graph import Array, Tensor, apply, where
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.quantization import Grid, levels_of


def _quantise(
    x: Tensor, low: Array, high: Array, levels: tuple[Array, Array], divides: bool
) -> Tensor:
    scale, inverse, least, most, zero = Grid.of(low, high, levels)
    y = apply("maximum", apply("minimum", x, most), least) - least
    y = apply("floor", (y / scale if divides else y * inverse) - zero + 0.5) * scale
    is_unset = np.asarray((low == 0) & (high == 0))
    return where(is_unset, 0, y) if is_unset.any() else y


@lowering("FakeQuantWithMinMaxArgs")
def with_args(
    call: Call, x: Tensor, *, min: float, max: float, num_bits: int, narrow_range: bool
) -> Tensor:
    low, high = np.array(min, np.float32), np.array(max, np.float32)
    return _quantise(x, low, high, levels_of(num_bits, narrow_range), divides=False)


@lowering("FakeQuantWithMinMaxVars", "FakeQuantWithMinMaxVarsPerChannel", known="min max")
def with_vars(
    call: Call, x: Tensor, low: Array, high: Array, *, num_bits: int, narrow_range: bool
) -> Tensor:
    return _quantise(x, low, high, levels_of(num_bits, narrow_range), divides=not low.ndim)
