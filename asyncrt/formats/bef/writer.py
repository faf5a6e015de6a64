"""A `Program` to BEF: the bytes that TFRT's `tfrt_translate -mlir-to-bef` writes for it.

A first pass fills the tables, in the order of MLIR's post-order walk: what is inside an op's
regions, then the op, and last of all the function around it. A second pass writes the functions.
"""

import itertools
import struct
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from asyncrt.formats import BEF_MAGIC
from asyncrt.formats.bef import declarations
from asyncrt.formats.bef.attribute_writer import AttributeWriter
from asyncrt.formats.bef.encoding import (
    FUNCTION_KINDS,
    VERSION,
    WORD,
    Buffer,
    SectionId,
    encode_text,
)
from asyncrt.formats.bef.extra import write_extra
from asyncrt.formats.bef.locations import LocationWriter
from asyncrt.formats.bef.modules import ModuleWriter
from asyncrt.formats.bef.streams import stream_ids
from asyncrt.ir import (
    COST,
    ArrayAttr,
    Attribute,
    FloatAttr,
    Function,
    IntAttr,
    Location,
    Op,
    Program,
)
from asyncrt.values.errors import ProgramError

_ENTRY_CODE = 0xABABABAB
_ENTRY_LOCATION = 0xCDCDCDCD


def encode(program: Program, costs: bool) -> bytes:
    tables = _Tables(program)
    strings, offsets = _write_strings(tables.strings)
    bodies = _BodyWriter(program, tables, offsets)
    index = Buffer()
    index.number(len(tables.functions))
    for listed in tables.functions:
        function = listed.function
        kind = FUNCTION_KINDS.index(function.kind)
        index.numbers((kind, len(bodies.code), offsets[function.name]))
        index.counted(tables.types[type_] for type_ in function.argument_types)
        index.counted(tables.types[type_] for type_ in function.result_types)
        if function.kind != "native":
            bodies.write(listed)

    kernels, types, codes = Buffer(), Buffer(), Buffer()
    kernels.counted(offsets[name] for name in tables.kernels)
    types.counted(offsets[name] for name in tables.types)
    codes.number(len(tables.attributes.codes))
    codes.numbers(itertools.chain.from_iterable(tables.attributes.codes.items()))

    file = Buffer(BEF_MAGIC + bytes([VERSION]))
    file.section(SectionId.STRINGS, strings)
    file.section(SectionId.ATTRIBUTES, tables.attributes.values)
    file.section(SectionId.KERNELS, kernels)
    file.section(SectionId.TYPES, types)
    file.section(SectionId.FUNCTION_INDEX, index)
    file.section(SectionId.FUNCTIONS, bodies.code)
    if bodies.locations.records:
        file.section(SectionId.LOCATION_STRINGS, bodies.locations.strings)
        file.section(SectionId.LOCATIONS, bodies.locations.records)
    file.section(SectionId.ATTRIBUTE_TYPES, codes)
    file.section(SectionId.ATTRIBUTE_NAMES, bodies.attribute_names)
    file.section(SectionId.REGISTER_TYPES, bodies.register_types)
    if costs:
        functions = [listed.function for listed in tables.functions]
        if extra := write_extra(program, functions, tables.modules.carries_all()):
            file.section(SectionId.EXTRA, extra)
    return bytes(file)


def _write_strings(strings: Iterable[str]) -> tuple[Buffer, dict[str, int]]:
    section = Buffer()
    return section, {text: section.string(text) for text in sorted(strings, key=encode_text)}


@dataclass(slots=True)
class _Slots:
    """What the first pass finds out about an op."""

    offsets: dict[str, int]  # of the attributes that take a slot, in order
    functions: list[str]
    regions: list[int]  # their places in the function index


class _Listed(NamedTuple):
    function: Function
    location: Location  # for a region, that of its op
    slots: list[_Slots]  # of each op


class _Tables:
    def __init__(self, program: Program) -> None:
        self._program = program
        self._defined = {function.name for function in program.functions}
        self.modules = ModuleWriter(program)
        self.attributes = AttributeWriter(self.modules.text)
        self.strings: set[str] = set()
        self.kernels: dict[str, int] = {}
        self.types: dict[str, int] = {}
        self.functions: list[_Listed] = []
        self.function_ids: dict[str, int] = {}
        for function in program.functions:
            self._check(function)
            listed = _Listed(function, function.location, self._add_ops(function))
            self.function_ids[function.name] = self._add_function(listed)
        self.strings.update(self.kernels, self.types)

    def _check(self, function: Function) -> None:
        if not function.name:
            raise self._program.error("BEF cannot hold a function with an empty name", function)
        if function.kind == "sync":
            returned = set(function.returns) - set(range(len(function.argument_types)))
            if len(returned) < len(function.returns):
                message = "in BEF, a sync function cannot return an argument, or one value twice"
                raise self._program.error(message, function)

    def _add_types(self, types: Iterable[str]) -> None:
        for type_ in types:
            self.types.setdefault(type_, len(self.types))

    def _add_function(self, listed: _Listed) -> int:
        self._add_types(listed.function.argument_types + listed.function.result_types)
        self.strings.add(listed.function.name)
        self.functions.append(listed)
        return len(self.functions) - 1

    def _add_ops(self, function: Function) -> list[_Slots]:
        found = []
        for op in function.ops:
            regions = [_Listed(region, op.location, self._add_ops(region)) for region in op.regions]
            self._add_types(function.register_types[register] for register in op.results)
            self.kernels.setdefault(op.name, len(self.kernels))
            slots = _Slots({}, [], [])
            for name in declarations.in_slot_order(op.attributes):
                if name != COST:
                    self._add_attribute(op, name, slots)
                elif not isinstance(op.attributes[name], IntAttr):
                    raise self._program.error(f"{COST} of {op.name!r} must be an integer", op)
            slots.regions += map(self._add_function, regions)
            found.append(slots)
        return found

    def _add_attribute(self, op: Op, name: str, slots: _Slots) -> None:
        attribute = op.attributes[name]
        functions = declarations.function_names(attribute)
        for function in functions:
            if function not in self._defined:
                raise self._program.error(f"function @{function} is not defined", op)
        slots.functions += functions
        # TFRT stores the name of a list of functions too, although nothing points at it.
        if not functions or isinstance(attribute, ArrayAttr):
            self.strings.add(name)
        if functions:
            return
        try:
            slots.offsets[name] = self.attributes.add(attribute)
        except ProgramError as error:
            message = f"BEF cannot hold the attribute {name!r} of {op.name!r}: {error.message}"
            raise self._program.error(message, op) from None
        self._add_types(_number_types(attribute))


def _number_types(attribute: Attribute) -> Iterator[str]:
    if isinstance(attribute, IntAttr | FloatAttr):
        yield attribute.type
    elif isinstance(attribute, ArrayAttr):
        for item in attribute.items:
            yield from _number_types(item)


class _BodyWriter:
    """Writes the functions section, and the three that run parallel to it."""

    def __init__(self, program: Program, tables: _Tables, string_offsets: dict[str, int]) -> None:
        self._program = program
        self._tables = tables
        self._string_offsets = string_offsets
        self.code = Buffer()
        self.locations = LocationWriter()
        self.attribute_names = Buffer()
        self.register_types = Buffer()
        self.attribute_names.number(len(tables.functions))
        self.register_types.number(len(tables.functions))

    def write(self, listed: _Listed) -> None:
        function, code = listed.function, self.code
        users = _users(function)
        use_counts = [len(kernels) for kernels in users]
        for register in function.returns:
            use_counts[register] += 1
        code.number(self.locations.add(listed.location))
        code.counted(use_counts)
        code.number(1 + len(function.ops))
        self.attribute_names.number(1 + len(function.ops))
        self.register_types.counted(self._tables.types[t] for t in function.register_types)

        entry_stream, *streams = stream_ids(function, self._program.attributes)
        code.numbers((0, 0, entry_stream))
        words = _entry_kernel(function, users)
        for op, slots, stream in zip(function.ops, listed.slots, streams, strict=True):
            code.numbers((WORD * len(words), len(op.operands), stream))
            words += self._kernel(op, slots, users)
        code.numbers(function.returns)
        code.align(WORD)
        code += struct.pack(f"<{len(words)}I", *words)

    def _kernel(self, op: Op, slots: _Slots, users: list[list[int]]) -> list[int]:
        self.attribute_names.numbers(self._string_offsets[name] for name in slots.offsets)
        functions = [self._tables.function_ids[name] for name in slots.functions] + slots.regions
        header = [self._tables.kernels[op.name], self.locations.add(op.location)]
        header += len(op.operands), len(slots.offsets), len(functions)
        inputs = [*op.operands, *slots.offsets.values(), *functions]
        return _kernel_words(header, inputs, op.results, [users[r] for r in op.results])


def _users(function: Function) -> list[list[int]]:
    """Return the kernels that use each register, in the order of MLIR's use lists: last first."""
    users: list[list[int]] = [[] for _ in function.register_types]
    for kernel in range(len(function.ops), 0, -1):
        for register in function.ops[kernel - 1].operands:
            users[register].append(kernel)
    return users


def _entry_kernel(function: Function, users: list[list[int]]) -> list[int]:
    """Its results are a trigger for the kernels that have no operands, then the arguments."""
    count = len(function.argument_types)
    triggered = [kernel for kernel, op in enumerate(function.ops, start=1) if not op.operands]
    header = [_ENTRY_CODE, _ENTRY_LOCATION, 0, 0, 0]
    return _kernel_words(header, [], (len(users), *range(count)), [triggered, *users[:count]])


def _kernel_words(
    header: list[int], inputs: list[int], results: tuple[int, ...], users: list[list[int]]
) -> list[int]:
    counts = map(len, users)
    return [*header, len(results), *counts, *inputs, *results, *itertools.chain(*users)]
