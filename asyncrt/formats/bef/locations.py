"""The locations section and its strings, in both directions."""

import itertools

from asyncrt.formats.bef.encoding import (
    CALL_SITE_LOCATION,
    FILE_LOCATION,
    FUSED_LOCATION,
    NAME_LOCATION,
    UNKNOWN_LOCATION,
    Buffer,
)
from asyncrt.formats.bef.sections import Numbers, Section, Strings
from asyncrt.ir import CallSiteLocation, FileLocation, FusedLocation, Location, NameLocation
from asyncrt.values.limits import NESTING

_FILE_RECORD = 4  # numbers: the kind, the file's name, the line and the column


class LocationReader(dict[int, Location]):
    """Locations by offset. An offset past the section's end stands for no location."""

    def __init__(self, section: Section, strings: Section) -> None:
        self._numbers = Numbers(section)
        self._strings = Strings(strings)
        self._indices: dict[int, int] = {}
        self._max_depth = NESTING.value
        self._read_leading_file_locations()

    def _read_leading_file_locations(self) -> None:
        """Decode in bulk, as far as the section holds only the commonest kind of record."""
        values = self._numbers.values
        kinds = values[: len(values) // _FILE_RECORD * _FILE_RECORD : _FILE_RECORD]
        count = len(list(itertools.takewhile(FILE_LOCATION.__eq__, kinds)))
        files, lines, columns = (values[i : count * _FILE_RECORD : _FILE_RECORD] for i in (1, 2, 3))
        fields = zip(map(self._strings.__getitem__, files), lines, columns, strict=True)
        # `tuple.__new__` builds a NamedTuple without a call into Python.
        records = map(tuple.__new__, itertools.repeat(FileLocation), fields)
        offsets = itertools.islice(self._numbers.offsets(), 0, None, _FILE_RECORD)
        try:
            self.update(zip(offsets, records, strict=False))
        except KeyError as error:
            message = f"string offset {error} is out of range"
            raise self._numbers.error(message, len(self) * _FILE_RECORD + 1) from None

    def __missing__(self, offset: int) -> Location:
        numbers = self._numbers
        if offset >= len(numbers.section.data):
            return None
        if not self._indices:
            self._indices = dict(zip(numbers.offsets(), itertools.count()))
        if offset not in self._indices:
            raise numbers.section.error("no location starts here", offset)
        numbers.index = self._indices[offset]
        location = self[offset] = self._read(0)
        numbers.section.spend(numbers.index - self._indices[offset], offset)
        return location

    def _read(self, depth: int) -> Location:
        numbers = self._numbers
        kind = numbers.next("a location")
        if depth > self._max_depth:
            raise numbers.error(NESTING.refusal("a location's nesting"))
        if kind == UNKNOWN_LOCATION:
            return None
        if kind == FILE_LOCATION:
            return FileLocation(self._string(), *numbers.take(2, "a line and a column"))
        if kind == NAME_LOCATION:
            return NameLocation(self._string(), self._read(depth + 1))
        if kind == CALL_SITE_LOCATION:
            return CallSiteLocation(self._read(depth + 1), self._read(depth + 1))
        if kind == FUSED_LOCATION:
            count = numbers.next("a count of locations")
            return FusedLocation(tuple(self._read(depth + 1) for _ in range(count)))
        raise numbers.error(f"unknown kind of location {kind}")

    def _string(self) -> str:
        return self._numbers.look_up(self._strings, 1, "string offset")[0]


class LocationWriter:
    """Gives each function and kernel a record of its own. Only the strings are shared."""

    def __init__(self) -> None:
        self.records = Buffer()
        self.strings = Buffer()
        self._offsets: dict[str, int] = {}

    def add(self, location: Location) -> int:
        offset = len(self.records)
        match location:
            case None:
                self.records.append(UNKNOWN_LOCATION)
            case FileLocation(file, line, column):
                self.records.numbers((FILE_LOCATION, self._string(file), line, column))
            case NameLocation(name, child):
                self.records.numbers((NAME_LOCATION, self._string(name)))
                self.add(child)
            case CallSiteLocation(callee, caller):
                self.records.append(CALL_SITE_LOCATION)
                self.add(callee)
                self.add(caller)
            case FusedLocation(parts):
                self.records.numbers((FUSED_LOCATION, len(parts)))
                for part in parts:
                    self.add(part)
        return offset

    def _string(self, text: str) -> int:
        if text not in self._offsets:
            self._offsets[text] = self.strings.string(text)
        return self._offsets[text]
