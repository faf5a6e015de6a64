"""TensorList ops: lists of tensors as values, which loops such as an RNN's read and fill."""

from dataclasses import replace
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, boxed, scalar, vector, zeros
from asyncrt_kernels.tf.tensor_list import (
    Elements,
    PartialShape,
    TensorList,
    concatenated,
    known_shape,
    merge_shapes,
    split_by_lengths,
    stacked,
    unstacked,
)

_NANOSECONDS_PER_ELEMENT = 500


def _list_op(name: str, signature: str, work: Body | None = None, **options: Any) -> Body:
    """A list's handle is a scalar, so its shape says nothing of the results' shapes."""
    return tf_op(name, signature, work=work, shaped_by=None, **options)


def _whole_list_work(handle: Tensor, *others: Tensor) -> float:
    elements = _open(handle).elements
    first: Tensor = elements.get(0)
    return float(elements.length * (_NANOSECONDS_PER_ELEMENT + np.size(first)))


def _rows_work(*operands: Tensor) -> float:
    return _NANOSECONDS_PER_ELEMENT * max(len(x) if x.ndim else 0 for x in operands)


def _open(handle: Tensor, dtype: DType | None = None) -> TensorList:
    found = None if handle.ndim else handle.item()
    if not isinstance(found, TensorList):
        raise ValueError("the input handle is not a list")
    if dtype is not None and found.dtype != dtype:
        raise ValueError(f"the list holds {found.dtype.name}, not {dtype.name}")
    return found


def _shape(tensor: Tensor) -> PartialShape:
    if not tensor.ndim and tensor == -1:
        return None
    shape = tuple(vector(tensor, "an element shape other than -1"))
    if min(shape, default=0) < -1:
        raise ValueError(f"the element shape {list(shape)} has a dimension below -1")
    return shape


def _count(tensor: Tensor, what: str, least: int = 0) -> int:
    count: int = scalar(tensor, what)
    if count < least:
        raise ValueError(f"{what} must be {least} or more, not {count}")
    return count


def _out_of_range(index: int, tensors: TensorList) -> ValueError:
    return ValueError(f"there is no element {index} in a list of {tensors.elements.length}")


def _item(tensors: TensorList, index: int) -> Tensor | None:
    if not 0 <= index < tensors.elements.length:
        raise _out_of_range(index, tensors)
    return tensors.elements.get(index)


def _unset_item(tensors: TensorList, element_shape: Tensor) -> Tensor:
    shape = merge_shapes(_shape(element_shape), tensors.shape)
    others = tensors.elements.items() if shape is None or -1 in shape else ()
    return zeros(known_shape(shape, others), tensors.dtype.numpy)


@_list_op(
    "EmptyTensorList",
    "element_shape: shape_type, max_num_elements: int32 -> handle: variant",
    shape_type=INDICES,
)
def empty_tensor_list(site: Site, *, element_dtype: DType) -> Body:
    def create(shape: Tensor, capacity: Tensor) -> Tensor:
        most = scalar(capacity, "max_num_elements")
        return boxed(TensorList(element_dtype, _shape(shape), Elements(0), most))

    return create


@_list_op(
    "TensorListReserve",
    "element_shape: shape_type, num_elements: int32 -> handle: variant",
    shape_type=INDICES,
)
def tensor_list_reserve(site: Site, *, element_dtype: DType) -> Body:
    def create(shape: Tensor, length: Tensor) -> Tensor:
        elements = Elements(_count(length, "num_elements"))
        return boxed(TensorList(element_dtype, _shape(shape), elements))

    return create


@_list_op(
    "TensorListFromTensor",
    "tensor: element_dtype, element_shape: shape_type -> output_handle: variant",
    _rows_work,
    shape_type=INDICES,
)
def tensor_list_from_tensor(site: Site, *, element_dtype: DType) -> Body:
    def create(tensor: Tensor, element_shape: Tensor) -> Tensor:
        elements, shape = Elements.of(unstacked(tensor)), _shape(element_shape)
        merge_shapes(shape, tensor.shape[1:])
        return boxed(TensorList(element_dtype, shape, elements))

    return create


@_list_op(
    "TensorListSplit",
    "tensor: element_dtype, element_shape: shape_type, lengths: int64 -> output_handle: variant",
    _rows_work,
    shape_type=INDICES,
)
def tensor_list_split(site: Site, *, element_dtype: DType) -> Body:
    def create(tensor: Tensor, element_shape: Tensor, lengths: Tensor) -> Tensor:
        items, shape = split_by_lengths(tensor, vector(lengths, "lengths")), _shape(element_shape)
        merge_shapes(shape, (-1, *tensor.shape[1:]))
        return boxed(TensorList(element_dtype, shape, Elements.of(items)))

    return create


def _scattered(tensors: TensorList, tensor: Tensor, indices: Tensor) -> Tensor:
    elements, items, places = tensors.elements, unstacked(tensor), vector(indices, "indices")
    if len(places) != len(items) or min(places, default=0) < 0:
        raise ValueError(f"there must be an index of 0 or more for each of {len(items)} rows")
    for index, item in zip(places, items, strict=True):
        elements = elements.set(index, item)
    return boxed(tensors.holding(elements))


@_list_op(
    "TensorListScatterV2",
    "tensor: element_dtype, indices: int32, element_shape: shape_type, num_elements: int32"
    " -> output_handle: variant",
    _rows_work,
    shape_type=INDICES,
)
def tensor_list_scatter(site: Site, *, element_dtype: DType) -> Body:
    def create(tensor: Tensor, indices: Tensor, shape: Tensor, num_elements: Tensor) -> Tensor:
        length = _count(num_elements, "num_elements", least=-1)
        tensors = TensorList(element_dtype, _shape(shape), Elements(max(length, 0)))
        if 0 <= length <= indices.max(initial=-1):
            raise _out_of_range(indices.max(), tensors)
        return _scattered(tensors, tensor, indices)

    return create


@_list_op(
    "TensorListScatterIntoExistingList",
    "input_handle: variant, tensor: element_dtype, indices: int32 -> output_handle: variant",
    _rows_work,
)
def tensor_list_scatter_into(site: Site, *, element_dtype: DType) -> Body:
    return lambda handle, tensor, indices: _scattered(_open(handle, element_dtype), tensor, indices)


@_list_op("TensorListLength", "input_handle: variant -> length: int32")
def tensor_list_length(site: Site) -> Body:
    return lambda handle: np.int32(_open(handle).elements.length)


@_list_op(
    "TensorListElementShape",
    "input_handle: variant -> element_shape: shape_type",
    shape_type=INDICES,
)
def tensor_list_element_shape(site: Site, *, shape_type: DType) -> Body:
    def element_shape(handle: Tensor) -> Tensor:
        shape = _open(handle).shape
        return np.array(-1 if shape is None else shape, shape_type.numpy)

    return element_shape


@_list_op(
    "TensorListResize",
    "input_handle: variant, size: int32 -> output_handle: variant",
    _whole_list_work,
)
def tensor_list_resize(site: Site) -> Body:
    def resize(handle: Tensor, size: Tensor) -> Tensor:
        tensors, length = _open(handle), _count(size, "size")
        if length < tensors.elements.length:
            return boxed(tensors.holding(Elements.of(tensors.elements.items()[:length])))
        return boxed(tensors.holding(replace(tensors.elements, length=length)))

    return resize


@_list_op(
    "TensorListGetItem",
    "input_handle: variant, index: int32, element_shape: Tshape -> item: element_dtype",
    Tshape=INDICES,
)
def tensor_list_get_item(site: Site, *, element_dtype: DType) -> Body:
    def get(handle: Tensor, index: Tensor, element_shape: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        item = _item(tensors, index.item())
        return _unset_item(tensors, element_shape) if item is None else item

    return get


@_list_op(
    "TensorListSetItem",
    "input_handle: variant, index: int32, item: element_dtype -> output_handle: variant",
)
def tensor_list_set_item(
    site: Site, *, element_dtype: DType, resize_if_index_out_of_bounds: bool = False
) -> Body:
    def set_item(handle: Tensor, position: Tensor, item: Tensor) -> Tensor:
        tensors, index = _open(handle, element_dtype), position.item()
        if index < 0 or (index >= tensors.elements.length and not resize_if_index_out_of_bounds):
            raise _out_of_range(index, tensors)
        merge_shapes(tensors.shape, item.shape)
        return boxed(tensors.holding(tensors.elements.set(index, item)))

    return set_item


@_list_op(
    "TensorListPushBack", "input_handle: variant, tensor: element_dtype -> output_handle: variant"
)
def tensor_list_push_back(site: Site, *, element_dtype: DType) -> Body:
    def push(handle: Tensor, item: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        length = tensors.elements.length
        if tensors.capacity != -1 and length >= tensors.capacity:
            raise ValueError(f"the list is full: max_num_elements is {tensors.capacity}")
        merge_shapes(tensors.shape, item.shape)
        return boxed(tensors.holding(tensors.elements.set(length, item)))

    return push


@_list_op(
    "TensorListPopBack",
    "input_handle: variant, element_shape: int32 -> output_handle: variant, tensor: element_dtype",
)
def tensor_list_pop_back(site: Site, *, element_dtype: DType) -> Body:
    def pop(handle: Tensor, element_shape: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        if not tensors.elements.length:
            raise ValueError("cannot pop from an empty list")
        item = tensors.elements.get(tensors.elements.length - 1)
        if item is None:
            shape = known_shape(merge_shapes(_shape(element_shape), tensors.shape))
            item = zeros(shape, element_dtype.numpy)
        return boxed(tensors.holding(tensors.elements.without_last())), item

    return pop


@_list_op(
    "TensorListStack",
    "input_handle: variant, element_shape: int32 -> tensor: element_dtype",
    _whole_list_work,
    fresh=True,
)
def tensor_list_stack(site: Site, *, element_dtype: DType, num_elements: int = -1) -> Body:
    def stack(handle: Tensor, element_shape: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        if num_elements not in (-1, tensors.elements.length):
            raise ValueError(f"expected {num_elements} elements, not {tensors.elements.length}")
        shape = merge_shapes(_shape(element_shape), tensors.shape)
        return stacked(tensors.elements.items(), shape, element_dtype)

    return stack


@_list_op(
    "TensorListGather",
    "input_handle: variant, indices: int32, element_shape: int32 -> values: element_dtype",
    _whole_list_work,
    fresh=True,
)
def tensor_list_gather(site: Site, *, element_dtype: DType) -> Body:
    def gather(handle: Tensor, indices: Tensor, element_shape: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        items = [_item(tensors, index) for index in indices.ravel().tolist()]
        return stacked(items, merge_shapes(_shape(element_shape), tensors.shape), element_dtype)

    return gather


@_list_op(
    "TensorListConcatV2",
    "input_handle: variant, element_shape: shape_type, leading_dims: int64"
    " -> tensor: element_dtype, lengths: int64",
    _whole_list_work,
    shape_type=INDICES,
    fresh=True,
)
def tensor_list_concat(site: Site, *, element_dtype: DType) -> Body:
    def concat(handle: Tensor, element_shape: Tensor, leading_dims: Tensor) -> Tensor:
        tensors = _open(handle, element_dtype)
        shape = merge_shapes(_shape(element_shape), tensors.shape)
        items = tensors.elements.items()
        found = {item.shape for item in items if item is not None}
        if () in (shape, *found):
            raise ValueError("elements must have rank 1 or more to be concatenated")
        tail = None if shape is None else shape[1:]
        for each in found:
            merge_shapes(shape, each)
            tail = merge_shapes(tail, each[1:])
        # An element that was never set is as long as leading_dims says, else as all the others.
        usual = {each[0] for each in found} or {-1 if shape is None else shape[0]}
        lengths = leading_dims.ravel().tolist()
        lengths += [usual.pop() if len(usual) == 1 else -1] * (len(items) - len(lengths))
        for index, item in enumerate(items):
            if item is None:
                full = known_shape((lengths[index], *known_shape(tail)))
                items[index] = zeros(full, element_dtype.numpy)
        return concatenated(items, tail, element_dtype)

    return concat
