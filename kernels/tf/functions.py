"""Roots, exponentials, trigonometry and the error function."""

import functools
import math
from collections.abc import Callable

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.elementwise import UNARY, declare_ufunc, in_float32, number, unary
from asyncrt_kernels.tf.support import FLOATS, IN_PLACE_SIZE, INEXACT, DType, Tensor

for _name, _ufunc in {
    "Sqrt": np.sqrt,
    "Exp": np.exp,
    "Expm1": np.expm1,
    "Log": np.log,
    "Log1p": np.log1p,
    "Sin": np.sin,
    "Cos": np.cos,
    "Tan": np.tan,
    "Sinh": np.sinh,
    "Cosh": np.cosh,
    "Tanh": np.tanh,
    "Asinh": np.arcsinh,
    "Acosh": np.arccosh,
    "Atanh": np.arctanh,
}.items():
    declare_ufunc(_name, UNARY, _ufunc, INEXACT)
declare_ufunc("Asin", UNARY, np.arcsin, FLOATS)
declare_ufunc("Acos", UNARY, np.arccos, FLOATS)
declare_ufunc("Atan", UNARY, np.arctan, FLOATS)
declare_ufunc("Atan2", "y: T, x: T -> z: T", np.arctan2, FLOATS)


@tf_op("Rsqrt", UNARY, T=INEXACT, fresh=True)
def rsqrt(site: Site, *, T: DType) -> Body:
    one = number(1, T)
    return in_float32(lambda x: one / np.sqrt(x), T)


@tf_op("Sigmoid", UNARY, T=INEXACT, fresh=True, work=lambda x: 3 * x.size)
def sigmoid(site: Site, *, T: DType) -> Body:
    one, negate, exp = number(1, T), unary(site, np.negative), np.exp

    def body(x: Tensor) -> Tensor:
        if x.size < IN_PLACE_SIZE:
            return one / (one + exp(-x))
        y = negate(x)
        exp(y, out=y)
        y += one
        return np.divide(one, y, out=y)

    return in_float32(body, T)


# NumPy has no error function. Up to this many elements, calling `math` for each is quickest.
_FEW = 96
# A minimax fit to `math.erf`, highest power first: erf(x) = tanh(x P(x^2)) to 1e-7, for |x| <= 4.
_ERF = [
    np.array(coefficient, np.float32)
    for coefficient in (
        1.41852075e-7,
        -5.6684724e-6,
        8.76373032e-5,
        -6.1978458e-4,
        -1.91830912e-4,
        0.102769056,
        1.12837927,
    )
]
# In float32, erfc is 2 below this range and 0 above it.
_ERFC_LOW, _ERFC_HIGH, _STEPS_PER_UNIT = (np.array(n, np.float32) for n in (-4, 10.5, 512))


def _erf(x: Tensor) -> Tensor:
    square = np.minimum(x * x, 16)
    y = _ERF[0] * square
    for coefficient in _ERF[1:-1]:
        y += coefficient
        y *= square
    y += _ERF[-1]
    y *= x
    return np.tanh(y, out=y)


@functools.cache
def _log_erfc_chords() -> tuple[Tensor, Tensor]:
    """The slopes and intercepts of straight lines that follow log(erfc(x)) to within 1e-6."""
    knots = np.arange(float(_ERFC_LOW), float(_ERFC_HIGH) + 0.01, 1 / float(_STEPS_PER_UNIT))
    logs = np.log(list(map(math.erfc, knots.tolist())))
    slopes = np.diff(logs) * _STEPS_PER_UNIT
    return slopes.astype(np.float32), (logs[:-1] - slopes * knots[:-1]).astype(np.float32)


def _erfc(x: Tensor) -> Tensor:
    """Unlike 1 - erf(x), this keeps its relative accuracy in the tail."""
    slopes, intercepts = _log_erfc_chords()
    y = np.maximum(np.minimum(x, _ERFC_HIGH), _ERFC_LOW)
    chords = ((y - _ERFC_LOW) * _STEPS_PER_UNIT).astype(np.intp)
    y *= slopes.take(chords, mode="clip")  # A NaN has no chord, and stays NaN with any.
    y += intercepts.take(chords, mode="clip")
    return np.exp(y, out=y)


def _declare_error_function(name: str, exact: Callable[[float], float], fit: Body) -> None:
    def body(x: Tensor) -> Tensor:
        if x.size > _FEW and x.itemsize == 4:
            return fit(x)
        return np.fromiter(map(exact, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)

    @tf_op(
        name, UNARY, T=FLOATS, fresh=True, work=lambda x: x.size * (100 if x.itemsize == 8 else 8)
    )
    def bind(site: Site, *, T: DType) -> Body:
        return in_float32(body, T)


_declare_error_function("Erf", math.erf, _erf)
_declare_error_function("Erfc", math.erfc, _erfc)
