"""A dropped model is freed at once, with no help from the collector."""

import contextlib
import json

import pytest

import asyncrt
from tests.formats.tensorflow.support import FIXTURES
from tests.kernels.tfrt_fallback_async.programs import expand, floats
from tests.runtime.support import no_program_in_a_cycle
from tests.support import ROOT

HOT = 40  # calls, after which a function is specialised


async def use(source, calls, **options):
    """Load a model, make each call, which is a name and its inputs, and drop the model."""
    async with asyncrt.Runtime() as runtime:
        model = runtime.load(source, **options)
        for name, inputs in calls:
            with contextlib.suppress(asyncrt.KernelError):
                await model[name](**inputs)


def recorded_calls(folder):
    calls = map(json.loads, (folder / "calls.jsonl").read_text().splitlines())
    return [(call["signature"], call["inputs"]) for call in calls]


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
async def test_a_fixture_is_freed(folder, tier):
    calls = [call for call in recorded_calls(folder) if call[0] != "rare"]
    with no_program_in_a_cycle():
        await use(folder, HOT * calls)


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
async def test_a_fixture_that_may_fall_back_on_tensorflow_is_freed(folder):
    pytest.importorskip("tensorflow")
    with no_program_in_a_cycle():
        await use(folder, recorded_calls(folder), fallback="tensorflow")


@pytest.mark.parametrize(
    "op",
    [
        '"tf.Range"(%n, %n, %n)',  # It is bound again once its dtype is known.
        '"tf.Sum"(%x, %n) {T = f32}',  # These three are prepared again for each axis or padding.
        '"tf.Split"(%n, %x) {num_split = 1}',
        '"tf.Pad"(%x, %n) {T = f32}',
    ],
)
async def test_an_op_that_is_bound_late_does_not_keep_its_program(op, tier):
    text = f"func.func @f(%x: !t, %n: !t) -> !t {{\n %y = {op} : 1\n tfrt.return %y : !t\n}}"
    with no_program_in_a_cycle():
        await use(asyncrt.parse(expand(text)), [("f", {"x": floats(1), "n": 0})])


@pytest.mark.parametrize(
    "source", sorted((ROOT / "tests/kernels/dialects").glob("*.mlir")), ids=lambda path: path.stem
)
def test_linking_the_kernels_of_a_dialect_makes_no_cycle(source):
    with no_program_in_a_cycle():
        assert list(asyncrt.Runtime().load(source).values())
