"""The tensor graph: all that a lowering needs to say what an op computes."""

from asyncrt.native.graph.control import Graph
from asyncrt.native.graph.nodes import (
    BOOL,
    DTYPES,
    FLOAT32,
    INT32,
    INT64,
    Array,
    Unsupported,
    identity,
)
from asyncrt.native.graph.operations import (
    assemble,
    concatenate,
    contract,
    labelled,
    pad,
    reduce,
    scan,
    take,
    top_indices,
)
from asyncrt.native.graph.tensors import Tensor, apply, constant, where
from asyncrt.native.graph.views import View

__all__ = [
    "BOOL",
    "DTYPES",
    "FLOAT32",
    "INT32",
    "INT64",
    "Array",
    "Graph",
    "Tensor",
    "Unsupported",
    "View",
    "apply",
    "assemble",
    "concatenate",
    "constant",
    "contract",
    "identity",
    "labelled",
    "pad",
    "reduce",
    "scan",
    "take",
    "top_indices",
    "where",
]
