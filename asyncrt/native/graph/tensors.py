"""Tensors that record what is done to them, with the operators and methods of NumPy's arrays."""

from __future__ import annotations

import dataclasses
import math
from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from asyncrt.native.graph import nodes
from asyncrt.native.graph.nodes import BOOL, Array, DType, Node, Operand, Unsupported
from asyncrt.native.graph.views import Shape, View

Like: TypeAlias = "Tensor | Array | float"  # A number takes the dtype of the tensor beside it.

_PREDICATES = frozenset({"less", "less_equal", "equal", "not_equal"})


class Tensor(Operand):
    """A view of a node. `==` compares identities, so use `apply("equal", ...)` for elements."""

    __array_ufunc__ = None  # An array on the left of an operator leaves it to the tensor.

    @staticmethod
    def of(node: Node) -> Tensor:
        return Tensor(node, View.dense(node.shape), node.scope)

    @property
    def shape(self) -> Shape:
        return self.view.shape

    @property
    def dtype(self) -> DType:
        return self.node.dtype

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return self.view.size

    @property
    def array(self) -> Array | None:
        """The elements, if they are constant."""
        if not isinstance(self.node, nodes.Constant):
            return None
        return viewed(self.node.array, self.view)

    def through(self, view: View) -> Tensor:
        """Another view of the same node."""
        return dataclasses.replace(self, view=view)

    def within(self, scope: nodes.Scope) -> Tensor:
        """The same tensor, but what is computed from it is computed in `scope`."""
        return dataclasses.replace(self, scope=scope)

    def reshape(self, shape: Sequence[int]) -> Tensor:
        view = self.view.reshaped(shape)
        return self.copy().reshape(shape) if view is None else self.through(view)

    def transpose(self, axes: Sequence[int]) -> Tensor:
        return self.through(self.view.with_axes(axes))

    def moveaxis(self, source: int, destination: int) -> Tensor:
        axes = list(range(self.ndim))
        axes.insert(destination % self.ndim, axes.pop(source))
        return self.transpose(axes)

    def broadcast(self, shape: Sequence[int]) -> Tensor:
        return self.through(self.view.broadcast(shape))

    def __getitem__(self, index: Any) -> Tensor:
        return self.through(self.view.indexed(index if isinstance(index, tuple) else (index,)))

    def along(self, axis: int, index: int | slice | None) -> Tensor:
        """Index one axis, counted from the front."""
        return self[(*[slice(None)] * axis, index)]

    def copy(self) -> Tensor:
        """The same elements, in row-major order."""
        return apply("copy", self)

    def dense(self) -> Tensor:
        return self if self.view.is_dense else self.copy()

    def astype(self, dtype: DType) -> Tensor:
        """Convert as C does. A float that the integer cannot hold gives an arbitrary value."""
        return self if dtype == self.dtype else apply("convert", self, dtype=dtype)

    def __add__(self, other: Like) -> Tensor:
        return apply("add", self, other)

    def __sub__(self, other: Like) -> Tensor:
        return apply("subtract", self, other)

    def __rsub__(self, other: Like) -> Tensor:
        return apply("subtract", other, self)

    def __mul__(self, other: Like) -> Tensor:
        return apply("multiply", self, other)

    def __truediv__(self, other: Like) -> Tensor:
        """Integers are divided toward zero."""
        return apply("divide", self, other)

    def __rtruediv__(self, other: Like) -> Tensor:
        return apply("divide", other, self)

    def __neg__(self) -> Tensor:
        return apply("negative", self)

    def __abs__(self) -> Tensor:
        return apply("absolute", self)

    def __and__(self, other: Like) -> Tensor:
        return apply("and", self, other)

    def __or__(self, other: Like) -> Tensor:
        return apply("or", self, other)

    def __invert__(self) -> Tensor:
        return apply("invert", self)

    def __lt__(self, other: Any) -> Tensor:
        return apply("less", self, other)

    def __le__(self, other: Any) -> Tensor:
        return apply("less_equal", self, other)

    def __gt__(self, other: Any) -> Tensor:
        return apply("less", other, self)

    def __ge__(self, other: Any) -> Tensor:
        return apply("less_equal", other, self)


def viewed(array: Array, view: View) -> Array:
    """The elements of a row-major array that `view` selects, without a copy."""
    if not view.size:
        return np.empty(view.shape, array.dtype)
    strides = [stride * array.itemsize for stride in view.strides]
    return np.ndarray(view.shape, array.dtype, array, view.offset * array.itemsize, strides)


def constant(value: Any, dtype: DType | None = None) -> Tensor:
    """A tensor of known elements. It shares the memory of a row-major array."""
    array = np.asarray(value, dtype)
    if array.size > 1 and array.dtype in nodes.DTYPES and _is_uniform(array):
        return constant(array.flat[0]).broadcast(array.shape)
    array = np.require(array, requirements=["C", "A"])
    return Tensor.of(nodes.Constant(array.shape, array.dtype, array=array))


def _is_uniform(array: Array) -> bool:
    bits = array.view(f"u{array.itemsize}")  # As floats, 0 would equal -0.
    return bool(bits.flat[0] == bits.flat[-1] and (bits == bits.flat[0]).all())


def as_tensors(values: Sequence[Like]) -> list[Tensor]:
    dtype = next(value.dtype for value in values if isinstance(value, Tensor | np.ndarray))
    return [value if isinstance(value, Tensor) else constant(value, dtype) for value in values]


def apply(function: str, *operands: Like, dtype: DType | None = None) -> Tensor:
    """An elementwise function of operands of one dtype, which are broadcast together."""
    tensors = as_tensors(operands)
    if len({tensor.dtype for tensor in tensors}) > 1:
        raise Unsupported(f"the operands of {function} have different dtypes")
    if dtype is None:
        dtype = BOOL if function in _PREDICATES else tensors[0].dtype
    return _map(function, tensors, dtype)


def where(condition: Like, chosen: Like, otherwise: Like) -> Tensor:
    values = as_tensors([chosen, otherwise])
    return _map("select", [*as_tensors([condition]), *values], values[0].dtype)


def _map(function: str, tensors: Sequence[Tensor], dtype: DType) -> Tensor:
    shape = np.broadcast_shapes(*(tensor.shape for tensor in tensors))
    tensors = [tensor.broadcast(shape) for tensor in tensors]
    own = working_shape(tensors)
    node = nodes.Map(own, dtype, [tensor.reshape(own) for tensor in tensors], function=function)
    return Tensor.of(node).reshape(shape)


def working_shape(tensors: Sequence[Tensor], *others: View) -> Shape:
    """The shape in which to compute on tensors of one shape, element by element.

    A node is fused only with a reader of its own shape. So where a tensor is a reshaped node, the
    work is done in that node's shape, provided that all the other views can take that shape too.
    """
    if not tensors[0].size:
        raise Unsupported("a tensor is empty")
    views = [*(tensor.view for tensor in tensors), *others]
    for tensor in tensors:
        fusible = isinstance(tensor.node, nodes.Map | nodes.Reduce | nodes.Gather)
        if fusible and tensor.is_whole and all(v.reshaped(tensor.node.shape) for v in views):
            return tensor.node.shape
    return squeezed(tensors[0].shape)


def squeezed(shape: Sequence[int]) -> Shape:
    return tuple(size for size in shape if size != 1)


def own_size(view: View) -> int:
    """How many elements a view has, not counting the copies that broadcasting makes."""
    return math.prod(size for size, stride in zip(view.shape, view.strides, strict=True) if stride)
