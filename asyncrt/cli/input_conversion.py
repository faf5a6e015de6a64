"""Fitting a value from the command line to one parameter, or saying which part does not fit."""

import contextlib
import math
import re
import reprlib
from collections.abc import Iterator
from typing import Any

from asyncrt.cli.errors import UsageError
from asyncrt.cli.input_values import OtherFile, Word, untyped
from asyncrt.ir import OBJECT_TYPE, TENSOR_TYPE, Function
from asyncrt.runtime.convention import Parameter
from asyncrt.values.dtypes import BY_MLIR, DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import MAX_RANK

_EXAMPLE_PARSER = re.compile(r"Parse(Single)?Example")
_INTEGER_TYPE = re.compile(r"u?i\d+")


def dtype_of(parameter: Parameter, function: Function) -> DType | None:
    """Return the parameter's dtype, if its signature, its type or the op that reads it has one."""
    if parameter.type != TENSOR_TYPE:
        return parameter.dtype or BY_MLIR.get(parameter.type)
    from asyncrt.formats.tensor_literals import wanted_dtype

    return wanted_dtype(function, parameter.position)


def takes_strings(parameter: Parameter, function: Function) -> bool:
    dtype = dtype_of(parameter, function)
    return dtype is not None and dtype.name == "string"


def parses_examples(function: Function) -> bool:
    names = (op.attributes.get("op_name") for op in function.ops)
    return any(name is not None and _EXAMPLE_PARSER.search(str(name.plain())) for name in names)


def convert(given: Any, parameter: Parameter, function: Function) -> Any:
    """Return what the function takes for `given`, which `read_value` or a JSON parser made."""
    value = None
    try:
        if takes_strings(parameter, function):
            value = _strings(given, parameter.shape)
        elif isinstance(given, OtherFile) and given.is_table and parameter.type != OBJECT_TYPE:
            value = _shaped(given.table().rows, parameter)
        else:
            value = untyped(given, is_text=parameter.type in (OBJECT_TYPE, TENSOR_TYPE))
        return _accept(value, parameter, function)
    except (TypeError, ValueError, OverflowError) as error:
        if isinstance(error, ProgramError) and error.file is not None:
            raise
        reason = _misfit(value, dtype_of(parameter, function)) or str(error)
        if isinstance(given, Word) and isinstance(value, str) and value == given.text:
            reason = f"{error} ({reprlib.repr(value)} is text here, neither a number nor a file)"
        raise UsageError(f"input {parameter.name!r} is {parameter.type}: {reason}") from error


def _accept(value: Any, parameter: Parameter, function: Function) -> Any:
    dtype = dtype_of(parameter, function)
    if _INTEGER_TYPE.fullmatch(parameter.type) or (dtype and dtype.name.endswith("int64")):
        value = _with_integers(value)
    if parameter.type == TENSOR_TYPE and not hasattr(value, "dtype"):
        from asyncrt.formats.tensor_literals import literal_tensor

        value = literal_tensor(value, function, parameter.position)
    return value if parameter.accept is None else parameter.accept(value)


def _with_integers(value: Any, depth: int = 0) -> Any:
    """Writers do not tell 3 from 3.0, and NumPy would round every integer beside one float."""
    if isinstance(value, list) and depth < MAX_RANK:
        return [_with_integers(item, depth + 1) for item in value]
    is_exact = isinstance(value, float) and value.is_integer() and abs(value) < 2**53
    return int(value) if is_exact else value


def _strings(given: Any, shape: tuple[int, ...] | None) -> Any:
    """Read a value as strings. One string alone is a batch of one, if a batch is wanted."""
    value = given
    if isinstance(given, OtherFile):
        value = given.data
        with contextlib.suppress(ProgramError):
            # A document is itself the string, whatever it holds. A pipe has no suffix to say so.
            if given.json is None or not given.suffix or _are_strings(given.json):
                value = given.json_or_tensor()
    elif isinstance(given, Word):
        value = untyped(given, is_text=True) if _are_strings(given.value) else given.text
    value = _with_examples(value)
    if isinstance(value, str | bytes):
        for _ in shape or ():
            value = [value]
    return value


def _are_strings(value: Any) -> bool:
    return all(isinstance(item, str | bytes) for _, item in _items(value))


def _with_examples(value: Any, depth: int = 0) -> Any:
    """Replace each object of features with a serialized `tf.Example`."""
    if isinstance(value, dict):
        from asyncrt.formats.json_tensors import encode_example

        return encode_example(value)
    if isinstance(value, list) and depth < MAX_RANK:
        return [_with_examples(item, depth + 1) for item in value]
    return value


def _shaped(rows: list[list[int | float]], parameter: Parameter) -> Any:
    """A table is a matrix, unless the parameter has another rank that its numbers fill."""
    shape = () if parameter.type in BY_MLIR else parameter.shape
    if shape is None or len(shape) == 2:
        return rows
    flat: list[Any] = [number for row in rows for number in row]
    if not shape:
        return flat[0] if len(flat) == 1 else rows
    if len(shape) == 1:
        return flat if 1 in (len(rows), len(rows[0])) else rows
    if min(shape[1:]) < 1 or math.prod(shape[1:]) != len(rows[0]):
        return rows
    for size in reversed(shape[1:]):  # Each row is one item of a batch, such as an image.
        flat = [flat[start : start + size] for start in range(0, len(flat), size)]
    return flat


def _items(value: Any, path: tuple[int, ...] = ()) -> Iterator[tuple[tuple[int, ...], Any]]:
    """Yield the innermost items of nested lists, each with its indices."""
    if isinstance(value, list | tuple) and len(path) < MAX_RANK:
        for index, item in enumerate(value):
            yield from _items(item, (*path, index))
    else:
        yield path, value


def _misfit(value: Any, dtype: DType | None) -> str | None:
    """Find the item that spoils a tensor. NumPy's own errors name none, or the wrong one."""
    if not isinstance(value, list | tuple):
        return None
    wants_text = None if dtype is None else dtype.name == "string"
    model = ""
    for path, item in _items(value):
        shown = f"{'null' if item is None else reprlib.repr(item)} at {list(path)}"
        is_text = isinstance(item, str | bytes)
        if not is_text and not isinstance(item, int | float | complex):
            return f"{shown} is neither a number nor a string"
        if wants_text is None:
            wants_text, model = is_text, f" like {shown}"
        if is_text != wants_text:
            kinds = "a string, not a number" if is_text else "a number, not a string"
            return f"{shown} is {kinds}{model}"
    return _ragged(value)


def _ragged(value: Any) -> str | None:
    def describe(path: list[int], item: Any) -> str:
        is_list = isinstance(item, list | tuple)
        return f"{path} is {f'a list of {len(item)}' if is_list else reprlib.repr(item)}"

    level: list[tuple[list[int], Any]] = [([], value)]
    while level:
        lengths = [len(item) if isinstance(item, list | tuple) else None for _, item in level]
        for entry, length in zip(level, lengths, strict=True):
            if length != lengths[0]:
                return f"the lists have no one shape: {describe(*level[0])}, but {describe(*entry)}"
        level = [([*path, i], item[i]) for path, item in level for i in range(lengths[0] or 0)]
    return None
