"""A model's variables, tables and files, as far as they are known before it runs.

Every variable is first taken to be *frozen*: a constant assigned to it while the model is set up is
only noted, and each read gives that constant. A variable whose handle still shows up in some graph
is not frozen after all. The caller then marks it `mutable` and builds the graphs again.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np

from asyncrt.formats.tensorflow.builder import Builder, constants, type_attribute
from asyncrt.formats.tensorflow.checkpoint import Checkpoint
from asyncrt.formats.tensorflow.graph import Constant, Handle, Node, Value
from asyncrt.formats.tensorflow.messages import read_file
from asyncrt.ir import IntAttr, StringAttr
from asyncrt.values.dtypes import BY_NAME

VARIABLE = "VarHandleOp"
# The name that asks TensorFlow for a new resource each time.
_ANONYMOUS = "cd2c89b7-88b7-44c8-ad83-06c2a9158347"


class ModelState:
    def __init__(self, checkpoint: Checkpoint | None, assets: dict[bytes, Path]) -> None:
        self.mutable: set[Node] = set()
        self.frozen: dict[Node, Constant] = {}
        self._checkpoint = checkpoint
        self._assets = assets
        self._handles: dict[tuple[object, ...], Handle] = {}
        self._restored: dict[tuple[bytes, bytes], Constant] = {}

    def handle(self, node: Node) -> Value:
        """Return the one node for the resource that `node` names."""
        if not node.attribute("shared_name"):
            # Then the resource is the node's own, and each copy of the node must find it.
            node.attributes = node.attributes | {"shared_name": StringAttr.of(node.name)}
        key = (node.op, *map(node.attributes.get, ("container", "shared_name")))
        made = Handle(node.op, (), node.attributes, 1, node.name, "handle")
        return Value(self._handles.setdefault(key, made))

    def resolve(self, node: Node, builder: Builder, setting_up: bool) -> list[Value] | None:
        """Return the outputs of an op on state, if it need not run as it is."""
        if node.state == "handle" and not node.inputs and node.arity == 1:
            return None if node.attribute("shared_name") == _ANONYMOUS else [self.handle(node)]
        if node.op == "RestoreV2":
            return self._restore(node)
        if not node.inputs or node.arity > 1:
            return None
        match node.op:
            case "AssignVariableOp" if setting_up and self._freeze(node):
                return []
            case "ReadVariableOp" if value := self._frozen_value(node):
                return value.outputs
            case "VarIsInitializedOp" if self._frozen_value(node):
                return [builder.folder.constant(np.True_)]
            case "VariableShape" if value := self._frozen_value(node):
                return [builder.derive(node, "Shape", value.outputs, node.attributes)]
            case "ResourceGather" | "ResourceGatherNd" if value := self._frozen_value(node):
                return _gather(node, value, builder)
            case "ReadFile" if isinstance(node.inputs[-1].node, Constant):
                return [builder.folder.constant(np.array(self._asset(node), object))]
            case "InitializeTableFromTextFile" | "InitializeTableFromTextFileV2":
                attributes = node.attributes | {"contents": StringAttr(self._asset(node))}
                inputs = [*node.inputs[:-1], builder.folder.constant(np.array(b"", object))]
                return builder.add(replace(node, inputs=inputs, attributes=attributes))
        return None

    def _freeze(self, assignment: Node) -> bool:
        variable, value = assignment.inputs[0].node, assignment.inputs[-1].node
        may_freeze = isinstance(variable, Handle) and variable not in self.mutable
        if not may_freeze or not isinstance(value, Constant):
            return False
        self.frozen[variable] = value
        return True

    def _frozen_value(self, node: Node) -> Constant | None:
        value = self.frozen.get(node.inputs[0].node)
        if value is None or node.attribute("dtype", value.dtype.mlir) != value.dtype.mlir:
            return None
        return value

    def _restore(self, node: Node) -> list[Value]:
        lists = constants(node.inputs[1:]) or []
        if [(each.dtype.name, each.shape) for each in lists] != [("string", (node.arity,))] * 2:
            raise node.error("it needs a constant name and slice for each tensor")
        if self._checkpoint is None:
            raise node.error("the model has no checkpoint")
        values = []
        names, parts = (each.array.tolist() for each in lists)
        for name, part, dtype in zip(names, parts, node.attribute("dtypes").plain(), strict=True):
            if (name, part) not in self._restored:
                self._restored[name, part] = self._checkpoint.find(name, part)
            value = self._restored[name, part]
            if value.dtype.mlir != dtype:
                raise node.error(f"the checkpoint holds {name!r} as {value.dtype.name}")
            values.append(Value(value))
        return values

    def _asset(self, node: Node) -> bytes:
        """Return the contents of the file that a node's last input names."""
        path = node.inputs[-1].node
        name = path.array.item() if isinstance(path, Constant) and path.size == 1 else None
        if name not in self._assets:
            raise node.error("it reads a file that is not one of the model's assets")
        return read_file(self._assets[name])


def _gather(node: Node, value: Constant, builder: Builder) -> list[Value] | None:
    """Gather from a frozen variable's value."""
    axis = node.attributes.get("batch_dims", IntAttr(0))
    if not isinstance(axis, IntAttr) or not 0 <= axis.value < len(value.shape):
        return None
    op, inputs = "GatherNd", [Value(value), *node.inputs[1:]]
    kept = ("Tindices", "batch_dims", "bad_indices_policy")
    attributes = {name: node.attributes[name] for name in kept if name in node.attributes}
    attributes["Tparams"] = type_attribute(value.dtype)
    if node.op == "ResourceGather":
        op, inputs = "GatherV2", [*inputs, builder.folder.constant(np.int32(axis.value))]
        attributes["Taxis"] = type_attribute(BY_NAME["int32"])
    return [builder.derive(node, op, inputs, attributes)]
