"""Lays constant weights out in the order in which a product's tiles read them."""

import weakref
from typing import Any

import numpy as np

from asyncrt.native import background
from asyncrt.native.graph.nodes import Array
from asyncrt.native.graph.tensors import viewed
from asyncrt.native.graph.views import View
from asyncrt.native.schedule import memory
from asyncrt.native.schedule.statements import Access, Buffer, Nest
from asyncrt.native.schedule.tiling import packable
from asyncrt.native.target import Target

# Code for other shapes of the same model finds its panels here. The key has the address of the
# original weights, which stays theirs because whatever holds the panels holds them too.
_packed: weakref.WeakValueDictionary[Any, Array] = weakref.WeakValueDictionary()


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
    size, width = nest.shape[axis], nest.tiling.width
    # A last vector that is not full is padded to a power of two, so that one load can read it.
    whole, rest = divmod(width, target.lanes)
    padded = whole * target.lanes + (rest and 1 << (rest - 1).bit_length())
    shape = (-(-size // width), *source.shape[:-1], padded)
    key = (buffer.array.ctypes.data, buffer.dtype, source, width, padded)
    if (panels := _packed.get(key)) is None:
        panels, weights = memory.allocate(shape, buffer.dtype), viewed(buffer.array, source)
        panels[..., width:] = np.zeros((), buffer.dtype)
        for number, panel in enumerate(panels):
            background.pause()
            start = min(number * width, size - width)
            panel[..., :width] = weights[..., start : start + width]
        _packed[key] = panels
    panel_stride, *steps = View.dense(shape).strides
    strides = dict(zip([*varying, axis], steps, strict=True))
    packed = View(nest.shape, tuple(strides.get(other, 0) for other in range(len(nest.shape))))
    return Access(Buffer(panels.size, buffer.dtype, panels), packed, panel_stride)
