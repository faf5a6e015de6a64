"""Whole models against the answers that TensorFlow gave, on both tiers and again through BEF."""

import json

import pytest

import asyncrt
from asyncrt.formats.tensorflow import read_tensorflow
from asyncrt.values.tensor import as_array
from tests.formats.tensorflow.support import (
    CASES,
    FIXTURES,
    arrays,
    assert_matches,
    load,
    through_bef,
)
from tests.runtime.support import no_program_in_a_cycle
from tests.support import needs_shared

stored = pytest.mark.parametrize("as_bef", [False, True], ids=["direct", "bef"])


async def check_shared_model(file, bef_folder=None):
    case, folder = json.loads(file.read_text()), file.parent
    source = folder / ("saved_model" if case["signature"] else "graph.pb")
    options = {key: case[key] for key in ("tags", "inputs", "outputs") if key in case}
    if bef_folder is not None:
        source, options = through_bef(read_tensorflow(source, **options), bef_folder), {}
    if "fallback_ops" in case:
        pytest.importorskip("tensorflow")
        options["fallback"] = "tensorflow"
    async with asyncrt.Runtime() as runtime:
        function = runtime.load(source, **options)[case["signature"] or "main"]
        for call in range(case["calls"]):
            inputs = arrays(folder / f"call{call}.in.npz")
            if message := case.get("errors", {}).get(str(call)):
                with pytest.raises(asyncrt.KernelError, match=message):
                    await function(**inputs)
            else:
                expected = arrays(folder / f"call{call}.out.npz")
                assert_matches(await function(**inputs), expected, case["rtol"], case["atol"])


# These models are slow to load, so each of the two runs covers several things. The fixtures below
# take every combination of tier, loop and storage.


@needs_shared
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
async def test_a_shared_model_gives_its_recorded_outputs_and_is_freed(file, monkeypatch):
    monkeypatch.setenv("ASYNCRT_COMPILE", "never")
    if "fallback_ops" in json.loads(file.read_text()):
        pytest.importorskip("tensorflow")  # Its import leaves cycles that reach the frames above.
    with no_program_in_a_cycle():
        await check_shared_model(file)


@needs_shared
@pytest.mark.parametrize("file", CASES, ids=lambda file: file.parent.name)
async def test_a_shared_model_gives_them_compiled_from_bef(file, monkeypatch, tmp_path):
    monkeypatch.setenv("ASYNCRT_COMPILE", "always")
    monkeypatch.setenv("ASYNCRT_NATIVE", "never")
    await check_shared_model(file, tmp_path)


@stored
@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
async def test_a_fixture_gives_its_recorded_outputs(folder, as_bef, tier, tmp_path):
    model = load(through_bef(read_tensorflow(folder), tmp_path) if as_bef else folder)
    for line in (folder / "calls.jsonl").read_text().splitlines():
        call = json.loads(line)
        if call["signature"] != "rare":
            outputs = await model[call["signature"]](**call["inputs"])
            expected = {k: as_array(v).astype(outputs[k].dtype) for k, v in call["outputs"].items()}
            assert_matches(outputs, expected)


@pytest.mark.parametrize("folder", FIXTURES, ids=lambda folder: folder.name)
def test_an_imported_program_survives_as_text(folder):
    program = read_tensorflow(folder)
    assert asyncrt.parse(asyncrt.to_mlir(program)) == program
