"""Takes BEF files apart and builds them by hand, without the reader's or the writer's help."""

import re
import struct
from pathlib import Path

import pytest

from asyncrt import ProgramError
from asyncrt.formats.bef import read_bef, write_bef
from asyncrt.formats.mlir import parse

PINNED_MLIR = Path(__file__).with_name("pinned.mlir")
PINNED_BEF = PINNED_MLIR.with_suffix(".bef")
ATTRIBUTES, FUNCTION_INDEX, FUNCTIONS, LOCATIONS, EXTRA = 1, 4, 5, 7, 0x61
OPTIONAL = ATTRIBUTE_TYPES, ATTRIBUTE_NAMES, REGISTER_TYPES = 8, 9, 10


def vbr(*values):
    data = b""
    for value in values:
        groups = [value & 0x7F]
        while value := value >> 7:
            groups.insert(0, value & 0x7F | 0x80)
        data += bytes(groups)
    return data


def words(*values):
    return struct.pack(f"<{len(values)}I", *values)


def split(data):
    """Each section's body, by id."""
    sections, at = {}, 3
    while at < len(data):
        section_id, length = data[at], 0
        at += 1
        while data[at] >= 0x80:
            length, at = (length | data[at] & 0x7F) << 7, at + 1
        length, at = length | data[at], at + 1
        if length & 1:
            at += 1 + -(at + 1) % data[at]
        sections[section_id] = data[at : at + (length >> 1)]
        at += length >> 1
    return sections


def join(sections):
    data = b"\x0b\xef\0"
    for section_id, body in sections.items():
        data += bytes([section_id]) + vbr(len(body) << 1 | 1) + b"\x08"
        data += b"\xcc" * (-len(data) % 8) + body
    return data


def without(data, *section_ids):
    return join({key: body for key, body in split(data).items() if key not in section_ids})


def kernel(operands=(), results=(), slots=(), functions=(), code=0, location=0):
    """A kernel whose results list no users."""
    counts = len(operands), len(slots), len(functions), len(results)
    return words(
        code, location, *counts, *[0] * len(results), *operands, *slots, *functions, *results
    )


def body(kernels, registers, returns=(), arguments=()):
    kernels = [kernel(results=(registers, *arguments)), *kernels]
    head, offset = vbr(0, registers, *[0] * registers, len(kernels)), 0
    for record in kernels:
        head += vbr(offset, struct.unpack_from("<I", record, 8)[0], 0)
        offset += len(record)
    head += vbr(*returns)
    return head + b"\xcc" * (-len(head) % 4) + b"".join(kernels)


def assemble(code, arguments=0, results=0):
    """The sections of a file whose `@f` has this body, over i32 and the one kernel `x.k`."""
    signature = vbr(arguments, *[0] * arguments, results, *[0] * results)
    return {
        0: b"\0f\0i32\0x.k\0",
        ATTRIBUTES: b"",
        2: vbr(1, 7),
        3: vbr(1, 3),
        FUNCTION_INDEX: vbr(1, 0, 0, 1) + signature,
        FUNCTIONS: code,
    }


def with_value(code, value):
    """A file whose only kernel has these bytes as its attribute."""
    sections = assemble(body([kernel(slots=[0])], 0))
    return join({**sections, ATTRIBUTES: value, ATTRIBUTE_TYPES: vbr(1, 0, code)})


def function_of(*lines):
    return parse("\n".join(["func.func @f() {", *lines, "tfrt.return", "}"]), "t.mlir")


def value_bytes(text):
    """The attributes section of a program whose only attribute is `text`."""
    return split(write_bef(function_of(f'"x.k"() {{v = {text}}} : () -> ()')))[ATTRIBUTES]


def refusal(data):
    """The section that an error names, and the rest of its message."""
    with pytest.raises(ProgramError) as caught:
        read_bef(data, "t.bef")
    found = re.fullmatch(r"t\.bef: error: BEF (.+?) at offset (\d+): (.*)", str(caught.value), re.S)
    assert found, caught.value
    return found[1].removesuffix(" section"), found[3]
