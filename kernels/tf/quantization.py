"""Ops that round floats to the values that a few bits could hold, as quantised training does.

Each step is in the operands' own precision and in TensorFlow's order, because a value that falls on
the other side of a half is wrong by a whole level.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import Tensor, check_axis, one_of, scalar, staged

_RANGE_INPUTS = "inputs: float32, min: float32, max: float32 -> outputs: float32"


def _work(x: Tensor, *others: Tensor) -> float:
    return float(4 * x.size)


def levels_of(num_bits: int, narrow_range: bool) -> tuple[Tensor, Tensor]:
    if not 2 <= num_bits <= 16:
        raise ValueError(f"num_bits must be from 2 to 16, not {num_bits}")
    return np.float32(narrow_range), np.float32(2**num_bits - 1)


class Grid(NamedTuple):
    """The values that are allowed. The range is moved a little, so that zero is one of them."""

    scale: Tensor
    inverse: Tensor
    least: Tensor
    most: Tensor
    zero: Tensor

    @staticmethod
    def of(low: Tensor, high: Tensor, levels: tuple[Tensor, Tensor]) -> "Grid":
        first, last = levels
        with np.errstate(all="ignore"):
            scale, inverse = (high - low) / (last - first), (last - first) / (high - low)
            zero_point = np.clip(first - low / scale, first, last).astype(np.float64)
            zero_point = np.floor(zero_point + 0.5).astype(np.float32)
            least, most = (first - zero_point) * scale, (last - zero_point) * scale
            return Grid(scale, inverse, least, most, np.floor(-least * inverse + 0.5))


def _fake_quantiser(
    low: Tensor, high: Tensor, levels: tuple[Tensor, Tensor], *, divides: bool
) -> Body:
    scale, inverse, least, most, zero = Grid.of(low, high, levels)
    is_unset = (low == 0) & (high == 0)  # as a model's ranges are before it is trained
    any_unset = is_unset.any()

    def quantise(x: Tensor, *_: Tensor) -> Tensor:
        y = np.asarray(np.minimum(x, most))
        np.maximum(y, least, out=y)
        y -= least
        np.divide(y, scale, out=y) if divides else np.multiply(y, inverse, out=y)
        y -= zero
        y += 0.5
        np.floor(y, out=y)
        y *= scale
        return np.where(is_unset, np.float32(0), y) if any_unset else y

    return quantise


@tf_op("FakeQuantWithMinMaxArgs", "inputs: float32 -> outputs: float32", fresh=True, work=_work)
def fake_quant_with_args(
    site: Site,
    *,
    min: float = -6.0,
    max: float = 6.0,
    num_bits: int = 8,
    narrow_range: bool = False,
) -> Body:
    if not min < max:
        raise ValueError(f"min must be less than max, but they are {min} and {max}")
    levels = levels_of(num_bits, narrow_range)
    return _fake_quantiser(np.float32(min), np.float32(max), levels, divides=False)


@tf_op("FakeQuantWithMinMaxVars", _RANGE_INPUTS, fresh=True, work=_work)
def fake_quant_with_vars(site: Site, *, num_bits: int = 8, narrow_range: bool = False) -> Body:
    levels = levels_of(num_bits, narrow_range)

    def prepare(low: Tensor, high: Tensor) -> Body:
        scalar(low, "min"), scalar(high, "max")
        return _fake_quantiser(low, high, levels, divides=True)

    return staged(site, prepare, 1, 2)


@tf_op("FakeQuantWithMinMaxVarsPerChannel", _RANGE_INPUTS, fresh=True, work=_work)
def fake_quant_per_channel(site: Site, *, num_bits: int = 8, narrow_range: bool = False) -> Body:
    levels = levels_of(num_bits, narrow_range)

    def prepare(low: Tensor, high: Tensor) -> Body:
        if low.ndim != 1 or high.shape != low.shape:
            raise ValueError("min and max must be vectors of one length")
        quantise = _fake_quantiser(low, high, levels, divides=False)

        def body(x: Tensor, *_: Tensor) -> Tensor:
            if x.shape[-1:] != low.shape:
                raise ValueError(f"inputs of shape {list(x.shape)} lack {len(low)} channels")
            return quantise(x)

        return body

    return staged(site, prepare, 1, 2)


def _half_up(x: Tensor) -> Tensor:
    return np.floor(x + 0.5)


def _scaler(
    signed: bool, range_given: bool, narrow_range: bool, axis: int, rounded: Body
) -> Callable[[Tensor, Tensor, Tensor, int], Tensor]:
    """Quantise about zero, at the largest scale at which both ends of the range fit."""

    def quantise(x: Tensor, low: Tensor, high: Tensor, bits: int) -> Tensor:
        if not 0 < bits < 63 - signed:
            raise ValueError(f"num_bits = {bits} is out of range")
        kept = None if axis == -1 else check_axis(axis, x.ndim)
        others = tuple(each for each in range(x.ndim) if each != kept)
        if not range_given:
            low = x.min(others, keepdims=True, initial=np.inf)
            high = x.max(others, keepdims=True, initial=-np.inf)
        elif not low.shape == high.shape == (() if kept is None else (x.shape[kept],)):
            raise ValueError("input_min and input_max must be scalars, or vectors along the axis")
        elif (low > high).any():
            raise ValueError(f"Invalid range: input_min {low} > input_max {high}")
        else:
            low, high = np.expand_dims(low, others), np.expand_dims(high, others)
        first = x.dtype.type(narrow_range - 2 ** (bits - 1) if signed else 0)
        last = x.dtype.type(2 ** (bits - signed) - 1)
        largest = np.finfo(x.dtype).max
        from_low = np.where(first * low > 0, first / low, largest)
        from_high = np.where(last * high > 0, last / high, largest)
        by_low = from_low < from_high
        scale, inverse = np.minimum(from_low, from_high), np.where(by_low, low / first, high / last)
        if range_given:
            x = np.minimum(x, np.where(by_low, last * inverse, high))
            x = np.maximum(x, np.where(by_low, low, first * inverse))
        return rounded(x * scale) * inverse

    return quantise


_BOUNDED = "input: T, input_min: T, input_max: T"
_WIDE_FLOATS = ("float32", "float64")


@tf_op("QuantizeAndDequantizeV2", f"{_BOUNDED} -> output: T", T=_WIDE_FLOATS, work=_work)
@tf_op("QuantizeAndDequantizeV4", f"{_BOUNDED} -> output: T", T=_WIDE_FLOATS, work=_work)
def quantize_and_dequantize(
    site: Site,
    *,
    signed_input: bool = True,
    num_bits: int = 8,
    range_given: bool = False,
    round_mode: str = "HALF_TO_EVEN",
    narrow_range: bool = False,
    axis: int = -1,
) -> Body:
    one_of("round_mode", round_mode, "HALF_TO_EVEN", "HALF_UP")
    rounded = _half_up if round_mode == "HALF_UP" else np.rint
    quantise = _scaler(signed_input, range_given, narrow_range, axis, rounded)
    return lambda x, low, high: quantise(x, low, high, num_bits)


@tf_op(
    "QuantizeAndDequantizeV3",
    f"{_BOUNDED}, num_bits: int32 -> output: T",
    T=_WIDE_FLOATS,
    work=_work,
)
def quantize_and_dequantize_v3(
    site: Site,
    *,
    signed_input: bool = True,
    range_given: bool = True,
    narrow_range: bool = False,
    axis: int = -1,
) -> Body:
    quantise = _scaler(signed_input, range_given, narrow_range, axis, np.rint)
    return lambda x, low, high, bits: quantise(x, low, high, scalar(bits, "num_bits"))
