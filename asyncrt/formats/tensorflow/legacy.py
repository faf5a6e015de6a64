"""Version 1's ops as their successors, so that only those need kernels.

A version 1 variable is a tensor *reference*, which an op either changes or reads when it runs.
Here it becomes a resource variable, and a reference is its handle in a wrapper.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from asyncrt.formats.tensorflow.builder import type_attribute
from asyncrt.formats.tensorflow.graph import Constant, Free, Node, Value
from asyncrt.formats.tensorflow.op_catalog import OpCatalog
from asyncrt.ir import ArrayAttr, Attribute, IntAttr
from asyncrt.values.dtypes import BY_NAME

VARIABLES = ("Variable", "VariableV2")
_INT32 = type_attribute(BY_NAME["int32"])
_ASSIGNMENTS = {
    "Assign": "AssignVariableOp",
    "AssignAdd": "AssignAddVariableOp",
    "AssignSub": "AssignSubVariableOp",
}


class Reference(Free):
    def __init__(self, handle: Value, dtype: Attribute) -> None:
        super().__init__("Reference")
        self.handle = handle
        self.dtype = dtype

    def read(self) -> Node:
        name = self.handle.node.name
        return Node("ReadVariableOp", [self.handle], {"dtype": self.dtype}, 1, name, "reads")


def upgrade(node: Node) -> Node:
    """Return the node with today's op and attributes, if its own have been replaced."""
    inputs, attributes = node.inputs, node.attributes
    match node.op:
        case "Gather":
            inputs = [*inputs, Value(Constant.of(np.int32(0)))]
            attributes = _without(attributes, "validate_indices") | {"Taxis": _INT32}
        case "Concat":
            inputs = [*inputs[1:], *inputs[:1]]
        case "TopK" if isinstance(k := attributes.get("k"), IntAttr):
            inputs = [*inputs, Value(Constant.of(np.int64(k.value).astype(np.int32)))]
            attributes = _without(attributes, "k")
        case "_FusedConv2D" if "T" in attributes and "TArgs" not in attributes:
            # The op once gave all its further operands the type of the first two.
            types = ArrayAttr((attributes["T"],) * len(inputs[2:]))
            return replace(node, attributes=attributes | {"TArgs": types})
        case _:
            return node
    return replace(node, op=f"{node.op}V2", inputs=inputs, attributes=attributes, state=None)


def resource_twin(node: Node, catalog: OpCatalog) -> tuple[Node, int] | None:
    """For an op on references, return its twin and how many of the first inputs are handles."""
    dtype = {"dtype": node.attributes["T"]} if "T" in node.attributes else {}
    if node.op == "IsVariableInitialized":
        return replace(node, op="VarIsInitializedOp", attributes={}, state="reads"), 1
    if node.op in _ASSIGNMENTS:
        op, attributes, handles = _ASSIGNMENTS[node.op], dtype, 1
    elif node.op.startswith("Scatter") and not node.op.startswith("ScatterNd"):
        op, handles = f"Resource{node.op}", 1
        attributes = _without(node.attributes, "T", "use_locking") | dtype
    elif node.op.startswith(("Apply", "SparseApply", "ScatterNd")) and node.op != "ScatterNd":
        op, attributes = f"Resource{node.op}", node.attributes
        handles = catalog.count_references(node.op)
    else:
        return None
    return replace(node, op=op, attributes=attributes, arity=0, state="writes"), handles


def handles_of(node: Node, references: Sequence[Value]) -> list[Value]:
    handles = [value.node.handle for value in references if isinstance(value.node, Reference)]
    if not handles or len(handles) != len(references):
        raise node.error("it must be given a variable")
    return handles


def _without(attributes: dict[str, Attribute], *names: str) -> dict[str, Attribute]:
    return {name: value for name, value in attributes.items() if name not in names}
