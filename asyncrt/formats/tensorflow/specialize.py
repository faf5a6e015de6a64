"""Copies a graph for one use of it: calls inlined, identities gone, and known values in place.

Bodies are copied with the very values that they are given, so a weight stays a constant inside a
loop or a branch. Only what a loop really changes is left as its parameters.
"""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from asyncrt.formats.tensorflow import legacy
from asyncrt.formats.tensorflow.builder import Builder, Folder
from asyncrt.formats.tensorflow.embeddings import bypass_unique
from asyncrt.formats.tensorflow.graph import (
    BATCH,
    CALL,
    CASE,
    IDENTITIES,
    IF,
    LOOP,
    WHILE,
    Constant,
    Free,
    Graph,
    Node,
    Value,
    joint_state,
    origin,
)
from asyncrt.formats.tensorflow.op_catalog import OpCatalog
from asyncrt.formats.tensorflow.state import VARIABLE, ModelState
from asyncrt.formats.tensorflow.weights import split_batch_norm
from asyncrt.ir import ArrayAttr, IntAttr
from asyncrt.registry.tf_ops import find_op

_NO_OPS = ("NoOp", "DisableCopyOnRead")


class Specializer:
    def __init__(self, state: ModelState, folder: Folder, catalog: OpCatalog) -> None:
        self._state = state
        self._folder = folder
        self._catalog = catalog
        # No function calls itself, so each source node has one current copy at a time.
        self._copies: dict[Node, Sequence[Value]] = {}
        self._set_up: Builder | None = None
        self._stream_numbers = itertools.count(1)

    def signature(self, source: Graph) -> Graph:
        graph = Graph(source.parameters.arity)
        graph.results = self._inline(source, graph.parameters.outputs, self._builder(graph))
        return graph

    def set_up(self, steps: Sequence[Graph], arguments: Sequence[Value]) -> Graph:
        """Return the one graph that runs `steps` in turn, less what `ModelState` takes over."""
        builder = self._set_up = self._builder(Graph())
        for step in steps:
            self._inline(step, arguments, builder)
        return builder.graph

    def _builder(self, graph: Graph) -> Builder:
        return Builder(graph, self._folder)

    def _inline(self, source: Graph, arguments: Sequence[Value], builder: Builder) -> list[Value]:
        self._copies[source.parameters] = arguments
        for node in source.nodes:
            self._copies[node] = self._copy(node, list(map(self._copy_of, node.inputs)), builder)
        return self._dereference(list(map(self._copy_of, source.results)), builder)

    def _copy_of(self, value: Value) -> Value:
        return value if isinstance(value.node, Free) else self._copies[value.node][value.output]

    def _copy(self, source: Node, inputs: list[Value], builder: Builder) -> Sequence[Value]:
        if source.op in _NO_OPS:
            return ()
        if source.op in IDENTITIES:
            # A variable's own `read` shares its buffer, and so sees later changes.
            shares = inputs and source.inputs[0].node.op in legacy.VARIABLES
            keeps = shares or source.op == "RefIdentity"
            return inputs if keeps else self._dereference(inputs, builder)
        node = legacy.upgrade(replace(source, inputs=inputs))
        if node.op in legacy.VARIABLES and "dtype" in node.attributes:
            handle = self._state.handle(replace(node, op=VARIABLE))
            return legacy.Reference(handle, node.attributes["dtype"]).outputs
        if found := legacy.resource_twin(node, self._catalog):
            twin, count = found
            handles = legacy.handles_of(node, inputs[:count])
            twin.inputs = [*handles, *self._dereference(inputs[count:], builder)]
            return self._add(twin, builder) or inputs[:1] * source.arity
        if node.op == WHILE:
            return self._loop(node, builder)
        node.inputs = self._dereference(node.inputs, builder)
        if node.op == CALL:
            return self._inline(node.bodies[0], node.inputs, builder)
        if node.op in (IF, CASE):
            return self._branch(node, builder)
        if node.op == BATCH:
            return self._batch(node, builder)
        return self._add(node, builder)

    def _add(self, node: Node, builder: Builder) -> list[Value]:
        outputs = self._state.resolve(node, builder, setting_up=builder is self._set_up)
        if outputs is None:
            bypass_unique(node)
            outputs = builder.add(node)
            if normalized := split_batch_norm(node, builder):
                outputs = [normalized, *outputs[1:]]
        return outputs

    def _dereference(self, values: Sequence[Value], builder: Builder) -> list[Value]:
        return [
            self._add(value.node.read(), builder)[0]
            if isinstance(value.node, legacy.Reference)
            else value
            for value in values
        ]

    def _branch(self, node: Node, builder: Builder) -> list[Value]:
        selector, *arguments = node.inputs
        if not node.bodies:
            raise node.error("it has no branches")
        if (taken := _known_branch(node)) is not None:
            return self._inline(node.bodies[taken], arguments, builder)
        bodies = tuple(Graph() for _ in node.bodies)
        for body, source in zip(bodies, node.bodies, strict=True):
            body.results = self._inline(source, arguments, self._builder(body))
        made = Node(node.op, [selector], {}, node.arity, node.name, joint_state(bodies), bodies)
        outputs = builder.add(made)
        for index, results in enumerate(zip(*(body.results for body in bodies), strict=True)):
            if len(set(results)) == 1:  # Then it comes from outside.
                outputs[index] = results[0]
        return outputs

    def _loop(self, node: Node, builder: Builder) -> list[Value]:
        condition, step = node.bodies
        values = list(node.inputs)
        changing = [
            index
            for index, result in enumerate(step.results)
            if origin(result) != Value(step.parameters, index)
        ]

        def with_changing(new: Sequence[Value]) -> list[Value]:
            replaced = dict(zip(changing, new, strict=True))
            return [replaced.get(index, value) for index, value in enumerate(values)]

        initial = self._dereference([values[index] for index in changing], builder)
        before = len(builder.graph.nodes)
        first = self._inline(condition, with_changing(initial), builder)
        body = Graph(len(changing))
        inner = self._builder(body)
        stepped = self._inline(step, with_changing(body.parameters.outputs), inner)
        following = [stepped[index] for index in changing]
        after = len(body.nodes)
        body.results = self._inline(condition, with_changing(following), inner) + following
        self._share_generators(builder.graph.nodes[before:], body.nodes[after:])
        state = joint_state([body])
        made = Node(LOOP, first + initial, {}, len(changing), node.name, state, (body,))
        return with_changing(builder.add(made))

    def _share_generators(self, *copies: Sequence[Node]) -> None:
        """Make the two copies of a seeded op in a loop's condition continue each other's draws."""
        streams: dict[str, IntAttr] = {}
        for nodes in copies:
            inner = (graph.nodes for node in nodes for body in node.bodies for graph in body.walk())
            for node in itertools.chain(nodes, *inner):
                if node.is_seeded and (op := find_op(node.op)) and "stream" in op.parameters:
                    stream = streams.setdefault(node.name, IntAttr(next(self._stream_numbers)))
                    node.attributes = node.attributes | {"stream": stream}

    def _batch(self, node: Node, builder: Builder) -> list[Value]:
        """The body gets its own copy of each captured weight, and only the rest are passed."""
        batched, captured = (node.attributes.get(name) for name in ("Tin", "Tcaptured"))
        if not isinstance(batched, ArrayAttr) or not isinstance(captured, ArrayAttr):
            raise node.error("it needs the lists Tin and Tcaptured")
        types = batched.items + captured.items
        if len(types) != len(node.inputs):
            raise node.error(f"it must have {len(types)} inputs")
        count = len(batched.items)
        passed = [
            index
            for index, value in enumerate(node.inputs)
            if index < count or not isinstance(value.node, Free)
        ]
        body = Graph(len(passed))
        parameters = dict(zip(passed, body.parameters.outputs, strict=True))
        arguments = [parameters.get(index, value) for index, value in enumerate(node.inputs)]
        body.results = self._inline(node.bodies[0], arguments, self._builder(body))
        attributes = {name: value for name, value in node.attributes.items() if name != "f"}
        attributes["Tcaptured"] = ArrayAttr(tuple(types[index] for index in passed[count:]))
        inputs = [node.inputs[index] for index in passed]
        state = joint_state([body])
        return builder.add(Node(BATCH, inputs, attributes, node.arity, node.name, state, (body,)))


def _known_branch(node: Node) -> int | None:
    selector = node.inputs[0].node
    if not isinstance(selector, Constant) or selector.shape:
        return None
    if node.op == IF:
        return 0 if selector.array.item() else 1
    if selector.dtype.name != "int32":
        return None
    index = int(selector.array)
    return index if 0 <= index < len(node.bodies) else -1
