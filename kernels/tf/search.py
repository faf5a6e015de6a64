"""Finding elements: the largest, the non-zero, the distinct, and places in a sorted list."""

import functools
from typing import Literal

import numpy as np

from asyncrt.registry import Site, total_size
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.support import (
    FLOATS,
    INDICES,
    INT32,
    INT64,
    NUMBERS,
    REALS,
    DType,
    Tensor,
    check_axis,
    element_count,
    extremes,
    scalar,
    vector,
)

_SHORT_INDICES = INDICES | {"int16"}
_SORT_WHOLE_ROWS = 2048  # up to this many elements
_MANY_VALUES = 200  # from which NumPy tells integers apart faster than a dict does
_SLOTS_PER_VALUE = 32  # up to which a table of all values in a range beats sorting


def _sorting_work(x: Tensor, *others: Tensor) -> float:
    return float(20 * x.size)


def _declare_arg_extreme(name: str, find: str, drop_nan: np.ufunc, worst: int) -> None:
    @tf_op(
        name,
        "input: T, dimension: Tidx -> output: output_type",
        T=REALS | {"bool"},
        Tidx=_SHORT_INDICES,
        output_type=_SHORT_INDICES | {"uint16"},
        fresh=True,
        shaped_by="dimension",
    )
    def bind(site: Site, *, T: DType, output_type: DType = INT64) -> Body:
        # NumPy would pick a NaN, and TensorFlow passes over it.
        filler = np.array(extremes(T)[worst], T.numpy) if T.name in FLOATS else None
        target = output_type.numpy

        def body(x: Tensor, dimension: Tensor) -> Tensor:
            axis = check_axis(scalar(dimension, "dimension"), x.ndim)
            numbers = x if filler is None else drop_nan(x, filler)
            return getattr(numbers, find)(axis).astype(target, copy=False)

        return body


_declare_arg_extreme("ArgMax", "argmax", np.fmax, 0)
_declare_arg_extreme("ArgMin", "argmin", np.fmin, 1)


def _from_rows(x: Tensor, places: Tensor) -> Tensor:
    """As `np.take_along_axis` on the last axis, in a quarter of its time."""
    if x.shape[-1]:
        places = places + np.arange(0, x.size, x.shape[-1]).reshape(*x.shape[:-1], 1)
    return x.take(places)


def _smallest(keys: Tensor, k: int) -> Tensor:
    """Where the `k` smallest of each row are, in order. Of equal keys the earlier comes first."""
    if keys.size > _SORT_WHOLE_ROWS and 0 < 4 * k <= keys.shape[-1]:
        last = np.partition(keys, k - 1)[..., k - 1 : k]
        chosen = keys <= last
        if (np.count_nonzero(chosen, axis=-1) == k).all():  # No tie at the edge, and no NaN.
            places = chosen.nonzero()[-1].reshape(*keys.shape[:-1], k)
            return _from_rows(places, _from_rows(keys, places).argsort(stable=True))
    return keys.argsort(stable=True)[..., :k]


@tf_op(
    "TopKV2",
    "input: T, k: Tk -> values: T, indices: index_type",
    T=REALS,
    Tk=_SHORT_INDICES,
    index_type=_SHORT_INDICES,
    hints="sorted",
    fresh=True,
    work=_sorting_work,
    shaped_by="k",
)
def top_k(site: Site, *, T: DType, index_type: DType = INT32) -> Body:
    reverse = np.negative if T.name in FLOATS else np.invert

    def body(x: Tensor, count: Tensor) -> tuple[Tensor, Tensor]:
        k = scalar(count, "k")
        if not x.ndim or not 0 <= k <= x.shape[-1]:
            raise ValueError(f"cannot take the top {k} of each row of shape {list(x.shape)}")
        places = _smallest(reverse(widen(x)), k)
        return _from_rows(x, places), places.astype(index_type.numpy)

    return body


@tf_op("Where", "input: T -> index: int64", T=NUMBERS | {"bool"}, fresh=True, shaped_by=None)
def where(site: Site) -> Body:
    def body(x: Tensor) -> Tensor:
        if not x.ndim:
            raise ValueError("the condition must have rank 1 or more")
        # `np.argwhere` is several times slower, above all for more than one axis.
        rest = x.ravel().nonzero()[0]
        places = np.empty((len(rest), x.ndim), np.int64)
        for axis in range(x.ndim - 1, 0, -1):
            outer = rest // x.shape[axis]
            np.subtract(rest, outer * x.shape[axis], out=places[:, axis])
            rest = outer
        places[:, 0] = rest
        return places

    return body


def _distinct_integers(x: Tensor, index_type: DType) -> tuple[Tensor, Tensor]:
    # Each value gets a small code: its distance from the least, or else its rank.
    least = x[x.argmin()]
    span = int(x[x.argmax()]) - int(least) + 1
    if span <= _SLOTS_PER_VALUE * len(x):
        codes = np.subtract(x, least, dtype=np.intp, casting="unsafe")
    else:
        span, codes = len(x), np.unique(x, return_inverse=True)[1]
    positions = np.arange(len(x), dtype=np.min_scalar_type(len(x)))
    firsts = np.full(span, len(x), positions.dtype)
    np.minimum.at(firsts, codes, positions)
    kept = (firsts.take(codes) == positions).nonzero()[0]
    places = np.empty(span, index_type.numpy)
    places[codes.take(kept)] = positions[: len(kept)]
    return x.take(kept), places.take(codes)


def _distinct(x: Tensor, index_type: DType) -> tuple[Tensor, Tensor]:
    """The distinct elements in order of first appearance, and each element's place among them."""
    if x.size >= _MANY_VALUES and x.ndim == 1 and x.dtype.kind in "iu":
        return _distinct_integers(x, index_type)
    places: dict[object, int] = {}
    numbered = [places.setdefault(item, len(places)) for item in vector(x, "x")]
    return np.array(list(places), x.dtype), np.array(numbered, index_type.numpy)


_unique = functools.partial(
    tf_op,
    T=REALS | {"bool", "string"},
    out_idx=INDICES,
    fresh=True,
    work=lambda *lists: 150 * total_size(*lists),
    shaped_by=None,
)


@_unique("Unique", "x: T -> y: T, idx: out_idx")
def unique(site: Site, *, out_idx: DType = INT32) -> Body:
    return lambda x: _distinct(x, out_idx)


@_unique("UniqueWithCounts", "x: T -> y: T, idx: out_idx, count: out_idx")
def unique_with_counts(site: Site, *, out_idx: DType = INT32) -> Body:
    def body(x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        values, places = _distinct(x, out_idx)
        return values, places, np.bincount(places).astype(places.dtype)

    return body


def _declare_bound(name: str, side: Literal["left", "right"]) -> None:
    signature = "sorted_inputs: T, values: T -> output: out_type"

    @tf_op(name, signature, T=REALS, out_type=INDICES, fresh=True, work=lambda _, v: 50 * v.size)
    def bind(site: Site, *, out_type: DType = INT32) -> Body:
        def body(rows: Tensor, values: Tensor) -> Tensor:
            if rows.ndim != 2 or values.ndim != 2 or len(rows) != len(values):
                raise ValueError("both operands must be matrices, with the same number of rows")
            result = np.empty(values.shape, out_type.numpy)
            for row, wanted, places in zip(widen(rows), widen(values), result, strict=True):
                places[:] = row.searchsorted(wanted, side)
            return result

        return body


_declare_bound("LowerBound", "left")
_declare_bound("UpperBound", "right")


@tf_op(
    "Bincount",
    "arr: int32, size: int32, weights: T -> bins: T",
    T=NUMBERS,
    fresh=True,
    work=lambda values, size, _: 10 * values.size + element_count(size),
    shaped_by="size",
)
def bincount(site: Site) -> Body:
    def body(values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
        bins = np.zeros(scalar(size, "size"), weights.dtype)
        if values.min(initial=0) < 0 or (weights.size and weights.size != values.size):
            raise ValueError("the values must not be negative, and need a weight each or none")
        counted = slice(None) if values.max(initial=0) < len(bins) else values.ravel() < len(bins)
        amounts = weights.ravel()[counted] if weights.size else np.ones((), bins.dtype)
        np.add.at(bins, values.ravel()[counted], amounts)
        return bins

    return body


@_unique("ListDiff", "x: T, y: T -> out: T, idx: out_idx")
def list_diff(site: Site, *, out_idx: DType = INT32) -> Body:
    def body(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        removed = set(vector(y, "y"))
        kept = [place for place, item in enumerate(vector(x, "x")) if item not in removed]
        places = np.array(kept, out_idx.numpy)
        return x[places], places

    return body


@tf_op(
    "InTopKV2", "predictions: float32, targets: T, k: T -> precision: bool", T=INDICES, fresh=True
)
def in_top_k(site: Site) -> Body:
    def body(scores: Tensor, targets: Tensor, k: Tensor) -> Tensor:
        if scores.ndim != 2 or targets.shape != scores.shape[:1]:
            raise ValueError("predictions must be a matrix, with one of targets for each row")
        is_target = np.arange(scores.shape[1]) == targets[:, None]
        target_scores = np.where(is_target, scores, 0).sum(1, keepdims=True)
        better = np.count_nonzero(scores > target_scores, axis=1)
        return (better < scalar(k, "k")) & is_target.any(1) & np.isfinite(scores).all(1)

    return body
