"""Programs in TFRT's own files give the answers recorded from TensorFlow."""

import json

import numpy as np
import pytest

import asyncrt
from tests.support import SHARED, needs_shared

FOLDER = SHARED / "tfrt" / "fallback"


def tensor(record):
    if record["dtype"] == "string":
        return np.array([v.encode() for v in record["values"]], object).reshape(record["shape"])
    return np.array(record["values"], record["dtype"]).reshape(record["shape"])


@needs_shared
@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
@pytest.mark.parametrize("name", ["attributes", "constants", "mlp", "resources"])
async def test_program_gives_its_recorded_answers(name, suffix, tier):
    program = asyncrt.Runtime().load(FOLDER / f"{name}{suffix}")
    for case in json.loads((FOLDER / f"{name}.json").read_bytes())["cases"]:
        call = program[case["function"]](*map(tensor, case["inputs"]))
        if "error" in case:
            with pytest.raises(asyncrt.KernelError):
                await call
            continue
        results = await call
        results = results if isinstance(results, tuple) else (results,)
        for result, expected in zip(results, map(tensor, case["outputs"]), strict=True):
            assert (result.dtype, result.shape) == (expected.dtype, expected.shape)
            if expected.dtype.kind == "f":
                np.testing.assert_allclose(result, expected, rtol=1e-5, atol=1e-6)
            else:
                assert result.numpy().tolist() == expected.tolist()
