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
    if len(packed) != 1 or axis is None or order[0] != axis or width == nest.shape[axis]:
        return
    (panels,) = packed
    if row_axis is None or any(panels.view.strides[other] for other in order[1:]):
        return
    tiles = [nest.tiles(other) for other in order[1:]]
    per_term = -(-panels.panel_stride // (nest.depth * math.prod(tiles)))
    strides = [0] * nest.rank + [per_term * s for s in View.dense(nest.shape[nest.rank :]).strides]
    for other, stride in zip(order[1:], View.dense(tiles).strides, strict=True):
        strides[other] = stride * per_term * nest.depth // nest.extent(other)
    nest.next_panel = len(nest.accesses)
    view = View(nest.shape, tuple(strides), panels.panel_stride)
    nest.accesses.append(panels._replace(view=view))
