"""Writes attributes, names and locations as MLIR text."""

import functools
import re
from collections.abc import Iterable

from asyncrt import ir
from asyncrt.formats.mlir import numbers
from asyncrt.formats.mlir.dense import dense_text
from asyncrt.formats.mlir.scanner import BARE_NAME, Scanner
from asyncrt.formats.mlir.types import parse_type
from asyncrt.values.errors import ProgramError

_BARE_NAME = re.compile(BARE_NAME, re.ASCII)
_ESCAPES = [
    chr(byte) if 0x20 <= byte < 0x7F and byte not in b'"\\' else f"\\{byte:02X}"
    for byte in range(256)
]


def quoted(value: bytes | str) -> str:
    data = value.encode("utf-8", "surrogateescape") if isinstance(value, str) else value
    return f'"{data.decode("latin-1").translate(_ESCAPES)}"'


def name_text(name: str) -> str:
    return name if _BARE_NAME.fullmatch(name) else quoted(name)


@functools.lru_cache(maxsize=1024)
def type_text(type_: str) -> str:
    """Return `type_`, once sure that it is one: a BEF file can hold any string in its place."""
    try:
        if parse_type(Scanner(type_, "")) == type_:
            return type_
    except ProgramError:
        pass
    raise ProgramError(f"{type_!r} is not an MLIR type")


def scalar_text(scalar: ir.IntAttr | ir.FloatAttr) -> str:
    """Return a number without its type."""
    if isinstance(scalar, ir.FloatAttr):
        return numbers.float_literal(numbers.pack_float(scalar.value, scalar.type), scalar.type)
    if scalar.type == "i1":
        return "true" if scalar.value else "false"
    return str(scalar.value)


def attribute_text(attribute: ir.Attribute) -> str:
    match attribute:
        case ir.IntAttr(type="i1"):
            return scalar_text(attribute)
        case ir.IntAttr() | ir.FloatAttr():
            return f"{scalar_text(attribute)} : {attribute.type}"
        case ir.StringAttr(value):
            return quoted(value)
        case ir.TypeAttr(type_):
            return type_text(type_)
        case ir.UnitAttr():
            return "unit"
        case ir.ArrayAttr(items):
            return f"[{', '.join(map(_item_text, items))}]"
        case ir.DictAttr(entries):
            return dictionary_text(entries)
        case ir.ShapeAttr(dims):
            sizes = ["*"] if dims is None else ["?" if size < 0 else str(size) for size in dims]
            return f"#corert.shape<{'x'.join(sizes)}>"
        case ir.DenseAttr():
            return dense_text(attribute)
        case ir.SymbolAttr(name, nested):
            return "::".join(f"@{name_text(part)}" for part in (name, *nested))
        case ir.OpaqueAttr(text):
            return text
        case ir.PythonAttr():
            raise attribute.unstorable()


def _item_text(item: ir.Attribute) -> str:
    if isinstance(item, ir.IntAttr) and item.type == "i64":
        return scalar_text(item)
    return attribute_text(item)


def dictionary_text(entries: Iterable[tuple[str, ir.Attribute]]) -> str:
    parts = []
    for name, value in sorted(entries):
        is_flag = isinstance(value, ir.UnitAttr)
        parts.append(name_text(name) if is_flag else f"{name_text(name)} = {attribute_text(value)}")
    return f"{{{', '.join(parts)}}}"


def location_text(location: ir.Location) -> str:
    match location:
        case None:
            return "unknown"
        case ir.FileLocation(file, line, column):
            return f"{quoted(file)}:{line}:{column}"
        case ir.NameLocation(name, child):
            return quoted(name) + ("" if child is None else f"({location_text(child)})")
        case ir.CallSiteLocation(callee, caller):
            return f"callsite({location_text(callee)} at {location_text(caller)})"
        case ir.FusedLocation(parts):
            return f"fused[{', '.join(map(location_text, parts))}]"
