"""The dialect's forms, its constants and its small kernels."""

import numpy as np
import pytest

import asyncrt
from asyncrt import FallbackTensor, KernelError, ProgramError
from tests.kernels.tfrt_fallback_async.programs import expand, floats, listed, load, one_op

EVERY_FORM = """
func.func @twice(%x: !t) -> !t {
  tfrt.return %x : !t
}
func.func @f(%ch: !ch, %a: !tfrt_fallback.tf_allocator) -> (!ch, !t, i1) {
  %c0 = fb.createop(%ch) key(3) device("/CPU:0") "Neg"() {T = f32} num_args(1)
  %x = fb.const_dense_tensor dense<[1.0, 2.0]> : tensor<2xf32>
  %s = fb.const_string_tensor {shape = [2], value = ["a"]}
  %p = fb.const_tensor_proto "\\08\\01\\12\\00"
  %x1, %x2 = fb.copy_if_small %x : (!t) -> (!t, !t)
  %n1 = fb.executeop key(3) cost(7) device("/CPU:0") "Neg"(%x1) {T = f32} : 1
  %c1, %n2 = fb.executeop.seq(%c0) key(3) cost(7) device("/CPU:0") "Square"(%n1) {T = f32} {} : 1
  %n3 = fb.executeop.allocator(%a) key(4) cost(7) device("/CPU:0") "Sub"(%n2, %x2) {T = f32} : 1
  %c2, %n4 = fb.executeop.seq.allocator(%c1, %a) key(3) cost(7) device("/CPU:0") "Neg"(%n3) : 1
  %c3 = fb.set_resource %c2, %n4 {device = "/CPU:0", index = 5}
  %c4, %kept = fb.get_resource %c3 {device = "/CPU:0", indices = [5]} : (!ch) -> (!ch, !t)
  %y = fb.batch_function device("/CPU:0") @twice(%kept)
    {Tin = [f32], max_batch_size = 2, batch_timeout_micros = 0} : 1
  %b = fb.predicate %s
  tfrt.return %c4, %y, %b : !ch, !t, i1
}
"""


def constant(line):
    return load(f"func.func @f() -> !t {{\n  %x = {line}\n  tfrt.return %x : !t\n}}")["f"]


async def test_every_kernel_runs_from_its_custom_form(tier):
    tensor, truth = await load(EVERY_FORM)["f"](object())
    assert (listed(tensor), truth) == ([0, -2], True)


def test_custom_forms_print_to_an_equal_program():
    program = asyncrt.parse(expand(EVERY_FORM))
    assert asyncrt.parse(asyncrt.to_mlir(program)) == program


async def test_every_kernel_survives_a_trip_through_bef(tmp_path):
    asyncrt.save(asyncrt.parse(expand(EVERY_FORM)), tmp_path / "p.bef")
    tensor, _ = await asyncrt.load(tmp_path / "p.bef")["f"](object())
    assert listed(tensor) == [0, -2]


@pytest.mark.parametrize(
    "line",
    [
        "fb.const_dense_tensor dense<3> : tensor<2x2xi32>",
        'fb.const_string_tensor {shape = [2], value = ["a", "b"]}',
        'fb.const_tensor_proto "\\08\\01\\12\\04\\12\\02\\08\\02"',
    ],
)
async def test_constant_is_decoded_once_and_is_read_only(line, tier):
    function = constant(line)
    first, second = (await function()).numpy(), (await function()).numpy()
    assert np.shares_memory(first, second)
    assert not first.flags.writeable


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ('fb.const_tensor_proto "\\ff\\ff"', "TensorProto"),
        ('fb.const_string_tensor {shape = [3], value = ["a", "b"]}', "needs 3 strings or one"),
        ('fb.const_string_tensor {shape = [-1], value = ["a"]}', "list of sizes"),
        ("fb.const_string_tensor {shape = [1], value = [1]}", "string"),
        ('fb.const_string_tensor {shape = [999999, 999999], value = ["a"]}', "over the limit"),
    ],
)
def test_bad_constant_is_refused_at_its_line(line, message):
    with pytest.raises(ProgramError, match=message) as caught:
        constant(line)
    assert caught.value.line == 2


@pytest.mark.parametrize(
    ("value", "truth"),
    [(0, False), (0.5, True), ("", False), ("0", True), ([0], True), ([], False), (np.nan, True)],
)
async def test_predicate_tests_a_scalar_by_value_and_others_by_size(value, truth, tier):
    text = "func.func @f(%x: !t) -> i1 {\n %b = fb.predicate %x\n tfrt.return %b : i1\n}"
    assert await load(text)["f"](value) is truth


RESOURCES = """
func.func @set(%ch: !ch, %x: !t) -> !ch {
  %done = fb.set_resource %ch, %x {device = "", index = 1}
  tfrt.return %done : !ch
}
func.func @get(%ch: !ch) -> !t {
  %done, %x = fb.get_resource %ch {device = "", indices = [1]} : (!ch) -> (!ch, !t)
  tfrt.return %x : !t
}
"""


async def test_resource_belongs_to_one_load_and_not_to_the_caller(tier):
    program, given = load(RESOURCES), floats(1, 2)
    await program["set"](given)
    given[0] = 9
    kept = await program["get"]()
    assert isinstance(kept, FallbackTensor)
    assert listed(kept) == [1, 2]
    with pytest.raises(KernelError, match="no resource has been set at index 1"):
        await load(RESOURCES)["get"]()


@pytest.mark.parametrize(
    ("tensor", "printed"),
    [
        (np.int32([5, 6]), "int32 shape: [2] values: 5 6"),
        (np.float32(0.5), "float shape: [] values: 0.5"),
        (np.int64([[1, 2], [3, 4]]), "int64 shape: [2,2] values: [1 2][3...]..."),
        (np.ones((2, 1, 3)), "double shape: [2,1,3] values: [[1 1 1]]..."),
        (np.ones((0, 2), np.uint8), "uint8 shape: [0,2] values: "),
    ],
)
async def test_a_tensor_prints_as_in_tensorflow(tensor, printed, capsys):
    text = """
    func.func @f(%x: !t) -> !ch {
      %handler = "corert.create_kernel_fallback_op_handler"() : () -> !corert.ophandler
      %ready = "corert.add_kernel_fallback_implicit_conversions"(%handler)
        : (!corert.ophandler) -> !ch
      %done = "fb.print_tensor"(%x, %ready) : (!t, !ch) -> !ch
      tfrt.return %done : !ch
    }
    """
    await load(text)["f"](tensor)
    assert capsys.readouterr().out == f"Tensor<type: {printed}>\n"


@pytest.mark.parametrize(
    ("call", "operands", "code"),
    [
        ('"tf.AddV2"(%x0, %x1)', (floats(1, 2), floats(1, 2, 3)), "InvalidArgument"),
        ('"tf.Fill"(%x0, %x1)', (np.int64([2**29, 2**29]), np.float32(0)), "ResourceExhausted"),
    ],
)
async def test_an_ops_error_has_tensorflows_code(call, operands, code, tier):
    with pytest.raises(KernelError) as raised:
        await one_op(call, 2)(*operands)
    assert raised.value.code == code
