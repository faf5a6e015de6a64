"""Sparse and ragged tensors, which graphs carry as separate dense tensors of indices and values."""

import math
from collections.abc import Sequence

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.precision import widen
from asyncrt_kernels.tf.support import (
    INDICES,
    NUMBERS,
    Tensor,
    check_indices,
    element_count,
    one_of,
    scalar,
    vector,
)

_FEW_INDICES = 16  # Python lists this many faster than NumPy


def _work(*operands: Tensor) -> float:
    return float(10 * sum(operand.size for operand in operands))


def _filled(shape: Sequence[int], value: Tensor) -> Tensor:
    result = np.empty(shape, value.dtype)
    result[...] = value
    return result


def sparse_rows(lengths: Sequence[int]) -> tuple[Tensor, Tensor]:
    """The indices and the dense shape of a sparse matrix whose rows have these lengths."""
    shape = np.array([len(lengths), max(lengths, default=0)], np.int64)
    if len(lengths) + sum(lengths) <= _FEW_INDICES:
        pairs = [(row, column) for row, length in enumerate(lengths) for column in range(length)]
        return np.array(pairs, np.int64).reshape(-1, 2), shape
    counts = np.array(lengths, np.int64)
    indices = np.empty((sum(lengths), 2), np.int64)
    indices[:, 0] = np.arange(len(counts)).repeat(counts)
    indices[:, 1] = np.arange(len(indices)) - (counts.cumsum() - counts).repeat(counts)
    return indices, shape


def _flat_indices(indices: Tensor, shape: Sequence[int]) -> Tensor:
    """Each index's position in the flattened dense tensor."""
    if indices.ndim != 2 or indices.shape[1] != len(shape):
        raise ValueError(f"indices of shape {list(indices.shape)} do not index a {list(shape)}")
    if not indices.size:
        return np.zeros(len(indices), np.intp)
    try:
        return np.ravel_multi_index(tuple(indices.T), shape)
    except ValueError:
        row = ((indices < 0) | (indices >= shape)).any(1).argmax()
        raise ValueError(
            f"indices[{row}] = {indices[row].tolist()} is out of bounds of {list(shape)}"
        ) from None


@tf_op(
    "SparseToDense",
    "sparse_indices: Tindices, output_shape: Tindices, sparse_values: T, default_value: T"
    " -> dense: T",
    Tindices=INDICES,
    fresh=True,
    work=lambda indices, shape, *_: 10 * indices.size + element_count(shape),
    shaped_by="output_shape",
)
def sparse_to_dense(site: Site, *, validate_indices: bool = True) -> Body:
    def densify(indices: Tensor, output_shape: Tensor, values: Tensor, default: Tensor) -> Tensor:
        shape = vector(output_shape, "output_shape")
        scalar(default, "default_value")
        flat = _flat_indices(indices.reshape(-1, 1) if indices.ndim < 2 else indices, shape)
        if values.ndim and values.shape != flat.shape:
            raise ValueError(f"sparse_values must be a scalar or have shape [{len(flat)}]")
        if validate_indices and (disordered := flat[1:] <= flat[:-1]).any():
            raise ValueError(f"indices[{disordered.argmax() + 1}] is repeated or out of order")
        dense = _filled(shape, default)
        dense.reshape(-1)[flat] = values
        return dense

    return densify


@tf_op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64"
    " -> output_indices: int64, output_shape: int64",
    work=_work,
)
def sparse_reshape(site: Site) -> Body:
    def reshape(indices: Tensor, input_shape: Tensor, new_shape: Tensor) -> Tensor:
        old, new = vector(input_shape, "input_shape"), vector(new_shape, "new_shape")
        size, known = math.prod(old), math.prod(n for n in new if n != -1)
        shape = [size // known if n == -1 and known else n for n in new]
        if new.count(-1) > 1 or min(old + shape, default=0) < 0 or math.prod(shape) != size:
            raise ValueError(f"cannot reshape a sparse tensor of shape {old} to {new}")
        if shape == old and indices.ndim == 2:
            return indices, input_shape
        flat = _flat_indices(indices, old)
        result = np.empty((len(flat), len(shape)), np.int64)
        if result.size:
            result.T[...] = np.unravel_index(flat, shape)
        return result, np.array(shape, np.int64)

    return reshape


@tf_op(
    "SparseFillEmptyRows",
    "indices: int64, values: T, dense_shape: int64, default_value: T -> output_indices: int64,"
    " output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
    work=_work,
    shaped_by=None,
)
def sparse_fill_empty_rows(site: Site) -> Body:
    def fill(indices: Tensor, values: Tensor, dense_shape: Tensor, default: Tensor) -> Tensor:
        shape = vector(dense_shape, "dense_shape")
        scalar(default, "default_value")
        if not shape or values.ndim != 1 or indices.shape != (len(values), len(shape)):
            raise ValueError("there must be an index into dense_shape for each of the values")
        rows = indices[:, 0]
        check_indices(rows, shape[0], "the row of indices")
        empty = np.ones(shape[0], bool)
        empty[rows] = False
        added = np.zeros((np.count_nonzero(empty), len(shape)), np.int64)
        added[:, 0] = empty.nonzero()[0]
        indices = np.concatenate([indices, added])
        order = indices[:, 0].argsort(kind="stable")
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order))
        filled = np.concatenate([values, _filled([len(added)], default)])
        return indices[order], filled[order], empty, places[: len(values)]

    return fill


@tf_op(
    "SparseTensorDenseMatMul",
    "a_indices: Tindices, a_values: T, a_shape: int64, b: T -> product: T",
    T=NUMBERS,
    Tindices=INDICES,
    fresh=True,
    work=lambda _, values, shape, b: 10 * values.size * (b.shape[-1] if b.ndim else 0),
    shaped_by="a_shape",
)
def sparse_dense_mat_mul(site: Site, *, adjoint_a: bool = False, adjoint_b: bool = False) -> Body:
    def multiply(indices: Tensor, values: Tensor, a_shape: Tensor, b: Tensor) -> Tensor:
        shape = vector(a_shape, "a_shape")
        if len(shape) != 2 or b.ndim != 2 or values.shape != _flat_indices(indices, shape).shape:
            raise ValueError("both operands must be matrices, with a value for each index")
        rows, inner = indices.T
        if adjoint_a:
            rows, inner, shape, values = inner, rows, shape[::-1], values.conj()
        right = b.T.conj() if adjoint_b else b
        if shape[1] != len(right):
            raise ValueError(f"cannot multiply matrices of {shape} and {list(right.shape)}")
        terms = widen(values)[:, None] * widen(right[inner])
        product = np.zeros((shape[0], right.shape[1]), terms.dtype)
        np.add.at(product, rows, terms)
        return product.astype(b.dtype, copy=False)

    return multiply


def row_ids(kind: str, partition: Tensor) -> Tensor:
    """The row of each element of the next level of a ragged tensor."""
    if partition.ndim != 1 or (np.diff(partition, prepend=0) < 0).any():
        raise ValueError("a row partition must be a vector that ascends from 0 or more")
    if kind == "VALUE_ROWIDS":
        return partition
    if not partition.size or partition[0]:
        raise ValueError("row splits must start with 0")
    return np.arange(len(partition) - 1).repeat(np.diff(partition))


@tf_op(
    "RaggedTensorToTensor",
    "shape: Tshape, values: T, default_value: T,"
    " row_partition_tensors: num_row_partition_tensors*Tindex -> result: T",
    Tindex=INDICES,
    Tshape=INDICES,
    fresh=True,
    work=_work,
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
        dense = _filled(target, default)
        dense[tuple(place[kept] for place in places)] = values[kept]
        return dense

    return densify
