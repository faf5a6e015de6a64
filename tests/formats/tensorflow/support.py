"""Ways to write a small graph, to look into a program, and to compare answers."""

from collections import Counter
from pathlib import Path

import numpy as np

import asyncrt
from asyncrt.formats.tensorflow import read_tensorflow
from asyncrt.formats.tensorflow.messages import GRAPH_SCHEMA
from asyncrt.values.dtypes import DType
from asyncrt.values.tensor import as_array
from asyncrt.values.tensor_proto import TENSOR_SCHEMA, dtype_of, encode_tensor
from tests.support import SHARED

MODELS = Path(__file__).parent / "models"
CASES = sorted(
    file for name in ("tensorflow", "more-models") for file in (SHARED / name).glob("*/*/case.json")
)
FIXTURES = sorted(MODELS.iterdir())


class AnyChecksum:
    """Equal to every checksum, so that damage gets past the check to the code behind it."""

    def __eq__(self, other):
        return True


def arrays(file):
    with np.load(file) as archive:
        return dict(archive)


def load(source, **options):
    return asyncrt.Runtime().load(source, **options)


def through_bef(program, folder):
    asyncrt.save(program, folder / "model.bef")
    return folder / "model.bef"


def assert_matches(actual, expected, rtol=1e-4, atol=1e-5):
    """Compare dicts of tensors: floats within a tolerance, and all else exactly."""
    assert actual.keys() == expected.keys()
    for name, tensor in actual.items():
        got, wanted = np.asarray(tensor), as_array(expected[name])
        assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape), name
        if got.dtype.kind in "fc":
            np.testing.assert_allclose(got, wanted, rtol, atol, err_msg=name)
        else:
            np.testing.assert_array_equal(got, wanted, err_msg=name)


def op_counts(*functions):
    """Count ops by their TensorFlow name, else by the last part of their kernel's."""
    return Counter(
        (op.attributes["op_name"].plain() if "op_name" in op.attributes else op.name).split(".")[-1]
        for function in functions
        for op in function.ops
    )


def function_named(program, name):
    return next(function for function in program.functions if function.name == name)


def attribute(value):
    """An AttrValue's fields for a Python value. A dict is those fields already."""
    match value:
        case dict():
            return value
        case DType():
            return {"type": value.number}
        case [DType(), *_]:
            return {"list": {"type": [dtype.number for dtype in value]}}
        case list():
            return {"list": {"i": value}}
        case str():
            return {"s": value.encode()}
    return {{bool: "b", int: "i", float: "f"}[type(value)]: value}


def node(name, op, *inputs, **attributes):
    attr = {key: attribute(value) for key, value in attributes.items()}
    attr = {key: GRAPH_SCHEMA.new("AttrValue", **fields) for key, fields in attr.items()}
    return GRAPH_SCHEMA.new("NodeDef", name=name, op=op, input=inputs, attr=attr)


def const(name, array, *controls):
    array = as_array(array)
    tensor = TENSOR_SCHEMA.parse("TensorProto", encode_tensor(array))
    return node(name, "Const", *controls, value={"tensor": tensor}, dtype=dtype_of(array))


def function(name, nodes, result):
    """A FunctionDef from the float32 `x` to the float32 `result`."""
    arguments = {"input_arg": [{"name": "x", "type": 1}], "output_arg": [{"name": "y", "type": 1}]}
    return {"signature": {"name": name, **arguments}, "node_def": nodes, "ret": {"y": result}}


def read_graph(folder, nodes, functions=(), outputs=("y",), **options):
    """Write a frozen graph and import it. Its placeholders are its inputs."""
    graph = GRAPH_SCHEMA.new("GraphDef", node=nodes, library={"function": functions})
    (folder / "graph.pb").write_bytes(graph.SerializeToString())
    return read_tensorflow(folder / "graph.pb", outputs={name: name for name in outputs}, **options)
