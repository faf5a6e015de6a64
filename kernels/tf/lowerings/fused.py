"""The layers that TensorFlow's optimiser fuses, as the lowerings of the ops that they came from."""

import math
from typing import Any

from asyncrt.native.graph import Tensor, apply
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import find_lowering, lowering
from asyncrt_kernels.tf.windows import Shape


def _lowered(name: str, call: Call, *operands: Tensor, **attributes: Any) -> Tensor:
    found = find_lowering(name)
    assert found is not None
    wanted = {key: attributes[key] for key in found.parameters if key in attributes}
    result: Tensor = found.lower(call, *operands, **wanted)
    return result


def _finish(
    call: Call,
    y: Tensor,
    arguments: tuple[Tensor, ...],
    fused_ops: tuple[str, ...],
    epsilon: float,
    alpha: float,
    data_format: str = "NHWC",
) -> Tensor:
    def per_channel(vector: Tensor) -> Tensor:
        return vector.reshape((vector.size, 1, 1) if data_format == "NCHW" else (vector.size,))

    for name in fused_ops:
        if name == "BiasAdd":
            y = y + per_channel(arguments[0])
        elif name == "Add":
            y = y + arguments[1]
        elif name == "FusedBatchNorm":
            scale, offset, mean, variance = map(per_channel, arguments)
            y = (y - mean) * (scale / apply("sqrt", variance + epsilon)) + offset
        elif name == "GeluExact":
            y = y * 0.5 * apply("erfc", y * -math.sqrt(0.5))
        elif name == "GeluApproximate":
            inner = (y + y * y * y * 0.044715) * math.sqrt(2 / math.pi)
            y = y * 0.5 * (apply("tanh", inner) + 1)
        else:
            y = _lowered(name, call, y, alpha=alpha)
    return y


@lowering("_FusedMatMul")
def fused_mat_mul(
    call: Call,
    a: Tensor,
    b: Tensor,
    *arguments: Tensor,
    transpose_a: bool,
    transpose_b: bool,
    fused_ops: tuple[str, ...],
    epsilon: float,
    leakyrelu_alpha: float,
) -> Tensor:
    y = _lowered("MatMul", call, a, b, transpose_a=transpose_a, transpose_b=transpose_b)
    return _finish(call, y, arguments, fused_ops, epsilon, leakyrelu_alpha)


def _declare_convolution(name: str) -> None:
    @lowering(f"_Fused{name}")
    def lower(
        call: Call,
        x: Tensor,
        weights: Tensor,
        *arguments: Tensor,
        strides: Shape,
        padding: str,
        data_format: str,
        dilations: Shape,
        fused_ops: tuple[str, ...],
        epsilon: float,
        leakyrelu_alpha: float,
        explicit_paddings: Shape = (),
    ) -> Tensor:
        window = {"strides": strides, "dilations": dilations, "data_format": data_format}
        margins = {"padding": padding, "explicit_paddings": explicit_paddings}
        y = _lowered(name, call, x, weights, **window, **margins)
        return _finish(call, y, arguments, fused_ops, epsilon, leakyrelu_alpha, data_format)


_declare_convolution("Conv2D")
_declare_convolution("DepthwiseConv2dNative")
