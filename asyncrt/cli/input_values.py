"""Reading one value from a literal or a file. Nothing is ever unpickled or evaluated."""

from __future__ import annotations

import contextlib
import json
import math
import os
import re
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import IO, TYPE_CHECKING, Any, BinaryIO, NamedTuple

from asyncrt.cli.errors import UsageError, diagnose
from asyncrt.cli.programs import by_name
from asyncrt.formats.files import read_stream
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CONSTANT_SIZE, FILE_SIZE

if TYPE_CHECKING:
    from asyncrt.cli.input_tables import Table

_SUFFIXES = {".json", ".npy", ".npz", ".pb"}
_LINES_SUFFIXES = (".jsonl", ".ndjson")
_TABLE_SUFFIXES = (".csv", ".tsv")
# For a pipe, which has no suffix. No TensorProto starts so: its first field is the dtype.
_JSON_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*[\[{]")
# A path, or a word with a suffix that is not an address of the web or of mail.
_LIKE_A_FILE = re.compile(r"(\.{0,2}|~)/\S+|(?!.*(://|@)).*[\w)]\.[A-Za-z]\w{0,7}")


class Word(NamedTuple):
    """Text with no brackets around it. It is `value`, unless its input wants the text itself."""

    text: str
    value: Any


class OtherFile:
    """A file whose suffix leaves its meaning to the input that takes it."""

    def __init__(self, name: str, data: bytes, table: Table | None = None) -> None:
        self.name = name
        self.data = data
        self.json: Any = None  # the list or the object that it holds, if it is JSON
        if table is None and _JSON_START.match(data):
            with contextlib.suppress(ProgramError):  # A string input takes any text, such as a log.
                self.json = parse_json(data, name)
        self.suffix = Path(name).suffix.lower()
        self.is_table = self.json is None and self.suffix in _TABLE_SUFFIXES
        self._table = table

    def table(self) -> Table:
        from asyncrt.cli.input_tables import read_table

        if self._table is None:
            self._table = read_table(self.data, self.name)
        return self._table

    def column(self, index: int) -> OtherFile:
        header, rows = self.table()
        column = self.table()._replace(header=[header[index]], rows=[[r[index]] for r in rows])
        return OtherFile(self.name, self.data, column)

    def json_or_tensor(self) -> Any:
        if self.json is not None:
            return self.json
        if self.suffix in _LINES_SUFFIXES:
            problem = "--input takes one value; `bench --inputs` takes a line at a time"
            raise ProgramError(problem, self.name)
        if _JSON_START.match(self.data):
            return parse_json(self.data, self.name)
        from asyncrt.values.tensor import FallbackTensor

        try:
            return FallbackTensor.from_proto(self.data).numpy()
        except ProgramError as error:
            hint = "it is read as a TensorProto, since it does not end in .json, .csv, .npy or .npz"
            problem = f"{error.message} ({hint})" if self.data else "the file is empty"
            raise ProgramError(problem, self.name) from error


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
    """Read `text` as a literal, else as the name of a file, else as itself.

    The result may be a `Word`, an `OtherFile` or an `Archive`, whose meaning is still open.
    """
    for parse in (_decode_json, _python_literal, int, float):
        try:
            value = parse(text.strip())
        except ProgramError as error:  # It is JSON, and Python would read it without the fault.
            raise ProgramError(error.message, "--input") from error
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
        return value if text.lstrip().startswith(("[", "{")) else Word(text, value)
    if names_file(text) or Path(text).suffix.lower() in _SUFFIXES:
        return _read_file(text)
    if text.lstrip().startswith(("[", "{", '"')):
        return parse_json(text, "--input")
    return Word(text, text)


def untyped(given: Any, *, is_text: bool = True) -> Any:
    """Return the value of what `read_value` gave, for an input that is not known to be strings.

    `is_text` tells whether the input would take a mistyped file's name without complaint.
    """
    if isinstance(given, OtherFile):
        if not given.is_table:
            return given.json_or_tensor()
        import numpy as np

        return np.array(given.table().rows)
    if not isinstance(given, Word):
        return given
    if is_text and given.value == given.text and _LIKE_A_FILE.fullmatch(given.text):
        problem = f"there is no file {given.text!r}, so the input is that text"
        diagnose(f"asyncrt: warning: {problem}; put it in double quotes if you mean it so")
    return given.value


def read_bytes(file: str) -> bytes:
    with _opened(file) as stream:
        return read_stream(stream, file)


class Line(NamedTuple):
    number: int
    text: str
    value: Any


def read_lines(file: str) -> list[Line]:
    """Return each line of a JSON Lines file that is not blank."""
    data = read_bytes(file)
    try:
        text = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise ProgramError("this is not UTF-8, as JSON must be", file, line) from error
    # `splitlines` would also split at characters that a JSON string may hold.
    numbered = enumerate(re.split(r"\r\n?|\n", text), 1)
    try:
        lines = [Line(n, line, parse_json(line, file, n)) for n, line in numbered if line.strip()]
    except ProgramError as error:
        if text.lstrip().partition("\n")[0].strip() in ("[", "{"):
            error.message += " (this must be JSON Lines, with each request's value on one line)"
        raise
    if not lines:
        raise ProgramError("the file is empty", file)
    return lines


@contextlib.contextmanager
def _opened(file: str) -> Iterator[BinaryIO]:
    try:
        with open(file, "rb") as stream:
            FILE_SIZE.check(os.fstat(stream.fileno()).st_size, "the file")
            yield stream
    except ProgramError as error:
        error.file = file
        raise


def _read_file(file: str) -> Any:
    suffix = Path(file).suffix.lower()
    if suffix in (".npy", ".npz"):
        with _opened(file) as stream:
            return _read_numpy(stream, file, suffix)
    data = read_bytes(file)
    return parse_json(data, file) if suffix == ".json" else OtherFile(file, data)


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
        from asyncrt.formats.json_tensors import read_string

        return read_string(members)
    return members


def parse_json(source: str | bytes, file: str, line: int | None = None) -> Any:
    """Parse a whole file, or the one `line` of it."""
    try:
        return _decode_json(source)
    except json.JSONDecodeError as error:
        shown = error.doc.split("\n")[error.lineno - 1].rstrip("\r")
        message = f"not valid JSON: {error.msg}" if error.doc.strip() else "the file is empty"
        raise ProgramError(message, file, line or error.lineno, error.colno, shown) from error
    except ProgramError as error:
        raise ProgramError(error.message, file, line) from error
    except (ValueError, UsageError) as error:
        raise ProgramError(f"not valid JSON: {error}", file, line) from error
    except RecursionError:
        raise ProgramError("the JSON is nested too deeply", file, line) from None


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
