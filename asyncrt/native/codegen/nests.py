"""The code of one loop nest.

Every kernel is `void kernel(void **buffers, int64 begin, int64 end)`, and does that range of its
tasks. The values of its parameters follow the addresses in `buffers`.
"""

from collections.abc import Sequence

from asyncrt.native.codegen import vectors
from asyncrt.native.codegen.builder import I64, POINTER, Builder, Function, Value
from asyncrt.native.codegen.points import INDEX, Elements, Point, Pointers
from asyncrt.native.codegen.sums import UNROLLED_INSTRUCTIONS, Sums
from asyncrt.native.schedule import statements as s
from asyncrt.native.schedule.tiling import side_by_side, weight
from asyncrt.native.target import Target

KERNEL_PARAMETERS = (POINTER, I64, I64)


def emit_nest(
    nest: s.Nest,
    outer: Sequence[int],
    inner: int | None,
    parameters: Sequence[s.Number],
    target: Target,
) -> Function:
    return _NestWriter(nest, parameters, target).write(outer, inner)


class _NestWriter:
    def __init__(self, nest: s.Nest, parameters: Sequence[s.Number], target: Target) -> None:
        self._nest = nest
        self._target = target
        self._builder = Builder(None, *KERNEL_PARAMETERS, scales_floats=target.scales_floats)
        table, places = self._builder.parameters[0], enumerate(parameters, len(nest.accesses))
        given = {name: table.offset(place, POINTER).load(INDEX) for place, name in places}
        self._elements = Elements(self._builder, nest, given, target)
        vector_axis, width, row_axis, rows, _, group = nest.tiling
        self._columns = [Point({})]
        if vector_axis is not None and not nest.is_along_terms:
            lanes = target.lanes // group
            self._columns = [
                Point({vector_axis: start}, min(lanes, width - start), vector_axis)
                for start in range(0, width, lanes)
            ]
        self._rows = [{}] if row_axis is None else [{row_axis: row} for row in range(rows)]

    def _tiles(self, axis: int) -> Value:
        size, extent = self._elements.given_size(axis), self._nest.extent(axis)
        if size is None:
            return self._builder.constant(INDEX, self._nest.tiles(axis))
        return (size + (extent - 1)) / extent

    def write(self, outer: Sequence[int], inner: int | None) -> Function:
        builder, nest, elements = self._builder, self._nest, self._elements
        table, begin, end = builder.parameters
        pointers = [table.offset(i, POINTER).load(POINTER) for i in range(len(nest.accesses))]
        if (row := nest.row) is not None:
            index = elements.clamped(elements.load(pointers, row.access, Point({})), row)
            pointers[0] = elements.offset(pointers[0], 0, index * row.stride)

        def task(number: Value, _: object) -> None:
            corner, number = pointers, number.convert(INDEX)
            for axis in reversed(outer[1:]):
                corner = self._to_tile(corner, axis, number % self._tiles(axis))
                number = number / self._tiles(axis)
            if outer:
                corner = self._to_tile(corner, outer[0], number)
            if inner is None:
                self._tile(corner)
            else:
                count = self._tiles(inner).convert(I64)
                builder.count(0, count, lambda i, _: self._tile(self._to_tile(corner, inner, i)))

        if not outer:
            builder.count(0, 1, task)
        else:
            builder.count(begin, end, task)
        builder.ret()
        return builder.finish()

    def _to_tile(self, pointers: Pointers, axis: int, number: Value) -> list[Value]:
        size, extent = self._nest.shape[axis], self._nest.extent(axis)
        start = number * extent
        if (given := self._elements.given_size(axis)) is not None and extent > 1:
            start = start.intrinsic("umin", (given - extent).convert(start.type))
        elif size % extent:
            start = start.intrinsic("umin", size - extent)
        moved = self._elements.moved(pointers, axis, start)
        for place, access in enumerate(self._nest.accesses):
            if access.panel_stride and axis == self._nest.tiling.vector_axis:
                panel = number * access.panel_stride
                moved[place] = self._elements.offset(pointers[place], place, panel)
        return moved

    def _tile(self, pointers: Pointers) -> None:
        nest = self._nest
        points = [column.moved(row) for row in self._rows for column in self._columns]
        if nest.reduction is None:
            self._finish(pointers, points, ())
            return
        totals = Sums(self._elements, points).emit(pointers)
        if nest.is_along_terms:
            self._finish(pointers, [Point({}, len(points), nest.tiling.row_axis)], totals)
        elif len(self._rows) > 1 and len(points) * weight(nest.formula) > UNROLLED_INSTRUCTIONS:
            self._finish_row_by_row(pointers, totals)
        else:
            self._finish(pointers, points, totals)

    def _finish(self, pointers: Pointers, points: Sequence[Point], totals: Sequence[Value]) -> None:
        elements, formula = self._elements, self._nest.formula
        elements.begin_block()
        count = side_by_side(formula)
        for start in range(0, len(points), count):
            some = slice(start, start + count)
            values = elements.evaluate(formula, pointers, points[some], totals[some])
            for point, value in zip(points[some], values, strict=True):
                elements.store(pointers, point, value)

    def _finish_row_by_row(self, pointers: Pointers, totals: list[Value]) -> None:
        """A long epilogue is a loop over the rows, so that its code is not repeated for each."""
        assert self._nest.reduction is not None
        dtype, lanes, height = self._nest.reduction.dtype, self._target.lanes, len(self._rows)
        element, (row_axis,) = vectors.stored_type(dtype), self._rows[0]
        spilled = self._builder.stack(element, len(totals) * lanes)
        for place, total in enumerate(totals):
            vectors.store(spilled.offset(place * lanes, element), total, 1, self._target)
        most = max(1, side_by_side(self._nest.formula) // len(self._columns))
        rows = max(rows for rows in range(1, most + 1) if not height % rows)
        points = [column.moved(row) for row in self._rows[:rows] for column in self._columns]

        def finish(number: Value, _: object) -> None:
            first = spilled.offset(number * (len(points) * lanes), element)
            its_totals = [
                vectors.load(first.offset(i * lanes, element), dtype, each.lanes, 1, self._target)
                for i, each in enumerate(points)
            ]
            moved = self._elements.moved(pointers, row_axis, number * rows)
            self._finish(moved, points, its_totals)

        self._builder.count(0, height // rows, finish)
