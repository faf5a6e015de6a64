"""The scalar kernels, against NumPy's C arithmetic."""

import itertools
import math

import numpy as np
import pytest

import asyncrt

INTEGERS = {
    f"{sign}i{bits}": np.dtype(f"{sign}int{bits}") for sign in ("", "u") for bits in (8, 16, 32, 64)
}
FLOATS = {"f32": np.float32, "f64": np.float64}


def applying(kernel, operand_types, result_types):
    arguments = ", ".join(f"%a{n}: {type_}" for n, type_ in enumerate(operand_types))
    operands = ", ".join(f"%a{n}" for n in range(len(operand_types)))
    results, types = ", ".join(f"%r{n}" for n in range(len(result_types))), ", ".join(result_types)
    return f"""func.func @main({arguments}) -> ({types}) {{
      {results} = "tfrt.{kernel}"({operands}) : ({", ".join(operand_types)}) -> ({types})
      tfrt.return {results} : {types}
    }}"""


def binary(name, type_, result_types=None):
    text = applying(f"{name}.{type_}", [type_] * 2, result_types or [type_])
    return asyncrt.Runtime().load(asyncrt.parse(text))["main"]


def corners(dtype):
    low, high = int(np.iinfo(dtype).min), int(np.iinfo(dtype).max)
    values = {low, low + 1, -7, -1, 0, 1, 2, 7, 2**30 - 1, 2**30, high - 1, high}
    return itertools.product(sorted(value for value in values if low <= value <= high), repeat=2)


@pytest.mark.parametrize("type_", INTEGERS)
@pytest.mark.parametrize(
    ("name", "reference"),
    [
        ("add", np.add),
        ("minus", np.subtract),
        ("mul", np.multiply),
        ("equal", np.equal),
        ("lessequal", np.less_equal),
    ],
)
async def test_integers_wrap_and_compare_as_in_c(name, reference, type_, tier):
    dtype = INTEGERS[type_]
    function = binary(name, type_, ["i1"] if "equal" in name else None)
    for left, right in corners(dtype):
        expected = reference(np.array([left], dtype), np.array([right], dtype)).item()
        assert await function(left, right) == expected, (left, right)


@pytest.mark.parametrize("type_", INTEGERS)
async def test_division_truncates_and_refuses_zero(type_, tier):
    dtype = INTEGERS[type_]
    divide = binary("div", type_, [type_] * 2)
    for left, right in corners(dtype):
        if right == 0:
            with pytest.raises(asyncrt.KernelError, match="Divide by zero"):
                await divide(left, right)
            continue
        magnitude = abs(left) // abs(right)
        quotient = magnitude if (left < 0) == (right < 0) else -magnitude
        wrapped = left if quotient > np.iinfo(dtype).max else quotient
        assert await divide(left, right) == (wrapped, left - quotient * right)


async def test_a_run_of_additions_is_wrapped_before_it_is_compared(call):
    text = """func.func @main(%x: i8) -> (i1, i8) {
      %a = tfrt.add.i8 %x, %x
      %b = tfrt.add.i8 %a, %x
      %c = tfrt.minus.i8 %b, %x
      %less = tfrt.lessequal.i8 %c, %x
      tfrt.return %less, %c : i1, i8
    }"""
    assert await call(text, 100) == (True, -56)


@pytest.mark.parametrize("type_", FLOATS)
@pytest.mark.parametrize(
    ("name", "reference"),
    [("add", np.add), ("multiply", np.multiply), ("div", np.divide), ("minimum", min)],
)
async def test_floats_round_and_overflow_as_in_c(name, reference, type_, tier):
    scalar, function = FLOATS[type_], binary(name, type_)
    limits = np.finfo(scalar)
    values = [0.0, -0.0, 0.1, -3.0, limits.max, limits.smallest_subnormal, math.inf, math.nan]
    for left, right in itertools.product(map(scalar, values), repeat=2):
        if name == "div" and right == 0:
            with pytest.raises(asyncrt.KernelError, match="Divide by zero"):
                await function(float(left), float(right))
            continue
        with np.errstate(all="ignore"):
            expected = float(reference(left, right))
        assert repr(await function(float(left), float(right))) == repr(expected), (left, right)


@pytest.mark.parametrize(
    ("source", "target", "value", "expected"),
    [
        ("i64", "f32", 2**24 + 1, 2.0**24),
        ("i64", "f32", 2**60 + 2**36 + 1, 2.0**60 + 2.0**37),  # a double would make it a tie
        ("i64", "f32", -(2**60 + 2**36 + 1), -(2.0**60 + 2.0**37)),
        ("i64", "f64", 2**53 + 1, 2.0**53),
        ("f32", "i64", -2.75, -2),
        ("f64", "i64", 2.0**63, -(2**63)),
        ("f64", "i64", math.nan, -(2**63)),
    ],
)
async def test_casts(source, target, value, expected, call):
    result = await call(applying(f"cast.{source}_to_{target}", [source], [target]), value)
    assert (result, type(result)) == (expected, type(expected))


async def test_and(tier):
    both = binary("and", "i1")
    results = [await both(*pair) for pair in itertools.product([False, True], repeat=2)]
    assert results == [False, False, False, True]


@pytest.mark.parametrize(
    ("suffix", "literal", "line"),
    [
        ("i1", "true", "int1 = 1"),
        ("i32", "4294967295", "int32 = -1"),
        ("ui64", "18446744073709551615", "uint64 = 18446744073709551615"),
        ("f16", "1.0", "f16 = 15360"),
        ("f32", "16777217.0", "f32 = 16777216.000000"),
        ("f32", "0xFFC00000", "f32 = -nan"),
        ("f64", "-1.0e999", "f64 = -inf"),
        ("complex64", "1.5, -2.0", "complex64 = 1.500000+-2.000000i"),
        ("complex128", "0.0, 0.25", "complex128 = 0.000000+0.250000i"),
    ],
)
async def test_constants_print_as_in_tfrt(suffix, literal, line, call, capsys):
    await call(f"""func.func @main(%ch: !tfrt.chain) -> !tfrt.chain {{
      %x = tfrt.constant.{suffix} {literal}
      %done = tfrt.print.{suffix} %x, %ch
      tfrt.return %done : !tfrt.chain
    }}""")
    assert capsys.readouterr().out == line + "\n"
