"""Reads attributes."""

import re
from collections.abc import Callable

from asyncrt import ir
from asyncrt.formats.mlir import numbers
from asyncrt.formats.mlir.dense import parse_dense
from asyncrt.formats.mlir.scanner import KEYWORD, SPACE, Scanner, token
from asyncrt.formats.mlir.types import is_alias, parse_dialect_name, parse_type, starts_type

_NUMBER = token(numbers.NUMBER)
_SHAPE = re.compile(r"#(?:corert|tf_type|tf)\.shape<(.*)>", re.DOTALL)
_DIMENSION = re.compile(r"\?|-1|[0-9]{1,18}")
_FLAT_DICTIONARY = token(r"\{[^{}\n]{0,200}+\}")
_BRACED_PROPERTIES = re.compile(rf"<{SPACE}\{{")
_KEPT_AS_TEXT = ("affine_map", "affine_set", "dense_resource", "opaque", "sparse", "strided")


def parse_attribute(scanner: Scanner, kind: str | None = None) -> ir.Attribute:
    """Read any attribute. `kind` is what a custom form expects, as in `Kernel.attributes`."""
    if kind is not None and is_scalar_type(kind):
        return _parse_scalar_of(scanner, kind)
    start = scanner.offset
    if scanner.at('"'):
        string = ir.StringAttr(scanner.string())
        if kind is None and scanner.accept(":"):
            parse_type(scanner)
        return string
    if scanner.at("["):
        return ir.ArrayAttr(tuple([parse_attribute(scanner) for _ in scanner.items("[", "]")]))
    if literal := scanner.match(_NUMBER):
        default = "i64" if numbers.is_integer_literal(literal) else "f64"
        type_ = parse_type(scanner) if scanner.accept(":") else default
        return _number(scanner, literal, type_, start)
    if scanner.at("@"):
        return _parse_symbol(scanner)
    if scanner.at("#"):
        return _parse_dialect_attribute(scanner, may_have_type=kind is None)
    if scanner.at("{"):
        return ir.DictAttr(tuple(sorted(parse_dictionary(scanner).items())))
    return _parse_keyword_attribute(scanner)


def is_scalar_type(type_: str) -> bool:
    return numbers.is_float_type(type_) or numbers.integer_type(type_) is not None


def _parse_keyword_attribute(scanner: Scanner) -> ir.Attribute:
    keyword = scanner.peek_keyword() or ""
    if scanner.at(("!", "(")) or starts_type(keyword):
        return ir.TypeAttr(parse_type(scanner))
    if keyword == "dense":
        return parse_dense(scanner)
    if keyword not in ("true", "false", "unit", "array", *_KEPT_AS_TEXT):
        raise scanner.expected("an attribute")
    scanner.match(KEYWORD)
    if keyword == "unit":
        return ir.UnitAttr()
    if keyword == "array":
        return _parse_typed_array(scanner)
    if keyword in _KEPT_AS_TEXT:
        if not scanner.at("<"):
            raise scanner.expected("'<'")
        return _with_type(scanner, keyword + scanner.verbatim())
    return ir.IntAttr(int(keyword == "true"), "i1")


def _parse_scalar_of(scanner: Scanner, type_: str) -> ir.Attribute:
    start = scanner.offset
    if literal := scanner.match(_NUMBER):
        end = scanner.offset
        if not (scanner.accept(":") and scanner.accept(type_)):
            scanner.offset = end
        return _number(scanner, literal, type_, start)
    if scanner.at(("true", "false", "#")):
        value = parse_attribute(scanner)
        if isinstance(value, ir.IntAttr | ir.FloatAttr) and value.type == type_:
            return value
        scanner.offset = start
    raise scanner.expected(f"a value of type {type_}")


def _number(scanner: Scanner, literal: str, type_: str, start: int) -> ir.Attribute:
    try:
        if numbers.is_float_type(type_):
            value = numbers.unpack_float(numbers.float_bytes(literal, type_), type_)
            return ir.FloatAttr(value, type_)
        return ir.IntAttr(numbers.integer_value(literal, type_), type_)
    except numbers.BadLiteral as error:
        raise scanner.error(str(error), start) from None


def _parse_typed_array(scanner: Scanner) -> ir.ArrayAttr:
    """Read the rest of `array<i32: 1, 2>`."""
    scanner.expect("<")
    type_ = parse_type(scanner)
    if scanner.accept(">"):
        return ir.ArrayAttr(())
    return ir.ArrayAttr(tuple([_parse_scalar_of(scanner, type_) for _ in scanner.items(":", ">")]))


def parse_symbol_name(scanner: Scanner) -> str:
    scanner.expect("@")
    return scanner.name("a name after '@'")


def _parse_symbol(scanner: Scanner) -> ir.SymbolAttr:
    name = parse_symbol_name(scanner)
    nested = []
    while scanner.accept("::"):
        nested.append(parse_symbol_name(scanner))
    return ir.SymbolAttr(name, tuple(nested))


def _parse_dialect_attribute(scanner: Scanner, may_have_type: bool) -> ir.Attribute:
    start = scanner.offset
    text = parse_dialect_name(scanner)
    if is_alias(text):
        value = scanner.use_alias(text, start)
        if not isinstance(value, ir.Attribute):
            raise scanner.error(f"{text} is a location, not an attribute", start)
        return value
    shape = _SHAPE.fullmatch(text)
    if shape is None:
        return _with_type(scanner, text) if may_have_type else ir.OpaqueAttr(text)
    body = "".join(shape[1].split())
    if body == "*":
        return ir.ShapeAttr(None)
    dimensions = body.split("x") if body else []
    if not all(map(_DIMENSION.fullmatch, dimensions)):
        raise scanner.error("expected a shape such as <2x?x3>, <> or <*>", start)
    return ir.ShapeAttr(tuple(-1 if size == "?" else int(size) for size in dimensions))


def _with_type(scanner: Scanner, text: str) -> ir.OpaqueAttr:
    return ir.OpaqueAttr(f"{text} : {parse_type(scanner)}" if scanner.accept(":") else text)


def parse_dictionary(scanner: Scanner) -> dict[str, ir.Attribute]:
    """Read `{a = 1, b}` into a new dict, in the order written."""
    return dict(scanner.remember(_FLAT_DICTIONARY, _parse_dictionary))


def _parse_dictionary(scanner: Scanner, brackets: str = "{}") -> dict[str, ir.Attribute]:
    entries: dict[str, ir.Attribute] = {}
    for _ in scanner.items(*brackets):
        start = scanner.offset
        name = scanner.name("an attribute's name")
        if name in entries:
            raise scanner.error(f"the attribute {name!r} is given twice", start)
        entries[name] = parse_attribute(scanner) if scanner.accept("=") else ir.UnitAttr()
    return entries


def add_dictionary(scanner: Scanner, attributes: dict[str, ir.Attribute]) -> None:
    """Read a dictionary into `attributes`, if one is next."""
    if scanner.at("{"):
        _add_entries(scanner, attributes, parse_dictionary)


def add_properties(scanner: Scanner, attributes: dict[str, ir.Attribute]) -> None:
    """Read an op's properties into `attributes`, if they are next. BEF has no such distinction."""
    if scanner.at("<"):
        _add_entries(scanner, attributes, _parse_properties)


def _parse_properties(scanner: Scanner) -> dict[str, ir.Attribute]:
    """Read `<{a = 1}>`, or `<a = 1>` as newer versions of MLIR print it."""
    if not _BRACED_PROPERTIES.match(scanner.text, scanner.offset):
        return _parse_dictionary(scanner, "<>")
    scanner.expect("<")
    entries = parse_dictionary(scanner)
    scanner.expect(">")
    return entries


def _add_entries(
    scanner: Scanner,
    attributes: dict[str, ir.Attribute],
    parse: Callable[[Scanner], dict[str, ir.Attribute]],
) -> None:
    start = scanner.offset
    entries = parse(scanner)
    if repeated := attributes.keys() & entries.keys():
        raise scanner.error(f"the attribute {min(repeated)!r} is given twice", start)
    attributes.update(entries)
