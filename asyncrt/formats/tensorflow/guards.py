"""Version 1's conditionals, where a Switch kills one side of the graph, as If and Case nodes.

A node's *guard* is the Switch outputs that it depends on with no Merge in between: it runs when all
of them are taken. Nodes are placed in order, each in the branch that its guard leads to. Neighbours
share an If, so a `tf.cond` normally becomes one. If other nodes come between, a second If on the
same predicate carries on, and the first hands it what it needs as extra results.
"""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from asyncrt.formats.tensorflow.graph import Constant, Graph, Node, Value, check_nesting
from asyncrt.ir import ArrayAttr, TypeAttr
from asyncrt.values.dtypes import BY_NAME

_STRINGS = ArrayAttr((TypeAttr(BY_NAME["string"].mlir),))


class Choice(NamedTuple):
    op: str  # IF or CASE
    selector: Value
    branches: int


Guard: TypeAlias = tuple[
    tuple[Choice, int], ...
]  # the branch taken at each choice, outermost first


def join(guards: Iterable[Guard]) -> Guard:
    """Return the guard of a node whose inputs have `guards`."""
    joined: Guard = ()
    for guard in guards:
        if guard[: len(joined)] == joined:
            joined = guard
        else:
            joined += tuple(taken for taken in guard if taken not in joined)
    return joined


class Placer:
    """Adds nodes to a graph, or to the branches inside it that their guards call for."""

    def __init__(self, root: Graph) -> None:
        self._root = root
        self._choices: dict[Node, Choice] = {}
        self._homes: dict[Node, Graph] = {}
        self._owners: dict[Graph, Node] = {}
        self._exports: dict[Value, Value] = {}
        self._unused = Value(Constant.of(np.False_))  # what a branch gives for another's value

    def add(self, node: Node, guard: Guard) -> None:
        self._append(node, self._enter(guard))

    def merge(self, choice: Choice, values: Sequence[Value], guard: Guard) -> Value:
        """Return the one of `values` whose branch is taken."""
        node = self._open(choice, self._enter(guard))
        results = [self.visible(v, body) for v, body in zip(values, node.bodies, strict=True)]
        return _add_output(node, results)

    def require(self, guard: Guard, name: str) -> None:
        """Fail, as TensorFlow does, when the result `name` is dead: `guard` does not hold."""
        message = np.array(f"{name} is in a branch that was not taken".encode(), object)
        for depth, (choice, taken) in enumerate(guard):
            for other in set(range(choice.branches)) - {taken}:
                inputs = [self._unused, Value(Constant.of(message))]
                check = Node("Assert", inputs, {"T": _STRINGS}, 0, name, "effect")
                self.add(check, (*guard[:depth], (choice, other)))

    def visible(self, value: Value, graph: Graph) -> Value:
        """Return what stands for `value` in `graph`, passing it out of its branches if need be."""
        around: dict[Node, Graph] = {}
        while graph in self._owners:
            around[self._owners[graph]] = graph
            graph = self._homes[self._owners[graph]]
        while True:
            home = self._homes.get(value.node, self._root)
            if value.node in around:
                value = around[value.node].results[value.output]
            elif home is self._root or around.get(self._owners[home]) is home:
                return value
            else:
                value = self._export(value, home)

    def _export(self, value: Value, home: Graph) -> Value:
        if value not in self._exports:
            owner = self._owners[home]
            results = [value if body is home else self._unused for body in owner.bodies]
            self._exports[value] = _add_output(owner, results)
        return self._exports[value]

    def _append(self, node: Node, graph: Graph) -> None:
        node.inputs = [self.visible(value, graph) for value in node.inputs]
        graph.nodes.append(node)
        self._homes[node] = graph

    def _enter(self, guard: Guard) -> Graph:
        graph = self._root
        if guard:
            check_nesting(len(guard))
        for choice, taken in guard:
            graph = self._open(choice, graph).bodies[taken]
        return graph

    def _open(self, choice: Choice, graph: Graph) -> Node:
        if graph.nodes and self._choices.get(graph.nodes[-1]) == choice:
            return graph.nodes[-1]
        bodies = tuple(Graph() for _ in range(choice.branches))
        name = choice.selector.node.name
        node = Node(choice.op, [choice.selector], arity=0, name=name, bodies=bodies)
        self._append(node, graph)
        self._choices[node] = choice
        self._owners.update(dict.fromkeys(bodies, node))
        return node


def _add_output(node: Node, results: Sequence[Value]) -> Value:
    for body, result in zip(node.bodies, results, strict=True):
        body.results.append(result)
    node.arity += 1
    return Value(node, node.arity - 1)
