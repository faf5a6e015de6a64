"""Graphs as functions of the IR.

Pure ops stay off the chains. The others keep their graph's order as far as it can matter: a read
waits for the write before it, and a write or any other effect waits for all that came before.
"""

import itertools
from collections.abc import Collection, Sequence

from asyncrt import ir
from asyncrt.formats.tensorflow.graph import BATCH, IF, LOOP, Constant, Free, Graph, Node, Value
from asyncrt.ir import CHAIN_TYPE, TENSOR_TYPE

_DIALECT = "tfrt_fallback_async"
_DEVICE = ir.StringAttr(b"/device:CPU:0")


def _pairs(attributes: ir.Attributes) -> ir.ArrayAttr:
    pairs = ((ir.StringAttr.of(name), attributes[name]) for name in sorted(attributes))
    return ir.ArrayAttr(tuple(map(ir.ArrayAttr, pairs)))


def _is_ordered(node: Node) -> bool:
    return node.has_effect or node.state == "reads"


def execute_op(node: Node, key: int) -> ir.Op:
    """Return the `executeop` for a node, without its registers."""
    values, functions = {}, {}
    for name, value in node.attributes.items():
        items = value.items if isinstance(value, ir.ArrayAttr) else (value,)
        if names := [ir.StringAttr.of(f.name) for f in items if isinstance(f, ir.SymbolAttr)]:
            functions[name] = (
                ir.ArrayAttr(tuple(names)) if isinstance(value, ir.ArrayAttr) else names[0]
            )
        else:
            values[name] = value
    attributes: ir.Attributes = {
        ir.COST: ir.IntAttr(1),
        "device": _DEVICE,
        "op_attrs": _pairs(values),
        "op_func_attrs": _pairs(functions),
        "op_key": ir.IntAttr(key),
        "op_name": ir.StringAttr.of(f"tf.{node.op}"),
    }
    kernel = f"{_DIALECT}.executeop.seq" if _is_ordered(node) else f"{_DIALECT}.executeop"
    return ir.Op(kernel, (), (), attributes)


class Emitter:
    """Collects the functions of one program."""

    def __init__(self, public_names: Collection[str]) -> None:
        self.functions: list[ir.Function] = []
        self.op_keys = itertools.count()
        self._public_names = public_names
        self._numbers = itertools.count()
        self._captures: dict[Graph, list[Value]] = {}

    def add_entry(self, name: str, graph: Graph, attributes: ir.Attributes) -> None:
        """Add a function that takes a chain and the graph's parameters, and gives a chain first."""
        writer = _FunctionWriter(self, graph, graph.parameters.outputs, chained=True)
        self.functions.append(writer.finish(name, writer.returns(graph.results), attributes))

    def add_body(self, node: Node, graph: Graph, captured: list[Value]) -> ir.SymbolAttr:
        """Add one of a node's bodies, which takes `captured` after its own parameters."""
        chained = _is_ordered(node) or node.op == BATCH
        writer = _FunctionWriter(self, graph, graph.parameters.outputs + captured, chained)
        if node.op == LOOP:
            condition, *following = graph.results
            returns = [*writer.returns(following + captured), writer.predicate(condition, node)]
        else:
            returns = writer.returns(graph.results)
        names = (f"_{node.op.lower()}_{number}" for number in self._numbers)
        name = next(name for name in names if name not in self._public_names)
        self.functions.append(writer.finish(name, returns, {}))
        return ir.SymbolAttr(name)

    def captures(self, node: Node) -> list[Value]:
        """Return the values from outside that a node's bodies use."""
        return list(dict.fromkeys(v for body in node.bodies for v in self._free_values(body)))

    def _free_values(self, graph: Graph) -> list[Value]:
        if graph not in self._captures:
            own = {graph.parameters, *graph.nodes}
            used = itertools.chain(graph.uses(), *map(self.captures, graph.nodes))
            outer = (v for v in used if v.node not in own and not isinstance(v.node, Free))
            self._captures[graph] = list(dict.fromkeys(outer))
        return self._captures[graph]


class _FunctionWriter:
    def __init__(
        self, emitter: Emitter, graph: Graph, arguments: Sequence[Value], chained: bool
    ) -> None:
        self._emitter = emitter
        self._chained = chained
        self._argument_types = (CHAIN_TYPE,) * chained + (TENSOR_TYPE,) * len(arguments)
        self._types = list(self._argument_types)
        self._registers = dict(zip(arguments, itertools.count(int(chained))))
        self._ops: list[ir.Op] = []
        self._last_write = 0
        self._reads: list[int] = []  # the chains of the reads since
        for node in graph.nodes:
            self._write(node)

    def returns(self, values: Sequence[Value]) -> list[int]:
        registers = list(map(self._register, values))
        return [self._all_done(), *registers] if self._chained else registers

    def finish(self, name: str, returns: Sequence[int], attributes: ir.Attributes) -> ir.Function:
        result_types = tuple(self._types[register] for register in returns)
        body = tuple(self._types), tuple(self._ops), tuple(returns)
        return ir.Function(name, self._argument_types, result_types, *body, attributes=attributes)

    def predicate(self, value: Value, node: Node) -> int:
        return self._append(f"{_DIALECT}.predicate", [self._register(value)], ["i1"], {}, node)[0]

    def _append(
        self,
        kernel: str,
        operands: Sequence[int],
        types: Sequence[str],
        attributes: ir.Attributes,
        node: Node | None = None,
    ) -> tuple[int, ...]:
        results = tuple(range(len(self._types), len(self._types) + len(types)))
        self._types += types
        location = ir.NameLocation(node.name) if node and node.name else None
        self._ops.append(ir.Op(kernel, tuple(operands), results, attributes, location=location))
        return results

    def _register(self, value: Value) -> int:
        node = value.node
        if value not in self._registers:
            if isinstance(node, Constant):
                attributes = {"serialized_tensor_proto": ir.StringAttr(node.serialize())}
                kernel = f"{_DIALECT}.const_tensor_proto"
                self._registers[value] = self._append(kernel, (), [TENSOR_TYPE], attributes)[0]
            else:
                self._write(node)
        return self._registers[value]

    def _all_done(self) -> int:
        if len(self._reads) > 1:
            self._reads = [*self._append("tfrt.merge.chains", self._reads, [CHAIN_TYPE], {})]
        return self._reads[0] if self._reads else self._last_write

    def _write(self, node: Node) -> None:
        captured = self._emitter.captures(node)
        inputs = list(map(self._register, [*node.inputs, *captured]))
        carried = len(captured) if node.op == LOOP else 0
        types = [TENSOR_TYPE] * (node.arity + carried)
        chain = []
        if _is_ordered(node):
            chain = [self._all_done() if node.has_effect else self._last_write]
            types.insert(0, CHAIN_TYPE)
        if not node.bodies:
            op = execute_op(node, next(self._emitter.op_keys))
            kernel, attributes, operands = op.name, op.attributes, chain + inputs
        else:
            bodies = [self._emitter.add_body(node, body, captured) for body in node.bodies]
            kernel, attributes = _control_kernel(node, bodies)
            if node.op == BATCH:
                operands = chain + inputs
            else:
                operands = [self._selector(node), *chain, *inputs[1:]]
        results = self._append(kernel, operands, types, attributes, node)
        self._registers.update(zip(node.outputs, results[len(chain) :], strict=False))
        if node.has_effect:
            self._last_write, self._reads = results[0], []
        elif chain:
            self._reads.append(results[0])

    def _selector(self, node: Node) -> int:
        if node.op in (IF, LOOP):
            return self.predicate(node.inputs[0], node)
        index = [self._register(node.inputs[0])]
        return self._append(f"{_DIALECT}.tensor_to_int32", index, ["i32"], {}, node)[0]


def _control_kernel(node: Node, bodies: Sequence[ir.SymbolAttr]) -> tuple[str, ir.Attributes]:
    if node.op == IF:
        return "tfrt.cond", {"a_true_fn": bodies[0], "b_false_fn": bodies[1]}
    if node.op == LOOP:
        return "tfrt.while", {"body_fn": bodies[0], "parallel_iterations": ir.IntAttr(1)}
    if node.op == BATCH:
        options = _pairs(node.attributes)
        return f"{_DIALECT}.batch_function", {
            "device": _DEVICE,
            "f": bodies[0],
            "op_attrs": options,
        }
    return "tfrt.case", {"branches": ir.ArrayAttr(tuple(bodies))}
