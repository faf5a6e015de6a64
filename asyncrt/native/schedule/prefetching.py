"""Fetches a product's next weights from memory while its arithmetic is busy with these.

A large model's weights do not stay in a core's cache from one call to the next. So the first rows
that meet a panel would wait for memory, and the others would leave memory idle. Instead each tile
fetches its share of the next panel, a little at every step of its sum.
"""

import math

from asyncrt.native.graph.views import View
from asyncrt.native.schedule.statements import Nest


def prefetch_panels(nest: Nest) -> None:
    """Give a product whose weights are packed an access that runs one panel ahead of them."""
    axis, width, row_axis, _, order, _ = nest.tiling
    packed = [access for access in nest.accesses if access.panel_stride]
    if len(packed) != 1 or axis is None or width == nest.shape[axis]:
        return
    (panels,), inner = packed, order[order.index(axis) + 1 :]
    if row_axis not in inner or any(panels.view.strides[other] for other in inner):
        return
    tiles = [nest.tiles(other) for other in inner]
    per_term = -(-panels.view.strides[-1] // math.prod(tiles))
    terms = View.dense(nest.shape[nest.rank :]).strides
    strides = [*panels.view.strides[: nest.rank], *(per_term * stride for stride in terms)]
    for other, stride in zip(inner, View.dense(tiles).strides, strict=True):
        strides[other] = stride * per_term * nest.depth // nest.extent(other)
    nest.next_panel = len(nest.accesses)
    view = View(nest.shape, tuple(strides), panels.panel_stride)
    nest.accesses.append(panels._replace(view=view))
