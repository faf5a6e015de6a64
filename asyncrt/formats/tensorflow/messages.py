"""The parts of TensorFlow's model files that the importer reads."""

import contextlib
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import FILE_SIZE
from asyncrt.values.schema import Schema
from asyncrt.values.tensor_proto import TENSOR_SCHEMA

_FIELD_TAG = re.compile(rb"[\x00-\x08\x0e-\x1a]")  # bytes that no text has

GRAPH_SCHEMA = Schema(
    "graph",
    {
        "GraphDef": [
            "repeated NodeDef node = 1",
            "FunctionDefLibrary library = 2",
            "VersionDef versions = 4",
        ],
        "VersionDef": ["int32 producer = 1"],
        "NodeDef": [
            "string name = 1",
            "string op = 2",
            "repeated string input = 3",
            "map<string, AttrValue> attr = 5",
        ],
        "AttrValue": [
            "oneof value: ListValue list = 1",
            "oneof value: bytes s = 2",
            "oneof value: int64 i = 3",
            "oneof value: float f = 4",
            "oneof value: bool b = 5",
            "oneof value: DataType type = 6",
            "oneof value: TensorShapeProto shape = 7",
            "oneof value: TensorProto tensor = 8",
            "oneof value: NameAttrList func = 10",
        ],
        "ListValue": [
            "repeated bytes s = 2",
            "repeated int64 i = 3",
            "repeated float f = 4",
            "repeated bool b = 5",
            "repeated DataType type = 6",
            "repeated TensorShapeProto shape = 7",
            "repeated TensorProto tensor = 8",
            "repeated NameAttrList func = 9",
        ],
        "NameAttrList": ["string name = 1"],
        "FunctionDefLibrary": ["repeated FunctionDef function = 1"],
        "FunctionDef": [
            "OpDef signature = 1",
            "repeated NodeDef node_def = 3",
            "map<string, string> ret = 4",
            "map<string, string> control_ret = 6",
        ],
        "OpList": ["repeated OpDef op = 1"],
        "OpDef": [
            "string name = 1",
            "repeated ArgDef input_arg = 2",
            "repeated ArgDef output_arg = 3",
            "repeated AttrDef attr = 4",
            "bool is_stateful = 17",
        ],
        "ArgDef": [
            "string name = 1",
            "DataType type = 3",
            "string type_attr = 4",
            "string number_attr = 5",
            "string type_list_attr = 6",
            "bool is_ref = 16",
        ],
        "AttrDef": ["string name = 1", "AttrValue default_value = 3"],
    },
    uses=[TENSOR_SCHEMA],
)

SAVED_MODEL_SCHEMA = Schema(
    "saved_model",
    {
        "SavedModel": ["repeated MetaGraphDef meta_graphs = 2"],
        "MetaGraphDef": [
            "MetaInfoDef meta_info_def = 1",
            "GraphDef graph_def = 2",
            "SaverDef saver_def = 3",
            "map<string, CollectionDef> collection_def = 4",
            "map<string, SignatureDef> signature_def = 5",
            "repeated AssetFileDef asset_file_def = 6",
        ],
        "MetaInfoDef": ["OpList stripped_op_list = 2", "repeated string tags = 4"],
        "SaverDef": ["string filename_tensor_name = 1", "string restore_op_name = 3"],
        "CollectionDef": [
            "NodeList node_list = 1",
            "CollectionBytes bytes_list = 2",
            "AnyList any_list = 5",
        ],
        "CollectionBytes": ["repeated bytes value = 1"],
        "VariableDef": ["string initializer_name = 2"],
        "NodeList": ["repeated string value = 1"],
        "AnyList": ["repeated google.protobuf.Any value = 1"],
        "SignatureDef": [
            "map<string, TensorInfo> inputs = 1",
            "map<string, TensorInfo> outputs = 2",
            "string method_name = 3",
            "map<string, TensorProto> defaults = 4",
        ],
        "TensorInfo": [
            "oneof encoding: string name = 1",
            "oneof encoding: CooSparse coo_sparse = 4",
            "oneof encoding: CompositeTensor composite_tensor = 5",
            "DataType dtype = 2",
            "TensorShapeProto tensor_shape = 3",
        ],
        "CooSparse": [
            "string values_tensor_name = 1",
            "string indices_tensor_name = 2",
            "string dense_shape_tensor_name = 3",
        ],
        "CompositeTensor": ["repeated TensorInfo components = 2"],
        "AssetFileDef": ["TensorInfo tensor_info = 1", "string filename = 2"],
    },
    uses=[TENSOR_SCHEMA, GRAPH_SCHEMA],
)

CHECKPOINT_SCHEMA = Schema(
    "tensor_bundle",
    {
        "BundleHeaderProto": ["int32 num_shards = 1", "int32 endianness = 2"],
        "BundleEntryProto": [
            "DataType dtype = 1",
            "TensorShapeProto shape = 2",
            "int32 shard_id = 3",
            "int64 offset = 4",
            "int64 size = 5",
            "fixed32 crc32c = 6",
            "repeated TensorSliceProto slices = 7",
        ],
        "TensorSliceProto": ["repeated Extent extent = 1"],
        "Extent": ["int64 start = 1", "oneof has_length: int64 length = 2"],
    },
    uses=[TENSOR_SCHEMA],
)


@contextlib.contextmanager
def blaming(path: Path) -> Iterator[None]:
    """Put `path` on each error that names no file yet, and on each failure to read."""
    try:
        yield
    except OSError as error:
        raise ProgramError(f"cannot read the file: {error.strerror}", str(path)) from None
    except MemoryError:
        raise ProgramError("the model does not fit in memory", str(path)) from None
    except RecursionError:
        raise ProgramError("the model is nested too deeply", str(path)) from None
    except ProgramError as error:
        error.file = error.file or str(path)
        raise


def read_file(path: Path) -> bytes:
    with blaming(path):
        FILE_SIZE.check(path.stat().st_size, "the file")
        if not path.is_file():  # A pipe or a device might never end.
            raise ProgramError("not a regular file")
        return path.read_bytes()


def read_message(path: Path, schema: Schema, message: str) -> Any:
    """Read text or binary, whichever it is: `tf.io.write_graph` puts either under any name."""
    data = read_file(path)
    with blaming(path):
        if _FIELD_TAG.search(data, 0, 4096):
            return schema.parse(message, data)
        return schema.parse_text(message, data.decode("utf-8-sig", "replace"))
