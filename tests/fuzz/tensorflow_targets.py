"""The fuzzer's readers of TensorFlow's formats, each with inputs to start from."""

import functools
import shutil
import tempfile
from pathlib import Path

import numpy as np

from asyncrt import FallbackTensor
from asyncrt.formats.tensorflow import checkpoint, read_tensorflow, sorted_table
from asyncrt.formats.tensorflow.messages import SAVED_MODEL_SCHEMA
from asyncrt.values.dtypes import DTYPES
from asyncrt.values.tensor_proto import encode_tensor
from tests.formats.tensorflow.support import MODELS, AnyChecksum


@functools.cache
def scratch_model():
    folder = Path(tempfile.mkdtemp(prefix="asyncrt-fuzz-"))
    return shutil.copytree(MODELS / "version_1", folder / "model")


def tensor_seeds():
    numbers = [encode_tensor(np.ones((2, 2), d.numpy), d) for d in DTYPES if d.size]
    return [*numbers, FallbackTensor(["a", "bc"]).to_proto()]


def read_tensor(data):
    written = FallbackTensor.from_proto(data).to_proto()
    assert FallbackTensor.from_proto(written).to_proto() == written


def index_seeds():
    return [path.read_bytes() for path in MODELS.glob("*/variables/variables.index")]


def read_index(data):
    sorted_table.masked_crc = checkpoint.masked_crc = lambda data: AnyChecksum()
    index = scratch_model() / "variables" / "variables.index"
    index.write_bytes(data)
    reader = checkpoint.Checkpoint(index)
    for key in filter(None, sorted_table.read_table(data)):
        if not key.startswith(b"\0"):  # Those are slices, which the whole tensor's key reaches.
            reader.find(key)
    reader.verify()


def graph_seeds():
    """Each fixture's graph, with a node `y` that runs all of its signatures."""
    for file in MODELS.glob("*/saved_model.pb"):
        meta = SAVED_MODEL_SCHEMA.parse("SavedModel", file.read_bytes()).meta_graphs[0]
        signatures = [s for name, s in meta.signature_def.items() if not name.startswith("__")]
        outputs = [info for signature in signatures for info in signature.outputs.values()]
        last = meta.graph_def.node.add(name="y", op="IdentityN", input=[o.name for o in outputs])
        last.attr["T"].list.type.extend(output.dtype for output in outputs)
        meta.graph_def.DiscardUnknownFields()
        yield meta.graph_def.SerializeToString()


def read_graph(data):
    file = scratch_model() / "graph.pb"
    file.write_bytes(data)
    read_tensorflow(file, outputs={"y": "y"})


TARGETS = {
    "tensor": (read_tensor, tensor_seeds),
    "checkpoint": (read_index, index_seeds),
    "graph": (read_graph, graph_seeds),
}
