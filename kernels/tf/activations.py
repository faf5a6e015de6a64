"""Activation functions and softmax."""

import functools
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.support import FLOATS, IN_PLACE_SIZE, REALS, Tensor, is_small

_ACTIVATION = "features: T -> activations: T"
SELU_SCALE = 1.0507009873554805
SELU_ALPHA = 1.6732632423543772
# NumPy pays for each row that it reduces, so many rows shorter than this go faster as columns.
_SHORT_ROW = 32


def exponential_work(x: Tensor, *others: Tensor) -> float:
    return float(5 * x.size)


@functools.cache
def _number(value: float, dtype: np.dtype[Any]) -> Tensor:
    """A ufunc takes an array of rank 0 faster than a Python number."""
    return np.array(value, dtype)


@tf_op("Relu", _ACTIVATION, T=REALS, fresh=True)
def relu(site: Site) -> Body:
    if is_small(site):
        # NumPy has vector loops only for operands of one shape.
        dtype, shape = site.layouts[0]
        zeros = np.zeros(shape, dtype)
        return lambda x: np.maximum(x, zeros)
    owned = 0 in site.owned

    def rectify(x: Tensor) -> Tensor:
        zero = _number(0, x.dtype)
        if x.size < IN_PLACE_SIZE or x.dtype.kind != "f":
            return np.maximum(x, zero)
        # Between two constants, clip is several times faster than maximum, but slower to call.
        return x.clip(zero, _number(np.inf, x.dtype), x if owned else None)

    return rectify


@tf_op("Relu6", _ACTIVATION, T=REALS, fresh=True)
def relu6(site: Site) -> Body:
    if is_small(site):
        dtype, shape = site.layouts[0]
        zeros, sixes = np.zeros(shape, dtype), np.full(shape, 6, dtype)
        return lambda x: np.minimum(np.maximum(x, zeros), sixes)
    owned = 0 in site.owned

    def clip(x: Tensor) -> Tensor:
        zero, six = _number(0, x.dtype), _number(6, x.dtype)
        if x.size < IN_PLACE_SIZE or x.dtype.kind != "f":
            return np.minimum(np.maximum(x, zero), six)
        return x.clip(zero, six, x if owned else None)

    return clip


@tf_op("LeakyRelu", _ACTIVATION, T=FLOATS, fresh=True)
def leaky_relu(site: Site, *, alpha: float = 0.2) -> Body:
    if 0 < alpha <= 1:
        return widened(lambda x: np.maximum(x, x * alpha))
    return widened(lambda x: np.where(x > 0, x, x * alpha))


@tf_op("Elu", _ACTIVATION, T=FLOATS, fresh=True, work=exponential_work)
def elu(site: Site) -> Body:
    return widened(lambda x: np.maximum(x, np.expm1(np.minimum(x, 0))))


@tf_op("Selu", _ACTIVATION, T=FLOATS, fresh=True, work=exponential_work)
def selu(site: Site) -> Body:
    return widened(
        lambda x: SELU_SCALE * (np.maximum(x, 0) + SELU_ALPHA * np.expm1(np.minimum(x, 0)))
    )


@tf_op("Softplus", _ACTIVATION, T=FLOATS, fresh=True, work=exponential_work)
def softplus(site: Site) -> Body:
    return widened(lambda x: np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))


@tf_op("Softsign", _ACTIVATION, T=FLOATS, fresh=True)
def softsign(site: Site) -> Body:
    return widened(lambda x: x / (np.abs(x) + 1))


def _softmax(x: Tensor, axis: int) -> Tensor:
    result = x - np.maximum.reduce(x, axis, keepdims=True)
    np.exp(result, result)
    result /= np.add.reduce(result, axis, keepdims=True)
    return result


def log_softmax_along(x: Tensor, axis: int) -> Tensor:
    result = x - np.maximum.reduce(x, axis, keepdims=True)
    result -= np.log(np.add.reduce(np.exp(result), axis, keepdims=True))
    return result


def _over_last_axis(normalize: Body) -> Body:
    def run(logits: Tensor) -> Tensor:
        if not logits.ndim:
            raise ValueError("logits must have rank 1 or more")
        if not logits.size:
            return logits.copy()
        if logits.size >= 1024 and logits.shape[-1] <= _SHORT_ROW:
            columns = logits.reshape(-1, logits.shape[-1]).T.copy()
            return normalize(columns, 0).T.copy().reshape(logits.shape)
        return normalize(logits, -1)

    return widened(run)


@tf_op("Softmax", "logits: T -> softmax: T", T=FLOATS, fresh=True, work=exponential_work)
def softmax(site: Site) -> Body:
    return _over_last_axis(_softmax)


@tf_op("LogSoftmax", "logits: T -> logsoftmax: T", T=FLOATS, fresh=True, work=exponential_work)
def log_softmax(site: Site) -> Body:
    return _over_last_axis(log_softmax_along)
