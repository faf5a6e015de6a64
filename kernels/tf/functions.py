"""Roots, exponentials, trigonometry and the error function."""

import math
from collections.abc import Callable, Sequence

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


# NumPy has no error function. Each of these polynomials is a minimax fit to `math.erfc`, with the
# highest power first. erf(x) = tanh(x P(x^2)) for |x| <= 4, to a relative error of 1e-7:
_ERF = (
    1.41852075e-7,
    -5.6684724e-6,
    8.76373032e-5,
    -6.1978458e-4,
    -1.91830912e-4,
    0.102769056,
    1.12837927,
)
# erfc(x) = t exp(Q(t) - x^2), with t = 1 / (2 + x), for 0 <= x <= 10.1, to 6.5e-7:
_ERFC = (
    -23.5333332,
    47.0297894,
    -31.0934892,
    5.15881485,
    -0.200260589,
    1.55811904,
    1.99856375,
    -0.572373207,
)
_FEW = 128  # Up to this many elements, calling `math` for each beats a polynomial's many passes.


def _polynomial(coefficients: Sequence[float]) -> Body:
    first, *middle, last = (np.array(value, np.float32) for value in coefficients)

    def evaluate(x: Tensor) -> Tensor:
        y = first * x
        for coefficient in middle:
            y += coefficient
            y *= x
        y += last
        return y

    return evaluate


def _approximated(exact: Callable[[float], float], fit: Body, dtype: DType) -> Body:
    def body(x: Tensor) -> Tensor:
        if x.size > _FEW and x.itemsize == 4:
            return fit(x)
        return np.fromiter(map(exact, x.ravel().tolist()), x.dtype, x.size).reshape(x.shape)

    return in_float32(body, dtype)


def _error_function_work(x: Tensor) -> float:
    return float(x.size * (100 if x.itemsize == 8 else 8))


@tf_op("Erf", UNARY, T=FLOATS, fresh=True, work=_error_function_work)
def erf(site: Site, *, T: DType) -> Body:
    polynomial = _polynomial(_ERF)

    def fit(x: Tensor) -> Tensor:
        y = polynomial(np.minimum(x * x, 16))
        y *= x
        return np.tanh(y, out=y)

    return _approximated(math.erf, fit, T)


@tf_op("Erfc", UNARY, T=FLOATS, fresh=True, work=_error_function_work)
def erfc(site: Site, *, T: DType) -> Body:
    polynomial = _polynomial(_ERFC)

    def fit(x: Tensor) -> Tensor:
        t = np.reciprocal(np.abs(x) + 2)
        y = polynomial(t)
        y -= x * x
        np.exp(y, out=y)
        y *= t
        reflection = np.signbit(x).astype(np.float32)  # erfc(-x) = 2 - erfc(x)
        np.copysign(y, x, out=y)
        y += reflection + reflection
        return y

    return _approximated(math.erfc, fit, T)
