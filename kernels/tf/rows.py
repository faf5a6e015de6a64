"""Index arithmetic for rows of different lengths whose elements lie end to end in one vector."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt_kernels.tf.support import Tensor

_FEW_INDICES = 16  # Python lists this many faster than NumPy
_LONG_ROW = 512  # elements, from which a step of Python for each row costs next to nothing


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


def _fill_places(rows: Tensor, columns: Tensor, lengths: Tensor) -> None:
    """Write each element's row, and its place in that row."""
    if len(rows) < _LONG_ROW * len(lengths):
        rows[:], columns[:] = owners(lengths), spans(0, lengths)
        return
    # This makes no large temporary arrays, whose fresh pages cost more than the arithmetic.
    places = np.arange(lengths.max(initial=0))
    for row, (start, stop) in enumerate(itertools.pairwise(row_splits(lengths).tolist())):
        rows[start:stop], columns[start:stop] = row, places[: stop - start]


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
    if widest <= 1:
        rows = counts.nonzero()[0]
        indices = np.zeros((len(rows), 2), np.int64)
        indices[:, 0] = rows
    else:
        indices = np.empty((counts.sum(), 2), np.int64)
        _fill_places(indices[:, 0], indices[:, 1], counts)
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
