import numpy as np

from asyncrt_kernels.tf.support import INDICES
from tests.kernels.tf.harness import case


def below(t, limits, shape, dtype=None):
    """Indices below `limits`, now and then with one out of range."""
    values = np.array(t.rng.integers(0, np.maximum(limits, 1), shape))
    if values.size and t.chance(0.15):
        values.flat[t.integer(0, values.size - 1)] = t.choice(-1, 9)
    return t.indices(values, dtype)


@case("GatherV2", trials=200)
def gather(t):
    params = t.tensor(shape=t.shape(1, empty=False))
    axis = t.integer(0, params.ndim - 1)
    batch = t.choice(0, t.integer(0, axis))
    indices = below(t, params.shape[axis], params.shape[:batch] + t.shape(0, 2))
    t.check(
        params=params,
        indices=indices,
        axis=t.indices(t.choice(axis, axis, axis - params.ndim, params.ndim)),
        batch_dims=t.choice(batch, batch, batch - indices.ndim),
    )


def nd_indices(t, shape, least_rank=0, dtype=None):
    depth = t.integer(0 if t.chance(0.1) else 1, len(shape))
    return below(t, shape[:depth], (*t.shape(least_rank, 2), depth), dtype)


@case("GatherNd", trials=120)
def gather_nd(t):
    params = t.tensor(shape=t.shape(1, empty=t.chance(0.2)))
    policy = t.choice("", "ERROR", "IGNORE")
    t.check(params=params, indices=nd_indices(t, params.shape), bad_indices_policy=policy)


@case("ScatterNd", trials=100)
@case(*(f"TensorScatter{kind}" for kind in ("Update", "Add", "Sub", "Min", "Max")), trials=60)
def scatter_nd(t):
    dtype, shape, index_type = t.dtype(), t.shape(1, empty=False), t.dtype(INDICES)
    indices = nd_indices(t, shape, t.chance(0.9), index_type)
    expected = indices.shape[:-1] + shape[indices.shape[-1] :]
    updates = t.tensor(dtype, expected if t.chance(0.9) else t.shape(empty=False), low=0)
    target = {"tensor": t.tensor(dtype, shape)}
    if t.name == "ScatterNd":
        target = {"shape": t.indices(shape, index_type)}
    t.check(indices=indices, updates=updates, bad_indices_policy=t.choice("", "IGNORE"), **target)


@case("DynamicStitch", "ParallelDynamicStitch")
def dynamic_stitch(t):
    dtype, row = t.dtype(), t.shape(0, 2)
    order = t.rng.permutation(6).astype(np.int32)
    indices = [order[0], order[1:5].reshape(t.choice((4,), (2, 2))), order[5:]]
    if t.name == "DynamicStitch":
        indices.append(below(t, 6, t.shape(0, 1), t.dtype({"int32"})).clip(max=5))
    data = [t.tensor(dtype, i.shape + (row if t.chance(0.97) else (5,))) for i in indices]
    t.check(indices=indices, data=data)


@case("DynamicPartition")
def dynamic_partition(t):
    data, count = t.tensor(), t.integer(1, 3)
    partitions = below(t, count, data.shape[: t.integer(0, 2)], t.dtype({"int32"}))
    t.check(data=data, partitions=partitions, num_partitions=count)


@case("MatrixBandPart", trials=80)
def matrix_band_part(t):
    lower, upper = t.indices([t.integer(-1, 2), t.integer(-1, 2)])
    t.check(input=t.tensor(shape=t.shape(1)), num_lower=lower, num_upper=upper)


@case("MatrixDiagV3", "MatrixSetDiagV3", "MatrixDiagPartV3", trials=120)
def diagonals(t):
    dtype, batch, (rows, columns) = t.dtype(), t.shape(0, 1), t.shape(2, 2, empty=False)
    low, high = sorted(t.integer(1 - rows, columns - 1) for _ in range(2))
    longest = min(rows + min(high, 0), columns - max(low, 0))
    stored = t.tensor(dtype, (*batch, *[high - low + 1] * (low < high), longest))
    available = {
        "input": t.tensor(dtype, (*batch, rows, columns)),
        "diagonal": stored,
        "k": np.int32(low if low == high and t.chance() else [low, high + t.chance(0.1)]),
        "num_rows": np.int32(t.choice(rows, -1, -1, rows + 1)),
        "num_cols": np.int32(t.choice(columns, columns, -1)),
        "padding_value": t.tensor(dtype, ()),
    }
    align = t.choice("LEFT_RIGHT", "RIGHT_LEFT", "LEFT_LEFT", "RIGHT_RIGHT")
    t.check(align=align, **{input.name: available[input.name] for input in t.op.inputs})


@case("Diag", "DiagPart")
def diag(t):
    shape = t.shape(0, 2)
    if t.name == "DiagPart" and t.chance(0.8):
        shape *= 2
    t.check(**{t.op.inputs[0].name: t.tensor(shape=shape)})
