"""Index arithmetic for rows of different lengths whose elements lie end to end in one vector."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt_kernels.tf.support import Tensor

_FEW_INDICES = 16  # Python lists this many faster than NumPy


def row_splits(lengths: Tensor, dtype: Any = np.int64) -> Tensor:
    """Where each row starts, and then where the last one ends."""
    splits = np.zeros(len(lengths) + 1, dtype)
    np.add.accumulate(lengths, 0, dtype, splits[1:])
    return splits


def spans(starts: Tensor, lengths: Tensor) -> Tensor:
    """The ranges that have these starts and lengths, one after another."""
    splits = row_splits(lengths)
    indices = (starts - splits[:-1]).repeat(lengths)
    indices += np.arange(len(indices))
    return indices


def owners(lengths: Tensor) -> Tensor:
    """The row of each element."""
    return np.arange(len(lengths)).repeat(lengths)


def sparse_rows(lengths: Sequence[int] | Tensor) -> tuple[Tensor, Tensor]:
    """The indices and the dense shape of a sparse matrix whose rows have these lengths."""
    if len(lengths) < _FEW_INDICES:
        few = lengths.tolist() if isinstance(lengths, np.ndarray) else lengths
        if len(few) + sum(few) <= _FEW_INDICES:
            pairs = [(row, column) for row, length in enumerate(few) for column in range(length)]
            shape = np.array([len(few), max(few, default=0)], np.int64)
            return np.array(pairs, np.int64).reshape(-1, 2), shape
    counts = np.asarray(lengths, np.int64)
    widest = counts[counts.argmax()]
    rows = counts.nonzero()[0] if widest == 1 else owners(counts)
    indices = np.zeros((len(rows), 2), np.int64)
    indices[:, 0] = rows
    if widest > 1:
        indices[:, 1] = spans(0, counts)
    return indices, np.array([len(counts), widest], np.int64)


def row_lengths(splits: Tensor, count: int, what: str = "row splits") -> Tensor:
    """The lengths of the rows into which `splits` must divide `count` elements."""
    if splits.ndim != 1 or not splits.size:
        raise ValueError(f"{what} must be a vector that is not empty, not {list(splits.shape)}")
    lengths = splits[1:] - splits[:-1]
    if splits[0] or splits[-1] != count or lengths.min(initial=0) < 0:
        raise ValueError(f"{what} must ascend from 0 to {count}")
    return lengths


def row_ids(kind: str, partition: Tensor) -> Tensor:
    """The row of each element of the next level of a ragged tensor."""
    if partition.ndim != 1 or (np.diff(partition, prepend=0) < 0).any():
        raise ValueError("a row partition must be a vector that ascends from 0 or more")
    if kind == "VALUE_ROWIDS":
        return partition
    if not partition.size or partition[0]:
        raise ValueError("row splits must start with 0")
    return owners(np.diff(partition))
