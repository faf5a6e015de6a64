"""The elementwise functions that a graph may name. Each gives NumPy's result, and none traps."""

import math
import operator
from collections.abc import Callable, Sequence

from asyncrt.native.codegen import series
from asyncrt.native.codegen.builder import Type, Value
from asyncrt.native.graph.nodes import DType


def _extreme(beats: Callable[[Value, Value], Value]) -> Callable[[Value, Value], Value]:
    def choose(x: Value, y: Value) -> Value:
        if x.number is not None:
            x, y = y, x
        best = beats(y, x).select(y, x)  # If x is NaN, so is this.
        if x.type.kind != "f" or (y.number is not None and not math.isnan(y.number)):
            return best
        return y.differs(y).select(y, best)

    return choose


def _safe_divisor(y: Value) -> Value:
    """Dividing an integer by 0 traps, and so does dividing the lowest one by -1."""
    if y.number not in (None, 0, -1):
        return y
    return (y.equals(0) | y.equals(-1) if y.type.kind == "i" else y.equals(0)).select(1, y)


def _divide(x: Value, y: Value) -> Value:
    if x.type.kind == "f":
        return x / y
    quotient = x / _safe_divisor(y)
    return y.equals(-1).select(-x, quotient) if x.type.kind == "i" else quotient


def _absolute(x: Value) -> Value:
    return x.intrinsic("fabs") if x.type.kind == "f" else (x < 0).select(-x, x)


def _intrinsic(name: str) -> Callable[..., Value]:
    return lambda x, *others: x.intrinsic(name, *others)


_FUNCTIONS: dict[str, Callable[..., Value]] = {
    "copy": lambda x: x,
    "select": Value.select,
    "add": operator.add,
    "subtract": operator.sub,
    "multiply": operator.mul,
    "divide": _divide,
    "remainder": lambda x, y: x % (y if y.type.kind == "f" else _safe_divisor(y)),
    "negative": operator.neg,
    "absolute": _absolute,
    "maximum": _extreme(operator.gt),
    "minimum": _extreme(operator.lt),
    "less": operator.lt,
    "less_equal": operator.le,
    "equal": Value.equals,
    "not_equal": Value.differs,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
    "invert": operator.invert,
    "shift_left": lambda x, y: x << (y & (y.type.bits - 1)),
    "shift_right": lambda x, y: x >> (y & (y.type.bits - 1)),
    "power": _intrinsic("pow"),
    **{n: _intrinsic(n) for n in ("sqrt", "floor", "ceil", "trunc", "rint", "sin", "cos")},
    "copysign": _intrinsic("copysign"),
    "exp": series.exp,
    "expm1": series.expm1,
    "log": series.log,
    "log1p": series.log1p,
    "tanh": series.tanh,
    "sigmoid": series.sigmoid,
    "erf": series.erf,
    "erfc": series.erfc,
}


def apply(function: str, dtype: DType, operands: Sequence[Value]) -> Value:
    """Emit `function`, whose result has `dtype`."""
    if function == "convert":
        return operands[0].convert(Type.of(dtype))
    if function == "reinterpret":
        return operands[0].reinterpret(Type.of(dtype))
    return _FUNCTIONS[function](*operands)
