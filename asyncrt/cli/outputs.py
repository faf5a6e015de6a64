"""A function's results as text for a terminal, as JSON and as an .npz archive."""

import argparse
import base64
import io
import json
import os
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from asyncrt.cli.errors import UsageError
from asyncrt.cli.failures import error_text
from asyncrt.cli.signatures import Slot
from asyncrt.formats.files import write_whole
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.dtypes import BY_MLIR


def writable_path(*suffixes: str, or_stdout: bool = False) -> Callable[[str], str]:
    """Return an argparse type for a file to write, so that a slip is refused before any work."""

    def check(text: str) -> str:
        if text == "-":
            if not or_stdout:
                raise argparse.ArgumentTypeError("this cannot go to standard output: name a file")
            return text
        path = Path(text)
        if suffixes and path.suffix.lower() not in suffixes:
            raise argparse.ArgumentTypeError(f"{text} must end in {' or '.join(suffixes)}")
        if not path.parent.is_dir():
            raise argparse.ArgumentTypeError(f"cannot write {text}: its folder does not exist")
        if path.is_dir():
            raise argparse.ArgumentTypeError(f"cannot write {text}: it is a folder")
        return text

    return check


def refuse_shared_paths(outputs: Mapping[str, str | None]) -> None:
    """Refuse two options that name one file, since the second would replace the first."""
    options: dict[str, str] = {}
    for option, path in outputs.items():
        if path is None or path == "-" or (os.path.exists(path) and not os.path.isfile(path)):
            continue  # Nothing is replaced in a pipe or a device.
        first = options.setdefault(os.path.normcase(os.path.realpath(path)), option)
        if first != option:
            raise UsageError(f"{first} and {option} would both write {path}")


def describe_result(result: AsyncValue[Any]) -> str:
    """Return an error, a tensor's dtype, shape and elements, or any other value's `repr`."""
    if (error := result.exception()) is not None:
        return error_text(error)
    value = result.result()
    if not hasattr(value, "__array__"):
        return repr(value)
    import numpy as np

    array = np.asarray(value)
    is_string = array.dtype.hasobject and all(isinstance(item, bytes) for item in array.flat)
    kind = f"{'string' if is_string else array.dtype}{list(array.shape)}"
    return kind + ("\n" if array.ndim > 1 else " ") + np.array2string(array, separator=", ")


def write_results(results: Mapping[Slot, Any], path: str) -> None:
    """Write all of `results`, or nothing. A path of `-` means JSON on standard output."""
    if path == "-":
        sys.stdout.write(_json_text(results))
    elif Path(path).suffix.lower() == ".json":
        write_whole(path, _json_text(results).encode())
    else:
        write_whole(path, _npz_bytes(results))


def _json_text(results: Mapping[Slot, Any]) -> str:
    members = []
    for slot, value in results.items():
        try:
            members.append(f"{json.dumps(slot.name)}: {json.dumps(value, default=_json_value)}")
        except (TypeError, ValueError) as error:
            raise UsageError(f"cannot write {slot.name} as JSON: {error}") from error
    return "{" + ", ".join(members) + "}\n"


def _json_value(value: Any) -> Any:
    if isinstance(value, complex):
        return [value.real, value.imag]
    if isinstance(value, bytes):
        try:
            return value.decode()
        except UnicodeDecodeError:
            return {"b64": base64.b64encode(value).decode()}
    if hasattr(value, "__array__"):
        return _portable_array(value).tolist()
    raise TypeError(f"it holds a {type(value).__name__}")


def _portable_array(value: Any) -> Any:
    """Return `value` in a dtype that NumPy has by itself. The wider dtypes are exact."""
    import numpy as np

    array = np.asarray(value)
    if array.dtype.type.__module__ != "ml_dtypes":
        return array
    return array.astype(np.int8 if "int" in array.dtype.name else np.float32)


def _npz_bytes(results: Mapping[Slot, Any]) -> bytes:
    import zipfile

    import numpy as np

    # `numpy.savez` takes names as keywords, so it cannot write a result that is named "file".
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for slot, value in results.items():
            if isinstance(value, int | float | complex) and slot.type in BY_MLIR:
                value = np.array(value, BY_MLIR[slot.type].numpy)
            try:
                array = _without_objects(_portable_array(value))
            except ValueError as error:
                raise UsageError(f"cannot write {slot.name} to .npz: {error}; try .json") from error
            with archive.open(f"{slot.name}.npy", "w", force_zip64=True) as member:
                np.save(member, array, allow_pickle=False)
    return buffer.getvalue()


def _without_objects(array: Any) -> Any:
    """Turn a string tensor into fixed-width bytes, which load without unpickling."""
    if not array.dtype.hasobject:
        return array
    for item in array.flat:
        if not isinstance(item, bytes):
            raise ValueError(f"it holds a {type(item).__name__}")
        if item.endswith(b"\0"):
            raise ValueError("NumPy would drop the zero byte that ends one of its strings")
    return array.astype(bytes)
