"""What a lowering is given besides its operands.

A lowering is a function from a `Call` and the op's operands, as tensors of a graph, to its result
or a sequence of them. It is traced beside a real run of the op, whose values are its *samples*.
"""

import abc
import functools
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np

from asyncrt.native.graph import BOOL, Array, Graph, Tensor, Unsupported, apply, constant
from asyncrt.native.graph.nodes import DType
from asyncrt.native.graph.views import Shape


class Container(abc.ABC):
    """A value that is not a tensor but keeps all that varies in one, such as a list of tensors."""

    tensor: Tensor | None  # None while it is still empty, and the tensor's shape is unknown

    @abc.abstractmethod
    def holding(self, tensor: Tensor) -> Self: ...


Value: TypeAlias = Tensor | Container


@functools.singledispatch
def contained(payload: object) -> Container:
    """The container for a constant that is a Python object. A dialect registers its own kinds."""
    raise Unsupported(f"an operand holds a {type(payload).__name__}")


def lifted(value: Any) -> Value:
    """A constant as a lowering takes it."""
    array = np.asarray(value)
    return contained(array.item()) if array.dtype.hasobject and not array.ndim else constant(array)


class Call(NamedTuple):
    graph: Graph
    operands: Sequence[Value]
    samples: Sequence[Any]  # of the operands
    results: Sequence[Any]  # as the samples gave them

    @property
    def shape(self) -> Shape:
        """Of the first result."""
        return tuple(np.shape(self.results[0]))

    @property
    def dtype(self) -> DType:
        return np.asarray(self.results[0]).dtype

    def known(self, position: int, *index: int) -> Array:
        """An operand's value, or one element's. Code bails out if it ever differs."""
        operand, sample = self.operands[position], np.asarray(self.samples[position])
        assert isinstance(operand, Tensor)
        if operand.array is None and sample.size:
            self.require(apply("equal", operand[index], constant(sample[index])))
        return np.asarray(sample[index])

    def folded(self) -> list[Value]:
        """The results, for an op whose results depend only on shapes and on what is `known`."""
        return list(map(lifted, self.results))

    def require(self, condition: Tensor) -> None:
        """Bail out unless every element is true. NumPy then runs the op, and gives its error."""
        assert condition.dtype == BOOL
        self.graph.require(condition)

    def require_below(self, indices: Tensor, limit: int) -> None:
        """Require every index to be in `range(limit)`."""
        if indices.array is None:  # A constant has just passed the op's own check.
            highest = min(limit - 1, np.iinfo(indices.dtype).max)
            self.require((indices >= 0) & (indices <= highest))

    def refuse(self, reason: str) -> NoReturn:
        raise Unsupported(reason)
