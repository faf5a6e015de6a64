"""Strings, sparse tensors and parsing on known answers, without TensorFlow."""

import numpy as np
import pytest

from asyncrt.registry import dtypes
from tests.kernels.tf.direct import run_op

INT32, STRING = dtypes.BY_NAME["int32"], dtypes.BY_NAME["string"]
# features { feature { key: "n" value { int64_list { value: [7] } } }
#            feature { key: "s" value { bytes_list { value: ["a", "b"] } } } }
EXAMPLE = b"\n\x1b\n\n\n\x01n\x12\x05\x1a\x03\n\x01\x07\n\r\n\x01s\x12\x08\n\x06\n\x01a\n\x01b"


def strings(values):
    return np.array(values, object)


def test_hash_buckets_come_from_farmhash():
    buckets = run_op("StringToHashBucketFast", input=strings([b"", b"hello"]), num_buckets=1000)
    assert buckets.tolist() == [0x9AE16A3B2F90404F % 1000, 0xB48BE5A931380CE8 % 1000]


@pytest.mark.parametrize("text", [b"1_000", b"1.0", b"", b"2147483648"])
def test_a_string_that_is_not_an_int32_is_refused(text):
    with pytest.raises(ValueError, match="could not convert"):
        run_op("StringToNumber", string_tensor=strings(text), out_type=INT32)


@pytest.mark.parametrize(
    ("pattern", "rewrite", "text", "expected"),
    [
        ("a*", "-", "baac", "-b-c-"),
        ("", "|", "\u00e9x", "|\u00e9|x|"),
        (r"(\pL+) (\d)", r"\2\\\1", "caf\u00e9 1", "1\\caf\u00e9"),
        ("(a+)+b", "", "a" * 10_000, "a" * 10_000),
    ],
    ids=["empty matches", "whole characters", "groups", "no backtracking"],
)
def test_replacement_follows_re2(pattern, rewrite, text, expected):
    x = strings(text.encode())
    result = run_op("StaticRegexReplace", input=x, pattern=pattern, rewrite=rewrite)
    assert result.item().decode() == expected


def test_a_pattern_that_re2_lacks_is_refused():
    with pytest.raises(ValueError, match="invalid pattern"):
        run_op("StaticRegexFullMatch", input=strings(b""), pattern="(?<=a)b")


def test_split_strings_densify_with_a_default():
    lines = strings([b"a  b", b"", b"c"])
    indices, values, shape = run_op("StringSplitV2", input=lines, sep=strings(b""))
    dense = run_op(
        "SparseToDense",
        sparse_indices=indices,
        output_shape=shape,
        sparse_values=values,
        default_value=strings(b"?"),
    )
    assert dense.tolist() == [[b"a", b"b"], [b"?", b"?"], [b"c", b"?"]]


@pytest.mark.parametrize(("indices", "message"), [([-1], "out of bounds"), ([1, 1], "repeated")])
def test_bad_sparse_indices_are_refused(indices, message):
    with pytest.raises(ValueError, match=message):
        run_op(
            "SparseToDense",
            sparse_indices=np.int64(indices),
            output_shape=np.int64([3]),
            sparse_values=np.int32(1),
            default_value=np.int32(0),
        )


def parse(records, default):
    return run_op(
        "ParseExample",
        serialized=strings(records),
        names=strings([]),
        sparse_keys=[strings(b"s")],
        dense_keys=[strings(b"n")],
        dense_defaults=[default],
        sparse_types=[STRING],
        dense_shapes=[()],
    )


def test_examples_parse_into_sparse_and_dense_features():
    results = [result.tolist() for result in parse([b"", EXAMPLE], np.int64(-1))]
    assert results == [[[1, 0], [1, 1]], [b"a", b"b"], [2, 2], [-1, 7]]


def test_an_empty_feature_hides_an_earlier_one_only_in_a_batch():
    record = EXAMPLE + b"\n\x07\n\x05\n\x01s\x12\x00"
    assert parse([record], np.int64(0))[1].tolist() == []
    sparse = {"num_sparse": 1, "sparse_keys": ["s"], "sparse_types": [dtypes.BY_NAME["string"]]}
    dense = {"dense_defaults": [], "dense_keys": [], "dense_shapes": []}
    alone = run_op("ParseSingleExample", serialized=np.array(record, object), **sparse, **dense)
    assert alone[1].tolist() == [b"a", b"b"]


@pytest.mark.parametrize(
    ("record", "default", "message"),
    [
        (b"", np.int64([]), "'n' is required"),
        (EXAMPLE, np.float32(0), "has int64_list, not float_list"),
        (EXAMPLE[:-1], np.int64(0), "example 0: it is cut short or corrupt"),
    ],
)
def test_a_bad_example_says_why(record, default, message):
    with pytest.raises(ValueError, match=message):
        parse([record], default)
