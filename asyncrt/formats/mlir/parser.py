"""Reads a whole file: aliases, modules and functions."""

import dataclasses
from typing import Literal

from asyncrt import ir
from asyncrt.formats.mlir.attributes import (
    add_dictionary,
    add_properties,
    parse_attribute,
    parse_symbol_name,
)
from asyncrt.formats.mlir.bodies import BodyParser
from asyncrt.formats.mlir.locations import at_location, parse_location, parse_trailing_location
from asyncrt.formats.mlir.scanner import SPACE, SUFFIX_NAME, Scanner, token
from asyncrt.formats.mlir.scope import Scope
from asyncrt.formats.mlir.types import (
    FunctionType,
    function_type_text,
    is_alias,
    parse_function_type,
    parse_type,
)
from asyncrt.ir.collector import collector_paused
from asyncrt.ir.verifier import verify

_FUNCTIONS = ("func.func", "builtin.func", "func")
_MODULES = ("module", "builtin.module")
_ALIAS = token(f"[#!]{SUFFIX_NAME}")
_VISIBILITY = token(r"(?:private|public|nested)\b")
_EMPTY_REGION = token(rf"\{{{SPACE}\}}")
_MODULE_LABEL = token(rf"\^{SUFFIX_NAME}{SPACE}:")


def parse(text: str, file: str = "<string>") -> ir.Program:
    """Parse and verify MLIR text. `file` names it in locations and errors."""
    scanner = Scanner(text.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n"), file)
    try:
        with collector_paused():
            program = _FileParser(scanner).parse()
        verify(program)
    except RecursionError:
        raise scanner.error("this nests deeper than Python's stack allows") from None
    return program


class _FileParser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._bodies = BodyParser(scanner)
        self._defined: set[str] = set()

    def parse(self) -> ir.Program:
        scanner = self._scanner
        members = []
        while not scanner.at_end():
            if scanner.at(("#", "!")):
                self._parse_alias()
            elif scanner.at("{-#"):  # resources and other records of the tool that wrote it
                scanner.verbatim()
            else:
                members.append(self._parse_member())
        if len(members) == 1 and isinstance(members[0], ir.Program):
            return members[0]
        return self._module(members, {}, "")

    def _parse_alias(self) -> None:
        scanner = self._scanner
        start = scanner.offset
        name = scanner.require(_ALIAS, "an alias")
        if not is_alias(name):
            raise scanner.error("an alias has no '.' in its name", start)
        if name in self._defined:
            raise scanner.error(f"the alias {name} is defined twice", start)
        self._defined.add(name)
        scanner.expect("=")
        if name.startswith("!"):
            scanner.accept("type")  # as older versions of MLIR wrote it
            scanner.define_alias(name, parse_type)
        else:
            scanner.define_alias(name, parse_location if at_location(scanner) else parse_attribute)

    def _parse_member(self) -> ir.Function | ir.Program:
        scanner = self._scanner
        start = scanner.offset
        position, location = scanner.locate()
        is_generic = scanner.at('"')
        name = scanner.name("func.func or module")
        if name in _MODULES:
            module = self._parse_generic_module() if is_generic else self._parse_module()
            parse_trailing_location(scanner, None)
            return module
        if name not in _FUNCTIONS:
            scanner.offset = start
            raise scanner.expected("func.func or module")
        function = (
            self._parse_generic_function(start) if is_generic else self._parse_function(start)
        )
        source = parse_trailing_location(scanner, location)
        return dataclasses.replace(function, location=source, position=position)

    def _parse_module(self) -> ir.Program:
        name = parse_symbol_name(self._scanner) if self._scanner.at("@") else ""
        attributes = self._parse_keyword_attributes()
        return self._module(self._parse_members(), attributes, name)

    def _parse_generic_module(self) -> ir.Program:
        attributes = self._parse_generic_head()
        members = self._parse_members()
        self._parse_generic_tail(attributes)
        return self._module(members, attributes, _take_name(attributes))

    def _parse_members(self) -> list[ir.Function | ir.Program]:
        scanner = self._scanner
        scanner.descend()
        scanner.expect("{")
        scanner.match(_MODULE_LABEL)
        members = []
        while not scanner.accept("}"):
            members.append(self._parse_member())
        scanner.ascend()
        return members

    def _module(
        self, members: list[ir.Function | ir.Program], attributes: ir.Attributes, name: str
    ) -> ir.Program:
        functions = tuple(member for member in members if isinstance(member, ir.Function))
        modules = tuple(member for member in members if isinstance(member, ir.Program))
        return ir.Program(
            functions, attributes, modules, name, self._scanner.file, self._scanner.text
        )

    def _parse_function(self, start: int) -> ir.Function:
        scanner = self._scanner
        scanner.match(_VISIBILITY)
        name = parse_symbol_name(scanner)
        scope = Scope(scanner)
        unnamed: list[str] = []
        for _ in scanner.items("(", ")"):
            if scope.register_types or (scanner.at("%") and not unnamed):
                self._bodies.parse_argument(scope)
            else:
                unnamed.append(self._parse_annotated_type())
        arguments = tuple(unnamed or scope.register_types)
        results = self._parse_results() if scanner.accept("->") else ()
        attributes = self._parse_keyword_attributes()
        body = self._bodies.parse_body(scope, results) if scanner.at("{") else None
        function = self._function(name, (arguments, results), attributes, body, start)
        return dataclasses.replace(function, argument_names=tuple(scope.argument_names))

    def _parse_results(self) -> tuple[str, ...]:
        if not self._scanner.at("("):
            return (parse_type(self._scanner),)
        return tuple([self._parse_annotated_type() for _ in self._scanner.items("(", ")")])

    def _parse_annotated_type(self) -> str:
        type_ = parse_type(self._scanner)
        add_dictionary(self._scanner, {})
        parse_trailing_location(self._scanner, None)
        return type_

    def _parse_keyword_attributes(self) -> dict[str, ir.Attribute]:
        attributes: dict[str, ir.Attribute] = {}
        if self._scanner.accept("attributes"):
            if not self._scanner.at("{"):
                raise self._scanner.expected("'{'")
            add_dictionary(self._scanner, attributes)
        return attributes

    def _parse_generic_function(self, start: int) -> ir.Function:
        scanner = self._scanner
        attributes = self._parse_generic_head()
        body = None if scanner.match(_EMPTY_REGION) else self._bodies.parse_body(Scope(scanner))
        self._parse_generic_tail(attributes)
        type_ = attributes.pop("function_type", None) or attributes.pop("type", None)
        if not isinstance(type_, ir.TypeAttr) or not type_.type.startswith("("):
            raise scanner.error("a function needs a function_type attribute", start)
        signature = parse_function_type(Scanner(type_.type, scanner.file))
        for ignored in ("arg_attrs", "res_attrs"):
            attributes.pop(ignored, None)
        return self._function(_take_name(attributes), signature, attributes, body, start)

    def _parse_generic_head(self) -> dict[str, ir.Attribute]:
        """Read `() <{...}> (`, up to the region of a generic module or function."""
        attributes: dict[str, ir.Attribute] = {}
        self._scanner.expect("(")
        self._scanner.expect(")")
        add_properties(self._scanner, attributes)
        self._scanner.expect("(")
        return attributes

    def _parse_generic_tail(self, attributes: dict[str, ir.Attribute]) -> None:
        self._scanner.expect(")")
        add_dictionary(self._scanner, attributes)
        for punctuation in (":", "(", ")", "->", "(", ")"):
            self._scanner.expect(punctuation)

    def _function(
        self,
        name: str,
        signature: FunctionType,
        attributes: dict[str, ir.Attribute],
        body: ir.Function | None,
        start: int,
    ) -> ir.Function:
        kind: Literal["async", "native", "sync"] = "async"
        if attributes.pop("tfrt.sync", None):
            kind = "sync"
        if attributes.pop("tfrt.native", None):
            kind = "native"
        if body is None:
            if kind != "native":
                message = f"@{name} has no body; only a function marked tfrt.native needs none"
                raise self._scanner.error(message, start)
            body = ir.Function("", *signature)
        elif kind == "native":
            raise self._scanner.error(f"@{name} is marked tfrt.native, but has a body", start)
        if (body.argument_types, body.result_types) != signature:
            actual = function_type_text(body.argument_types, body.result_types)
            message = (
                f"@{name} has the type {function_type_text(*signature)}, but its body {actual}"
            )
            raise self._scanner.error(message, start)
        return dataclasses.replace(body, name=name, kind=kind, attributes=attributes)


def _take_name(attributes: dict[str, ir.Attribute]) -> str:
    attributes.pop("sym_visibility", None)
    name = attributes.pop("sym_name", None)
    return name.plain() if isinstance(name, ir.StringAttr) else ""
