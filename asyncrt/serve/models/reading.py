"""From a version's files to plain values, which can be pickled. Another process may do this."""

import os
from pathlib import Path
from typing import Any, NamedTuple

from asyncrt import ir
from asyncrt.formats.files import read_program
from asyncrt.formats.tensorflow.messages import blaming, read_message
from asyncrt.serve.messages import API_SCHEMA, VERSION_SCHEMA
from asyncrt.serve.models.pruning import Ancestors, find_ancestors
from asyncrt.serve.models.storage import program_path, saved_model_file
from asyncrt.serve.settings import Settings

_LARGE_MODEL = 1 << 20  # bytes. A smaller one is read before a new process would have started.


class Contents(NamedTuple):
    program: ir.Program
    signature_defs: bytes | None  # a serialized SignatureDefMap, if it is a SavedModel
    ancestors: dict[str, Ancestors]  # by the signature's name


def read_version(path: Path, settings: Settings) -> Contents:
    with blaming(path):
        saved_model = saved_model_file(path)
        tags = settings.saved_model_tags.replace(",", " ").split() if saved_model else []
        fallback = settings.fallback or None
        program = read_program(
            program_path(path),
            tags=tags or None,
            fallback=fallback,
            outside_assets=settings.outside_assets,
        )
        if saved_model is None:
            return Contents(program, None, {})
        graph = _stored_graph(saved_model, tags)
    described = API_SCHEMA.new("SignatureDefMap", signature_def=graph.signature_def)
    ancestors = {name: find_ancestors(graph, name) for name in graph.signature_def}
    return Contents(program, described.SerializeToString(), ancestors)


def _stored_graph(saved_model: Path, tags: list[str]) -> Any:
    """Return the summary of the graph that the importer has chosen."""
    graphs = read_message(saved_model, VERSION_SCHEMA, "SavedModel").meta_graphs
    tagged = (each for each in graphs if set(each.meta_info_def.tags) == set(tags or ["serve"]))
    return next(tagged, graphs[0])


def is_large_saved_model(path: Path) -> bool:
    with blaming(path):
        main_file = saved_model_file(path)
        files = [main_file, *path.glob("variables/*")] if main_file else []
        return sum(map(os.path.getsize, files)) >= _LARGE_MODEL
