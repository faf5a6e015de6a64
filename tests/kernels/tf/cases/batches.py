"""Operands large enough for the code that works on a whole batch at a time."""

import numpy as np

from asyncrt.registry import dtypes
from tests.kernels.tf import files
from tests.kernels.tf.harness import case

INT32, INT64, STRING = (dtypes.BY_NAME[name] for name in ("int32", "int64", "string"))
NOTHING = np.array([], object)


def texts(t, count, sizes):
    """Random bytes, with or without those that the quick paths give a meaning to."""
    alphabet = t.choice(b"ab", b"abc\0", b"abc\0\xff")
    return np.array(
        [bytes(t.random.choices(alphabet, k=t.choice(*sizes))) for _ in range(count)], object
    )


@case("StringToHashBucketFast", trials=12)
def hash_every_length(t):
    sizes = t.choice(
        range(70), range(300), [63, 64, 65, 128, 129, 192], [0], [3], [5], [0, 1, 2, 3]
    )
    count = t.choice(40, 500, 2000, 17_000 if len(sizes) == 1 else 900)
    t.check(input=texts(t, count, sizes), num_buckets=2**63 - 1)


@case("StringSplit", trials=4)
def split_long_texts(t):
    t.check(input=texts(t, 3, [0, 900, 2000]), delimiter=np.array(t.choice(b"", b"a"), object))


@case("StringNGrams", trials=24)
def ngrams_of_long_rows(t):
    splits = np.cumsum(
        [0, *(t.choice(0, 1, 2, 300, 700) for _ in range(4)), 17_000 * t.chance(0.1)]
    )
    t.check(
        data=texts(t, splits[-1], t.choice([1], [1], [0, 1, 2])),
        data_splits=t.indices(splits),
        separator=t.choice(" ", "", "--"),
        ngram_widths=t.choice([2], [2], [3], [1, 2, 3]),
        left_pad=t.choice("<", "<s>"),
        right_pad=">",
        pad_width=t.choice(0, 0, 1, -1),
        preserve_short_sequences=t.chance(),
    )


@case("Unique", "UniqueWithCounts", trials=20)
def unique_integers(t):
    dtype = t.dtype({"int8", "uint8", "int16", "int32", "int64", "uint64"})
    limits = np.iinfo(dtype.numpy)
    spread = t.choice((limits.min, limits.max), (limits.max - 99, limits.max), (0, 99))
    values = t.rng.integers(*spread, 150, dtype.numpy, endpoint=True)
    t.check(x=t.rng.choice(values, t.choice(255, 256, 900)), out_idx=t.dtype("out_idx"))


@case("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN", trials=12)
def long_segments(t):
    data = t.tensor(t.dtype({"float32", "float64"}), (9, *t.shape(0, 2, empty=False)))
    indices, ids = t.rng.integers(0, 8, 400), np.sort(t.rng.choice([0, 1, 3], 400))
    if t.chance():  # Only the first segment chooses this row.
        data[8], indices[0] = np.inf, 8
    t.check(data=data, indices=t.indices(indices), segment_ids=t.indices(ids), tolerance=1e-4)


@case("RaggedTensorToSparse", trials=2)
def long_ragged_rows(t):
    splits = t.indices([0, 900, 900, 2500])
    t.check(rt_nested_splits=[splits], rt_dense_values=t.tensor(INT32, [2500, *t.shape(0, 1)]))


@case("LookupTableFindV2", trials=10)
def many_ids(t):
    """The same look-up is made until the table has an index, and again after each change."""
    key_type, value_type = t.choice((INT64, INT64), (INT64, STRING), (INT32, INT32))
    limits = np.iinfo(key_type.numpy)
    keys = np.unique(t.rng.integers(limits.min, limits.max, 200, key_type.numpy) >> t.choice(0, 20))
    name = f"ids/{t.random.random()}"
    table = t.call(
        "MutableHashTableV2", key_dtype=key_type, value_dtype=value_type, shared_name=name
    )
    wanted = t.rng.choice(keys, (2, 300))
    default = t.tensor(value_type, t.choice((), wanted.shape))
    for change, part in [("Import", keys[:99]), ("Insert", keys[90:]), ("Remove", keys[::2])]:
        values = {} if change == "Remove" else {"values": t.tensor(value_type, part.shape)}
        t.call(f"LookupTable{change}V2", table_handle=table, keys=part, **values)
        for _ in range(4):
            t.check(table_handle=table, keys=wanted, default_value=default)


@case("ParseExampleV2", trials=8)
def strings_of_every_length(t):
    sizes = t.choice(range(10), range(100), [63, 64, 65, 72, 73])
    records = [files.entries([(b"k", files.feature(texts(t, 2, sizes)))]) for _ in range(210)]
    t.check(
        serialized=np.array(records, object),
        names=NOTHING,
        sparse_keys=np.array([b"k"], object),
        dense_keys=NOTHING,
        ragged_keys=NOTHING,
        dense_defaults=[],
        num_sparse=1,
        sparse_types=[STRING],
        dense_shapes=[],
        ragged_value_types=[],
        ragged_split_types=[],
    )
