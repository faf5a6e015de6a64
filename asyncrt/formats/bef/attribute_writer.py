"""Encodes the attributes section."""

import hashlib
import math
import struct
from collections.abc import Callable, Hashable

from asyncrt.formats.bef import encoding
from asyncrt.formats.bef.encoding import DTYPE_CODES, HEADER, LAYOUTS, WORD, Buffer, encode_text
from asyncrt.ir import (
    ArrayAttr,
    Attribute,
    DenseAttr,
    DictAttr,
    FloatAttr,
    IntAttr,
    OpaqueAttr,
    PythonAttr,
    ShapeAttr,
    StringAttr,
    SymbolAttr,
    TypeAttr,
    UnitAttr,
)
from asyncrt.values.dtypes import BY_MLIR
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import CONSTANT_SIZE

_WIDE = 8  # the alignment of dimensions and of a tensor's data
_MAX_SECTION_BYTES = 2**32 - 1  # Offsets and sizes are words.


class AttributeWriter:
    """Writes each distinct top-level value once. A refusal says why, but not at which op."""

    def __init__(self, module_text: Callable[[SymbolAttr], str]) -> None:
        self.values = Buffer()
        self.codes: dict[int, int] = {}  # of the top-level values, by offset
        self._module_text = module_text
        self._offsets: dict[Hashable, int] = {}
        self._symbols = 0

    def add(self, attribute: Attribute) -> int:
        """Return the offset of a top-level value."""
        key = _identity(attribute)
        if key not in self._offsets:
            if isinstance(attribute, SymbolAttr):
                offset, code = self._symbol(attribute), encoding.SYMBOL
            else:
                offset, code = self._write(attribute)
            self._offsets[key] = offset
            self.codes[offset] = code
        return self._offsets[key]

    def _write(self, attribute: Attribute) -> tuple[int, int]:
        """Write a value, and return its offset and its code."""
        match attribute:
            case IntAttr() | FloatAttr() | TypeAttr():
                code, value = _scalar(attribute)
                offset = self._begin(struct.calcsize(LAYOUTS[code]), 0, 0)
                self.values.pack(LAYOUTS[code], value)
                return offset, code
            case StringAttr(text):
                return self._counted(len(text), 1, text), encoding.STRING
            case ShapeAttr(dimensions):
                return self._shape(dimensions), encoding.SHAPE
            case DenseAttr():
                return self._dense(attribute), encoding.DENSE
            case ArrayAttr(items):
                return self._list(items)
            case PythonAttr():
                raise attribute.unstorable()
            case OpaqueAttr(text):
                raise ProgramError(f"it has no encoding for {text[:60]}")
            case UnitAttr():
                raise ProgramError("it has no unit attributes; give this one a value, such as true")
            case DictAttr():
                raise ProgramError("it has no dictionaries; use a list of [name, value] pairs")
            case SymbolAttr():
                raise ProgramError("a list with a symbol may hold only this module's functions")

    def _begin(self, alignment: int, prefix: int, size: int) -> int:
        """Return the offset for a value of `size` bytes, whose part after `prefix` is aligned."""
        self.values.align(alignment, prefix)
        if len(self.values) + size > _MAX_SECTION_BYTES:
            raise ProgramError("a file's attributes may take 4 GiB in all")
        return len(self.values)

    def _header(self, alignment: int, element: int, prefix: int, size: int) -> int:
        offset = self._begin(alignment, prefix, size)
        # The prefix of a long aggregate overflows its field, as it does in TFRT. Nothing reads it.
        self.values += HEADER.pack(alignment, element, prefix & 0xFFFF, size)
        return offset

    def _counted(self, count: int, alignment: int, data: bytes) -> int:
        offset = self._begin(max(alignment, WORD), WORD, WORD + len(data))
        self.values.pack("I", count)
        self.values += data
        return offset

    def _shape(self, dimensions: tuple[int, ...] | None) -> int:
        if dimensions is None:
            return self._counted(0, WORD, b"")
        prefix, rank = HEADER.size + WORD, len(dimensions)
        offset = self._header(_WIDE, 0, prefix, prefix + _WIDE * rank)
        self.values.pack(f"I{rank}q", rank, *dimensions)
        return offset

    def _dense(self, dense: DenseAttr) -> int:
        element = DTYPE_CODES.get(dense.type)
        if element is None or element not in encoding.DENSE_DTYPES:
            raise ProgramError(f"it has no dense values of {dense.type}")
        CONSTANT_SIZE.check(dense.nbytes, "a dense constant")
        rank, count = len(dense.shape), math.prod(dense.shape)
        prefix = HEADER.size + 3 * WORD + _WIDE * rank
        offset = self._header(_WIDE, element, prefix, prefix + dense.nbytes)
        self.values.pack(f"3I{rank}q", prefix, count, rank, *dense.shape)
        self.values += dense.data if len(dense.data) == dense.nbytes else bytes(dense.data) * count
        return offset

    def _list(self, items: tuple[Attribute, ...]) -> tuple[int, int]:
        """Write an array if the items are scalars of one kind, and otherwise an aggregate."""
        if not items:
            return self._counted(0, WORD, b""), encoding.ARRAY + DTYPE_CODES["i32"]
        scalars = [_scalar(x) for x in items if isinstance(x, IntAttr | FloatAttr | TypeAttr)]
        if len(scalars) < len(items) or len({code for code, _ in scalars}) > 1:
            return self._aggregate(items), encoding.AGGREGATE
        code = scalars[0][0]
        data = struct.pack(f"<{len(items)}{LAYOUTS[code]}", *(value for _, value in scalars))
        return self._counted(len(items), len(data) // len(items), data), encoding.ARRAY + code

    def _aggregate(self, items: tuple[Attribute, ...]) -> int:
        values = self.values
        alignment = _WIDE if any(map(_is_wide, items)) else WORD
        start = self._header(alignment, 0, HEADER.size + WORD * (1 + len(items)), 0)
        values += bytes(WORD * (1 + len(items)))
        offsets = []
        for item in items:
            values += encoding.PADDING  # Leaves room for the member's code, just before it.
            offset, code = self._write(item)
            values[offset - 1] = code
            offsets.append(offset - start)
        size = len(values) - start
        struct.pack_into(f"<{2 + len(items)}I", values, start + WORD, size, len(items), *offsets)
        return start

    def _symbol(self, symbol: SymbolAttr) -> int:
        text = encode_text(self._module_text(symbol))
        root, *nested = (encode_text(name) for name in (symbol.name, *symbol.nested))
        offset = self._begin(1, 0, len(text))
        self.values.numbers((self._symbols, len(root), len(nested), *map(len, nested), len(text)))
        self.values += b"".join((root, *nested, text, b"\0"))
        self._symbols += 1
        return offset


def _scalar(attribute: IntAttr | FloatAttr | TypeAttr) -> tuple[int, float]:
    """Return the code of a fixed-size value, and the number that stores it."""
    code = DTYPE_CODES.get(encoding.SIGNED_TYPES.get(attribute.type, attribute.type))
    if isinstance(attribute, TypeAttr):
        if code is None:
            raise ProgramError(f"it has no code for the type {attribute.type}")
        return encoding.TYPE, code
    if code is None or code not in LAYOUTS:
        raise ProgramError(f"it has no numbers of type {attribute.type}")
    if attribute.type == "bf16":
        return code, int.from_bytes(struct.pack("<f", attribute.value)[2:], "little")
    return code, attribute.value


def _is_wide(member: Attribute) -> bool:
    """Whether `member` makes its aggregate 8-aligned. Any list does, whatever it holds."""
    if isinstance(member, IntAttr | FloatAttr):
        return member.type.endswith("64")
    if isinstance(member, ShapeAttr):
        return member.dims is not None
    return isinstance(member, ArrayAttr | DenseAttr)


def _identity(attribute: Attribute) -> Hashable:
    """Return a key that equal values share.

    A `DenseAttr` hashes by its shape alone, so a model's weights would all be compared in pairs.
    """
    if isinstance(attribute, ArrayAttr):
        return tuple(map(_identity, attribute.items))
    if not isinstance(attribute, DenseAttr):
        return attribute
    data, size = memoryview(attribute.data)[: attribute.nbytes], BY_MLIR[attribute.type].size
    if data[size:] == data[:-size]:  # One element fills it, however it was written.
        data = data[:size]
    return attribute.type, attribute.shape, hashlib.sha256(data).digest()
