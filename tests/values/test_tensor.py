"""FallbackTensor, and conversion of users' values."""

import pickle

import numpy as np
import pytest

from asyncrt import FallbackTensor
from asyncrt.values.dtypes import BY_NAME
from asyncrt.values.tensor import as_array, convert


def test_an_array_is_shared_through_numpy_and_dlpack():
    array = np.arange(6, dtype=np.float32).reshape(2, 3)
    tensor = FallbackTensor(array)
    assert (tensor.dtype, tensor.shape) == (np.float32, (2, 3))
    for view in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert np.shares_memory(view, array)
    assert not np.shares_memory(np.array(tensor), array)


def test_a_scalar_acts_as_its_value():
    assert not FallbackTensor(np.bool_(False))
    assert (int(FallbackTensor(3)), float(FallbackTensor(np.float32(0.5)))) == (3, 0.5)
    assert repr(FallbackTensor(np.int32([1, 2]))) == "FallbackTensor([1, 2], dtype=int32)"


def test_it_pickles():
    assert pickle.loads(pickle.dumps(FallbackTensor([1, 2]))).numpy().tolist() == [1, 2]


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("é", "é".encode()),
        (b"a\0", b"a\0"),
        ([["a", b"b\0"]], [[b"a", b"b\0"]]),
        (np.array(["a", "bc"]), [b"a", b"bc"]),
        (np.array("a", object), b"a"),
    ],
)
def test_strings_become_objects_of_bytes(value, expected):
    array = as_array(value)
    assert (array.dtype, array.tolist()) == (object, expected)
    assert FallbackTensor.from_proto(FallbackTensor(value).to_proto()).numpy().tolist() == expected


def test_byte_order_and_strides_do_not_reach_the_proto():
    array = np.arange(6, dtype=">i4").reshape(2, 3).T
    decoded = FallbackTensor.from_proto(FallbackTensor(array).to_proto())
    assert decoded.numpy().tolist() == array.tolist()


@pytest.mark.parametrize(
    "value", [None, {}, [1, "a"], [[1], [1, 2]], 1 << 70, np.datetime64(0, "s")]
)
def test_what_is_no_tensor_is_refused(value):
    with pytest.raises((TypeError, ValueError)):
        FallbackTensor(value)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        ([0.1, 2], "float32"),
        ([2.0, -3.0], "int8"),
        ([0, 1], "bool"),
        (7, "int32"),
        ([], "string"),
        ([float("inf")], "float16"),
        ([1.5], "bfloat16"),
        ([1 + 0j], "float32"),
    ],
)
def test_a_value_converts_to_the_dtype(value, dtype):
    converted = convert(value, BY_NAME[dtype])
    assert converted.dtype == BY_NAME[dtype].numpy
    np.testing.assert_allclose(converted.astype(complex), value, rtol=1e-6)


@pytest.mark.parametrize(
    ("value", "dtype"),
    [
        (1.5, "int32"),
        ([300], "uint8"),
        ([-1], "uint64"),
        ([1 << 63], "int64"),
        ([float("nan")], "int64"),
        ([2], "bool"),
        ([8], "int4"),
        ([1e300], "float32"),
        ([1j], "float32"),
        (["1"], "float32"),
        ([1], "string"),
    ],
)
def test_a_lossy_conversion_is_refused(value, dtype):
    with pytest.raises((TypeError, ValueError), match=f"expected {dtype} values"):
        convert(value, BY_NAME[dtype])
