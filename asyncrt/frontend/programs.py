"""A finished trace as a `Program`: one to run, or one that a file can hold."""

import dataclasses
import reprlib
from typing import Any

from asyncrt import ir
from asyncrt.frontend.graph import Node, to_function
from asyncrt.frontend.trace import Trace
from asyncrt.registry.python_values import Unstorable, encode_plain, encode_value
from asyncrt.values.errors import ProgramError


def runnable_program(trace: Trace) -> ir.Program:
    """Constants and attributes stay the very objects that the trace saw."""
    main, *others = (to_function(scope, _by_reference) for scope in trace.functions)
    if trace.literal_check is not None:
        main = _ending_with(main, trace.literal_check)
    return ir.Program((main, *others))


def _ending_with(function: ir.Function, kernel: str) -> ir.Function:
    """Pass the last result through `kernel`, which then runs late and can fail the call."""
    types, returns = function.register_types, function.returns
    if not returns:
        return dataclasses.replace(function, ops=(*function.ops, ir.Op(kernel, (), (), {}, ())))
    op = ir.Op(kernel, returns[-1:], (len(types),), {}, ())
    return dataclasses.replace(
        function,
        ops=(*function.ops, op),
        register_types=(*types, types[returns[-1]]),
        returns=(*returns[:-1], len(types)),
    )


def _by_reference(node: Node, name: str, value: Any) -> ir.Attribute:
    if isinstance(value, ir.SymbolAttr | ir.IntAttr):
        return value
    return ir.PythonAttr(value, _describe(node, name, value))


def storable_program(trace: Trace) -> ir.Program:
    """Raises `ProgramError` for the first kernel or constant that a file cannot hold."""
    for scope in trace.functions:
        for node in scope.all_nodes():
            if node.name in trace.unsaved:
                raise _cannot_store(node, trace.unsaved[node.name])
    return ir.Program(tuple(to_function(scope, _by_value) for scope in trace.functions))


def _by_value(node: Node, name: str, value: Any) -> ir.Attribute:
    if isinstance(value, ir.SymbolAttr | ir.IntAttr):
        return value
    try:
        return encode_value(value) if node.name.startswith("py.") else encode_plain(value)
    except Unstorable as error:
        raise _cannot_store(node, f"{_describe(node, name, value)}: {error}") from None


def _describe(node: Node, name: str, value: Any) -> str:
    if node.name == "py.constant":
        return f"the constant {reprlib.repr(value)}"
    return f"{name}={reprlib.repr(value)} of {node.name!r}"


def _cannot_store(node: Node, what: str) -> ProgramError:
    return ProgramError(f"cannot store {what}", *(node.location or ()))
