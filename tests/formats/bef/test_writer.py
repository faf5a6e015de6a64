import dataclasses
import struct

import pytest

from asyncrt import ProgramError, ir
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse
from tests.formats.bef.support import (
    ATTRIBUTE_TYPES,
    ATTRIBUTES,
    FUNCTIONS,
    function_of,
    split,
    value_bytes,
    vbr,
    words,
)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("true", "01"),
        ("-2 : i16", "feff"),
        ("1.5 : f16", "003e"),
        ("1.5 : bf16", "c03f"),
        ("!corert.variant", "12"),
        (r'"a\00b"', "03000000 610062"),
        ("[]", "00000000"),
        ("#corert.shape<*>", "00000000"),
        ("[f32, i1]", "02000000 0a05"),
        ("[7]", "cccccccc 01000000 0700000000000000"),
        ("#corert.shape<?>", "cccccccc 08000c00 14000000 01000000 ffffffffffffffff"),
        (
            "dense<7> : tensor<3xi8>",
            "cccccccc 08061c00 1f000000 1c000000 03000000 01000000 0300000000000000 070707",
        ),
        (
            '[true, "s"]',
            "04001400 1d000000 02000000 15000000 18000000 0501 cc10 01000000 73",
        ),
        ("[[]]", "08001000 18000000 01000000 14000000 cccccc88 00000000"),
    ],
)
def test_a_value_has_the_layout_of_its_kind(text, expected):
    assert value_bytes(text) == bytes.fromhex(expected)


def test_equal_values_share_an_offset_however_they_are_written():
    program = function_of(
        '"x.k"() {a = dense<1> : tensor<2xi8>, b = 0.0, c = 1 : i8} : () -> ()',
        '"x.k"() {a = dense<[1, 1]> : tensor<2xi8>, b = -0.0, c = 1 : i8} : () -> ()',
    )
    assert split(write_bef(program))[ATTRIBUTE_TYPES] == vbr(4, 4, 28, 40, 11, 48, 6, 56, 11)


def test_weights_of_one_shape_are_not_compared_in_pairs(monkeypatch):
    weights = [ir.DenseAttr("i32", (2,), struct.pack("<2i", -1, n)) for n in range(50)]
    ops = tuple(ir.Op("x.k", (), (), {"v": weight}) for weight in weights)
    monkeypatch.setattr(ir.DenseAttr, "__eq__", lambda *_: pytest.fail("they were compared"))
    data = write_bef(ir.Program((ir.Function("f", (), (), ops=ops),)))
    assert split(data)[ATTRIBUTE_TYPES][0] == 50


def test_an_aggregate_may_be_longer_than_its_prefix_field_counts():
    strings = ir.ArrayAttr((ir.StringAttr(b"s"),) * 17_000)
    program = ir.Program((ir.Function("f", (), (), ops=(ir.Op("x.k", (), (), {"v": strings}),)),))
    assert read_bef(write_bef(program)) == program


def test_users_are_listed_last_first_and_once_for_each_use():
    program = function_of(
        '%a = "x.k"() : () -> i32',
        '"x.k"(%a, %a) : (i32, i32) -> ()',
        '"x.k"(%a) : (i32) -> ()',
    )
    # No operands, slots or functions; one result with three users, in register 0.
    assert words(0, 0, 0, 1, 3, 0, 3, 2, 2) in split(write_bef(program))[FUNCTIONS]


def test_tables_follow_the_post_order_walk():
    program = function_of(
        '"x.outer"() ({ %a = "x.a"() : () -> f32',
        '  tfrt.return }, { "x.b"() ({ tfrt.return }) : () -> ()',
        "  tfrt.return }) {n = 1 : i8} : () -> ()",
    )
    sections = split(write_bef(program))
    strings = sections[0]
    assert strings == b"\0f\0f32\0i8\0n\0x.a\0x.b\0x.outer\0"
    assert sections[2] == vbr(3, *map(strings.index, (b"x.a", b"x.b", b"x.outer")))
    assert sections[3] == vbr(2, *map(strings.index, (b"f32", b"i8")))
    # The outer op's slot, then its regions: the one inside the second comes before both.
    assert sections[FUNCTIONS].endswith(words(0, 1, 2))


def test_a_symbol_carries_its_module_in_generic_form_numbered_from_the_end():
    program = parse("""
        module @m attributes {tfrt.compiled} {
          func.func @g(%x: f32) -> f32 {
            %p:2 = "x.pair"(%x) : (f32) -> (f32, f32)
            func.return %p#1 : f32
          }
        }
        func.func @f(%a: i32) {
          %b = "x.k"() {unit = @m::@g} : () -> i32
          tfrt.return
        }""")
    text = b"""\
"builtin.module"() <{sym_name = "m"}> ({
  "func.func"() <{function_type = (f32) -> f32, sym_name = "g"}> ({
  ^bb0(%arg1: f32):
    %1:2 = "x.pair"(%arg1) : (f32) -> (f32, f32)
    "func.return"(%1#1) : (f32) -> ()
  }) : () -> ()
}) {tfrt.compiled} : () -> ()"""
    data = write_bef(program)
    assert split(data)[ATTRIBUTES] == vbr(0, 1, 1, 1, len(text)) + b"mg" + text + b"\0"
    assert data == write_bef(program, costs=False)
    assert read_bef(data) == program


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ("unit", "no unit attributes"),
        ("[1, {a = 1}]", "no dictionaries"),
        ("#other.thing<1>", "#other.thing<1>"),
        ("1 : index", "numbers of type index"),
        ("1 : i4", "numbers of type i4"),
        ("tensor<1xf32>", "the type tensor<1xf32>"),
        ("dense<1> : tensor<2xi4>", "dense values of i4"),
        ("[@f, 1]", "a list with a symbol"),
        ("[[@f]]", "a list with a symbol"),
    ],
)
def test_a_value_that_bef_cannot_hold_is_refused_with_its_op_and_name(value, reason):
    with pytest.raises(ProgramError, match=r"^t\.mlir:2:") as caught:
        write_bef(function_of(f'"x.k"() {{odd = {value}}} : () -> ()'))
    assert reason in caught.value.message
    assert "'odd' of 'x.k'" in caught.value.message


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (ir.PythonAttr(object(), "a lambda"), "cannot store a lambda"),
        (ir.DenseAttr("i8", (2**40,), b"1"), "a dense constant is over the limit"),
    ],
)
def test_a_value_that_no_file_can_hold_is_refused(value, reason):
    op = ir.Op("x.k", (), (), {"v": value})
    with pytest.raises(ProgramError, match=rf"'v' of 'x\.k': {reason}"):
        write_bef(ir.Program((ir.Function("f", (), (), ops=(op,)),)))


@pytest.mark.parametrize(
    ("text", "reason"),
    [
        ('func.func @"a\\00b"() { tfrt.return }', "NUL"),
        ('func.func @f() { "x.k"() {_tfrt_cost = @f} : () -> ()\ntfrt.return }', "an integer"),
        ("func.func @f(%a: i1) -> i1 attributes {tfrt.sync} { tfrt.return %a : i1 }", "sync"),
        (
            """module @m { func.func @g() { tfrt.return } }
            func.func @f() { "x.k"() {v = @m::@g} : () -> ()
              tfrt.return }""",
            "marked tfrt.compiled",
        ),
    ],
)
def test_what_tfrt_could_not_read_is_refused(text, reason):
    with pytest.raises(ProgramError, match=reason):
        write_bef(parse(text))


def test_a_location_may_hold_any_text_but_nul():
    program = function_of('"x.k"() : () -> () loc("a\\00b")')
    with pytest.raises(ProgramError, match="NUL"):
        write_bef(program)
    function = dataclasses.replace(program.functions[0], ops=(), location=ir.NameLocation('é"\n'))
    assert read_bef(write_bef(ir.Program((function,)))).functions[0].location.name == 'é"\n'
