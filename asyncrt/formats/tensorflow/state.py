"""A model's variables, tables and files, as far as they are known before it runs.

Every variable is first taken to be *frozen*: a constant assigned to it while the model is set up is
only noted, and each read gives that constant. A variable whose handle still shows up in some graph
is not frozen after all. The caller then marks it `mutable` and builds the graphs again.
"""

from collections.abc import Callable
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
        self._rules: dict[str, Callable[[Node, Builder], list[Value] | None]] = {
            "ReadVariableOp": self._read,
            "ResourceGather": self._gather,
            "ResourceGatherNd": self._gather,
            "VarIsInitializedOp": self._inspect,
            "VariableShape": self._inspect,
            "RestoreV2": self._restore,
            "ReadFile": self._read_asset,
            "InitializeTableFromTextFileV2": self._fill_table,
        }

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
        if node.op == "AssignVariableOp" and setting_up and len(node.inputs) == 2:
            variable, value = (value.node for value in node.inputs)
            can_freeze = isinstance(variable, Handle) and variable not in self.mutable
            if can_freeze and isinstance(value, Constant):
                self.frozen[variable] = value
                return []
        rule = self._rules.get(node.op)
        return rule(node, builder) if rule and node.inputs else None

    def _frozen_value(self, node: Node) -> Constant | None:
        value = self.frozen.get(node.inputs[0].node)
        if value is None or node.attribute("dtype", value.dtype.mlir) != value.dtype.mlir:
            return None
        return value

    def _read(self, node: Node, builder: Builder) -> list[Value] | None:
        value = self._frozen_value(node)
        return value.outputs if value else None

    def _gather(self, node: Node, builder: Builder) -> list[Value] | None:
        value = self._frozen_value(node)
        axis = node.attributes.get("batch_dims", IntAttr(0))
        if value is None or not isinstance(axis, IntAttr) or not 0 <= axis.value < len(value.shape):
            return None
        op, inputs = "GatherNd", [Value(value), *node.inputs[1:]]
        attributes = {"Tparams": type_attribute(value.dtype)} | {
            name: node.attributes[name]
            for name in ("Tindices", "batch_dims")
            if name in node.attributes
        }
        if node.op == "ResourceGather":
            op, inputs = "GatherV2", [*inputs, builder.folder.constant(np.int32(axis.value))]
            attributes["Taxis"] = type_attribute(BY_NAME["int32"])
        return [builder.derive(node, op, inputs, **attributes)]

    def _inspect(self, node: Node, builder: Builder) -> list[Value] | None:
        value = self._frozen_value(node)
        if value is None:
            return None
        if node.op == "VariableShape":
            return [builder.derive(node, "Shape", value.outputs, **node.attributes)]
        return [builder.folder.constant(np.True_)]

    def _restore(self, node: Node, builder: Builder) -> list[Value]:
        lists = constants(node.inputs[1:]) or []
        if [(each.dtype.name, each.shape) for each in lists] != [("string", (node.arity,))] * 2:
            raise node.error("it needs a constant name and slice for each tensor")
        if self._checkpoint is None:
            raise node.error("the model has no checkpoint")
        values = []
        names, parts = (each.array.tolist() for each in lists)
        for name, part, dtype in zip(names, parts, node.attribute("dtypes"), strict=True):
            if (name, part) not in self._restored:
                made = self._restored[name, part] = Constant.of(*self._checkpoint.read(name, part))
                builder.folder.allow(made.stored_size)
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

    def _read_asset(self, node: Node, builder: Builder) -> list[Value] | None:
        path = node.inputs[-1].node
        if not isinstance(path, Constant):
            return None
        return [builder.folder.constant(np.array(self._asset(node), object))]

    def _fill_table(self, node: Node, builder: Builder) -> list[Value]:
        contents = StringAttr(self._asset(node))
        label = builder.folder.constant(np.array(b"", object))
        attributes = node.attributes | {"contents": contents}
        return builder.add(replace(node, inputs=[*node.inputs[:-1], label], attributes=attributes))
