"""Reads and writes programs as files. Each format is imported only when it is met."""

import os
import re
import stat
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import BinaryIO, TypeAlias

from asyncrt.formats import BEF_MAGIC
from asyncrt.formats.foreign import HEAD_SIZE, refuse_foreign_file
from asyncrt.ir import Program
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import FILE_SIZE

StrPath: TypeAlias = str | os.PathLike[str]

_CHUNK_SIZE = 1 << 20
_CONTROL_BYTE = re.compile(rb"[\x00-\x08\x0e-\x1f]")
_TENSORFLOW_SUFFIXES = (".pb", ".pbtxt")
_GRAPH_TAGS = (b"\x0a", b"\x12", b"\x22")  # of a GraphDef's nodes, library and versions
_GRAPH_TEXT = re.compile(rb"(?:\xef\xbb\xbf)?(?:\s|#[^\n]*+)*(?:node|library|versions)\s*[:{]")


def read_program(
    path: StrPath,
    *,
    tags: Collection[str] | None = None,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    fallback: str | None = None,
    outside_assets: bool = False,
) -> Program:
    """Read a file or a SavedModel's folder, in whichever format its content shows."""
    name = os.fspath(path)
    try:
        data = None if os.path.isdir(name) else _read_unless_tensorflow(name)
        if data is None:
            from asyncrt.formats.tensorflow import read_tensorflow as read

            return read(
                name,
                tags=tags,
                inputs=inputs,
                outputs=outputs,
                fallback=fallback,
                outside_assets=outside_assets,
            )
        if tags or inputs or outputs:
            raise ProgramError("tags, inputs and outputs apply only to TensorFlow models", name)
        return read_bytes(data, name)
    except MemoryError:
        raise ProgramError("there is not enough memory to read it", name) from None


def _read_unless_tensorflow(name: str) -> bytes | None:
    try:
        with open(name, "rb") as stream:
            size = os.fstat(stream.fileno()).st_size
            if size > FILE_SIZE.value:
                raise ProgramError(FILE_SIZE.refusal("the file"), name)
            if not size:  # A pipe or a device does not tell its size.
                data = read_stream(stream, name)
                if not data and name.lower().endswith(_TENSORFLOW_SUFFIXES):
                    raise ProgramError("the file is empty", name)
                return data
            if _is_tensorflow(stream.read(HEAD_SIZE), name):
                return None
            stream.seek(0)
            return stream.read(size)
    except OSError as error:
        raise ProgramError(f"cannot read it: {error.strerror}", name) from error


def read_stream(stream: BinaryIO, file: str) -> bytes:
    """Read a stream of unknown length to its end, or to the limit on a file's size."""
    data = bytearray()
    while chunk := stream.read(_CHUNK_SIZE):
        data += chunk
        if len(data) > FILE_SIZE.value:
            raise ProgramError(FILE_SIZE.refusal("the file"), file)
    return bytes(data)


def _is_tensorflow(head: bytes, name: str) -> bool:
    if head.startswith(BEF_MAGIC):
        return False
    if _GRAPH_TEXT.match(head):
        return True
    # A protobuf message has no magic number, so here the suffix counts too.
    suffix = Path(name).suffix.lower()
    is_binary = _CONTROL_BYTE.search(head) is not None
    if suffix not in (".mlir", ".bef") and is_binary and head.startswith(_GRAPH_TAGS):
        return True
    if is_binary and suffix != ".bef":  # before the whole of what may be a large file is read
        refuse_foreign_file(head, name)
    return suffix in _TENSORFLOW_SUFFIXES


def read_bytes(data: bytes, file: str) -> Program:
    """Read BEF or MLIR text. `file` names it in locations and errors."""
    # What is left of a damaged BEF file is best explained by the BEF reader.
    is_damaged = file.lower().endswith(".bef") and (
        len(data) < len(BEF_MAGIC) or _CONTROL_BYTE.search(data, 0, HEAD_SIZE)
    )
    if data.startswith(BEF_MAGIC) or is_damaged:
        from asyncrt.formats.bef import read_bef

        return read_bef(data, file)

    from asyncrt.formats.mlir import parse

    if _CONTROL_BYTE.search(data, 0, HEAD_SIZE):
        refuse_foreign_file(data[:HEAD_SIZE], file)
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        column = error.start - error.object.rfind(b"\n", 0, error.start)
        message = "this is neither MLIR text in UTF-8 nor BEF, whose magic number is 0B EF"
        raise ProgramError(message, file, line, column) from None
    return parse(text, file)


def write_program(program: Program, path: StrPath, *, costs: bool = True) -> None:
    """Write `program` in the format that the suffix names. `costs` keeps them in BEF."""
    suffix = Path(path).suffix.lower()
    if suffix == ".bef":
        from asyncrt.formats.bef import write_bef

        write_whole(path, write_bef(program, costs=costs))
    elif suffix == ".mlir":
        from asyncrt.formats.mlir import print_program

        write_whole(path, print_program(program).encode())
    else:
        raise ProgramError("a program's file name must end in .mlir or .bef", os.fspath(path))


def write_whole(path: StrPath, data: bytes) -> None:
    """Write a file whole or not at all. An `OSError` names `path`."""
    if os.path.exists(path) and not os.path.isfile(path):  # a pipe or a device: nothing to replace
        Path(path).write_bytes(data)
        return
    target = Path(os.path.realpath(path))
    temporary = target.with_name(f".asyncrt-{os.urandom(8).hex()}.tmp")
    try:
        stream = temporary.open("xb")
        try:
            with stream:
                if target.exists():
                    temporary.chmod(stat.S_IMODE(target.stat().st_mode))
                stream.write(data)
            temporary.replace(target)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None
