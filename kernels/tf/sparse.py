"""Sparse tensors, which graphs carry as separate dense tensors of indices, values and shape."""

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
    check_axis,
    check_indices,
    element_count,
    filled,
    scalar,
    vector,
)


def sparse_work(*operands: Tensor) -> float:
    return float(10 * sum(operand.size for operand in operands))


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
        if validate_indices and np.count_nonzero(disordered := flat[1:] <= flat[:-1]):
            raise ValueError(f"indices[{disordered.argmax() + 1}] is repeated or out of order")
        dense = filled(shape, default)
        dense.reshape(-1)[flat] = values
        return dense

    return densify


@tf_op(
    "SparseReshape",
    "input_indices: int64, input_shape: int64, new_shape: int64"
    " -> output_indices: int64, output_shape: int64",
    work=sparse_work,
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


def fill_empty_rows(indices: Tensor, values: Tensor, row_count: int, default: Tensor) -> Tensor:
    """Give each empty row the default in its first column, and put the rows in order.

    The results are the indices, the values, which rows were empty, and where each value went.
    """
    scalar(default, "default_value")
    rows = indices[:, 0]
    check_indices(rows, row_count, "the row of indices")
    empty = np.ones(row_count, bool)
    empty[rows] = False
    missing = empty.nonzero()[0]
    if not np.count_nonzero(rows[1:] < rows[:-1]):
        places = np.arange(len(rows))
        if not len(missing):
            return indices, values, empty, places
    else:
        places = np.empty(len(rows), np.int64)
        places[rows.argsort(kind="stable")] = np.arange(len(rows))
    places += missing.searchsorted(rows)
    is_added = np.ones(len(rows) + len(missing), bool)
    is_added[places] = False
    all_indices = np.zeros((len(is_added), indices.shape[1]), np.int64)
    all_indices[:, 0][is_added] = missing
    for target, source in zip(all_indices.T, indices.T, strict=True):
        target[places] = source
    all_values = filled(is_added.shape, default)
    all_values[places] = values
    return all_indices, all_values, empty, places


@tf_op(
    "SparseFillEmptyRows",
    "indices: int64, values: T, dense_shape: int64, default_value: T -> output_indices: int64,"
    " output_values: T, empty_row_indicator: bool, reverse_index_map: int64",
    work=sparse_work,
    shaped_by=None,
)
def sparse_fill_empty_rows(site: Site) -> Body:
    def fill(indices: Tensor, values: Tensor, dense_shape: Tensor, default: Tensor) -> Tensor:
        return fill_empty_rows(indices, values, _shape_of(indices, values, dense_shape)[0], default)

    return fill


def _shape_of(indices: Tensor, values: Tensor, dense_shape: Tensor) -> list[int]:
    shape = vector(dense_shape, "the dense shape")
    if not shape or values.ndim != 1 or indices.shape != (len(values), len(shape)):
        raise ValueError("there must be an index into the dense shape for each of the values")
    return shape


def _in_order(indices: Tensor, values: Tensor) -> tuple[Tensor, Tensor]:
    order = np.lexsort(indices.T[::-1])
    return indices.take(order, 0), values.take(order)


_SPARSE_RESULT = "output_indices: int64, output_values: T"


@tf_op(
    "SparseReorder",
    f"input_indices: int64, input_values: T, input_shape: int64 -> {_SPARSE_RESULT}",
    fresh=True,
    work=sparse_work,
)
def sparse_reorder(site: Site) -> Body:
    def reorder(indices: Tensor, values: Tensor, dense_shape: Tensor) -> Tensor:
        _shape_of(indices, values, dense_shape)
        return _in_order(indices, values)

    return reorder


@tf_op(
    "SparseSlice",
    "indices: int64, values: T, shape: int64, start: int64, size: int64"
    f" -> {_SPARSE_RESULT}, output_shape: int64",
    fresh=True,
    work=sparse_work,
    shaped_by=None,
)
def sparse_slice(site: Site) -> Body:
    def cut(indices: Tensor, values: Tensor, shape: Tensor, start: Tensor, size: Tensor) -> Tensor:
        rank = len(_shape_of(indices, values, shape))
        if not start.shape == size.shape == (rank,) or min(start.min(), size.min()) < 0:
            raise ValueError(f"start and size must each be {rank} numbers that are not negative")
        moved = indices - start
        kept = ((moved >= 0) & (moved < size)).all(1)
        return moved[kept], values[kept], (shape - start).clip(0, size)

    return cut


@tf_op(
    "SparseConcat",
    f"indices: N*int64, values: N*T, shapes: N*int64 -> {_SPARSE_RESULT}, output_shape: int64",
    fresh=True,
    work=sparse_work,
)
def sparse_concat(site: Site, *, N: int, concat_dim: int) -> Body:
    def concatenate(*operands: Tensor) -> Tensor:
        indices, values = operands[:N], operands[N : 2 * N]
        shapes = list(map(_shape_of, indices, values, operands[2 * N :]))
        axis = check_axis(concat_dim, len(shapes[0]))
        if len({(len(each), *each[:axis], *each[axis + 1 :]) for each in shapes}) > 1:
            raise ValueError(f"the shapes {shapes} must agree on all axes but {axis}")
        starts = np.cumsum([0, *(shape[axis] for shape in shapes)])
        joined, shape = np.concatenate(indices), np.array(shapes[0], np.int64)
        joined[:, axis] += starts[:-1].repeat(list(map(len, values)))
        shape[axis] = starts[-1]
        return *_in_order(joined, np.concatenate(values)), shape

    return concatenate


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
