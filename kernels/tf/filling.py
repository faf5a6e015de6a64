"""Ops that make a tensor from a shape and a few values."""

import math

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.shapes import with_new_axis
from asyncrt_kernels.tf.support import (
    FLOATS,
    INDICES,
    NUMBERS,
    DType,
    Tensor,
    element_count,
    scalar,
    vector,
    zeros,
)
from asyncrt_kernels.tf.variants import zero_variant


@tf_op(
    "Fill",
    "dims: index_type, value: T -> output: T",
    index_type=INDICES,
    fresh=True,
    work=lambda dims, _: element_count(dims),
    shaped_by="dims",
)
def fill(site: Site) -> Body:
    def body(dims: Tensor, value: Tensor) -> Tensor:
        result = np.empty(vector(dims, "dims") if dims.ndim else dims.item(), value.dtype)
        if value.shape not in ((), (1,)):
            raise ValueError(f"value must be a scalar, but has shape {list(value.shape)}")
        result[...] = value
        return result

    return body


@tf_op(
    "ZerosLike",
    "x: T -> y: T",
    T=NUMBERS | {"bool", "string", "variant"},
    fresh=True,
    shapes_only=True,
)
def zeros_like(site: Site, *, T: DType) -> Body:
    if T.name == "variant":
        return zero_variant  # It refuses a mere shape, so it is never folded.
    return lambda x: zeros(x.shape, x.dtype)


@tf_op("OnesLike", "x: T -> y: T", T=NUMBERS | {"bool"}, fresh=True, shapes_only=True)
def ones_like(site: Site) -> Body:
    return lambda x: np.ones(x.shape, x.dtype)


def _range_length(start: Tensor, limit: Tensor, delta: Tensor) -> int:
    if start.ndim > 1 or limit.ndim > 1 or delta.ndim > 1:
        raise ValueError("start, limit and delta must be scalars")
    first, last, step = start.item(), limit.item(), delta.item()
    if not step or (first > last if step > 0 else first < last):
        raise ValueError(f"steps of {step} do not lead from {first} to {last}")
    if isinstance(step, int):
        return int(-((first - last) // step))
    length: float = abs((limit - start) / delta).item()  # rounded to the dtype, as in TensorFlow
    if not math.isfinite(length):
        raise ValueError(f"there is no end to steps of {step} from {first} to {last}")
    return math.ceil(length)


def _range_work(start: Tensor, limit: Tensor, delta: Tensor) -> float:
    try:
        steps = abs((limit.item() - start.item()) / delta.item())
    except (ValueError, ZeroDivisionError):
        return 0
    return float(min(1 << 62, steps))


@tf_op(
    "Range",
    "start: Tidx, limit: Tidx, delta: Tidx -> output: Tidx",
    Tidx=FLOATS | INDICES,
    fresh=True,
    work=_range_work,
    shaped_by="start limit delta",
)
def range_(site: Site) -> Body:
    def body(start: Tensor, limit: Tensor, delta: Tensor) -> Tensor:
        steps = np.arange(_range_length(start, limit, delta)).astype(start.dtype)
        return start + steps * delta

    return body


@tf_op(
    "OneHot",
    "indices: TI, depth: int32, on_value: T, off_value: T -> output: T",
    TI=INDICES | {"uint8", "int8"},
    fresh=True,
    work=lambda indices, depth, _on, _off: 2 * indices.size * element_count(depth),
    shaped_by="depth",
)
def one_hot(site: Site, *, axis: int = -1) -> Body:
    if axis < -1:
        raise ValueError(f"axis must be -1 or more, not {axis}")
    index = with_new_axis(axis)

    def body(indices: Tensor, depth: Tensor, on: Tensor, off: Tensor) -> Tensor:
        classes = scalar(depth, "depth")
        if classes < 0 or on.ndim or off.ndim:
            raise ValueError(
                "depth must not be negative, and on_value and off_value must be scalars"
            )
        after = 0 if axis == -1 else indices.ndim - axis
        return np.where(
            indices[index] == np.arange(classes).reshape(classes, *[1] * after), on, off
        )

    return body
