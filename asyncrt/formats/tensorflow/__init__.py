"""TensorFlow's models as ordinary programs, read without TensorFlow.

saved_model, frozen    the files, to a `Model`: signatures, set-up steps and a checkpoint
library                the nodes that those reach, to graphs, with version 1's control flow raised
specialize             a copy of each graph with its calls inlined and its known state in place
prune, weights         dead code, and batch normalisation
embeddings             the needless steps of a sparse look-up
emit                   the functions of the IR
"""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from asyncrt.formats.foreign import refuse_foreign_folder
from asyncrt.formats.tensorflow.frozen import read_frozen_graph
from asyncrt.formats.tensorflow.messages import blaming
from asyncrt.formats.tensorflow.model import build_program
from asyncrt.formats.tensorflow.saved_model import read_saved_model
from asyncrt.ir import Program
from asyncrt.values.errors import ProgramError

_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")


def read_tensorflow(
    path: str | os.PathLike[str],
    *,
    tags: Collection[str] | None = None,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    fallback: str | None = None,
    outside_assets: bool = False,
) -> Program:
    """Read a SavedModel, by its folder or its main file, or a frozen graph."""
    file = Path(path)
    with blaming(file):
        if file.is_dir():
            file = _model_file(file)
    with blaming(file):
        if file.name.lower() not in _MODEL_FILES:
            if tags:
                raise ProgramError("a frozen graph has no tags")
            model = read_frozen_graph(file, inputs, outputs, fallback)
        elif inputs or outputs:
            raise ProgramError("a SavedModel's signatures already name its inputs and outputs")
        else:
            model = read_saved_model(file, tags, fallback, outside_assets)
        return build_program(model, os.fspath(path))


def _model_file(folder: Path) -> Path:
    # In this order a name in lower case replaces any other spelling of it.
    entries = {entry.name.lower(): entry for entry in sorted(folder.iterdir())}
    for name in _MODEL_FILES:
        if name in entries:
            return entries[name]
    refuse_foreign_folder(folder)
    problem = f"not a SavedModel: the folder has no {' or '.join(_MODEL_FILES)}"
    if inner := sorted(file.parent for name in _MODEL_FILES for file in folder.glob(f"*/{name}")):
        problem += f"; did you mean {inner[-1]}?"
    raise ProgramError(problem)
