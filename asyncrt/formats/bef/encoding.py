"""BEF's constants, and the buffer that its sections are written into."""

import enum
import struct
from collections.abc import Iterable
from typing import Literal

from asyncrt.values.errors import ProgramError

VERSION = 0
PADDING = b"\xcc"


class SectionId(enum.IntEnum):
    STRINGS = 0
    ATTRIBUTES = 1
    KERNELS = 2
    TYPES = 3
    FUNCTION_INDEX = 4
    FUNCTIONS = 5
    LOCATION_STRINGS = 6
    LOCATIONS = 7
    ATTRIBUTE_TYPES = 8
    ATTRIBUTE_NAMES = 9
    REGISTER_TYPES = 10
    EXTRA = 0x61  # asyncrt's own


EXTRA_SIGNATURE = b"asyncrt\0"  # starts that section, as another tool may use the same id

FunctionKind = Literal["async", "native", "sync"]
FUNCTION_KINDS: tuple[FunctionKind, ...] = ("async", "native", "sync")  # by code
UNKNOWN_LOCATION, FILE_LOCATION, NAME_LOCATION, CALL_SITE_LOCATION, FUSED_LOCATION = range(5)

WORD = 4
# A kernel starts with its code, its location and its counts of operands, attributes, functions
# and results.
KERNEL_HEADER_WORDS = 6

# The element types by code. A scalar attribute has its type's code.
DTYPE_NAMES = dict(
    enumerate(
        (
            *("ui8", "ui16", "ui32", "ui64", "i1", "i8", "i16", "i32", "i64"),
            *("f32", "f64", "complex<f32>", "complex<f64>", "f16", "bf16"),
            *("!corert.string", "!corert.resource", "!corert.variant"),
            *("!corert.quint8", "!corert.quint16"),
            *("!corert.qint8", "!corert.qint16", "!corert.qint32"),
        ),
        start=1,
    )
)
DTYPE_CODES = {name: code for code, name in DTYPE_NAMES.items()}
DENSE_DTYPES = range(1, 16)
# BEF stores an explicitly signed integer type as the signless one.
SIGNED_TYPES = {f"si{bits}": f"i{bits}" for bits in (8, 16, 32, 64)}

# The codes of the other kinds of attribute.
STRING = 16
TYPE, FUNCTION_NAME, SHAPE, DENSE, SYMBOL, AGGREGATE = range(25, 31)
ARRAY = 0x80  # plus the code of the elements

# How each fixed-size kind is stored, as a `struct` code. A bf16 is the high half of an f32.
LAYOUTS = {
    **dict(zip(range(1, 10), "BHIQ?bhiq", strict=True)),
    DTYPE_CODES["f16"]: "e",
    DTYPE_CODES["bf16"]: "H",
    DTYPE_CODES["f32"]: "f",
    DTYPE_CODES["f64"]: "d",
    TYPE: "B",
}

# What a shape, a dense value or an aggregate starts with: its alignment, its element type, the
# size of what comes before the aligned part, and its whole size.
HEADER = struct.Struct("<BBHI")


def encode_text(text: str) -> bytes:
    return text.encode("utf-8", "surrogateescape")


def decode_text(data: bytes | memoryview) -> str:
    return str(data, "utf-8", "surrogateescape")


class Buffer(bytearray):
    """Bytes being written, and the alignment that they need of the place where they end up."""

    alignment = 1

    def number(self, value: int) -> None:
        """Write a variable-length integer: seven bits a byte, the most significant first."""
        if value > 0x7F:
            for shift in range((value.bit_length() - 1) // 7 * 7, 0, -7):
                self.append(value >> shift & 0x7F | 0x80)
        self.append(value & 0x7F)

    def numbers(self, values: Iterable[int]) -> None:
        for value in values:
            self.number(value)

    def counted(self, values: Iterable[int]) -> None:
        """Write how many numbers there are, then the numbers."""
        listed = list(values)
        self.number(len(listed))
        self.numbers(listed)

    def string(self, text: str) -> int:
        """Write a NUL-terminated string, and return its offset."""
        if "\0" in text:
            raise ProgramError(f"BEF cannot hold the NUL in the name {text!r}")
        offset = len(self)
        self.extend(encode_text(text) + b"\0")
        return offset

    def pack(self, layout: str, *values: float) -> None:
        self.extend(struct.pack("<" + layout, *values))

    def align(self, alignment: int, prefix: int = 0) -> None:
        """Pad, so that whatever follows the next `prefix` bytes is aligned."""
        self.extend(PADDING * (-(len(self) + prefix) % alignment))
        self.alignment = max(self.alignment, alignment)

    def section(self, section_id: SectionId, body: "Buffer") -> None:
        """Write `body` as a section. The length's low bit says that an alignment follows."""
        self.append(section_id)
        self.number(len(body) << 1)
        if len(self) % body.alignment:
            self[-1] |= 1
            self.append(body.alignment)
            self.align(body.alignment)
        self.extend(body)
