"""Loops whose blocks of iterations do not wait for each other."""

from collections import deque
from typing import Any

from asyncrt import AsyncValue, Chain
from asyncrt.registry import (
    Control,
    Operand,
    OpParser,
    Site,
    Suspend,
    Suspension,
    declare_linked,
    ir,
    parenthesized_operands,
)
from asyncrt_kernels.support import callees, check_types, failure, value_types
from asyncrt_kernels.tfrt.completion import completing

_SIGNATURE = "(i32, i32, i32, any...) -> (!tfrt.chain)"
_MAX_BLOCKS_IN_FLIGHT = 256


def _parse_range(parser: OpParser) -> list[Operand]:
    """Read `%start to %end fixed %block_size`, and return the first two."""
    start = parser.operand()
    parser.expect("to")
    end = parser.operand()
    parser.expect("fixed")
    parser.operand()
    parser.result_types.append(ir.CHAIN_TYPE)
    return [start, end]


def _parse_for(parser: OpParser) -> None:
    """Read the range, then `, %a : f32 { ... }`."""
    bounds = _parse_range(parser)
    arguments = parser.operands() if parser.accept(",") else []
    parser.check_types(arguments, parser.types() if parser.accept(":") else [])
    parser.region(bounds + arguments)


def _parse_call(parser: OpParser) -> None:
    """Read the range, then `@callee(%a) : f32`."""
    _parse_range(parser)
    parser.attributes["callee"] = parser.attribute()
    arguments = parenthesized_operands(parser)
    parser.check_types(arguments, parser.types() if parser.accept(":") else [])


@declare_linked("tfrt.parallel_for.i32", _SIGNATURE, syntax=_parse_for)
@declare_linked(
    "tfrt.parallel_call.i32", _SIGNATURE, attributes={"callee": "function"}, syntax=_parse_call
)
def parallel_for(site: Site) -> Suspend:
    """Call the body with the start and end of each block of a range, and wait for them all."""
    (body,) = callees(site, 1)
    count = max(len(body.argument_types) - 2, 0)
    check_types("the range", site.operand_types[:3], ["i32"] * 3)
    shared, further = site.operand_types[3:][:count], site.operand_types[3:][count:]
    check_types("the body's arguments", body.argument_types, ("i32", "i32", *shared))
    check_types("any further operands", value_types(further), ())
    added: tuple[Chain, ...] = ()
    if body.result_types:
        check_types("the body's results", body.result_types, [ir.CHAIN_TYPE])
    elif site.link is not None:
        body, added = completing(site, body), (Chain(),)
    result_count = len(site.result_types)

    def run(control: Control, start: int, end: int, block_size: int, *rest: Any) -> Suspension:
        if block_size <= 0 and start < end:
            raise failure(f"the block size must be positive, not {block_size}")
        in_flight: deque[AsyncValue[Any]] = deque()
        outcome: Any = Chain()
        while start < end or in_flight:
            if start < end and len(in_flight) < _MAX_BLOCKS_IN_FLIGHT:
                stop = min(start + block_size, end)
                in_flight += control.start(body, (start, stop, *rest[:count], *added))
                start = stop
                yield None
                continue
            block = in_flight.popleft()
            yield block
            if block.exception() is not None:
                outcome = block
        return [outcome] * result_count

    return Suspend(run)
