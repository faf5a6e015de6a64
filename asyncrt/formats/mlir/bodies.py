"""Reads the body of a function or a region: its arguments, its ops and its return."""

import dataclasses
import re
from collections.abc import Sequence
from typing import NamedTuple

from asyncrt import ir
from asyncrt.formats.mlir.attributes import add_dictionary, add_properties
from asyncrt.formats.mlir.custom import CustomOp
from asyncrt.formats.mlir.forms import form_of
from asyncrt.formats.mlir.locations import at_location, parse_location, parse_trailing_location
from asyncrt.formats.mlir.scanner import KEYWORD, SPACE, SUFFIX_NAME, Scanner, token
from asyncrt.formats.mlir.scope import VALUE_NAME, Scope
from asyncrt.formats.mlir.types import parse_function_type, parse_type, parse_types
from asyncrt.ir.verifier import return_mismatch
from asyncrt.registry import Kernel, Operand, find_kernel, unknown_kernel

RETURNS = ("tfrt.return", "func.return", "std.return", "return")

_LABEL = token(rf"\^{SUFFIX_NAME}")
_RESULT = re.compile(
    rf"(%{SUFFIX_NAME}){SPACE}(?::{SPACE}(\d{{1,9}}+){SPACE})?([,=]){SPACE}", re.ASCII
)
_PLAIN_QUOTED_NAME = token(r'"[\w.]++"')


class _Parts(NamedTuple):
    operands: Sequence[Operand]
    result_types: Sequence[str]
    attributes: ir.Attributes = ir.NO_ATTRIBUTES
    regions: Sequence[ir.Function] = ()


class BodyParser:
    def __init__(self, scanner: Scanner) -> None:
        self._scanner = scanner
        self._checked: set[tuple[Kernel, tuple[str, ...]]] = set()

    def parse_argument(self, scope: Scope) -> None:
        """Read `%name: type`, and any attributes and location, which nothing needs."""
        scanner = self._scanner
        start = scanner.offset
        name = scanner.require(VALUE_NAME, "an argument such as %x")
        scanner.expect(":")
        scope.define_argument(name, parse_type(scanner), start)
        add_dictionary(scanner, {})
        parse_trailing_location(scanner, None)

    def parse_body(self, scope: Scope, declared: Sequence[str] | None = None) -> ir.Function:
        """Read `{ ... }` as a nameless function, which must return the `declared` types if any."""
        scanner = self._scanner
        scanner.descend()
        scanner.expect("{")
        if scanner.at("^"):
            self._parse_label(scope)
        argument_types = tuple(scope.register_types)
        ops = []
        while True:
            start = scanner.offset
            op = self._parse_op(scope)
            if op.name in RETURNS:
                break
            ops.append(op)
        result_types = tuple([scope.register_types[register] for register in op.operands])
        if op.results or op.regions:
            raise scanner.error(f"{op.name} has no results and no regions", start)
        if declared is not None and (mismatch := return_mismatch(result_types, declared)):
            raise scanner.error(mismatch, start)
        if scanner.at("^"):
            raise scanner.error("a function or region has only one block")
        if not scanner.accept("}"):
            raise scanner.expected(f"'}}' after {op.name}")
        scanner.ascend()
        return ir.Function(
            "",
            argument_types,
            result_types,
            tuple(scope.register_types),
            tuple(ops),
            op.operands,
            argument_names=tuple(scope.argument_names),
        )

    def _parse_label(self, scope: Scope) -> None:
        scanner = self._scanner
        scanner.require(_LABEL, "a block's label")
        if scanner.at("("):
            if scope.register_types:
                raise scanner.error("this block's arguments are named already")
            for _ in scanner.items("(", ")"):
                self.parse_argument(scope)
        scanner.expect(":")

    def _parse_op(self, scope: Scope) -> ir.Op:
        scanner = self._scanner
        start = scanner.offset
        names = self._parse_result_names()
        position, location = scanner.locate()
        if scanner.at('"'):
            quoted = scanner.match(_PLAIN_QUOTED_NAME)
            name = quoted[1:-1] if quoted else scanner.name("an op")
            operands, types, attributes, regions = self._parse_generic(scope)
        else:
            name_offset = scanner.offset
            name = scanner.require(KEYWORD, "an op" if names else "an op or tfrt.return")
            operands, types, attributes, regions = self._parse_custom(scope, name, name_offset)
        source = parse_location(scanner) if at_location(scanner) else location
        if regions:
            regions = [dataclasses.replace(r, location=source, position=position) for r in regions]

        first = len(scope.register_types)
        self._define_results(scope, names, types, start)
        return ir.Op(
            name,
            tuple([operand.register for operand in operands]),
            tuple(range(first, first + len(types))),
            attributes or ir.NO_ATTRIBUTES,
            tuple(regions),
            source,
            position,
        )

    def _parse_result_names(self) -> list[tuple[str, int, int]]:
        """Read `%a, %b:2 =`, if it is next, as each name with its count and offset."""
        scanner, names = self._scanner, []
        while found := _RESULT.match(scanner.text, scanner.offset):
            name, count, separator = found.groups()
            names.append((name, int(count) if count else 1, scanner.offset))
            if not names[-1][1]:
                raise scanner.error(f"{name} must name at least one result")
            scanner.offset = found.end()
            if separator == "=":
                return names
        if names or scanner.at("%"):
            scanner.require(VALUE_NAME, "a result such as %x")
            raise scanner.expected("'='")
        return names

    def _define_results(
        self, scope: Scope, names: list[tuple[str, int, int]], types: Sequence[str], start: int
    ) -> None:
        if len(names) == len(types) == 1 and names[0][1] == 1:  # as for most ops
            scope.define(names[0][0], types[0], start)
            return
        if not names:
            scope.register_types += types
            return
        named = sum([count for _, count, _ in names])
        if named != len(types):
            message = f"the number of results is {len(types)}, but of their names {named}"
            raise self._scanner.error(message, start)
        remaining = iter(types)
        for name, count, offset in names:
            scope.define(name, next(remaining), offset)
            for number in range(1, count):
                scope.define(f"{name}#{number}", next(remaining), offset)

    def _parse_generic(self, scope: Scope) -> _Parts:
        scanner = self._scanner
        scanner.expect("(")
        operands = scope.operands()
        scanner.expect(")")
        attributes: dict[str, ir.Attribute] = {}
        regions = []
        if not scanner.accept(":"):
            add_properties(scanner, attributes)
            if scanner.accept("("):
                regions.append(self.parse_body(Scope(scanner, scope)))
                while scanner.accept(","):
                    regions.append(self.parse_body(Scope(scanner, scope)))
                scanner.expect(")")
            add_dictionary(scanner, attributes)
            scanner.expect(":")
        start = scanner.offset
        operand_types, result_types = parse_function_type(scanner)
        scope.check_types(operands, operand_types, start)
        return _Parts(operands, result_types, attributes, regions)

    def _parse_custom(self, scope: Scope, name: str, start: int) -> _Parts:
        scanner = self._scanner
        if name in RETURNS:
            return self._parse_return(scope)
        kernel = find_kernel(name)
        if kernel is None:
            raise scanner.error(unknown_kernel(name), start)
        op = CustomOp(scope, self.parse_body)
        if form := form_of(kernel):
            op.follow(form, kernel)
        elif callable(kernel.syntax):
            kernel.syntax(op)
        else:
            generic = f'"{name}"(%a, ...) : (types) -> (types)'
            raise scanner.error(f"{name} has no custom form: write it as {generic}", start)

        operand_types = tuple([operand.type for operand in op.all_operands])
        use = (kernel, operand_types)
        if use not in self._checked:
            if not kernel.signature.operands.accepts(operand_types):
                given = f"({', '.join(operand_types)})"
                raise scanner.error(f"{name} takes {kernel.signature.operands}, not {given}", start)
            self._checked.add(use)
        return _Parts(op.all_operands, op.result_types, op.attributes, op.regions)

    def _parse_return(self, scope: Scope) -> _Parts:
        operands = scope.operands()
        if operands:
            self._scanner.expect(":")
            start = self._scanner.offset
            scope.check_types(operands, parse_types(self._scanner), start)
        return _Parts(operands, ())
