"""Elementwise arithmetic."""

import functools

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.elementwise import (
    BINARY,
    UNARY,
    as_strings,
    binary,
    declare_ufunc,
    in_float32,
    paired,
    unary,
)
from asyncrt_kernels.tf.support import (
    COMPLEX,
    FLOATS,
    INEXACT,
    INTEGERS,
    NUMBERS,
    REALS,
    SIGNED,
    DType,
    Tensor,
)

declare_ufunc("AddV2", BINARY, np.add, NUMBERS)
declare_ufunc("Sub", BINARY, np.subtract, NUMBERS)
declare_ufunc("Mul", BINARY, np.multiply, NUMBERS)
declare_ufunc("Maximum", BINARY, np.maximum, REALS)
declare_ufunc("Minimum", BINARY, np.minimum, REALS)
declare_ufunc("Neg", UNARY, np.negative, INEXACT | SIGNED)
declare_ufunc("Abs", UNARY, np.absolute, FLOATS | SIGNED)
declare_ufunc("Sign", UNARY, np.sign, INEXACT | SIGNED)
declare_ufunc("Square", UNARY, np.square, NUMBERS)
declare_ufunc("Reciprocal", UNARY, np.reciprocal, INEXACT)
declare_ufunc("Inv", UNARY, np.reciprocal, INEXACT)
declare_ufunc("Floor", UNARY, np.floor, FLOATS)
declare_ufunc("Ceil", UNARY, np.ceil, FLOATS)
declare_ufunc("Rint", UNARY, np.rint, FLOATS)


@tf_op("Add", BINARY, T=NUMBERS | {"string"}, fresh=True)
def add(site: Site, *, T: DType) -> Body:
    return (lambda x, y: as_strings(x + y)) if T.name == "string" else binary(site, np.add)


@tf_op("AddN", "inputs: N*T -> sum: T", T=NUMBERS | {"variant"}, fresh=True)
def add_n(site: Site, *, T: DType) -> Body:
    add: Body = np.add
    if T.name == "variant":
        from asyncrt_kernels.tf.variants import add_variants as add

    def body(first: Tensor, *others: Tensor) -> Tensor:
        if any(other.shape != first.shape for other in others):
            shapes = ", ".join(str(list(tensor.shape)) for tensor in (first, *others))
            raise ValueError(f"inputs must all have the same shape, not {shapes}")
        return functools.reduce(add, others, first) if others else first.copy()

    return body


@tf_op("Round", UNARY, T=FLOATS | SIGNED, fresh=True)
def round_(site: Site, *, T: DType) -> Body:
    return unary(site, np.rint if T.name in FLOATS else np.positive)


@tf_op("SquaredDifference", BINARY, T=INEXACT | SIGNED, fresh=True)
def squared_difference(site: Site, *, T: DType) -> Body:
    subtract = binary(site, np.subtract)

    def body(x: Tensor, y: Tensor) -> Tensor:
        difference = subtract(x, y)
        difference *= difference
        return difference

    if T.name in COMPLEX:
        return lambda x, y: (difference := x - y) * difference.conj()
    return body


def _refusing_zero(site: Site, divide: Body) -> Body:
    if 1 in site.constants and site.constants[1].all():
        return divide

    def body(x: Tensor, y: Tensor) -> Tensor:
        if np.count_nonzero(y) < y.size and x.size:
            raise ValueError("Integer division by zero")
        return divide(x, y)

    return body


def divide_toward_zero(x: Tensor, y: Tensor) -> Tensor:
    return (x - np.fmod(x, y)) // y


@tf_op("Div", BINARY, T=NUMBERS, fresh=True)
@tf_op("RealDiv", BINARY, T=NUMBERS, fresh=True)
def divide(site: Site, *, T: DType) -> Body:
    if T.name in INTEGERS:
        return _refusing_zero(site, divide_toward_zero)
    return binary(site, np.divide)


@tf_op("TruncateDiv", BINARY, T=REALS, fresh=True)
def truncate_divide(site: Site, *, T: DType) -> Body:
    if T.name in INTEGERS:
        return _refusing_zero(site, divide_toward_zero)
    return lambda x, y: np.trunc(x / y)


@tf_op("FloorDiv", BINARY, T=REALS, fresh=True)
def floor_divide(site: Site, *, T: DType) -> Body:
    if T.name in INTEGERS:
        return _refusing_zero(site, paired(site, np.floor_divide))
    return lambda x, y: np.floor(x / y)  # 1 // 0.1 is 10 here, and 9 to NumPy.


@tf_op("FloorMod", BINARY, T=REALS, fresh=True)
def floor_mod(site: Site, *, T: DType) -> Body:
    if T.name in INTEGERS:
        return _refusing_zero(site, paired(site, np.remainder))
    return in_float32(np.remainder, T)


@tf_op("Mod", BINARY, T=REALS, fresh=True)
@tf_op("TruncateMod", BINARY, T=REALS, fresh=True)
def truncate_mod(site: Site, *, T: DType) -> Body:
    return _refusing_zero(site, np.fmod) if T.name in INTEGERS else np.fmod


def _declare_zero_where(name: str, position: int, combine: Body) -> None:
    """Declare an op that gives 0 wherever one operand is 0, whatever `combine` makes of it.

    TensorFlow's kernels take a denormal for 0. It matters most here, where 1 / denormal overflows.
    """

    @tf_op(name, BINARY, T=INEXACT, fresh=True)
    def bind(site: Site, *, T: DType) -> Body:
        zero = np.zeros((), T.numpy)
        # A denormal float16 becomes a normal float32, in which TensorFlow computes.
        tiny = np.finfo(np.float64 if T.name in ("float64", "complex128") else np.float32).tiny
        return lambda *operands: np.where(abs(operands[position]) < tiny, zero, combine(*operands))


_declare_zero_where("DivNoNan", 1, np.divide)
_declare_zero_where("MulNoNan", 1, np.multiply)
_declare_zero_where("Xdivy", 0, np.divide)
_declare_zero_where("Xlogy", 0, lambda x, y: x * np.log(y))
_declare_zero_where("Xlog1py", 0, lambda x, y: x * np.log1p(y))


@tf_op("Pow", BINARY, T=INEXACT | SIGNED, fresh=True, work=lambda x, y: 10 * (x.size + y.size))
def power(site: Site, *, T: DType) -> Body:
    exponent = site.constants.get(1)
    # NumPy's `power` is tens of times slower than multiplying, above all for a negative base.
    if exponent is not None and not exponent.ndim and exponent == 2:
        return lambda x, _: x * x
    if exponent is not None and not exponent.ndim and exponent == 3:
        return in_float32(lambda x, _: x * x * x, T)
    return np.power


@tf_op(
    "ClipByValue", "t: T, clip_value_min: T, clip_value_max: T -> output: T", T=REALS, fresh=True
)
def clip_by_value(site: Site) -> Body:
    minimum = np.minimum if 0 not in site.owned else binary(site, np.minimum)

    def body(x: Tensor, low: Tensor, high: Tensor) -> Tensor:
        if (low.ndim and low.shape != x.shape) or (high.ndim and high.shape != x.shape):
            raise ValueError("each bound must be a scalar or have the shape of the tensor")
        return np.maximum(minimum(x, high), low)

    return body
