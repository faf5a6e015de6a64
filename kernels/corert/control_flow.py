"""Control flow on tensor handles, and functions as ops."""

from collections.abc import Callable
from typing import Any

from asyncrt import Chain
from asyncrt.registry import (
    Branch,
    Callee,
    Constant,
    Control,
    Site,
    Suspend,
    Suspension,
    declare_linked,
    ir,
)
from asyncrt.registry.syntax import OpParser, parenthesized_operands
from asyncrt_kernels.support import (
    callees,
    check_types,
    detached,
    failure,
    value_types,
    with_chains,
    without_chains,
)
from asyncrt_kernels.tfrt_tensor import HANDLE, HostTensor, densify, format_list

_COMPOSITE_OP = "!corert.op"
_COND_FUNCTIONS = {"a_true_fn": "function", "b_false_fn": "function"}
_WHILE_FUNCTIONS = {"a_cond_fn": "function", "b_body_fn": "function"}


def _two_functions(names: dict[str, str], *, predicate: bool) -> Callable[[OpParser], None]:
    """The form `%predicate @f @g (%chain, %a) : (T) -> (T)`, whose types leave the chains out."""

    def parse(parser: OpParser) -> None:
        if predicate:
            parser.operand()
        for name in names:
            parser.attributes[name] = parser.attribute()
        operands = parenthesized_operands(parser)
        parser.attributes.update(parser.attribute_dict())
        parser.expect(":")
        operand_types, result_types = parser.function_type()
        parser.check_types(operands, [ir.CHAIN_TYPE, *operand_types])
        parser.result_types += [ir.CHAIN_TYPE, *result_types]

    return parse


def _is_true(predicate: HostTensor) -> bool:
    if predicate.dtype.hasobject:
        return bool(predicate.size and densify(predicate).flat[0])
    if predicate.dtype.kind not in "biu" or predicate.size != 1:
        raise failure(
            "a predicate must be one integer or bool, not a tensor of "
            f"{predicate.dtype.name} and shape {format_list(predicate.shape)}"
        )
    return bool(densify(predicate))


@declare_linked(
    "corert.cond",
    f"({HANDLE}, !tfrt.chain, any...) -> (any...)",
    attributes=_COND_FUNCTIONS,
    syntax=_two_functions(_COND_FUNCTIONS, predicate=True),
)
def cond(site: Site) -> Branch:
    """Call the first function if a tensor is true, and else the second."""
    return Branch(callees(site, 2), lambda predicate: 0 if _is_true(predicate) else 1)


@declare_linked(
    "corert.while",
    "(!tfrt.chain, any...) -> (any...)",
    attributes=_WHILE_FUNCTIONS,
    syntax=_two_functions(_WHILE_FUNCTIONS, predicate=False),
)
def while_(site: Site) -> Suspend:
    """Call the second function on its own results while the first gives a true tensor."""
    condition, body = callees(site, 2)
    types = site.result_types
    check_types("the operands", site.operand_types[: len(types)], types)
    check_types("any further operands", value_types(site.operand_types[len(types) :]), ())
    check_types(f"the arguments of @{condition.name}", condition.argument_types, types)
    check_types(
        f"the results of @{condition.name}", condition.result_types, (ir.CHAIN_TYPE, HANDLE)
    )
    check_types(f"the arguments of @{body.name}", body.argument_types, types)
    check_types(f"the results of @{body.name}", body.result_types, types)

    def run(control: Control, *operands: Any) -> Suspension:
        state = list(operands[: len(types)])
        del operands  # The first values should not live as long as the loop.
        while True:
            chain, predicate = control.start(condition, state)
            yield chain
            yield predicate
            for outcome in (predicate, chain):
                if outcome.exception() is not None:
                    return [outcome] * len(types)
            if not _is_true(predicate.result()):
                return state
            state = control.start(body, state)
            yield None

    return Suspend(run)


@declare_linked(
    "corert.make_composite_op", f"() -> ({_COMPOSITE_OP})", attributes={"fn": "function"}
)
def make_composite_op(site: Site) -> Constant:
    """Make an op of a function that takes and gives a chain and tensor handles."""
    (function,) = callees(site, 1)
    for what, types in (("arguments", function.argument_types), ("results", function.result_types)):
        expected = [ir.CHAIN_TYPE] + [HANDLE] * (len(types) - 1)
        check_types(f"the {what} of @{function.name}", types, expected)
    return Constant((function,))


@declare_linked(
    "corert.execute_crt_op",
    f"({_COMPOSITE_OP}, {HANDLE}...) -> ({HANDLE}...)",
    attributes={"op_attrs": "aggregate", "op_func_attrs": "aggregate"},
)
def execute_crt_op(site: Site) -> Suspend:
    """Run an op that `make_composite_op` gave."""
    result_count = len(value_types(site.result_types))
    site = detached(site)

    def run(control: Control, *operands: Any) -> list[Any]:
        function: Callee
        function, *tensors = without_chains(operands)
        takes, gives = len(function.argument_types) - 1, len(function.result_types) - 1
        if (takes, gives) != (len(tensors), result_count):
            raise failure(
                f"@{function.name} takes {takes} tensors and gives {gives}, "
                f"not {len(tensors)} and {result_count}"
            )
        chain, *results = control.start(function, [Chain(), *tensors])
        return with_chains(site, results, chain)

    return Suspend(run)
