"""`fn.batched(...)`: concurrent calls of a tensor function, joined on their first axis."""

import asyncio

import numpy as np
import pytest

import asyncrt
from tests.support import ROOT

HOUR = 3600  # A batch with this timeout starts only when it is full.
MODELS = ROOT / "tests" / "formats" / "tensorflow" / "models"
IMAGES = np.random.default_rng(0).random((5, 2, 3, 1), np.float32)


async def test_calls_of_a_signature_share_a_batch_and_get_their_own_rows(tier):
    async with asyncrt.Runtime(max_in_flight=2) as runtime:
        plain = runtime.load(MODELS / "layers")["normalize"]
        batched = plain.batched(max_batch_size=5, batch_timeout=HOUR)
        await batched.warm_up()
        first, second = await asyncio.gather(batched(IMAGES[:2]), batched(image=IMAGES[2:]))
        joined = np.concatenate([first["y"], second["y"]])
        np.testing.assert_allclose(joined, (await plain(IMAGES))["y"], rtol=1e-5)
        assert runtime.stats()["batches"]["normalize"]["count"] == 1
        with pytest.raises(ValueError, match="does not fit"):
            await batched(IMAGES[0])


async def test_it_can_be_called_in_a_trace(tier):
    normalize = asyncrt.load(MODELS / "layers")["normalize"]
    batched = normalize.batched(max_batch_size=2, batch_timeout=HOUR)
    traced = asyncrt.function(lambda image: batched(image)["y"])
    rows = await asyncio.gather(traced(IMAGES[:1]), traced(IMAGES[1:2]))
    np.testing.assert_allclose(np.concatenate(rows), (await normalize(IMAGES[:2]))["y"], rtol=1e-5)


async def test_a_traced_function_gets_arrays_and_a_large_call_is_cut_up(tier):
    sizes = []

    @asyncrt.kernel(cost=1)
    def double(x):
        sizes.append(len(x))
        if (x < 0).any():
            raise ValueError("negative")
        return {"y": 2 * x}

    batched = asyncrt.function(lambda x: double(x)).batched(max_batch_size=2, batch_timeout=HOUR)
    assert (await batched([1, 2, 3]))["y"].tolist() == [2, 4, 6]
    good, bad = await asyncio.gather(batched([1]), batched([-1]), return_exceptions=True)
    assert (good["y"].tolist(), type(bad)) == ([2], ValueError)
    assert sizes == [2, 1, 2, 1, 1]


async def test_a_result_must_have_a_row_for_each_row():
    total = asyncrt.kernel(cost=1)(lambda x: x.sum())
    with pytest.raises(asyncrt.KernelError, match=r"2 rows gave a result of shape \[\]"):
        await asyncrt.function(lambda x: total(x)).batched()([1, 2])


def test_only_a_function_of_tensors_can_be_batched():
    program = asyncrt.load(asyncrt.parse("func.func @f(%a: i32) -> i32 { tfrt.return %a : i32 }"))
    with pytest.raises(TypeError, match="only tensors"):
        program["f"].batched()
    for options in ({"max_batch_size": 0}, {"batch_timeout": -1}):
        with pytest.raises(ValueError, match=next(iter(options))):
            program["f"].batched(**options)
