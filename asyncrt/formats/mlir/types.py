"""Reads types, each into its canonical text."""

import re
import sys
from collections.abc import Sequence

from asyncrt.formats.mlir.scanner import BARE_NAME, KEYWORD, SPACE, SUFFIX_NAME, Scanner, token

FunctionType = tuple[tuple[str, ...], tuple[str, ...]]

_SCALAR = re.compile(r"[su]?i(?:0|[1-9]\d{0,6})|b?f16|t?f32|f64|f80|f128|f[468]E\w+|index|none")
_SHAPED = ("tensor", "memref", "vector")
_DIALECT_NAME = re.compile(f"[!#]{SUFFIX_NAME}", re.ASCII)
_BRACKETED_NAME = re.compile(f"<({BARE_NAME})>", re.ASCII)
_DIMENSION = token(rf"(?:\d{{1,18}}|[?*]|\[\d{{1,18}}\])(?={SPACE}x)")
_SIMPLE_LIST = r"\([\w!., ]*+\)"
_SIMPLE_FUNCTION = token(rf"{_SIMPLE_LIST} -> (?:{_SIMPLE_LIST}|!?[\w.]++(?![$-]|{SPACE}<))")


def starts_type(keyword: str) -> bool:
    return keyword in (*_SHAPED, "complex", "tuple") or _SCALAR.fullmatch(keyword) is not None


def parse_type(scanner: Scanner) -> str:
    start = scanner.offset
    if scanner.at("!"):
        name = parse_dialect_name(scanner)
        return scanner.use_alias(name, start) if is_alias(name) else sys.intern(name)
    if scanner.at("("):
        return function_type_text(*parse_function_type(scanner))
    keyword = scanner.match(KEYWORD)
    if keyword is None or not starts_type(keyword):
        scanner.offset = start
        raise scanner.expected("a type")
    if keyword in _SHAPED:
        return _parse_shaped(scanner, keyword)
    if keyword in ("complex", "tuple"):
        members = [parse_type(scanner) for _ in scanner.items("<", ">")]
        if keyword == "complex" and len(members) != 1:
            raise scanner.error("complex takes one element type", start)
        return f"{keyword}<{', '.join(members)}>"
    return sys.intern(keyword)


def parse_dialect_name(scanner: Scanner) -> str:
    """Read `!dialect.name<...>`, `#dialect.name<...>` or an alias. The body stays as written."""
    found = _DIALECT_NAME.match(scanner.text, scanner.offset)
    if found is None:
        raise scanner.error(f"expected a name after '{scanner.text[scanner.offset]}'")
    name = found[0]
    if not scanner.text.startswith("<", found.end()):
        scanner.skip_to(found.end())
        return name
    scanner.offset = found.end()
    body = scanner.verbatim()
    if "." not in name and (simple := _BRACKETED_NAME.fullmatch(body)):
        return f"{name}.{simple[1]}"
    return name + body


def is_alias(name: str) -> bool:
    return "." not in name and "<" not in name


def _parse_shaped(scanner: Scanner, keyword: str) -> str:
    scanner.descend()
    scanner.expect("<")
    dimensions = ""
    while dimension := scanner.match(_DIMENSION):
        dimensions += f"{int(dimension) if dimension.isdecimal() else dimension}x"
        scanner.skip_to(scanner.offset + len("x"))
    element = parse_type(scanner)
    scanner.ascend()
    if scanner.at(","):  # an encoding, a layout or a memory space
        return f"{keyword}<{dimensions}{element}{scanner.verbatim(open_already='<')}"
    scanner.expect(">")
    return f"{keyword}<{dimensions}{element}>"


def parse_types(scanner: Scanner) -> list[str]:
    """Read one type or more, with commas between."""
    types = [parse_type(scanner)]
    while scanner.accept(","):
        types.append(parse_type(scanner))
    return types


def parse_function_type(scanner: Scanner) -> FunctionType:
    return scanner.remember(_SIMPLE_FUNCTION, _parse_function_type)


def _parse_function_type(scanner: Scanner) -> FunctionType:
    arguments = _parse_parenthesized(scanner)
    scanner.expect("->")
    return arguments, _parse_parenthesized(scanner) if scanner.at("(") else (parse_type(scanner),)


def _parse_parenthesized(scanner: Scanner) -> tuple[str, ...]:
    return tuple([parse_type(scanner) for _ in scanner.items("(", ")")])


def function_type_text(arguments: Sequence[str], results: Sequence[str]) -> str:
    return f"({', '.join(arguments)}) -> {results_text(results)}"


def results_text(results: Sequence[str]) -> str:
    if len(results) == 1 and not results[0].startswith("("):
        return results[0]
    return f"({', '.join(results)})"
