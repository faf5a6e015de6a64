"""Frozen graphs: a bare GraphDef, whose inputs and outputs the user names."""

from collections.abc import Iterable, Mapping
from pathlib import Path

from asyncrt.formats.tensorflow.definitions import Cut, Source, reach
from asyncrt.formats.tensorflow.library import Library
from asyncrt.formats.tensorflow.messages import GRAPH_SCHEMA, read_message
from asyncrt.formats.tensorflow.model import PLACEHOLDERS, Model, Port, Signature, describe_port
from asyncrt.values.errors import ProgramError

_MAX_LISTED = 20


def read_frozen_graph(
    file: Path,
    inputs: Mapping[str, str] | None,
    outputs: Mapping[str, str] | None,
    fallback: str | None,
) -> Model:
    library = Library(read_message(file, GRAPH_SCHEMA, "GraphDef"), (), fallback)
    source = library.main
    if not source.nodes:
        raise ProgramError("the graph has no nodes")
    if not outputs:
        raise ProgramError(f"a frozen graph needs its `outputs` named; {_overview(source)}")
    fed, fetched = _ports(library, inputs or {}), _ports(library, outputs)
    cut = Cut([[port.tensor] for port in fed], [port.tensor for port in fetched])
    unfed = sorted(node.name for node in reach(source, cut).values() if node.op in PLACEHOLDERS[:2])
    if inputs is None:
        fed = _ports(library, {name: name for name in unfed})
    elif unfed:
        raise ProgramError(f"the outputs need {_listed(unfed)}, which `inputs` does not name")
    unset = ProgramError("the graph is not frozen: it has variables, and a GraphDef has no values")
    return Model(library, {"main": Signature(fed, fetched)}, unset_variables=unset)


def _ports(library: Library, tensors: Mapping[str, str]) -> list[Port]:
    if not isinstance(tensors, Mapping):
        raise TypeError("`inputs` and `outputs` are dicts, such as {'x': 'node:0'}")
    try:
        return [describe_port(library, name, tensor) for name, tensor in tensors.items()]
    except ProgramError as error:
        raise ProgramError(f"{error.message} ({_overview(library.main)})") from None


def _overview(source: Source) -> str:
    nodes = source.nodes.values()
    used = {text.lstrip("^").partition(":")[0] for node in nodes for text in node.input}
    placeholders = _listed(node.name for node in nodes if node.op in PLACEHOLDERS)
    last = _listed(node.name for node in nodes if node.input and node.name not in used)
    return f"its placeholders are {placeholders}, and its last nodes are {last}"


def _listed(names: Iterable[str]) -> str:
    shown = [repr(f"{name}:0") for name in names]
    return ", ".join(shown[:_MAX_LISTED] + ["..."] * (len(shown) > _MAX_LISTED)) or "none"
