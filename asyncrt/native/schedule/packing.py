"""Lays constant weights out in the order in which a product's tiles read them."""

import weakref
from typing import Any

from asyncrt.native import background
from asyncrt.native.graph.nodes import Array
from asyncrt.native.graph.tensors import viewed
from asyncrt.native.graph.views import View
from asyncrt.native.schedule import memory
from asyncrt.native.schedule.statements import Access, Buffer, Nest, Tiling
from asyncrt.native.schedule.tiling import packable
from asyncrt.native.target import Target, power_of_two

# Code for other shapes of the same model finds its panels here. The key has the address of the
# original weights, which stays theirs because whatever holds the panels holds them too.
_packed: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()
_by_width: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


def is_packed(nest: Nest, tiling: Tiling) -> bool:
    arrays = [nest.accesses[place].buffer.array for place in packable(nest)]
    return any(_width_key(array, tiling) in _by_width for array in arrays if array is not None)


def _width_key(weights: Array, tiling: Tiling) -> object:
    return weights.ctypes.data, tiling.width, tiling.group


def pack(nest: Nest, target: Target) -> None:
    """Replace each constant factor by panels: one for each tile along the vector axis."""
    axis = nest.tiling.vector_axis
    if axis is None or axis >= nest.rank:
        return
    for place in packable(nest):
        if nest.accesses[place].view.strides[axis]:
            nest.accesses[place] = _panels(nest, nest.accesses[place], axis, target)


def _panels(nest: Nest, access: Access, axis: int, target: Target) -> Access:
    buffer, view, _ = access
    assert buffer.array is not None
    varying = [other for other, stride in enumerate(view.strides) if stride and other != axis]
    source = view.with_axes([*varying, axis])
    size, width, group = nest.shape[axis], nest.tiling.width, nest.tiling.group
    # A last vector that is not full is padded to a power of two, so that one load can read it.
    whole, rest = divmod(width, target.lanes // group)
    padded = whole * target.lanes // group + (rest and power_of_two(rest))
    *outer, terms = source.shape[:-1] or (1,)
    shape = (-(-size // width), *outer, -(-terms // group), padded, group)
    key = (buffer.array.ctypes.data, buffer.dtype, source, shape, width)
    if (panels := _packed.get(key)) is None:
        panels, weights = memory.allocate(shape, buffer.dtype), viewed(buffer.array, source)
        for number, panel in enumerate(panels):
            background.pause()
            start = min(number * width, size - width)
            _fill(panel, weights[..., start : start + width].reshape(*outer, terms, width))
        _packed[key] = panels
        if buffer.array.nbytes > target.cache_bytes // 4:
            _by_width[_width_key(buffer.array, nest.tiling)] = panels
    panel_stride, *steps, _, _, _ = View.dense(shape).strides
    strides = dict(zip(varying, [*steps, padded], strict=False)) | {axis: group}
    packed = View(nest.shape, tuple(strides.get(other, 0) for other in range(len(nest.shape))))
    return Access(Buffer(panels.size, buffer.dtype, panels), packed, panel_stride)


def _fill(panel: Array, weights: Array) -> None:
    """Lay [..., terms, columns] out as [..., groups, columns, terms of a group]."""
    group, width = panel.shape[-1], weights.shape[-1]
    if panel.size > weights.size:
        panel.fill(0)
    for lane in range(group):
        part = weights[..., lane::group, :]
        panel[..., : part.shape[-2], :width, lane] = part
