"""The Open Inference Protocol over HTTP and gRPC, on a real process."""

import gzip
import json
import math

import numpy as np
import pytest

LENGTH = "Inference-Header-Content-Length"
RAW = {
    "string": ("BYTES", b"\2\0\0\0\xff\0" + b"\0\0\0\0"),
    "float16": ("FP16", np.float16([1, -2]).tobytes()),
    "bool": ("BOOL", b"\1\0"),
    "int8": ("INT8", b"\xff\1"),
}


def tensor(name="x", datatype="FP32", shape=(1,), **fields):
    return {"name": name, "datatype": datatype, "shape": list(shape), **fields}


def binary(name, datatype, shape, size):
    return tensor(name, datatype, shape, parameters={"binary_data_size": size})


def with_raw(header, raw):
    text = json.dumps(header).encode()
    return text + raw, {LENGTH: str(len(text))}


def test_health_and_metadata(zoo):
    for path in (
        "health/live",
        "health/ready",
        "models/half/ready",
        "models/half/versions/7/ready",
    ):
        assert zoo.http(f"/v2/{path}")[0] == 200
    for path in ("absent", "half/versions/8", "half/versions/x"):
        assert zoo.http(f"/v2/models/{path}/ready")[0] == 400
        assert zoo.error(f"/v2/models/{path}")[0] == 404
    assert zoo.json("/v2")["extensions"] == ["binary_tensor_data"]
    model = zoo.json("/v2/models/versions")
    assert (model["versions"], model["platform"]) == (["0", "1", "2"], "tensorflow_savedmodel")
    assert model["inputs"] == [tensor(shape=[-1])]
    assert zoo.error("/v2/models/half/infer")[0] == 405
    assert zoo.error("/v2/models/half/config")[0] == 404

    assert zoo.rpc("ServerLive").live and zoo.rpc("ServerReady").ready
    assert zoo.rpc("ModelReady", name="half").ready
    assert not zoo.rpc("ModelReady", name="half", version="8").ready
    assert zoo.rpc("ServerMetadata").name == "asyncrt"
    assert zoo.rpc("ModelMetadata", name="several").inputs[0].shape == [-1, 2]


def test_json_may_be_flat_or_nested_and_the_reply_is_flat(zoo):
    for data in ([1, 2, 3, math.inf], [[1, 2], [3, math.inf]]):
        inputs = [tensor("a", shape=[2, 2], data=data), tensor("n", "INT64", data=[5])]
        body = {"id": "r-1", "inputs": inputs, "outputs": [{"name": "twice"}], "parameters": None}
        assert zoo.json("/v2/models/several/versions/1/infer", body) == {
            "model_name": "several",
            "model_version": "1",
            "id": "r-1",
            "outputs": [tensor("twice", shape=[2, 2], data=[2, 4, 6, math.inf])],
        }


def test_binary_and_json_tensors_mix_in_both_directions(zoo):
    inputs = [binary(name, kind, [2], len(raw)) for name, (kind, raw) in RAW.items()]
    inputs[2] = tensor("bool", "BOOL", [2], data=[True, False])
    outputs = [{"name": "int8"}, {"name": "float16", "parameters": {"binary_data": False}}]
    outputs.append({"name": "string"})
    header = {"inputs": inputs, "outputs": outputs, "parameters": {"binary_data_output": True}}
    body, headers = with_raw(header, b"".join(RAW[n][1] for n in ("string", "float16", "int8")))
    headers["Content-Encoding"] = "gzip"
    status, fields, content = zoo.http("/v2/models/mixed/infer", gzip.compress(body), headers)
    length = int(fields[LENGTH])
    assert (status, content[length:]) == (200, RAW["int8"][1] + RAW["string"][1])
    assert json.loads(content[:length])["outputs"] == [
        binary("int8", "INT8", [2], 2),
        tensor("float16", "FP16", [2], data=[1, -2]),
        binary("string", "BYTES", [2], 10),
    ]


@pytest.mark.parametrize(
    ("header", "raw", "words"),
    [
        ({}, b"", "'x' is missing"),
        ({"inputs": [tensor(data=[1])] * 2}, b"", "given twice"),
        ({"inputs": [tensor(shape=[1, 1], data=[1])]}, b"", "shape [1, 1], not [?]"),
        ({"inputs": [tensor(datatype="INT32", data=[1])]}, b"", "float32, not int32"),
        ({"inputs": [tensor(datatype="F32", data=[1])]}, b"", "is not one of"),
        ({"inputs": [tensor(shape=[-1], data=[1])]}, b"", "whole number"),
        ({"inputs": [tensor(shape=[10**18], data=[1])]}, b"", "but the data has 1"),
        ({"inputs": [tensor(shape=[10**18, 0], data=[])]}, b"", "ASYNCRT_MAX_REQUEST_BYTES"),
        ({"inputs": [tensor(data=["1"])]}, b"", "not a number"),
        ({"inputs": [tensor()]}, b"", "exactly one"),
        ({"inputs": [binary("x", "FP32", [1], 8)]}, b"1234", "4 bytes are left"),
        ({"inputs": [binary("x", "FP32", [2], 4)]}, b"1234", "take 8 bytes"),
        ({"inputs": [binary("x", "FP32", [1], 4)]}, b"12345", "belong to no input"),
        ({"inputs": [binary("x", "BYTES", [1], 5)]}, b"\xff\xff\xff\xffa", "do not add up"),
        ({"inputs": [binary("x", "BOOL", [1], 1)]}, b"\2", "other than 0 or 1"),
        ({"outputs": [{"name": "y", "parameters": {"classification": 2}}]}, b"", "not supported"),
        ({"inputs": {}}, b"", "cannot be an object"),
    ],
)
def test_a_bad_http_request_is_400(zoo, header, raw, words):
    status, message = zoo.error("/v2/models/half/infer", *with_raw(header, raw))
    assert (status, words in message) == (400, True), message


@pytest.mark.parametrize("length", ["3", "-1", "two", "9" * 5000])
def test_the_length_of_the_json_must_lie_within_the_body(zoo, length):
    assert LENGTH in zoo.error("/v2/models/half/infer", b"{}", {LENGTH: length})[1]


def test_grpc_takes_raw_or_typed_contents_and_answers_raw(zoo):
    reply = zoo.rpc(
        "ModelInfer",
        model_name="mixed",
        id="r-2",
        inputs=[tensor(name, kind, [2]) for name, (kind, _) in RAW.items()],
        raw_input_contents=[raw for _, raw in RAW.values()],
    )
    pairs = zip(reply.outputs, reply.raw_output_contents, strict=True)
    assert {output.name: (output.datatype, raw) for output, raw in pairs} == RAW
    assert (reply.id, reply.model_version) == ("r-2", "1")
    inputs = [tensor(contents={"fp32_contents": [2]})]
    reply = zoo.rpc("ModelInfer", model_name="versions", model_version="1", inputs=inputs)
    assert reply.raw_output_contents == [np.float32(102).tobytes()]


@pytest.mark.parametrize(
    ("inputs", "raw", "words"),
    [
        ([tensor(shape=[1, 1])], [b"1234"], "not [?]"),
        ([tensor()], [b"1234", b"5678"], "1 inputs came with 2"),
        ([tensor(contents={"fp32_contents": [1]})], [b"1234"], "as well as"),
        ([tensor(contents={"fp64_contents": [1]})], [], "the data has 0"),
        ([tensor(datatype="FP16")], [], "must be in raw_input_contents"),
        ([tensor(datatype="INT8", contents={"int_contents": [300]})], [], "outside the range"),
    ],
)
def test_a_bad_grpc_request_is_an_invalid_argument(zoo, inputs, raw, words):
    code, message = zoo.rpc_error(
        "ModelInfer", model_name="half", inputs=inputs, raw_input_contents=raw
    )
    assert (code, words in message) == ("INVALID_ARGUMENT", True), message
