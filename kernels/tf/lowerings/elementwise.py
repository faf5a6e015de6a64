"""Arithmetic, functions, activations, comparisons, selections and casts."""

import functools
import math
import operator
from collections.abc import Callable

import numpy as np

from asyncrt.native.graph import FLOAT32, INT32, Tensor, apply, constant, reduce, where
from asyncrt.native.lowering import Call
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.activations import SELU_ALPHA, SELU_SCALE


def _declare(names: str, formula: Callable[..., Tensor]) -> None:
    lowering(*names.split())(lambda call, *operands: formula(*operands))


def _function(name: str) -> Callable[..., Tensor]:
    return functools.partial(apply, name)


maximum, minimum, equal = _function("maximum"), _function("minimum"), _function("equal")
not_equal, exp, log = _function("not_equal"), _function("exp"), _function("log")
expm1, log1p, sqrt = _function("expm1"), _function("log1p"), _function("sqrt")

_TINY = float(np.finfo(np.float32).tiny)  # The guards on zero take a denormal for it.
_FORMULAS: dict[str, Callable[..., Tensor]] = {
    "Add AddV2": operator.add,
    "Sub": operator.sub,
    "Mul": operator.mul,
    "AddN": lambda *terms: functools.reduce(operator.add, terms),
    "Maximum": maximum,
    "Minimum": minimum,
    "ClipByValue": lambda x, low, high: maximum(minimum(x, high), low),
    "Neg": operator.neg,
    "Abs": abs,
    "Sign": lambda x: where(x > 0, 1, where(x < 0, -1, x + 0)),
    "Square": lambda x: x * x,
    "SquaredDifference": lambda x, y: (difference := x - y) * difference,
    "Reciprocal Inv": lambda x: 1 / x,
    "Floor": _function("floor"),
    "Ceil": _function("ceil"),
    "Rint Round": lambda x: apply("rint", x) if x.dtype == FLOAT32 else x,
    "DivNoNan": lambda x, y: where(abs(y) < _TINY, 0, x / y),
    "MulNoNan": lambda x, y: where(abs(y) < _TINY, 0, x * y),
    "Xdivy": lambda x, y: where(abs(x) < _TINY, 0, x / y),
    "Xlogy": lambda x, y: where(abs(x) < _TINY, 0, x * log(y)),
    "Xlog1py": lambda x, y: where(abs(x) < _TINY, 0, x * log1p(y)),
    "Sqrt": sqrt,
    "Rsqrt": lambda x: 1 / sqrt(x),
    "Exp": exp,
    "Expm1": expm1,
    "Log": log,
    "Log1p": log1p,
    "Sin": _function("sin"),
    "Cos": _function("cos"),
    "Tanh": _function("tanh"),
    "Sigmoid": _function("sigmoid"),
    "Erf": _function("erf"),
    "Erfc": _function("erfc"),
    "Relu": lambda x: maximum(x, 0),
    "Relu6": lambda x: minimum(maximum(x, 0), 6),
    "Elu": lambda x: maximum(x, expm1(minimum(x, 0))),
    "Selu": lambda x: (maximum(x, 0) + expm1(minimum(x, 0)) * SELU_ALPHA) * SELU_SCALE,
    "Softplus": lambda x: maximum(x, 0) + log1p(exp(-abs(x))),
    "Softsign": lambda x: x / (abs(x) + 1),
    "Less": operator.lt,
    "LessEqual": operator.le,
    "Greater": operator.gt,
    "GreaterEqual": operator.ge,
    "Equal": equal,
    "NotEqual": not_equal,
    "IsNan": lambda x: not_equal(x, x),
    "IsInf": lambda x: equal(abs(x), math.inf),
    "IsFinite": lambda x: abs(x) < math.inf,
    "LogicalAnd BitwiseAnd": operator.and_,
    "LogicalOr BitwiseOr": operator.or_,
    "LogicalNot Invert": operator.invert,
    "BitwiseXor": _function("xor"),
    "LeftShift": lambda x, y: apply("shift_left", x, _within_width(y)),
    "RightShift": lambda x, y: apply("shift_right", x, _within_width(y)),
    "SelectV2": where,
    "Select": lambda c, t, e: where(c.reshape(c.shape + (1,) * (t.ndim - c.ndim)), t, e),
}
for _names, _formula in _FORMULAS.items():
    _declare(_names, _formula)


def _within_width(distance: Tensor) -> Tensor:
    return minimum(maximum(distance, 0), 8 * distance.dtype.itemsize - 1)


@lowering("LeakyRelu")
def leaky_relu(call: Call, x: Tensor, *, alpha: float) -> Tensor:
    return where(x > 0, x, x * alpha)


@lowering("BiasAdd")
def bias_add(call: Call, x: Tensor, bias: Tensor, *, data_format: str) -> Tensor:
    trailing = x.ndim - 2 if data_format == "NCHW" else 0
    return x + bias.reshape(bias.shape + (1,) * trailing)


def _divisor(call: Call, y: Tensor) -> Tensor:
    if y.dtype != FLOAT32 and y.array is None:
        call.require(not_equal(y, 0))
    return y


def _rounds_up(remainder: Tensor, y: Tensor) -> Tensor:
    """Where dividing toward zero has given more than the floor."""
    return not_equal(remainder, 0) & not_equal(remainder < 0, y < 0)


@lowering("Div", "RealDiv")
def divide(call: Call, x: Tensor, y: Tensor) -> Tensor:
    return x / _divisor(call, y)


@lowering("TruncateDiv")
def truncate_divide(call: Call, x: Tensor, y: Tensor) -> Tensor:
    return apply("trunc", x / y) if x.dtype == FLOAT32 else divide(call, x, y)


@lowering("FloorDiv")
def floor_divide(call: Call, x: Tensor, y: Tensor) -> Tensor:
    if x.dtype == FLOAT32:
        return apply("floor", x / y)
    return divide(call, x, y) - _rounds_up(apply("remainder", x, y), y).astype(x.dtype)


@lowering("Mod", "TruncateMod")
def truncate_mod(call: Call, x: Tensor, y: Tensor) -> Tensor:
    return apply("remainder", x, _divisor(call, y))


@lowering("FloorMod")
def floor_mod(call: Call, x: Tensor, y: Tensor) -> Tensor:
    remainder = truncate_mod(call, x, y)
    result = where(_rounds_up(remainder, y), remainder + y, remainder)
    return apply("copysign", result, y) if x.dtype == FLOAT32 else result


@lowering("Pow", T={"float32"})
def power(call: Call, x: Tensor, y: Tensor) -> Tensor:
    if y.array is not None and not y.ndim and y.array.item() in (2, 3):
        return x * x if y.array.item() == 2 else x * x * x
    return apply("power", x, y)


@lowering("Cast")
def cast(call: Call, x: Tensor) -> Tensor:
    if x.dtype == FLOAT32 and call.dtype.kind in "iu":
        # What becomes of a float out of range depends on the processor, so NumPy decides.
        limits = np.iinfo(call.dtype)
        call.require((x >= float(limits.min)) & (x < float(limits.max + 1)))
    return x.astype(call.dtype)


@lowering("Bitcast")
def bitcast(call: Call, x: Tensor) -> Tensor:
    if x.dtype.itemsize != call.dtype.itemsize or "b" in (x.dtype.kind, call.dtype.kind):
        call.refuse("it does more than rename the bits of each element")
    return apply("reinterpret", x, dtype=call.dtype)


@lowering("Bucketize")
def bucketize(call: Call, x: Tensor, *, boundaries: tuple[float, ...]) -> Tensor:
    if not boundaries:
        return constant(0, INT32).broadcast(x.shape)
    below = x.astype(FLOAT32)[..., None] < np.array(boundaries, FLOAT32)
    return reduce("add", (~below).astype(INT32), [-1])
