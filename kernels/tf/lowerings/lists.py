"""Lists of tensors. One of a fixed length, whose elements have one shape, is a single array."""

from dataclasses import dataclass, replace
from typing import Self

from asyncrt.native.graph import Array, Tensor, Unsupported, constant, take
from asyncrt.native.lowering import Call, Container, Value, contained
from asyncrt.registry.tf_ops import lowering
from asyncrt_kernels.tf.tensor_list import TensorList, stacked


@dataclass(frozen=True)
class Rows(Container):
    """The elements along the first axis. One that was never set is zeros, as in TensorFlow."""

    length: int
    tensor: Tensor | None

    def holding(self, tensor: Tensor) -> Self:
        return replace(self, tensor=tensor)

    def shaped_like(self, element: Tensor | Array) -> Tensor:
        shape = (self.length, *element.shape)
        if self.tensor is None:
            return constant(0, element.dtype).broadcast(shape)
        if self.tensor.shape != shape:
            raise Unsupported("the elements of a list differ in shape")
        return self.tensor


@contained.register
def _from_constant(tensors: TensorList) -> Container:
    items = tensors.elements.items()
    if all(item is None for item in items):
        return Rows(len(items), None)
    return Rows(len(items), constant(stacked(items, tensors.shape, tensors.dtype)))


@lowering("TensorListReserve", known="element_shape num_elements")
def reserve(call: Call, element_shape: Array, length: Array) -> list[Value]:
    return call.folded()


@lowering("TensorListLength")
def length(call: Call, rows: Rows) -> list[Value]:
    return call.folded()


@lowering("TensorListFromTensor", known="element_shape")
def from_tensor(call: Call, x: Tensor, element_shape: Array) -> Rows:
    return Rows(x.shape[0], x)


@lowering("TensorListGetItem", known="element_shape")
def get_item(call: Call, rows: Rows, index: Tensor, element_shape: Array) -> Tensor:
    call.require_below(index, rows.length)
    return take(rows.shaped_like(call.results[0]), index.reshape(()), 0, in_turn=True)


@lowering("TensorListSetItem")
def set_item(call: Call, rows: Rows, index: Tensor, item: Tensor) -> Rows:
    if call.samples[1].item() >= rows.length:
        call.refuse("the list grows")
    call.require_below(index, rows.length)
    return rows.holding(call.graph.update(rows.shaped_like(item), index.reshape(()), item))


@lowering("TensorListStack", known="element_shape")
def stack(call: Call, rows: Rows, element_shape: Array) -> Tensor:
    return rows.shaped_like(call.results[0][0])


@lowering("TensorListGather", known="element_shape")
def gather(call: Call, rows: Rows, indices: Tensor, element_shape: Array) -> Tensor:
    call.require_below(indices, rows.length)
    return take(rows.shaped_like(call.results[0][0]), indices.reshape([indices.size]), 0)
