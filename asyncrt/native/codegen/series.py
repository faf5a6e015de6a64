"""Exponentials, logarithms and error functions of float32 vectors, as polynomials.

Each is within a few units in the last place, and treats NaN, infinities, overflow and subnormal
numbers as C's does. A call to C's would work on one lane at a time.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

from asyncrt.native.codegen.builder import F32, I32, Operand, Value

_MANTISSA_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # Adding it leaves the nearest integer in the low bits.
_LN2_HIGH = 0.693359375  # has so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_ZERO, _EXP_INFINITE = -104.0, 89.0  # exp gives 0 below the first and overflows at the second
_ERFC_ZERO = 10.5


def multiply_add(x: Value, y: Operand, z: Operand) -> Value:
    return x.intrinsic("fmuladd", y, z)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients are in order of rising power."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _at_most(x: Value, limit: float) -> Value:
    return (x > limit).select(limit, x)  # A NaN stays.


def _at_least(x: Value, limit: float) -> Value:
    return (x < limit).select(limit, x)


def _split_exp(x: Value) -> tuple[Value, Value]:
    """The integer n and the small q for which exp(x) = 2^n (1 + q)."""
    shifted = multiply_add(x, 1 / math.log(2), _ROUNDER)
    n = shifted - _ROUNDER
    r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
    tail = _polynomial(r, [1 / math.factorial(power) for power in range(2, 8)])
    exponent = shifted.reinterpret(I32) - int(np.float32(_ROUNDER).view(np.int32))
    return exponent, multiply_add(tail, r * r, r)


def _power_of_two(n: Value) -> Value:
    return ((n + _BIAS) << _MANTISSA_BITS).reinterpret(F32)


def exp(x: Value) -> Value:
    # Underflow is slow on some processors, and a masked softmax would do it for most elements.
    vanishes = x < _EXP_ZERO
    n, q = _split_exp(vanishes.select(0, _at_most(x, _EXP_INFINITE)))
    # 2^n may be out of range although the result is not, so it is applied in two halves.
    half = n >> 1
    scale = _power_of_two(half)
    return vanishes.select(0, multiply_add(q, scale, scale) * _power_of_two(n - half))


def _moderate_expm1(x: Value) -> Value:
    """For an `x` at which exp(x) is a normal number."""
    n, q = _split_exp(x)
    scale = _power_of_two(n)
    return multiply_add(q, scale, scale - 1)


def expm1(x: Value) -> Value:
    return (x > 80).select(exp(x), _moderate_expm1(_at_least(_at_most(x, 80), -80)))


def tanh(x: Value) -> Value:
    grown = _moderate_expm1(_at_most(x.intrinsic("fabs") * 2, 20))
    return (grown / (grown + 2)).intrinsic("copysign", x)


def sigmoid(x: Value) -> Value:
    # At the upper limit 2^n is infinite, so the result is 0, where it would be subnormal or 0.
    n, q = _split_exp(_at_least(_at_most(-x, _EXP_INFINITE), -80))
    return x.like(1) / multiply_add(q + 1, _power_of_two(n), 1)


def log(x: Value) -> Value:
    subnormal = x < 2.0**-126
    bits = subnormal.select(x * 2.0**_MANTISSA_BITS, x).reinterpret(I32)
    # x = 2^n m, with m between the square roots of a half and of two.
    n = (bits - int(np.float32(math.sqrt(0.5)).view(np.int32))) >> _MANTISSA_BITS
    m = (bits - (n << _MANTISSA_BITS)).reinterpret(F32)
    exponent = subnormal.select(n - _MANTISSA_BITS, n).convert(F32)
    s = (m - 1) / (m + 1)
    log_m = s * _polynomial(s * s, [2 / power for power in (1, 3, 5, 7, 9)])
    result = multiply_add(exponent, _LN2_HIGH, multiply_add(exponent, _LN2_LOW, log_m))
    result = (x < math.inf).select(result, x)
    return (x <= 0).select(x.equals(0).select(x.like(-math.inf), math.nan), result)


def log1p(x: Value) -> Value:
    """The last factor undoes the rounding of 1 + x."""
    u = x + 1
    return (u.equals(1) | u.equals(math.inf)).select(x, log(u) * (x / (u - 1)))


@functools.cache
def _erfc_coefficients() -> list[float]:
    """The P for which erfc(x) = t exp(-x^2) P(t), where t = 2 / (2 + x) and x is not negative."""
    low = 2 / (2 + _ERFC_ZERO)
    ts = low + (1 - low) * (1 + np.polynomial.chebyshev.chebpts1(64)) / 2
    values = np.array([math.erfc(x) * math.exp(x * x) for x in 2 / ts - 2]) / ts
    return list(np.polynomial.Polynomial.fit(ts, values, 8, w=1 / values).convert().coef)


def erfc(x: Value) -> Value:
    size = _at_most(x.intrinsic("fabs"), _ERFC_ZERO)
    t = x.like(2) / (size + 2)
    tail = t * _polynomial(t, _erfc_coefficients()) * exp(-size * size)
    return (x < 0).select(x.like(2) - tail, tail)


def erf(x: Value) -> Value:
    """Near 0, where 1 - erfc(x) would lose its digits, this is Taylor's series."""
    size = x.intrinsic("fabs")
    terms = [
        (-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(6)
    ]
    far = (x.like(1) - erfc(size)).intrinsic("copysign", x)
    return (size < 0.5).select(x * _polynomial(x * x, terms), far)
