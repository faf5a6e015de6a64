"""BEF to a `Program`."""

import dataclasses
import itertools
from collections.abc import Mapping
from typing import NamedTuple

from asyncrt.formats.bef import declarations
from asyncrt.formats.bef.bodies import Body, BodyReader
from asyncrt.formats.bef.encoding import FUNCTION_KINDS, FunctionKind, SectionId
from asyncrt.formats.bef.extra import NO_EXTRA, read_extra
from asyncrt.formats.bef.locations import LocationReader
from asyncrt.formats.bef.modules import read_modules
from asyncrt.formats.bef.sections import Numbers, Section, Strings, split_sections
from asyncrt.formats.bef.slots import SlotReader
from asyncrt.ir import Function, Program
from asyncrt.ir.collector import collector_paused
from asyncrt.values.errors import ProgramError


def read_bef(data: bytes, file: str | None = None) -> Program:
    """Decode `data`, which the program's dense values go on sharing."""
    try:
        with collector_paused():
            return _Reader(split_sections(data, file)).read(file)
    except RecursionError:  # The limit on nesting has been raised past what the stack holds.
        raise ProgramError("this nests deeper than Python's stack allows", file) from None


class _Entry(NamedTuple):
    """A function as the index lists it."""

    kind: FunctionKind
    offset: int
    name: str  # empty for a region
    argument_types: tuple[str, ...]
    result_types: tuple[str, ...]


class _Reader:
    def __init__(self, sections: Mapping[SectionId, Section]) -> None:
        strings = Strings(sections[SectionId.STRINGS])
        self._kernels = Numbers(sections[SectionId.KERNELS]).counted(strings, "string offset")
        self._types = Numbers(sections[SectionId.TYPES]).counted(strings, "string offset")
        self._bodies = sections[SectionId.FUNCTIONS]
        self._entries = self._read_index(Numbers(sections[SectionId.FUNCTION_INDEX]), strings)
        self._signatures = {e.name: (e.argument_types, e.result_types) for e in self._entries}
        # A body ends where the next one starts, so no two can share their bytes.
        starts = sorted(entry.offset for entry in self._entries if entry.kind != "native")
        self._body_ends = dict(itertools.pairwise([*starts, len(self._bodies.data)]))

        self._locations = LocationReader(
            sections[SectionId.LOCATIONS], sections[SectionId.LOCATION_STRINGS]
        )
        self._slots = SlotReader(sections, strings, [entry.name for entry in self._entries])
        argument_counts = [len(entry.argument_types) for entry in self._entries]
        self._extra = read_extra(sections.get(SectionId.EXTRA), argument_counts)
        self._register_types = None
        if SectionId.REGISTER_TYPES in sections:
            self._register_types = Numbers(sections[SectionId.REGISTER_TYPES])
            self._register_types.expect(len(self._entries), "functions")

    def _read_index(self, numbers: Numbers, strings: Strings) -> list[_Entry]:
        entries = []
        names, offsets = set(), set()
        for _ in range(numbers.next("a count of functions")):
            (kind,) = numbers.look_up(FUNCTION_KINDS, 1, "function kind")
            offset = numbers.next("a function's offset")
            if kind != "native":
                if offset >= len(self._bodies.data) or offset in offsets:
                    raise numbers.error(f"function offset {offset} is out of range or repeated")
                offsets.add(offset)
            (name,) = numbers.look_up(strings, 1, "string offset")
            if name and name in names:
                raise numbers.error(f"two functions are named {name!r}")
            if not name and kind != "async":
                raise numbers.error(f"a {kind} function has no name")
            names.add(name)
            arguments = numbers.counted(self._types, "type")
            entries.append(
                _Entry(kind, offset, name, arguments, numbers.counted(self._types, "type"))
            )
        return entries

    def read(self, file: str | None) -> Program:
        functions = []
        for index, entry in enumerate(self._entries):
            function = self._function(index, entry)
            if entry.name:
                functions.append(function)
            else:
                self._slots.offer_region(index, function)
        shell = self._extra.shell
        modules = read_modules(self._slots.values, shell.modules)
        return Program(tuple(functions), shell.attributes, modules, shell.name, file)

    def _function(self, index: int, entry: _Entry) -> Function:
        kind, offset, name, arguments, results = entry
        extra = self._extra.functions.get(index, NO_EXTRA)
        declaration = Function(
            name,
            arguments,
            results,
            kind=kind,
            attributes=extra.attributes,
            argument_names=extra.argument_names,
        )
        if kind == "native":
            return declaration

        section = self._bodies.part(offset, self._body_ends[offset])
        reader = BodyReader(section, len(results))
        if max(extra.kernels, default=0) >= reader.kernel_count:
            raise section.error("the extra section has attributes for a kernel out of range", 0)
        self._slots.start_function(reader.kernel_count, extra.kernels)
        body = reader.read(
            len(arguments), self._kernels, self._locations, self._slots.resolve, extra.kernels
        )
        function = dataclasses.replace(
            declaration,
            ops=tuple(body.ops),
            returns=tuple(body.returns),
            location=self._locations[reader.location],
        )
        if self._register_types:
            types = self._stored_types(self._register_types, reader.register_count, body)
        else:
            types = declarations.infer_register_types(function, self._signatures)
        if types[: len(arguments)] != arguments or tuple(types[r] for r in body.returns) != results:
            message = f"the types of the registers of function {name or index!r} contradict its own"
            raise section.error(message, 0)
        return dataclasses.replace(function, register_types=types)

    def _stored_types(self, numbers: Numbers, count: int, body: Body) -> tuple[str, ...]:
        numbers.expect(count, "registers")
        types = numbers.look_up(self._types, count, "type")
        if body.stored_registers == range(count):
            return types
        return tuple(types[register] for register in body.stored_registers)
