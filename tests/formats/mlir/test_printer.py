import dataclasses
import math

import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrt import ProgramError, ir
from asyncrt.formats.mlir import numbers, parse, print_program
from asyncrt.values.dtypes import DTYPES
from tests.formats.mlir.support import TOUR, function_of
from tests.support import SHARED, needs_shared

names = st.text(max_size=5)
types = st.sampled_from(["i1", "i32", "f32", "!tfrt.chain", "tensor<?xf32>", "(i1) -> ()"])


@st.composite
def floats(draw):
    type_, size = draw(st.sampled_from([("f16", 2), ("bf16", 2), ("f32", 4), ("f64", 8)]))
    data = draw(st.binary(min_size=size, max_size=size))
    return ir.FloatAttr(numbers.unpack_float(data, type_), type_)


@st.composite
def dense(draw):
    dtype = draw(st.sampled_from([d for d in DTYPES if not d.mlir.startswith("!")]))
    shape = draw(st.sampled_from([(), (0, 2), (3,), (2, 1, 2), (101,)]))
    size = dtype.size * draw(st.sampled_from([1, math.prod(shape)]))
    data = draw(st.binary(min_size=size, max_size=size))
    return ir.DenseAttr(
        dtype.mlir, shape, bytes(b & 1 for b in data) if dtype.mlir == "i1" else data
    )


attributes = st.recursive(
    st.one_of(
        st.builds(ir.IntAttr, st.integers(-128, 127), st.sampled_from(["i8", "i32", "i64"])),
        st.builds(ir.IntAttr, st.integers(0, 1), st.just("i1")),
        floats(),
        dense(),
        st.builds(ir.StringAttr, st.binary(max_size=8)),
        st.builds(ir.TypeAttr, types),
        st.builds(ir.ShapeAttr, st.none() | st.lists(st.integers(-1, 9), max_size=3).map(tuple)),
        st.sampled_from([ir.UnitAttr(), ir.OpaqueAttr("#x.y<1>")]),
    ),
    lambda inner: (
        st.lists(inner, max_size=3).map(lambda items: ir.ArrayAttr(tuple(items)))
        | st.dictionaries(names, inner, max_size=2).map(
            lambda entries: ir.DictAttr(tuple(sorted(entries.items())))
        )
    ),
    max_leaves=4,
)
dictionaries = st.dictionaries(names | st.just("value"), attributes, max_size=2)
# Known kernels get operands and attributes that seldom fit their custom forms.
kernels = names | st.sampled_from(
    ["tfrt.add.i32", "tfrt.constant.i32", "tfrt.merge.chains", "tfrt.new.chain", "tfrt.once"]
)


@st.composite
def functions(draw, name, depth=0):
    arguments = tuple(draw(st.lists(types, max_size=3)))
    registers, ops = list(arguments), []

    def some_registers():
        return tuple(draw(st.lists(st.integers(0, len(registers) - 1), max_size=3)))

    for _ in range(draw(st.integers(0, 3))):
        operands, first = some_registers() if registers else (), len(registers)
        registers += draw(st.lists(types, max_size=2))
        regions = draw(st.lists(functions("", depth + 1), max_size=2)) if depth < 1 else ()
        results = tuple(range(first, len(registers)))
        ops.append(ir.Op(draw(kernels), operands, results, draw(dictionaries), tuple(regions)))
    returns = some_registers() if registers else ()
    result_types = tuple(registers[register] for register in returns)
    given_names = tuple(draw(st.sampled_from(["x", "0", "arg0", "é"])) for _ in arguments)
    function = ir.Function(name, arguments, result_types, tuple(registers), tuple(ops), returns)
    return dataclasses.replace(function, argument_names=given_names)


@given(st.text(min_size=1, max_size=5).flatmap(functions), dictionaries, names)
def test_a_random_program_parses_back_equal(function, module_attributes, name):
    program = ir.Program((function,), module_attributes, name=name)
    assert parse(print_program(program)) == program


@given(attributes)
def test_a_random_attribute_parses_back_equal(attribute):
    program = ir.Program((), {"v": attribute})
    assert parse(print_program(program)) == program


def _assert_round_trip(path):
    program = parse(path.read_text("utf-8"))
    text = print_program(program)
    assert parse(text) == program
    assert print_program(parse(text)) == text


def test_the_tour_parses_back_equal():
    _assert_round_trip(TOUR)


@needs_shared
def test_the_reference_programs_parse_back_equal():
    paths = list((SHARED / "tfrt").rglob("*.mlir"))
    assert paths
    for path in paths:
        _assert_round_trip(path)


def test_custom_forms_argument_names_and_explicit_locations_are_kept():
    text = """\
func.func @f(%count: i32, %go: i1) -> i32 {
  %0 = tfrt.constant.f32 0.1 loc("scale"("m.py":1:2))
  %1, %2 = tfrt.div.i32 %count, %count {_tfrt_cost = 5 : i64} loc(unknown)
  %3 = tfrt.call @f(%1, %go) : (i32, i1) -> i32
  %4 = tfrt.case %2 [@f] (%3, %go) : (i32, i1) -> (i32)
  %5 = "tfrt.minus.i32"(%4, %4) : (i32, i32) -> i32
  tfrt.return %5 : i32
} loc("f")
"""
    assert print_program(parse(text)) == text


def test_an_op_that_does_not_fit_its_form_prints_in_generic_form():
    line = '"tfrt.constant.i32"() {value = 1 : i64} : () -> i32'
    assert line in print_program(parse(function_of(line)))


def test_a_lone_nested_module_stays_nested():
    program = ir.Program((), modules=(ir.Program((), name="inner"),))
    assert parse(print_program(program)) == program


def test_a_python_object_is_refused():
    program = ir.Program((), {"v": ir.ArrayAttr((ir.PythonAttr(object(), "a lambda"),))})
    with pytest.raises(ProgramError, match="cannot store a lambda"):
        print_program(program)


def test_text_that_is_no_type_is_refused():
    function = ir.Function("f", ("i32) {",), (), kind="native")
    with pytest.raises(ProgramError, match="not an MLIR type"):
        print_program(ir.Program((function,)))
