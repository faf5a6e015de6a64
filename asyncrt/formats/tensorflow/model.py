"""What a SavedModel and a frozen graph have in common, and the passes that make it a program."""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np

from asyncrt import ir
from asyncrt.formats.tensorflow.attributes import shape_dims
from asyncrt.formats.tensorflow.builder import Folder, type_attribute
from asyncrt.formats.tensorflow.checkpoint import Checkpoint
from asyncrt.formats.tensorflow.definitions import Cut, Tensor
from asyncrt.formats.tensorflow.emit import Emitter
from asyncrt.formats.tensorflow.graph import Constant, Graph, Handle, Node
from asyncrt.formats.tensorflow.library import Library
from asyncrt.formats.tensorflow.prune import prune
from asyncrt.formats.tensorflow.specialize import Specializer
from asyncrt.formats.tensorflow.state import VARIABLE, ModelState
from asyncrt.formats.tensorflow.weights import WeightFolder
from asyncrt.values.dtypes import BY_NAME, DType
from asyncrt.values.errors import ProgramError

_T = TypeVar("_T")

SET_UP_FUNCTION = "_tfrt_resource_init"
PLACEHOLDERS = ("Placeholder", "PlaceholderV2", "PlaceholderWithDefault")
_FILLED_TABLES = ("HashTable", "HashTableV2")
_NEED_NO_VALUE = ("AssignVariableOp", "VarIsInitializedOp")
# Up to this version of GraphDef, a placeholder's empty shape meant any shape.
_LAST_WITHOUT_SCALAR_PLACEHOLDERS = 21


class Port(NamedTuple):
    """An input or an output of a signature."""

    name: str
    tensor: Tensor
    dtype: DType
    shape: tuple[int, ...] | None


class Signature(NamedTuple):
    inputs: Sequence[Port]
    outputs: Sequence[Port]
    defaults: Mapping[str, Any] = {}  # TensorProtos, by the names of inputs


@dataclass
class Model:
    library: Library
    signatures: Mapping[str, Signature]
    set_up: Sequence[Sequence[str]] = ()  # steps, each the nodes to run
    paths: Mapping[Tensor, Path] = field(default_factory=dict)  # fed while it is set up
    assets: Sequence[Path] = ()
    checkpoint: Checkpoint | None = None
    unset_variables: ProgramError | None = None  # raised if a variable is used but never set
    # Further steps, which the model does not ask for. A failure refuses only what needs them.
    default_set_up: Sequence[Sequence[str]] = ()
    # Version 2 does. In version 1, a signature may be the first to set a variable.
    restores_everything: bool = False


def describe_port(
    library: Library,
    name: str,
    tensor_name: str,
    dtype: DType | None = None,
    shape: tuple[int, ...] | None = None,
) -> Port:
    """Describe a tensor as the graph has it. A signature's `dtype` and `shape` can be wrong."""
    source = library.main
    tensor = source.tensor(tensor_name)
    node = source.node(tensor[0])
    actual = source.outputs(tensor[0])[tensor[1]].dtype
    noted: Sequence[Any] = ()
    if "_output_shapes" in node.attr:
        noted = node.attr["_output_shapes"].list.shape
    if node.op in PLACEHOLDERS:
        shape = shape_dims(node.attr["shape"].shape) if "shape" in node.attr else None
        if shape == () and library.producer <= _LAST_WITHOUT_SCALAR_PLACEHOLDERS:
            shape = None if node.op == "Placeholder" else shape
    elif tensor[1] < len(noted):
        shape = shape_dims(noted[tensor[1]])
    elif not shape or actual not in (None, dtype):
        shape = None  # A shape that was left out looks like a scalar's.
    return Port(name, tensor, actual or dtype or BY_NAME["variant"], shape)


def build_program(model: Model, file: str) -> ir.Program:
    if SET_UP_FUNCTION in model.signatures:
        raise ProgramError(f"a signature cannot be named {SET_UP_FUNCTION}")
    folder = Folder()
    set_up, graphs, refusals = _specialize_all(model, folder)
    if not graphs:
        raise ProgramError(next(iter(refusals.values())))
    emitter = Emitter(model.signatures)
    weights = WeightFolder(folder)
    for name, signature in model.signatures.items():
        attributes: dict[str, ir.Attribute] = {
            ir.SIGNATURE_INPUTS: _ports_attribute(signature.inputs),
            ir.SIGNATURE_OUTPUTS: _ports_attribute(signature.outputs),
        }
        if defaults := tuple(_defaults(model.library, signature)):
            attributes[ir.SIGNATURE_DEFAULTS] = ir.ArrayAttr(defaults)
        if name in refusals:
            attributes[ir.SIGNATURE_REFUSAL] = ir.StringAttr.of(refusals[name])
            graphs[name] = _stand_in(signature)
        weights.run(graphs[name])
        emitter.add_entry(name, graphs[name], attributes)
    if set_up.nodes:
        emitter.add_entry(SET_UP_FUNCTION, set_up, {})
    if model.checkpoint:
        model.checkpoint.verify()
    return ir.Program(tuple(emitter.functions), file=file)


class _Graphs(NamedTuple):
    set_up: Graph
    signatures: dict[str, Graph]
    refusals: dict[str, str]  # why each of the other signatures has no graph


def _specialize_all(model: Model, folder: Folder) -> _Graphs:
    """Build every graph, and refuse the signatures that need state which nothing sets."""
    failure = None
    try:
        found = _specialize(model, folder, [*model.set_up, *model.default_set_up])
    except ProgramError as error:
        if not model.default_set_up:
            raise
        found, failure = _specialize(model, folder, model.set_up), error.message
    is_set = _handles([found.set_up])
    if not model.restores_everything:
        is_set |= _first_set_by_callers(found.signatures.values())
    for name, graph in list(found.signatures.items()):
        for handle in sorted(_handles([graph]) - is_set, key=lambda handle: handle.name):
            if handle.op == VARIABLE or (failure and handle.op in _FILLED_TABLES):
                found.refusals.setdefault(name, failure or _not_restored(handle))
                found.signatures.pop(name, None)
    return found


def _not_restored(variable: Node) -> str:
    return (
        f"the variable {variable.attribute('shared_name')!r} cannot be restored: neither the "
        "model's saver nor its init op sets it, as happens to a ShardedVariable or with "
        "experimental_skip_saver. Export the model with plain variables and a saver"
    )


def _first_set_by_callers(roots: Iterable[Graph]) -> set[Node]:
    """Return the variables that a signature assigns, or asks about before it reads them."""
    nodes = (node for root in roots for graph in root.walk() for node in graph.nodes)
    return {v.node for node in nodes if node.op in _NEED_NO_VALUE for v in node.inputs[:1]}


def _specialize(model: Model, folder: Folder, targets: Sequence[Sequence[str]]) -> _Graphs:
    """Return the pruned graphs of the signatures, and of a set-up that runs these steps."""
    library = model.library
    refusals: dict[str, str] = {}
    fed = [[tensor] for tensor in model.paths]
    steps = [library.extract(library.main, Cut(fed, (), step)) for step in targets]
    sources = _try_each(functools.partial(_extract, library), model.signatures, refusals)
    folder.allow(library.stored_size + (model.checkpoint.size if model.checkpoint else 0))
    paths = [folder.constant(np.array(bytes(path), object)) for path in model.paths.values()]
    state = ModelState(model.checkpoint, {bytes(path): path for path in model.assets})
    while True:
        state.frozen.clear()
        specializer = Specializer(state, folder, library.catalog)
        set_up = specializer.set_up(steps, paths)
        graphs = _try_each(specializer.signature, sources, refusals)
        for graph in (set_up, *graphs.values()):
            prune(graph)
        used = {node for node in _handles([set_up, *graphs.values()]) if node.op == VARIABLE}
        if used.isdisjoint(state.frozen):
            break
        state.mutable |= used
    if model.unset_variables and used - _handles([set_up]):
        raise model.unset_variables
    return _Graphs(set_up, graphs, refusals)


def _try_each(
    build: Callable[[_T], Graph], signatures: Mapping[str, _T], refusals: dict[str, str]
) -> dict[str, Graph]:
    """Build each signature's graph or note why not, so that one cannot stop the others."""
    graphs = {}
    for name, source in signatures.items():
        try:
            if name not in refusals:
                graphs[name] = build(source)
        except ProgramError as error:
            if error.file is not None:  # A damaged checkpoint or asset is the whole model's fault.
                raise
            refusals[name] = error.message
    return graphs


def _stand_in(signature: Signature) -> Graph:
    """Return a graph that fits a refused signature, and never runs."""
    graph = Graph(len(signature.inputs))
    graph.results = Constant.of(np.False_).outputs * len(signature.outputs)
    return graph


def _defaults(library: Library, signature: Signature) -> Iterator[ir.ArrayAttr]:
    """Yield each input that has a default in the signature, or a constant one in the graph."""
    for port in signature.inputs:
        proto = signature.defaults.get(port.name)
        node = library.main.node(port.tensor[0])
        if proto is None and node.op == "PlaceholderWithDefault" and node.input:
            source = library.main.nodes.get(node.input[0].removesuffix(":0"))
            if source is not None and source.op == "Const" and "value" in source.attr:
                proto = source.attr["value"].tensor
        if proto is not None:
            value = ir.StringAttr(proto.SerializeToString())
            yield ir.ArrayAttr((ir.StringAttr.of(port.name), value))


def _extract(library: Library, signature: Signature) -> Graph:
    parameters = [[port.tensor] for port in signature.inputs]
    return library.extract(library.main, Cut(parameters, [p.tensor for p in signature.outputs]))


def _handles(roots: Iterable[Graph]) -> set[Node]:
    used = {value.node for root in roots for graph in root.walk() for value in graph.uses()}
    return {node for node in used if isinstance(node, Handle)}


def _ports_attribute(ports: Sequence[Port]) -> ir.ArrayAttr:
    entries = (
        (ir.StringAttr.of(port.name), type_attribute(port.dtype), ir.ShapeAttr(port.shape))
        for port in ports
    )
    return ir.ArrayAttr(tuple(map(ir.ArrayAttr, entries)))
