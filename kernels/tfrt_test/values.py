"""Kernels that make, combine and pass on integers and strings."""

from collections.abc import Iterator
from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import Compute, Constant, Site, declare, declare_linked, ir
from asyncrt_kernels.support import check_types, value_types
from asyncrt_kernels.tfrt.scalars import WRAP, wrap_i32

STRING = "!tfrt.string"


def _declare_count3(type_: str) -> None:
    wrap = WRAP[type_]

    @declare(f"tfrt_test.count3.{type_}", f"({type_}) -> ({type_}, {type_}, {type_})")
    def count3(value: int) -> tuple[int, int, int]:
        """Give the three integers after the operand."""
        return wrap(value + 1), wrap(value + 2), wrap(value + 3)


_declare_count3("i32")
_declare_count3("i64")


@declare("tfrt_test.sum", "(i32...) -> (i32)")
def sum_(*values: int) -> int:
    """Add the operands."""
    return wrap_i32(sum(values))


@declare("tfrt_test.as_chain", "(any...) -> (!tfrt.chain)")
def as_chain(*values: Any) -> None:
    """Give a chain once all operands are ready."""


@declare_linked("tfrt_test.identity", "(!tfrt.chain, any...) -> (any...)")
@declare_linked("tfrt_test.multi_arg_result", "(any...) -> (any...)")
def identity(site: Site) -> Compute:
    """Give the operands back."""
    types = value_types(site.operand_types)
    check_types("the results", value_types(site.result_types), types)
    return Compute((lambda value: value) if len(types) == 1 else (lambda *values: values))


def _leaves(attribute: ir.Attribute) -> Iterator[tuple[str, Any]]:
    match attribute:
        case ir.ArrayAttr(items):
            for item in items:
                yield from _leaves(item)
        case ir.StringAttr():
            yield STRING, attribute.plain()
        case ir.IntAttr() | ir.FloatAttr():
            yield attribute.type, attribute.plain()
        case _:
            raise ProgramError("'value' may hold only numbers, strings and lists of them")


@declare_linked("tfrt_test.flat", "() -> (any...)", attributes={"value": "aggregate"})
def flat(site: Site) -> Constant:
    """Give each number and string inside the nested list `value`."""
    leaves = list(_leaves(site.attributes["value"]))
    check_types("the results", value_types(site.result_types), [type_ for type_, _ in leaves])
    return Constant(tuple(value for _, value in leaves))


@declare_linked(
    "tfrt_test.get_string", f"() -> ({STRING})", attributes={"value": "string"}, syntax="attr-dict"
)
def get_string(site: Site) -> Constant:
    """Give the string `value`."""
    return Constant((site.attributes["value"].plain(),))


@declare("tfrt_test.append_string", f"({STRING}, {STRING}) -> ({STRING})")
def append_string(left: str, right: str) -> str:
    """Join two strings."""
    return left + right


@declare("tfrt_test.string_equal", f"({STRING}, {STRING}) -> (i1)")
def string_equal(left: str, right: str) -> bool:
    """Say whether two strings are the same."""
    return left == right
