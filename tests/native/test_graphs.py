"""Random graphs against NumPy, which is where fusion, views and the memory plan can go wrong."""

import math
import random

import numpy as np
import pytest

from asyncrt.compiler.link import Linker
from asyncrt.compiler.regions.tracing import trace
from asyncrt.native.executable import Kernels
from tests.native.support import F32, TRIALS, Compiled, Writer, general, numbers, program, targets

SIZES = (1, 1, 2, 3, 4, 5, 8, 13, 16, 17, 24, 33, 70)


def ints(*values):
    return np.array(values, np.int32)


class RandomGraph:
    """Each `grow_` method adds ops that read `x`, and returns the result with its shape."""

    def __init__(self, seed):
        self.random, self.rng = random.Random(seed), np.random.default_rng(seed)
        shapes = [self.shape(self.random.randint(1, 4)) for _ in range(2)]
        self.inputs = list(map(self.numbers, shapes))
        self.writer = Writer(len(shapes))
        self.op = self.writer.op
        self.values = list(enumerate(shapes))
        growers = [getattr(self, name) for name in dir(self) if name.startswith("grow_")]
        for _ in range(self.random.randint(3, 16)):
            x, shape = self.random.choice(self.values[-3:])
            grown = self.random.choice([*growers, *[self.grow_binary] * 3])(x, shape)
            if grown and grown[1] and math.prod(grown[1]) < 20_000:
                self.values.append((grown[0], tuple(grown[1])))
        results = [self.values[-1], *self.random.sample(self.values, 2)]
        self.program = program(self.writer.function(*[x for x, _ in results]))

    def shape(self, rank):
        while math.prod(shape := [self.random.choice(SIZES) for _ in range(rank)]) > 5000:
            pass
        return tuple(shape)

    def numbers(self, shape, scale=1):
        return (self.rng.uniform(-1, 1, shape) * scale).astype(np.float32)

    def axis(self, shape):
        return self.random.randrange(len(shape))

    def grow_unary(self, x, shape):
        return self.op(self.random.choice(["Tanh", "Relu", "Neg", "Sigmoid", "Softmax"]), x), shape

    def grow_binary(self, x, shape):
        others = [y for y, its in self.values if its == shape[-len(its) :]]
        constant = self.numbers([self.random.choice([1, size]) for size in shape])
        y = self.random.choice([*others, constant])
        return self.op(self.random.choice(["AddV2", "Sub", "Mul", "Maximum"]), x, y), shape

    def grow_reshape(self, x, shape):
        size, sizes = math.prod(shape), []
        for _ in range(self.random.randint(0, 3)):
            sizes.append(self.random.choice([d for d in range(1, 34) if size % d == 0]))
            size //= sizes[-1]
        return self.op("Reshape", x, ints(*sizes, size)), (*sizes, size)

    def grow_transpose(self, x, shape):
        order = self.random.sample(range(len(shape)), len(shape))
        return self.op("Transpose", x, ints(*order)), [shape[axis] for axis in order]

    def grow_slice(self, x, shape):
        steps = [self.random.choice([1, 1, 2, -1]) for _ in shape]
        starts = [self.random.randrange(size) for size in shape]
        sizes = [len(range(n)[a::c]) for n, a, c in zip(shape, starts, steps, strict=True)]
        bounds = ints(*starts), ints(*starts), ints(*steps)
        return self.op("StridedSlice", x, *bounds, end_mask=255), sizes

    def grow_reduction(self, x, shape):
        axes = {self.axis(shape), self.axis(shape)}
        result = self.op(self.random.choice(["Mean", "Max"]), x, ints(*axes), keep_dims=True)
        if self.random.random() < 0.5:
            return self.op("Sub", x, result), shape
        return result, [1 if axis in axes else size for axis, size in enumerate(shape)]

    def grow_product(self, x, shape):
        if len(shape) < 2:
            return None
        if self.random.random() < 0.3:
            square = self.op("BatchMatMulV2", x, x, adj_y=True)
            return self.op("Tanh", square), (*shape[:-1], shape[-2])
        columns = self.random.choice(SIZES)
        weights = self.numbers((shape[-1], columns), shape[-1] ** -0.5)
        return self.op("BatchMatMulV2", x, weights), (*shape[:-1], columns)

    def grow_convolution(self, x, shape):
        if len(shape) != 4:
            return None
        taps, stride = self.random.choice([1, 3]), self.random.choice([1, 2])
        name, last = self.random.choice([("Conv2D", self.random.choice(SIZES)), (None, 1)])
        weights = self.numbers((taps, taps, shape[3], last), 0.2)
        options = {"strides": [1, stride, stride, 1], "padding": "SAME", "T": F32}
        result = self.op(name or "DepthwiseConv2dNative", x, weights, **options)
        space = [-(-size // stride) for size in shape[1:3]]
        return result, (shape[0], *space, last if name else shape[3])

    def grow_concatenation(self, x, shape):
        y, axis = (
            self.random.choice([y for y, its in self.values if its == shape]),
            self.axis(shape),
        )
        doubled = [size << (other == axis) for other, size in enumerate(shape)]
        return self.op("ConcatV2", x, y, np.int32(axis), N=2), doubled

    def grow_padding(self, x, shape):
        margins = self.rng.integers(0, 3, (len(shape), 2), np.int32)
        return self.op("Pad", x, margins), (margins.sum(1) + shape).tolist()

    def grow_gather(self, x, shape):
        axis, count = self.axis(shape), self.random.choice(SIZES)
        indices = self.rng.integers(0, shape[axis], count)
        result = self.op("GatherV2", x, indices, np.int32(axis))
        return result, (*shape[:axis], count, *shape[axis + 1 :])


@pytest.mark.parametrize("seed", range(40 * TRIALS))
@pytest.mark.parametrize("kernels", [Kernels, general])
def test_a_random_graph_agrees_with_numpy(seed, kernels):
    graph, available = RandomGraph(seed), targets()
    compiled = Compiled(graph.program, graph.inputs, available[seed % len(available)], kernels())
    compiled.check(*graph.inputs, tolerance=2e-4)
    compiled.check(*[graph.numbers(x.shape) for x in graph.inputs], tolerance=2e-4, helpers=1)


@pytest.mark.parametrize("seed", range(6 * TRIALS))
def test_a_large_layer_is_shared_among_threads(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    rows, inner, columns = (choose.randint(100, 700) for _ in range(3))
    x, weights = (
        rng.uniform(-1, 1, s).astype(np.float32) for s in ((rows, inner), (inner, columns))
    )
    writer = Writer(2)
    product = writer.op("MatMul", 0, choose.choice([1, weights]))
    y = writer.op("Softmax", writer.op("Erf", writer.op("AddV2", product, weights[0])))
    available = targets()
    compiled = Compiled(program(writer.function(y)), [x, weights], available[seed % len(available)])
    assert compiled.executable.is_shared
    alone = compiled.native(x, weights)
    compiled.check(x, weights, helpers=3)
    for _ in range(5):
        np.testing.assert_array_equal(compiled.native(x, weights, helpers=3), alone)


@pytest.mark.parametrize("columns", [2, 4, 7, 8, 24, 40])
@pytest.mark.parametrize("terms", [61, 64, 258])
def test_a_narrow_product_keeps_an_infinity_to_its_own_row(columns, terms):
    """Its vectors hold several terms for each column, and the last of them may be padding."""
    x, writer = numbers(19, terms), Writer(1)
    source = program(writer.function(writer.op("MatMul", 0, numbers(terms, columns))))
    x[3, 0] = x[9, -1] = np.inf
    for target in targets():
        Compiled(source, [x], target).check(x)


def test_code_for_other_sizes_shares_kernels_and_outlives_their_first_owner():
    writer, kernels, sizes, addresses = Writer(1), Kernels(), [], []
    hidden = writer.op("Tanh", writer.op("MatMul", 0, numbers(40, 70)))
    source = program(writer.function(writer.op("Softmax", hidden)))
    compiled = None
    for rows in (120, 121, 240, 119, 1, 5, 123):
        compiled = Compiled(source, [numbers(rows, 40)], kernels=kernels)
        compiled.check(numbers(rows, 40), helpers=1)
        sizes.append(compiled.executable.code_bytes)
        addresses.append({kernel.address for kernel in kernels.compiled.values()})
    assert min(sizes[1:4]) < sizes[0] / 2
    assert all(addresses[0] & later for later in addresses[1:4])
    del compiled
    assert not kernels.compiled


@pytest.mark.parametrize("shape", [(1_000_003,), (1080, 1920), (3, 5000, 70)])
def test_a_long_sum_keeps_its_digits(shape):
    x, writer = np.full(shape, 0.7, np.float32), Writer(1)
    source = program(writer.function(writer.op("Mean", 0, ints(*range(len(shape))))))
    for target in targets():
        assert Compiled(source, [x], target).native(x)[0] == pytest.approx(0.7, 5e-5)


def every_kind_of_float():
    bits = np.arange(0, 1 << 32, 40_009, np.uint64).astype(np.uint32)
    edges = [0, -0.0, np.inf, -np.inf, np.nan, 1, -1, 88.72, 88.73, -87.4, -103.9, -104.1, 1e-45]
    return np.concatenate(
        [bits.view(np.float32), np.float32(edges), np.linspace(-12, 12, 9999, dtype="f")]
    )


@pytest.mark.parametrize(
    ("name", "exact", "tolerance"),
    [
        ("Exp", np.exp, 3e-7),
        ("Expm1", np.expm1, 4e-7),
        ("Log", np.log, 4e-7),
        ("Log1p", np.log1p, 5e-7),
        ("Tanh", np.tanh, 5e-7),
        ("Sigmoid", lambda x: 1 / (1 + np.exp(-x)), 4e-7),
        ("Erf", np.vectorize(math.erf), 1e-6),
        ("Erfc", np.vectorize(math.erfc), 1e-5),
    ],
)
def test_a_series_is_accurate_over_the_whole_range(name, exact, tolerance):
    x, writer = every_kind_of_float(), Writer(1)
    source = program(writer.function(writer.op(name, 0)))
    with np.errstate(all="ignore"):
        expected = exact(x.astype(np.float64)).astype(np.float32)
    for target in targets()[:2]:
        (result,) = Compiled(source, [x], target).native(x)
        np.testing.assert_allclose(result, expected, tolerance, np.finfo(np.float32).tiny)


@pytest.mark.parametrize("count", [1, 5, 32, 70])
def test_top_k_breaks_ties_and_ranks_nan_as_numpy_does(count):
    odd = np.float32([0, -0.0, np.nan, np.inf, -np.inf, 1, -1, 2.5])
    x, writer = np.random.default_rng(0).choice(odd, (3, 75)), Writer(1)
    source = program(writer.function(*writer.op("TopKV2", 0, np.int32(count), results=2)))
    Compiled(source, [x]).check(x)


@pytest.mark.parametrize("bad", [-1, 5, 1 << 40, -(1 << 63)])
def test_an_index_out_of_range_bails_out_even_if_only_its_shape_is_used(bad):
    writer = Writer(1)
    rows = writer.op("GatherV2", np.eye(5, dtype=np.float32), 0, np.int32(0))
    for result in (rows, writer.op("Shape", rows)):
        compiled = Compiled(program(writer.function(result)), [np.array([0, 4, 2])])
        compiled.check(np.array([1, 1, 3]))
        assert compiled.native(np.array([1, bad, 3])) is None


def test_integer_division_never_traps():
    writer = Writer(2)
    source = program(writer.function(writer.op("FloorDiv", 0, 1), writer.op("FloorMod", 0, 1)))
    x, y = ints(-(1 << 31), 7, -7), ints(-1, -2, 2)
    compiled = Compiled(source, [x, y])
    compiled.check(x, y)
    assert compiled.native(x, ints(1, 0, 1)) is None


def test_the_entry_takes_only_the_arrays_that_it_was_compiled_for():
    writer, x = Writer(1), np.arange(6, dtype=np.float32).reshape(2, 3)
    source = program(writer.function(writer.op("Neg", 0), 0))
    entry = Compiled(source, [x]).executable.entry
    np.testing.assert_equal(entry(x), trace(Linker(source).link(source.functions[0]), [x])[1])
    unaligned = np.frombuffer(bytes(25), np.float32, 6, 1).reshape(2, 3)
    strided = np.zeros((2, 6), np.float32)[:, ::2]
    for other in (
        x.T,
        x[0],
        x[:1],
        x.astype(">f4"),
        x.view(np.int32),
        strided,
        unaligned,
        [1],
        None,
    ):
        assert entry(other) is None
    assert entry() is entry(x, x) is None
