"""The graph that a trace grows, and its conversion to IR.

IR is immutable and numbers a function's arguments first. A trace needs neither: it finds a region's
arguments as the region uses outer values, and `recover` rewires a chain after the fact.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from asyncrt import ir

PACKAGE_FOLDER = os.path.dirname(os.path.dirname(__file__)) + os.sep


def user_location() -> ir.FileLocation | None:
    """Return the line being run by the innermost code that is not asyncrt's."""
    frame: Any = sys._getframe(1)
    while frame is not None and frame.f_code.co_filename.startswith(PACKAGE_FOLDER):
        frame = frame.f_back
    return frame and ir.FileLocation(frame.f_code.co_filename, frame.f_lineno, 1)


@dataclass(slots=True, eq=False)
class Value:
    scope: Scope
    type: str
    node: Node | None = None  # None for an argument


@dataclass(slots=True, eq=False)
class Node:
    name: str
    operands: list[Value]
    attributes: dict[str, Any]  # Python values, or IR attributes
    regions: list[Scope]
    location: ir.FileLocation | None
    results: list[Value] = field(default_factory=list)
    is_effect: bool = False  # its first operand and its first result are the scope's chain
    selector: Value | None = None  # an operand that goes first, even before the chain
    stands_for: Node | None = None  # the effect that `recover` on this node's result repairs
    repairs: list[Node] = field(default_factory=list)  # they follow it on the chain
    repaired_for: set[object] = field(default_factory=set)  # the `on` of recovers that cover it


class Scope:
    """A function or a region. Its chain becomes an argument and a result only if it is used."""

    def __init__(self, parent: Scope | None = None, name: str = "") -> None:
        self.parent = parent
        self.name = name
        self.nodes: list[Node] = []
        self.effects: list[Node] = []  # in the order of the chain, less their repairs
        self.arguments: list[Value] = []
        self.argument_names: list[str] = []
        self.captures: dict[Value, Value] = {}  # from the parent's value to this scope's
        self.returns: list[Value] = []
        self.first_chain = self.chain = Value(self, ir.CHAIN_TYPE)
        self.takes_chain = False

    def argument(self, name: str = "") -> Value:
        self.arguments.append(Value(self, ir.OBJECT_TYPE))
        self.argument_names.append(name)
        return self.arguments[-1]

    def see(self, value: Value) -> Value | None:
        """Return `value` as this scope knows it, or None if it belongs to no enclosing scope."""
        if value.scope is self:
            return value
        outer = None if self.parent is None else self.parent.see(value)
        if outer is None:
            return None
        return self.captures.setdefault(outer, Value(self, outer.type))

    def all_nodes(self) -> Iterator[Node]:
        """Yield the nodes, each followed by those of its regions."""
        for node in self.nodes:
            yield node
            for region in node.regions:
                yield from region.all_nodes()

    def add(self, node: Node, result_types: list[str]) -> list[Value]:
        """Append `node`, on the chain if it is an effect. Return its other results."""
        results = [Value(self, type_, node) for type_ in result_types]
        node.results = results
        if node.is_effect:
            self.takes_chain = True
            self.effects.append(node)
            node.operands = [self.chain, *node.operands]
            self.chain = Value(self, ir.CHAIN_TYPE, node)
            node.results = [self.chain, *results]
        self.nodes.append(node)
        return results


Encoder = Callable[[Node, str, Any], ir.Attribute]


def _in_order(nodes: list[Node]) -> Iterator[Node]:
    """Yield the nodes as they were added, but each after those that `recover` has put before it."""
    makers = {value: node for node in nodes for value in node.results}
    done: set[Node] = set()
    stack = nodes[::-1]
    while stack:
        node = stack[-1]
        needed = [makers[value] for value in node.operands if value in makers]
        if node.selector in makers:
            needed.append(makers[node.selector])
        if waiting := [maker for maker in reversed(needed) if maker not in done]:
            stack += waiting
        elif stack.pop() not in done:
            done.add(node)
            yield node


def to_function(scope: Scope, encode: Encoder) -> ir.Function:
    chain = [scope.first_chain] if scope.takes_chain else []
    arguments = [*chain, *scope.arguments, *scope.captures.values()]
    returns = [scope.chain, *scope.returns] if chain else scope.returns
    registers = {value: register for register, value in enumerate(arguments)}
    ops = []
    for node in _in_order(scope.nodes):
        for value in node.results:
            registers[value] = len(registers)
        op = ir.Op(
            node.name,
            tuple(registers[value] for value in filter(None, [node.selector, *node.operands])),
            tuple(registers[value] for value in node.results),
            {name: encode(node, name, value) for name, value in node.attributes.items()},
            tuple(to_function(region, encode) for region in node.regions),
            node.location,
        )
        ops.append(op)
    names = ["_chain"] * len(chain) + scope.argument_names
    return ir.Function(
        scope.name,
        tuple(value.type for value in arguments),
        tuple(value.type for value in returns),
        tuple(value.type for value in registers),
        tuple(ops),
        tuple(registers[value] for value in returns),
        argument_names=tuple(names) if all(names) and len(names) == len(arguments) else (),
    )
