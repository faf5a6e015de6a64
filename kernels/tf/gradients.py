"""Gradients and losses, as exported training steps use them."""

import itertools

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.activations import exponential_work, log_softmax_along
from asyncrt_kernels.tf.normalization import channel_axis
from asyncrt_kernels.tf.precision import widened
from asyncrt_kernels.tf.slicing import Masks
from asyncrt_kernels.tf.support import (
    FLOATS,
    INDICES,
    INEXACT,
    NUMBERS,
    REALS,
    Tensor,
    check_indices,
    element_count,
    vector,
    zeros,
)


def _paired(formula: Body) -> Body:
    def apply(a: Tensor, b: Tensor) -> Tensor:
        if a.shape != b.shape:
            raise ValueError(f"the operands' shapes differ: {list(a.shape)} and {list(b.shape)}")
        return formula(a, b)

    return widened(apply)


def _declare(name: str, signature: str, types: frozenset[str], formula: Body) -> None:
    @tf_op(name, signature, T=types, fresh=True, work=exponential_work)
    def gradient(site: Site) -> Body:
        return _paired(formula)


def _masked(formula: Body) -> Body:
    """A gradient of zero stays zero, even where the derivative is infinite."""
    return lambda y, dy: np.where(dy == 0, dy.dtype.type(0), formula(y, dy))


_FROM_RESULT = "y: T, dy: T -> z: T"
_declare("SigmoidGrad", _FROM_RESULT, INEXACT, lambda y, dy: dy * y * (1 - y))
_declare("TanhGrad", _FROM_RESULT, INEXACT, lambda y, dy: dy * (1 - y * y))
_declare("SqrtGrad", _FROM_RESULT, INEXACT, _masked(lambda y, dy: 0.5 * dy / np.conj(y)))
_declare("RsqrtGrad", _FROM_RESULT, INEXACT, _masked(lambda y, dy: -0.5 * dy * np.conj(y * y * y)))
_declare("ReciprocalGrad", _FROM_RESULT, INEXACT, _masked(lambda y, dy: -dy * np.conj(y * y)))

_FROM_FEATURES = "gradients: T, features: T -> backprops: T"
_declare("ReluGrad", _FROM_FEATURES, REALS, lambda dy, x: dy * (x > 0))
_declare("Relu6Grad", _FROM_FEATURES, REALS, lambda dy, x: dy * ((x > 0) & (x < 6)))
_declare("SoftplusGrad", _FROM_FEATURES, FLOATS, lambda dy, x: dy / (1 + np.exp(-x)))
_declare("SoftsignGrad", _FROM_FEATURES, FLOATS, lambda dy, x: dy / (1 + np.abs(x)) ** 2)
_declare(
    "EluGrad",
    "gradients: T, outputs: T -> backprops: T",
    FLOATS,
    lambda dy, y: np.where(y < 0, (y + 1) * dy, dy),
)


@tf_op("LeakyReluGrad", _FROM_FEATURES, T=FLOATS, fresh=True, work=exponential_work)
def leaky_relu_grad(site: Site, *, alpha: float = 0.2) -> Body:
    return _paired(lambda dy, x: np.where(x > 0, dy, dy * alpha))


@tf_op("BiasAddGrad", "out_backprop: T -> output: T", T=NUMBERS, fresh=True)
def bias_add_grad(site: Site, *, data_format: str = "NHWC") -> Body:
    axis = channel_axis(data_format)

    def total(gradient: Tensor) -> Tensor:
        if gradient.ndim < 2:
            raise ValueError(f"out_backprop must have rank 2 or more, not {gradient.ndim}")
        others = (0, *range(2, gradient.ndim)) if axis == 1 else tuple(range(gradient.ndim - 1))
        return np.add.reduce(gradient, others, gradient.dtype)

    return widened(total)


@tf_op("BroadcastGradientArgs", "s0: T, s1: T -> r0: T, r1: T", T=INDICES, shaped_by="s0 s1")
def broadcast_gradient_args(site: Site) -> Body:
    def reductions(s0: Tensor, s1: Tensor) -> Tensor:
        shapes = vector(s0, "s0"), vector(s1, "s1")
        sizes = list(itertools.zip_longest(*map(reversed, shapes), fillvalue=1))[::-1]
        if any(a != b and 1 not in (a, b) for a, b in sizes):
            raise ValueError(f"Incompatible shapes: {shapes[0]} vs. {shapes[1]}")
        if shapes[0] == shapes[1]:
            sizes = []
        return [
            np.array([axis for axis, pair in enumerate(sizes) if pair[side] == 1], s0.dtype)
            for side in (0, 1)
        ]

    return reductions


def _log_probabilities(logits: Tensor) -> Tensor:
    if logits.ndim != 2:
        raise ValueError(f"logits must be a matrix, but have shape {list(logits.shape)}")
    return log_softmax_along(logits, -1) if logits.size else logits.copy()


@tf_op(
    "SoftmaxCrossEntropyWithLogits",
    "features: T, labels: T -> loss: T, backprop: T",
    T=FLOATS,
    fresh=True,
    work=exponential_work,
)
def softmax_cross_entropy(site: Site) -> Body:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        if logits.shape != labels.shape:
            logits, labels = np.broadcast_arrays(logits, labels)
        logarithms = _log_probabilities(logits)
        return -(labels * logarithms).sum(-1), np.exp(logarithms) - labels

    return widened(loss)


@tf_op(
    "SparseSoftmaxCrossEntropyWithLogits",
    "features: T, labels: Tlabels -> loss: T, backprop: T",
    T=FLOATS,
    Tlabels=INDICES,
    fresh=True,
    work=exponential_work,
)
def sparse_softmax_cross_entropy(site: Site) -> Body:
    def loss(logits: Tensor, labels: Tensor) -> Tensor:
        logarithms = _log_probabilities(logits)
        if labels.shape != logits.shape[:1] or not logits.shape[1]:
            raise ValueError(f"labels {list(labels.shape)} do not fit logits {list(logits.shape)}")
        check_indices(labels, logits.shape[1], "labels")
        correct = np.arange(len(labels)), labels
        backprop = np.exp(logarithms)
        backprop[correct] -= 1
        return -logarithms[correct], backprop

    return widened(loss)


@tf_op(
    "StridedSliceGrad",
    "shape: Index, begin: Index, end: Index, strides: Index, dy: T -> output: T",
    Index=INDICES,
    fresh=True,
    work=lambda shape, *_: element_count(shape),
    shaped_by="shape",
)
def strided_slice_grad(
    site: Site,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Body:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def spread(shape: Tensor, begin: Tensor, end: Tensor, strides: Tensor, dy: Tensor) -> Tensor:
        result = zeros(vector(shape, "shape"), dy.dtype)
        part = result[masks.index(begin, end, strides)]
        if part.shape != dy.shape:
            raise ValueError(f"dy has shape {list(dy.shape)}, but the slice {list(part.shape)}")
        part[...] = dy
        return result

    return spread
