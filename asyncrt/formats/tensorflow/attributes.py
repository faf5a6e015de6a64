"""TensorFlow's attribute values as the IR's."""

from collections.abc import Mapping
from typing import Any

from asyncrt import ir
from asyncrt.values.dtypes import BY_NUMBER, DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.tensor_proto import REFERENCE_OFFSET, tensor_from_message


def dtype_numbered(number: int) -> DType:
    """Return a dtype, taking a reference to one for the dtype itself."""
    dtype = BY_NUMBER.get(number) or BY_NUMBER.get(number - REFERENCE_OFFSET)
    if dtype is None:
        raise ProgramError(f"unknown dtype {number}")
    return dtype


def shape_dims(shape: Any) -> tuple[int, ...] | None:
    return None if shape.unknown_rank else tuple(max(dim.size, -1) for dim in shape.dim)


def convert_attributes(values: Mapping[str, Any]) -> dict[str, ir.Attribute]:
    """Convert a node's attributes, less those with a leading underscore, which are mere notes."""
    return {name: convert_attribute(values[name]) for name in sorted(values) if name[:1] != "_"}


def convert_attribute(value: Any) -> ir.Attribute:
    kind = value.WhichOneof("value")
    if kind not in (None, "list"):
        return _convert(kind, getattr(value, kind))
    lists = value.list.ListFields()
    return ir.ArrayAttr(tuple(_convert(field.name, x) for field, items in lists for x in items))


def _convert(kind: str, value: Any) -> ir.Attribute:
    match kind:
        case "s":
            return ir.StringAttr(value)
        case "i":
            return ir.IntAttr(value)
        case "f":
            return ir.FloatAttr(value, "f32")
        case "b":
            return ir.IntAttr(int(value), "i1")
        case "type":
            return ir.TypeAttr(dtype_numbered(value).mlir)
        case "shape":
            return ir.ShapeAttr(shape_dims(value))
        case "func":
            return ir.SymbolAttr(value.name)
    array = tensor_from_message(value)
    dtype = dtype_numbered(value.dtype)
    if dtype.mlir.startswith("!"):  # A dense attribute holds only plain numbers.
        return ir.StringAttr(value.SerializeToString())
    return ir.DenseAttr(dtype.mlir, array.shape, array.tobytes())
