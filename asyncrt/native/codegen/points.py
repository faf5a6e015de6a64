"""Addresses, loads and formulas at the points of one nest.

Code moves through a nest with one pointer for each access. Within a tile, every element is at a
fixed distance from those pointers, which is a constant unless the kernel is given a stride.
"""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple, TypeAlias

from asyncrt.native.codegen import elementwise, vectors
from asyncrt.native.codegen.builder import I64, Builder, Type, Value
from asyncrt.native.schedule import statements as s
from asyncrt.native.target import Target, power_of_two

INDEX = Type("u", 64)

Pointers: TypeAlias = Sequence[Value]


class Point(NamedTuple):
    """Some elements of a tile, by their distance along each axis from the tile's corner."""

    distances: dict[int, int]
    lanes: int = 1
    axis: int | None = None  # along which the lanes lie

    def moved(self, distances: dict[int, int]) -> "Point":
        return Point(self.distances | distances, self.lanes, self.axis)


class Elements:
    """Reads, computes and writes the elements of a nest."""

    def __init__(
        self, builder: Builder, nest: s.Nest, given: Mapping[s.Number, Value], target: Target
    ) -> None:
        self.builder = builder
        self.nest = nest
        self.target = target
        self._given = given
        self._loaded: dict[object, Value] = {}

    def given_size(self, axis: int) -> Value | None:
        return self._given.get(s.Number("size", axis))

    def _given_stride(self, place: int, axis: int) -> Value | None:
        return self._given.get(s.Number("stride", axis, place))

    def clamped(self, index: Value, lookup: s.Lookup) -> Value:
        """Even a checked index is clamped, since another thread may change an input meanwhile."""
        limit = self._given.get(s.Number("limit", access=lookup.access), lookup.limit)
        return index.convert(I64).convert(INDEX).intrinsic("umin", limit - 1).convert(I64)

    def begin_block(self) -> None:
        """Load everything afresh, since an earlier load may not have run on the way here."""
        self._loaded = {}

    def offset(self, pointer: Value, place: int, count: Value | int) -> Value:
        return pointer.offset(count, vectors.stored_type(self.nest.accesses[place].buffer.dtype))

    def moved(self, pointers: Pointers, axis: int, distance: Value) -> list[Value]:
        moved, distance = list(pointers), distance.convert(INDEX)
        for place, access in enumerate(self.nest.accesses):
            if stride := self._given_stride(place, axis) or access.view.strides[axis]:
                moved[place] = self.offset(pointers[place], place, distance * stride)
        return moved

    def address(self, pointers: Pointers, place: int, point: Point) -> Value:
        pointer, (fixed, given) = pointers[place], self._distance(place, point)
        for stride, count in given:
            pointer = self.offset(pointer, place, stride * count)
        return self.offset(pointer, place, fixed)

    def _distance(self, place: int, point: Point) -> tuple[int, tuple[tuple[Value, int], ...]]:
        """The constant part, and each stride that is given with how many times it is taken."""
        strides, counts = self.nest.accesses[place].view.strides, point.distances.items()
        given = [(self._given_stride(place, axis), count) for axis, count in counts if count]
        fixed = sum([strides[axis] * count for axis, count in counts])
        return fixed, tuple([(stride, count) for stride, count in given if stride is not None])

    def _stride(self, place: int, point: Point) -> int:
        return 0 if point.axis is None else self.nest.accesses[place].view.strides[point.axis]

    def store(self, pointers: Pointers, point: Point, value: Value) -> None:
        address, stride = self.address(pointers, 0, point), self._stride(0, point)
        vectors.store(address, value.splat(point.lanes), stride, self.target)

    def load(self, pointers: Pointers, place: int, point: Point) -> Value:
        """Of packed weights, this gives the point's elements for a whole group of terms."""
        access, stride = self.nest.accesses[place], self._stride(place, point)
        lanes = read = point.lanes if stride else 1
        if access.panel_stride:
            lanes, read, stride = lanes * stride, power_of_two(lanes) * stride, 1
        key = (pointers[place], self._distance(place, point), lanes)
        if key not in self._loaded:
            address = self.address(pointers, place, point)
            value = vectors.load(address, access.buffer.dtype, read, stride, self.target)
            self._loaded[key] = value.resize(lanes)
        return self._loaded[key]

    def evaluate(
        self,
        formula: s.Formula,
        pointers: Pointers,
        points: Sequence[Point],
        totals: Sequence[Value] = (),
    ) -> Sequence[Value]:
        """Compute a formula at several points, each instruction at all of them before the next."""
        values: list[Sequence[Value]] = []
        for instruction in formula:
            match instruction:
                case s.Load(place):
                    values.append([self.load(pointers, place, point) for point in points])
                case s.Lookup():
                    pairs = zip(values[instruction.position], points, strict=True)
                    values.append([self._look_up(pointers, instruction, *pair) for pair in pairs])
                case s.Literal(number, dtype):
                    values.append([self.builder.constant(Type.of(dtype), number)] * len(points))
                case s.Apply(function, dtype, operands):
                    at_points = zip(*[values[i] for i in operands], strict=True)
                    steps = [partial(elementwise.apply, function, dtype, at) for at in at_points]
                    values.append(self.builder.interleave(steps))
                case s.Total():
                    values.append(totals)
        return values[-1]

    def _look_up(self, pointers: Pointers, lookup: s.Lookup, index: Value, point: Point) -> Value:
        place = lookup.access
        dtype, stride = self.nest.accesses[place].buffer.dtype, self._stride(place, point)
        start, distance = self.address(pointers, place, point), self.clamped(index, lookup)
        distance *= lookup.stride
        if distance.type.lanes == 1:
            address = self.offset(start, place, distance)
            return vectors.load(address, dtype, point.lanes, stride, self.target)
        distance += vectors.steps(index, point.lanes, stride).convert(I64)
        return vectors.gather(self.offset(start, place, distance), dtype)
