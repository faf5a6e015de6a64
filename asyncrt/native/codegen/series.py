"""Exponentials, logarithms and error functions of float32 vectors, as polynomials.

Each is within a few units in the last place, and treats NaN, infinities, overflow and subnormal
numbers as C's does. A call to C's would work on one lane at a time.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from asyncrt.native.codegen.builder import F32, I32, Operand, Type, Value

_MANTISSA_BITS, _BIAS = 23, 127
_ROUNDER = 1.5 * 2**_MANTISSA_BITS  # Adding it leaves the nearest integer in the low bits.
_LN2_HIGH = 0.693359375  # has so few bits that its product with an exponent is exact
_LN2_LOW = math.log(2) - _LN2_HIGH
_EXP_ZERO, _EXP_INFINITE = -104.0, 89.0  # exp gives 0 below the first and overflows at the second
_ERFC_ZERO = 10.1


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


def _fitted(
    function: Callable[[float], float], low: float, high: float, degree: int
) -> list[float]:
    """The polynomial that is nearest to `function`, in proportion, between `low` and `high`."""
    xs = low + (high - low) * (1 + np.polynomial.chebyshev.chebpts1(64)) / 2
    values = np.array([function(x) for x in xs])
    return list(np.polynomial.Polynomial.fit(xs, values, degree, w=1 / values).convert().coef)


@functools.cache
def _exp_coefficients() -> list[float]:
    """The P for which exp(r) = 1 + r P(r). It starts at 1, so a tiny r loses no digit."""
    limit = math.log(2) / 2
    return [1, *_fitted(lambda r: (math.expm1(r) - r) / r**2, -limit, limit, 4)]


class _Exponential(NamedTuple):
    """exp(x) as 2^n (1 + r p), in which n is an integer and r is small."""

    shifted: Value  # n plus `_ROUNDER`
    n: Value
    r: Value
    p: Value

    @staticmethod
    def of(x: Value) -> "_Exponential":
        shifted = multiply_add(x, 1 / math.log(2), _ROUNDER)
        n = shifted - _ROUNDER
        r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
        return _Exponential(shifted, n, r, _polynomial(r, _exp_coefficients()))

    def power_of_two(self) -> Value:
        """2^n, for an n from -126 to 128."""
        return ((self.shifted.reinterpret(I32) + _BIAS) << _MANTISSA_BITS).reinterpret(F32)

    def value(self) -> Value:
        """For any n from -150 to 128. 2^n may then be out of range although the result is not."""
        mantissa = multiply_add(self.r, self.p, 1)
        if self.n.builder.scales_floats:
            return _scaled(mantissa, self.n)
        n = self.shifted.reinterpret(I32) - int(np.float32(_ROUNDER).view(np.int32))
        for part in (half := n >> 1, n - half):
            mantissa *= ((part + _BIAS) << _MANTISSA_BITS).reinterpret(F32)
        return mantissa

    def minus_one(self) -> Value:
        """For an x at which exp(x) is a normal number."""
        scale = self.power_of_two()
        return multiply_add(self.r * self.p, scale, scale - 1)


def _scaled(x: Value, n: Value) -> Value:
    """x 2^n, which AVX-512 has an instruction for."""
    builder, wide = x.builder, x.resize(16)
    every_lane, usual_rounding = builder.constant(Type("u", 16), -1), builder.constant(I32, 4)
    arguments = wide, n.resize(16), wide, every_lane, usual_rounding
    scaled = builder.call(wide.type, "llvm.x86.avx512.mask.scalef.ps.512", *arguments)
    return scaled.resize(x.type.lanes)


def exp(x: Value) -> Value:
    # Underflow is slow on some processors, and a masked softmax would do it for most elements.
    vanishes = x < _EXP_ZERO
    power = _Exponential.of(vanishes.select(0, _at_most(x, _EXP_INFINITE)))
    return vanishes.select(0, power.value())


def expm1(x: Value) -> Value:
    moderate = _Exponential.of(_at_least(_at_most(x, 80), -80)).minus_one()
    return (x > 80).select(exp(x), moderate)


def tanh(x: Value) -> Value:
    size = _at_most(x.intrinsic("fabs"), 10)
    grown = _Exponential.of(size + size).minus_one()
    return (grown / (grown + 2)).intrinsic("copysign", x)


def sigmoid(x: Value) -> Value:
    # At the upper limit 2^n is infinite, so the result is 0, where it would be subnormal or 0.
    power = _Exponential.of(_at_least(_at_most(-x, _EXP_INFINITE), -80))
    return x.like(1) / multiply_add(multiply_add(power.r, power.p, 1), power.power_of_two(), 1)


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

    def quotient(t: float) -> float:
        x = 2 / t - 2
        return math.erfc(x) * math.exp(x * x) / t

    return _fitted(quotient, 2 / (2 + _ERFC_ZERO), 1, 8)


def erfc(x: Value) -> Value:
    size = _at_most(x.intrinsic("fabs"), _ERFC_ZERO)
    t = x.like(2) / (size + 2)
    tail = t * _polynomial(t, _erfc_coefficients()) * _Exponential.of(-size * size).value()
    return (x < 0).select(x.like(2) - tail, tail)


def erf(x: Value) -> Value:
    """Near 0, where 1 - erfc(x) would lose its digits, this is Taylor's series."""
    size = x.intrinsic("fabs")
    terms = [
        (-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(6)
    ]
    far = (x.like(1) - erfc(size)).intrinsic("copysign", x)
    return (size < 0.5).select(x * _polynomial(x * x, terms), far)
