"""From a GraphDef and its library of functions to graphs, each function once and as it stands."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from asyncrt.formats.tensorflow.attributes import convert_attributes, dtype_numbered
from asyncrt.formats.tensorflow.definitions import Cut, Definition, Source, Tensor, in_order, reach
from asyncrt.formats.tensorflow.frames import contract_loops, plain_op
from asyncrt.formats.tensorflow.graph import (
    BATCH,
    CALL,
    CASE,
    IDENTITIES,
    IF,
    WHILE,
    Constant,
    Graph,
    Node,
    Value,
    check_nesting,
    origin,
)
from asyncrt.formats.tensorflow.guards import Choice, Guard, Placer, join
from asyncrt.formats.tensorflow.op_catalog import FUNCTIONAL, OpCatalog
from asyncrt.ir import ArrayAttr, StringAttr
from asyncrt.values.errors import ProgramError
from asyncrt.values.tensor_proto import checked_layout, serialize_aligned

# On an op that nobody declared: which output each result is, since their true order is unknown.
_RESULTS = "asyncrt.results"


class Library:
    def __init__(self, graph_def: Any, listed_ops: Iterable[Any], fallback: str | None) -> None:
        self.functions = {f.signature.name: f for f in graph_def.library.function}
        signatures = (function.signature for function in graph_def.library.function)
        self.catalog = OpCatalog([*listed_ops, *signatures], fallback)
        self.producer: int = graph_def.versions.producer
        self.main = Source(graph_def.node, self.catalog.find)
        self.stored_size = 0  # of all constants met so far
        self._graphs: dict[str, Graph | str] = {}  # each function, or why it cannot be called
        self._constants: dict[bytes, Constant] = {}
        self._depth = 0

    def extract(self, source: Source, cut: Cut) -> Graph:
        return self.assemble(source, contract_loops(reach(source, cut)), cut)

    def assemble(self, source: Source, definitions: Mapping[str, Definition], cut: Cut) -> Graph:
        self._depth += 1
        try:
            check_nesting(self._depth)
            graph = _Assembler(self, source, definitions, cut).run()
        finally:
            self._depth -= 1
        _ = graph.extent  # Refuses a graph that is too large to inline.
        return graph

    def function(self, name: str) -> Graph:
        if name not in self._graphs:
            if name not in self.functions:
                raise ProgramError(f"the model has no function named {name!r}")
            self._graphs[name] = f"the function {name!r} calls itself, which is not supported"
            try:
                self._graphs[name] = self._read_function(self.functions[name])
            except ProgramError as error:
                self._graphs[name] = error.message
        graph = self._graphs[name]
        if isinstance(graph, str):
            raise ProgramError(graph)
        return graph

    def _read_function(self, function: Any) -> Graph:
        signature = function.signature
        parameters = [argument.name for argument in signature.input_arg]
        source = Source(function.node_def, self.catalog.find, set(parameters))
        results = [source.tensor(function.ret[output.name]) for output in signature.output_arg]
        targets = list(function.control_ret.values())
        if not targets and signature.is_stateful:
            # Before there were control outputs, a function ran all of its effects.
            described = ((node.name, self.catalog.find(node.op)) for node in function.node_def)
            targets = [name for name, op in described if op and op.state in ("writes", "effect")]
        return self.extract(source, Cut([[(name, -1)] for name in parameters], results, targets))

    def constant(self, proto: Any) -> Constant:
        """Return the one node for all constants with this TensorProto."""
        data = serialize_aligned(proto)
        if data not in self._constants:
            dtype = dtype_numbered(proto.dtype)
            # One that only TensorFlow could decode is refused later, if a signature needs it.
            opaque = dtype.name in ("resource", "variant")
            shape = () if opaque else checked_layout(proto.dtype, proto.tensor_shape)[1]
            self._constants[data] = Constant(data, dtype, shape)
            self.stored_size += len(data)
        return self._constants[data]


class _Assembler:
    """Builds the graph of one cut."""

    def __init__(
        self, library: Library, source: Source, definitions: Mapping[str, Definition], cut: Cut
    ) -> None:
        self._library = library
        self._source = source
        self._definitions = definitions
        self._cut = cut
        self._graph = Graph(len(cut.parameters))
        self._placer = Placer(self._graph)
        self._node_guards: dict[str, Guard] = {}
        # What each identity copies. Placing it may reroute its input, and so hide that.
        self._copied: dict[Value, Value] = {}
        self._tensors: dict[Tensor, tuple[Value, Guard]] = {
            tensor: (value, ())
            for tensors, value in zip(cut.parameters, self._graph.parameters.outputs, strict=True)
            for tensor in tensors
        }

    def run(self) -> Graph:
        try:
            reached = reach(self._definitions, self._cut)
        except KeyError as error:
            raise ProgramError(f"a loop uses {error} without an Enter") from None
        for definition in in_order(reached, self._cut.fed):
            for index, output in enumerate(self._add(definition)):
                self._tensors.setdefault((definition.name, index), output)
        for tensor in self._cut.results:
            value, guard = self._tensors[tensor]
            self._placer.require(guard, tensor[0])
            self._graph.results.append(self._placer.visible(value, self._graph))
        return self._graph

    def _add(self, definition: Definition) -> list[tuple[Value, Guard]]:
        inputs = [self._tensors[tensor][0] for tensor in definition.inputs]
        guards = [self._tensors[tensor][1] for tensor in definition.inputs]
        waits_for = [self._node_guards.get(control, ()) for control in definition.controls]
        if plain_op(definition) == "Merge":
            outputs, guard = self._merge(definition, inputs, guards)
        else:
            guard = join(guards + waits_for)
            if plain_op(definition) in ("Switch", "_SwitchN"):
                self._node_guards[definition.name] = guard
                return self._switch(definition, inputs, guard)
            outputs = self._place(definition, inputs, guard)
        self._node_guards[definition.name] = guard
        return [(value, guard) for value in outputs]

    def _switch(
        self, definition: Definition, inputs: Sequence[Value], guard: Guard
    ) -> list[tuple[Value, Guard]]:
        if len(inputs) != 2:
            raise definition.error("it needs two inputs")
        count = len(self._source.outputs(definition.name))
        op, branches = (CASE, range(count)) if definition.op == "_SwitchN" else (IF, range(2)[::-1])
        choice = Choice(op, self._copied.get(inputs[1], inputs[1]), count)
        return [(inputs[0], (*guard, (choice, branch))) for branch in branches]

    def _merge(
        self, definition: Definition, inputs: Sequence[Value], guards: Sequence[Guard]
    ) -> tuple[list[Value], Guard]:
        indices = [Value(Constant.of(np.int32(index))) for index in range(len(inputs))]
        if len(inputs) == 1:
            return [inputs[0], indices[0]], guards[0]
        if inputs and all(guards):
            choice, outer = guards[0][-1][0], guards[0][:-1]
            by_branch = {
                guard[-1][1]: index
                for index, guard in enumerate(guards)
                if guard[-1][0] == choice and set(guard[:-1]) == set(outer)
            }
            if len(by_branch) == len(inputs) == choice.branches:
                order = [by_branch[branch] for branch in range(choice.branches)]
                sides = ([values[index] for index in order] for values in (inputs, indices))
                return [self._placer.merge(choice, side, outer) for side in sides], outer
        raise definition.error("its inputs must be the branches of one conditional")

    def _place(self, definition: Definition, inputs: list[Value], guard: Guard) -> list[Value]:
        if definition.op == "Const" and "value" in definition.attr:
            try:
                return [Value(self._library.constant(definition.attr["value"].tensor))]
            except ProgramError as error:
                raise definition.error(error.message) from None
        node = self._node(definition, inputs)
        _check_arity(node)
        self._placer.add(node, guard)
        outputs = node.outputs
        if node.op in IDENTITIES:
            originals = [self._copied.get(value, value) for value in inputs]
            self._copied.update(zip(outputs, originals, strict=True))
        if node.op in (CALL, WHILE):
            # Seeing through an unchanged argument lets the loop around it find its invariants.
            body = node.bodies[-1]
            for index, result in enumerate(map(origin, body.results)):
                if result.node is body.parameters and (node.op == CALL or result.output == index):
                    outputs[index] = inputs[result.output]
        return outputs

    def _node(self, definition: Definition, inputs: list[Value]) -> Node:
        library, name, op = self._library, definition.name, definition.op
        if definition.cuts:
            bodies = [library.assemble(self._source, self._definitions, c) for c in definition.cuts]
            return Node(WHILE, inputs, {}, len(inputs), name, bodies=tuple(bodies))
        outputs = self._source.outputs(name)
        if op in library.functions:
            return Node(CALL, inputs, {}, len(outputs), name, bodies=(library.function(op),))
        if plain_op(definition) == "NextIteration":
            op = "Identity"
        elif plain_op(definition) in ("Enter", "Exit") or op in (CALL, "Loop"):
            raise definition.error("it is not part of a whole loop or call")
        try:
            node = Node(op, inputs, convert_attributes(definition.attr), len(outputs), name)
        except ProgramError as error:
            raise definition.error(error.message) from None
        if op in FUNCTIONAL:
            node.op, attributes = FUNCTIONAL[op]
            values = [definition.attr[attribute] for attribute in attributes]
            callees = [f.name for value in values for f in value.list.func or [value.func]]
            node.bodies = tuple(map(library.function, callees))
        elif info := library.catalog.find(op):
            # A seeded op reads its generator, so its draws keep the order of a loop's iterations.
            node.state = "reads" if info.state == "random" and node.is_seeded else info.state
        else:
            node.state = "effect"  # for all that is known
            if any(output.name for output in outputs):
                labels = (StringAttr.of(output.name) for output in outputs)
                node.attributes[_RESULTS] = ArrayAttr(tuple(labels))
        return node


def _check_arity(node: Node) -> None:
    """Check the counts that the importer itself relies on. Kernels check the rest."""
    count = len(node.inputs)
    found = [(body.parameters.arity, len(body.results)) for body in node.bodies]
    if node.op in IDENTITIES:
        fits = count == node.arity
    elif node.op == WHILE:
        fits = found == [(count, 1), (count, count)] and count == node.arity
    elif node.op in (CALL, BATCH):
        fits = found == [(count, node.arity)]
    else:
        fits = set(found) <= {(count - 1, node.arity)} and (node.op != IF or len(found) == 2)
    if not fits:
        raise node.error(f"{count} inputs and {node.arity} outputs do not fit what it runs")
