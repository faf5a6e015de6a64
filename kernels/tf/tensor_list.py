"""The value behind a list of tensors, and what lists know of their elements' shapes.

A list is immutable, since any op may keep an earlier version of it. Its elements are in a trie of
small dicts, so a change copies one path and a loop that fills a list takes near-linear time.
"""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, TypeAlias

import numpy as np

from asyncrt_kernels.tf.support import DType, Tensor, zeros

PartialShape: TypeAlias = tuple[int, ...] | None  # -1 is an unknown size, and None an unknown rank
_Node: TypeAlias = dict[int, Any]

_BITS = 5
_MASK = 2**_BITS - 1
_NO_CHILDREN: _Node = {}


def _replaced(node: _Node, shift: int, index: int, item: Tensor | None) -> _Node:
    slot = index >> shift & _MASK
    copy = node.copy()
    if shift:
        item = _replaced(node.get(slot, _NO_CHILDREN), shift - _BITS, index, item)
    copy[slot] = item
    return copy


@dataclass(slots=True)
class Elements:
    """A persistent sequence of tensors, in which None is an element that was never set."""

    length: int
    root: _Node = field(default_factory=dict)
    shift: int = 0  # how far to shift an index for its slot in the root

    @staticmethod
    def of(items: Sequence[Tensor | None]) -> "Elements":
        nodes, shift = items, 0
        while len(nodes) > _MASK + 1:
            starts = range(0, len(nodes), _MASK + 1)
            nodes = [dict(enumerate(nodes[start : start + _MASK + 1])) for start in starts]
            shift += _BITS
        return Elements(len(items), dict(enumerate(nodes)), shift)

    def get(self, index: int) -> Tensor | None:
        node, shift = self.root, self.shift
        if index >> shift > _MASK:
            return None
        while shift:
            node = node.get(index >> shift & _MASK, _NO_CHILDREN)
            shift -= _BITS
        return node.get(index & _MASK)

    def set(self, index: int, item: Tensor | None) -> "Elements":
        """A copy with `item` at `index`, lengthened if need be."""
        root, shift = self.root, self.shift
        while index >> shift > _MASK:
            root, shift = {0: root}, shift + _BITS
        return Elements(max(self.length, index + 1), _replaced(root, shift, index, item), shift)

    def without_last(self) -> "Elements":
        return replace(self.set(self.length - 1, None), length=self.length - 1)

    def items(self) -> list[Tensor | None]:
        return list(map(self.get, range(self.length)))


@dataclass(slots=True, eq=False)
class TensorList:
    dtype: DType
    shape: PartialShape  # of each element
    elements: Elements
    capacity: int = -1  # the most elements that it may have, or -1

    def holding(self, elements: Elements) -> "TensorList":
        return TensorList(self.dtype, self.shape, elements, self.capacity)

    def __repr__(self) -> str:
        return f"<list of {self.elements.length} {self.dtype.name} tensors>"


def describe(shape: PartialShape) -> str:
    return "<unknown>" if shape is None else str(list(shape)).replace("-1", "?")


@functools.lru_cache(maxsize=256)
def merge_shapes(a: PartialShape, b: PartialShape) -> PartialShape:
    """All that two descriptions of a shape say together. They must agree."""
    if a is None or a == b:
        return b
    if b is None:
        return a
    if len(a) != len(b) or any(x != y and min(x, y) >= 0 for x, y in zip(a, b, strict=True)):
        raise ValueError(f"the element shapes {describe(a)} and {describe(b)} are incompatible")
    return tuple(map(max, a, b))


def known_shape(shape: PartialShape, items: Iterable[Tensor | None] = ()) -> tuple[int, ...]:
    """The one shape that fits `shape` and the elements that are set."""
    for found in {item.shape for item in items if item is not None}:
        shape = merge_shapes(shape, found)
    if shape is None or -1 in shape:
        raise ValueError(
            f"no element is set, and the element shape {describe(shape)} is not fully defined"
        )
    return shape


def unstacked(tensor: Tensor) -> list[Tensor]:
    if not tensor.ndim:
        raise ValueError("a tensor must have rank 1 or more to be split into elements")
    return [tensor[index, ...] for index in range(len(tensor))]


def stacked(items: Sequence[Tensor | None], shape: PartialShape, dtype: DType) -> Tensor:
    """Stack the elements, with zeros for those never set."""
    result = zeros((len(items), *known_shape(shape, items)), dtype.numpy)
    for index, item in enumerate(items):
        if item is not None:
            result[index, ...] = item
    return result


def concatenated(
    items: Sequence[Tensor], tail: PartialShape, dtype: DType
) -> tuple[Tensor, Tensor]:
    """Join the elements along their first axis. Returns that tensor and each element's length."""
    if not all(item.ndim for item in items):
        raise ValueError("elements must have rank 1 or more to be concatenated")
    for found in {item.shape[1:] for item in items}:
        tail = merge_shapes(tail, found)
    joined = np.concatenate([zeros((0, *known_shape(tail)), dtype.numpy), *items])
    return joined, np.array([len(item) for item in items], np.int64)


def split_by_lengths(tensor: Tensor, lengths: Sequence[int]) -> list[Tensor]:
    if not tensor.ndim or min(lengths, default=0) < 0 or sum(lengths) != len(tensor):
        raise ValueError(f"the lengths {lengths} do not split a tensor of {list(tensor.shape)}")
    return np.split(tensor, np.cumsum(lengths, dtype=np.intp))[:-1]
