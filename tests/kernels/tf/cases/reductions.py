import numpy as np

from tests.kernels.tf.harness import case


def any_axis(t, rank):
    """Now and then one that is out of range."""
    return t.integer(-rank, rank - 1) if rank and t.chance(0.9) else t.choice(rank, -rank - 1)


@case("Sum", "Mean", "Prod", "Max", "Min", "All", "Any", trials=100)
def reduction(t):
    dtype = t.dtype({"bool"}) if t.name in ("All", "Any") else t.dtype()
    shape = t.shape(empty=dtype.numpy.kind != "c")  # Its mean of no complex numbers is 0.
    x = t.tensor(dtype, shape, low=0 if dtype.size == 2 else -2, high=2, special=t.chance(0.2))
    axes = [any_axis(t, x.ndim) for _ in range(t.integer(0, min(x.ndim + 1, 2)))]
    axes = t.indices(axes[0] if len(axes) == 1 and t.chance() else axes)
    tolerance = 0.05 if dtype.size == 2 else None  # TensorFlow rounds at each step.
    t.check(
        input=x,
        reduction_indices=axes,
        keep_dims=t.chance(),
        tolerance=tolerance,
        reference=renamed(t, reduction_indices="axis"),
    )


def renamed(t, /, **names):
    """The raw op, some of whose Python parameters are not named as its inputs are."""
    raw = getattr(t.tf.raw_ops, t.name)
    return lambda **arguments: raw(**{names.get(k, k): v for k, v in arguments.items()})


@case("Cumsum", "Cumprod")
def scan(t):
    x = t.tensor(low=0, high=2)
    t.check(x=x, axis=t.indices(any_axis(t, x.ndim)), exclusive=t.chance(), reverse=t.chance())


@case("ArgMax", "ArgMin", trials=80)
def arg_extreme(t):
    x = t.tensor(special=t.chance())
    axis = t.indices(any_axis(t, x.ndim))
    t.check(input=x, dimension=axis, output_type=t.dtype("output_type"))


@case("TopKV2", trials=80)
def top_k(t):
    x = t.tensor(shape=t.choice(t.shape(), t.shape(1), (3, 100)), high=t.choice(5, 120))
    k = np.int32(t.choice(-1, 0, 1, 1, 1, 2, 2, 3, 10))
    t.check(input=x, k=k, index_type=t.dtype("index_type"))


@case("Where")
def where(t):
    t.check(input=t.tensor(special=True), reference=renamed(t, input="condition"))


@case("Unique", "UniqueWithCounts")
def unique(t):
    shape = [t.integer(0, 20)] if t.chance(0.9) else t.shape()
    t.check(x=t.tensor(shape=shape, special=True), out_idx=t.dtype("out_idx"))


@case("LowerBound", "UpperBound")
def bound(t):
    dtype, rows = t.dtype(), t.integer(1, 3)
    ordered = np.sort(t.tensor(dtype, (rows, t.integer(0, 6))).astype(float)).astype(dtype.numpy)
    values = t.tensor(dtype, (t.choice(rows, rows, 2), t.integer(0, 4)))
    t.check(sorted_inputs=ordered, values=values, out_type=t.dtype("out_type"))


@case("Bincount")
def bincount(t):
    values = t.tensor(t.dtype({"int32"}), t.shape(1, 2, empty=False), low=t.choice(0, 0, 0, -1))
    weights = t.tensor(shape=t.choice(values.shape, (0,)))
    t.check(arr=values, size=np.int32(t.integer(1, 7)), weights=weights)


def segment_ids(t, count):
    ids = [t.integer(0 if t.chance(0.97) else -1, 5) for _ in range(count)]
    return t.indices(sorted(ids) if t.chance(0.9) else ids)


@case("SegmentSum", "SegmentMean", "SegmentProd", "SegmentMax", "SegmentMin")
def sorted_segments(t):
    data = t.tensor(shape=t.shape(1, 3), low=-2, high=2)
    t.check(data=data, segment_ids=segment_ids(t, len(data) + t.chance(0.05)))


@case("UnsortedSegmentSum", "UnsortedSegmentProd", "UnsortedSegmentMax", "UnsortedSegmentMin")
def unsorted_segments(t):
    data = t.tensor(shape=t.shape(0, 3), low=0, high=2)
    ids = t.tensor(t.dtype("Tindices"), data.shape[: t.integer(0, 2)], low=-1, high=3)
    t.check(data=data, segment_ids=ids, num_segments=t.indices(t.choice(-1, 3, 4, 4, 4, 6)))


SPARSE = ("SparseSegmentSum", "SparseSegmentMean", "SparseSegmentSqrtN")


@case(*SPARSE, *(f"{name}WithNumSegments" for name in SPARSE))
def sparse_segments(t):
    data, count = t.tensor(shape=t.shape(1, 3, empty=False)), t.integer(0, 6)
    rows = [t.integer(0, len(data) - 1) if t.chance(0.97) else -1 for _ in range(count)]
    total = {} if t.name in SPARSE else {"num_segments": t.indices(t.integer(5, 8))}
    t.check(data=data, indices=t.indices(rows), segment_ids=segment_ids(t, count), **total)


@case("L2Loss")
def l2_loss(t):
    x = t.tensor()
    t.check(t=x, tolerance=0.1 * (x.itemsize == 2))


@case("ListDiff")
def list_diff(t):
    dtype = t.dtype()
    x, y = (t.tensor(dtype, t.shape(1, 1), special=True) for _ in range(2))
    t.check(x=x, y=y, out_idx=t.dtype("out_idx"))


@case("InTopKV2")
def in_top_k(t):
    dtype, shape = t.dtype(), t.shape(2, 2, empty=False)
    scores = t.tensor(t.dtype({"float32"}), shape, special=t.chance(0.2)).round()
    targets = t.tensor(dtype, shape[:1], low=-1, high=shape[1])
    t.check(predictions=scores, targets=targets, k=t.indices(t.integer(0, 3), dtype))
