"""Ops that take a tensor apart. Their results are views of it."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import INDICES, Tensor, check_axis, scalar, shaped, staged, vector


@dataclass(frozen=True, slots=True)
class Masks:
    """StridedSlice's attributes. Bit `i` of each speaks of entry `i` of its three vectors."""

    begin: int
    end: int
    ellipsis: int
    new_axis: int
    shrink_axis: int

    def index(self, begin: Tensor, end: Tensor, strides: Tensor) -> tuple[Any, ...]:
        """The NumPy index of the slice. It has an ellipsis, so that it always gives an array."""
        if begin.ndim != 1 or not begin.shape == end.shape == strides.shape:
            raise ValueError("begin, end and strides must be vectors of one length")
        index: list[Any] = []
        bit = 1
        for start, stop, step in zip(begin.tolist(), end.tolist(), strides.tolist(), strict=True):
            if self.ellipsis & bit:
                index.append(...)
            elif self.new_axis & bit:
                index.append(None)
            elif self.shrink_axis & bit:
                if step <= 0:
                    raise ValueError("the stride of a single index must be positive")
                index.append(start)
            else:
                first = None if self.begin & bit else start
                index.append(slice(first, None if self.end & bit else stop, step))
            bit <<= 1
        return tuple(index) if self.ellipsis % bit else (*index, ...)


@tf_op(
    "StridedSlice",
    "input: T, begin: Index, end: Index, strides: Index -> output: T",
    Index=INDICES | {"int16"},
    work=None,
    shaped_by="begin end strides",
)
def strided_slice(
    site: Site,
    *,
    begin_mask: int = 0,
    end_mask: int = 0,
    ellipsis_mask: int = 0,
    new_axis_mask: int = 0,
    shrink_axis_mask: int = 0,
) -> Body:
    masks = Masks(begin_mask, end_mask, ellipsis_mask, new_axis_mask, shrink_axis_mask)

    def prepare(begin: Tensor, end: Tensor, strides: Tensor) -> Body:
        index = masks.index(begin, end, strides)
        return lambda x, _begin, _end, _strides: x[index]

    return staged(site, prepare, 1, 2, 3)


@tf_op(
    "Slice",
    "input: T, begin: Index, size: Index -> output: T",
    Index=INDICES,
    work=None,
    shaped_by="begin size",
)
def slice_(site: Site) -> Body:
    def body(x: Tensor, begin: Tensor, size: Tensor) -> Tensor:
        if not begin.shape == size.shape == (x.ndim,):
            raise ValueError(f"begin and size must be vectors of length {x.ndim}")
        index = []
        for start, length, limit in zip(begin.tolist(), size.tolist(), x.shape, strict=True):
            stop = limit if length == -1 else start + length
            if not 0 <= start <= stop <= limit:
                raise ValueError(
                    f"a slice of size {size.tolist()} at {begin.tolist()}"
                    f" does not fit in shape {list(x.shape)}"
                )
            index.append(slice(start, stop))
        return x[(*index, ...)]

    return body


def _pieces(axis: int, sizes: Sequence[int]) -> list[tuple[slice, ...]]:
    bounds = itertools.pairwise(itertools.accumulate(sizes, initial=0))
    return [(*[slice(None)] * axis, slice(start, stop)) for start, stop in bounds]


@functools.lru_cache(1024)
def _equal_pieces(shape: tuple[int, ...], axis: int, count: int) -> list[tuple[slice, ...]]:
    axis = check_axis(axis, len(shape))
    if not count or shape[axis] % count:
        raise ValueError(
            f"cannot split axis {axis} of shape {list(shape)} into {count} equal parts"
        )
    return _pieces(axis, [shape[axis] // count] * count)


@tf_op(
    "Split", "split_dim: int32, value: T -> output: num_split*T", work=None, shaped_by="split_dim"
)
def split(site: Site, *, num_split: int) -> Body:
    def prepare(split_dim: Tensor) -> Body:
        axis = scalar(split_dim, "split_dim")

        def plan(_: tuple[int, ...], shape: tuple[int, ...]) -> Body:
            pieces = _equal_pieces(shape, axis, num_split)
            return lambda _, x: [x[piece] for piece in pieces]

        return shaped(site, plan, 2)

    return staged(site, prepare, 0)


@tf_op(
    "SplitV",
    "value: T, size_splits: Tlen, split_dim: int32 -> output: num_split*T",
    Tlen=INDICES | {"int8"},
    work=None,
    shaped_by="size_splits split_dim",
)
def split_v(site: Site, *, num_split: int) -> Body:
    def body(x: Tensor, size_splits: Tensor, split_dim: Tensor) -> list[Tensor]:
        axis = check_axis(split_dim.item(), x.ndim)
        sizes = vector(size_splits, "size_splits")
        if -1 in sizes:
            sizes[sizes.index(-1)] = x.shape[axis] - sum(sizes) - 1
        if len(sizes) != num_split or sum(sizes) != x.shape[axis] or min(sizes) < 0:
            raise ValueError(
                f"cannot split axis {axis} of shape {list(x.shape)}"
                f" into {num_split} parts of sizes {size_splits.tolist()}"
            )
        return [x[piece] for piece in _pieces(axis, sizes)]

    return body


@tf_op("Unpack", "value: T -> output: num*T", work=None)
def unpack(site: Site, *, num: int, axis: int = 0) -> Body:
    def body(x: Tensor) -> list[Tensor]:
        before = (slice(None),) * check_axis(axis, x.ndim)
        if x.shape[axis] != num:
            raise ValueError(f"axis {axis} of shape {list(x.shape)} must have size {num}")
        return [x[(*before, position, ...)] for position in range(num)]

    return body
