import numpy as np

from tests.kernels.tf.harness import case

TYPES = {"float32", "int32", "int64", "bool", "string"}


def sparse_indices(t, shape, shuffled):
    indices = np.argwhere(t.rng.random(shape) < 0.4)
    return t.rng.permutation(indices) if shuffled else indices


@case("SparseToDense", trials=60)
def to_dense(t):
    dtype, index_type, shape = t.dtype(TYPES), t.dtype("Tindices"), t.shape(1, 3)
    indices = sparse_indices(t, shape, t.chance(0.2)) + t.choice(*[0] * 8, 1, -1)
    if len(shape) == 1 and t.chance():
        indices = indices[:, 0]
    t.check(
        sparse_indices=t.indices(indices, index_type),
        output_shape=t.indices(shape, index_type),
        sparse_values=t.tensor(dtype, t.choice((), [len(indices)], [len(indices)])),
        default_value=t.tensor(dtype, ()),
        validate_indices=t.chance(),
    )


@case("SparseReshape")
def reshape(t):
    shape = t.shape(1)
    target = t.choice(shape[::-1], (-1,), (-1, shape[0]), (2, -1), (1, *shape), (-1, -1), shape)
    t.check(
        input_indices=sparse_indices(t, shape, t.chance()),
        input_shape=np.array(shape, np.int64),
        new_shape=np.array(target, np.int64),
    )


@case("SparseFillEmptyRows")
def fill_empty_rows(t):
    dtype, shape = t.dtype(TYPES), t.shape(1, 3)
    indices = sparse_indices(t, shape, t.chance()) + t.choice(*[0] * 8, 1, -1)
    t.check(
        indices=indices,
        values=t.tensor(dtype, [len(indices)]),
        dense_shape=np.array(shape, np.int64),
        default_value=t.tensor(dtype, ()),
    )


@case("SparseTensorDenseMatMul")
def sparse_product(t):
    dtype, (rows, inner, columns) = t.dtype({"float32", "float64", "complex64"}), t.shape(3, 3)
    adjoint_a, adjoint_b = t.chance(), t.chance()
    shape = (inner, rows) if adjoint_a else (rows, inner)
    indices = sparse_indices(t, shape, t.chance())
    inner += t.chance(0.1)
    t.check(
        a_indices=t.indices(indices),
        a_values=t.tensor(dtype, [len(indices)]),
        a_shape=np.array(shape, np.int64),
        b=t.tensor(dtype, (columns, inner) if adjoint_b else (inner, columns)),
        adjoint_a=adjoint_a,
        adjoint_b=adjoint_b,
    )


@case("RaggedTensorToTensor", trials=60)
def ragged_to_dense(t):
    dtype, index_type, inner = t.dtype(TYPES), t.dtype("Tindex"), t.shape(0, 1, empty=False)
    count, kinds, partitions = t.integer(1, 4), [], []
    levels = t.integer(1, 2)
    for _ in range(levels):
        lengths = t.rng.integers(0, 4, count)
        if t.chance():
            kinds.append("ROW_SPLITS")
            partitions.append(np.cumsum([0, *lengths]))
        else:
            if not kinds:
                kinds, partitions = ["FIRST_DIM_SIZE"], [count]
            kinds.append("VALUE_ROWIDS")
            partitions.append(np.arange(count).repeat(lengths))
        count = lengths.sum()
    shape = [t.choice(-1, -1, 2, 5) for _ in range(levels + 1)] + [t.choice(-1, n) for n in inner]
    t.check(
        shape=t.indices(t.choice(-1, shape, shape)),
        values=t.tensor(dtype, (count, *inner)),
        default_value=t.tensor(dtype, t.choice((), inner)),
        row_partition_tensors=[t.indices(partition, index_type) for partition in partitions],
        row_partition_types=kinds,
    )


@case("DenseBincount", "RaggedBincount")
def bincount(t):
    dense, splits = t.name.startswith("Dense"), np.cumsum([0, *t.shape(1)])
    shape = t.shape(1, 2) if dense else [splits[-1] + t.chance(0.1)]
    values = t.tensor(t.dtype("Tidx"), shape, low=-t.chance(0.1))
    t.check(
        **({"input": values} if dense else {"splits": splits, "values": values}),
        size=values.dtype.type(t.integer(1, 7)),
        weights=t.tensor(t.dtype(), t.choice([0], values.shape)),
        binary_output=t.chance(),
    )


def ordered_parts(t, dtype, shape):
    indices = np.argwhere(t.rng.random(shape) < 0.5)
    return indices, t.tensor(dtype, [len(indices)]), np.array(shape, np.int64)


@case("SparseReorder")
def reorder(t):
    indices, values, shape = ordered_parts(t, t.dtype(), t.shape(1, 3))
    values = values[: len(values) - t.chance(0.1)]
    t.check(input_indices=t.rng.permutation(indices), input_values=values, input_shape=shape)


@case("SparseSlice")
def slice_(t):
    indices, values, shape = ordered_parts(t, t.dtype(), t.shape(1, 3))
    start, size = t.rng.integers(0, 3, len(shape)), t.rng.integers(0, 6, len(shape) + t.chance(0.1))
    t.check(indices=indices, values=values, shape=shape, start=start, size=size)


@case("SparseConcat")
def concat(t):
    dtype, shape = t.dtype(), list(t.shape(1, 3))
    axis, parts = t.integer(-len(shape), len(shape) - 1), []
    for _ in range(t.integer(2, 3)):
        shape[0 if t.chance(0.05) else axis] = t.integer(0, 3)
        parts.append(ordered_parts(t, dtype, shape))
    indices, values, shapes = map(list, zip(*parts, strict=True))
    t.check(indices=indices, values=values, shapes=shapes, concat_dim=axis)
