"""Separates what a statement's code depends on from what it is given when it is called.

Addresses, the size of the first axis and the range of *tasks* are all arguments. So equal layers
share one kernel, most batch sizes and lengths do too, and threads can share out one call.
"""

import dataclasses
import math
from typing import NamedTuple

from asyncrt.native.graph.views import View
from asyncrt.native.schedule.statements import Access, Buffer, Nest, Selection

SHARED_NANOSECONDS = 20_000  # A kernel that takes less is not worth sharing among threads.

_ENOUGH_TASKS = 64


class Kernel(NamedTuple):
    """All that code is generated from. It has no address, and 0 for the size of its first axis."""

    statement: Nest | Selection
    outer: tuple[int, ...] = ()  # the axes that a task's number is taken apart into
    inner: int | None = None  # the axis that each task loops over

    @property
    def key(self) -> str:
        return repr(self)  # Comparing the values would take -0.0 for 0.0.


def kernel_of(statement: Nest | Selection) -> tuple[Kernel, int]:
    """Return the kernel, and the number of its tasks."""
    if isinstance(statement, Selection):
        return Kernel(statement._replace(buffers=(), rows=0)), statement.rows
    nest, tiles = statement, statement.tiles
    # A task's number is taken apart by division, so the innermost axis has a plain loop instead,
    # unless that would leave too few tasks to share.
    outer = [axis for axis in nest.tiling.order if tiles(axis) > 1]
    enough = math.prod(map(tiles, outer[:-1])) >= _ENOUGH_TASKS
    inner = outer.pop() if outer and (enough or nest.nanoseconds < SHARED_NANOSECONDS) else None
    accesses = [
        Access(Buffer(0, buffer.dtype), View((), view.strides), panel_stride)
        for buffer, view, panel_stride in nest.accesses
    ]
    shape = (0, *nest.shape[1:]) if nest.rank else nest.shape
    bare = dataclasses.replace(nest, shape=shape, accesses=accesses, nanoseconds=0.0)
    return Kernel(bare, tuple(outer), inner), math.prod(map(tiles, outer))
