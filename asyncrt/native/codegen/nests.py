"""The code of one loop nest.

Every kernel is `void kernel(void **buffers, int64 begin, int64 end)`, and does a range of its
*tasks*, so that threads can share it. Addresses are arguments, so equal layers share one kernel.
"""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

from asyncrt.native.codegen import elementwise, vectors
from asyncrt.native.codegen.builder import I64, POINTER, Builder, Function, Type, Value
from asyncrt.native.codegen.series import multiply_add
from asyncrt.native.graph import identity
from asyncrt.native.schedule import statements as s
from asyncrt.native.schedule.tiling import weight
from asyncrt.native.target import Target

KERNEL_PARAMETERS = (POINTER, I64, I64)
SHARED_NANOSECONDS = 20_000  # A kernel that takes less is not worth sharing among threads.

_ENOUGH_TASKS = 64
_INDEPENDENT_SUMS = 8  # keep two multiply-add units busy, if each takes four cycles
_UNROLLED_INSTRUCTIONS = 260
_CACHE_LINE = 64
_INDEX = Type("u", 64)


class Kernel(NamedTuple):
    function: Function
    tasks: int


class _Point(NamedTuple):
    """Some lanes of a tile, by their distance along each axis from the tile's corner."""

    distances: dict[int, int]
    lanes: int

    def moved(self, distances: dict[int, int]) -> "_Point":
        return _Point(self.distances | distances, self.lanes)


def emit_nest(nest: s.Nest, target: Target) -> Kernel:
    return _NestWriter(nest, target).write()


def clamped(index: Value, limit: int) -> Value:
    """Even a checked index is clamped, since another thread may change an input meanwhile."""
    return index.convert(I64).convert(_INDEX).intrinsic("umin", limit - 1).convert(I64)


class _NestWriter:
    def __init__(self, nest: s.Nest, target: Target) -> None:
        self._nest = nest
        self._target = target
        self._builder = Builder(None, *KERNEL_PARAMETERS, scales_floats=target.scales_floats)
        self._axis, width, row_axis, rows, _ = nest.tiling
        self._along_terms = self._axis is not None and self._axis >= nest.rank
        self._extents = [
            width if axis == self._axis else rows if axis == row_axis else 1
            for axis in range(nest.rank)
        ]
        self._columns = [_Point({}, 1)]
        if self._axis is not None and not self._along_terms:
            starts = range(0, width, target.lanes)
            self._columns = [_Point({self._axis: i}, min(target.lanes, width - i)) for i in starts]
        self._rows = [{}] if row_axis is None else [{row_axis: row} for row in range(rows)]
        self._loaded: dict[tuple[Value, int, int], Value] = {}  # within one basic block

    def _tiles(self, axis: int) -> int:
        return -(-self._nest.shape[axis] // self._extents[axis])

    def write(self) -> Kernel:
        builder, nest = self._builder, self._nest
        table, begin, end = builder.parameters
        pointers = [
            self._offset(table.offset(place, POINTER).load(POINTER), place, access.view.offset)
            for place, access in enumerate(nest.accesses)
        ]
        if (row := nest.row) is not None:
            index = clamped(self._load(pointers, row.access, _Point({}, 1)), row.limit)
            pointers[0] = self._offset(pointers[0], 0, index * row.stride)
        # A task's number is taken apart by division, so the innermost axis has a plain loop
        # instead, unless that would leave too few tasks to share.
        outer = [axis for axis in nest.tiling.order if self._tiles(axis) > 1]
        enough = math.prod(map(self._tiles, outer[:-1])) >= _ENOUGH_TASKS
        inner = outer.pop() if outer and (enough or nest.nanoseconds < SHARED_NANOSECONDS) else None
        tasks = math.prod(map(self._tiles, outer))

        def task(number: Value, _: object) -> None:
            corner, number = pointers, number.convert(_INDEX)
            for axis in reversed(outer[1:]):
                corner = self._to_tile(corner, axis, number % self._tiles(axis))
                number = number / self._tiles(axis)
            if outer:
                corner = self._to_tile(corner, outer[0], number)
            if inner is None:
                self._tile(corner)
            else:
                count = self._tiles(inner)
                builder.count(0, count, lambda i, _: self._tile(self._to_tile(corner, inner, i)))

        if tasks == 1:
            builder.count(0, 1, task)
        else:
            builder.count(begin, end, task)
        builder.ret()
        return Kernel(builder.finish(), tasks)

    def _offset(self, pointer: Value, place: int, count: Value | int) -> Value:
        return pointer.offset(count, vectors.stored_type(self._nest.accesses[place].buffer.dtype))

    def _moved(self, pointers: Sequence[Value], axis: int, distance: Value) -> list[Value]:
        strides = [access.view.strides[axis] for access in self._nest.accesses]
        return [
            self._offset(pointer, place, distance * stride) if stride else pointer
            for place, (pointer, stride) in enumerate(zip(pointers, strides, strict=True))
        ]

    def _to_tile(self, pointers: Sequence[Value], axis: int, number: Value) -> list[Value]:
        size, extent = self._nest.shape[axis], self._extents[axis]
        start = number * extent
        if size % extent:
            start = start.intrinsic("umin", size - extent)
        moved = self._moved(pointers, axis, start)
        for place, access in enumerate(self._nest.accesses):
            if access.panel_stride and axis == self._axis:
                moved[place] = self._offset(pointers[place], place, number * access.panel_stride)
        return moved

    def _tile(self, pointers: list[Value]) -> None:
        points = [column.moved(row) for row in self._rows for column in self._columns]
        if self._nest.reduction is None:
            self._finish(pointers, points, [None] * len(points))
            return
        totals = self._reduce(pointers, points)
        if (
            len(self._rows) > 1
            and len(points) * weight(self._nest.formula) > _UNROLLED_INSTRUCTIONS
        ):
            self._finish_row_by_row(pointers, totals)
        else:
            self._finish(pointers, points, totals)

    def _finish(
        self, pointers: list[Value], points: Sequence[_Point], totals: Sequence[Value | None]
    ) -> None:
        self._loaded = {}
        for point, total in zip(points, totals, strict=True):
            value = self._evaluate(self._nest.formula, pointers, point, total).splat(point.lanes)
            vectors.store(self._address(pointers, 0, point), value, self._stride(0), self._target)

    def _finish_row_by_row(self, pointers: list[Value], totals: list[Value]) -> None:
        """A long epilogue is a loop over the rows, so that its code is not repeated for each."""
        assert self._nest.reduction is not None
        dtype, lanes, columns = self._nest.reduction.dtype, self._target.lanes, self._columns
        element, (row_axis,) = vectors.stored_type(dtype), self._rows[0]
        spilled = self._builder.stack(element, len(totals) * lanes)
        for place, total in enumerate(totals):
            vectors.store(spilled.offset(place * lanes, element), total, 1, self._target)

        def finish(row: Value, _: object) -> None:
            first = spilled.offset(row * (len(columns) * lanes), element)
            its_totals = [
                vectors.load(first.offset(i * lanes, element), dtype, each.lanes, 1, self._target)
                for i, each in enumerate(columns)
            ]
            self._finish(self._moved(pointers, row_axis, row), columns, its_totals)

        self._builder.count(0, len(self._rows), finish)

    def _reduce(self, pointers: list[Value], points: list[_Point]) -> list[Value]:
        """Emit the loops over the reduced axes, and return the total for each point."""
        nest, builder, reduction = self._nest, self._builder, self._nest.reduction
        assert reduction is not None
        last = len(nest.shape) - 1
        size = nest.shape[last]
        # Along the last axis each step takes one term, or a vector of them.
        step = min(self._target.lanes, vectors.power_of_two(size)) if self._along_terms else 1
        steps = -(-size // step)
        # A small tile keeps several sums for each point, so that none waits for the one before.
        ways = max(1, min(_INDEPENDENT_SUMS // len(points), steps // 2, 4))
        budget = _UNROLLED_INSTRUCTIONS // (len(points) * sum(map(weight, reduction.factors)))
        unrolled = steps if steps <= budget else ways
        loops = list(range(nest.rank, last))
        taps: list[dict[int, int]] = [{}]
        while loops and steps * len(taps) * nest.shape[loops[-1]] <= budget:
            axis = loops.pop()
            taps = [{axis: i} | tap for i in range(nest.shape[axis]) for tap in taps]

        def run(at: list[Value], sums: list[Value], starts: range) -> list[Value]:
            self._loaded, sums = {}, sums.copy()
            for turn, (tap, start) in enumerate(itertools.product(taps, starts)):
                if (ahead := nest.next_panel) is not None:
                    first = self._address(at, ahead, _Point(tap | {last: start}, 1))
                    for line in range(0, 4 * nest.accesses[ahead].view.strides[last], _CACHE_LINE):
                        vectors.prefetch(first.offset(line))
                for place, point in enumerate(points, turn % ways * len(points)):
                    lanes = min(step, size - start) if self._along_terms else point.lanes
                    term = _Point(point.distances | tap | {last: start}, lanes)
                    sums[place] = self._accumulate(sums[place], at, term)
            return sums

        def innermost(at: list[Value], sums: list[Value]) -> list[Value]:
            stride = unrolled * step
            rounds = size // stride if unrolled < steps else 0
            if rounds:
                starts = range(0, stride, step)
                sums = builder.count(
                    0,
                    rounds,
                    lambda i, sums: run(self._moved(at, last, i * stride), sums, starts),
                    sums,
                )
            return run(at, sums, range(rounds * stride, size, step))

        start = identity(reduction.function, reduction.dtype)
        types = [Type.of(reduction.dtype, max(step, point.lanes)) for point in points]
        sums = [builder.constant(type, start) for type in types] * ways
        sums = self._over(loops, pointers, sums, innermost)
        return [self._total(sums[place :: len(points)]) for place in range(len(points))]

    def _over(
        self,
        axes: list[int],
        pointers: list[Value],
        sums: list[Value],
        innermost: Callable[[list[Value], list[Value]], list[Value]],
    ) -> list[Value]:
        """Emit a loop over each of `axes`, which carries the sums."""
        if not axes:
            return innermost(pointers, sums)

        def step(index: Value, sums: list[Value]) -> list[Value]:
            return self._over(axes[1:], self._moved(pointers, axes[0], index), sums, innermost)

        return self._builder.count(0, self._nest.shape[axes[0]], step, sums)

    def _accumulate(self, total: Value, pointers: list[Value], point: _Point) -> Value:
        assert self._nest.reduction is not None
        function, dtype, factors = self._nest.reduction
        terms = [self._evaluate(factor, pointers, point) for factor in factors]
        if point.lanes < total.type.lanes:
            filler = identity(function, dtype)
            terms = [term.splat(point.lanes).resize(total.type.lanes, filler) for term in terms]
        if len(terms) == 1:
            return self._combine(total, terms[0])
        x, y = terms
        return multiply_add(x, y, total) if dtype.kind == "f" else total + x * y

    def _combine(self, x: Value, y: Value) -> Value:
        assert self._nest.reduction is not None
        return elementwise.apply(self._nest.reduction.function, self._nest.reduction.dtype, [x, y])

    def _total(self, sums: list[Value]) -> Value:
        while len(sums) > 1:
            sums = [*sums[2:], self._combine(sums[0], sums[1])]
        (total,) = sums
        while self._along_terms and (half := total.type.lanes // 2):
            total = self._combine(total.shuffle(range(half)), total.shuffle(range(half, 2 * half)))
        return total

    def _evaluate(
        self, formula: s.Formula, pointers: list[Value], point: _Point, total: Value | None = None
    ) -> Value:
        values: list[Value] = []
        for instruction in formula:
            match instruction:
                case s.Load(place):
                    values.append(self._load(pointers, place, point))
                case s.Lookup():
                    index = values[instruction.position]
                    values.append(self._look_up(pointers, instruction, index, point))
                case s.Literal(number, dtype):
                    values.append(self._builder.constant(Type.of(dtype), number))
                case s.Apply(function, dtype, operands):
                    values.append(elementwise.apply(function, dtype, [values[i] for i in operands]))
                case s.Total():
                    assert total is not None
                    values.append(total)
        return values[-1]

    def _distance(self, place: int, point: _Point) -> int:
        strides = self._nest.accesses[place].view.strides
        return sum([strides[axis] * distance for axis, distance in point.distances.items()])

    def _address(self, pointers: list[Value], place: int, point: _Point) -> Value:
        return self._offset(pointers[place], place, self._distance(place, point))

    def _stride(self, place: int) -> int:
        return 0 if self._axis is None else self._nest.accesses[place].view.strides[self._axis]

    def _load(self, pointers: list[Value], place: int, point: _Point) -> Value:
        access, stride = self._nest.accesses[place], self._stride(place)
        distance, lanes = self._distance(place, point), point.lanes if stride else 1
        key = (pointers[place], distance, lanes)
        if key not in self._loaded:
            address = self._offset(pointers[place], place, distance)
            read = vectors.power_of_two(lanes) if access.panel_stride else lanes
            value = vectors.load(address, access.buffer.dtype, read, stride, self._target)
            self._loaded[key] = value.resize(lanes)
        return self._loaded[key]

    def _look_up(
        self, pointers: list[Value], lookup: s.Lookup, index: Value, point: _Point
    ) -> Value:
        place = lookup.access
        dtype, stride = self._nest.accesses[place].buffer.dtype, self._stride(place)
        distance = clamped(index, lookup.limit) * lookup.stride + self._distance(place, point)
        if distance.type.lanes == 1:
            address = self._offset(pointers[place], place, distance)
            return vectors.load(address, dtype, point.lanes, stride, self._target)
        distance += vectors.steps(index, point.lanes, stride).convert(I64)
        return vectors.gather(self._offset(pointers[place], place, distance), dtype)
