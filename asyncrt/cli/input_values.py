"""Reading one value from a literal or a file. Nothing is ever unpickled or evaluated."""

import base64
import contextlib
import json
import math
import os
import re
import warnings
from pathlib import Path
from typing import IO, Any, NamedTuple

from asyncrt.cli.errors import UsageError
from asyncrt.cli.programs import by_name
from asyncrt.formats.files import read_stream
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CONSTANT_SIZE, FILE_SIZE

_SUFFIXES = {".json", ".npy", ".npz", ".pb"}
# For a pipe, which has no suffix. No TensorProto starts so: its first field is the dtype.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")


class Archive(NamedTuple):
    """The arrays of an .npz file."""

    file: str
    arrays: dict[str, Any]

    def choose(self, name: str) -> Any:
        """Return the array called `name`, or the only one."""
        if name in self.arrays:
            return self.arrays[name]
        if len(self.arrays) == 1:
            return next(iter(self.arrays.values()))
        held = ", ".join(self.arrays) or "none"
        raise ProgramError(f"no array is named {name!r}; the file has {held}", self.file)


def names_file(text: str) -> bool:
    return os.path.exists(text) and not os.path.isdir(text)


def read_value(text: str) -> Any:
    """Read `text` as a literal, else as the name of a file, else as itself."""
    for parse in (_decode_json, _python_literal, int, float):
        with contextlib.suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return parse(text.strip())
    if names_file(text) or Path(text).suffix.lower() in _SUFFIXES:
        return _read_file(text)
    if text.lstrip().startswith(("[", "{", '"')):
        return _parse_json(text, "--input")
    return text


def _read_file(file: str) -> Any:
    suffix = Path(file).suffix.lower()
    try:
        with open(file, "rb") as stream:
            FILE_SIZE.check(os.fstat(stream.fileno()).st_size, "the file")
            if suffix in (".npy", ".npz"):
                return _read_numpy(stream, file, suffix)
            data = read_stream(stream, file)
        if suffix == ".json" or _JSON_START.match(data):
            return _parse_json(data, file)
        return _read_tensor_proto(data)
    except ProgramError as error:
        error.file = file
        raise


def _python_literal(text: str) -> Any:
    import ast

    with warnings.catch_warnings(action="ignore"):  # about text that turns out to be no literal
        return ast.literal_eval(text)


def _decode_json(source: str | bytes) -> Any:
    return json.loads(source, object_pairs_hook=_json_object)


def _json_object(pairs: list[tuple[str, Any]]) -> Any:
    """Refuse a repeated name, and read `{"b64": ...}` as bytes, as TensorFlow Serving does."""
    members = by_name("a JSON object", pairs)
    if members.keys() == {"b64"} and isinstance(members["b64"], str):
        return base64.b64decode(members["b64"], validate=True)
    return members


def _parse_json(source: str | bytes, file: str) -> Any:
    try:
        return _decode_json(source)
    except json.JSONDecodeError as error:
        line = error.doc.split("\n")[error.lineno - 1].rstrip("\r")
        message = f"not valid JSON: {error.msg}"
        raise ProgramError(message, file, error.lineno, error.colno, line) from error
    except (ValueError, UsageError) as error:
        raise ProgramError(f"not valid JSON: {error}", file) from error
    except RecursionError:
        raise ProgramError("the JSON is nested too deeply", file) from None


def _read_numpy(stream: IO[bytes], file: str, suffix: str) -> Any:
    try:
        return _read_array(stream) if suffix == ".npy" else Archive(file, _read_arrays(stream))
    except ProgramError:
        raise
    except Exception as error:  # Damage surfaces as whatever the tokenizer or zlib raises.
        raise ProgramError(f"not a valid {suffix} file: {error}") from error


def _read_array(stream: IO[bytes]) -> Any:
    from numpy.lib import format as npy

    # NumPy allocates whatever the header asks for, so look at that first.
    is_first_version = npy.read_magic(stream) == (1, 0)
    read_header = npy.read_array_header_1_0 if is_first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(stream)
    if dtype.hasobject:
        raise ProgramError("an array of objects needs unpickling; save strings as dtype S or U")
    CONSTANT_SIZE.check(math.prod(shape) * dtype.itemsize, "the array")
    stream.seek(0)
    return npy.read_array(stream, allow_pickle=False)


def _read_arrays(stream: IO[bytes]) -> dict[str, Any]:
    import zipfile

    arrays = {}
    with zipfile.ZipFile(stream) as archive:
        FILE_SIZE.check(sum(entry.file_size for entry in archive.infolist()), "its content")
        for name in archive.namelist():
            with archive.open(name) as member:
                arrays[name.removesuffix(".npy")] = _read_array(member)
    return arrays


def _read_tensor_proto(data: bytes) -> Any:
    from asyncrt.values.tensor import FallbackTensor

    try:
        return FallbackTensor.from_proto(data).numpy()
    except ProgramError as error:
        hint = "it is read as a TensorProto, since it does not end in .json, .npy or .npz"
        raise ProgramError(f"{error.message} ({hint})") from error
