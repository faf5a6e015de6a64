"""Decodes the attributes section. A top-level value has no tag: the caller supplies its kind."""

import math
import re
import struct
from typing import Any

from asyncrt.formats.bef import encoding
from asyncrt.formats.bef.encoding import DTYPE_NAMES, HEADER, LAYOUTS, WORD, decode_text
from asyncrt.formats.bef.sections import Section
from asyncrt.ir import (
    ArrayAttr,
    Attribute,
    DenseAttr,
    FloatAttr,
    IntAttr,
    ShapeAttr,
    StringAttr,
    SymbolAttr,
    TypeAttr,
)
from asyncrt.values.dtypes import BY_MLIR
from asyncrt.values.limits import CONSTANT_SIZE, MAX_RANK, NESTING

_MAX_EXTENT = 2**63 - 1


class AttributeReader:
    def __init__(self, section: Section) -> None:
        self.section = section
        # The compiled modules that symbol references carried: by path, an offset and MLIR text.
        self.modules: dict[tuple[str, ...], tuple[int, str]] = {}
        self.symbols: dict[int, SymbolAttr] = {}  # by offset
        self._known: dict[tuple[int, int], Attribute] = {}
        self._max_depth = NESTING.value

    def read(self, offset: int, code: int) -> Attribute:
        attribute = self._known.get((offset, code))
        if attribute is None:
            attribute = self._known[offset, code] = self._read(offset, code, 0)
        return attribute

    def _read(self, offset: int, code: int, depth: int) -> Attribute:
        section = self.section
        section.position = offset
        if code in LAYOUTS:
            return self._scalar(code, section.unpack(LAYOUTS[code], 1, "a scalar")[0])
        if code in (encoding.STRING, encoding.FUNCTION_NAME):
            return StringAttr(bytes(section.take(self._word("a string"), "a string")))
        if (element := code - encoding.ARRAY) in LAYOUTS:
            values = section.unpack(LAYOUTS[element], self._word("an array"), "an array")
            return ArrayAttr(tuple([self._scalar(element, value) for value in values]))
        if code == encoding.SHAPE:
            return self._shape()
        if code == encoding.DENSE:
            return self._dense()
        if code == encoding.AGGREGATE:
            return self._aggregate(depth)
        if code == encoding.SYMBOL and depth == 0:
            return self._symbol()
        raise section.error(f"unknown kind of attribute {code}")

    def _word(self, what: str) -> int:
        return int.from_bytes(self.section.take(WORD, what), "little")

    def _scalar(self, code: int, value: Any) -> Attribute:
        if code == encoding.TYPE:
            if value not in DTYPE_NAMES:
                raise self.section.error(f"unknown type code {value}", self.section.position - 1)
            return TypeAttr(DTYPE_NAMES[value])
        name = DTYPE_NAMES[code]
        if name == "bf16":
            (value,) = struct.unpack("<f", struct.pack("<I", value << 16))
        return FloatAttr(value, name) if isinstance(value, float) else IntAttr(int(value), name)

    def _header(self, what: str) -> tuple[int, int] | None:
        """Read a header, and return the element type and where the value ends. None if empty."""
        section = self.section
        start = section.position
        if section.take(1, what)[0] == 0:
            return None
        _, element, _, size = HEADER.unpack(section.view(start, HEADER.size, what))
        if start + size > len(section.data):
            raise section.error(f"{what} of {size} bytes runs past the section's end", start)
        return element, start + size

    def _dimensions(self, what: str, least: int) -> tuple[int, ...]:
        start = self.section.position
        dimensions = self.section.unpack("q", self._word(what), what)
        if min(dimensions, default=0) < least:
            raise self.section.error(f"{what} has the dimension {min(dimensions)}", start)
        return dimensions

    def _shape(self) -> ShapeAttr:
        if self._header("a shape") is None:
            return ShapeAttr(None)
        return ShapeAttr(self._dimensions("a shape", -1))

    def _dense(self) -> DenseAttr:
        section, what = self.section, "a dense value"
        start = section.position
        element, end = self._header(what) or (0, 0)
        if element not in encoding.DENSE_DTYPES:
            raise section.error(f"{what} cannot have the element type {element}", start)
        dtype = BY_MLIR[DTYPE_NAMES[element]]
        data_offset, count = section.unpack("I", 2, what)
        shape = self._dimensions(what, 0)
        if len(shape) > MAX_RANK or math.prod(filter(None, shape)) * dtype.size > _MAX_EXTENT:
            raise section.error(f"the shape of {what} is too large for an array", start)
        size = count * dtype.size
        if count != math.prod(shape) or start + data_offset + size > end:
            raise section.error(f"{count} elements do not fit {what} of shape {shape}", start)
        if size > CONSTANT_SIZE.value:
            raise section.error(CONSTANT_SIZE.refusal(what), start)
        data = section.view(start + data_offset, size, what)
        if dtype.mlir == "i1" and re.search(rb"[^\0\x01]", data):
            raise section.error(f"{what} of i1 holds a byte that is neither 0 nor 1", start)
        return DenseAttr(dtype.mlir, shape, data)

    def _aggregate(self, depth: int) -> ArrayAttr:
        section, what = self.section, "an aggregate"
        start = section.position
        header = self._header(what)
        if header is None:
            return ArrayAttr(())
        if depth >= self._max_depth:
            raise section.error(NESTING.refusal("an aggregate's nesting"), start)
        offsets = section.unpack("I", self._word(what), what)
        body = range(section.position + 1, header[1])
        members = []
        for offset in offsets:
            at = start + offset
            if at not in body:
                raise section.error(f"member offset {offset} is outside its aggregate", start)
            members.append(self._read(at, section.data[at - 1], depth + 1))
        return ArrayAttr(tuple(members))

    def _symbol(self) -> SymbolAttr:
        section, what = self.section, "a symbol reference"
        start = section.position
        _, root_size, nested_count = section.numbers(3, what)
        if not 0 < nested_count <= self._max_depth:
            raise section.error(f"{what} cannot have {nested_count} nested names", start)
        sizes = (root_size, *section.numbers(nested_count + 1, what))
        *path, text = (decode_text(section.take(size, what)) for size in sizes)
        self.modules.setdefault(tuple(path[:-1]), (start, text))
        self.symbols[start] = SymbolAttr(path[0], tuple(path[1:]))
        return self.symbols[start]
