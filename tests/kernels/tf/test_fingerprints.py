"""FarmHash as machine code gives what it does on NumPy, which is compared with TensorFlow."""

import random
import threading

import numpy as np
import pytest

import asyncrt
from asyncrt.native import background
from asyncrt.native.routines import Routine
from asyncrt_kernels.tf import farmhash, fingerprints
from tests.kernels.tfrt_fallback_async.programs import expand

pytest.importorskip("llvmlite")

BUCKETS = 2**63 - 1
PROGRAM = f"""
func.func @f(%x: !t) -> !t {{
  %y = "tf.StringToHashBucketFast"(%x) {{num_buckets = {BUCKETS} : i64}} : 1
  tfrt.return %y : !t
}}
"""
_choices = random.Random(0)
TEXTS = np.array([_choices.randbytes(size) for size in [*range(400), 4096, 100_001]], object)


@pytest.fixture
def routine(monkeypatch):
    """A routine that no earlier test has compiled."""
    fresh = Routine(fingerprints._emit, parameters=3)
    monkeypatch.setattr(fingerprints, "ROUTINE", fresh)
    return fresh


def wait_for_the_compiler():
    done = threading.Event()
    background.submit(done.set)
    done.wait()


async def hashed(strings, native="always"):
    async with asyncrt.Runtime(native=native, compile="auto") as runtime:
        return (await runtime.load(asyncrt.parse(expand(PROGRAM)))["f"](strings)).numpy()


async def test_machine_code_hashes_every_length_and_layout(routine, monkeypatch):
    routine.compile()
    layouts = [TEXTS, TEXTS[::-3], TEXTS.reshape(2, -1).T, TEXTS[7, ...], TEXTS[:9].repeat(4000)]
    expected = [farmhash.fingerprints(strings) % np.uint64(BUCKETS) for strings in layouts]
    monkeypatch.delattr(farmhash, "fingerprints")
    for strings, wanted in zip(layouts, expected, strict=True):
        np.testing.assert_array_equal(await hashed(strings), wanted.astype(np.int64), strict=True)


def test_machine_code_reads_nothing_but_bytes(routine):
    routine.compile()
    others = np.array([b"a", np.bytes_(b"hello")], object)
    assert fingerprints._by_either(others)[1] == 0xB48BE5A931380CE8
    assert fingerprints._by_either(TEXTS[:0]).shape == (0,)
    with pytest.raises(TypeError):
        fingerprints._by_either(np.array([b"a", None], object))


@pytest.mark.parametrize(("native", "compiles"), [("always", True), ("never", False)])
async def test_slow_hashing_brings_machine_code_if_it_is_allowed(routine, native, compiles):
    await hashed(TEXTS.repeat(10), native)
    wait_for_the_compiler()
    assert (routine.code is not None) == compiles
