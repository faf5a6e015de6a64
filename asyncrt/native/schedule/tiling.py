"""Chooses each nest's vector axis, tile and order of loops, by rough counts of cycles.

A tile is some rows of some vectors. In a matrix product each step of the reduction loads one
vector for each column of the tile and one number for each row, and multiplies every pair. So the
larger the tile, the fewer the loads for each product, until the sums no longer fit in registers.
"""

import math
from collections.abc import Callable, Iterator

from asyncrt.native.graph.tensors import own_size
from asyncrt.native.graph.views import View
from asyncrt.native.schedule.statements import (
    Access,
    Apply,
    Formula,
    Lookup,
    Nest,
    Tiling,
    loads_of,
)
from asyncrt.native.target import Target, power_of_two

_CYCLES_PER_NANOSECOND = 2.5
_BYTES_PER_NANOSECOND = 30
_ACROSS_LANES = 8  # the cycles that it takes to combine the lanes of a vector
_LOAD_CYCLES = 0.6
_SMALL_TILE = 8  # vectors: enough independent sums to keep the arithmetic units busy
_SIDE_BY_SIDE = 4  # vectors: with more, a polynomial's values would not stay in registers
_SHORT_SUM, _MOST_ROWS = 32, 16  # More rows would leave no room to unroll so few terms.
_CACHE_WAYS, _CACHE_WAY_BYTES = 8, 4096
_WORTH_PREFETCHING = 1 << 16  # bytes of weights
_CLOSE = 1.1  # A tile that is slower by less than this is better than another copy of the weights.
_SERIES = frozenset({"exp", "expm1", "log", "log1p", "tanh", "sigmoid", "erf", "erfc"})
_LANE_BY_LANE = frozenset({"sin", "cos", "power", "remainder"})


def weight(formula: Formula) -> int:
    """About how many machine instructions a formula takes for one vector."""
    functions = [each.function for each in formula if isinstance(each, Apply)]
    series, calls = (sum(map(names.__contains__, functions)) for names in (_SERIES, _LANE_BY_LANE))
    return len(formula) + 25 * series + 200 * calls


def side_by_side(formula: Formula) -> int:
    """How many vectors to compute at once, to hide the latency of a formula's polynomials."""
    return _SIDE_BY_SIDE if weight(formula) > len(formula) else 1


def pace(nest: Nest, target: Target) -> tuple[int, int]:
    """How many terms one step of a tiled reduction takes, and how many sums each point keeps.

    A small tile keeps several, so that no step waits for the one before.
    """
    _, width, _, rows, _, step = nest.tiling
    vectors = -(-width * step // target.lanes)
    if nest.is_along_terms:
        step = min(target.lanes, power_of_two(nest.shape[-1]))
    steps = -(-nest.shape[-1] // step)
    return step, max(1, min(_SMALL_TILE // (rows * vectors), steps // 2, 4))


def tile(nest: Nest, target: Target, is_packed: Callable[[Nest, Tiling], bool]) -> None:
    """Simplify the axes of `nest`, and set its tiling and its estimated time.

    `is_packed` says whether the code for another shape has the weights laid out for a tiling.
    """
    _merge_axes(nest)
    if not nest.shape:
        nest.nanoseconds = 2 + weight(nest.formula)
        return
    axes = range(len(nest.shape))
    axis = min(reversed(axes), key=lambda axis: _cycles(nest, axis, target))
    touched = sum(min(own_size(v), b.size) * b.dtype.itemsize for b, v, _ in nest.accesses)
    computing = _cycles(nest, axis, target) / _CYCLES_PER_NANOSECOND
    nest.nanoseconds = 2 + computing + touched / _BYTES_PER_NANOSECOND
    if axis >= nest.rank:
        _reorder(nest, [*(other for other in axes if other != axis), axis])
        nest.tiling = _along_terms(nest)
    elif nest.reduction is None:
        nest.tiling = _elementwise(nest, axis, target)
    else:
        groups = (1, 2, 4) if _can_group(nest, axis, target) else (1,)
        tiles = (each for group in groups for each in _register_tiles(nest, axis, group, target))
        ranked = sorted(tiles, key=lambda each: each[0])
        close = [tiling for cycles, tiling in ranked if cycles <= _CLOSE * ranked[0][0]]
        nest.tiling = next((tiling for tiling in close if is_packed(nest, tiling)), close[0])


def _reorder(nest: Nest, axes: list[int]) -> None:
    nest.rank = sum(axis < nest.rank for axis in axes)
    nest.accesses = [Access(buffer, view.with_axes(axes)) for buffer, view, _ in nest.accesses]
    nest.shape = nest.accesses[0].view.shape


def _merge_axes(nest: Nest) -> None:
    """Join neighbouring axes wherever every access steps evenly through both."""
    _reorder(nest, [axis for axis, size in enumerate(nest.shape) if size > 1])
    shape, kept = list(nest.shape), []
    for axis in range(len(shape)):
        inner = axis + 1
        if inner not in (nest.rank, len(shape)) and all(
            view.strides[axis] == view.strides[inner] * nest.shape[inner]
            for _, view, _ in nest.accesses
        ):
            shape[inner] *= shape[axis]
        else:
            kept.append(axis)
    nest.accesses = [
        Access(buffer, View(tuple(shape), view.strides, view.offset))
        for buffer, view, _ in nest.accesses
    ]
    _reorder(nest, kept)


def packable(nest: Nest) -> list[int]:
    """The accesses to constant factors of a product, which may be laid out in any order."""
    if nest.reduction is None or len(nest.reduction.factors) == 1:
        return []
    places = [place for factor in nest.reduction.factors for place in loads_of(factor)]
    accesses = [(place, nest.accesses[place]) for place in places]
    return [
        place
        for place, (buffer, view, _) in accesses
        if buffer.array is not None and own_size(view) <= buffer.size  # Windows overlap.
    ]


def _cycles(nest: Nest, axis: int, target: Target) -> float:
    """The time of the whole nest, if its vectors lie along `axis`."""
    size = nest.shape[axis]
    lanes = size / -(-size // target.lanes)
    free = packable(nest) if axis < nest.rank else []

    def per_vector(formula: Formula, *stored: int) -> float:
        places = [place for place in (*loads_of(formula), *stored) if place not in free]
        scattered = sum(nest.accesses[p].view.strides[axis] not in (0, 1) for p in places)
        for each in formula:
            if isinstance(each, Lookup):
                scattered += not nest.accesses[each.access].view.strides[axis]
        return weight(formula) / 4 + scattered * (4 + lanes)

    points = math.prod(nest.shape[: nest.rank])
    factors = nest.reduction.factors if nest.reduction else ()
    terms = points * nest.depth * sum(map(per_vector, factors)) / lanes
    if axis >= nest.rank:
        return terms + points * (_ACROSS_LANES + weight(nest.formula) / 4)
    return terms + points * (1 + per_vector(nest.formula, 0)) / lanes


def _vector_last(nest: Nest, axis: int) -> tuple[int, ...]:
    return (*(other for other in range(nest.rank) if other != axis), axis)


def _elementwise(nest: Nest, axis: int, target: Target) -> Tiling:
    size = nest.shape[axis]

    def cost(vectors: int) -> float:
        return -(-size // (vectors * target.lanes)) * (vectors + 0.5)

    together = side_by_side(nest.formula)
    vectors = min(range(1, 5 if weight(nest.formula) < 40 or together > 1 else 3), key=cost)
    is_last = nest.accesses[0].view.strides[axis] == 1
    order = _vector_last(nest, axis) if is_last else tuple(range(nest.rank))
    width = min(size, vectors * target.lanes)
    if not is_last or nest.rank < 2 or 2 * vectors > together:
        return Tiling(axis, width, None, 1, order)
    return Tiling(axis, width, order[-2], min(together // vectors, nest.shape[order[-2]]), order)


def _along_terms(nest: Nest) -> Tiling:
    """Several rows at once hide each other's latency, and share the loads of a common factor."""
    assert nest.reduction is not None
    axis, order = len(nest.shape) - 1, tuple(range(nest.rank))
    if not nest.rank:
        return Tiling(axis, 1, None, 1, order)
    size = nest.shape[nest.rank - 1]
    most = _SMALL_TILE if sum(map(weight, nest.reduction.factors)) < 8 else 2
    rows = min(range(1, min(most, size) + 1), key=lambda rows: -(-size // rows) * (rows + 1))
    return Tiling(axis, 1, nest.rank - 1, rows, order)


def _can_group(nest: Nest, axis: int, target: Target) -> bool:
    """Whether one load can fetch several terms of a row, and the weights be packed to match."""
    assert nest.reduction is not None
    loads = [place for factor in nest.reduction.factors for place in loads_of(factor)]
    weights = [place for place in packable(nest) if nest.accesses[place].view.strides[axis]]
    if len(loads) != 2 or len(weights) != 1 or not nest.shape[axis] % target.lanes:
        return False
    (rows,) = (nest.accesses[place].view for place in loads if place not in weights)
    columns = nest.accesses[weights[0]].view
    return rows.strides[-1] == 1 and not rows.strides[axis] and columns.strides[-1] != 0


def _register_tiles(
    nest: Nest, axis: int, group: int, target: Target
) -> Iterator[tuple[float, Tiling]]:
    """Yield each tile that fits in the registers, after the cycles that the nest takes with it."""
    assert nest.reduction is not None
    size, points = nest.shape[axis], math.prod(nest.shape[: nest.rank])
    loads = [nest.accesses[p] for factor in nest.reduction.factors for p in loads_of(factor)]
    columns = [load for load in loads if load.view.strides[axis]]
    is_matrix = len(nest.reduction.factors) == 2 and len(columns) == 1
    light = sum(map(weight, nest.reduction.factors)) < 8
    order = _order(nest, axis, columns[0], target) if is_matrix else _vector_last(nest, axis)
    row_axes: list[int | None] = [other for other in range(nest.rank) if other != axis]
    lanes = target.lanes // group
    depth = nest.depth // nest.shape[-1] * -(-nest.shape[-1] // group)
    for row_axis in row_axes or [None]:
        height = 1 if row_axis is None else nest.shape[row_axis]
        steps = [0 if row_axis is None else load.view.strides[row_axis] for load in loads]
        for vectors in range(1, min(_SMALL_TILE, -(-size // lanes)) + 1):
            most = (target.registers - 1) // vectors - 1 if is_matrix else 0
            most = min(most, _MOST_ROWS) if nest.shape[-1] < _SHORT_SUM else most
            if len(columns) == 2 and light:  # A depthwise convolution's rows share their loads.
                most = (target.registers // 2 - 2) // vectors
            most = max(most, (_SMALL_TILE if light else 2) // vectors)
            width = min(size, vectors * lanes)
            for rows in range(1, min(height, most) + 1):
                # With one vector, each product needs a load of its own, and those are slower.
                step = max(vectors * rows / 2, 3, is_matrix * (vectors + rows) * _LOAD_CYCLES)
                for load, stride in zip(loads, steps, strict=True):
                    count = rows if stride else 1
                    step += count * (vectors / 2 if load.view.strides[axis] else 1 / 4)
                    if count > _CACHE_WAYS and 4 * stride % _CACHE_WAY_BYTES == 0:
                        step += count  # These rows evict each other from the cache.
                if is_matrix and 4 * width * nest.depth > target.cache_bytes and rows < height:
                    step *= 1.2  # The panel leaves the cache before the next rows use it.
                tiles = -(-size // width) * -(-height // rows) * points / (size * height)
                ending = 10 + vectors * rows * (weight(nest.formula) / 2 + 3 * (group - 1))
                if row_axis is not None and row_axis != row_axes[-1]:
                    ending += 2 * rows  # Each of these rows is a stream of its own to the cache.
                cycles = tiles * (step * depth + ending)
                yield cycles, Tiling(axis, width, row_axis, rows, order, group)


def _order(nest: Nest, axis: int, columns: Access, target: Target) -> tuple[int, ...]:
    """Panels go outermost, so that each can be fetched during the one before.

    Each panel then reads all the rows again. So rows go outermost if they do not fit in the cache
    while the matrix of columns does, or if that matrix is too small to matter.
    """
    others = [other for other in range(nest.rank) if other != axis]
    batch = [other for other in others if columns.view.strides[other]]
    rows = [other for other in others if other not in batch]
    weights, count = 4 * nest.shape[axis] * nest.depth, math.prod(nest.shape[b] for b in batch)
    streamed = [access for access in nest.accesses if not access.view.strides[axis]]
    read_again = sum(4 * min(own_size(view), buffer.size) for buffer, view, _ in streamed)
    in_memory = weights * (1 if columns.buffer.array is None else count)
    if in_memory < _WORTH_PREFETCHING or weights <= target.cache_bytes < read_again / count:
        return (*batch, *rows, axis)
    return (*batch, axis, *rows)
