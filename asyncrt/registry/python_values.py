"""Python constants as attributes, so that a traced function can be saved.

Booleans, 64-bit integers, floats, strings and NumPy arrays are the attributes of those kinds.
Anything else is a list that starts with a tag, as in `["tuple", 1, "a"]`. Decoding builds only the
types listed here, and imports nothing that a file names.
"""

import builtins
import sys
from collections.abc import Callable
from typing import Any

from asyncrt import ir
from asyncrt.values import errors
from asyncrt.values.errors import ProgramError

_ERRORS = {
    name: kind
    for module in (builtins, errors)
    for name, kind in vars(module).items()
    if isinstance(kind, type) and issubclass(kind, BaseException)
}
_BUILDERS: dict[str, Callable[..., Any]] = {
    "none": lambda: None,
    "ellipsis": lambda: ...,
    "tuple": lambda *items: items,
    "list": lambda *items: list(items),
    "set": lambda *items: set(items),
    "frozenset": lambda *items: frozenset(items),
    "dict": lambda *items: dict(zip(items[::2], items[1::2], strict=True)),
    "slice": slice,
    "complex": complex,
    "int": lambda digits: int(digits, 16),
    "bytes": lambda text: text.encode("utf-8", "surrogateescape"),
    "scalar": lambda array: array[()],
    "tensor": lambda array: _tensor_module().FallbackTensor(array),
    "error": _ERRORS.__getitem__,
}


class Unstorable(Exception):
    """The message says why."""


def _tensor_module() -> Any:
    from asyncrt.values import tensor

    return tensor


def encode_plain(value: Any) -> ir.Attribute:
    """Return the attribute whose `plain()` equals `value`."""
    kind = type(value)
    if kind is bool:
        return ir.IntAttr(int(value), "i1")
    if kind is int and -(1 << 63) <= value < 1 << 63:
        return ir.IntAttr(value)
    if kind is float:
        return ir.FloatAttr(value)
    if kind is str:
        return ir.StringAttr.of(value)
    if kind is list:
        return ir.ArrayAttr(tuple(map(encode_plain, value)))
    numpy = sys.modules.get("numpy")
    if numpy is not None and kind is numpy.ndarray and value.dtype.kind in "biufc":
        array = _tensor_module().as_array(value)
        return ir.DenseAttr(_tensor_module().dtype_of(array).mlir, array.shape, array.tobytes())
    raise Unstorable(f"a file cannot hold this {kind.__name__}")


def encode_value(value: Any) -> ir.Attribute:
    kind = type(value)
    numpy = sys.modules.get("numpy")
    if value is None or value is ...:
        return _tagged("none" if value is None else "ellipsis")
    if kind in (tuple, list, set, frozenset):
        return _tagged(kind.__name__, *value)
    if kind is dict:
        return _tagged("dict", *[part for item in value.items() for part in item])
    if kind is slice:
        return _tagged("slice", value.start, value.stop, value.step)
    if kind is complex:
        return _tagged("complex", value.real, value.imag)
    if kind is int and value.bit_length() > 63:
        return _tagged("int", hex(value))
    if kind is bytes:
        return _tagged("bytes", ir.StringAttr(value).plain())
    if kind is type and value in _ERRORS.values():
        return _tagged("error", value.__name__)
    if numpy is not None and isinstance(value, numpy.generic):
        return _tagged("scalar", numpy.asarray(value))
    if numpy is not None and kind is _tensor_module().FallbackTensor:
        return _tagged("tensor", value.numpy())
    return encode_plain(value)


def _tagged(tag: str, *items: Any) -> ir.Attribute:
    try:
        return ir.ArrayAttr((ir.StringAttr.of(tag), *map(encode_value, items)))
    except RecursionError:
        raise Unstorable("it holds itself, or is nested too deeply") from None


def decode_value(attribute: ir.Attribute) -> Any:
    """Undo `encode_value`. Raises `ProgramError` for an attribute that it cannot have given."""
    if not isinstance(attribute, ir.ArrayAttr):
        return attribute.plain()
    items = [decode_value(item) for item in attribute.items]
    try:
        return _BUILDERS[items[0]](*items[1:])
    except (LookupError, TypeError, ValueError, AttributeError):
        tags = ", ".join(_BUILDERS)
        raise ProgramError(f"a Python constant is a tag and its items; tags are: {tags}") from None
