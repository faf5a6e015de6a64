"""Programs that version 0.1.0 stored still give their answers. Never write `released/` anew.

It holds a traced function from `asyncrt.save`, and three of the project's SavedModels from
`asyncrt translate`, each beside calls with TensorFlow's answers. `bef/pinned.bef` pins the bytes of
the format, whereas these pin what the kernels and attributes in a stored program mean.
"""

import json
from pathlib import Path

import numpy as np
import pytest

import asyncrt
from asyncrt.values.tensor import as_array

RELEASED = Path(__file__).with_name("released")


@asyncrt.kernel(name="released.scale", cost=1)
def scale(x, *, by: int = 2):
    return x * by


@asyncrt.kernel(name="released.less", cost=1)
def less(a, b):
    return a < b


@asyncrt.kernel(name="released.split", results=2)
def split(x):
    return divmod(x, 10)


@asyncrt.kernel(name="released.append", effect=True)
async def append(log, x):
    log.append(12 // x)


@pytest.mark.parametrize("name", ["traced.mlir", "traced.bef"])
async def test_a_saved_function_gives_its_answers(name, tier):
    traced, log = asyncrt.Runtime().load(RELEASED / name)["traced"], []
    result = await traced(3, row={"limit": 10}, log=log)
    array = result.pop("array")
    assert (array.dtype, array.tolist()) == (np.int16, [[1, 2]])
    assert result == {
        "mapped": [5, 10, 5 * 2**70],
        "power": 192,
        "recovered": ({"why": (1.5, b"\xff")}, [3, None]),
    }
    assert log == [4, 2]  # The effect between these two failed, and was recovered.


@pytest.mark.parametrize("native", ["never", "always"])
@pytest.mark.parametrize("name", ["account.bef", "layers.bef", "service.mlir"])
async def test_a_translated_model_gives_tensorflows_answers(name, native):
    path = RELEASED / name
    model = asyncrt.Runtime(native=native).load(path)
    for call in map(json.loads, path.with_suffix(".jsonl").read_text("utf-8").splitlines()):
        outputs = await model[call["signature"]](**call["inputs"])
        assert outputs.keys() == call["outputs"].keys()
        for key, tensor in outputs.items():
            expected = as_array(call["outputs"][key]).astype(tensor.dtype)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(tensor.numpy(), expected, 1e-4, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(tensor.numpy(), expected, strict=True)
