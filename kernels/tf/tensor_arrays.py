"""TensorArray ops: the mutable lists of TensorFlow 1's loops.

Each run of TensorArrayV3 makes a new array, in which an element can be written once. The `flow`
scalars carry no data: they order the ops that share an array.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt import KernelError
from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, State, tf_op
from asyncrt_kernels.tf.support import DType, Tensor, boxed, scalar, vector, zeros
from asyncrt_kernels.tf.tensor_list import (
    PartialShape,
    concatenated,
    describe,
    known_shape,
    merge_shapes,
    split_by_lengths,
    stacked,
    unstacked,
)


class _TensorArray:
    def __init__(
        self, dtype: DType, shape: PartialShape, size: int, grows: bool, clears: bool, uniform: bool
    ) -> None:
        self.dtype = dtype
        self.shape = shape
        self.size = size
        self.grows = grows
        self.clears = clears
        self.uniform = uniform  # the first element written fixes the shape of all
        self.items: dict[int, Tensor | None] = {}  # None: read, and cleared

    def read(self, index: int) -> Tensor:
        if not 0 <= index < self.size:
            raise ValueError(f"there is no element {index} in a TensorArray of {self.size}")
        if index not in self.items:
            self.items[index] = zeros(known_shape(self.shape), self.dtype.numpy)
        item = self.items[index]
        if item is None:
            raise ValueError(f"element {index} was read before, and clear_after_read is true")
        if self.clears:
            self.items[index] = None
        return item

    def write(self, index: int, item: Tensor) -> None:
        if index < 0 or (index >= self.size and not self.grows):
            raise ValueError(f"there is no element {index} in a TensorArray of {self.size}")
        if index in self.items:
            raise ValueError(f"element {index} of the TensorArray has already been written or read")
        shape = merge_shapes(self.shape, item.shape)
        if self.uniform:
            self.shape = shape
        self.items[index] = item
        self.size = max(self.size, index + 1)

    def write_all(self, indices: Sequence[int], items: Sequence[Tensor]) -> None:
        if len(indices) != len(items):
            raise ValueError(f"there are {len(items)} values for {len(indices)} elements")
        for index, item in zip(indices, items, strict=True):
            self.write(index, item)


def _check_empty(items: list[Tensor], shape: PartialShape) -> None:
    if not items and (shape is None or -1 in shape):
        message = f"there are no elements, and their shape {describe(shape)} is not fully defined"
        raise KernelError(message, "Unimplemented")


def _open(handle: Tensor, dtype: DType | None = None) -> _TensorArray:
    found = handle.flat[0] if handle.size else None
    if not isinstance(found, _TensorArray):
        raise ValueError("the handle is not a TensorArray's")
    if dtype is not None and found.dtype != dtype:
        raise ValueError(f"the TensorArray holds {found.dtype.name}, not {dtype.name}")
    return found


def _whole_array_work(handle: Tensor, *others: Tensor) -> float:
    array = _open(handle)
    first: Tensor = array.items.get(0)
    return float(array.size * (500 + np.size(first)))


def _array_op(
    name: str, signature: str, state: State, work: Body | None = None, **more: Any
) -> Body:
    name = f"TensorArray{name}V3"
    return tf_op(name, signature, state=state, transient=True, work=work, shaped_by=None, **more)


@_array_op(
    "", "size: int32 -> handle: resource, flow: float32", "random", hints="tensor_array_name"
)
def tensor_array(
    site: Site,
    *,
    dtype: DType,
    element_shape: PartialShape = None,
    dynamic_size: bool = False,
    clear_after_read: bool = True,
    identical_element_shapes: bool = False,
) -> Body:
    def create(size: Tensor) -> Tensor:
        if scalar(size, "size") < 0:
            raise ValueError(f"size must be 0 or more, not {size}")
        options = dynamic_size, clear_after_read, identical_element_shapes
        return boxed(_TensorArray(dtype, element_shape, int(size), *options)), np.float32(0)

    return create


@_array_op("Size", "handle: resource, flow_in: float32 -> size: int32", "reads")
def tensor_array_size(site: Site) -> Body:
    return lambda handle, _: np.int32(_open(handle).size)


@_array_op("Read", "handle: resource, index: int32, flow_in: float32 -> value: dtype", "reads")
def tensor_array_read(site: Site, *, dtype: DType) -> Body:
    return lambda handle, index, _: _open(handle, dtype).read(scalar(index, "index"))


@_array_op(
    "Write",
    "handle: resource, index: int32, value: T, flow_in: float32 -> flow_out: float32",
    "writes",
)
def tensor_array_write(site: Site, *, T: DType) -> Body:
    def write(handle: Tensor, index: Tensor, value: Tensor, flow: Tensor) -> Tensor:
        _open(handle, T).write(scalar(index, "index"), value)
        return flow

    return write


@_array_op(
    "Gather",
    "handle: resource, indices: int32, flow_in: float32 -> value: dtype",
    "reads",
    _whole_array_work,
    fresh=True,
)
def tensor_array_gather(site: Site, *, dtype: DType, element_shape: PartialShape = None) -> Body:
    def gather(handle: Tensor, indices: Tensor, _: Tensor) -> Tensor:
        array = _open(handle, dtype)
        array.shape = merge_shapes(array.shape, element_shape)
        items = list(map(array.read, vector(indices, "indices")))
        _check_empty(items, element_shape)
        return stacked(items, element_shape, dtype)

    return gather


@_array_op(
    "Scatter",
    "handle: resource, indices: int32, value: T, flow_in: float32 -> flow_out: float32",
    "writes",
    lambda handle, indices, *_: 700 * indices.size,
)
def tensor_array_scatter(site: Site, *, T: DType) -> Body:
    def scatter(handle: Tensor, indices: Tensor, value: Tensor, flow: Tensor) -> Tensor:
        _open(handle, T).write_all(vector(indices, "indices"), unstacked(value))
        return flow

    return scatter


@_array_op(
    "Concat",
    "handle: resource, flow_in: float32 -> value: dtype, lengths: int64",
    "reads",
    _whole_array_work,
    fresh=True,
)
def tensor_array_concat(
    site: Site, *, dtype: DType, element_shape_except0: PartialShape = None
) -> Body:
    def concat(handle: Tensor, _: Tensor) -> Tensor:
        array = _open(handle, dtype)
        items = list(map(array.read, range(array.size)))
        _check_empty(items, element_shape_except0)
        return concatenated(items, element_shape_except0, dtype)

    return concat


@_array_op(
    "Split",
    "handle: resource, value: T, lengths: int64, flow_in: float32 -> flow_out: float32",
    "writes",
    lambda handle, value, lengths, _: 1500 * lengths.size,
)
def tensor_array_split(site: Site, *, T: DType) -> Body:
    def split(handle: Tensor, value: Tensor, lengths: Tensor, flow: Tensor) -> Tensor:
        array, items = _open(handle, T), split_by_lengths(value, vector(lengths, "lengths"))
        array.write_all(range(max(array.size, len(items) if array.grows else 0)), items)
        return flow

    return split
