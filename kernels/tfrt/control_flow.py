"""Calls, branches and loops."""

import operator
from typing import Any

from asyncrt import AsyncValue
from asyncrt.registry import (
    Branch,
    Callee,
    Control,
    Loop,
    Operand,
    OpParser,
    Site,
    Suspend,
    declare_linked,
    ir,
)
from asyncrt_kernels.support import callees, check_types, value_types
from asyncrt_kernels.tfrt.completion import as_called

_CALL_TYPES = "`:` `(` type($arguments) `)` `->` `(` type(results) `)`"


def _branches(site: Site, count: int) -> tuple[Callee, ...]:
    return tuple(as_called(site, callee) for callee in callees(site, count))


@declare_linked(
    "tfrt.call",
    "(any...) -> (any...)",
    attributes={"callee": "function"},
    syntax="$callee `(` operands `)` attr-dict `:` functional-type(operands, results)",
)
def call(site: Site) -> Branch:
    """Call a function, once all operands are ready."""
    return Branch(_branches(site, 1))


def _parse_head(parser: OpParser) -> list[Operand]:
    """Read `%first, %a, %b attributes {...}`, and return the operands after the first."""
    parser.operand()
    arguments = parser.operands() if parser.accept(",") else []
    if parser.accept("attributes"):
        parser.attributes.update(parser.attribute_dict())
    return arguments


def _parse_if(parser: OpParser) -> None:
    """Read `%condition, %a : (i32) -> (i32) { ... } else { ... }`."""
    arguments = _parse_head(parser)
    parser.expect(":")
    argument_types, parser.result_types = parser.function_type()
    parser.check_types(arguments, argument_types)
    parser.region(arguments)
    if parser.accept("else"):
        parser.region(arguments)
    elif parser.result_types:
        raise parser.error("a tfrt.if that has results needs an 'else'")
    else:
        parser.empty_region(arguments)


@declare_linked("tfrt.if", "(i1, any...) -> (any...)", syntax=_parse_if)
def if_(site: Site) -> Branch:
    """Run the first region if the condition is true, and else the second."""
    return Branch(_branches(site, 2), operator.not_)


@declare_linked(
    "tfrt.cond",
    "(i1, any...) -> (any...)",
    attributes={"a_true_fn": "function", "b_false_fn": "function"},
    syntax=f"$condition $a_true_fn $b_false_fn `(` $arguments `)` attr-dict {_CALL_TYPES}",
)
def cond(site: Site) -> Branch:
    """Call the first function if the condition is true, and else the second."""
    return Branch(_branches(site, 2), operator.not_)


@declare_linked(
    "tfrt.case",
    "(i32, any...) -> (any...)",
    attributes={"branches": "functions"},
    syntax=f"$index $branches `(` $arguments `)` attr-dict {_CALL_TYPES}",
)
def case(site: Site) -> Branch:
    """Call the function at an index, or the last one if the index is out of range."""
    last = len(site.functions) - 1
    return Branch(_branches(site, last + 1), lambda index: index if 0 <= index < last else last)


@declare_linked(
    "tfrt.while",
    "(i1, any...) -> (any...)",
    attributes={"body_fn": "function", "parallel_iterations": "i64"},
    syntax="$condition $body_fn `(` $arguments `)` attr-dict"
    f" `parallel_iterations` `(` $parallel_iterations `)` {_CALL_TYPES}",
)
def while_(site: Site) -> Loop:
    """Call a function on its own results for as long as the last of them is true."""
    body = as_called(site, callees(site, 1)[0], condition_last=True)
    # A loop over Python's values comes from `while_loop`, and fails as Python's `while` would.
    is_python = set(value_types(site.result_types)) == {ir.OBJECT_TYPE}
    return Loop(body, counted=False, raises=is_python)


def _parse_repeat(parser: OpParser) -> None:
    """Read `%count, %a, %b : i32, f32 { ... }`."""
    arguments = _parse_head(parser)
    parser.result_types = parser.types() if parser.accept(":") else []
    parser.check_types(arguments, parser.result_types)
    parser.region(arguments)


@declare_linked("tfrt.repeat.i32", "(i32, any...) -> (any...)", syntax=_parse_repeat)
def repeat(site: Site) -> Loop:
    """Run the region that many times, each on the results of the one before."""
    return Loop(as_called(site, callees(site, 1)[0]), counted=True)


@declare_linked(
    "tfrt.once",
    "(any...) -> (any...)",
    attributes={"function": "function"},
    syntax=f"$function `(` $arguments `)` attr-dict {_CALL_TYPES}",
)
def once(site: Site) -> Suspend:
    """Call a function the first time only, and give those results, or errors, ever after."""
    (function,) = callees(site, 1)
    count = len(function.argument_types)
    check_types("the operands", site.operand_types[:count], function.argument_types)
    check_types("any further operands", value_types(site.operand_types[count:]), ())
    check_types("the results", site.result_types, function.result_types)
    resources, key = site.resources, (once, function.name)

    def run(control: Control, *operands: Any) -> list[AsyncValue[Any]]:
        results: list[AsyncValue[Any]] | None = resources.get(key)
        if results is None:
            mine: list[AsyncValue[Any]] = [AsyncValue() for _ in function.result_types]
            # Of loops in several threads, one wins. Its call is a request of its own, so that
            # cancelling the first caller does not fail all the later ones.
            results = resources.setdefault(key, mine)
            if results is mine:
                outcomes = control.detach(function, operands[:count])
                for result, outcome in zip(mine, outcomes, strict=True):
                    result.set_from(outcome)
        return list(results)

    return Suspend(run)
