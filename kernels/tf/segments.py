"""Reductions over groups of rows."""

import functools
import math
from collections.abc import Collection

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.arithmetic import divide_toward_zero
from asyncrt_kernels.tf.elementwise import in_float32
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.support import (
    FLOATS,
    INDICES,
    NUMBERS,
    REALS,
    DType,
    Tensor,
    check_indices,
    element_count,
    extremes,
    scalar,
)

_LONG_SEGMENTS = 32  # rows on average, from which a matrix product may be the quicker way to add
_PRODUCT_ADVANTAGE = 16  # It adds this many rows in the time of gathering and adding one.


def _reduce_runs(ufunc: np.ufunc, rows: Tensor, ids: Tensor, count: int, empty: object) -> Tensor:
    """Reduce each run of equal `ids`, which are sorted and in range, into its row of the result."""
    changes = ids[1:] != ids[:-1]
    if count == len(ids) == np.count_nonzero(changes) + 1:  # as for a feature with one value
        return rows.copy()
    result = np.full((count, *rows.shape[1:]), empty, rows.dtype)
    if rows.size:
        starts = np.concatenate(([True], changes)).nonzero()[0]
        result[ids[starts]] = ufunc.reduceat(rows, starts, 0, rows.dtype)
    return result


def _count_segments(rows: Tensor, ids: Tensor) -> int:
    if not rows.ndim or ids.shape != rows.shape[:1]:
        raise ValueError(
            f"segment_ids must have one id for each row, not shape {list(ids.shape)}"
            f" for {list(rows.shape)}"
        )
    if not ids.size:
        return 0
    if ids[0] < 0 or np.count_nonzero(ids[1:] < ids[:-1]):
        raise ValueError("segment ids must be increasing and not negative")
    return int(ids[-1]) + 1


def _per_row(total: Tensor, ids: Tensor) -> Tensor:
    """The size of each segment, or 1 for an empty one, in a shape that can divide `total`."""
    if len(ids) > _LONG_SEGMENTS * len(total):
        ends = ids.searchsorted(np.arange(len(total) + 1, dtype=ids.dtype))
        sizes = np.maximum(ends[1:] - ends[:-1], 1)
    else:
        sizes = np.maximum(np.bincount(ids, minlength=len(total)), 1)
    return sizes.reshape(-1, *[1] * (total.ndim - 1)).astype(total.dtype)


def _sum(rows: Tensor, ids: Tensor, count: int) -> Tensor:
    return _reduce_runs(np.add, rows, ids, count, 0)


def _as_mean(total: Tensor, ids: Tensor) -> Tensor:
    divide = divide_toward_zero if total.dtype.kind in "iu" else np.divide
    return divide(total, _per_row(total, ids))


def _mean(rows: Tensor, ids: Tensor, count: int) -> Tensor:
    return _as_mean(_sum(rows, ids, count), ids)


def _declare_sorted(name: str, reduce: Body, types: Collection[str]) -> None:
    signature = "data: T, segment_ids: Tindices -> output: T"

    @tf_op(name, signature, T=types, Tindices=INDICES, fresh=True, shaped_by="segment_ids")
    def bind(site: Site, *, T: DType) -> Body:
        return in_float32(lambda rows, ids: reduce(rows, ids, _count_segments(rows, ids)), T)


_declare_sorted("SegmentSum", _sum, NUMBERS)
_declare_sorted("SegmentMean", _mean, NUMBERS)
_declare_sorted("SegmentProd", functools.partial(_reduce_runs, np.multiply, empty=1), NUMBERS)
_declare_sorted("SegmentMax", functools.partial(_reduce_runs, np.maximum, empty=0), REALS)
_declare_sorted("SegmentMin", functools.partial(_reduce_runs, np.minimum, empty=0), REALS)


def _declare_unsorted(name: str, ufunc: np.ufunc, types: Collection[str]) -> None:
    @tf_op(
        name,
        "data: T, segment_ids: Tindices, num_segments: Tnumsegments -> output: T",
        T=types,
        Tindices=INDICES,
        Tnumsegments=INDICES,
        fresh=True,
        work=lambda data, ids, count: 5 * data.size + 50 * ids.size + element_count(count),
        shaped_by="num_segments",
    )
    def bind(site: Site, *, T: DType) -> Body:
        empty = ufunc.identity
        if empty is None:
            empty = extremes(T, finite=True)[ufunc is np.minimum]

        def body(data: Tensor, ids: Tensor, num_segments: Tensor) -> Tensor:
            count = scalar(num_segments, "num_segments")
            if data.shape[: ids.ndim] != ids.shape:
                raise ValueError(f"shape {list(data.shape)} does not start with {list(ids.shape)}")
            rows, ids = data.reshape(ids.size, *data.shape[ids.ndim :]), ids.ravel()
            order = ids.argsort(stable=True)[np.count_nonzero(ids < 0) :]  # Those are dropped.
            if order.size and data.size and ids[order[-1]] >= count:
                place = (ids >= count).argmax()
                raise ValueError(
                    f"segment_ids[{place}] = {ids[place]} is out of range [0, {count})"
                )
            return _reduce_runs(ufunc, rows[order], ids[order], count, empty)

        return in_float32(body, T)


_declare_unsorted("UnsortedSegmentSum", np.add, NUMBERS)
_declare_unsorted("UnsortedSegmentProd", np.multiply, NUMBERS)
_declare_unsorted("UnsortedSegmentMax", np.maximum, REALS)
_declare_unsorted("UnsortedSegmentMin", np.minimum, REALS)


def _sparse_work(data: Tensor, indices: Tensor, ids: Tensor, *count: Tensor) -> float:
    return float(5 * indices.size * math.prod(data.shape[1:]) + sum(map(element_count, count)))


def _sum_chosen(data: Tensor, indices: Tensor, ids: Tensor, count: int) -> Tensor:
    """Add up, for each segment, the rows of `data` that its indices choose.

    Long segments choose the same rows again and again, as the tokens of a text do. It is then
    quicker to count how often each chooses each, and multiply. The product would spread a row's
    infinity or NaN to the segments that do not choose it, so it is kept only if it is finite.
    """
    is_dense = count * len(data) <= _PRODUCT_ADVANTAGE * len(indices)
    if is_dense and len(indices) >= _LONG_SEGMENTS * count > 0 and data.dtype.name in FLOATS:
        cells = np.multiply(ids, len(data), dtype=np.intp)
        cells += indices
        weights = np.bincount(cells, minlength=count * len(data)).reshape(count, len(data))
        rows = widen(data).reshape(len(data), -1)
        total = weights.astype(rows.dtype) @ rows
        if np.isfinite(total).all():
            return total.reshape(count, *data.shape[1:])
    return _sum(widen(data.take(indices, 0)), ids, count)


def _declare_sparse(name: str, finish: Body, types: Collection[str]) -> None:
    def body(data: Tensor, indices: Tensor, ids: Tensor, total: Tensor | None = None) -> Tensor:
        if not data.ndim or indices.ndim != 1:
            raise ValueError("data must have rank 1 or more, and indices must be a vector")
        check_indices(indices, len(data))
        needed = _count_segments(indices, ids)
        count = needed if total is None else scalar(total, "num_segments")
        if count < needed:
            raise ValueError(f"segment ids must be less than num_segments, which is {count}")
        return finish(_sum_chosen(data, indices, ids, count), ids).astype(data.dtype, copy=False)

    def bind(site: Site) -> Body:
        return body

    inputs = "data: T, indices: Tidx, segment_ids: Tsegmentids"
    declare = functools.partial(
        tf_op,
        T=types,
        Tidx=INDICES,
        Tsegmentids=INDICES,
        hints="sparse_gradient",
        fresh=True,
        work=_sparse_work,
        calls_blas=True,
    )
    declare(name, f"{inputs} -> output: T", shaped_by="segment_ids")(bind)
    counted = f"{inputs}, num_segments: Tnumsegments -> output: T"
    declare(f"{name}WithNumSegments", counted, shaped_by="num_segments")(bind)


_declare_sparse("SparseSegmentSum", lambda total, _: total, REALS)
_declare_sparse("SparseSegmentMean", _as_mean, FLOATS)
_declare_sparse(
    "SparseSegmentSqrtN", lambda total, ids: total / np.sqrt(_per_row(total, ids)), FLOATS
)
