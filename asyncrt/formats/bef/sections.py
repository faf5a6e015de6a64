"""Checked access to the sections of a BEF file. Each error names the section and the offset."""

import itertools
import struct
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, TypeVar

from asyncrt.formats import BEF_MAGIC
from asyncrt.formats.bef.encoding import EXTRA_SIGNATURE, VERSION, SectionId, decode_text
from asyncrt.values.errors import ProgramError

T = TypeVar("T")

_MAX_NUMBER_BYTES = 10
# For `bytes.translate`: 1 for the last byte of a variable-length integer, and 0 for the others.
_ENDS_NUMBER = bytes(byte < 0x80 for byte in range(256))
# How many times over a section may be decoded. TFRT's records never overlap, so once is enough
# for its files; records that share their bytes could otherwise expand without bound.
_MAX_REUSE = 4


class Section:
    """A range of a file's bytes, and a position in it."""

    def __init__(self, name: str, data: memoryview, start: int, file: str | None) -> None:
        self.name = name
        self.data = data
        self.start = start  # in the file
        self.file = file
        self.position = 0
        self._allowance = _MAX_REUSE * len(data)

    def error(self, message: str, at: int | None = None) -> ProgramError:
        offset = self.start + (self.position if at is None else at)
        return ProgramError(f"{self.name} at offset {offset}: {message}", self.file)

    def part(self, start: int, end: int) -> "Section":
        return Section(self.name, self.data[start:end], self.start + start, self.file)

    def spend(self, size: int, at: int) -> None:
        """Account for `size` bytes that are about to be decoded."""
        self._allowance -= size
        if self._allowance < 0:
            raise self.error("records overlap, and expand to far more than the file holds", at)

    def view(self, at: int, size: int, what: str) -> memoryview:
        """Return `size` bytes without copying them, and move past them."""
        if at + size > len(self.data):
            left = max(0, len(self.data) - at)
            raise self.error(f"{what} is cut off: it needs {size} bytes and {left} remain", at)
        self.spend(size, at)
        self.position = at + size
        return self.data[at : self.position]

    def take(self, size: int, what: str) -> memoryview:
        return self.view(self.position, size, what)

    def unpack(self, code: str, count: int, what: str) -> tuple[Any, ...]:
        """Read `count` fixed-size values, given their `struct` code."""
        return struct.unpack(f"<{count}{code}", self.take(count * struct.calcsize(code), what))

    def align(self, alignment: int) -> None:
        self.take(-(self.start + self.position) % alignment, "the padding")

    def number(self, what: str) -> int:
        """Read a variable-length integer."""
        value = 0
        for size, byte in enumerate(self.data[self.position :][:_MAX_NUMBER_BYTES], start=1):
            value = value << 7 | byte & 0x7F
            if byte < 0x80:
                self.position += size
                return value
        raise self.error(f"{what} is cut off or too long")

    def skip_numbers(self, count: int, what: str) -> None:
        """Move past `count` variable-length integers."""
        longest = self.position + count * _MAX_NUMBER_BYTES
        while count:  # Each number still to come takes at least one more byte.
            if self.position + count > longest:
                raise self.error(f"a number in {what} is too long")
            count -= bytes(self.take(count, what)).translate(_ENDS_NUMBER).count(1)

    def numbers(self, count: int, what: str) -> list[int]:
        """Read `count` variable-length integers."""
        start = self.position
        self.skip_numbers(count, what)
        return self.decode_numbers(start, self.position)

    def decode_numbers(self, start: int, end: int) -> list[int]:
        """Return the variable-length integers that fill a range."""
        data = bytes(self.data[start:end])
        if data.isascii():
            return list(data)
        overlong = data.translate(_ENDS_NUMBER).find(bytes(_MAX_NUMBER_BYTES))
        if overlong >= 0:
            raise self.error("a number is too long", start + overlong)
        values = []
        value = 0
        for byte in data:
            if byte < 0x80:
                values.append(value + byte)
                value = 0
            else:
                value = (value + byte - 0x80) * 0x80
        if data[-1] >= 0x80:
            raise self.error("a number is cut off", end - 1)
        return values


class Numbers:
    """A section that holds only variable-length integers. Decoding them all at once is faster."""

    def __init__(self, section: Section) -> None:
        self.section = section
        self.values = section.decode_numbers(0, len(section.data))
        self.index = 0

    def offsets(self) -> Iterator[int]:
        """Yield where each number starts, then the section's size."""
        ends = b"\x01" + bytes(self.section.data).translate(_ENDS_NUMBER)
        return itertools.compress(itertools.count(), ends)

    def error(self, message: str, index: int | None = None) -> ProgramError:
        """Build an error that points at a number: by default the last one read."""
        index = max(0, self.index - 1) if index is None else index
        return self.section.error(message, next(itertools.islice(self.offsets(), index, None)))

    def take(self, count: int, what: str) -> list[int]:
        start = self.index
        if count > len(self.values) - start:
            raise self.error(f"the section ends before {what}", start)
        self.index += count
        return self.values[start : self.index]

    def next(self, what: str) -> int:
        return self.take(1, what)[0]

    def expect(self, count: int, what: str) -> None:
        """Read a count that another section has already given."""
        found = self.next(f"the count of {what}")
        if found != count:
            raise self.error(f"it counts {found} {what} where there are {count}")

    def look_up(self, table: Sequence[T] | Mapping[int, T], count: int, what: str) -> tuple[T, ...]:
        """Read `count` keys, and return their entries in `table`."""
        keys = self.take(count, f"its {what}s")
        entries: list[T] = []
        try:
            entries.extend(map(table.__getitem__, keys))
        except LookupError:
            message = f"{what} {keys[len(entries)]} is out of range"
            raise self.error(message, self.index - count + len(entries)) from None
        return tuple(entries)

    def counted(self, table: Sequence[T] | Mapping[int, T], what: str) -> tuple[T, ...]:
        """Read a count and that many keys, and return their entries in `table`."""
        return self.look_up(table, self.next(f"a count of {what}s"), what)


class Strings(dict[int, str]):
    """A section of NUL-terminated strings, by offset. Each is decoded when it is first used."""

    def __init__(self, section: Section) -> None:
        self._section = section
        self._data = bytes(section.data)

    def __missing__(self, offset: int) -> str:
        if offset >= len(self._data):
            raise KeyError(offset)
        end = self._data.find(0, offset)
        if end < 0:
            raise self._section.error("a string has no end", offset)
        text = self[offset] = decode_text(self._section.view(offset, end - offset, "a string"))
        return text


def split_sections(data: bytes, file: str | None) -> dict[SectionId, Section]:
    """Check the file's header, and return the sections that asyncrt knows."""
    whole = Section("BEF header section", memoryview(data), 0, file)
    if not BEF_MAGIC.startswith(data[: len(BEF_MAGIC)]):
        raise whole.error(f"wrong magic number {data[:2].hex(' ')}; BEF has {BEF_MAGIC.hex(' ')}")
    version = whole.take(len(BEF_MAGIC) + 1, "the header")[-1]
    if version != VERSION:
        message = f"format version {version} is newer than version {VERSION}, which asyncrt reads"
        raise whole.error(message, len(BEF_MAGIC))

    known = {int(section_id): section_id for section_id in SectionId}
    sections = {}
    while whole.position < len(data):
        start = whole.position
        code = whole.take(1, "a section's id")[0]
        whole.name = _section_name(known[code]) if code in known else f"BEF section {code}"
        section = _next_section(whole)
        if code == SectionId.EXTRA and section.data[: len(EXTRA_SIGNATURE)] != EXTRA_SIGNATURE:
            continue
        if code in sections:
            raise whole.error("the file has this section twice", start)
        if code in known:
            sections[known[code]] = section

    for section_id in SectionId:
        if section_id <= SectionId.FUNCTIONS and section_id not in sections:
            whole.name = _section_name(section_id)
            raise whole.error("the file ends without this section; is it cut off?")
    for section_id in (SectionId.LOCATION_STRINGS, SectionId.LOCATIONS):
        whole.name = _section_name(section_id)
        sections.setdefault(section_id, whole.part(len(data), len(data)))
    return sections


def _section_name(section_id: SectionId) -> str:
    return f"BEF {section_id.name.lower().replace('_', ' ')} section"


def _next_section(whole: Section) -> Section:
    size, aligned = divmod(whole.number("the section's length"), 2)
    if aligned:
        alignment = whole.take(1, "the section's alignment")[0]
        if alignment.bit_count() != 1:
            raise whole.error(f"alignment {alignment} is not a power of two", whole.position - 1)
        whole.align(alignment)
    whole.take(size, "the section")
    return whole.part(whole.position - size, whole.position)
