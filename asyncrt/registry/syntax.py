"""How a kernel declares its custom form in MLIR text: as a format or as a function.

A format is a string in a subset of MLIR's `assemblyFormat` notation. It drives the parser and the
printer, and an op that does not fit it prints in generic form. Its elements are:

    `(`  `to`         punctuation or a keyword, in backticks
    $name             the attribute `name`, if the kernel's `attributes` has it; a scalar is
                      written without its type. Any other name is the signature's next operand,
                      or a list of them where the signature has `...`
    operands          every operand, with commas between
    attr-dict         the other attributes, in braces, if there are any
    type($name)       the types of those operands; `type(operands)` for all of them
    type(results)     the result types; without it they are the signature's
    functional-type(operands, results)
    (`,` $name^)?     written only if the operand list `name` is not empty

For example, `tfrt.constant.i32 7` is "$value attr-dict".

A function reads whatever follows the op's name from an `OpParser`. Such ops print in generic form,
as do kernels that declare no syntax. Those are also read as `PLAIN`, given fixed result types.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple, Protocol, TypeAlias

from asyncrt.ir import ArrayAttr, Attribute, StringAttr
from asyncrt.values.errors import ProgramError

PLAIN = "operands attr-dict"


class Operand(NamedTuple):
    name: str  # as written, with its "%"
    register: int
    type: str


class OpParser(Protocol):
    """Reads one op. Its operands and regions are the ones read, in the order read.

    The parser checks the operand types against the kernel's signature afterwards.
    """

    attributes: dict[str, Attribute]  # the op's: fill it
    result_types: list[str]  # the op's: fill it

    def accept(self, token: str) -> bool:
        """Read the punctuation or keyword `token` if it is next, and say whether it was."""

    def expect(self, token: str) -> None:
        """Read the punctuation or keyword `token`."""

    def keyword(self) -> str:
        """Read any bare identifier."""

    def operand(self) -> Operand:
        """Read `%a`."""

    def operands(self) -> list[Operand]:
        """Read `%a, %b`, or nothing."""

    def type(self) -> str:
        """Read a type."""

    def types(self) -> list[str]:
        """Read `i32, f32`: one type or more."""

    def function_type(self) -> tuple[list[str], list[str]]:
        """Read `(i32, f32) -> i32`."""

    def check_types(self, operands: Sequence[Operand], types: Sequence[str]) -> None:
        """Refuse `operands` unless they have exactly these types."""

    def attribute(self, type: str | None = None) -> Attribute:
        """Read an attribute. With `type`, a number has that type and is written without it."""

    def attribute_dict(self) -> dict[str, Attribute]:
        """Read `{a = 1, b}` if it is next, and return its entries in the order written."""

    def result_count(self) -> int:
        """Read `: 2` if it is next, and return that number, or else 0."""

    def region(self, arguments: Sequence[Operand]) -> None:
        """Read `{ ... }`, whose arguments take the names and types of these operands."""

    def empty_region(self, arguments: Sequence[Operand]) -> None:
        """Add a region that is not written, and that returns nothing."""

    def error(self, message: str) -> ProgramError:
        """Build an error that points at the next token."""


Syntax: TypeAlias = str | Callable[[OpParser], None]


def parenthesized_operands(parser: OpParser) -> list[Operand]:
    """Read `(%a, %b)`."""
    parser.expect("(")
    operands = parser.operands()
    parser.expect(")")
    return operands


def attribute_pairs(parser: OpParser) -> ArrayAttr:
    """Read an optional `{a = 1}` as `[["a", 1]]`, the form of an `executeop`'s `op_attrs`."""
    entries = parser.attribute_dict().items()
    return ArrayAttr(tuple(ArrayAttr((StringAttr.of(name), value)) for name, value in entries))
