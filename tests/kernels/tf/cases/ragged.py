import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf.harness import case

INT64, STRING = dtypes.BY_NAME["int64"], dtypes.BY_NAME["string"]


def splits(t, rows, dtype=INT64):
    return t.indices(np.cumsum([0, *(t.integer(0, 3) for _ in range(rows))]), dtype)


def ragged(t):
    dtype, nested, count = t.dtype({"int32", "int64"}), [], t.integer(0, 4)
    for _ in range(t.integer(1, 3)):
        nested.append(splits(t, count, dtype))
        count = nested[-1][-1]
    if t.chance(0.1):
        t.choice(*nested)[t.choice(0, -1)] += t.choice(-1, 1)
    return nested, t.tensor(None, (count, *t.shape(0, 2, empty=False)))


@case("RaggedGather", trials=80)
def gather(t):
    nested, values = ragged(t)
    rows = len(nested[0]) - 2 + t.chance(0.1)
    indices = t.tensor(t.dtype("Tindices"), t.shape(0, 3), low=0, high=max(rows, 0))
    t.check(
        params_nested_splits=nested,
        params_dense_values=values,
        indices=indices,
        OUTPUT_RAGGED_RANK=indices.ndim + len(nested) - 1,
    )


@case("RaggedTensorToSparse", trials=60)
def to_sparse(t):
    nested, values = ragged(t)
    t.check(rt_nested_splits=nested, rt_dense_values=values)


@case("RaggedRange", trials=100)
def ranges(t):
    dtype, rows = t.dtype(), t.integer(0, 4)
    starts, limits, deltas = (
        t.tensor(dtype, t.choice((), [rows], [rows + t.chance(0.1)]), low=-high, high=high)
        for high in (20, 20, 6)
    )
    t.check(starts=starts, limits=limits, deltas=deltas, Tsplits=t.dtype("Tsplits"))


@case("RaggedFillEmptyRows")
def fill_empty_rows(t):
    dtype, count = t.dtype(), t.integer(0, 6)
    rows = t.tensor(INT64, [count], low=0, high=4)
    t.check(
        value_rowids=np.sort(rows) if t.chance() else rows,
        values=t.tensor(dtype, [count]),
        nrows=np.int64(t.integer(4, 7)),
        default_value=t.tensor(dtype, ()),
    )


def column(t, shape, dtype=None):
    return t.tensor(dtype or t.choice(INT64, STRING), shape, high=t.choice(5, 2**50), special=True)


def sparse_columns(t, batch):
    indices, values, shapes = [], [], []
    for _ in range(t.integer(0, 2)):
        present = t.rng.random((batch, 3)) < 0.6
        indices.append(np.argwhere(present))
        values.append(column(t, [present.sum()]))
        shapes.append(np.array([batch + t.chance(0.03), 3]))
    return indices, values, shapes


def hashing(t):
    return {"num_buckets": t.choice(0, 7, 10**6), "hash_key": t.choice(0, 0xDECAFCAFFE, -5)}


@case("SparseCross", "SparseCrossV2", "SparseCrossHashed", trials=60)
def sparse_cross(t):
    batch, strong = t.integer(0, 4), t.chance()
    indices, values, shapes = sparse_columns(t, batch)
    # TensorFlow crashes on a strong hash of dense integers.
    dtype = STRING if strong and t.name == "SparseCrossHashed" else None
    dense = [column(t, (batch, t.integer(0, 3)), dtype) for _ in range(t.integer(not indices, 2))]
    if t.name == "SparseCross":
        kind = t.choice(INT64, STRING)
        options = {"hashed_output": kind is INT64, "out_type": kind, "internal_type": INT64}
        if kind is STRING and t.chance(0.3):
            options["internal_type"] = STRING
        options |= hashing(t)
    elif t.name == "SparseCrossV2":
        options = {"sep": t.tensor(STRING, ())}
    else:
        options = {"num_buckets": np.int64(t.choice(0, 100)), "strong_hash": np.bool_(strong)}
        options["salt"] = column(t, [2], INT64)
    t.check(indices=indices, values=values, shapes=shapes, dense_inputs=dense, **options)


@case("RaggedCross", trials=60)
def ragged_cross(t):
    batch, kind = t.integer(0, 4), t.choice(INT64, STRING)
    split_type = t.dtype("out_row_splits_type")
    nested = [splits(t, batch, split_type) for _ in range(t.integer(1, 2))]
    indices, values, shapes = sparse_columns(t, batch)
    dense = [column(t, (batch, t.integer(1, 2))) for _ in range(t.integer(0, 2))]
    order = "R" * len(nested) + "S" * len(indices) + "D" * len(dense)
    t.check(
        ragged_values=[column(t, each[-1:]) for each in nested],
        ragged_row_splits=nested,
        sparse_indices=indices,
        sparse_values=values,
        sparse_shape=shapes,
        dense_inputs=dense,
        input_order="".join(t.random.sample(order, len(order))),
        hashed_output=kind is INT64,
        out_values_type=kind,
        out_row_splits_type=split_type,
        **hashing(t),
    )
