"""Where a model's versions lie on disk."""

import os
import re
from pathlib import Path

from asyncrt.values.errors import ProgramError

_NUMBER = re.compile(r"[+-]?[0-9]+")
_SAVED_MODEL_FILES = ("saved_model.pb", "saved_model.pbtxt")
_PROGRAM_SUFFIXES = (".mlir", ".bef")


def find_versions(base_path: Path) -> dict[int, Path]:
    """Return the children that are named by numbers. A model or a file is its own version 1.

    What a child holds is not looked at. Raises `OSError` if the base path cannot be listed.
    """
    if base_path.is_file():
        return {1: base_path}
    names = sorted(os.listdir(base_path))
    numbered = {int(name): base_path / name for name in names if _NUMBER.fullmatch(name)}
    versions = {number: path for number, path in numbered.items() if abs(number) < 2**63}
    return versions or ({1: base_path} if saved_model_file(base_path) else {})


def saved_model_file(path: Path) -> Path | None:
    """Return the main file of the SavedModel that `path` is, if it is one."""
    files = {file.name.lower(): file for file in (path.iterdir() if path.is_dir() else [path])}
    return next((files[name] for name in _SAVED_MODEL_FILES if name in files), None)


def program_path(version: Path) -> Path:
    """Return what to load for a version: itself, or the one MLIR or BEF file in its folder."""
    if not version.is_dir() or saved_model_file(version):
        return version
    programs = [file for file in version.iterdir() if file.suffix.lower() in _PROGRAM_SUFFIXES]
    if len(programs) > 1:
        raise ProgramError("a version's folder must hold only one program", str(version))
    return programs[0] if programs else version
