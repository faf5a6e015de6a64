import gc

import numpy as np
import pytest

from asyncrt import ir, load
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse
from tests.formats.bef.support import (
    EXTRA,
    OPTIONAL,
    PINNED_BEF,
    REGISTER_TYPES,
    assemble,
    body,
    function_of,
    join,
    kernel,
    refusal,
    split,
    vbr,
    with_value,
    without,
    words,
)

DECLARED = """
func.func @step(%n: i32, %go: i1) -> (i32, i1, i1) {
  tfrt.return %n, %go, %go : i32, i1, i1
}
func.func @pass(%n: i32) -> i32 {
  tfrt.return %n : i32
}
func.func @main() -> !tfrt.chain {
  %ch = tfrt.new.chain
  %no = tfrt.constant.i1 false
  %half = tfrt.constant.f32 0.5
  %n = tfrt.constant.i32 -3
  %a:2 = tfrt.while %no @step(%n, %no) parallel_iterations(2) : (i32, i1) -> (i32, i1)
  %b = tfrt.cond %no @pass @pass(%a#0) : (i32) -> (i32)
  %c = tfrt.case %n [@pass, @pass, @pass](%b) : (i32) -> (i32)
  %d = tfrt.repeat.i32 %n, %c : i32 {
    tfrt.return %c : i32
  }
  %e = "tfrt_test.identity"(%d) : (i32) -> i32
  %s = "tfrt_sht.create_tensor"() {shape = [1], values = ["é"]} : () -> !tfrt_tensor.tensor
  %done = tfrt.print.i32 %e, %ch
  tfrt.return %done : !tfrt.chain
}
"""


@pytest.mark.parametrize("dropped", [OPTIONAL, *zip(OPTIONAL)])
def test_declarations_stand_in_for_the_optional_sections(dropped):
    program = parse(DECLARED)
    assert read_bef(without(write_bef(program, costs=False), *dropped)) == program


def test_an_unknown_kernel_in_a_stripped_file_spoils_only_its_own_function():
    unknown = 'func.func @odd() { %r = "x.k"() {v = 1} : () -> i32\n tfrt.return }'
    *known, odd = read_bef(without(write_bef(parse(DECLARED + unknown)), *OPTIONAL)).functions
    assert tuple(known) == parse(DECLARED).functions
    assert isinstance(odd.ops[0].attributes["attribute0"], ir.OpaqueAttr)
    assert odd.register_types == (ir.OBJECT_TYPE,)


async def test_a_stripped_kernel_that_needs_no_attribute_may_have_some():
    program = parse("""func.func @f(%x: i32) -> i32 {
      %y = tfrt.add.i32 %x, %x {device = "/device:CPU:0"}
      tfrt.return %y : i32
    }""")
    assert await load(read_bef(without(write_bef(program), *OPTIONAL)))["f"](2) == 4


def test_a_stripped_file_with_undeclared_attributes_is_refused():
    program = function_of('%a = "tfrt.constant.i32"() {other = 1, value = 2 : i32} : () -> i32')
    section, message = refusal(without(write_bef(program), *OPTIONAL))
    assert section == "functions"
    assert "lacks the optional sections, and 'tfrt.constant.i32' has 2 attributes" in message


@pytest.mark.parametrize("section_id", [11, EXTRA, 255])
def test_an_unknown_section_is_skipped(section_id):
    data = PINNED_BEF.read_bytes()
    assert read_bef(data + bytes([section_id]) + vbr(5 << 1) + b"other") == read_bef(data)


def test_sections_may_come_in_any_order_and_locations_may_be_missing():
    data = PINNED_BEF.read_bytes()
    program = read_bef(without(join(dict(reversed(split(data).items()))), 6, 7))
    assert program == read_bef(data)
    assert {op.location for op in program.functions[2].ops} == {None}


def test_kernels_and_registers_in_any_order_are_put_in_order():
    kernels = [kernel([0, 3], [1]), kernel([2], [0]), kernel([], [2])]
    sections = assemble(body(kernels, 5, returns=[1, 3], arguments=[3]), arguments=1, results=2)
    sections[REGISTER_TYPES] = vbr(1, 5, 0, 0, 0, 0, 0)
    expected = parse("""
        func.func @f(%x: i32) -> (i32, i32) {
          %a = "x.k"() : () -> i32
          %b = "x.k"(%a) : (i32) -> i32
          %c = "x.k"(%b, %x) : (i32, i32) -> i32
          tfrt.return %c, %x : i32, i32
        }""")
    assert read_bef(join(sections)) == expected


def test_a_dense_value_is_a_view_of_the_file():
    data = write_bef(function_of('"x.k"() {v = dense<[1.0, 2.0]> : tensor<2xf64>} : () -> ()'))
    array = read_bef(data).functions[0].ops[0].attributes["v"].plain()
    assert array.tolist() == [1.0, 2.0]
    assert array.flags.aligned
    assert np.shares_memory(array, np.frombuffer(data, np.uint8))


@pytest.mark.parametrize("switch", [gc.disable, gc.enable])
def test_the_collector_is_left_as_it_was(switch):
    try:
        switch()
        read_bef(PINNED_BEF.read_bytes())
        refusal(b"junk")
        assert gc.isenabled() == (switch is gc.enable)
    finally:
        gc.enable()


def test_a_function_name_value_is_a_string():
    (function,) = read_bef(with_value(26, words(2) + b"fn")).functions
    assert list(function.ops[0].attributes.values()) == [ir.StringAttr(b"fn")]


def test_made_up_names_keep_the_order_of_many_functions():
    names = [f"f{index}" for index in range(12)]
    text = "".join(f"func.func private @{name}() attributes {{tfrt.native}}\n" for name in names)
    references = ", ".join(f"@{name}" for name in names)
    text += f'func.func @g() {{ "x.k"() {{a = [{references}], function03 = 1}} : () -> ()'
    program = read_bef(write_bef(parse(text + "\n tfrt.return }"), costs=False))
    attributes = dict(program.functions[-1].ops[0].attributes)
    assert attributes.pop("function03") == ir.IntAttr(1)
    assert [attributes[key].name for key in sorted(attributes)] == names
