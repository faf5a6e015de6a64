"""What the importer must know of an op that a node leaves unsaid: its outputs and its state.

The answer comes from the op table, else from the model's own list of ops, else from TensorFlow,
which is asked only when it is the fallback.
"""

import importlib
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from asyncrt.formats.tensorflow.attributes import dtype_numbered
from asyncrt.formats.tensorflow.graph import BATCH, CALL, CASE, IF, WHILE
from asyncrt.formats.tensorflow.messages import GRAPH_SCHEMA
from asyncrt.registry.tf_ops import Argument, State, find_op
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.errors import ProgramError, needs_extra
from asyncrt.values.limits import MODEL_SIZE

# Each op that runs functions: what it becomes, and the attributes that name the functions.
FUNCTIONAL = {
    "PartitionedCall": (CALL, ("f",)),
    "StatefulPartitionedCall": (CALL, ("f",)),
    "If": (IF, ("then_branch", "else_branch")),
    "StatelessIf": (IF, ("then_branch", "else_branch")),
    "Case": (CASE, ("branches",)),
    "StatelessCase": (CASE, ("branches",)),
    "While": (WHILE, ("cond", "body")),
    "StatelessWhile": (WHILE, ("cond", "body")),
    "BatchFunction": (BATCH, ("f",)),
}


class Output(NamedTuple):
    name: str  # of the op's output, which may be a list of tensors
    dtype: DType | None


class OpInfo(NamedTuple):
    outputs: tuple[Argument, ...]
    state: State | None = None
    defaults: Mapping[str, Any] = {}  # as the op table has them

    def list_outputs(self, attributes: Mapping[str, Any]) -> list[Output]:
        """Describe each output tensor of a node with these `AttrValue`s."""
        outputs = []
        for argument in self.outputs:
            values = {name: self._value(name, attributes) for name in argument[1:] if name}
            if argument.count is not None:
                length = values[argument.count]
                if not isinstance(length, tuple if argument.count == argument.type else int):
                    raise ProgramError(f"the attribute {argument.count!r} is missing or wrong")
                MODEL_SIZE.check(argument.length(values), f"the output {argument.name!r}")
            for dtype in argument.dtypes(values):
                outputs.append(Output(argument.name, dtype if isinstance(dtype, DType) else None))
        return outputs

    def _value(self, name: str, attributes: Mapping[str, Any]) -> Any:
        return _layout_value(attributes[name]) if name in attributes else self.defaults.get(name)


def _layout_value(value: Any) -> int | DType | tuple[DType, ...] | None:
    """Read the kinds of attribute that give the number and the types of outputs."""
    match value.WhichOneof("value"):
        case "i":
            return int(value.i)
        case "type" if value.type:
            return dtype_numbered(value.type)
        case "list":
            return tuple(map(dtype_numbered, value.list.type))
    return None


def _one(name: str, dtype: str, state: State | None = None) -> OpInfo:
    return OpInfo((Argument(name, dtype),), state)


def _list(name: str, dtypes: str, state: State | None = None) -> OpInfo:
    return OpInfo((Argument(name, dtypes, dtypes),), state)


_SWITCH = OpInfo((Argument("output_false", "T"), Argument("output_true", "T")))
_MERGE = OpInfo((Argument("output", "T"), Argument("value_index", "int32")))
# The ops that never reach a kernel, because the importer takes them apart.
_STRUCTURAL = {
    **{op: _list("output", "Tout") for op in ("PartitionedCall", "StatelessIf", "StatelessCase")},
    **{op: _list("output", "Tout", "effect") for op in ("StatefulPartitionedCall", "If", "Case")},
    "StatelessWhile": _list("output", "T"),
    "While": _list("output", "T", "effect"),
    **{op: _one("output", "T") for op in ("Enter", "RefEnter", "Exit", "RefExit", "RefIdentity")},
    "NextIteration": _one("output", "T"),
    "RefNextIteration": _one("output", "T"),
    "LoopCond": _one("output", "bool"),
    "Switch": _SWITCH,
    "RefSwitch": _SWITCH,
    "_SwitchN": OpInfo((Argument("outputs", "T", "num_outs"),)),
    "Merge": _MERGE,
    "RefMerge": _MERGE,
    "BatchFunction": _list("out_tensors", "Tout"),
    "RestoreV2": _list("tensors", "dtypes"),
    "ReadFile": _one("contents", "string"),
    "DisableCopyOnRead": OpInfo(()),
    # Those of version 1 that become other ops
    **{op: _one("ref", "dtype") for op in ("Variable", "VariableV2")},
    **{op: _one("output_ref", "T", "writes") for op in ("Assign", "AssignAdd", "AssignSub")},
    "Concat": _one("output", "T"),
    "Gather": _one("output", "Tparams"),
    "TopK": OpInfo((Argument("values", "T"), Argument("indices", "int32"))),
}


class OpCatalog:
    def __init__(self, listed: Iterable[Any], fallback: str | None) -> None:
        self._listed = {definition.name: definition for definition in listed}
        self._fallback = fallback
        self._found: dict[str, OpInfo | None] = dict(_STRUCTURAL)

    def find(self, op: str) -> OpInfo | None:
        if op not in self._found:
            self._found[op] = self._look_up(op)
        return self._found[op]

    def count_references(self, op: str) -> int:
        """Return how many variables an op of version 1 changes. They are its first inputs."""
        if twin := find_op(f"Resource{op}"):
            return sum(argument.type == "resource" for argument in twin.inputs)
        definition = self._definition(op)
        return sum(argument.is_ref for argument in definition.input_arg) if definition else 1

    def _look_up(self, op: str) -> OpInfo | None:
        if known := find_op(op):
            return OpInfo(known.outputs, known.state, known.defaults)
        definition = self._definition(op)
        return _describe(definition) if definition else None

    def _definition(self, op: str) -> Any:
        if op in self._listed:
            return self._listed[op]
        return _ask_tensorflow(op) if self._fallback == "tensorflow" else None


def _describe(definition: Any) -> OpInfo:
    """Read an `OpDef`, of an op or of a function."""
    outputs = tuple(
        Argument(
            output.name,
            output.type_attr or output.type_list_attr or dtype_numbered(output.type).name,
            output.number_attr or output.type_list_attr or None,
        )
        for output in definition.output_arg
    )
    defaults = {attr.name: _layout_value(attr.default_value) for attr in definition.attr}
    references = any(argument.is_ref for argument in definition.input_arg)
    state: State | None = "effect" if definition.is_stateful or references else None
    gives_resource = [BY_NAME.get(output.type) for output in outputs] == [BY_NAME["resource"]]
    if gives_resource and "shared_name" in defaults and not definition.input_arg:
        state = "handle"
    return OpInfo(outputs, state, defaults)


def _ask_tensorflow(op: str) -> Any:
    try:
        registry = importlib.import_module("tensorflow.python.framework.op_def_registry")
    except ImportError:
        raise ProgramError(needs_extra("the fallback", "tensorflow")) from None
    definition = registry.get(op)
    return definition and GRAPH_SCHEMA.parse("OpDef", definition.SerializeToString())
