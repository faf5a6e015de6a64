"""How `executeop` finds an op, checks it and runs it."""

import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import asyncrt
from asyncrt import KernelError, ProgramError
from tests.kernels.tfrt_fallback_async.programs import expand, floats, listed, load, one_op


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('"tf.Neg"(%x0) {T = f32, fast = true}', "tf.Neg: unknown attribute 'fast'"),
        ('"tf.Neg"(%x0) {T = i1}', "T = bool is not supported"),
        ('"tf.Neg"(%x0) {T = 1}', "'T' must be a type"),
        ('"tf.Neg"(%x0) {T = !ch}', "not the type of a tensor's elements"),
        ('"tf.Neg"(%x0, %x0)', "number of operands must be 1, not 2"),
        ('"tf.Unpack"(%x0) {num = 2}', "number of results must be 2, not 1"),
        ('"tf.Unpack"(%x0)', "'num' is missing"),
        ('"tf.Cast"(%x0)', "'DstT' is missing"),
        ('"tf.Sum"(%x0, %x0) {keep_dims = "yes"}', "'keep_dims' must be a bool"),
        ('"tf.MirrorPad"(%x0, %x0) {T = f32, mode = "WRAP"}', "mode = 'WRAP' is not supported"),
        ('"tf.Neg"(%x0) {} {f = "g"}', "attributes that name functions"),
    ],
)
def test_bad_op_is_refused_at_its_line(call, message):
    with pytest.raises(ProgramError, match=message) as caught:
        one_op(call)
    assert caught.value.line == 2


async def test_attributes_for_compilers_are_passed_over():
    negate = one_op('"tf.Neg"(%x0) {_class = ["a"], device = "", operand_segment_sizes = [1]}')
    assert listed(await negate(floats(1))) == [-1]


def test_one_error_lists_every_missing_op_that_is_reached():
    text = """
    func.func @inner(%x: !t) -> !t {
      %y = "tf.Zeta"(%x, %x) : 1
      tfrt.return %y : !t
    }
    func.func @unreached(%x: !t) -> !t {
      %y = "tf.Svd"(%x) : 1
      tfrt.return %y : !t
    }
    func.func @f(%x: !t) -> !t {
      %y = "tf.Digamma"(%x) : 1
      %z = tfrt.call @inner(%y) : (!t) -> !t
      tfrt.return %z : !t
    }
    """
    with pytest.raises(ProgramError, match=r'ops Digamma, Zeta; .*fallback="tensorflow"'):
        load(text)["f"]


async def test_operand_of_another_dtype_fails_and_is_not_promoted(tier):
    for call in ('"tf.AddV2"(%x0, %x1) {T = f32}', '"tf.AddV2"(%x0, %x1)'):
        with pytest.raises(KernelError, match="operand 1 must be float32, not int32"):
            await one_op(call, 2)(floats(1), np.int32([1]))


async def test_python_numbers_take_the_declared_dtype_if_nothing_is_lost(tier):
    total = await one_op('"tf.AddV2"(%x0, %x1) {T = f32}', 2)([1.5], [2])
    assert (total.dtype, listed(total)) == (np.float32, [3.5])
    with pytest.raises(KernelError, match="without loss"):
        await one_op('"tf.Neg"(%x0) {T = i32}')([1.5])


async def test_type_that_is_left_out_follows_each_call(tier):
    divide = one_op('"tf.Div"(%x0, %x1)', 2)
    assert listed(await divide(np.int32(-7), np.int32(2))) == -3
    assert listed(await divide(np.float32(-7), np.float32(2))) == -3.5


async def test_floating_point_trouble_is_silent_and_the_callers_setting_stays(tier):
    with np.errstate(all="raise"):
        assert listed(await one_op('"tf.Log"(%x0) {T = f32}')(floats(0))) == [-np.inf]
        assert np.geterr()["divide"] == "raise"


async def test_failure_names_the_op(tier):
    with pytest.raises(KernelError, match="Integer division by zero") as caught:
        await one_op('"tf.FloorDiv"(%x0, %x1) {T = i32}', 2)(np.int32(1), np.int32(0))
    assert "tf.FloorDiv" in "".join(caught.value.__notes__)


async def test_bad_constant_fails_only_if_its_op_runs(tier):
    text = """
    func.func @f(%c: i1, %x: !t) -> !t {
      %y = tfrt.if %c, %x : (!t) -> (!t) {
        %shape = fb.const_dense_tensor dense<[-3]> : tensor<1xi32>
        %z = "tf.Reshape"(%x, %shape) : 1
        tfrt.return %z : !t
      } else {
        tfrt.return %x : !t
      }
      tfrt.return %y : !t
    }
    """
    function = load(text)["f"]
    assert listed(await function(False, floats(1))) == [1]
    with pytest.raises(KernelError, match="-1 or more"):
        await function(True, floats(1))


async def test_chain_reuses_its_own_buffer_and_never_the_callers(tier, monkeypatch):
    monkeypatch.setenv("ASYNCRT_NATIVE", "never")
    steps = "".join(f'%v{i + 1} = "tf.AddV2"(%v{i}, %x) {{T = f32}} : 1\n' for i in range(20))
    text = (
        f'func.func @f(%x: !t) -> !t {{\n %v0 = "tf.Neg"(%x) : 1\n{steps} tfrt.return %v20 : !t }}'
    )
    function, x = load(text)["f"], np.ones(1 << 20, np.float32)
    tracemalloc.start()
    try:
        result = await function(x)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 1.5 * x.nbytes
    assert (x == 1).all() and (result.numpy() == 19).all()


async def test_users_kernel_gets_tensors_and_the_attributes_that_it_names(tier):
    @asyncrt.kernel(name="tf.TestScale", cost=1)
    def scale(x, *, factor, offset=0):
        return x.numpy() * factor + offset

    assert listed(await one_op('"tf.TestScale"(%x0) {T = f32, factor = 3}')(floats(2))) == [6]
    with pytest.raises(ProgramError, match="'factor' is missing"):
        one_op('"tf.TestScale"(%x0)')
    with pytest.raises(ProgramError, match="no attribute 'shift'"):
        one_op('"tf.TestScale"(%x0) {factor = 3, shift = 1}')


async def test_users_kernel_may_be_async_and_take_its_type(tier):
    @asyncrt.kernel(name="tf.TestName")
    async def name(x, *, T):
        return T

    assert listed(await one_op('"tf.TestName"(%x0) {T = f32}')(floats(2))) == b"f32"


def test_small_program_imports_neither_tensorflow_nor_rare_families():
    text = expand('func.func @f(%x: !t) -> !t { %y = "tf.Neg"(%x) : 1 tfrt.return %y : !t }')
    script = (
        "import asyncrt, sys\n"
        "asyncrt.load(asyncrt.parse(sys.argv[1]), fallback='tensorflow')['f']\n"
        "print(*sys.modules)"
    )
    command = [sys.executable, "-c", script, text]
    modules = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()
    assert "asyncrt_kernels.tf.arithmetic" in modules
    assert not {"tensorflow", "ml_dtypes", "asyncrt_kernels.tf.strings"} & set(modules)
