"""Reads `loc(...)`."""

import re

from asyncrt import ir
from asyncrt.formats.mlir.attributes import parse_attribute
from asyncrt.formats.mlir.scanner import SUFFIX_NAME, Scanner, token

_ALIAS = token(f"#{SUFFIX_NAME}")
_INTEGER = token(r"\d{1,10}+(?!\d)")
# Strings and comments are matched only to pass over them.
_DEFINITION = re.compile(rf'"|//[^\r\n]*|(#{SUFFIX_NAME})\s*+=\s*+(?=loc\b)', re.ASCII)


def parse_trailing_location(scanner: Scanner, default: ir.Location) -> ir.Location:
    return parse_location(scanner) if at_location(scanner) else default


def at_location(scanner: Scanner) -> bool:
    return scanner.text.startswith("loc", scanner.offset) and scanner.peek_keyword() == "loc"


def parse_location(scanner: Scanner) -> ir.Location:
    scanner.expect("loc")
    return _parse_parenthesized(scanner)


def _parse_parenthesized(scanner: Scanner) -> ir.Location:
    scanner.descend()
    scanner.expect("(")
    location = _parse_instance(scanner)
    scanner.expect(")")
    scanner.ascend()
    return location


def _parse_instance(scanner: Scanner) -> ir.Location:
    if scanner.at('"'):
        name = scanner.name("a name")
        if scanner.accept(":"):
            return _parse_file_position(scanner, name)
        return ir.NameLocation(name, _parse_parenthesized(scanner) if scanner.at("(") else None)
    if scanner.at("#"):
        return _parse_alias(scanner)
    if scanner.accept("callsite"):
        scanner.descend()
        scanner.expect("(")
        callee = _parse_instance(scanner)
        scanner.expect("at")
        caller = _parse_instance(scanner)
        scanner.expect(")")
        scanner.ascend()
        return ir.CallSiteLocation(callee, caller)
    if scanner.accept("fused"):
        return _parse_fused(scanner)
    if not scanner.accept("unknown"):
        raise scanner.expected("a location")
    return None


def _parse_file_position(scanner: Scanner, file: str) -> ir.FileLocation:
    """Read `line:column`. Of a range, `1:2 to 3:4` or `1:2 to :4`, only the start is kept."""
    line = int(scanner.require(_INTEGER, "a line number"))
    column = int(scanner.require(_INTEGER, "a column")) if scanner.accept(":") else 0
    if scanner.accept("to"):
        scanner.match(_INTEGER)
        scanner.expect(":")
        scanner.require(_INTEGER, "a column")
    return ir.FileLocation(file, line, column)


def _parse_fused(scanner: Scanner) -> ir.Location:
    """Simplify as MLIR does: flatten, drop unknown and repeated parts, and unwrap a lone one."""
    has_metadata = scanner.accept("<")
    if has_metadata:
        parse_attribute(scanner)
        scanner.expect(">")
    parts: dict[ir.Location, None] = {}
    for _ in scanner.items("[", "]"):
        part = _parse_instance(scanner)
        if isinstance(part, ir.FusedLocation):
            parts.update(dict.fromkeys(part.parts))
        elif part is not None:
            parts[part] = None
    if len(parts) > 1 or has_metadata:
        return ir.FusedLocation(tuple(parts) or (None,))
    return next(iter(parts), None)


def _parse_alias(scanner: Scanner) -> ir.Location:
    start = scanner.offset
    name = scanner.require(_ALIAS, "an alias")
    if name not in scanner.aliases:
        _define_early(scanner, name)
    location = scanner.use_alias(name, start)
    if not isinstance(location, ir.Location):
        raise scanner.error(f"{name} is an attribute, not a location", start)
    return location


def _define_early(scanner: Scanner, name: str) -> None:
    """Read a definition from further down: MLIR prints location aliases after their uses."""
    if scanner.location_offsets is None:
        scanner.location_offsets = _find_definitions(scanner)
    # Taking it out makes an alias that refers to itself an undefined one.
    offset = scanner.location_offsets.pop(name, None)
    if offset is not None:
        resume, scanner.offset = scanner.offset, offset
        scanner.define_alias(name, parse_location)
        scanner.offset = resume


def _find_definitions(scanner: Scanner) -> dict[str, int]:
    offsets: dict[str, int] = {}
    offset = scanner.offset
    while found := _DEFINITION.search(scanner.text, offset):
        offset = scanner.string_end(found.start()) if found[0] == '"' else found.end()
        if found[1]:
            offsets.setdefault(found[1], offset)
    return offsets
