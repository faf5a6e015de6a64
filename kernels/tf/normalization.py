"""Ops that shift and scale each channel: BiasAdd and the normalisations."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.elementwise import paired
from asyncrt_kernels.tf.precision import widen, widened
from asyncrt_kernels.tf.support import (
    FLOATS,
    IN_PLACE_SIZE,
    NUMBERS,
    Tensor,
    is_small,
    one_of,
    staged,
)

_FEW_CHANNELS = 64


def _per_channel(ufunc: np.ufunc, x: Tensor, values: Tensor, axis: int, reuse: bool) -> Tensor:
    """Apply `ufunc` to `x` and a value for each channel. `axis` is 1 or -1."""
    if axis == 1:
        values = values.reshape(values.shape + (1,) * (x.ndim - 2))
    if x.size < IN_PLACE_SIZE:
        return ufunc(x, values)
    if axis == -1 and x.ndim > 3 and 1 < len(values) < _FEW_CHANNELS and x.flags.c_contiguous:
        # NumPy's inner loop would cover one pixel. Make it cover a row of them.
        rows = x.reshape(-1, x.shape[-2] * len(values))
        repeated = values[None].repeat(x.shape[-2], 0).ravel()
        return ufunc(rows, repeated, out=rows if reuse else None).reshape(x.shape)
    return ufunc(x, values, out=x if reuse else None)


def channel_axis(data_format: str) -> int:
    one_of("data_format", data_format, "NHWC", "NCHW")
    return -1 if data_format == "NHWC" else 1


@tf_op("BiasAdd", "value: T, bias: T -> output: T", T=NUMBERS, fresh=True)
def bias_add(site: Site, *, data_format: str = "NHWC") -> Body:
    axis = channel_axis(data_format)
    owned = 0 in site.owned

    def add(value: Tensor, bias: Tensor) -> Tensor:
        if value.ndim < 2 or bias.shape != (value.shape[axis],):
            raise ValueError(
                "there must be one bias for each channel of a tensor of rank 2 or more, "
                f"but the shapes are {list(bias.shape)} and {list(value.shape)}"
            )
        return _per_channel(np.add, value, bias, axis, owned)

    return paired(site, np.add) if axis == -1 and is_small(site) else add


def _check_channels(x: Tensor, axis: int, *vectors: Tensor) -> None:
    if x.ndim not in (4, 5):
        raise ValueError(f"x must have rank 4 or 5, but has shape {list(x.shape)}")
    for values in vectors:
        if values.shape != (x.shape[axis],):
            raise ValueError(
                f"scale, offset, mean and variance must have shape [{x.shape[axis]}], "
                f"not {list(values.shape)}"
            )


def _inference(site: Site, axis: int, epsilon: float, spares: int) -> Body:
    owned = 0 in site.owned

    def prepare(scale: Tensor, offset: Tensor, mean: Tensor, variance: Tensor) -> Body:
        if not scale.shape == offset.shape == mean.shape == variance.shape:
            raise ValueError("scale, offset, mean and variance must have the same shape")
        factor = widen(scale) / np.sqrt(widen(variance) + epsilon)
        centre, shift = widen(mean), widen(offset)
        statistics = (mean, variance, mean, variance, *[np.zeros((), mean.dtype)] * spares)

        def normalize(x: Tensor, *_: Tensor) -> Tensor:
            _check_channels(x, axis, factor)
            centred = _per_channel(np.subtract, widen(x), centre, axis, owned)
            scaled = _per_channel(np.multiply, centred, factor, axis, reuse=True)
            y = _per_channel(np.add, scaled, shift, axis, reuse=True)
            return (y.astype(x.dtype, copy=False), *statistics)

        return normalize

    return staged(site, prepare, 1, 2, 3, 4)


def _training(axis: int, epsilon: float, weight: float, spares: int) -> Body:
    def normalize(
        x: Tensor, scale: Tensor, offset: Tensor, old_mean: Tensor, old_variance: Tensor
    ) -> Tensor:
        _check_channels(x, axis, scale, offset, *(() if weight == 1 else (old_mean, old_variance)))
        others = tuple(other for other in range(x.ndim) if other != axis % x.ndim)
        count = x.size // (len(scale) or 1)
        mean = (x.sum(others, np.float64) / count).astype(np.float32)
        centred = _per_channel(np.subtract, widen(x), mean, axis, reuse=False)
        variance = (np.square(centred).sum(others, np.float64) / count).astype(np.float32)
        factor = widen(scale) / np.sqrt(variance + epsilon)
        scaled = _per_channel(np.multiply, centred, factor, axis, reuse=True)
        y = _per_channel(np.add, scaled, widen(offset), axis, reuse=True)

        new_mean, new_variance = mean, variance * (count / max(count - 1, 1))
        if weight != 1:
            new_mean = (1 - weight) * widen(old_mean) + weight * new_mean
            new_variance = (1 - weight) * widen(old_variance) + weight * new_variance
        statistics = (new_mean, new_variance, mean, variance, *[np.zeros(())] * spares)
        return (y.astype(x.dtype, copy=False), *(s.astype(scale.dtype) for s in statistics))

    return normalize


def _declare_batch_norm(name: str, statistic: str, spares: int, *formats: str) -> None:
    inputs = ["scale", "offset", "mean", "variance"]
    outputs = ["batch_mean", "batch_variance"] + [
        f"reserve_space_{n + 1}" for n in range(2 + spares)
    ]
    operands, results = (", ".join(f"{n}: {statistic}" for n in side) for side in (inputs, outputs))

    @tf_op(name, f"x: T, {operands} -> y: T, {results}", T=FLOATS - {"float64"})
    def fused_batch_norm(
        site: Site,
        *,
        epsilon: float = 0.0001,
        exponential_avg_factor: float = 1.0,
        data_format: str = "NHWC",
        is_training: bool = True,
    ) -> Body:
        one_of("data_format", data_format, *formats)
        axis = -1 if data_format.endswith("C") else 1
        if is_training:
            return _training(axis, epsilon, exponential_avg_factor, spares)
        return _inference(site, axis, epsilon, spares)


_declare_batch_norm("FusedBatchNorm", "T", 0, "NHWC", "NCHW")
_declare_batch_norm("FusedBatchNormV2", "U", 0, "NHWC", "NCHW")
_declare_batch_norm("FusedBatchNormV3", "U", 1, "NHWC", "NCHW", "NDHWC", "NCDHW")


@tf_op("LRN", "input: T -> output: T", T=FLOATS, fresh=True, work=lambda x: 20 * x.size)
def local_response_normalization(
    site: Site, *, depth_radius: int = 5, bias: float = 1.0, alpha: float = 1.0, beta: float = 0.5
) -> Body:
    if depth_radius < 0:
        raise ValueError(f"depth_radius must be 0 or more, not {depth_radius}")

    def normalize(x: Tensor) -> Tensor:
        if x.ndim != 4:
            raise ValueError(f"the input must have rank 4, but has shape {list(x.shape)}")
        squares = np.square(x)
        sums = squares.copy()
        for distance in range(1, min(depth_radius + 1, x.shape[-1])):
            sums[..., distance:] += squares[..., :-distance]
            sums[..., :-distance] += squares[..., distance:]
        return x * (bias + alpha * sums) ** -beta

    return widened(normalize)
