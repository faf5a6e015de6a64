"""The reader of TFRT's binary tensor format."""

import io
import random
import struct
import tracemalloc

import numpy as np
import pytest

from asyncrt import ProgramError
from asyncrt.registry import dtypes
from asyncrt_kernels.btf.reader import DTYPES, Reader
from asyncrt_kernels.tfrt_tensor import densify, format_tensor
from tests.kernels.dialects.btf_files import (
    SAMPLE,
    btf_file,
    claimed_record,
    coo_record,
    dense_record,
    read_sample,
)

I32, F32 = dtypes.BY_MLIR["i32"], dtypes.BY_MLIR["f32"]


def reader(data):
    return Reader(io.BytesIO(data))


@pytest.mark.parametrize("dtype", DTYPES, ids=lambda dtype: dtype.mlir)
@pytest.mark.parametrize("shape", [(), (0,), (5,), (2, 1, 3, 2)])
def test_a_dense_tensor_reads_back(dtype, shape):
    array = np.random.default_rng(0).integers(100, size=shape).astype(dtype.numpy)
    data = btf_file(dense_record(np.int8([1])), dense_record(array))
    np.testing.assert_array_equal(reader(data).dense(1, dtype, len(shape)), array, strict=True)


@pytest.mark.parametrize(
    ("data", "index", "message"),
    [
        (b"", 0, "failed to read tensor num_tensors"),
        (SAMPLE, 3, "invalid tensor index 3 in a file of 3 tensors"),
        (SAMPLE, -1, "invalid tensor index -1"),
        (struct.pack("<Q", 2**63), 5, "failed to read tensor offset: 8 bytes at offset 48"),
        (struct.pack("<QQ", 1, 2**64 - 1), 0, "failed to read tensor header"),
        (struct.pack("<QQQBB6x", 1, 16, 2, 200, 0), 0, r"dtype BadDtype\(200\)"),
        (btf_file(claimed_record((1,))), 0, "unexpected tensor rank 1. Expected rank is 2"),
        (btf_file(coo_record((1, 1), [[0, 0]], np.float32([1]))), 0, "layout COOrdinate"),
        (btf_file(claimed_record((-1, -1))), 0, "negative dimension"),
        (btf_file(claimed_record((2**40, 2**40))), 0, "ASYNCRT_MAX_CONSTANT_BYTES"),
        (btf_file(claimed_record((0, 2**62))), 0, "too large"),
    ],
)
def test_a_bad_dense_record_is_refused_with_the_reason(data, index, message):
    with pytest.raises(ProgramError, match=message):
        reader(data).dense(index, F32, 2)


@pytest.mark.parametrize(
    ("indices", "message"),
    [
        ([[0, 3]], r"the index \[0, 3\] is outside the shape \[2, 3\]"),
        ([[-1, 0]], "outside the shape"),
        ([[0, 0], [1, 1]], "do not place 1 values"),
        ([[0], [1]], "do not place 1 values"),
    ],
)
def test_bad_sparse_indices_are_refused(indices, message):
    data = btf_file(coo_record((2, 3), indices, np.int32([1])))
    with pytest.raises(ProgramError, match=message):
        reader(data).coo(0, I32, 2)


def test_a_vast_sparse_tensor_reads_but_is_not_made_dense():
    sparse = reader(btf_file(coo_record((2**40,), [[2**39]], np.int32([1])))).coo(0, I32, 1)
    assert "indices = [549755813888], values = [1]" in format_tensor(sparse)
    with pytest.raises(ProgramError, match="over the limit"):
        densify(sparse)


def test_nothing_is_allocated_for_bytes_that_the_file_lacks():
    tracemalloc.start()
    try:
        with pytest.raises(ProgramError, match="failed to read tensor data"):
            reader(btf_file(claimed_record((2**28,)))).dense(0, F32, 1)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 1 << 20


def test_every_cut_loses_a_record():
    assert len(read_sample(SAMPLE)) == 3
    for length in range(len(SAMPLE)):
        assert len(read_sample(SAMPLE[:length])) < 3


def test_a_mutated_file_gives_tensors_or_a_program_error():
    rng = random.Random(0)
    counts = set()
    for _ in range(2000):
        data = bytearray(SAMPLE)
        for _ in range(rng.randint(1, 6)):
            data[rng.randrange(len(data))] = rng.choice(
                [0, 1, 0x7F, 0x80, 0xFF, rng.randrange(256)]
            )
        counts.add(len(read_sample(data)))
    assert counts == {0, 1, 2, 3}
