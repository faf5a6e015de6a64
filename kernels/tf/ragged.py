"""Ragged tensors, which graphs carry as a dense tensor of values and the splits of each level."""

import math

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.rows import row_ids, row_lengths, row_splits, spans, sparse_rows
from asyncrt_kernels.tf.sparse import fill_empty_rows, sparse_work
from asyncrt_kernels.tf.support import (
    INDICES,
    INT64,
    DType,
    Tensor,
    check_indices,
    check_size,
    filled,
    one_of,
    scalar,
    vector,
)


@tf_op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T,"
    " row_partition_tensors: num_row_partition_tensors*Tindex -> result: T",
    Tindex=INDICES,
    Tshape=INDICES,
    fresh=True,
    work=sparse_work,
    shaped_by=None,
)
def ragged_tensor_to_tensor(site: Site, *, row_partition_types: tuple[str, ...]) -> Body:
    counted = row_partition_types[:1] == ("FIRST_DIM_SIZE",)
    kinds = row_partition_types[counted:]
    for kind in kinds:
        one_of("a row partition type", kind, "ROW_SPLITS", "VALUE_ROWIDS")
    if not kinds or (kinds[0] == "VALUE_ROWIDS" and not counted):
        raise ValueError("row_partition_types must give the number of rows and a partition")

    def densify(shape: Tensor, values: Tensor, default: Tensor, *partitions: Tensor) -> Tensor:
        rows = scalar(partitions[0], "the first dimension") if counted else partitions[0].size - 1
        sizes, places = [rows], [np.arange(rows)]
        for kind, partition in zip(kinds, partitions[counted:], strict=True):
            parents = row_ids(kind, partition)
            check_indices(parents, len(places[0]), "row ids")
            columns = np.arange(len(parents)) - parents.searchsorted(parents)
            places = [*(place[parents] for place in places), columns]
            sizes.append(columns.max(initial=-1) + 1)
        if values.shape[:1] != places[0].shape:
            raise ValueError(f"the partitions have {len(places[0])} values, not {values.shape[:1]}")
        sizes += values.shape[1:]
        wanted = vector(shape, "shape") if shape.ndim or shape != -1 else sizes
        if len(wanted) != len(sizes):
            raise ValueError(
                f"the shape {wanted} does not fit a ragged tensor of {len(sizes)} axes"
            )
        target = [size if n == -1 else n for n, size in zip(wanted, sizes, strict=True)]
        if tuple(target[len(places) :]) != values.shape[1:] or default.ndim >= values.ndim:
            raise ValueError("shape and default_value must match the values' inner dimensions")
        kept = (target[: len(places)] > np.array(places).T).all(1)
        dense = filled(target, default)
        dense[tuple(place[kept] for place in places)] = values[kept]
        return dense

    return densify


def _counts_below(nested_splits: list[Tensor], values: Tensor) -> list[int]:
    """For each level of splits, how many rows or values the next level has."""
    if not values.ndim:
        raise ValueError("the values of a ragged tensor must have rank 1 or more")
    return [splits.size - 1 for splits in nested_splits[1:]] + [len(values)]


@tf_op(
    "RaggedGather",
    "params_nested_splits: PARAMS_RAGGED_RANK*Tsplits, params_dense_values: Tvalues,"
    " indices: Tindices -> output_nested_splits: OUTPUT_RAGGED_RANK*Tsplits,"
    " output_dense_values: Tvalues",
    Tindices=INDICES,
    Tsplits=INDICES,
    work=sparse_work,
    shaped_by=None,
)
def ragged_gather(site: Site, *, PARAMS_RAGGED_RANK: int, OUTPUT_RAGGED_RANK: int) -> Body:
    if PARAMS_RAGGED_RANK < 1:
        raise ValueError("PARAMS_RAGGED_RANK must be 1 or more")

    def gather(*operands: Tensor) -> list[Tensor]:
        *nested_splits, values, indices = operands
        if indices.ndim + PARAMS_RAGGED_RANK - 1 != OUTPUT_RAGGED_RANK:
            raise ValueError(f"OUTPUT_RAGGED_RANK does not fit indices of rank {indices.ndim}")
        dtype = nested_splits[0].dtype
        # Each axis of the indices but the first becomes a level whose rows are all of one length.
        results = [
            np.arange(math.prod(indices.shape[:axis]) + 1, dtype=dtype) * indices.shape[axis]
            for axis in range(1, indices.ndim)
        ]
        check_indices(indices, nested_splits[0].size - 1)
        rows = indices.ravel()
        for splits, count in zip(nested_splits, _counts_below(nested_splits, values), strict=True):
            if splits.ndim != 1 or not splits.size or splits[0] < 0 or splits[-1] > count:
                raise ValueError(f"row splits must be a vector of numbers from 0 to {count}")
            lengths = splits[1:] - splits[:-1]
            if lengths.min(initial=0) < 0:
                raise ValueError("row splits must be sorted")
            lengths = lengths[rows]
            results.append(row_splits(lengths, dtype))
            rows = spans(splits[rows], lengths)
        return [*results[not indices.ndim :], values.take(rows, 0)]

    return gather


def _range_lengths(starts: Tensor, limits: Tensor, deltas: Tensor) -> Tensor:
    """They are unsigned for integers, whose distance may not fit their own type."""
    low: Tensor = np.where(deltas > 0, starts, limits)
    high: Tensor = np.where(deltas > 0, limits, starts)
    if deltas.dtype.kind == "f":
        return np.where(high < low, 0, np.ceil(np.abs((limits - starts) / deltas)))
    distance = high.astype(np.uint64) - low.astype(np.uint64)
    strides = np.abs(deltas.astype(np.int64)).astype(np.uint64)
    steps, rest = np.divmod(distance, strides)
    return np.where(high < low, 0, steps + (rest > 0))


@tf_op(
    "RaggedRange",
    "starts: T, limits: T, deltas: T -> rt_nested_splits: Tsplits, rt_dense_values: T",
    T=INDICES | {"float32", "float64"},
    Tsplits=INDICES,
    fresh=True,
    work=lambda *operands: 100 * sum(operand.size for operand in operands),
    shaped_by=None,
)
def ragged_range(site: Site, *, Tsplits: DType = INT64) -> Body:
    def ranges(*operands: Tensor) -> tuple[Tensor, Tensor]:
        shapes = {operand.shape for operand in operands if operand.ndim} or {(1,)}
        if len(shapes) > 1 or len(shape := shapes.pop()) > 1:
            raise ValueError("starts, limits and deltas must be scalars or vectors of one length")
        starts, limits, deltas = (np.broadcast_to(operand, shape) for operand in operands)
        if not deltas.all():
            raise ValueError("Requires delta != 0")
        lengths = _range_lengths(starts, limits, deltas)
        total = lengths.sum(dtype=np.float64)
        if not total <= np.iinfo(Tsplits.numpy).max:
            raise ValueError(f"the ranges have more elements than {Tsplits.name} can count")
        check_size([int(total)], starts.itemsize, "the result")
        lengths = lengths.astype(np.int64)
        splits = row_splits(lengths, Tsplits.numpy)
        values = deltas.repeat(lengths)
        if values.dtype.kind == "i":
            values *= spans(0, lengths).astype(values.dtype)
            return splits, values + starts.repeat(lengths)
        # TensorFlow adds the delta again and again, so its rounding errors add up too.
        for row in lengths.nonzero()[0]:
            part = values[splits[row] : splits[row + 1]]
            part[0] = starts[row]
            part.cumsum(out=part)
        return splits, values

    return ranges


@tf_op(
    "RaggedTensorToSparse",
    "rt_nested_splits: RAGGED_RANK*Tsplits, rt_dense_values: T"
    " -> sparse_indices: int64, sparse_values: T, sparse_dense_shape: int64",
    Tsplits=INDICES,
    work=sparse_work,
)
def ragged_tensor_to_sparse(site: Site, *, RAGGED_RANK: int) -> Body:
    if RAGGED_RANK < 1:
        raise ValueError("RAGGED_RANK must be 1 or more")

    def convert(*operands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *nested_splits, values = operands
        levels = list(map(row_lengths, nested_splits, _counts_below(nested_splits, values)))
        shape = [len(levels[0]), *(lengths.max(initial=0) for lengths in levels)]
        for axis in range(1, values.ndim):
            levels.append(np.full(math.prod(values.shape[:axis]), values.shape[axis]))
        indices, _ = sparse_rows(levels[0])
        for lengths in levels[1:]:
            indices = np.column_stack([indices.repeat(lengths, 0), spans(0, lengths)])
        return indices, values.ravel(), np.array([*shape, *values.shape[1:]], np.int64)

    return convert


@tf_op(
    "RaggedFillEmptyRows",
    "value_rowids: int64, values: T, nrows: int64, default_value: T -> output_value_rowids: int64,"
    " output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
    work=sparse_work,
    shaped_by=None,
)
def ragged_fill_empty_rows(site: Site) -> Body:
    def fill(rows: Tensor, values: Tensor, row_count: Tensor, default: Tensor) -> Tensor:
        if rows.ndim != 1 or values.shape != rows.shape:
            raise ValueError("value_rowids and values must be vectors of one length")
        count = scalar(row_count, "nrows")
        indices, *others = fill_empty_rows(rows[:, None], values, count, default)
        return indices[:, 0], *others

    return fill
