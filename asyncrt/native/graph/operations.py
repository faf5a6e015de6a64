"""The operations on tensors that are not elementwise."""

import math
from collections.abc import Collection, Hashable, Sequence

import numpy as np

from asyncrt.native.graph import nodes
from asyncrt.native.graph.nodes import INT64, Unsupported
from asyncrt.native.graph.tensors import (
    Like,
    Tensor,
    apply,
    as_tensors,
    own_size,
    squeezed,
    where,
    working_shape,
)
from asyncrt.native.graph.views import View

_WORTH_TRANSPOSING = 4  # the least number of times that each element of a factor is used
_SHORTEST_VECTOR = 4
_FEW_ROWS = 4
_LONGEST_SUM, _BLOCK = 4096, 1024  # terms


def reduce(function: str, x: Tensor, axes: Collection[int], keep_axes: bool = False) -> Tensor:
    """Combine along `axes` with "add", "multiply", "maximum", "minimum", "and" or "or"."""
    axes = {axis % x.ndim for axis in axes}
    kept = [1 if axis in axes else size for axis, size in enumerate(x.shape)]
    is_long = math.prod(x.shape[axis] for axis in axes) > _LONGEST_SUM
    if function == "add" and x.dtype.kind == "f" and is_long:
        result = _sum_in_blocks(x, axes)
    else:
        result = _reduce(function, [x], axes)
    return result.reshape(kept) if keep_axes else result


def _sum_in_blocks(x: Tensor, axes: Collection[int]) -> Tensor:
    """A running sum that is far larger than its terms loses their digits, so sum partial sums."""
    axis = max(axes, key=lambda axis: x.shape[axis])
    if x.shape[axis] <= _LONGEST_SUM:
        return reduce("add", reduce("add", x, [axis], keep_axes=True), axes)
    count, rest = divmod(x.shape[axis], _BLOCK)
    shape = (*x.shape[:axis], count, _BLOCK, *x.shape[axis + 1 :])
    blocks = x.along(axis, slice(count * _BLOCK)).reshape(shape)
    total = reduce("add", reduce("add", blocks, [axis + 1]), axes)
    return total + reduce("add", x.along(axis, slice(-rest, None)), axes) if rest else total


def _reduce(function: str, factors: Sequence[Tensor], axes: Collection[int]) -> Tensor:
    shape = factors[0].shape
    if 0 in shape:
        raise Unsupported("a tensor is empty")
    result = [size for axis, size in enumerate(shape) if axis not in axes]
    long_axes = [axis for axis, size in enumerate(shape) if size > 1]
    reduced = tuple(place for place, axis in enumerate(long_axes) if axis in axes)
    if not reduced:
        return math.prod(factors[1:], start=factors[0]).reshape(result)
    operands = [factor.transpose(long_axes) for factor in factors]
    node = nodes.Reduce(
        squeezed(result), factors[0].dtype, operands, function=function, axes=reduced
    )
    return Tensor.of(node).reshape(result)


def contract(
    a: Tensor,
    a_labels: Sequence[Hashable],
    b: Tensor,
    b_labels: Sequence[Hashable],
    labels: Sequence[Hashable],
) -> Tensor:
    """The sum of products, as in Einstein's notation. An axis of size 1 is broadcast."""
    if (ahead := _steps_ahead(a, b)) is not None:
        (steps, index), step = ahead, object()
        return take(contract(steps, [step, *a_labels], b, b_labels, [step, *labels]), index, 0)
    sizes: dict[Hashable, int] = dict.fromkeys(labels, 1)
    for label, size in zip([*a_labels, *b_labels], a.shape + b.shape, strict=True):
        sizes[label] = size if size != 1 else sizes.get(label, 1)
    factors = [labelled(a, a_labels, sizes), labelled(b, b_labels, sizes)]
    columns = [axis for axis, label in enumerate(labels) if sizes[label] > 1][-1:]
    if columns and factors[0].shape[columns[0]] >= _SHORTEST_VECTOR:
        factors = [_contiguous_along(columns[0], factor) for factor in factors]
    return _reduce("add", factors, range(len(labels), len(sizes)))


def _steps_ahead(a: Tensor, b: Tensor) -> tuple[Tensor, Tensor] | None:
    """All the values that `a` will have in a loop that `b` is constant in, and this step's index.

    A recurrent layer multiplies a few rows of its input at each step. One product for all steps,
    before the loop, reads the weights once instead of at every step.
    """
    node = a.node
    if not (isinstance(node, nodes.Gather) and node.in_turn and a.is_whole and a.ndim):
        return None
    table, index = node.operands
    view = table.view.reshaped(a.shape)
    invariant = max(table.scope.depth, b.scope.depth) < index.scope.depth
    if view is None or not invariant or a.size > _FEW_ROWS * a.shape[-1]:
        return None
    steps = View((node.limit, *view.shape), (node.stride, *view.strides), view.offset)
    scalar = Tensor(index.node, index.view.with_axes([]), index.scope)
    return Tensor(table.node, steps, table.scope), scalar


def labelled(x: Tensor, labels: Sequence[Hashable], sizes: dict[Hashable, int]) -> Tensor:
    """View `x` with an axis for each key of `sizes`. A repeated label takes a diagonal."""
    strides = dict.fromkeys(sizes, 0)
    for label, size, stride in zip(labels, x.shape, x.view.strides, strict=True):
        strides[label] += stride if size > 1 else 0
    return x.through(View(tuple(sizes.values()), tuple(strides.values()), x.view.offset))


def _contiguous_along(axis: int, factor: Tensor) -> Tensor:
    """Transpose a factor that is read many times, so that vectors can be loaded along `axis`."""
    strides = factor.view.strides
    reused = factor.size >= _WORTH_TRANSPOSING * own_size(factor.view)
    if strides[axis] in (0, 1) or not reused or factor.array is not None:
        return factor  # A constant is packed later, once its tiles are known.
    order = [other for other in range(factor.ndim) if strides[other] and other != axis] + [axis]
    return labelled(factor.transpose(order).copy(), order, dict(enumerate(factor.shape)))


def store(value: Tensor, place: View) -> Tensor:
    """The node that writes `value` to `place`, for a `Join` or an `Update` to own."""
    value = value.broadcast(place.shape)
    shape = working_shape([value], place)
    reshaped = place.reshaped(shape)
    assert reshaped is not None
    return Tensor.of(nodes.Store(shape, value.dtype, [value.reshape(shape)], place=reshaped))


def assemble(shape: Sequence[int], parts: Sequence[tuple[Tensor, View]]) -> Tensor:
    """A new tensor from values and their places in it, which together must cover it."""
    stores = [store(value, place) for value, place in parts if place.size]
    if len({each.dtype for each in stores}) != 1:
        raise Unsupported("the parts of a tensor are empty, or have different dtypes")
    return Tensor.of(nodes.Join(tuple(shape), stores[0].dtype, stores))


def concatenate(tensors: Sequence[Tensor], axis: int) -> Tensor:
    shape = list(tensors[0].shape)
    axis %= len(shape)
    shape[axis] = sum(tensor.shape[axis] for tensor in tensors)
    whole, parts, start = View.dense(shape), [], 0
    for tensor in tensors:
        stop = start + tensor.shape[axis]
        parts.append((tensor, whole.indexed([*[slice(None)] * axis, slice(start, stop)])))
        start = stop
    return assemble(shape, parts)


def pad(x: Tensor, margins: Sequence[Sequence[int]], fill: Like = 0) -> Tensor:
    """Surround `x` with `fill`. `margins` has the sizes before and after each axis."""
    if not any(map(any, margins)):
        return x
    x, filler = as_tensors([x, fill])
    shape = [size + sum(margin) for size, margin in zip(x.shape, margins, strict=True)]
    whole, parts = View.dense(shape), []
    inside: list[slice] = []
    for size, (before, _) in zip(x.shape, margins, strict=True):
        for outside in (slice(before), slice(before + size, None)):
            parts.append((filler, whole.indexed([*inside, outside])))
        inside.append(slice(before, before + size))
    return assemble(shape, [*parts, (x, whole.indexed(inside))])


def take(
    x: Tensor, indices: Tensor, axis: int, batch_axes: int = 0, *, in_turn: bool = False
) -> Tensor:
    """As `np.take`, but clamping. The first `batch_axes` of `x` and `indices` go together."""
    before, each, after = x.shape[:axis], indices.shape[batch_axes:], x.shape[axis + 1 :]
    shape = before + each + after
    if not x.size:
        raise Unsupported("a tensor is empty")
    strides = x.view.strides
    spread = (*strides[:axis], *[0] * len(each), *strides[axis + 1 :])
    table = x.through(View(shape, spread, x.view.offset))
    lined_up = (*before[:batch_axes], *[1] * (axis - batch_axes), *each, *[1] * len(after))
    indices = indices.reshape(lined_up).broadcast(shape)
    own = working_shape([indices], table.view)
    operands = [table.reshape(own), indices.reshape(own)]
    node = nodes.Gather(
        own, x.dtype, operands, stride=strides[axis], limit=x.shape[axis], in_turn=in_turn
    )
    return Tensor.of(node).reshape(shape)


def scan(function: str, x: Tensor, axis: int) -> Tensor:
    """The running combination along `axis`. Each pass doubles the distance that is covered."""
    distance = 1
    while distance < x.shape[axis]:
        done, rest = x.along(axis, slice(distance)), x.along(axis, slice(distance, None))
        x = concatenate([done, apply(function, x.along(axis, slice(-distance)), rest)], axis)
        distance *= 2
    return x


def top_indices(x: Tensor, count: int) -> Tensor:
    """Where the largest `count` of each row are. The first of equals wins, and NaN loses."""
    if x.dtype.itemsize > 4 or not x.size or not count:
        raise Unsupported("only elements of up to 32 bits can be ranked")
    # Each element becomes one integer: its rank among all values, above its reversed index.
    if x.dtype.kind == "f":
        bits = apply("reinterpret", x, dtype=nodes.INT32)
        signed = where(bits < 0, -(bits & 0x7FFFFFFF), bits)
        x = where(apply("equal", x, x), signed, -0x7FFFFFFF)
    ranks = x.astype(INT64) - (1 << 31 if x.dtype.kind == "u" else 0)
    length = x.shape[-1]
    keys = apply("shift_left", ranks, 32) | np.arange(length, 0, -1)
    rows = keys.reshape((x.size // length, length)).dense()
    largest = Tensor.of(nodes.Largest((rows.shape[0], count), INT64, [rows]))
    return (length - (largest & 0xFFFFFFFF)).reshape((*x.shape[:-1], count))
