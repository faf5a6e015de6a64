"""A SavedModel's files and signatures, whole and damaged."""

import shutil
import subprocess
import sys

import cramjam
import numpy as np
import pytest
from google.protobuf import text_format

from asyncrt import ProgramError
from asyncrt.formats.tensorflow import read_tensorflow
from asyncrt.formats.tensorflow.messages import SAVED_MODEL_SCHEMA
from asyncrt.formats.tensorflow.sorted_table import masked_crc, read_table
from asyncrt.values.tensor import as_array
from asyncrt.values.tensor_proto import encode_tensor
from tests.formats.tensorflow.support import MODELS, const, function, load, node, through_bef

SHARD = "variables/variables.data-00000-of-00001"
INDEX = "variables/variables.index"


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(MODELS / "service", tmp_path / "my model")


def edit(folder, change):
    file = folder / "saved_model.pb"
    model = SAVED_MODEL_SCHEMA.parse("SavedModel", file.read_bytes())
    change(model)
    file.write_bytes(model.SerializeToString())


async def test_a_translated_model_needs_none_of_its_files(folder, tmp_path):
    stored = through_bef(read_tensorflow(folder), tmp_path)
    shutil.rmtree(folder)
    assert np.asarray((await load(stored)["find"](words=["milk"]))["ids"]).tolist() == [2]
    assert bytes(tmp_path) not in stored.read_bytes()


@pytest.mark.parametrize("name", ["service", "version_1"])
def test_the_text_form_gives_the_same_program(name, tmp_path):
    folder = shutil.copytree(MODELS / name, tmp_path / name)
    model = SAVED_MODEL_SCHEMA.parse("SavedModel", (folder / "saved_model.pb").read_bytes())
    text = text_format.MessageToString(model, descriptor_pool=model.DESCRIPTOR.file.pool)
    (folder / "saved_model.pb").unlink()
    (folder / "saved_model.pbtxt").write_text(f"saved_model_schema_version: 1\n{text}")
    assert read_tensorflow(folder) == read_tensorflow(MODELS / name / "saved_model.pb")


def test_tags_choose_a_graph_or_say_which_there_are(folder):
    def add_graph(model):
        other = model.meta_graphs.add()
        other.CopyFrom(model.meta_graphs[0])
        other.meta_info_def.tags.append("gpu")
        del other.signature_def["find"]

    edit(folder, add_graph)
    assert "find" in load(folder)
    assert "find" not in load(folder, tags=["gpu", "serve"])
    with pytest.raises(ProgramError, match=r"has \['serve'\] or \['gpu', 'serve'\]"):
        load(folder, tags="train")


async def test_ops_without_kernels_are_all_named_and_stop_only_their_signature():
    model = load(MODELS / "service")
    with pytest.raises(ProgramError, match=r"(?s)Digamma.*Zeta.*fallback"):
        model["rare"]
    assert np.asarray((await model["find"](words=["tea"]))["ids"]).tolist() == [1]


async def test_a_sparse_or_ragged_tensor_comes_as_its_parts(folder):
    def add_composites(model):
        outputs = model.meta_graphs[0].signature_def["find"].outputs
        ids, prices = outputs["ids"].name, outputs["prices"].name
        sparse = outputs["s"].coo_sparse
        sparse.indices_tensor_name = sparse.dense_shape_tensor_name = ids
        sparse.values_tensor_name = prices
        for name in (prices, ids):
            outputs["r"].composite_tensor.components.add(name=name)

    edit(folder, add_composites)
    result = await load(folder)["find"](words=["tea"])
    parts = {"s_indices": [1], "s_values": [2.5], "s_dense_shape": [1], "r_0": [2.5], "r_1": [1]}
    assert {name: result[name].numpy().tolist() for name in parts} == parts


def test_a_loaded_model_lists_its_signatures_alone():
    assert list(load(MODELS / "account")) == ["deposit", "repeat", "train"]


def test_a_wrong_signature_says_which_there_are():
    with pytest.raises((KeyError, ProgramError), match=r"batched.*find.*rare"):
        load(MODELS / "service")["serving_default"]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        ({"y": [[1, 2]], "steps": 1}, "steps.*x"),
        ({"x": [[1, 2]], "steps": 1.5}, "int32"),
        ({"x": [["a", "b"]], "steps": 1}, "float32"),
        ({"x": [[1, 2, 3]], "steps": 1}, "shape"),
    ],
)
async def test_a_wrong_input_says_what_the_signature_takes(inputs, message):
    with pytest.raises((TypeError, ValueError), match=message):
        await load(MODELS / "layers")["recur"](**inputs)


def flip_a_bit(data):
    return data[:5] + bytes([data[5] ^ 1]) + data[6:]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        (SHARD, None, "No such file"),
        (SHARD, flip_a_bit, "bad checksum"),
        (SHARD, lambda data: data[:-1] + b"?", "bad checksum"),
        (SHARD, lambda data: data[:-1], "cut short"),
        (INDEX, None, "checkpoint is missing"),
        (INDEX, flip_a_bit, "bad checksum"),
        (INDEX, lambda data: data[:-1], "cut short"),
        ("assets/words.txt", None, "No such file"),
        ("saved_model.pb", lambda data: data[:-9], "cut short"),
        ("saved_model.pb", lambda data: b"", "holds no graph"),
    ],
)
def test_a_missing_or_damaged_file_is_named(folder, name, damage, message):
    file = folder / name
    if damage is None:
        file.unlink()
    else:
        file.write_bytes(damage(file.read_bytes()))
    with pytest.raises(ProgramError, match=message) as raised:
        read_tensorflow(folder)
    assert raised.value.file == str(file)


@pytest.mark.parametrize("way", ["relative", "absolute", "link"])
def test_an_asset_cannot_leave_the_folder(folder, tmp_path, way):
    outside = tmp_path / "outside.txt"
    outside.write_text("private\n")
    (folder / "assets" / "link.txt").symlink_to(outside)
    name = {"relative": "../../outside.txt", "absolute": str(outside), "link": "link.txt"}[way]
    edit(folder, lambda model: setattr(model.meta_graphs[0].asset_file_def[0], "filename", name))
    with pytest.raises(ProgramError, match="outside the model's folder"):
        read_tensorflow(folder)


async def test_a_switch_allows_assets_that_are_links(folder, tmp_path):
    asset = folder / "assets" / "words.txt"
    asset.symlink_to(asset.rename(tmp_path / "blob"))
    with pytest.raises(
        ProgramError, match=r"link to .*blob.*outside_assets=True .--outside-assets"
    ):
        load(folder)
    found = await load(folder, outside_assets=True)["find"](words=["milk"])
    assert np.asarray(found["ids"]).tolist() == [2]
    command = [sys.executable, "-m", "asyncrt", "show", folder, "--outside-assets"]
    assert "find" in subprocess.run(command, capture_output=True, text=True).stdout
    edit(folder, lambda m: setattr(m.meta_graphs[0].asset_file_def[0], "filename", "../../blob"))
    with pytest.raises(ProgramError, match="lies outside the model's folder"):
        load(folder, outside_assets=True)


def without_init_op(model):
    model.meta_graphs[0].collection_def.pop("saved_model_main_op")


async def test_a_model_with_no_init_op_runs_its_table_initializers(tmp_path):
    folder = shutil.copytree(MODELS / "version_1", tmp_path / "model")
    edit(folder, without_init_op)
    inputs = {"x": [1, 2], "n": 2, "word": "milk"}
    wanted = await load(MODELS / "version_1")["flow"](**inputs)
    np.testing.assert_array_equal((await load(folder)["flow"](**inputs))["y"], wanted["y"])


async def test_a_table_initializer_that_cannot_run_stops_only_what_needs_it(tmp_path):
    folder = shutil.copytree(MODELS / "version_1", tmp_path / "model")
    edit(folder, without_init_op)
    edit(folder, lambda model: model.meta_graphs[0].collection_def.pop("saved_model_assets"))
    model = load(folder)
    assert int((await model["count"](n=1))["count"]) == 11
    with pytest.raises(ProgramError, match="not one of the model's assets"):
        model["flow"]


@pytest.mark.parametrize("name", ["account", "layers", "version_1"])
def test_variables_that_nothing_restores_are_refused_at_load(name, tmp_path):
    folder = shutil.copytree(MODELS / name, tmp_path / "model")
    edit(folder, lambda model: model.meta_graphs[0].ClearField("saver_def"))
    with pytest.raises(ProgramError, match=r"the variable '.+' cannot be restored"):
        load(folder)


@pytest.mark.parametrize("name", ["model.weights.h5", "model.onnx", "keras_metadata.pb", "a.mlir"])
def test_a_folder_is_a_saved_model_whatever_lies_beside_it(folder, name):
    (folder / name).write_bytes(b"\x89HDF")
    assert "find" in load(folder)


ZIP = b"PK\x03\x04" + bytes(26)
FOREIGN = {
    "onnx": (b"\x08\x08\x12\x07pytorch", "an ONNX model"),
    "tflite": (b"\x1c\0\0\0TFL3\x14\0", "a TensorFlow Lite model"),
    "pt": (ZIP + b"archive/data.pkl", "a PyTorch file"),
    "pth": (b"\x80\x02\x8a\x0al\xfc\x9cF\xf9 j\xa8P\x19.", "a PyTorch file"),
    "safetensors": (b'\x40\0\0\0\0\0\0\0{"w":', "a safetensors file"),
}


@pytest.mark.parametrize("suffix", FOREIGN)
def test_another_frameworks_file_is_called_what_it_is(suffix, tmp_path):
    content, kind = FOREIGN[suffix]
    for name in (f"model.{suffix.upper()}", "model.pb", "model"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(ProgramError, match=f"{name}: error: this is {kind}"):
            load(tmp_path / name)
    with pytest.raises(ProgramError, match=f"the folder holds {kind}"):
        load(tmp_path)


def test_a_table_cannot_be_filled_from_a_file_that_is_no_asset(tmp_path):
    folder = shutil.copytree(MODELS / "version_1", tmp_path / "model")
    edit(folder, lambda model: model.meta_graphs[0].collection_def.pop("saved_model_assets"))
    with pytest.raises(ProgramError, match="not one of the model's assets"):
        read_tensorflow(folder)


@pytest.mark.parametrize("name", ["model.keras", "MODEL.H5", "model.bin"])
def test_a_keras_file_says_how_to_export_it(name, tmp_path):
    (tmp_path / name).write_bytes(b"PK\x03\x04 and so on")
    with pytest.raises(ProgramError, match=r"load_model\(.*\)\.export\("):
        load(tmp_path / name)


def test_a_folder_of_versions_points_at_one(folder):
    with pytest.raises(ProgramError, match=r"no saved_model.pb.*did you mean .*my model"):
        load(folder.parent)


def table_of(block, compression):
    """A table of one data block."""

    def sealed(data, compression=0):
        data += bytes([compression])
        return data + masked_crc(data).to_bytes(4, "little")

    index = bytes([0, 1, 2, ord("z"), 0, len(block)]) + bytes([0, 0, 0, 0, 1, 0, 0, 0])
    footer = bytes([0, 0, len(block) + 5, len(index)]).ljust(40, b"\0")
    return sealed(block, compression) + sealed(index) + footer + bytes.fromhex("57fb808b247547db")


def test_an_index_may_be_compressed_with_snappy():
    block = b"\0\2\1ab1" + b"\1\1\2c22" + bytes([0, 0, 0, 0, 1, 0, 0, 0])
    compressed = bytes(cramjam.snappy.compress_raw(block))
    assert read_table(table_of(compressed, 1)) == {b"ab": b"1", b"ac": b"22"}
    for bad in (compressed[:-1], b"\xff\xff\xff\xff\x0f" + compressed[1:]):
        with pytest.raises(ProgramError, match="Snappy"):
            read_table(table_of(bad, 1))


def test_running_a_model_does_not_import_tensorflow():
    script = (
        "import asyncio, sys, asyncrt\n"
        "asyncio.run(asyncrt.load(sys.argv[1])['find'](words=['tea']))\n"
        "sys.exit('tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script, MODELS / "service"], check=True)


async def test_a_signature_that_cannot_be_imported_stops_only_itself(folder, tmp_path):
    def add_odd_signatures(model):
        meta = model.meta_graphs[0]
        itself = function("again", [node("r", "again", "x")], "r:y:0")
        meta.graph_def.library.function.add(**itself)
        nodes = [node("one", "again", "c"), node("two", "Merge", "c", "c", N=2)]
        meta.graph_def.node.extend([const("c", np.float32(1)), *nodes])
        for name in ("one", "two"):
            meta.signature_def[name].outputs["y"].name = f"{name}:0"

    edit(folder, add_odd_signatures)
    stored = through_bef(read_tensorflow(folder), tmp_path)
    model = load(stored)
    with pytest.raises(ProgramError, match=r"one cannot run: .*'again' calls itself"):
        model["one"]
    with pytest.raises(ProgramError, match="branches of one conditional"):
        model["two"]
    assert np.asarray((await model["find"](words=["tea"]))["ids"]).tolist() == [1]
    assert "refused  the function 'again'" in command("show", stored)


def command(*arguments):
    line = [sys.executable, "-m", "asyncrt", *arguments]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


async def test_an_input_with_a_default_may_be_left_out(folder, tmp_path):
    def add_defaults(model):
        meta = model.meta_graphs[0]
        meta.signature_def["find"].defaults["words"].ParseFromString(
            encode_tensor(as_array(["tea"]))
        )
        rate = node("rate", "PlaceholderWithDefault", "half", dtype={"type": 1})
        meta.graph_def.node.extend([const("half", np.float32(0.5)), rate])
        meta.signature_def["old"].inputs["rate"].name = "rate:0"
        meta.signature_def["old"].outputs["y"].name = "rate:0"

    edit(folder, add_defaults)
    stored = through_bef(read_tensorflow(folder), tmp_path)
    model = load(stored)
    assert np.asarray((await model["find"]())["ids"]).tolist() == [1]
    assert np.asarray((await model["find"](words=["milk"]))["ids"]).tolist() == [2]
    assert [float((await model["old"](*given))["y"]) for given in ((), (3,))] == [0.5, 3]
    assert "0.5" in command("run", stored, "--function", "old")
