"""Prints a program: each op in its kernel's format where it fits, and else in generic form."""

import itertools
import re
from collections.abc import Iterable, Sequence

from asyncrt import ir
from asyncrt.formats.mlir.attributes import is_scalar_type
from asyncrt.formats.mlir.bodies import RETURNS
from asyncrt.formats.mlir.forms import ALL, Element, Form, form_of
from asyncrt.formats.mlir.literals import (
    attribute_text,
    dictionary_text,
    location_text,
    name_text,
    quoted,
    scalar_text,
    type_text,
)
from asyncrt.formats.mlir.scanner import SUFFIX_NAME
from asyncrt.formats.mlir.types import function_type_text, results_text
from asyncrt.registry import Kernel, find_kernel
from asyncrt.values.errors import ProgramError

_INDENT = "  "
_VALUE_NAME = re.compile(SUFFIX_NAME, re.ASCII)


def print_program(program: ir.Program) -> str:
    """Return MLIR text that parses to an equal program."""
    is_wrapped = program.name or program.attributes or not program.functions
    return _module_text(program, "") if is_wrapped else _members_text(program, "")


def _module_text(module: ir.Program, indent: str) -> str:
    name = f" @{name_text(module.name)}" if module.name else ""
    head = f"{indent}module{name}{_keyword_attributes(module.attributes)}"
    return f"{head} {{\n{_members_text(module, indent + _INDENT)}{indent}}}\n"


def _members_text(module: ir.Program, indent: str) -> str:
    modules = [_module_text(nested, indent) for nested in module.modules]
    functions = [_FunctionPrinter().text(function, indent) for function in module.functions]
    return "\n".join(modules + functions)


def _keyword_attributes(attributes: ir.Attributes) -> str:
    return f" attributes {dictionary_text(attributes.items())}" if attributes else ""


def _explicit_location(item: ir.Op | ir.Function) -> str:
    """Return ` loc(...)`, unless the location only says where the item stood in its own text."""
    location, position = item.location, item.position
    if position is None:
        is_default = location is None
    else:  # The columns may differ: one counts bytes, the other characters.
        is_default = isinstance(location, ir.FileLocation) and location[:2] == position[:2]
    return "" if is_default else f" loc({location_text(location)})"


class _FunctionPrinter:
    """Names the values of one function. MLIR lets no name in a generic region shadow another."""

    def __init__(self) -> None:
        self._taken: set[str] = set()
        self._numbers = map(str, itertools.count())
        self._argument_numbers = map("arg{}".format, itertools.count())

    def text(self, function: ir.Function, indent: str) -> str:
        names = self._name_arguments(function)
        signature = f"@{name_text(function.name)}({_arguments_text(function, names)})"
        if function.result_types:
            signature += f" -> {results_text([*map(type_text, function.result_types)])}"
        attributes = dict(function.attributes)
        if function.kind != "async":
            attributes[f"tfrt.{function.kind}"] = ir.UnitAttr()
        signature += _keyword_attributes(attributes)
        if function.kind == "native":
            return f"{indent}func.func private {signature}{_explicit_location(function)}\n"
        body = self._body_text(function, names, indent)
        return f"{indent}func.func {signature} {{\n{body}{_explicit_location(function)}\n"

    def _name_arguments(self, function: ir.Function) -> list[str]:
        given = function.argument_names
        if len(given) != len(function.argument_types):
            given = ("",) * len(function.argument_types)
        kept = [bool(_VALUE_NAME.fullmatch(name)) and self._take(name) for name in given]
        return [
            f"%{name}" if keep else self._fresh(self._argument_numbers)
            for name, keep in zip(given, kept, strict=True)
        ]

    def _take(self, name: str) -> bool:
        is_free = name not in self._taken
        self._taken.add(name)
        return is_free

    def _fresh(self, candidates: Iterable[str]) -> str:
        return "%" + next(filter(self._take, candidates))

    def _body_text(self, function: ir.Function, names: list[str], indent: str) -> str:
        """Return the ops, the return and the closing brace. `names` grows by each result."""
        inner = indent + _INDENT
        types = [*map(type_text, function.register_types)]
        lines = []
        for op in function.ops:
            if op.name in RETURNS:
                raise ProgramError(f"a kernel cannot be named {op.name!r} in MLIR")
            results = [self._fresh(self._numbers) for _ in op.results]
            names += results
            values = _Values(op, names, types)
            text = _custom_text(op, values) or self._generic_text(op, values, inner)
            assignment = f"{', '.join(results)} = " if results else ""
            lines.append(f"{inner}{assignment}{text}{_explicit_location(op)}\n")
        returned = ""
        if function.returns:
            returned = f" {', '.join(names[register] for register in function.returns)}"
            returned += f" : {', '.join(types[register] for register in function.returns)}"
        return f"{''.join(lines)}{inner}tfrt.return{returned}\n{indent}}}"

    def _generic_text(self, op: ir.Op, values: "_Values", indent: str) -> str:
        text = f"{quoted(op.name)}({', '.join(values.operands)})"
        if op.regions:
            text += f" ({', '.join([self._region_text(region, indent) for region in op.regions])})"
        if op.attributes:
            text += f" {dictionary_text(op.attributes.items())}"
        return f"{text} : {function_type_text(values.operand_types, values.result_types)}"

    def _region_text(self, region: ir.Function, indent: str) -> str:
        names = self._name_arguments(region)
        label = f"{indent}^bb0({_arguments_text(region, names)}):\n" if names else ""
        return f"{{\n{label}{self._body_text(region, names, indent)}"


def _arguments_text(function: ir.Function, names: Sequence[str]) -> str:
    pairs = zip(names, function.argument_types, strict=True)
    return ", ".join(f"{name}: {type_text(type_)}" for name, type_ in pairs)


class _Values:
    """One op's operands by name, and its types."""

    def __init__(self, op: ir.Op, names: Sequence[str], types: Sequence[str]) -> None:
        self.operands = [names[register] for register in op.operands]
        self.operand_types = [types[register] for register in op.operands]
        self.result_types = tuple([types[register] for register in op.results])


def _custom_text(op: ir.Op, values: _Values) -> str | None:
    """Return the op in its kernel's format, or None if that would not read back as the same op."""
    kernel = find_kernel(op.name)
    if kernel is None or kernel.syntax is None or op.regions:
        return None
    form = form_of(kernel)
    if form is None or form.result_types not in (None, values.result_types):
        return None
    groups = _split_operands(form, kernel, values)
    if groups is None:
        return None
    attributes = dict(op.attributes)
    spelled = {
        name: attributes.pop(name, None) for kind, name in form.elements if kind == "attribute"
    }
    if attributes and Element("dictionary") not in form.elements:
        return None
    if not values.result_types and form.elements[-1].kind == "result types":
        return None

    text = op.name
    for kind, name in form.elements:
        part: str | None
        if kind == "literal":
            part = name
        elif kind in ("operand", "operands", "more operands"):
            part = ", ".join(values.operands[groups[name]])
            part = f", {part}" if part and kind == "more operands" else part
        elif kind == "attribute":
            part = _spelled_text(spelled[name], kernel.attributes[name])
        elif kind == "dictionary":
            part = dictionary_text(attributes.items()) if attributes else ""
        elif kind == "operand types":
            part = ", ".join(values.operand_types[groups[name]])
        elif kind == "result types":
            part = ", ".join(values.result_types)
        else:
            part = function_type_text(values.operand_types, values.result_types)
        if part is None:
            return None
        text += _gap(text, part) + part
    return text


def _split_operands(form: Form, kernel: Kernel, values: _Values) -> dict[str, slice] | None:
    declared, count = kernel.signature.operands, len(values.operands)
    if not declared.accepts(values.operand_types):
        return None
    groups = {ALL: slice(count)}
    if ALL in form.groups:
        return groups
    if declared.expand(count) is None or len(form.groups) != len(declared.patterns):
        return None
    start = 0
    for name, pattern in zip(form.groups, declared.patterns, strict=True):
        length = count - len(form.groups) + 1 if pattern.endswith("...") else 1
        groups[name] = slice(start, start + length)
        start += length
    return groups


def _spelled_text(value: ir.Attribute | None, kind: str) -> str | None:
    # An opaque attribute's text might run into what follows it.
    if value is None or isinstance(value, ir.OpaqueAttr):
        return None
    if is_scalar_type(kind):
        if not isinstance(value, ir.IntAttr | ir.FloatAttr) or value.type != kind:
            return None
        return str(value.value) if kind == "i1" else scalar_text(value)
    return attribute_text(value)


def _gap(before: str, part: str) -> str:
    if not part or before.endswith("(") or part.startswith((")", ",")):
        return ""
    return "" if part == "(" and before[-1] not in ":>]" else " "
