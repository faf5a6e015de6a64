"""Adds ops to a graph, unless their results are there already or can be worked out now."""

import math
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from asyncrt import ir
from asyncrt.formats.tensorflow.emit import execute_op
from asyncrt.formats.tensorflow.graph import Constant, Graph, Node, Value
from asyncrt.registry import Callee, Compute, Site, find_kernel
from asyncrt.registry.folding import fold
from asyncrt.values.dtypes import DType

# The ops that are folded on constants of any size: what is done to weights on their way to use.
# None gives more elements than its operands have, unless it broadcasts. The linker folds the rest.
_BROADCASTING = frozenset(
    {"Add", "AddV2", "Sub", "Mul", "RealDiv", "Maximum", "Minimum", "LogicalAnd", "LogicalOr"}
    | {"Equal", "NotEqual", "Less", "LessEqual", "Greater", "GreaterEqual"}
)
_FOLDED = _BROADCASTING | frozenset(
    {"Abs", "Cast", "Exp", "LogicalNot", "Neg", "Reciprocal", "Rsqrt", "Sqrt", "Square"}
    | {"ConcatV2", "ExpandDims", "Pack", "Reshape", "ReverseV2", "Squeeze", "Transpose"}
    | {"Rank", "Shape", "Size", "Slice", "Split", "SplitV", "StridedSlice", "Unpack"}
)


def type_attribute(dtype: DType) -> ir.TypeAttr:
    return ir.TypeAttr(dtype.mlir)


def constants(values: Sequence[Value]) -> list[Constant] | None:
    """Return the nodes of `values` if all are constants."""
    found = [value.node for value in values if isinstance(value.node, Constant)]
    return found if len(found) == len(values) else None


def _no_function(name: str) -> Callee:
    raise LookupError(name)


class Folder:
    """Evaluates ops on constants, once for the whole model.

    The elements that it goes through are kept in proportion to the files, since a few bytes can
    describe a huge tensor, and a few ops can double one many times.
    """

    def __init__(self) -> None:
        self._budget = 1 << 22
        self._results: dict[Hashable, list[Value] | None] = {}
        self._constants: dict[bytes, Constant] = {}

    def constant(self, array: Any) -> Value:
        """Return the one constant for all computed arrays that equal this one."""
        made = Constant.of(array)
        return Value(self._constants.setdefault(made.serialize(), made))

    def allow(self, stored_size: int) -> None:
        """Account for this many more bytes of tensors in the model's files."""
        self._budget += 8 * stored_size

    def affords(self, elements: int) -> bool:
        return elements <= self._budget

    def spend(self, elements: int) -> bool:
        if not self.affords(elements):
            return False
        self._budget -= elements
        return True

    def fold(self, key: Hashable, node: Node) -> list[Value] | None:
        operands = constants(node.inputs) if node.op in _FOLDED else None
        if not operands or any(operand.dtype.name.startswith("q") for operand in operands):
            return None  # An array does not say that it is quantized.
        if key not in self._results:
            self._results[key] = self._evaluate(node, operands)
        return self._results[key]

    def _evaluate(self, node: Node, operands: list[Constant]) -> list[Value] | None:
        op = execute_op(node, key=0)
        kernel = find_kernel(op.name)
        tensors = (ir.TENSOR_TYPE,)
        types = tensors * len(operands), tensors * node.arity
        site = Site(op, *types, (), {}, frozenset(), {}, None, _no_function)
        try:
            size = sum(operand.size for operand in operands)
            if node.op in _BROADCASTING:
                size += math.prod(np.broadcast_shapes(*(operand.shape for operand in operands)))
            binding = kernel.bind(site) if kernel and self.spend(size) else None
        except Exception:
            return None  # The op stays, and says what is wrong if it ever runs.
        if not isinstance(binding, Compute):
            return None
        results = fold(binding, [operand.array for operand in operands], node.arity)
        return None if results is None else list(map(self.constant, results))


class Builder:
    def __init__(self, graph: Graph, folder: Folder) -> None:
        self.graph = graph
        self.folder = folder
        self._known: dict[Hashable, list[Value]] = {}

    def add(self, node: Node) -> list[Value]:
        """Add a node that is in no graph yet, and return the values of its outputs."""
        if node.state is not None or node.bodies:
            self.graph.nodes.append(node)
            return node.outputs
        key = (node.op, *node.inputs, node.arity, *node.attributes.items())
        if key not in self._known:
            folded = self.folder.fold(key, node)
            if folded is None:
                self.graph.nodes.append(node)
            self._known[key] = node.outputs if folded is None else folded
        return self._known[key]

    def derive(
        self, source: Node, op: str, inputs: Sequence[Value], attributes: ir.Attributes
    ) -> Value:
        """Add a pure op with one output, which does the work of `source` or a part of it."""
        return self.add(Node(op, inputs, dict(attributes), name=source.name))[0]
