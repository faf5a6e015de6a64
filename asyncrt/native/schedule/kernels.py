"""Separates what a statement's code depends on from what it is given when it is called.

Addresses, the size of the first axis, the numbers that vary and the range of *tasks* are all
arguments. So equal layers share one kernel, most batch sizes and lengths do too, and threads can
share out one call.
"""

import dataclasses
import math
from collections.abc import Collection
from typing import Any, NamedTuple

from asyncrt.native.graph.views import View
from asyncrt.native.schedule import statements as s
from asyncrt.native.schedule.statements import Access, Buffer, Nest, Number, Selection
from asyncrt.native.schedule.tiling import pace
from asyncrt.native.target import Target

SHARED_NANOSECONDS = 20_000  # A kernel that takes less is not worth sharing among threads.

_ENOUGH_TASKS = 64


class Kernel(NamedTuple):
    """All that code is generated from. It has no address, and no value that is an argument."""

    statement: Nest | Selection
    outer: tuple[int, ...] = ()  # the axes that a task's number is taken apart into
    inner: int | None = None  # the axis that each task loops over
    parameters: tuple[Number, ...] = ()  # whose values follow the addresses

    @property
    def key(self) -> str:
        return repr(self)  # Comparing the values would take -0.0 for 0.0.


def kernel_of(statement: Nest | Selection, target: Target) -> tuple[Kernel, list[int], int]:
    """Return the kernel, the values of its parameters, and the number of its tasks."""
    if isinstance(statement, Selection):
        return Kernel(statement._replace(buffers=(), rows=0)), [], statement.rows
    nest, tiles = statement, statement.tiles
    # A task's number is taken apart by division, so the innermost axis has a plain loop instead,
    # unless that would leave too few tasks to share.
    outer = [axis for axis in nest.tiling.order if tiles(axis) > 1]
    enough = math.prod(map(tiles, outer[:-1])) >= _ENOUGH_TASKS
    inner = outer.pop() if outer and (enough or nest.nanoseconds < SHARED_NANOSECONDS) else None
    given = {
        name: value
        for name, value in nest.numbers()
        if (name in nest.varying or (name == Number("size") and nest.rank))
        and _can_be_given(nest, name, value, target)
    }
    kernel = Kernel(_bare(nest, given, target), tuple(outer), inner, tuple(given))
    return kernel, list(given.values()), math.prod(map(tiles, outer))


def _can_be_given(nest: Nest, name: Number, value: int, target: Target) -> bool:
    """Whatever decides how the lanes of a vector are loaded must be a constant."""
    if name.kind == "size" and name.axis == len(nest.shape) - 1 >= nest.rank:
        return value >= 2 * math.prod(pace(nest, target))
    if name.kind != "stride":
        return True
    factors = nest.reduction.factors if nest.reduction else ()
    is_term = any(name.access in s.loads_of(factor) for factor in factors)
    # Sums along terms end up as one vector with a lane for each row.
    lanes = nest.tiling.row_axis if nest.is_along_terms and not is_term else nest.tiling.vector_axis
    return name.axis != lanes and abs(value) > 1 and not nest.accesses[name.access].panel_stride


def _bare(nest: Nest, given: Collection[Number], target: Target) -> Nest:
    """Each number that is given becomes 0, except the size of a reduction's last axis.

    That becomes the least size with the same `pace`, and the same terms left over after the last
    whole round, since the code depends on both.
    """

    def strides(place: int, view: View) -> tuple[int, ...]:
        numbered = enumerate(view.strides)
        return tuple(0 if Number("stride", axis, place) in given else n for axis, n in numbered)

    def blank(each: Any) -> Any:
        is_given = isinstance(each, s.Lookup) and Number("limit", access=each.access) in given
        return each._replace(limit=0) if is_given else each

    shape = [0 if Number("size", axis) in given else n for axis, n in enumerate(nest.shape)]
    reduction = nest.reduction
    if reduction is not None:
        reduction = reduction._replace(factors=[list(map(blank, f)) for f in reduction.factors])
        if not shape[-1]:
            each_round = math.prod(pace(nest, target))
            shape[-1] = 2 * each_round + nest.shape[-1] % each_round
    accesses = [
        Access(Buffer(0, buffer.dtype), View((), strides(place, view)), panel_stride)
        for place, (buffer, view, panel_stride) in enumerate(nest.accesses)
    ]
    return dataclasses.replace(
        nest,
        shape=tuple(shape),
        accesses=accesses,
        formula=list(map(blank, nest.formula)),
        reduction=reduction,
        row=blank(nest.row),
        nanoseconds=0.0,
        varying=(),
    )
