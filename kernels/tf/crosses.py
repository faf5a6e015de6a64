"""Feature crosses: in each row, every way to take one value from each of several columns."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.fingerprints import fingerprinter
from asyncrt_kernels.tf.hashing import buckets, combine_fingerprints, keyed_hashes
from asyncrt_kernels.tf.rows import owners, row_lengths, row_splits, spans, sparse_rows
from asyncrt_kernels.tf.strings import each, string_work, tensor_of
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, check_size, scalar, vector

_TYPES = ("int64", "string")
_SEPARATOR = b"_X_"
_MOST_BUCKETS = 2**63 - 1  # in place of none, so that no result is negative
_decimal = each(b"%d".__mod__)


class _Column(NamedTuple):
    values: Tensor  # a vector, row after row
    lengths: Tensor
    is_dense: bool = False


def _dense_column(matrix: Tensor) -> _Column:
    if matrix.ndim != 2:
        raise ValueError(f"a dense input must be a matrix, not of shape {list(matrix.shape)}")
    return _Column(matrix.ravel(), np.full(len(matrix), matrix.shape[1]), is_dense=True)


def _sparse_column(indices: Tensor, values: Tensor, shape: Tensor) -> _Column:
    if values.ndim != 1 or indices.shape != (len(values), 2) or shape.shape != (2,):
        raise ValueError("a sparse input must be a matrix, with an index for each of its values")
    check_size([int(shape[0])], 8, "the batch")
    # TensorFlow reads each row's values in turn, and so stops at the first that is out of order.
    rows = indices[:, 0]
    stops = (rows < np.append(0, rows[:-1])) | (rows >= shape[0])
    count = stops.argmax() if stops.any() else len(rows)
    return _Column(values[:count], np.bincount(rows[:count], minlength=shape[0]))


def _ragged_column(values: Tensor, splits: Tensor) -> _Column:
    if values.ndim != 1:
        raise ValueError("the values of a ragged input must be a vector")
    return _Column(values, row_lengths(splits, len(values)).astype(np.int64))


def _sparse_and_dense(operands: Sequence[Tensor], count: int) -> list[_Column]:
    """Read the indices of `count` sparse inputs, their values, their shapes, then dense inputs."""
    sparse = (operands[part * count : (part + 1) * count] for part in range(3))
    return [*map(_sparse_column, *sparse), *map(_dense_column, operands[3 * count :])]


def _cross(
    columns: Sequence[_Column], prepare: Callable[[_Column], Tensor]
) -> tuple[list[Tensor], Tensor]:
    """Each column's prepared value in every cross, and the number of crosses in each row."""
    if len({len(column.lengths) for column in columns}) != 1:
        raise ValueError("there must be one input or more, and all must have the same batch size")
    lengths = np.array([column.lengths for column in columns])
    if (lengths == 1).all():
        return list(map(prepare, columns)), lengths[0]
    counts = lengths.prod(0, np.float64)
    check_size([int(min(counts.sum(), 2**63)), 2], 8, "the cross")
    counts = counts.astype(np.int64)
    rows, numbers = owners(counts), spans(0, counts)
    picked = []
    for column in reversed(columns):  # The last column varies fastest.
        numbers, places = np.divmod(numbers, column.lengths[rows])
        picked.append(prepare(column)[row_splits(column.lengths)[rows] + places])
    return picked[::-1], counts


def _joined(columns: Sequence[_Column], separator: bytes) -> tuple[Tensor, Tensor]:
    def as_text(column: _Column) -> Tensor:
        return column.values if column.values.dtype.hasobject else _decimal(column.values)

    parts, counts = _cross(columns, as_text)
    crosses = zip(*(part.tolist() for part in parts), strict=True)
    return tensor_of(map(separator.join, crosses), parts[0].shape), counts


def _as_number(fingerprints: Body, column: _Column) -> Tensor:
    values = column.values
    return fingerprints(values) if values.dtype.hasobject else values.astype(np.uint64)


def _hashed(
    columns: Sequence[_Column],
    num_buckets: int,
    key: int | None,
    prepare: Callable[[_Column], Tensor],
) -> tuple[Tensor, Tensor]:
    parts, counts = _cross(columns, prepare)
    first = [] if key is None else [np.uint64(key % 2**64)]
    hashes = functools.reduce(combine_fingerprints, [*first, *parts])
    return buckets(hashes, num_buckets if num_buckets > 0 else _MOST_BUCKETS), counts


def _crosser(
    site: Site, hashed_output: bool, num_buckets: int, hash_key: int, out_type: DType
) -> Body:
    if num_buckets < 0 or hashed_output != (out_type.name == "int64"):
        raise ValueError("num_buckets must not be negative, and only a hashed output is int64")
    if hashed_output:
        prepare = functools.partial(_as_number, fingerprinter(site))
        return lambda columns: _hashed(columns, num_buckets, hash_key, prepare)
    return lambda columns: _joined(columns, _SEPARATOR)


def _as_sparse(values: Tensor, counts: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    indices, shape = sparse_rows(counts)
    return indices, values, shape


def _sparse_cross_op(name: str, more_inputs: str, result: str, **options: Any) -> Body:
    return tf_op(
        name,
        "indices: N*int64, values: *sparse_types, shapes: N*int64, dense_inputs: *dense_types"
        f"{more_inputs} -> output_indices: int64, output_values: {result}, output_shape: int64",
        sparse_types=_TYPES,
        dense_types=_TYPES,
        work=string_work,
        shaped_by=None,
        **options,
    )


@_sparse_cross_op("SparseCross", "", "out_type", out_type=_TYPES, internal_type=_TYPES)
def sparse_cross(
    site: Site,
    *,
    N: int,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    out_type: DType,
    internal_type: DType,
    sparse_types: tuple[DType, ...],
    dense_types: tuple[DType, ...],
) -> Body:
    if internal_type.name == "string" and {*sparse_types, *dense_types} - {internal_type}:
        raise ValueError("internal_type can be string only if every input is")
    cross = _crosser(site, hashed_output, num_buckets, hash_key, out_type)
    return lambda *operands: _as_sparse(*cross(_sparse_and_dense(operands, N)))


@_sparse_cross_op("SparseCrossV2", ", sep: string", "string")
def sparse_cross_v2(site: Site, *, N: int) -> Body:
    return lambda *operands: _as_sparse(
        *_joined(_sparse_and_dense(operands[:-1], N), scalar(operands[-1], "sep"))
    )


@_sparse_cross_op(
    "SparseCrossHashed", ", num_buckets: int64, strong_hash: bool, salt: int64", "int64"
)
def sparse_cross_hashed(site: Site, *, N: int) -> Body:
    fingerprints = fingerprinter(site)

    def cross(*operands: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        *inputs, num_buckets, strong_hash, salt = operands
        key = vector(salt, "salt")
        if len(key) != 2:
            raise ValueError(f"salt must have 2 elements, not {len(key)}")
        is_strong = scalar(strong_hash, "strong_hash")

        def prepare(column: _Column) -> Tensor:
            values = column.values
            if not values.dtype.hasobject:
                if column.is_dense and not is_strong:
                    return _as_number(fingerprints, column)
                values = values.astype("<u4").view("V4")  # TensorFlow hashes only these bytes.
            return keyed_hashes(key, values) if is_strong else fingerprints(values)

        count = scalar(num_buckets, "num_buckets")
        return _as_sparse(*_hashed(_sparse_and_dense(inputs, N), count, None, prepare))

    return cross


@tf_op(
    "RaggedCross",
    "ragged_values: *ragged_values_types, ragged_row_splits: *ragged_splits_types,"
    " sparse_indices: Nsparse*int64, sparse_values: *sparse_values_types,"
    " sparse_shape: Nsparse*int64, dense_inputs: *dense_types"
    " -> output_values: out_values_type, output_row_splits: out_row_splits_type",
    ragged_values_types=_TYPES,
    ragged_splits_types=INDICES,
    sparse_values_types=_TYPES,
    dense_types=_TYPES,
    out_values_type=_TYPES,
    out_row_splits_type=INDICES,
    work=string_work,
    shaped_by=None,
)
def ragged_cross(
    site: Site,
    *,
    Nsparse: int,
    input_order: str,
    hashed_output: bool,
    num_buckets: int,
    hash_key: int,
    ragged_values_types: tuple[DType, ...],
    dense_types: tuple[DType, ...],
    out_values_type: DType,
    out_row_splits_type: DType,
) -> Body:
    """`input_order` has an R, an S or a D for each ragged, sparse or dense column."""
    ragged = len(ragged_values_types)
    kinds = "R" * ragged + "S" * Nsparse + "D" * len(dense_types)
    if sorted(input_order) != sorted(kinds):
        raise ValueError(f"input_order must be the letters {kinds!r} in some order")
    order = [
        kinds.index(kind) + input_order[:at].count(kind) for at, kind in enumerate(input_order)
    ]
    crosser = _crosser(site, hashed_output, num_buckets, hash_key, out_values_type)

    def cross(*operands: Tensor) -> tuple[Tensor, Tensor]:
        columns = list(map(_ragged_column, operands[:ragged], operands[ragged : 2 * ragged]))
        columns += _sparse_and_dense(operands[2 * ragged :], Nsparse)
        values, counts = crosser([columns[index] for index in order])
        return values, row_splits(counts, out_row_splits_type.numpy)

    return cross
