import math
import struct

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrt import ir
from tests.formats.mlir.support import attribute, pointed_at, refusal, with_attribute


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("7", ir.IntAttr(7, "i64")),
        ("-0x10 : i16", ir.IntAttr(-16, "i16")),
        ("255 : i8", ir.IntAttr(-1, "i8")),
        ("255 : ui8", ir.IntAttr(255, "ui8")),
        ("-1 : i1", ir.IntAttr(1, "i1")),
        ("false", ir.IntAttr(0, "i1")),
        ("3 : index", ir.IntAttr(3, "index")),
        ("2.", ir.FloatAttr(2.0, "f64")),
        ("-0.0 : bf16", ir.FloatAttr(-0.0, "bf16")),
        ("0.1 : f32", ir.FloatAttr(13421773 / 2**27, "f32")),
        ("0x3C00 : f16", ir.FloatAttr(1.0, "f16")),
        ("0xFF800000 : f32", ir.FloatAttr(-math.inf, "f32")),
        ("1.0e39 : f32", ir.FloatAttr(math.inf, "f32")),
        ("3.4e38 : bf16", ir.FloatAttr(math.inf, "bf16")),
        ("1.1 : f8E4M3FN", ir.FloatAttr(1.125, "f8E4M3FN")),
        # Just over a tie, which rounding to f32 on the way would turn into one.
        ("1.00390626 : bf16", ir.FloatAttr(1.0078125, "bf16")),
        (r'"a\00\FF\n\t\"\\5C\\"', ir.StringAttr(b'a\0\xff\n\t"\\5C\\')),
        (r'"é\41// kept"', ir.StringAttr("éA// kept".encode())),
        ('"typed" : !x.y', ir.StringAttr(b"typed")),
        ("unit", ir.UnitAttr()),
        ("@f", ir.SymbolAttr("f")),
        ("[[], 1]", ir.ArrayAttr((ir.ArrayAttr(()), ir.IntAttr(1)))),
        ("array<i8: 1, 2>", ir.ArrayAttr((ir.IntAttr(1, "i8"), ir.IntAttr(2, "i8")))),
        ("array<i8>", ir.ArrayAttr(())),
        ("{b, a = 1}", ir.DictAttr((("a", ir.IntAttr(1)), ("b", ir.UnitAttr())))),
        ("#corert.shape<*>", ir.ShapeAttr(None)),
        ("#corert.shape<>", ir.ShapeAttr(())),
        ("#corert.shape<0x?x3>", ir.ShapeAttr((0, -1, 3))),
        ('#x.y<(a) -> b, ">">', ir.OpaqueAttr('#x.y<(a) -> b, ">">')),
        ('dense<"a"> : tensor<1x!tf.string>', ir.OpaqueAttr('dense<"a"> : tensor<1x!tf.string>')),
    ],
)
def test_each_kind_of_attribute_is_read(text, expected):
    assert attribute(text) == expected


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        ("tensor< 0x4 x ? x complex< f32 > >", "tensor<0x4x?xcomplex<f32>>"),
        ("tuple<i1,tuple<>>", "tuple<i1, tuple<>>"),
        ("(i1,i8)->(f32)", "(i1, i8) -> f32"),
        ("() -> (() -> ())", "() -> (() -> ())"),
        ("!tfrt<chain>", "!tfrt.chain"),
        ("!x.y<a,  b>", "!x.y<a,  b>"),
    ],
)
def test_a_type_becomes_its_canonical_text(text, canonical):
    assert attribute(text) == ir.TypeAttr(canonical)


@given(st.floats(width=32, allow_nan=False), st.sampled_from([np.float16, ml_dtypes.bfloat16]))
def test_floats_round_as_numpy_rounds_them(value, narrow):
    literal = repr(value).replace("inf", "1.0e999")
    with np.errstate(over="ignore"):
        expected = float(np.float32(value).astype(narrow))
    type_ = "f16" if narrow is np.float16 else "bf16"
    assert attribute(f"{literal} : {type_}") == ir.FloatAttr(expected, type_)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("dense<[[1, 2], [3, 255]]> : tensor<2x2xi8>", np.array([[1, 2], [3, -1]], np.int8)),
        ("dense<1.5> : tensor<2x1xf16>", np.full((2, 1), 1.5, np.float16)),
        ("dense<[0x7F800000, -1.0]> : vector<2xf32>", np.array([np.inf, -1], np.float32)),
        ("dense<[(1.0, 2.0)]> : tensor<1xcomplex<f64>>", np.array([1 + 2j])),
        ("dense<[true, 0]> : tensor<2xi1>", np.array([True, False])),
        ("dense<[-8, 7]> : tensor<2xi4>", np.array([-8, 7], ml_dtypes.int4)),
        ("dense<> : tensor<2x0xi32>", np.zeros((2, 0), np.int32)),
        ("dense<[[], []]> : tensor<2x0xi32>", np.zeros((2, 0), np.int32)),
        ('dense<"0x01000200"> : tensor<2xui16>', np.array([1, 2], np.uint16)),
        ('dense<"0x0100"> : tensor<3xui16>', np.ones(3, np.uint16)),
        ('dense<"0x0501"> : tensor<9xi1>', np.array([1, 0, 1, 0, 0, 0, 0, 0, 1], bool)),
        ('dense<"0x010001"> : tensor<3xi1>', np.array([True, False, True])),
        ('dense<"0xFF"> : tensor<20xi1>', np.ones(20, bool)),
        ("dense<[1, // it's > 0 (\n 2]> : tensor<2xi64>", np.array([1, 2], np.int64)),
    ],
)
def test_dense_constants_are_read(text, expected):
    np.testing.assert_array_equal(attribute(text).plain(), expected, strict=True)


def test_a_dense_nan_keeps_its_bits():
    assert attribute("dense<0x7F800001> : tensor<f32>").data == struct.pack("<I", 0x7F800001)


def test_a_splat_is_not_written_out():
    assert attribute("dense<1> : tensor<1000000000xi8>").data == b"\x01"


@pytest.mark.parametrize(
    ("text", "message", "place"),
    [
        ("256 : i8", "out of range for i8", "256"),
        ("128 : si8", "out of range", "128"),
        ("-1 : ui32", "out of range", "-1"),
        ("9" * 5000, "out of range for i64", "999"),
        ("1.5 : i32", "expected an integer", "1.5"),
        ("1 : !x.y", "cannot have the type", "1"),
        ("0x10000 : f16", "at most 16", "0x"),
        (r'"\q"', "unknown escape", '"'),
        ('"open', "does not end", '"open'),
        ("[1 2]", "expected ',' or ']'", "2"),
        ("{a, a}", "given twice", "a}"),
        ("#nowhere", "not defined", "#nowhere"),
        ("#corert.shape<2y3>", "expected a shape", "#corert"),
        ("#x.y<(>", "unbalanced", ">"),
        ("dense<[1, 2]> : tensor<3xi32>", "has 2 elements", "[1"),
        ("dense<[[1]]> : tensor<1xi32>", "nests deeper", "[1]"),
        ("dense<[1]> : tensor<1x1xi32>", "expected '['", "1]"),
        ("dense<> : tensor<1xi32>", "expected a number", ">"),
        ("dense<true> : tensor<f32>", "is an i1", "true"),
        ("dense<1> : tensor<2x?xi32>", "fixed shape", "tensor"),
        ('dense<"0x123"> : tensor<i8>', "hex digits", '"0x'),
        ('dense<"0x010203"> : tensor<2xi16>', "3 bytes", '"0x'),
        ("dense<1.0> : tensor<1000000x1000000xf32>", "ASYNCRT_MAX_CONSTANT_BYTES", "dense"),
        ("dense<> : tensor<0x9999999999x9999999999xf32>", "ASYNCRT_MAX_CONSTANT_BYTES", "dense"),
        (f"dense<1> : tensor<{'1x' * 65}i8>", "at most 64", "tensor"),
    ],
    ids=lambda text: text[:30],
)
def test_a_bad_attribute_is_refused_at_its_place(text, message, place):
    error = refusal(with_attribute(text))
    assert message in error.message
    assert error.line == 2
    assert pointed_at(error).startswith(place)
