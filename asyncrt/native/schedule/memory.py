"""The memory plan: all temporaries share one arena, in which each has a fixed offset."""

import bisect
import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from asyncrt.native import background
from asyncrt.native.graph.nodes import Array, DType
from asyncrt.native.schedule.statements import Buffer, Schedule, While, buffers_of, walk

ALIGNMENT = 64  # a cache line, and the widest vector


def allocate(shape: Sequence[int], dtype: DType) -> Array:
    """An uninitialised array that starts at a cache line."""
    size = math.prod(shape) * dtype.itemsize
    spacious = np.empty(size + ALIGNMENT, np.uint8)
    start = -spacious.ctypes.data % ALIGNMENT
    return spacious[start : start + size].view(dtype).reshape(shape)


class MemoryPlan(NamedTuple):
    offsets: dict[Buffer, int]  # in bytes
    size: int


def plan_memory(schedule: Schedule) -> MemoryPlan:
    """Give each temporary the first gap that is free for all its life."""
    offsets, size = {}, 0
    taken: list[tuple[int, int, int]] = []  # from, to, and until which statement
    for buffer, (first, last) in _lifetimes(schedule).items():
        background.pause()
        taken = [entry for entry in taken if entry[2] >= first]
        length = -(-buffer.size * buffer.dtype.itemsize // ALIGNMENT) * ALIGNMENT
        offset = 0
        for start, stop, _ in taken:
            if offset + length <= start:
                break
            offset = stop
        bisect.insort(taken, (offset, offset + length, last))
        offsets[buffer] = offset
        size = max(size, offset + length)
    return MemoryPlan(offsets, size)


def _lifetimes(schedule: Schedule) -> dict[Buffer, tuple[int, int]]:
    """The first and last statement that needs each temporary, in the order of the first."""
    external = {*schedule.inputs, *schedule.outputs}
    lifetimes: dict[Buffer, tuple[int, int]] = {}
    loops: list[tuple[int, int]] = []
    for time, statement in enumerate(walk(schedule.statements)):
        loops = [(start, end) for start, end in loops if end >= time]
        if isinstance(statement, While):
            loops.append((time, time + sum(1 for _ in walk(statement.body))))
        for buffer in buffers_of(statement):
            if buffer.array is None and buffer not in external:
                first, last = lifetimes.get(buffer, (time, time))
                # What a loop takes from outside must last for all its iterations.
                ends = [end for start, end in loops if first < start]
                lifetimes[buffer] = (first, max(last, time, *ends))
    return lifetimes
