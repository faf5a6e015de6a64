"""The dialects' values as Python code passes and receives them."""

import subprocess
import sys

import numpy as np
import pytest

import asyncrt

PROGRAM = """
func.func @fill(%t: !tfrt_tensor.tensor) -> (!tfrt_tensor.tensor, !tfrt.chain) {
  %ch0 = tfrt.new.chain
  %ch1 = tfrt_dht.fill_tensor_with_constant.i32 %t, %ch0 7 : i32
  tfrt.return %t, %ch1 : !tfrt_tensor.tensor, !tfrt.chain
}
func.func @sparse(%ch: !tfrt.chain, %t: !tfrt_tensor.tensor) -> !tfrt_tensor.tensor {
  %s:2 = coo.convert_dht_to_coo.f32.3 %t, %ch
  tfrt.return %s#0 : !tfrt_tensor.tensor
}
func.func @double(%h: !corert.tensorhandle) -> !corert.tensorhandle {
  %null = corert.create_null_op_handler
  %cpu = corert.create_cpu_op_handler %null
  %sum = corert.executeop(%cpu) "tfrt_test.add"(%h, %h) : 1
  tfrt.return %sum : !corert.tensorhandle
}
func.func @count(%shape: !ts.shape) -> i64 {
  %n = ts.get_num_elements %shape
  tfrt.return %n : i64
}
func.func @threads(%ch: !tfrt.chain) -> (i32, i32, i32) {
  %a = tfrt_test.get_thread_id %ch
  %b = tfrt_test.get_thread_id %ch
  %c = tfrt_test.get_thread_id %ch {_tfrt_cost = 100000}
  tfrt.return %a, %b, %c : i32, i32, i32
}
"""


@pytest.fixture
async def loaded(tier):
    async with asyncrt.Runtime() as runtime:
        yield runtime.load(asyncrt.parse(PROGRAM))


async def test_a_kernel_that_writes_leaves_the_callers_array_alone(loaded):
    mine = np.zeros((2, 3), np.int32).T
    filled = await loaded["fill"](mine)
    assert isinstance(filled, asyncrt.FallbackTensor)
    assert filled.numpy().tolist() == [[7, 7]] * 3
    assert not mine.any()


async def test_a_sparse_result_comes_back_dense(loaded):
    tensor = np.random.default_rng(0).integers(-1, 2, (2, 3, 4)).astype(np.float32)
    np.testing.assert_array_equal((await loaded["sparse"](tensor)).numpy(), tensor, strict=True)


@pytest.mark.parametrize("size", [2, 2_000_000])
async def test_an_op_overflows_in_silence_wherever_it_runs(loaded, size):
    doubled = await loaded["double"](np.full(size, 3e38, np.float32))
    assert np.isposinf(doubled.numpy()).all()


async def test_a_failure_has_tfrts_code(loaded):
    with pytest.raises(asyncrt.KernelError, match="unsupported dtype") as raised:
        await loaded["double"](["text"])
    assert raised.value.code == "Internal"


async def test_a_shape_is_any_sequence_of_dimensions(loaded):
    assert await loaded["count"]([2, np.int8(100)]) == 200
    with pytest.raises(ValueError, match="negative dimension"):
        await loaded["count"]([-1])


async def test_thread_ids_tell_the_loop_from_a_worker(loaded):
    first, second, costly = await loaded["threads"]()
    assert first == second != costly


def windows_maximum(image, pool, strides, padding):
    """Max pooling by its definition: pad with -inf, then look at each window."""
    pads = [(0, 0)] * 4
    if padding == "same":
        for axis, (size, stride) in enumerate(zip(pool, strides, strict=True), start=1):
            length = image.shape[axis]
            total = max((-(-length // stride) - 1) * stride + size - length, 0)
            pads[axis] = (total // 2, total - total // 2)
    padded = np.pad(image, pads, constant_values=-np.inf)
    windows = np.lib.stride_tricks.sliding_window_view(padded, pool, axis=(1, 2))
    return windows[:, :: strides[0], :: strides[1]].max(axis=(-2, -1))


@pytest.mark.parametrize("padding", ["same", "valid"])
@pytest.mark.parametrize(
    ("pool", "strides"), [((3, 2), (1, 2)), ((1, 5), (4, 3)), ((4, 4), (2, 1))]
)
async def test_max_pooling_takes_each_windows_maximum(pool, strides, padding):
    image = np.random.default_rng(0).normal(size=(2, 7, 6, 3)).astype(np.float32)
    expected = windows_maximum(image, pool, strides, padding)
    program = asyncrt.parse(f"""
    func.func @f(%ch: !tfrt.chain, %x: !tfrt_tensor.tensor) -> (!tfrt_tensor.tensor, !tfrt.chain) {{
      %y = tfrt_dht.create_uninitialized_tensor.f32.4 {list(expected.shape)}
      %done = tfrt_test.max_pooling_2d.f32 %x, %y, %ch {{padding = "{padding}",
          pool_size = [{pool[0]} : i32, {pool[1]} : i32],
          strides = [{strides[0]} : i32, {strides[1]} : i32]}}
      tfrt.return %y, %done : !tfrt_tensor.tensor, !tfrt.chain
    }}""")
    async with asyncrt.Runtime() as runtime:
        np.testing.assert_array_equal((await runtime.load(program)["f"](image)).numpy(), expected)


def test_the_scalar_dialects_import_without_numpy():
    code = (
        "import sys; from asyncrt_kernels import native, tfrt_test, tfrt_tutorial, ts;"
        "sys.exit('numpy' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
