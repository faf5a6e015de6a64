import math

import numpy as np

from asyncrt_kernels.tf.support import INDICES, NUMBERS
from tests.kernels.tf.cases.reductions import any_axis, renamed
from tests.kernels.tf.harness import case


def spoiled(t, values, *bad):
    """`values`, now and then with one replaced by a `bad` one, or with one more."""
    values = list(values)
    if t.chance(0.05):
        return [*values, 1]
    if values and t.chance(0.15):
        values[t.integer(0, len(values) - 1)] = t.choice(*bad)
    return values


@case("Shape", "Size", trials=10)
def measure(t):
    t.check(input=t.tensor(), out_type=t.dtype(INDICES))


@case("ShapeN", trials=10)
def shape_n(t):
    dtype = t.dtype()
    t.check(input=[t.tensor(dtype) for _ in range(t.integer(1, 3))], out_type=t.dtype(INDICES))


@case("Rank", "ZerosLike", "OnesLike", trials=20)
def of_one_tensor(t):
    t.check(**{t.op.inputs[0].name: t.tensor()})


@case("Reshape", trials=150)
def reshape(t):
    x = t.tensor()
    sizes = t.random.sample(x.shape, x.ndim)
    sizes[:2] = [math.prod(sizes[:2])]
    if t.chance():
        sizes[t.integer(0, len(sizes) - 1)] = -1
    t.check(tensor=x, shape=t.indices(spoiled(t, sizes, -2, -1, 0, 5)))


@case("Squeeze", trials=80)
def squeeze(t):
    x = t.tensor(shape=[t.choice(1, 1, 1, 2) for _ in range(t.integer(0, 4))])
    axes = [any_axis(t, x.ndim) for _ in range(t.integer(0, 2))]
    t.check(input=x, squeeze_dims=axes, reference=renamed(t, squeeze_dims="axis"))


@case("ExpandDims")
def expand_dims(t):
    x = t.tensor()
    axis = any_axis(t, x.ndim + 1)
    t.check(input=x, dim=t.indices(t.choice(axis, [axis])), reference=renamed(t, dim="axis"))


@case("Transpose", "ConjugateTranspose")
def transpose(t):
    x = t.tensor(t.dtype(NUMBERS if t.name == "ConjugateTranspose" else "T"))
    bad = (0, 9) if t.name == "ConjugateTranspose" else (-1, 0, 9)  # -1 there aborts TensorFlow.
    t.check(x=x, perm=t.indices(spoiled(t, t.rng.permutation(x.ndim), *bad)))


@case("InvertPermutation")
def invert_permutation(t):
    t.check(x=t.indices(spoiled(t, t.rng.permutation(t.integer(0, 5)), -1, 0, 9)))


@case("ReverseV2")
def reverse(t):
    x = t.tensor(shape=t.shape(empty=False))
    t.check(tensor=x, axis=t.indices([any_axis(t, x.ndim) for _ in range(t.integer(0, 2))]))


@case("BroadcastTo")
def broadcast_to(t):
    shape = t.shape(empty=False)
    x = t.tensor(shape=t.broadcastable(shape))
    t.check(input=x, shape=t.indices(spoiled(t, shape, -1, 1, 5)))


@case("BroadcastArgs")
def broadcast_args(t):
    shape, dtype = t.shape(), t.dtype()
    s0, s1 = (t.indices(spoiled(t, t.broadcastable(shape), 5), dtype) for _ in range(2))
    t.check(s0=s0, s1=s1)


@case("StridedSlice", trials=400)
def strided_slice(t):
    x, dtype = t.tensor(), t.dtype(INDICES)
    count = t.integer(0, x.ndim + 1)
    begin, end = (t.indices([t.integer(-4, 4) for _ in range(count)], dtype) for _ in range(2))
    strides = t.indices(spoiled(t, [t.choice(1, 1, 1, 2, -1, -2) for _ in range(count)], 0), dtype)
    odds = {"begin": 0.4, "end": 0.4, "ellipsis": 0.1, "new_axis": 0.15, "shrink_axis": 0.15}
    masks = {f"{k}_mask": sum(t.chance(p) << i for i in range(count)) for k, p in odds.items()}
    t.check(input=x, begin=begin, end=end, strides=strides, **masks)


@case("Slice", trials=80)
def slice_(t):
    x, dtype = t.tensor(), t.dtype(INDICES)
    begin = [t.integer(0, size) for size in x.shape]
    size = [t.integer(-1, size - start) for size, start in zip(x.shape, begin, strict=True)]
    begin, size = (t.indices(spoiled(t, values, -2, 5), dtype) for values in (begin, size))
    t.check(input=x, begin=begin, size=size)


@case("Split")
def split(t):
    x = t.tensor(shape=t.shape(1))
    t.check(
        split_dim=np.int32(any_axis(t, x.ndim)),
        value=x,
        num_split=t.choice(1, 2, 2),
        reference=renamed(t, split_dim="axis"),
    )


@case("SplitV", trials=80)
def split_v(t):
    x = t.tensor(shape=t.shape(1))
    axis, count = t.integer(-x.ndim, x.ndim - 1), t.integer(2, 4)
    sizes = spoiled(t, t.rng.multinomial(x.shape[axis], [1 / count] * count), -1, -1, -2, 7)
    t.check(
        value=x,
        size_splits=t.indices(sizes),
        split_dim=np.int32(axis),
        num_split=count,
        reference=renamed(t, split_dim="axis"),
    )


@case("Unpack")
def unpack(t):
    x = t.tensor(shape=t.shape(1, empty=False))
    axis = t.integer(-x.ndim, x.ndim - 1)
    t.check(value=x, num=x.shape[axis] + t.chance(0.1), axis=axis)


@case("ConcatV2", trials=80)
def concat(t):
    dtype, shape = t.dtype(), t.shape(1)
    axis = t.integer(-len(shape), len(shape) - 1)
    shapes = [spoiled(t, shape, 5) for _ in range(t.integer(2, 3))]
    for shape in shapes:
        shape[axis] = t.integer(0, 3)
    t.check(values=[t.tensor(dtype, shape) for shape in shapes], axis=t.indices(axis))


@case("Pack", trials=80)
def pack(t):
    dtype, shape = t.dtype(), t.shape()
    values = [t.tensor(dtype, spoiled(t, shape, 5)) for _ in range(t.integer(1, 3))]
    t.check(values=values, axis=t.choice(0, any_axis(t, len(shape) + 1)))


@case("Tile")
def tile(t):
    x = t.tensor()
    t.check(input=x, multiples=t.indices(spoiled(t, [t.integer(1, 3) for _ in x.shape], -1, 0)))


def margins(t, count, widest):
    sizes = [t.integer(0, widest) if t.chance(0.98) else -1 for _ in range(2 * count)]
    return t.indices(sizes).reshape(count, 2)


@case("Pad", "PadV2")
def pad(t):
    dtype = t.dtype()
    x = t.tensor(dtype)
    filler = {"constant_values": t.tensor(dtype, ())} if t.name == "PadV2" else {}
    t.check(input=x, paddings=margins(t, x.ndim + t.chance(0.05), 2), **filler)


@case("MirrorPad", trials=80)
def mirror_pad(t):
    x = t.tensor(shape=[t.integer(2, 5) for _ in range(t.integer(0, 3))])
    t.check(input=x, paddings=margins(t, x.ndim, 3), mode=t.choice("REFLECT", "SYMMETRIC"))


@case("Roll")
def roll(t):
    x, count = t.tensor(shape=t.shape(1, empty=False)), t.integer(1, 3)
    shift = t.indices([t.integer(-5, 5) for _ in range(count)])
    t.check(input=x, shift=shift, axis=t.indices([any_axis(t, x.ndim) for _ in range(count)]))


@case("ReverseSequence")
def reverse_sequence(t):
    x = t.tensor(shape=t.shape(2))
    batch, along = t.random.sample(range(x.ndim), 2)
    lengths = spoiled(t, [t.integer(0, x.shape[along]) for _ in range(x.shape[batch])], -1, 9)
    t.check(input=x, seq_lengths=t.indices(lengths), seq_dim=along, batch_dim=batch)


@case("Fill")
def fill(t):
    t.check(dims=t.indices(spoiled(t, t.shape(), -1)), value=t.tensor(shape=spoiled(t, (), 2)))


@case("Range", trials=100)
def range_(t):
    dtype = t.dtype("Tidx")
    start, limit, delta = (t.tensor(dtype, (), low=-n, high=n) for n in (9, 9, 3))
    if t.chance(0.8) and (limit > start) != (delta > 0):
        delta = -delta
    t.check(start=start, limit=limit, delta=delta)


@case("OneHot", trials=80)
def one_hot(t):
    dtype, indices = t.dtype(), t.tensor(t.dtype("TI"), low=-1)
    t.check(
        indices=indices,
        depth=np.int32(t.integer(-1, 6)),
        on_value=t.tensor(dtype, ()),
        off_value=t.tensor(dtype, ()),
        axis=t.integer(-1, indices.ndim + t.chance(0.2)),
    )


@case("SpaceToBatchND", "BatchToSpaceND", trials=80)
def space_and_batch(t):
    blocks = [t.integer(1, 3) for _ in range(t.integer(1, 3))]
    edges = margins(t, len(blocks), 1)
    sizes = [t.integer(2, 3) for _ in blocks]
    if t.name == "SpaceToBatchND":
        shape = [t.integer(0, 2), *(np.multiply(sizes, blocks) - edges.sum(1) + t.chance(0.1))]
    else:
        shape = [t.integer(0, 2) * math.prod(blocks) + t.chance(0.1), *sizes]
    x = t.tensor(shape=[*shape, *t.shape(0, 2)])
    t.check(input=x, block_shape=t.indices(blocks), **{t.op.inputs[2].name: edges})


@case("SpaceToDepth", "DepthToSpace")
def space_and_depth(t):
    block = t.integer(2, 3)
    factors = [1, block, block, 1] if t.name == "SpaceToDepth" else [1, 1, 1, block**2]
    x = t.tensor(shape=spoiled(t, np.multiply(t.shape(4, 4), factors), 5))
    if x.ndim != 4 or t.chance():
        t.check(input=x, block_size=block)
        return

    def channels_first(input, block_size, data_format):  # TensorFlow has this only on a GPU.
        raw = getattr(t.tf.raw_ops, t.name)
        return t.tf.transpose(raw(input=x_last(input), block_size=block_size), [0, 3, 1, 2])

    def x_last(tensor):
        return t.tf.transpose(tensor, [0, 2, 3, 1])

    x = x.transpose(0, 3, 1, 2)
    t.check(input=x, block_size=block, data_format="NCHW", reference=channels_first)


@case("ConcatOffset")
def concat_offset(t):
    dtype, shape = t.dtype("shape_type"), t.shape(1)
    axis = t.integer(-len(shape), len(shape) - 1)
    shapes = [spoiled(t, shape, 5) for _ in range(t.integer(2, 3))]
    for shape in shapes:
        shape[axis] = t.integer(0, 3)
    t.check(concat_dim=np.int32(axis), shape=[t.indices(shape, dtype) for shape in shapes])
