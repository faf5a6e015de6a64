"""JSON to tensors and examples. It needs neither the serve extra nor a server."""

import subprocess
import sys

import numpy as np
import pytest

from asyncrt import ProgramError
from asyncrt.formats.json_tensors import (
    encode_example,
    parse_json,
    read_examples,
    read_predict_inputs,
    read_tensor,
)
from asyncrt.values.dtypes import BY_NAME
from asyncrt.values.example_proto import EXAMPLE_SCHEMA

FLOAT, STRING = BY_NAME["float32"], BY_NAME["string"]


@pytest.mark.parametrize(
    ("text", "dtype", "expected"),
    [
        ("1", "float32", np.float32(1)),
        ("[[1, 2.5], [3, 4]]", "float64", np.float64([[1, 2.5], [3, 4]])),
        ("[1e39, -1e39, 1e-50, 1e999]", "float32", np.float32([np.inf, -np.inf, 0, np.inf])),
        ("[NaN, -Infinity, 1e6]", "float16", np.float16([np.nan, -np.inf, np.inf])),
        (f"[{'9' * 5000}]", "float64", np.float64([np.inf])),
        ("[[], []]", "int32", np.zeros((2, 0), np.int32)),
        ("[9007199254740993]", "int64", np.int64([2**53 + 1])),
        ("[18446744073709551615]", "uint64", np.uint64([2**64 - 1])),
        ("\ufeff[true,\r\n false]", "bool", np.array([True, False])),
        (
            '["é", {"b64": "AP8="}, {"b64": "_w"}]',
            "string",
            np.array([b"\xc3\xa9", b"\0\xff", b"\xff"], object),
        ),
        ("[1, 2]", None, np.int32([1, 2])),
        ("[1, 2.0]", None, np.float32([1, 2])),
        ("[4294967296]", None, np.int64([2**32])),
        ('"a"', None, np.array(b"a", object)),
    ],
    ids=lambda value: str(value)[:20],
)
def test_the_nesting_gives_the_shape_and_the_signature_the_dtype(text, dtype, expected):
    tensor = read_tensor(parse_json(text.encode()), dtype and BY_NAME[dtype])
    np.testing.assert_array_equal(tensor, expected, strict=True)


@pytest.mark.parametrize(
    ("text", "dtype", "complaint"),
    [
        ('[1, "2"]', "float32", "'2' is not a number"),
        ("[1, true]", "float32", "true is not a number"),
        ("[null]", "float32", "null is not a number"),
        ("[1.0]", "int32", "1.0 is not an integer"),
        ("[true]", "int64", "true is not an integer"),
        ("[1]", "bool", "not true or false"),
        ("[128]", "int8", "128 is outside the range of int8"),
        ("[-1]", "uint64", "-1 is outside"),
        ("[[1], [1, 2]]", "float32", "one length"),
        ('[["a"], "b"]', "string", "one length"),
        ("[1, [2]]", "float32", "a list is not a number"),
        ("[" * 65 + "]" * 65, "float32", "more than 64 deep"),
        ("[" * 100_000, "float32", "nested too deeply"),
        ('[{"b64": "a!"}]', "string", "not valid base64"),
        ('[{"b64": "YQ==", "more": 1}]', "string", "neither a string"),
        (r'["\ud800"]', "string", "not valid Unicode"),
        ("[1]", "complex64", "no form in JSON"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_token_that_does_not_suit_the_dtype_is_refused(text, dtype, complaint):
    with pytest.raises(ProgramError, match=complaint):
        read_tensor(parse_json(text.encode()), BY_NAME[dtype])


def test_a_base64_object_is_a_value_and_never_a_row_or_the_named_inputs():
    blob = {"b64": "YQ=="}
    for body, expected in (({"instances": [blob]}, [b"a"]), ({"inputs": blob}, b"a")):
        assert read_predict_inputs(body, {"b64": STRING})["b64"].tolist() == expected


def test_columns_may_have_extra_names_but_rows_may_not():
    given = {"x": [1], "extra": None}
    assert list(read_predict_inputs({"inputs": given}, {"x": FLOAT})) == ["x"]
    with pytest.raises(ProgramError, match="instance 1 must be an object with exactly"):
        read_predict_inputs({"instances": [{"x": [1]}, given]}, {"x": FLOAT})


def test_the_tokens_of_a_feature_choose_its_kind():
    given = {"f": 1.0, "i": [1, True], "s": ["a", {"b64": "Yg=="}], "none": []}
    features = EXAMPLE_SCHEMA.parse("Example", encode_example(given)).features.feature
    assert features["f"].float_list.value == [1.0]
    assert features["i"].int64_list.value == [1, 1]
    assert features["s"].bytes_list.value == [b"a", b"b"]
    assert "none" in features and features["none"].WhichOneof("kind") is None


@pytest.mark.parametrize("value", [[1, 2.0], None, [[1]], {"a": 1}, 2**63])
def test_a_feature_must_be_one_flat_kind(value):
    with pytest.raises(ProgramError, match="feature 'x'"):
        encode_example({"x": value})


def test_an_example_wins_over_its_context():
    (serialized,) = read_examples({"context": {"a": 1, "b": 2}, "examples": [{"a": 3}]})
    features = EXAMPLE_SCHEMA.parse("Example", serialized).features.feature
    assert {name: each.int64_list.value for name, each in features.items()} == {"a": [3], "b": [2]}


def test_a_context_cannot_be_multiplied_past_the_limit():
    with pytest.raises(ProgramError, match="ASYNCRT_MAX_REQUEST_BYTES"):
        read_examples({"context": {"a": "x" * 1_000_000}, "examples": [{}] * 1000})


def test_it_imports_nothing_of_the_server():
    script = "import sys, asyncrt.formats.json_tensors; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"asyncrt.serve", "orjson", "grpc"} & set(modules)
