"""Writes small SavedModels without TensorFlow, in the form that its version 1 saved them."""

import struct

import numpy as np
from google.protobuf.message_factory import GetMessageClass

from asyncrt.formats.tensorflow.messages import GRAPH_SCHEMA, SAVED_MODEL_SCHEMA
from asyncrt.formats.tensorflow.sorted_table import masked_crc
from asyncrt.values.dtypes import BY_NAME
from asyncrt.values.tensor import as_array
from asyncrt.values.tensor_proto import tensor_to_message

PREDICT = "tensorflow/serving/predict"
CLASSIFY = "tensorflow/serving/classify"
REGRESS = "tensorflow/serving/regress"
ECHOED = ("float64", "float16", "bfloat16", "complex64", "int8", "uint16", "uint64", "string")


def dtype(name):
    return {"type": BY_NAME[name].number}


def dtypes(*names):
    return {"list": {"type": [BY_NAME[name].number for name in names]}}


def shape(dims):
    return {"unknown_rank": True} if dims is None else {"dim": [{"size": size} for size in dims]}


FLOAT, INT32, INT64, STRING = map(dtype, ("float32", "int32", "int64", "string"))


def new(schema, name, /, **fields):
    """As `schema.new`, but a map's values may be dicts, which older protobuf libraries refuse."""
    return _made(schema.build()[name].DESCRIPTOR, fields)


def _made(descriptor, value):
    if descriptor is None or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [_made(descriptor, item) for item in value]
    if descriptor.GetOptions().map_entry:
        of_values = descriptor.fields_by_name["value"].message_type
        return {key: _made(of_values, item) for key, item in value.items()}
    fields = descriptor.fields_by_name
    made = {name: _made(fields[name].message_type, item) for name, item in value.items()}
    return GetMessageClass(descriptor)(**made)


class Graph:
    def __init__(self):
        self.saved = SAVED_MODEL_SCHEMA.new("SavedModel")
        self.meta = self.saved.meta_graphs.add(meta_info_def={"tags": ["serve"]})
        self.meta.graph_def.versions.producer = 1000
        self.infos = {}

    def op(self, op, *inputs, **attributes):
        name = f"{op}_{len(self.meta.graph_def.node)}"
        node = new(GRAPH_SCHEMA, "NodeDef", name=name, op=op, input=inputs, attr=attributes)
        self.meta.graph_def.node.append(node)
        return name

    def input(self, type_="float32", dims=(-1,)):
        name = self.op("Placeholder", dtype=dtype(type_), shape={"shape": shape(dims)})
        self.infos[name] = {"dtype": BY_NAME[type_].number, "tensor_shape": shape(dims)}
        return name

    def constant(self, value, type_="float32"):
        tensor = tensor_to_message(as_array(value).astype(BY_NAME[type_].numpy))
        return self.op("Const", dtype=dtype(type_), value={"tensor": tensor})

    def variable(self, value):
        name = self.op("VariableV2", dtype=FLOAT, shape={"shape": shape([])})
        init = self.op("Assign", name, self.constant(value), T=FLOAT)
        self.meta.collection_def["legacy_init_op"].node_list.value.append(init)
        return name

    def signature(self, name, inputs, outputs, method=PREDICT):
        signature = self.meta.signature_def[name]
        signature.method_name = method
        for infos, tensors in ((signature.inputs, inputs), (signature.outputs, outputs)):
            for key, tensor in tensors.items():
                known = self.infos.get(tensor, {"tensor_shape": shape(None)})
                full_name = tensor if ":" in tensor else f"{tensor}:0"
                infos[key].CopyFrom(SAVED_MODEL_SCHEMA.new("TensorInfo", name=full_name, **known))
        return signature

    def save(self, path):
        """Publish the model as a careful deployment does: under another name, then renamed."""
        staging = path.with_name(f"tmp-{path.name}")
        staging.mkdir(parents=True)
        (staging / "saved_model.pb").write_bytes(self.saved.SerializeToString())
        return staging.rename(path)


def affine(path, shift, slope=1.0):
    """y = slope * x + shift, declared on float32[?]."""
    graph = Graph()
    x = graph.input()
    scaled = graph.op("Mul", x, graph.constant(slope), T=FLOAT)
    y = graph.op("AddV2", scaled, graph.constant(shift), T=FLOAT)
    graph.signature("serving_default", {"x": x}, {"y": y})
    return graph.save(path)


def several(path):
    """Signatures with several tensors, and some that go wrong in particular ways."""
    graph = Graph()
    a, n, x = graph.input(dims=(-1, 2)), graph.input("int64"), graph.input()
    twice = graph.op("AddV2", a, a, T=FLOAT)
    following = graph.op("AddV2", n, graph.constant(1, "int64"), T=INT64)
    graph.signature("serving_default", {"a": a, "n": n}, {"twice": twice, "next": following})
    optional = graph.signature("optional", {"a": a, "n": n}, {"next": following})
    optional.defaults["n"].CopyFrom(tensor_to_message(np.int64([41])))
    axis = graph.constant([0], "int32")
    graph.signature("total", {"x": x}, {"sum": graph.op("Sum", x, axis, T=FLOAT)})
    product = graph.op("MatMul", a, graph.constant([[1.0], [10.0]]), T=FLOAT)
    graph.signature("product", {"a": a}, {"y": product})
    pair = graph.op("Reshape", x, graph.constant([2], "int32"), T=FLOAT)
    graph.signature("pair", {"x": x}, {"same": x, "pair": pair})
    positive = graph.op("All", graph.op("Greater", x, graph.constant(0.0), T=FLOAT), axis)
    check = graph.op(
        "Assert", positive, graph.constant(b"not positive", "string"), T=dtypes("string")
    )
    graph.signature("checked", {"x": x}, {"y": graph.op("Identity", x, f"^{check}", T=FLOAT)})
    graph.signature("constant", {}, {"y": graph.constant(7.0)}, method="another")
    graph.signature("unknown_op", {"x": x}, {"y": graph.op("NoSuchOp", x, T=FLOAT)})
    return graph.save(path)


def echo(path):
    """y = x of any shape. The default is float32, and other dtypes have a signature each."""
    graph = Graph()
    for name in ("float32", *ECHOED):
        x = graph.input(name, None)
        graph.signature("serving_default" if name == "float32" else name, {"x": x}, {"y": x})
    graph.signature("bytes", {"x": x}, {"text": x, "raw_bytes": x})
    return graph.save(path)


def mixed(path):
    """The default signature gives back an input of each kind."""
    graph = Graph()
    tensors = {name: graph.input(name) for name in ("string", "float16", "bool", "int8")}
    graph.signature("serving_default", tensors, tensors)
    return graph.save(path)


def examples(path):
    """With v = x * k, it scores low: 1 - v and high: v, and regresses to 3 * v."""
    graph = Graph()
    serialized, none = graph.input("string"), graph.constant(np.empty(0), "string")
    parsed = graph.op(
        "ParseExampleV2",
        *(serialized, none, none, graph.constant([b"k", b"x"], "string"), none),
        *(graph.constant([1], "int64"), graph.constant(np.empty(0))),
        Tdense=dtypes("int64", "float32"),
        dense_shapes={"list": {"shape": [shape([1]), shape([1])]}},
        num_sparse={"i": 0},
        **dict.fromkeys(["sparse_types", "ragged_value_types", "ragged_split_types"], dtypes()),
    )
    v = graph.op("Mul", f"{parsed}:1", graph.op("Cast", parsed, SrcT=INT64, DstT=FLOAT), T=FLOAT)
    low = graph.op("Sub", graph.constant(1.0), v, T=FLOAT)
    scores = graph.op("ConcatV2", low, v, graph.constant(1, "int32"), T=FLOAT, N={"i": 2})
    names = graph.constant([b"low", b"high"], "string")
    classes = graph.op("BroadcastTo", names, graph.op("Shape", scores, T=FLOAT), T=STRING)
    value = graph.op("Mul", v, graph.constant(3.0), T=FLOAT)
    inputs = {"inputs": serialized}
    graph.signature("serving_default", inputs, {"classes": classes, "scores": scores}, CLASSIFY)
    graph.signature("scores", inputs, {"scores": scores}, CLASSIFY)
    graph.signature("classes", inputs, {"classes": classes}, CLASSIFY)
    graph.signature("regress", inputs, {"outputs": value}, REGRESS)
    graph.signature("saved_as_predict", inputs, {"outputs": value})
    graph.signature("too_wide", inputs, {"outputs": scores}, REGRESS)
    return graph.save(path)


def counter(path):
    """`add` adds the sum of x to a variable, and the default gives x plus that variable."""
    graph = Graph()
    total, x = graph.variable(0.0), graph.input()
    amount = graph.op("Sum", x, graph.constant([0], "int32"), T=FLOAT)
    added = graph.op("AssignAdd", total, amount, T=FLOAT)
    graph.signature("serving_default", {"x": x}, {"y": graph.op("AddV2", x, total, T=FLOAT)})
    graph.signature("add", {"x": x}, {"total": added, "same": x})
    rows = graph.op("AddV2", x, added, T=FLOAT)
    checked = graph.op(
        "CheckNumerics", graph.op("Div", rows, x, T=FLOAT), T=FLOAT, message={"s": b""}
    )
    graph.signature("add_and_divide", {"x": x}, {"y": checked})
    return graph.save(path)


def observer(path):
    """Each row of the outputs tells what its batch held: its shape, and the sum of all of it."""
    graph = Graph()
    x = graph.input(dims=(-1, -1))
    zeros = graph.op(
        "ZerosLike", graph.op("Sum", x, graph.constant([1], "int32"), T=FLOAT), T=FLOAT
    )
    total = graph.op("Sum", x, graph.constant([0, 1], "int32"), T=FLOAT)
    rows = graph.op("Cast", graph.op("Size", zeros, T=FLOAT), SrcT=INT32, DstT=FLOAT)
    outputs = {"total": total, "rows": rows}
    by_row = {name: graph.op("AddV2", zeros, value, T=FLOAT) for name, value in outputs.items()}
    graph.signature("serving_default", {"x": x}, {"x": x, **by_row})
    return graph.save(path)


def record(data):
    """Frame one record of a TFRecord file."""
    length = struct.pack("<Q", len(data))
    return b"".join(part + struct.pack("<I", masked_crc(part)) for part in (length, data))


def write_warm_up(version, content):
    (version / "assets.extra").mkdir(exist_ok=True)
    (version / "assets.extra" / "tf_serving_warmup_requests").write_bytes(content)


def config_text(**entries):
    """Each keyword is a model: its base path, or that and further fields."""
    lines = []
    for name, entry in entries.items():
        path, more = entry if isinstance(entry, tuple) else (entry, "")
        fields = f'name: "{name}" base_path: "{path}" model_platform: "tensorflow" {more}'
        lines.append(f"  config {{ {fields} }}\n")
    return f"model_config_list {{\n{''.join(lines)}}}\n"


def write_zoo(folder):
    """Write the shared server's models, and return the path of their config file."""
    entries = {
        f.__name__: f(folder / f.__name__ / "1").parent
        for f in (several, echo, mixed, examples, counter)
    }
    for number in (0, 1, 2):
        affine(folder / "versions" / f"00{number}", 100 * number)
    labelled = 'model_version_policy { all {} } version_labels { key: "stable" value: 1 }'
    entries["versions"] = (folder / "versions", labelled)
    entries["half"] = entries[r"odd/ \"name\""] = affine(folder / "half" / "7", 2, 0.5).parent
    (folder / "models.config").write_text(config_text(**entries))
    return folder / "models.config"
