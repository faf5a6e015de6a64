"""Ops that a dialect refuses when their function is linked."""

import re

import pytest

import asyncrt

HEAD = """
func.func @counts(%ch: !tfrt.chain, %n: i32) -> (!tfrt.chain, i32) {
  tfrt.return %ch, %n : !tfrt.chain, i32
}
func.func @f(%ch: !tfrt.chain, %n: i32, %cpu: !corert.ophandler, %h: !corert.tensorhandle) {
"""
HUGE = "[100000, 100000, 100000]"
REFUSALS = {
    "ts.build_shape [2, -1]": "has a negative dimension",
    "tfrt_dht.create_uninitialized_tensor.f32.1 [-4]": "has a negative dimension",
    f"tfrt_dht.create_uninitialized_tensor.f32.3 {HUGE}": "ASYNCRT_MAX_CONSTANT_BYTES",
    f"tfrt_dht.create_uninitialized_tensor.f32.5 {[1] * 65}": "at most 64 dimensions",
    f'corert.const_string_tensor {{shape = {HUGE}, value = [""]}}': "ASYNCRT_MAX_CONSTANT_BYTES",
    'corert.const_string_tensor {shape = [3], value = ["a", "b"]}': "2 values do not fill",
    "corert.const_string_tensor {shape = [1], value = [1]}": "must be of type !corert.string",
    "corert.create_dense_tensor.i32 {shape = [1], value = [1]}": "must be of type i32",
    'corert.executeop(%cpu) "tfrt_test.add"(%h) : 1': "takes 2 tensors and gives 1, not 1 and 1",
    'corert.executeop(%cpu) "tfrt_test.argmax"(%h) : 1': "missing 'axis' attribute",
    'corert.executeop(%cpu) "tfrt_test.argmax"(%h) {axis = "x"} : 1': "of the wrong kind",
    'corert.executeop(%cpu) "tfrt_test.cast"(%h) {type = "i8"} : 1': "only casting to f32/f16",
    'corert.executeop(%cpu) "tfrt_test.create_from_scalar"() {shape = [1]} : 1': "must be a number",
    'corert.executeop(%cpu) "tfrt_test.create_from_scalar"() {shape = [1.0], value = 1} : 1': (
        "must be a list of integers"
    ),
    'corert.executeop(%cpu) "tf.Neg"(%h, %h) : 1': "the number of operands must be 1",
    "corert.while @counts @counts (%ch, %n) : (i32) -> (i32)": "the results of @counts must be",
    '"corert.make_composite_op"() {fn = @counts} : () -> !corert.op': "the arguments of @counts",
    '"tfrt_test.do.async"(%n) : (i32) -> i32': "takes 1 functions or regions, not 0",
    "tfrt_test.do.async %n : (i32) -> (i64) { tfrt.return %n : i32 }": "(i64), not (i32)",
    'tfrt_test.benchmark "b"() duration_secs = 1, max_count = 1 { tfrt.return }': "exactly one",
    '"tfrt_test.multi_arg_result"(%n) : (i32) -> f32': "the results must be (i32), not (f32)",
    '"tfrt_test.flat"() {value = [1, "s"]} : () -> i64': "must be (i64, !tfrt.string)",
    '"tfrt_test.flat"() {value = [i32]} : () -> i64': "only numbers, strings and lists",
}


@pytest.mark.parametrize(("op", "message"), REFUSALS.items())
def test_a_bad_op_is_refused_at_its_line(op, message):
    with pytest.raises(asyncrt.ProgramError, match=re.escape(message)) as refusal:
        asyncrt.load(asyncrt.parse(f"{HEAD}{op}\ntfrt.return\n}}"))["f"]
    assert refusal.value.line == HEAD.count("\n") + 1
