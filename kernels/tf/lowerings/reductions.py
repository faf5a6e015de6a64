"""Reductions, and the ops that are built on them: softmax, normalisation and searches."""

import math
from collections.abc import Collection

import numpy as np

from asyncrt.native.graph import (
    FLOAT32,
    INT32,
    INT64,
    Array,
    Tensor,
    apply,
    constant,
    identity,
    pad,
    reduce,
    scan,
    take,
    top_indices,
    where,
)
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import NATIVE_DTYPES, lowering

_MOST_RANKED = 1024  # Beyond this many, sorting on NumPy is quicker.


def _declare_reduction(name: str, function: str) -> None:
    @lowering(name)
    def lower(call: Call, x: Tensor, axes: Array) -> Tensor:
        return reduce(function, x, axes.ravel().tolist() if x.ndim else []).reshape(call.shape)


def _declare_scan(name: str, function: str, dtypes: Collection[str]) -> None:
    @lowering(name, known="axis", T=dtypes)
    def lower(call: Call, x: Tensor, along: Array, *, exclusive: bool, reverse: bool) -> Tensor:
        if x.dtype.name not in dtypes:
            call.refuse(f"it works on {x.dtype}")
        axis, direction = along.item() % x.ndim, slice(None, None, -1 if reverse else 1)
        x = x.along(axis, direction)
        if exclusive:
            margins = [(int(other == axis), 0) for other in range(x.ndim)]
            x = pad(x.along(axis, slice(-1)), margins, identity(function, x.dtype))
        return scan(function, x, axis).along(axis, direction)


def _declare_arg_extreme(name: str, function: str) -> None:
    @lowering(name)
    def lower(call: Call, x: Tensor, dimension: Array) -> Tensor:
        axis = dimension.item() % x.ndim
        if x.dtype == FLOAT32:
            x = where(apply("equal", x, x), x, identity(function, x.dtype))
        elif x.dtype.kind == "b":
            x = x.astype(INT32)
        is_best = apply("equal", x, reduce(function, x, [axis], keep_axes=True))
        size = x.shape[axis]
        places = np.arange(size, dtype=INT32).reshape(size, *[1] * (x.ndim - axis - 1))
        return reduce("minimum", where(is_best, places, size), [axis]).astype(call.dtype)


_declare_reduction("Sum", "add")
_declare_reduction("Prod", "multiply")
_declare_reduction("Max", "maximum")
_declare_reduction("Min", "minimum")
_declare_reduction("All", "and")
_declare_reduction("Any", "or")
_declare_scan("Cumsum", "add", NATIVE_DTYPES)
# A scan regroups its terms. Floats could then overflow before they meet an earlier zero.
_declare_scan("Cumprod", "multiply", NATIVE_DTYPES - {"float32"})
_declare_arg_extreme("ArgMax", "maximum")
_declare_arg_extreme("ArgMin", "minimum")


def _mean(x: Tensor, axes: Collection[int]) -> Tensor:
    return reduce("add", x, axes, keep_axes=True) / math.prod(x.shape[axis] for axis in axes)


@lowering("Mean")
def mean(call: Call, x: Tensor, axes: Array) -> Tensor:
    wide = {"f": FLOAT32, "i": INT64, "u": np.dtype(np.uint64)}[x.dtype.kind]
    return _mean(x.astype(wide), axes.ravel().tolist()).astype(x.dtype).reshape(call.shape)


@lowering("L2Loss")
def l2_loss(call: Call, x: Tensor) -> Tensor:
    return reduce("add", x * x, range(x.ndim)) / 2


def _below_maximum(logits: Tensor) -> Tensor:
    return logits - reduce("maximum", logits, [-1], keep_axes=True)


@lowering("Softmax")
def softmax(call: Call, logits: Tensor) -> Tensor:
    powers = apply("exp", _below_maximum(logits))
    return powers * (1 / reduce("add", powers, [-1], keep_axes=True))


@lowering("LogSoftmax")
def log_softmax(call: Call, logits: Tensor) -> Tensor:
    shifted = _below_maximum(logits)
    return shifted - apply("log", reduce("add", apply("exp", shifted), [-1], keep_axes=True))


@lowering("TopKV2", T=NATIVE_DTYPES - {"int64", "uint64"})
def top_k(call: Call, x: Tensor, count: Array) -> tuple[Tensor, Tensor]:
    if count > _MOST_RANKED:
        call.refuse(f"k is above {_MOST_RANKED}")
    places = top_indices(x, count.item())
    return take(x, places, x.ndim - 1, x.ndim - 1), places.astype(call.results[1].dtype)


@lowering("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
def batch_norm(
    call: Call,
    x: Tensor,
    scale: Tensor,
    offset: Tensor,
    mean: Tensor,
    variance: Tensor,
    *,
    epsilon: float,
    exponential_avg_factor: float,
    data_format: str,
    is_training: bool,
) -> list[Tensor]:
    axis = x.ndim - 1 if data_format.endswith("C") else 1
    per_channel = (..., *[None] * (x.ndim - axis - 1))
    spares = [constant(spare) for spare in call.results[5:]]
    if not is_training:
        factor = scale / apply("sqrt", variance + epsilon)
        y = (x - mean[per_channel]) * factor[per_channel] + offset[per_channel]
        return [y, mean, variance, mean, variance, *spares]
    others = [other for other in range(x.ndim) if other != axis]
    own_mean = _mean(x, others).reshape(scale.shape)
    centred = x - own_mean[per_channel]
    own_variance = _mean(centred * centred, others).reshape(scale.shape)
    factor = scale / apply("sqrt", own_variance + epsilon)
    count, weight = x.size // scale.size, exponential_avg_factor
    moving = [own_mean, own_variance * (count / max(count - 1, 1))]
    if weight != 1:
        moving = [
            mean * (1 - weight) + moving[0] * weight,
            variance * (1 - weight) + moving[1] * weight,
        ]
    y = centred * factor[per_channel] + offset[per_channel]
    return [y, *moving, own_mean, own_variance, *spares]
