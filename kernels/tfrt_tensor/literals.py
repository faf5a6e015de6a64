"""Tensors that attributes spell out as a shape and a list of values."""

import math

import numpy as np

from asyncrt import ProgramError
from asyncrt.registry import dtypes, ir
from asyncrt_kernels.tfrt_tensor.layouts import Array, Shape, check_shape, format_list


def _items(name: str, attribute: ir.Attribute) -> tuple[ir.Attribute, ...]:
    if not isinstance(attribute, ir.ArrayAttr):
        raise ProgramError(f"{name!r} must be a list")
    return attribute.items


def element_dtype(name: str, element: ir.Attribute) -> dtypes.DType:
    """Return the dtype of a number or a string in the attribute `name`."""
    if isinstance(element, ir.StringAttr):
        return dtypes.BY_NAME["string"]
    if isinstance(element, ir.IntAttr | ir.FloatAttr) and element.type in dtypes.BY_MLIR:
        return dtypes.BY_MLIR[element.type]
    raise ProgramError(f"{name!r} holds something that no tensor can")


def read_dimensions(attribute: ir.Attribute) -> Shape:
    items = _items("shape", attribute)
    dimensions = tuple(item.value for item in items if isinstance(item, ir.IntAttr))
    if len(dimensions) != len(items):
        raise ProgramError("'shape' must be a list of integers")
    return dimensions


def read_values(name: str, attribute: ir.Attribute, dtype: dtypes.DType | None = None) -> Array:
    """Return a list as a vector. Without `dtype`, its first element decides."""
    items = _items(name, attribute)
    if dtype is None:
        dtype = element_dtype(name, items[0]) if items else dtypes.BY_NAME["int32"]
    values = []
    for item in items:
        if element_dtype(name, item) != dtype:
            raise ProgramError(f"every element of {name!r} must be of type {dtype.mlir}")
        values.append(item.value if isinstance(item, ir.StringAttr) else item.plain())
    return np.array(values, dtype.numpy)


def constant_tensor(shape: ir.Attribute, values: Array) -> Array:
    """Return a read-only tensor of `values`. A single one fills the shape."""
    dimensions = check_shape(read_dimensions(shape), values.itemsize)
    if values.size == math.prod(dimensions):
        tensor = values.reshape(dimensions)
    elif values.size == 1:
        tensor = np.full(dimensions, values.reshape(()))
    else:
        raise ProgramError(f"{values.size} values do not fill the shape {format_list(dimensions)}")
    tensor.flags.writeable = False
    return tensor
