"""The loops of a reduction, which keep a running *sum* in a register for each point of a tile.

The lanes of a sum are used in one of three ways. Most often each is another column of the result.
Where the terms lie side by side in memory, each lane takes other terms of one point, and the lanes
are combined at the end. A product with too few columns to fill a vector does both: it gives each
column a small *group* of lanes.
"""

import itertools
from collections.abc import Sequence

from asyncrt.native.codegen import elementwise, vectors
from asyncrt.native.codegen.builder import I64, Type, Value
from asyncrt.native.codegen.points import Elements, Point, Pointers
from asyncrt.native.codegen.series import multiply_add
from asyncrt.native.graph import identity
from asyncrt.native.schedule.statements import loads_of
from asyncrt.native.schedule.tiling import pace, weight
from asyncrt.native.target import power_of_two

UNROLLED_INSTRUCTIONS = 260

_FEW_STEPS = 4
_CACHE_LINE = 64


class Sums:
    def __init__(self, elements: Elements, points: Sequence[Point]) -> None:
        self._elements = elements
        self._points = points
        self._nest = nest = elements.nest
        assert nest.reduction is not None
        self._function, self._dtype, self._factors = nest.reduction
        self._last = len(nest.shape) - 1
        self._size = nest.shape[self._last]
        self._step, self._ways = pace(nest, elements.target)
        steps = -(-self._size // self._step)
        self._unrolled = self._ways  # steps, in each round of the innermost loop
        self._loops = list(range(nest.rank, self._last))
        self._taps: list[dict[int, int]] = [{}]  # the points of the axes that are unrolled
        # Unrolled steps share their loads, and a crowded tile has no register to keep one in.
        is_crowded = 4 * len(points) >= 3 * elements.target.registers and steps > _FEW_STEPS
        if not is_crowded and not any(map(elements.given_size, [*self._loops, self._last])):
            self._unroll(steps)

    def _unroll(self, steps: int) -> None:
        shape = self._nest.shape
        budget = UNROLLED_INSTRUCTIONS // (len(self._points) * sum(map(weight, self._factors)))
        if steps <= budget:
            self._unrolled = steps
        while self._loops and steps * len(self._taps) * shape[self._loops[-1]] <= budget:
            axis = self._loops.pop()
            self._taps = [{axis: i} | tap for i in range(shape[axis]) for tap in self._taps]

    def emit(self, pointers: Pointers) -> list[Value]:
        """Return each point's total. Along terms, return one vector with a lane for each point."""
        builder, start = self._elements.builder, identity(self._function, self._dtype)
        types = [Type.of(self._dtype, point.lanes * self._step) for point in self._points]
        sums = [builder.constant(type, start) for type in types] * self._ways
        sums, count = self._over(self._loops, pointers, sums), len(self._points)
        totals = [self._together(sums[place::count]) for place in range(count)]
        if self._nest.is_along_terms:
            return [self._across_lanes(totals, self._step)]
        return list(map(self._within_groups, totals))

    def _over(self, axes: list[int], pointers: Pointers, sums: list[Value]) -> list[Value]:
        """Emit a loop over each of `axes`, and then over the last axis."""
        count, moved = self._elements.builder.count, self._elements.moved
        if axes:
            axis, *inner = axes

            def outer(index: Value, sums: list[Value]) -> list[Value]:
                return self._over(inner, moved(pointers, axis, index), sums)

            size = self._elements.given_size(axis)
            return count(0, size.convert(I64) if size else self._nest.shape[axis], outer, sums)
        stride = self._unrolled * self._step
        rounds = self._size // stride if stride < self._size else 0

        def round_(index: Value, sums: list[Value]) -> list[Value]:
            at = moved(pointers, self._last, index * stride)
            return self._steps(at, sums, range(0, stride, self._step))

        if (size := self._elements.given_size(self._last)) is not None:
            sums = count(0, (size / stride).convert(I64), round_, sums)
            pointers = moved(pointers, self._last, size - self._size)  # The tail is where it ends.
        elif rounds:
            sums = count(0, rounds, round_, sums)
        return self._steps(pointers, sums, range(rounds * stride, self._size, self._step))

    def _steps(self, pointers: Pointers, sums: list[Value], starts: range) -> list[Value]:
        self._elements.begin_block()
        sums = sums.copy()
        for turn, (tap, start) in enumerate(itertools.product(self._taps, starts)):
            term, count = tap | {self._last: start}, min(self._step, self._size - start)
            self._prefetch(pointers, Point(term))
            for place, point in enumerate(self._points, turn % self._ways * len(self._points)):
                factors = self._terms(pointers, point.moved(term), count)
                sums[place] = self._accumulate(sums[place], *factors)
        return sums

    def _prefetch(self, pointers: Pointers, point: Point) -> None:
        if (place := self._nest.next_panel) is not None:
            first = self._elements.address(pointers, place, point)
            size = 4 * self._step * self._nest.accesses[place].view.strides[self._last]
            for line in range(0, size, _CACHE_LINE):
                vectors.prefetch(first.offset(line))

    def _terms(self, pointers: Pointers, point: Point, count: int) -> list[Value]:
        """Each factor, for `count` terms from `point` on. Lanes past those change nothing."""
        values: list[Value] = []
        filler = identity(self._function, self._dtype)
        for factor in self._factors:
            is_packed = any(self._nest.accesses[place].panel_stride for place in loads_of(factor))
            if self._step == 1 or is_packed:
                values += self._elements.evaluate(factor, pointers, [point])
                continue
            along_terms = Point(point.distances, count, self._last)
            (value,) = self._elements.evaluate(factor, pointers, [along_terms])
            if count < self._step:
                value = value.splat(count).resize(self._step, filler)
            values.append(value.repeated(point.lanes))
        return values

    def _accumulate(self, total: Value, x: Value, y: Value | None = None) -> Value:
        if y is None:
            return self._combine(total, x)
        return multiply_add(x, y, total) if self._dtype.kind == "f" else total + x * y

    def _combine(self, x: Value, y: Value) -> Value:
        return elementwise.apply(self._function, self._dtype, [x, y])

    def _together(self, sums: list[Value]) -> Value:
        while len(sums) > 1:
            sums = [*sums[2:], self._combine(sums[0], sums[1])]
        return sums[0]

    def _within_groups(self, total: Value) -> Value:
        lanes, distance = range(total.type.lanes), self._step
        while distance := distance // 2:
            total = self._combine(total, total.shuffle([lane ^ distance for lane in lanes]))
        return total.shuffle(lanes[:: self._step]) if self._step > 1 else total

    def _across_lanes(self, sums: list[Value], run: int) -> Value:
        """Combine each `run` of neighbouring lanes, in all the vectors, into one lane of one.

        Two vectors are halved at a time, so that every instruction works on full ones.
        """
        wanted = len(sums) * sums[0].type.lanes // run
        sums = [*sums, *[sums[-1]] * (power_of_two(len(sums)) - len(sums))]
        while run > 1 or len(sums) > 1:
            pairs = zip(sums[::2], sums[1::2], strict=True)
            sums = [a.joined(b) for a, b in pairs] if len(sums) > 1 else sums
            if run > 1:
                lanes, half = range(sums[0].type.lanes), run // 2
                low, high = ([i for i in lanes if i // half % 2 == side] for side in (0, 1))
                sums, run = [self._combine(x.shuffle(low), x.shuffle(high)) for x in sums], half
        return sums[0].resize(wanted)
