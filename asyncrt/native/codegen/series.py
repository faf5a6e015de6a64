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
_HEADROOM = 32  # powers of two, which make exp(-x^2) a normal number for any x up to that


def multiply_add(x: Value, y: Operand, z: Operand) -> Value:
    return x.intrinsic("fmuladd", y, z)


def _polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The coefficients are in order of rising power."""
    result = x.like(coefficients[-1])
    for coefficient in reversed(coefficients[:-1]):
        result = multiply_add(result, x, coefficient)
    return result


def _long_polynomial(x: Value, coefficients: Sequence[float]) -> Value:
    """The even and the odd powers make two chains of half the length, which run side by side."""
    square = x * x
    even, odd = (_polynomial(square, coefficients[first::2]) for first in (0, 1))
    return multiply_add(odd, x, even)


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


def _nearest_integer(x: Value, factor: Operand, bias: int) -> tuple[Value, Value]:
    """The integer nearest to a product: as a float, and plus `bias` in the low bits of an int."""
    shifted = multiply_add(x, factor, _ROUNDER + bias)
    return shifted - (_ROUNDER + bias), shifted.reinterpret(I32)


def _power_of_two(biased_exponent: Value) -> Value:
    return (biased_exponent << _MANTISSA_BITS).reinterpret(F32)


class _Exponential(NamedTuple):
    """exp(x) as 2^n (1 + r p), in which n is an integer and r is small."""

    n: Value
    biased: Value  # has n plus a bias in its low bits
    r: Value
    p: Value

    @staticmethod
    def of(x: Value, bias: int = _BIAS) -> "_Exponential":
        n, biased = _nearest_integer(x, 1 / math.log(2), bias)
        r = multiply_add(n, -_LN2_LOW, multiply_add(n, -_LN2_HIGH, x))
        return _Exponential(n, biased, r, _polynomial(r, _exp_coefficients()))

    def minus_one(self) -> Value:
        """For an x at which exp(x) is a normal number."""
        scale = _power_of_two(self.biased)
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
    power = _Exponential.of(vanishes.select(0, _at_most(x, _EXP_INFINITE)), 2 * _BIAS)
    mantissa = multiply_add(power.r, power.p, 1)
    if x.builder.scales_floats:
        return vanishes.select(0, _scaled(mantissa, power.n))
    # 2^n may be out of range although the result is not, so it is applied in two halves.
    half = power.biased >> 1
    return vanishes.select(0, mantissa * _power_of_two(half) * _power_of_two(power.biased - half))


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
    mantissa = multiply_add(power.r, power.p, 1)
    return x.like(1) / multiply_add(mantissa, _power_of_two(power.biased), 1)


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


@functools.cache
def _exp2_coefficients() -> list[float]:
    return _fitted(lambda r: 2 ** (r - _HEADROOM), -0.5, 0.5, 5)


def erfc(x: Value) -> Value:
    """exp(-x^2) is 2^n 2^r. The first is raised and the second lowered, to keep both in range."""
    size = _at_most(x.intrinsic("fabs"), _ERFC_ZERO)
    t, scaled = x.like(2) / (size + 2), size * (-1 / math.log(2))
    n, biased = _nearest_integer(size, scaled, _BIAS + _HEADROOM)
    fraction = _polynomial(multiply_add(size, scaled, -n), _exp2_coefficients())
    tail = _long_polynomial(t, _erfc_coefficients()) * (t * fraction * _power_of_two(biased))
    return (x < 0).select(x.like(2) - tail, tail)


def erf(x: Value) -> Value:
    """Near 0, where 1 - erfc(x) would lose its digits, this is Taylor's series."""
    size = x.intrinsic("fabs")
    terms = [
        (-1) ** n * 2 / (math.sqrt(math.pi) * math.factorial(n) * (2 * n + 1)) for n in range(6)
    ]
    far = (x.like(1) - erfc(size)).intrinsic("copysign", x)
    return (size < 0.5).select(x * _polynomial(x * x, terms), far)
