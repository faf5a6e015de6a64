"""Recognises the models of other frameworks, so that an error can say what a file is."""

import re
from pathlib import Path

from asyncrt.values.errors import ProgramError

HEAD_SIZE = 4096  # of a file, which is enough to tell its format

_READABLE = "asyncrt reads TensorFlow's SavedModels and frozen graphs, MLIR and BEF"
# PyTorch writes a zip archive that starts with a pickle, as it once wrote a bare pickle.
_PYTORCH = rb"PK\x03\x04.{26,300}?/(?:data\.pkl|data/|archive_format|\.data/)|\x80\x02\x8a\x0al\xfc"
# ONNX has no magic number. A model starts with its IR version, from 3, and one of its next fields.
# A SavedModel starts in the same way, but its version is 1.
_ONNX = rb"\x08[\x03-\x1f][\x12\x1a\x22\x28\x32\x3a\x42]"
_BY_CONTENT = {
    "a TensorFlow Lite model": re.compile(rb"....TFL3", re.DOTALL),
    "an ONNX model": re.compile(rb"....ORTM|" + _ONNX, re.DOTALL),
    "a PyTorch file": re.compile(_PYTORCH, re.DOTALL),
    "a safetensors file": re.compile(rb'....\0\0\0\0\{"', re.DOTALL),
}
_BY_SUFFIX = {
    ".tflite": "a TensorFlow Lite model",
    **dict.fromkeys((".onnx", ".ort"), "an ONNX model"),
    **dict.fromkeys((".pt", ".pth", ".pt2", ".ptl"), "a PyTorch file"),
    ".safetensors": "a safetensors file",
}
_KERAS_MAGICS = (b"PK\x03\x04", b"\x89HDF")
_KERAS_SUFFIXES = (".keras", ".h5", ".hdf5")


def refuse_foreign_file(head: bytes, name: str) -> None:
    """Raise `ProgramError` if a file's first bytes, or else its name, show another framework."""
    suffix = Path(name).suffix.lower()
    kinds = (kind for kind, pattern in _BY_CONTENT.items() if pattern.match(head))
    if kind := next(kinds, _BY_SUFFIX.get(suffix)):
        raise ProgramError(f"this is {kind}, and {_READABLE}", name)
    if head.startswith(_KERAS_MAGICS) or suffix in _KERAS_SUFFIXES:
        raise _keras(name)


def refuse_foreign_folder(folder: Path) -> None:
    """Raise `ProgramError` if a folder, which is no SavedModel, holds another framework's model."""
    if (folder / "model.weights.h5").exists():
        raise _keras(str(folder))
    for file in sorted(folder.iterdir()):
        if kind := _BY_SUFFIX.get(file.suffix.lower()):
            raise ProgramError(f"the folder holds {kind}, {file.name}, and {_READABLE}")


def _keras(name: str) -> ProgramError:
    return ProgramError(
        "this is Keras's own format, which only Keras can run. Export it as a SavedModel: "
        f"keras.saving.load_model({name!r}).export('model/')",
        name,
    )
