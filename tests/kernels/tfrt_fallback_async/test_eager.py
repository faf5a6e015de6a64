"""`fallback="tensorflow"`."""

import gc
import subprocess
import sys
import threading

import numpy as np
import pytest

from asyncrt import KernelError, ProgramError
from asyncrt.registry import dtypes
from tests.kernels.tfrt_fallback_async.programs import expand, floats, listed, load, one_op

needs_tensorflow = pytest.mark.usefixtures("tf")
FALLBACK = {"fallback": "tensorflow"}


@pytest.fixture
def executed(tf, monkeypatch):
    """The thread, inputs and outputs of each op that TensorFlow runs, by its name."""
    from tensorflow.python.eager import execute

    calls, original = {}, execute.execute

    def spy(op_name, count, inputs, *rest, **options):
        outputs = original(op_name, count, inputs, *rest, **options)
        calls[op_name.decode()] = (threading.current_thread(), inputs, outputs)
        return outputs

    monkeypatch.setattr(execute, "execute", spy)
    return calls


async def test_ops_run_off_the_loop_and_pass_tensors_without_converting(executed, tier):
    text = """
    func.func @f(%x: !t) -> !t {
      %a = "tf.Lgamma"(%x) {T = f32} : 1
      %b = "tf.BesselI0"(%a) {T = f32} : 1
      %c = "tf.Neg"(%b) {T = f32} : 1
      tfrt.return %c : !t
    }
    """
    np.testing.assert_allclose(await load(text, **FALLBACK)["f"](floats(1, 2)), [-1, -1], 1e-6)
    assert sorted(executed) == ["BesselI0", "Lgamma"]
    assert threading.current_thread() not in [thread for thread, _, _ in executed.values()]
    assert executed["BesselI0"][1][0] is executed["Lgamma"][2][0]


@needs_tensorflow
@pytest.mark.parametrize(
    ("call", "given", "expected"),
    [
        ('"tf.EncodeBase64"(%x0) {pad = true}', b"a", b"YQ=="),
        ('"tf.DecodeRaw"(%x0) {out_type = i16}', [b"\1\0"], [[1]]),
        ('"tf.Lgamma"(%x0) {T = f32}', np.float32(1), 0),
        ('"tf.Lgamma"(%x0) {T = f32}', floats(), []),
        ('"tf.DeepCopy"(%x0) {T = bf16}', np.array([2], dtypes.BY_NAME["bfloat16"].numpy), [2]),
        ('"tf.DeepCopy"(%x0) {T = i1}', [True, False], [True, False]),
        ('"tf.DebugGradientIdentity"(%x0) {T = !corert.qint8}', np.int8([-3]), [-3]),
        ('"tf.Cast"(%x0) {SrcT = complex<f32>, DstT = f16, Truncate = true}', np.csingle(2), 2),
    ],
)
async def test_values_and_attributes_cross_over(call, given, expected):
    assert listed(await one_op(call, **FALLBACK)(given)) == expected


@needs_tensorflow
async def test_failure_keeps_tensorflows_message_and_code():
    with pytest.raises(KernelError, match="not invertible") as caught:
        await one_op('"tf.MatrixInverse"(%x0) {T = f32}', **FALLBACK)(floats([0]))
    assert caught.value.code == "InvalidArgument"


@needs_tensorflow
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ('"tf.Nonesuch"(%x0)', "neither asyncrt nor TensorFlow"),
        ('"tf.Lgamma"(%x0) {fast = true}', "unknown attribute 'fast'"),
    ],
)
def test_what_tensorflow_lacks_too_is_refused(call, message):
    with pytest.raises(ProgramError, match=message):
        one_op(call, **FALLBACK)


@needs_tensorflow
async def test_tensorflows_op_updates_a_variable_of_ours(tier):
    text = """
    func.func @f(%ch: !ch, %x: !t, %y: !t) -> !t {
      %v = "tf.VarHandleOp"() {dtype = f32, shared_name = "v"} : 1
      %c1 = seq(%ch) "tf.AssignVariableOp"(%v, %x) {dtype = f32}
      %at = fb.const_dense_tensor dense<[1]> : tensor<1xi32>
      %c2 = seq(%c1) "tf.ResourceScatterDiv"(%v, %at, %y) {dtype = f32, Tindices = i32}
      %c3, %r = seq(%c2) "tf.ReadVariableOp"(%v) {dtype = f32} : 1
      tfrt.return %r : !t
    }
    """
    assert listed(await load(text, **FALLBACK)["f"](floats(8, 8), floats(4))) == [8, 2]


TABLE = """
func.func @size(%table: !t) -> !t {
  %n = "tf.LookupTableSizeV2"(%table) : 1
  tfrt.return %n : !t
}
func.func @insert(%ch: !ch, %k: !t) -> (!t, !t) {
  %t = "tf.MutableHashTableOfTensorsV2"()
    {key_dtype = i64, value_dtype = i64, value_shape = #corert.shape<1>, shared_name = "t"} : 1
  %one = fb.const_dense_tensor dense<1> : tensor<1x1xi64>
  %c1 = seq(%ch) "tf.LookupTableInsertV2"(%t, %k, %one) {Tin = i64, Tout = i64}
  %c2, %direct = seq(%c1) "tf.LookupTableSizeV2"(%t) : 1
  %c3, %late = seq(%c2) "tf.Identity"(%t) {T = !corert.resource} : 1
  %passed = tfrt.call @size(%late) : (!t) -> !t
  tfrt.return %direct, %passed : !t, !t
}
"""


async def test_tensorflows_resource_belongs_to_one_load_and_serves_our_ops(executed, tier):
    insert = load(TABLE, **FALLBACK)["insert"]
    await insert([1])
    assert list(map(listed, await insert([2]))) == [2, 2]
    assert list(map(listed, await load(TABLE, **FALLBACK)["insert"]([3]))) == [1, 1]


async def test_tensorflows_resource_is_destroyed_with_its_program(executed, tf):
    insert = load(TABLE, **FALLBACK)["insert"]
    (handle,) = executed["MutableHashTableOfTensorsV2"][2]
    assert tf.raw_ops.LookupTableSizeV2(table_handle=handle) == 0
    del insert
    gc.collect()
    with pytest.raises(tf.errors.NotFoundError):
        tf.raw_ops.LookupTableSizeV2(table_handle=handle)


def test_missing_extra_gives_the_install_command():
    text = expand('func.func @f(%x: !t) -> !t { %y = "tf.Lgamma"(%x) : 1 tfrt.return %y : !t }')
    script = (
        "import asyncrt, sys\n"
        "sys.modules['tensorflow'] = None\n"
        "asyncrt.load(asyncrt.parse(sys.argv[1]), fallback='tensorflow')['f']"
    )
    result = subprocess.run([sys.executable, "-c", script, text], capture_output=True, text=True)
    assert "ProgramError" in result.stderr
    assert 'pip install ".[tensorflow]"' in result.stderr


@needs_tensorflow
@pytest.mark.parametrize("empty", ["", "Tcontext_dense = [], context_dense_shapes = [],"])
async def test_empty_lists_are_passed_on_whether_written_or_left_out(empty, monkeypatch):
    monkeypatch.setattr("asyncrt_kernels.tfrt_fallback_async.execute.find_op", lambda name: None)
    text = f"""
    func.func @f(%record: !t, %none: !t, %keys: !t, %flags: !t) -> !t {{
      %y, %lengths = "tf.ParseSequenceExampleV2"(
        %record, %none, %none, %none, %none, %none, %keys, %none, %flags
      ) {{
        {empty} Nfeature_list_dense = 1, feature_list_dense_types = [i64],
        feature_list_dense_shapes = [#corert.shape<>]
      }} : 2
      tfrt.return %lengths : !t
    }}
    """
    strings = (np.array(each, object) for each in ([b""], [], [b"k"]))
    assert listed(await load(text, **FALLBACK)["f"](*strings, np.array([True]))) == [0]
