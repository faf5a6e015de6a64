"""asyncrt's extra section, which keeps what TFRT's format drops. `docs/bef.md` has its layout.

Its attributes are MLIR text, since they can be of any kind. Most files have no such section, so
the MLIR parser and printer are imported only when one is met.
"""

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

from asyncrt.formats.bef import declarations
from asyncrt.formats.bef.encoding import (
    EXTRA_SIGNATURE,
    SIGNED_TYPES,
    Buffer,
    decode_text,
    encode_text,
)
from asyncrt.formats.bef.sections import Numbers, Section
from asyncrt.ir import (
    COST,
    NO_ATTRIBUTES,
    ArrayAttr,
    Attribute,
    Attributes,
    Function,
    IntAttr,
    Op,
    Program,
    TypeAttr,
)
from asyncrt.registry import find_kernel
from asyncrt.values.errors import ProgramError

T = TypeVar("T")

_VERSION = 1


class FunctionExtra(NamedTuple):
    attributes: Attributes
    argument_names: tuple[str, ...]
    kernels: Mapping[int, Attributes]  # by index in the kernel table


class Extra(NamedTuple):
    shell: Program  # the module without its functions
    functions: Mapping[int, FunctionExtra]  # by place in the function index


NO_EXTRA = FunctionExtra(NO_ATTRIBUTES, (), {})


def read_extra(section: Section | None, argument_counts: Sequence[int]) -> Extra:
    if section is None:
        return Extra(Program(()), {})
    section.take(len(EXTRA_SIGNATURE), "the signature")
    version = section.number("the version")
    if version != _VERSION:
        message = f"it has version {version}, and this asyncrt reads version {_VERSION}"
        raise section.error(f"{message}: upgrade asyncrt", len(EXTRA_SIGNATURE))

    from asyncrt.formats.mlir import parse

    shell = _read_text(section, parse)
    count = section.number("a count of dictionaries")
    dictionaries = [_read_text(section, _parse_dictionary) for _ in range(count)]
    for_kernels = {n: entry for n, entry in enumerate(dictionaries) if _suits_a_kernel(entry)}
    names = [_read_text(section, str) for _ in range(section.number("a count of names"))]
    numbers = Numbers(section.part(section.position, len(section.data)))
    functions = {}
    for _ in range(numbers.next("a count of functions")):
        (index,) = numbers.look_up(range(len(argument_counts)), 1, "function")
        (attributes,) = numbers.look_up(dictionaries, 1, "dictionary number")
        argument_names = numbers.counted(names, "name")
        if len(argument_names) not in (0, argument_counts[index]):
            raise numbers.error("the names do not match the function's arguments")
        kernels = numbers.take(numbers.next("a count of kernels"), "its kernels")
        entries = numbers.look_up(for_kernels, len(kernels), "kernel's dictionary")
        by_kernel = dict(zip(kernels, entries, strict=True))
        functions[index] = FunctionExtra(attributes, argument_names, by_kernel)
    return Extra(shell, functions)


def _suits_a_kernel(attributes: Attributes) -> bool:
    """Whether each of `attributes` is one that TFRT's sections could have lost."""
    return all(
        isinstance(value, IntAttr)
        if name == COST
        else declarations.function_names(value) or not _reads_back_equal(value)
        for name, value in attributes.items()
    )


def _reads_back_equal(attribute: Attribute) -> bool:
    """Whether BEF keeps all of a value that it can hold."""
    if isinstance(attribute, ArrayAttr):
        return all(map(_reads_back_equal, attribute.items))
    return not isinstance(attribute, IntAttr | TypeAttr) or attribute.type not in SIGNED_TYPES


def _read_text(section: Section, parse: Callable[[str], T]) -> T:
    start = section.position
    text = decode_text(section.take(section.number("a text's length"), "a text"))
    try:
        return parse(text)
    except ProgramError as error:
        raise section.error(f"its MLIR text is bad: {error.message}", start) from None


def _parse_dictionary(text: str) -> Attributes:
    from asyncrt.formats.mlir.attributes import parse_dictionary
    from asyncrt.formats.mlir.scanner import Scanner

    scanner = Scanner(text, "")
    attributes = parse_dictionary(scanner)
    if not scanner.at_end():
        raise scanner.expected("the end")
    return attributes


def write_extra(
    program: Program, functions: Sequence[Function], modules_carried: bool
) -> Buffer | None:
    """Return the section, or None if the rest of the file holds all of `program`."""
    shell = dataclasses.replace(
        program, functions=(), modules=() if modules_carried else program.modules
    )
    records = {}
    for index, function in enumerate(functions):
        dropped = enumerate(map(_dropped_attributes, function.ops), start=1)
        kernels = {kernel: attributes for kernel, attributes in dropped if attributes}
        # A traced function's callers rely on its parameters' names. Those in MLIR text would give
        # nearly every file a section that TFRT does not write.
        names = function.argument_names if function.name and not function.position else ()
        if kernels or names or function.attributes:
            records[index] = FunctionExtra(function.attributes, names, kernels)
    if not records and shell == Program(()):
        return None
    return _encode(Extra(shell, records))


def _encode(extra: Extra) -> Buffer:
    from asyncrt.formats.mlir import print_program
    from asyncrt.formats.mlir.literals import dictionary_text

    dictionaries: dict[str, int] = {}
    names: dict[str, int] = {}

    def number_of(attributes: Attributes) -> int:
        return dictionaries.setdefault(dictionary_text(attributes.items()), len(dictionaries))

    records = Buffer()
    records.number(len(extra.functions))
    for index, function in extra.functions.items():
        records.numbers((index, number_of(function.attributes)))
        records.counted(names.setdefault(name, len(names)) for name in function.argument_names)
        records.counted(function.kernels)
        records.numbers(map(number_of, function.kernels.values()))

    section = Buffer(EXTRA_SIGNATURE)
    section.number(_VERSION)
    _write_text(section, print_program(extra.shell))
    for table in (dictionaries, names):
        section.number(len(table))
        for text in table:
            _write_text(section, text)
    section += records
    return section


def _write_text(section: Buffer, text: str) -> None:
    data = encode_text(text)
    section.number(len(data))
    section += data


def _dropped_attributes(op: Op) -> dict[str, Attribute]:
    """Return the attributes that a reader could not rebuild from TFRT's sections alone."""
    dropped, references = {}, {}
    for name, attribute in op.attributes.items():
        if name == COST or not _reads_back_equal(attribute):
            dropped[name] = attribute
        elif declarations.function_names(attribute):
            references[name] = attribute
    if references:
        # A user's kernel may not be declared where the file is read.
        kernel = find_kernel(op.name)
        kernel = kernel if kernel and kernel.builtin else None
        functions = declarations.referenced_functions(references)
        others = op.attributes.keys() - references.keys()
        if declarations.name_references(kernel, functions, others) != references:
            dropped |= references
    return dropped
