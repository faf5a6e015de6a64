"""A model's variables and batches, under concurrent requests and across a swap."""

import asyncio
import gc
import tracemalloc

import numpy as np
import pytest

import asyncrt
from asyncrt.formats.tensorflow import read_tensorflow
from asyncrt.values.dtypes import BY_NAME
from tests.formats.tensorflow.support import MODELS, const, load, node, read_graph


async def totals(model):
    return np.asarray((await model["repeat"](times=0))["totals"]).tolist()


async def test_each_loaded_model_owns_its_variables(tier):
    program = read_tensorflow(MODELS / "account")
    first, second = load(program), load(program)
    await first["deposit"](amount=2)
    assert (await totals(first), await totals(second)) == ([3, 3], [1, 1])


async def test_a_failed_check_leaves_the_state_alone(tier):
    model = load(MODELS / "account")
    with pytest.raises(asyncrt.KernelError, match="must be positive"):
        await model["deposit"](amount=-1)
    assert await totals(model) == [1, 1]


@pytest.mark.parametrize("threshold", [0, 1000], ids=["threads", "inline"])
async def test_concurrent_updates_are_atomic_and_reads_whole(tier, threshold):
    async with asyncrt.Runtime(threads=4, cost_threshold=threshold) as runtime:
        model = runtime.load(MODELS / "account")
        loops = [model["repeat"](times=2) for _ in range(25)]
        results = await asyncio.gather(*(model["deposit"](amount=1) for _ in range(100)), *loops)
        assert await totals(model) == [151, 151]
    for result in results[:100]:
        before, after = np.asarray(result["before"]), np.asarray(result["after"])
        assert before[0] == before[1] < after[0] == after[1]


async def test_concurrent_requests_share_a_batch(tier):
    batched = load(MODELS / "service")["batched"]
    rows = np.float32([[1, 2], [3, 4], [5, 6], [7, 8]])
    results = await asyncio.gather(*(batched(x=[row]) for row in rows))
    assert max(int(np.asarray(result["batch_size"])[0]) for result in results) > 1
    together = np.asarray((await batched(x=rows))["y"])
    np.testing.assert_allclose(np.concatenate([r["y"] for r in results]), together, rtol=1e-6)


@pytest.mark.parametrize("mode", ["auto", "always", "never"])
async def test_a_model_loads_on_a_thread_and_the_old_weights_go_with_its_last_call(mode, tmp_path):
    size = 8 << 20
    f32 = BY_NAME["float32"]

    def load_version(version):
        nodes = [node("x", "Placeholder", dtype=f32), node("y", "MatMul", "x", "w", T=f32)]
        nodes.append(const("w", np.full((1024, size // 4096), version, np.float32)))
        return runtime.load(read_graph(tmp_path, nodes))["main"]

    x = np.ones((1, 1024), np.float32)
    gc.disable()  # A service must not have to wait for the collector.
    tracemalloc.start()
    try:
        async with asyncrt.Runtime(compile=mode) as runtime:
            serving = await asyncio.to_thread(load_version, 1)
            await serving(x=x)
            with_one = tracemalloc.get_traced_memory()[0]
            last_call = serving(x=x)
            serving = await asyncio.to_thread(load_version, 2)
            assert np.asarray((await serving(x=x))["y"])[0, 0] == 2048
            assert tracemalloc.get_traced_memory()[0] > with_one + size * 0.9
            assert np.asarray((await last_call)["y"])[0, 0] == 1024
            await runtime.quiesce()
            assert tracemalloc.get_traced_memory()[0] < with_one + size / 2
    finally:
        tracemalloc.stop()
        gc.enable()
