"""TensorProto decoding and encoding."""

import base64
import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from asyncrt import FallbackTensor, ProgramError
from asyncrt.values.dtypes import BY_NAME, DTYPES
from asyncrt.values.tensor_proto import (
    TENSOR_SCHEMA,
    decode_tensor,
    serialize_aligned,
    tensor_to_message,
)
from tests.support import SHARED, needs_shared

CASES_FILE = SHARED / "tensorflow" / "tensor_protos.json"
CASES = json.loads(CASES_FILE.read_text()) if CASES_FILE.exists() else []
NUMERIC = [dtype for dtype in DTYPES if dtype.size]


def proto(dtype, shape, **fields):
    dims = {"dim": [{"size": size} for size in shape]}
    number = BY_NAME[dtype].number
    message = TENSOR_SCHEMA.new("TensorProto", dtype=number, tensor_shape=dims, **fields)
    return message.SerializeToString()


@needs_shared
@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_decodes_as_tensorflow_did(case):
    data = base64.b64decode(case["proto_b64"])
    if case.get("error"):
        with pytest.raises(ProgramError):
            FallbackTensor.from_proto(data)
        return
    tensor = FallbackTensor.from_proto(data)
    dtype = BY_NAME[case["dtype"]]
    assert (tensor.dtype, list(tensor.shape)) == (dtype.numpy, case["shape"])
    if dtype.name == "string":
        assert tensor.numpy().ravel().tolist() == [base64.b64decode(v) for v in case["values"]]
        return
    if dtype.numpy.kind == "c":
        values = [complex(float(real), float(imaginary)) for real, imaginary in case["values"]]
    else:
        values = [float(v) if isinstance(v, str) else v for v in case["values"]]
    assert tensor.numpy().tobytes() == np.array(values, dtype.numpy).tobytes()


@pytest.mark.parametrize("dtype", NUMERIC, ids=lambda dtype: dtype.name)
def test_every_dtype_survives_a_round_trip(dtype):
    content = np.array([[1, 0, 1], [0, 0, 1]]).astype(dtype.numpy).tobytes()
    data = proto(dtype.name, [2, 3], tensor_content=content)
    tensor = FallbackTensor.from_proto(data)
    assert tensor.numpy().astype(complex).tolist() == [[1, 0, 1], [0, 0, 1]]
    assert tensor.to_proto() == data


@pytest.mark.parametrize(
    ("dtype", "fields", "expected"),
    [
        ("float32", {"float_val": [1, 2]}, [1, 2, 2]),
        ("float32", {"int_val": [1]}, [0, 0, 0]),
        ("int64", {"int64_val": [1, 2, 3, 4]}, [1, 2, 3]),
        ("uint8", {"int_val": [-1, 256, 7]}, [255, 0, 7]),
        ("int4", {"int_val": [1, -1, 23]}, [1, -1, 7]),
        ("uint2", {"tensor_content": b"\x01\xff\x08"}, [1, 3, 0]),
        ("float16", {"half_val": [0x3C00, 0x14000]}, [1, 2, 2]),
        ("float4_e2m1fn", {"float8_val": b"\x01\xf2"}, [0.5, -1, -1]),
        ("complex64", {"scomplex_val": [1, 2, 3]}, [1 + 2j] * 3),
        ("string", {}, [b""] * 3),
        ("string", {"string_val": [b"a", b"b\0"]}, [b"a", b"b\0", b"b\0"]),
        ("string", {"tensor_content": b"\x01\x00\x02abc"}, [b"a", b"", b"bc"]),
    ],
)
def test_values_wrap_repeat_and_drop_as_in_tensorflow(dtype, fields, expected):
    assert FallbackTensor.from_proto(proto(dtype, [3], **fields)).numpy().tolist() == expected


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "no dtype"),
        (b"\x08", "cut short"),
        (proto("float32", [-1]), "negative"),
        (proto("float32", [1] * 65), "64 dimensions"),
        (proto("float32", [0, 1 << 62, 8]), "cannot make"),
        (proto("float32", [1 << 40], float_val=[1]), "ASYNCRT_MAX_CONSTANT_BYTES"),
        (proto("string", [1 << 40]), "ASYNCRT_MAX_CONSTANT_BYTES"),
        (proto("int32", [2], tensor_content=b"1234"), "take 8 bytes"),
        (proto("bool", [1], tensor_content=b"\x02"), "other than 0 or 1"),
        (proto("string", [2], tensor_content=b"\x01\x00ab"), "do not add up"),
        (proto("string", [2], tensor_content=b"\x01\x80"), "cut short"),
        (proto("variant", []), "outside TensorFlow"),
    ],
)
def test_a_bad_proto_says_what_is_wrong(data, message):
    with pytest.raises(ProgramError, match=message):
        FallbackTensor.from_proto(data)


@pytest.mark.parametrize("rank", range(1, 6))
def test_a_large_constant_shares_the_memory_of_its_proto(rank):
    array = np.arange(1 << 16, dtype=np.float32).reshape([1] * (rank - 1) + [-1])
    data = serialize_aligned(tensor_to_message(array))
    decoded = decode_tensor(data)
    np.testing.assert_array_equal(decoded, array, strict=True)
    assert decoded.flags.aligned and not decoded.flags.writeable
    assert np.shares_memory(decoded, np.frombuffer(data, np.uint8))


@given(st.sampled_from(DTYPES), st.integers(0, 40), st.binary(min_size=1, max_size=2))
def test_a_mutated_proto_decodes_or_is_refused(dtype, position, patch):
    data = proto(dtype.name, [2, 2], int_val=[1], string_val=[b"a"], float_val=[2], half_val=[3])
    position %= len(data)
    try:
        tensor = FallbackTensor.from_proto(data[:position] + patch + data[position + 1 :])
    except ProgramError:
        return
    assert FallbackTensor.from_proto(tensor.to_proto()).to_proto() == tensor.to_proto()
