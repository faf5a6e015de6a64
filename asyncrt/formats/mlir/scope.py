"""The values of one function or region while it is being read."""

import re
from collections.abc import Sequence

from asyncrt.formats.mlir.scanner import SPACE, SUFFIX_NAME, Scanner, token
from asyncrt.registry import Operand

VALUE_NAME = token(f"%{SUFFIX_NAME}")
_USE = rf"(%{SUFFIX_NAME}(?:#\d++)?){SPACE}"
_ONE_USE = re.compile(_USE, re.ASCII)
_LISTED_USE = re.compile(rf"{_USE}(,{SPACE}(?=%))?", re.ASCII)


class Scope:
    def __init__(self, scanner: Scanner, outer: "Scope | None" = None) -> None:
        self.scanner = scanner
        self.outer = outer
        self.values: dict[str, Operand] = {}
        self.register_types: list[str] = []
        self.argument_names: list[str] = []

    def define(self, name: str, type_: str, offset: int) -> None:
        """Give `name` the next register."""
        if name in self.values:
            raise self.scanner.error(f"{name} is defined twice", offset)
        self.values[name] = Operand(name, len(self.register_types), type_)
        self.register_types.append(type_)

    def define_argument(self, name: str, type_: str, offset: int) -> None:
        self.define(name, type_, offset)
        self.argument_names.append(name[1:])

    def shadow(self, operands: Sequence[Operand]) -> None:
        """Take arguments under the names of the enclosing op's operands, which may repeat."""
        for register, (name, _, type_) in enumerate(operands):
            self.values.setdefault(name, Operand(name, register, type_))
            self.register_types.append(type_)
            self.argument_names.append(name[1:])

    def operand(self) -> Operand:
        found = _ONE_USE.match(self.scanner.text, self.scanner.offset)
        if found is None:
            raise self.scanner.expected("a value such as %x")
        operand = self.values.get(found[1]) or self._find(found[1])
        self.scanner.offset = found.end()
        return operand

    def operands(self) -> list[Operand]:
        """Read any number of values, with commas between."""
        scanner, operands = self.scanner, []
        while found := _LISTED_USE.match(scanner.text, scanner.offset):
            name, comma = found.groups()
            operands.append(self.values.get(name) or self._find(name))
            scanner.offset = found.end()
            if comma is None:
                break
        return operands

    def _find(self, name: str) -> Operand:
        """Look up another spelling of a name, or explain why there is no such value."""
        base, _, number = name.partition("#")
        number = number.lstrip("0")
        if operand := self.values.get(f"{base}#{number}" if number else base):
            return operand
        if base in self.values:
            raise self.scanner.error(f"{base} has no result number {number}")
        scope = self.outer
        while scope is not None and base not in scope.values:
            scope = scope.outer
        if scope is not None:
            raise self.scanner.error(
                f"{name} is defined outside this region: pass it as an operand"
            )
        raise self.scanner.error(
            f"{name} is undefined here: a value is defined before its uses, so ops form no cycle"
        )

    def check_types(self, operands: Sequence[Operand], types: Sequence[str], offset: int) -> None:
        """Refuse the `types` written at `offset` unless they are those of `operands`."""
        if len(operands) != len(types):
            message = f"the number of operands is {len(operands)}, but of their types {len(types)}"
            raise self.scanner.error(message, offset)
        for (name, _, actual), written in zip(operands, types, strict=True):
            if actual != written:
                raise self.scanner.error(f"{name} has the type {actual}, not {written}", offset)
