"""A finished trace as a `Program`: one to run, or one that a file can hold."""

import reprlib
from collections.abc import Iterator
from typing import Any

from asyncrt import ir
from asyncrt.frontend.graph import Node, Scope, to_function
from asyncrt.frontend.trace import Trace
from asyncrt.registry.python_values import Unstorable, encode_plain, encode_value
from asyncrt.values.errors import ProgramError


def runnable_program(trace: Trace) -> ir.Program:
    """Constants and attributes stay the very objects that the trace saw."""
    return ir.Program(tuple(to_function(scope, _by_reference) for scope in trace.functions))


def _by_reference(node: Node, name: str, value: Any) -> ir.Attribute:
    if isinstance(value, ir.SymbolAttr | ir.IntAttr):
        return value
    return ir.PythonAttr(value, _describe(node, name, value))


def storable_program(trace: Trace) -> ir.Program:
    """Raises `ProgramError` for the first kernel or constant that a file cannot hold."""
    for scope in trace.functions:
        for node in _nodes(scope):
            if node.name in trace.unsaved:
                raise _cannot_store(node, trace.unsaved[node.name])
    return ir.Program(tuple(to_function(scope, _by_value) for scope in trace.functions))


def _nodes(scope: Scope) -> Iterator[Node]:
    for node in scope.nodes:
        yield node
        for region in node.regions:
            yield from _nodes(region)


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
