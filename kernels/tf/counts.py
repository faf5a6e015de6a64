"""Counting each row's values into bins, as Keras does to encode categories and tokens."""

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.rows import row_ids
from asyncrt_kernels.tf.support import INDICES, Tensor, element_count, scalar


def _counting_op(name: str, inputs: str) -> Body:
    return tf_op(
        name,
        f"{inputs}, size: Tidx, weights: T -> output: T",
        Tidx=INDICES,
        T=INDICES | {"float32", "float64"},
        fresh=True,
        work=lambda *operands: operands[0].size * (10 + element_count(operands[-2])),
        shaped_by="size",
    )


def _count(
    row_count: int, rows: Tensor | None, values: Tensor, size: Tensor, weights: Tensor, binary: bool
) -> Tensor:
    """`rows` has the row of each of the flattened values, unless there is only one."""
    if values.min(initial=0) < 0:
        raise ValueError("the values must not be negative")
    if weights.size and weights.shape != values.shape:
        raise ValueError("weights must be empty or have the shape of the values")
    bins = np.zeros((row_count, scalar(size, "size")), weights.dtype)
    counted = slice(None) if values.max(initial=0) < size else values.ravel() < size
    places = (values.ravel() if rows is None else rows * bins.shape[1] + values.ravel())[counted]
    if binary:
        bins.reshape(-1)[places] = 1
    else:  # `add.at` has a quick loop only for one axis, and amounts of the same dtype.
        amounts = weights.ravel()[counted] if weights.size else np.ones((), bins.dtype)
        np.add.at(bins.reshape(-1), places, amounts)
    return bins


@_counting_op("DenseBincount", "input: Tidx")
def dense_bincount(site: Site, *, binary_output: bool = False) -> Body:
    def count(values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
        if values.ndim > 2:
            raise ValueError(f"input must have rank 2 or less, not {values.ndim}")
        if values.ndim < 2:
            return _count(1, None, values, size, weights, binary_output)[0]
        height, width = values.shape
        return _count(height, np.arange(height).repeat(width), values, size, weights, binary_output)

    return count


@_counting_op("RaggedBincount", "splits: int64, values: Tidx")
def ragged_bincount(site: Site, *, binary_output: bool = False) -> Body:
    def count(splits: Tensor, values: Tensor, size: Tensor, weights: Tensor) -> Tensor:
        if splits.size < 2 or splits.flat[-1] != values.size:
            raise ValueError(f"splits must make one row or more, and end at {values.size}")
        rows = row_ids("ROW_SPLITS", splits)
        return _count(len(splits) - 1, rows, values, size, weights, binary_output)

    return count
