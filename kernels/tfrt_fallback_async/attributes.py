"""Reads `op_attrs`, the list of name and value pairs that holds a TensorFlow op's attributes."""

from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import Site, dtypes, ir

_BOOKKEEPING = ("operand_segment_sizes", "result_segment_sizes")


def op_attributes(site: Site, key: str = "op_attrs") -> dict[str, ir.Attribute]:
    """The attributes listed under `key`, less those that are notes for TensorFlow's compilers."""
    pairs = site.attributes[key]
    found = {}
    for pair in pairs.items if isinstance(pairs, ir.ArrayAttr) else (pairs,):
        match pair:
            case ir.ArrayAttr((ir.StringAttr() as label, value)):
                name = label.plain()
            case _:
                raise ProgramError(f'{key} must be a list of pairs, such as [["T", f32]]')
        if name in found:
            raise ProgramError(f"{key} has {name!r} twice")
        is_note = name.startswith("_") or name == "device"
        if not is_note and not any(word in name for word in _BOOKKEEPING):
            found[name] = value
    return found


def plain_attributes(site: Site) -> dict[str, Any]:
    """`op_attrs` as an op's binder takes them."""
    return {name: _plain(value) for name, value in op_attributes(site).items()}


def _plain(attribute: ir.Attribute) -> Any:
    if isinstance(attribute, ir.ArrayAttr):
        return tuple(map(_plain, attribute.items))
    if not isinstance(attribute, ir.TypeAttr):
        return attribute.plain()
    if attribute.type not in dtypes.BY_MLIR:
        raise ProgramError(f"{attribute.type} is not the type of a tensor's elements")
    return dtypes.BY_MLIR[attribute.type]
