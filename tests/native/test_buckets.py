"""Batch sizes share code by padding, but only where that cannot change an answer."""

import tracemalloc

import numpy as np
import pytest

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.regions.buckets import Padded, bucket_size
from asyncrt.compiler.regions.keys import key_of
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.compiler.regions.tracing import trace
from asyncrt.compiler.regions.versions import Versions
from asyncrt.native.graph.rows import rows_are_independent
from tests.native.support import F32, I32, Writer, assert_close, numbers, program, recurrence

ROWS, COLUMNS = np.int32(0), np.int32(1)


def one_function(make):
    w = Writer(1)
    return program(w.function(make(w, w.op("Exp", 0))))


def size(w, x):
    return w.op("GatherV2", w.op("Shape", x, out_type=I32), np.int32(0), ROWS)


def swapped(w, x):
    return w.op("Transpose", x, np.int32([1, 0]))


def padded_sizes(source, operands_for, sizes=(1, 2, 5, 7, 6, 9, 11)):
    """Compile on zeros, which hide most mistakes, and then check on other numbers."""
    plan, ready, padded = Linker(source).link(source.functions[-1]), {}, []
    versions = Versions(plan, NativePolicy("auto", 1), ready)
    for rows in sizes:
        operands = operands_for(rows)
        if key_of(operands) not in ready:
            versions.add([np.zeros_like(x) if x.ndim else x for x in operands], may_pad=True)
        version = ready[key_of(operands)]
        assert_close(version.call(operands), trace(plan, operands).results)
        padded += [rows] * isinstance(version, Padded)
    return padded


@pytest.mark.parametrize(
    "make",
    [
        lambda w, x: w.op("Softmax", w.op("MatMul", x, numbers(6, 6))),
        lambda w, x: w.op("Mul", x, w.op("BroadcastTo", numbers(6), w.op("Shape", x))),
        lambda w, x: w.op("Sum", w.op("ReverseV2", w.op("Exp", swapped(w, x)), [ROWS]), ROWS),
        lambda w, x: w.op("TopKV2", x, np.int32(2), results=2)[0],
        lambda w, x: w.op("Cumsum", w.op("Pad", x, np.int32([[0, 0], [1, 2]])), COLUMNS),
        lambda w, x: w.op("Sum", swapped(w, x), ROWS),
        lambda w, x: w.op("Reshape", x, w.op("Pack", size(w, x), np.int32(2), np.int32(3), N=3)),
    ],
)
def test_rows_that_are_computed_apart_share_buckets(make):
    assert padded_sizes(one_function(make), lambda n: [numbers(n, 6)]) == [5, 7, 9, 11]


@pytest.mark.parametrize(
    "make",
    [
        lambda w, x: w.op("Sub", x, w.op("Mean", x, ROWS)),
        lambda w, x: w.op("Sub", x, w.op("Max", x, ROWS)),
        lambda w, x: w.op("Max", x, ROWS),
        lambda w, x: w.op("ReverseV2", x, np.int32([0])),
        lambda w, x: w.op("Roll", x, COLUMNS, ROWS),
        lambda w, x: w.op("MatMul", x, x, transpose_b=True),
        lambda w, x: w.op("GatherV2", x, w.op("Cast", w.op("Min", 0, COLUMNS), DstT=I32), ROWS),
        lambda w, x: w.op("Mul", 0, w.op("Cast", size(w, x), DstT=F32)),
        lambda w, x: w.op("Mul", 0, w.op("Sum", w.op("OnesLike", x), ROWS)),
    ],
)
def test_rows_that_mix_or_that_depend_on_the_batch_size_do_not(make):
    assert padded_sizes(one_function(make), lambda n: [numbers(n, 6)], (1, 2, 5, 7)) == []


def test_only_the_sizes_that_compute_the_same_are_padded():
    def scaled_at_seven(w, x):
        return w.op("Mul", 0, w.op("Cast", w.op("Equal", size(w, x), np.int32(7)), DstT=F32))

    sizes = padded_sizes(one_function(scaled_at_seven), lambda n: [numbers(n, 6)], (1, 2, 5, 7))
    assert sizes == [5]


def test_a_slice_that_moves_with_the_batch_size_is_not_padded():
    def column(w, x):
        begin = w.op("Pack", np.int32(0), size(w, x), N=2)
        return w.op("Slice", x, begin, np.int32([-1, 1]))

    assert padded_sizes(one_function(column), lambda n: [numbers(n, 20)], (1, 2, 5, 7)) == []


def test_the_proof_holds_the_marks_of_only_a_few_tensors():
    w, x, sample = Writer(1), 0, numbers(8, 1 << 14)
    for _ in range(40):
        x = w.op("Tanh", x)
    source = program(w.function(x))
    graph = trace(Linker(source).link(source.functions[-1]), [sample]).graph
    tracemalloc.start()
    try:
        assert rows_are_independent(graph, [0], [0])
        assert tracemalloc.get_traced_memory()[1] < 8 * sample.nbytes
    finally:
        tracemalloc.stop()


def test_a_recurrent_layer_is_padded():
    source = recurrence(6)
    main, w = source.functions[-1], Writer(3)
    steps_first = w.op("Transpose", 0, np.int32([1, 0, 2]))
    call = {"callee": ir.SymbolAttr(main.name)}
    last, *_ = w.kernel("tfrt.call", [steps_first, 1, 2], main.result_types, call)
    w.name = "outer"
    source = program(*source.functions, w.function(last))

    def operands(rows):
        return [numbers(rows, 6, 3), np.array(4, np.int32), numbers(rows, 20)]

    assert padded_sizes(source, operands, (1, 2, 5, 7)) == [5, 7]


def test_a_bucket_wastes_less_than_a_third():
    assert all(rows <= bucket_size(rows) < 1.5 * rows for rows in range(3, 1000))
    assert len(set(map(bucket_size, range(3, 257)))) == 13
