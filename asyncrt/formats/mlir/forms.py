"""A kernel's format string (see `registry.syntax`), as elements for the parser and the printer."""

import functools
import re
from typing import Literal, NamedTuple

from asyncrt.registry import PLAIN, Kernel
from asyncrt.registry.signature import ANY

_ELEMENT = re.compile(
    r"""\(`,`\s*\$(?P<optional>\w+)\^\)\?
    | `(?P<literal>[^`]+)`
    | (?P<functional>functional-type\([^()]*\))
    | type\(\$?(?P<types>\w+)\)
    | \$(?P<variable>\w+)
    | (?P<word>\S+)""",
    re.VERBOSE,
)
ALL = "operands"


class Element(NamedTuple):
    kind: Literal[
        "literal",
        "operand",
        "operands",
        "more operands",  # after a comma, if there are any
        "attribute",
        "dictionary",
        "operand types",
        "result types",
        "function type",
    ]
    name: str = ""


class Form(NamedTuple):
    elements: tuple[Element, ...]
    groups: tuple[str, ...]  # the operands' names, one for each entry of the signature; or just ALL
    result_types: tuple[str, ...] | None  # None where they are written


@functools.lru_cache(maxsize=1024)
def form_of(kernel: Kernel) -> Form | None:
    """Return the kernel's format, or None if it has none from which to tell the result types."""
    source = kernel.syntax or PLAIN
    if not isinstance(source, str):
        return None
    elements: list[Element] = []
    groups: list[str] = []
    for found in _ELEMENT.finditer(source):
        element = _element(found, kernel, groups)
        elements.append(element)
        if element.kind in ("operand", "operands", "more operands"):
            groups.append(element.name)
    if any(element.kind in ("result types", "function type") for element in elements):
        return Form(tuple(elements), tuple(groups), None)
    results = kernel.signature.results.patterns
    if any(pattern == ANY or pattern.endswith("...") for pattern in results):
        return None
    return Form(tuple(elements), tuple(groups), results)


def _element(found: re.Match[str], kernel: Kernel, groups: list[str]) -> Element:
    patterns = kernel.signature.operands.patterns
    if found["literal"]:
        return Element("literal", found["literal"])
    if found["optional"]:
        return Element("more operands", found["optional"])
    if found["functional"]:
        return Element("function type")
    if found["types"] == "results":
        return Element("result types")
    if found["types"] in (ALL, *groups):
        return Element("operand types", found["types"])
    if found["word"] == "attr-dict":
        return Element("dictionary")
    if found["word"] == ALL:
        return Element("operands", ALL)
    if name := found["variable"]:
        if name in kernel.attributes:
            return Element("attribute", name)
        if len(groups) < len(patterns):
            return Element("operands" if patterns[len(groups)].endswith("...") else "operand", name)
    raise ValueError(f"{found[0]!r} means nothing in the syntax of {kernel.name}")
