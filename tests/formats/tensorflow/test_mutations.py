"""A damaged model gives a program or a `ProgramError`, and nothing else."""

import contextlib
import random
import shutil

import pytest

from asyncrt import ProgramError
from asyncrt.formats.tensorflow import read_tensorflow, sorted_table
from asyncrt.formats.tensorflow.messages import GRAPH_SCHEMA, SAVED_MODEL_SCHEMA
from tests.formats.tensorflow.support import MODELS, AnyChecksum, attribute

OPS = [
    *("Switch", "Merge", "Enter", "Exit", "NextIteration", "LoopCond", "Identity", "IdentityN"),
    *("While", "If", "Case", "PartitionedCall", "BatchFunction", "Const", "NoOp", "Unknown"),
    *("VariableV2", "Assign", "VarHandleOp", "AssignVariableOp", "ResourceGather", "RestoreV2"),
    *("FusedBatchNormV3", "Mul", "MatMul", "Conv2D", "Squeeze", "TopK", "ReadFile"),
]
VALUES = [0, -1, 1 << 62, 0.5, True, "", [], [1, 2], {"type": 77}, {"type": 3}, {"shape": {}}, {}]
names = pytest.mark.parametrize("name", sorted(folder.name for folder in MODELS.iterdir()))


def damage_a_node(graph, rng):
    nodes = rng.choice([graph.node, *(f.node_def for f in graph.library.function if f.node_def)])
    node, other = rng.choice(nodes), rng.choice(nodes)
    match rng.randrange(6):
        case 0:
            node.op = rng.choice(OPS)
        case 1 if node.input:
            del node.input[rng.randrange(len(node.input))]
        case 2 if node.input and other.input:
            node.input[rng.randrange(len(node.input))] = rng.choice(other.input)
        case 3 if node.attr:
            del node.attr[rng.choice(sorted(node.attr))]
        case 4 if node.attr:
            value = GRAPH_SCHEMA.new("AttrValue", **attribute(rng.choice(VALUES)))
            node.attr[rng.choice(sorted(node.attr))].CopyFrom(value)
        case _:
            node.input.append(rng.choice(["", "^"]) + other.name)


def import_damaged_graphs(folder, seeds):
    file = folder / "saved_model.pb"
    data = file.read_bytes()
    refused = 0
    for seed in seeds:
        model = SAVED_MODEL_SCHEMA.parse("SavedModel", data)
        rng = random.Random(seed)
        for _ in range(3):
            damage_a_node(model.meta_graphs[0].graph_def, rng)
        file.write_bytes(model.SerializeToString())
        try:
            read_tensorflow(folder)
        except ProgramError:
            refused += 1
    return refused


@names
def test_a_graph_with_damaged_nodes_imports_or_is_refused(name, tmp_path):
    folder = shutil.copytree(MODELS / name, tmp_path / name)
    assert 0 < import_damaged_graphs(folder, range(60)) < 60


@names
def test_a_damaged_index_imports_or_is_refused(name, tmp_path, monkeypatch):
    monkeypatch.setattr(sorted_table, "masked_crc", lambda data: AnyChecksum())
    folder = shutil.copytree(MODELS / name, tmp_path / name)
    index = folder / "variables" / "variables.index"
    data = index.read_bytes()
    imported = 0
    for seed in range(40):
        rng = random.Random(seed)
        damaged = bytearray(data)
        damaged[rng.randrange(len(data))] = rng.choice([0, 1, 127, 255, rng.randrange(256)])
        index.write_bytes(damaged)
        with contextlib.suppress(ProgramError):
            imported += bool(read_tensorflow(folder).functions)
    assert 0 < imported < 40
