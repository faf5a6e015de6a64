"""Reads an op in its custom form: the `OpParser` that a kernel's syntax drives."""

from collections.abc import Callable, Sequence

from asyncrt import ir
from asyncrt.formats.mlir.attributes import add_dictionary, add_properties, parse_attribute
from asyncrt.formats.mlir.forms import ALL, Form
from asyncrt.formats.mlir.scanner import KEYWORD, token
from asyncrt.formats.mlir.scope import Scope
from asyncrt.formats.mlir.types import parse_function_type, parse_type, parse_types
from asyncrt.registry import Kernel, Operand
from asyncrt.values.errors import ProgramError

_COUNT = token(r"\d{1,9}+(?!\d)")
# Without this, an op that has no operands would take the next op's results for them.
_RESULT = r"%[\w$.-]++(?::\d++)?\s*+"
_NEXT_OP = token(rf"{_RESULT}(?:,\s*+{_RESULT})*=")


class CustomOp:
    """The parts of one op, as far as they have been read."""

    def __init__(self, scope: Scope, read_region: Callable[[Scope], ir.Function]) -> None:
        self.attributes: dict[str, ir.Attribute] = {}
        self.result_types: list[str] = []
        self.all_operands: list[Operand] = []
        self.regions: list[ir.Function] = []
        self._scope = scope
        self._scanner = scope.scanner
        self._read_region = read_region
        self._types_offset = scope.scanner.offset

    def accept(self, token: str) -> bool:
        return self._scanner.accept(token)

    def expect(self, token: str) -> None:
        self._scanner.expect(token)

    def keyword(self) -> str:
        return self._scanner.require(KEYWORD, "a name")

    def operand(self) -> Operand:
        self.all_operands.append(self._scope.operand())
        return self.all_operands[-1]

    def operands(self) -> list[Operand]:
        if _NEXT_OP.match(self._scanner.text, self._scanner.offset):
            return []
        operands = self._scope.operands()
        self.all_operands += operands
        return operands

    def type(self) -> str:
        self._types_offset = self._scanner.offset
        return parse_type(self._scanner)

    def types(self) -> list[str]:
        self._types_offset = self._scanner.offset
        return parse_types(self._scanner)

    def function_type(self) -> tuple[list[str], list[str]]:
        self._types_offset = self._scanner.offset
        arguments, results = parse_function_type(self._scanner)
        return list(arguments), list(results)

    def check_types(self, operands: Sequence[Operand], types: Sequence[str]) -> None:
        self._scope.check_types(operands, types, self._types_offset)

    def attribute(self, type: str | None = None) -> ir.Attribute:
        return parse_attribute(self._scanner, type or "any")

    def attribute_dict(self) -> dict[str, ir.Attribute]:
        attributes: dict[str, ir.Attribute] = {}
        add_properties(self._scanner, attributes)
        add_dictionary(self._scanner, attributes)
        return attributes

    def result_count(self) -> int:
        if not self.accept(":"):
            return 0
        start = self._scanner.offset
        count = int(self._scanner.require(_COUNT, "the number of results"))
        self._scanner.expand(count * len(ir.TENSOR_TYPE), "result counts", start)
        return count

    def region(self, arguments: Sequence[Operand]) -> None:
        scope = Scope(self._scanner, self._scope)
        scope.shadow(arguments)
        self.regions.append(self._read_region(scope))

    def empty_region(self, arguments: Sequence[Operand]) -> None:
        types = tuple(argument.type for argument in arguments)
        self.regions.append(ir.Function("", types, (), types))

    def error(self, message: str) -> ProgramError:
        return self._scanner.error(message)

    def follow(self, form: Form, kernel: Kernel) -> None:
        """Read the op as its format says."""
        scanner = self._scanner
        groups = {ALL: self.all_operands}
        for kind, name in form.elements:
            if kind == "operands":
                groups[name] = self.operands()
            elif kind == "dictionary":
                add_properties(scanner, self.attributes)
                add_dictionary(scanner, self.attributes)
            elif kind == "literal":
                scanner.expect(name)
            elif kind == "attribute":
                self.attributes[name] = parse_attribute(scanner, kernel.attributes[name])
            elif kind == "operand":
                groups[name] = [self.operand()]
            elif kind == "more operands":
                groups[name] = self.operands() if scanner.accept(",") else []
            elif kind == "operand types":
                self.check_types(groups[name], self.types() if groups[name] else ())
            elif kind == "result types":
                self.result_types = [] if scanner.at(")") else self.types()
            else:
                operand_types, self.result_types = self.function_type()
                self.check_types(self.all_operands, operand_types)
        if form.result_types is not None:
            self.result_types = list(form.result_types)
