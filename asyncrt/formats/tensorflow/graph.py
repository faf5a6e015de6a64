"""The form that a model has between TensorFlow's messages and asyncrt's IR.

A graph is a list of nodes in an order that they may run in. It has no control edges: the order
has taken them in, and chains are later made from it. A nested graph may use the values of the
graphs around it.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from asyncrt.ir import ArrayAttr, Attribute, DenseAttr
from asyncrt.registry.tf_ops import State
from asyncrt.values.dtypes import DType
from asyncrt.values.errors import ProgramError
from asyncrt.values.limits import MODEL_SIZE, NESTING
from asyncrt.values.tensor_proto import (
    decode_tensor,
    dtype_of,
    serialize_aligned,
    tensor_to_message,
)

# The ops that have bodies. TensorFlow's many names for each are reduced to these.
CALL = "Call"
IF = "If"  # The first input picks the first body if it is true, else the second.
CASE = "Case"  # The first input is the index of a body.
WHILE = "While"  # Its bodies are a condition and a step.
LOOP = "Loop"  # While, with the condition inlined: it is the first input, and the step's result.
BATCH = "BatchFunction"

IDENTITIES = frozenset(
    {
        "Identity",
        "IdentityN",
        "LoopCond",
        "PlaceholderWithDefault",
        "PreventGradient",
        "RefIdentity",
        "Snapshot",
        "StopGradient",
    }
)


_Content: TypeAlias = bytes | NDArray[Any] | Callable[[], NDArray[Any]]  # a proto, or a reader


class Value(NamedTuple):
    node: Node
    output: int = 0


@dataclass(eq=False, repr=False)
class Node:
    op: str
    inputs: Sequence[Value] = ()
    attributes: dict[str, Attribute] = field(default_factory=dict)
    arity: int = 1  # the number of outputs
    name: str = ""
    state: State | None = None
    bodies: tuple[Graph, ...] = ()

    @property
    def outputs(self) -> list[Value]:
        return [Value(self, output) for output in range(self.arity)]

    @property
    def has_effect(self) -> bool:
        return self.state in ("writes", "effect")

    @property
    def is_seeded(self) -> bool:
        return bool(self.attribute("seed") or self.attribute("seed2"))

    def attribute(self, name: str, default: Any = None) -> Any:
        """Return a scalar attribute's plain value, and a list's or a tensor's as it is."""
        value = self.attributes.get(name)
        if value is None:
            return default
        return value if isinstance(value, ArrayAttr | DenseAttr) else value.plain()

    def error(self, message: str) -> ProgramError:
        return ProgramError(f"node {self.name!r} ({self.op}): {message}")


class Free(Node):
    """A node in no graph's list. It depends on nothing, so each function makes its own copy."""


class Handle(Free):
    """The handle of one of the model's variables or tables."""


class Constant(Free):
    """A known tensor. It is held in the form it came in, and converted only on demand."""

    def __init__(self, content: _Content, dtype: DType, shape: tuple[int, ...]) -> None:
        super().__init__("Const")
        self._content = content
        self.dtype = dtype
        self.shape = shape
        self.size = math.prod(shape)

    @classmethod
    def of(cls, array: Any, dtype: DType | None = None) -> Constant:
        array = np.asarray(array)
        return cls(array, dtype or dtype_of(array), array.shape)

    @property
    def array(self) -> NDArray[Any]:
        if isinstance(self._content, bytes):
            return decode_tensor(self._content)
        return self._content() if callable(self._content) else self._content

    def serialize(self) -> bytes:
        """Return its TensorProto. That takes the array's place, so weights are held only once."""
        if not isinstance(self._content, bytes):
            self._content = serialize_aligned(tensor_to_message(self.array, self.dtype))
        return self._content


class Graph:
    def __init__(self, parameter_count: int = 0) -> None:
        self.parameters = Node("Parameters", arity=parameter_count)
        self.nodes: list[Node] = []
        self.results: list[Value] = []

    def walk(self) -> Iterator[Graph]:
        """Yield this graph and every one inside it."""
        stack = [self]
        while stack:
            graph = stack.pop()
            yield graph
            stack += (body for node in graph.nodes for body in node.bodies)

    def uses(self) -> Iterator[Value]:
        """Yield a value each time that one of this graph's own nodes or results refers to it."""
        for node in self.nodes:
            yield from node.inputs
        yield from self.results

    @functools.cached_property
    def extent(self) -> tuple[int, int]:
        """Its tensors with every call inlined, and how deep its bodies nest. Only once whole."""
        size = depth = 0
        for node in self.nodes:
            size += max(node.arity, 1)
            # A loop's condition is inlined twice: before the loop, and at the end of its step.
            for body in node.bodies + node.bodies[:1] * (node.op == WHILE):
                body_size, body_depth = body.extent
                size += body_size
                depth = max(depth, body_depth + 1)
        MODEL_SIZE.check(size, "the graph, with its calls inlined,")
        check_nesting(depth)
        return size, depth


def check_nesting(depth: int) -> None:
    NESTING.check(depth, "the nesting of functions and control flow")


def origin(value: Value) -> Value:
    """Return the value that `value` is a mere copy of."""
    while value.node.op in IDENTITIES:
        value = value.node.inputs[value.output]
    return value


def joint_state(graphs: Iterable[Graph]) -> State | None:
    """Return the state of a node that runs `graphs`."""
    states = {node.state for graph in graphs for node in graph.nodes}
    if states & {"writes", "effect"}:
        return "effect"
    if "reads" in states:
        return "reads"
    return "random" if states - {None} else None
