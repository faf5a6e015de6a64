"""The layers that TensorFlow's optimiser fuses: a product, then a bias, then an activation.

Each runs here as the ops that it was made from.
"""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, TfOp, find_op, tf_op
from asyncrt_kernels.tf.elementwise import in_float32
from asyncrt_kernels.tf.support import FLOAT32, FLOATS, DType, Tensor, one_of

_ARGUMENTS = {"BiasAdd": 1, "FusedBatchNorm": 4, "Add": 1}  # how many of `args` each one takes
_ACTIVATIONS = ("Relu", "Relu6", "Elu", "LeakyRelu", "Tanh", "Sigmoid")


def _op(name: str) -> TfOp:
    op = find_op(name)
    assert op is not None
    return op


def _bind(name: str, site: Site, **attributes: Any) -> Body:
    op = _op(name)
    given = {**op.defaults, **attributes}
    body = op.bind(site, **{parameter: given[parameter] for parameter in op.parameters})
    assert callable(body)
    return body


def _activation(name: str, site: Site, dtype: DType, alpha: float) -> Body:
    one_of("a fused activation", name, *_ACTIVATIONS, "GeluApproximate", "GeluExact")
    if name == "GeluExact":
        erf = _bind("Erf", site, T=dtype)
        return lambda x: 0.5 * x * (1 + erf(x * math.sqrt(0.5)))
    if name == "GeluApproximate":
        return lambda x: (
            0.5 * x * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x * x * x)))
        )
    return _bind(name, site, T=dtype, alpha=alpha)


def _layer(
    product: str,
    site: Site,
    T: DType,
    fused_ops: Sequence[str],
    count: int,
    epsilon: float,
    alpha: float,
    **attributes: Any,
) -> Body:
    """`count` is the number of operands after the product's two."""
    head = tuple(name for name in fused_ops if name in _ARGUMENTS)
    rest = fused_ops[len(head) :]
    if head not in (("BiasAdd",), ("BiasAdd", "Add"), ("FusedBatchNorm",)) or len(rest) > 1:
        raise ValueError(f"fused_ops = {list(fused_ops)} is not supported")
    if count != sum(map(_ARGUMENTS.__getitem__, head)):
        raise ValueError(f"fused_ops = {list(fused_ops)} cannot take {count} arguments")
    dtype = FLOAT32 if T.size == 2 else T  # It is all computed in float32, and rounded once.
    constants = {p: value for p, value in site.constants.items() if p < 2 and dtype is T}
    bare = site._replace(constants={}, owned=frozenset(), layouts=())
    multiply = _bind(product, bare._replace(constants=constants), T=dtype, **attributes)
    owner = bare._replace(owned=frozenset({0}))
    activations = [_activation(name, owner, dtype, alpha) for name in rest]
    trailing = (1, 1) if attributes.get("data_format") == "NCHW" else ()

    def per_channel(vector: Tensor, y: Tensor) -> Tensor:
        channels = y.shape[-1 - len(trailing)]
        if vector.shape[-1:] != (channels,) or vector.size != channels:
            raise ValueError(f"an argument of shape {list(vector.shape)} lacks {channels} channels")
        return vector.reshape(channels, *trailing)

    def layer(x: Tensor, weights: Tensor, *arguments: Tensor) -> Tensor:
        y = multiply(x, weights)
        if "FusedBatchNorm" in head:
            scale, offset, mean, variance = (per_channel(each, y) for each in arguments)
            y -= mean
            y *= scale / np.sqrt(variance + epsilon)
            y += offset
        else:
            y += per_channel(arguments[0], y)
            if "Add" in head:
                y += arguments[1]
        return activations[0](y) if activations else y

    return in_float32(layer, T)


def _fused_op(name: str, product: str, signature: str, **options: Any) -> Body:
    op = _op(product)
    work = op.work
    assert work is not None
    return tf_op(
        name,
        signature,
        T=FLOATS,
        fresh=True,
        work=lambda x, weights, *_: work(x, weights),
        calls_blas=op.calls_blas,
        **options,
    )


@_fused_op("_FusedMatMul", "MatMul", "a: T, b: T, args: num_args*T -> product: T")
def fused_mat_mul(
    site: Site,
    *,
    T: DType,
    num_args: int,
    transpose_a: bool = False,
    transpose_b: bool = False,
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Body:
    attributes = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    return _layer("MatMul", site, T, fused_ops, num_args, epsilon, leakyrelu_alpha, **attributes)


@_fused_op(
    "_FusedConv2D",
    "Conv2D",
    "input: T, filter: T, args: *TArgs, host_args: num_host_args*float32 -> output: T",
    hints="use_cudnn_on_gpu",
)
def fused_conv_2d(
    site: Site,
    *,
    T: DType,
    TArgs: tuple[DType, ...],
    num_args: int,
    strides: tuple[int, ...],
    padding: str,
    num_host_args: int = 0,
    explicit_paddings: tuple[int, ...] = (),
    data_format: str = "NHWC",
    filter_format: str = "HWIO",
    dilations: tuple[int, ...] = (1, 1, 1, 1),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Body:
    one_of("filter_format", filter_format, "HWIO")
    one_of("num_host_args", num_host_args, 0)
    if (T,) * num_args != TArgs:
        raise ValueError(f"TArgs must be {T.name} for each of num_args")
    return _layer(
        "Conv2D",
        site,
        T,
        fused_ops,
        num_args,
        epsilon,
        leakyrelu_alpha,
        strides=strides,
        padding=padding,
        explicit_paddings=explicit_paddings,
        data_format=data_format,
        dilations=dilations,
    )


@_fused_op(
    "_FusedDepthwiseConv2dNative",
    "DepthwiseConv2dNative",
    "input: T, filter: T, args: num_args*T -> output: T",
)
def fused_depthwise_conv_2d(
    site: Site,
    *,
    T: DType,
    num_args: int,
    strides: tuple[int, ...],
    padding: str,
    data_format: str = "NHWC",
    dilations: tuple[int, ...] = (1, 1, 1, 1),
    fused_ops: tuple[str, ...] = (),
    epsilon: float = 1e-4,
    leakyrelu_alpha: float = 0.2,
) -> Body:
    return _layer(
        "DepthwiseConv2dNative",
        site,
        T,
        fused_ops,
        num_args,
        epsilon,
        leakyrelu_alpha,
        strides=strides,
        padding=padding,
        data_format=data_format,
        dilations=dilations,
    )
