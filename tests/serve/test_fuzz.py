"""Whatever a body holds, each decoder gives a request or a refusal that blames the client."""

import json
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from asyncrt import ProgramError
from asyncrt.formats.json_tensors import may_hold_booleans, parse_json, read_tensor
from asyncrt.serve.apis.oip_messages import OIP_SCHEMA
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.serve.status import StatusError
from asyncrt.values.dtypes import BY_NAME
from tests.serve.models import new
from tests.serve.processes import spec, tensors

ODD_VALUES = [
    *(
        None,
        True,
        False,
        0,
        -1,
        2**31,
        2**63,
        2**64,
        10**400,
        0.5,
        1e39,
        float("nan"),
        "",
        "x",
        "\ud800",
    ),
    *(
        [],
        [[]],
        [None],
        [[1], 2],
        [0] * 65,
        [2**40, 0],
        {},
        {"b64": "?"},
        {"b64": 1},
        "BYTES",
        "FP16",
    ),
]
TRIALS = 1500


def json_targets():
    from asyncrt.serve.apis import oip_rest, tf_rest

    signatures = {"serving_default": {"a": BY_NAME["float32"], "s": BY_NAME["string"], "n": None}}
    row = {"a": [[1.5, 2]], "s": [{"b64": "YQ=="}, "b"], "n": 3}
    inputs = [
        {"name": "a", "datatype": "INT8", "shape": [1, 2], "data": [[1, 2]]},
        {"name": "s", "datatype": "BYTES", "shape": [1], "parameters": {"binary_data_size": 5}},
    ]
    outputs = [{"name": "y", "parameters": {"binary_data": True}}]
    return [
        (lambda data: tf_rest.decode_predict(data, signatures), {"instances": [row, row]}),
        (
            lambda data: tf_rest.decode_predict(data, signatures),
            {"signature_name": "", "inputs": row},
        ),
        (tf_rest.decode_examples, {"context": {"k": 1}, "examples": [{"x": [1.0], "s": "a"}]}),
        (
            lambda data: oip_rest.decode(data + b"\1\0\0\0a", len(data)),
            {"id": "1", "inputs": inputs, "outputs": outputs, "parameters": {"timeout": 5}},
        ),
    ]


def binary_targets():
    from asyncrt.serve.apis import oip_grpc
    from asyncrt.serve.models import requests

    inputs = tensors(a=np.float32([[1, 2]]), s=[b"a", b"bc"], b=[True])
    inputs["n"] = {"dtype": "DT_INT64", "tensor_shape": {"dim": [{"size": 3}]}, "int64_val": [1]}
    example = {"features": {"feature": {"x": {"float_list": {"value": [1]}}}}}
    listed = {"example_list_with_context": {"context": example, "examples": [example]}}
    raw = [{"name": "s", "datatype": "BYTES", "shape": [1]}, {"name": "b", "datatype": "BOOL"}]
    typed = [{"name": "a", "datatype": "INT8", "shape": [2], "contents": {"int_contents": [1, 2]}}]
    return [
        (
            requests.decode_predict,
            new(API_SCHEMA, "PredictRequest", model_spec=spec("m", 1), inputs=inputs),
        ),
        (
            requests.decode_multi_inference,
            new(API_SCHEMA, "MultiInferenceRequest", tasks=[{}], input=listed),
        ),
        (
            oip_grpc.decode,
            new(
                OIP_SCHEMA,
                "ModelInferRequest",
                inputs=raw,
                raw_input_contents=[b"\1\0\0\0a", b"\1"],
            ),
        ),
        (oip_grpc.decode, new(OIP_SCHEMA, "ModelInferRequest", inputs=typed)),
    ]


def with_odd_value(value, rng):
    if not isinstance(value, list | dict) or not value or rng.random() < 0.15:
        return rng.choice(ODD_VALUES)
    changed = value.copy()
    key = rng.choice(list(value) if isinstance(value, dict) else range(len(value)))
    if rng.random() < 0.1:
        del changed[key]
    else:
        changed[key] = with_odd_value(value[key], rng)
    return changed


def with_odd_bytes(data, rng):
    changed = bytearray(data)
    for _ in range(rng.randint(1, 3)):
        start = rng.randrange(len(changed))
        changed[start : start + rng.choice([0, 1, 1, 1, 4])] = rng.randbytes(rng.choice([0, 1, 1]))
    return bytes(changed)


def is_accepted(decode, data):
    try:
        decode(data)
    except ProgramError:
        return False
    except StatusError as error:
        assert error.http_status == 400, data
        return False
    return True


@pytest.mark.parametrize("index", range(4))
def test_the_json_decoders(index):
    (decode, body), rng = json_targets()[index], random.Random(index)
    text = json.dumps(body).encode()
    assert is_accepted(decode, text)
    mutants = [json.dumps(with_odd_value(body, rng)).encode() for _ in range(TRIALS)]
    mutants += [with_odd_bytes(text, rng) for _ in range(TRIALS)]
    assert {is_accepted(decode, mutant) for mutant in mutants} == {True, False}


@pytest.mark.parametrize("index", range(4))
def test_the_binary_decoders(index):
    (decode, message), rng = binary_targets()[index], random.Random(index)
    data = message.SerializeToString(deterministic=True)
    assert is_accepted(decode, data)
    assert {is_accepted(decode, with_odd_bytes(data, rng)) for _ in range(TRIALS)} == {True, False}


@settings(max_examples=100)
@given(st.lists(st.floats(width=32), min_size=1, max_size=8))
def test_every_float32_survives_the_round_trip_through_json(values):
    from asyncrt.serve.apis import tf_rest
    from asyncrt.serve.models.signature import Typed

    float32 = BY_NAME["float32"]
    text = tf_rest.encode_predict({"y": Typed(float32, np.float32(values))}, by_rows=False)
    body = text.replace(b"outputs", b"inputs")
    _, _, inputs = tf_rest.decode_predict(body, {"serving_default": {"x": float32}})
    np.testing.assert_array_equal(inputs["x"], np.float32(values))


@pytest.mark.parametrize("name", ["float32", "float64", "int32", "int64", "uint8"])
def test_the_quick_reading_of_numbers_agrees_with_the_careful_one(name):
    def outcome(value, **options):
        try:
            tensor = read_tensor(value, BY_NAME[name], **options)
        except ProgramError as error:
            return str(error)
        return tensor.dtype, tensor.shape, tensor.tobytes()

    rng = random.Random(0)
    for _ in range(TRIALS):
        plain = rng.choice([[1, 2], [[1, 2], [3, 4]], [[[1], [2]], [[3], [4]]]])
        text = json.dumps({"real": with_odd_value(plain, rng)}).encode()
        value = parse_json(text)["real"]
        assert may_hold_booleans(text) == (b"true" in text or b"false" in text)
        assert outcome(value, booleans=may_hold_booleans(text)) == outcome(value), text


def test_a_template_reads_a_message_as_the_parser_does_or_not_at_all():
    from asyncrt.serve.apis import templates
    from asyncrt.serve.models import requests

    def plain(request):
        inputs = {n: (d, a.dtype, a.shape, a.tobytes()) for n, (d, a) in request.inputs.items()}
        return request.spec, inputs, request.output_filter

    rng, matches = random.Random(0), 0
    # The last two hold bytes that are elsewhere in the message too.
    for b in (np.int64([7]), np.uint8(list(b"model")), np.float32([[1, 2]])):
        inputs = tensors(a=np.float32([[1, 2]]), b=b)
        message = new(API_SCHEMA, "PredictRequest", model_spec=spec("model"), inputs=inputs)
        data = message.SerializeToString()
        templates.remember(data, requests.decode_predict(data))
        for _ in range(TRIALS):
            mutant = with_odd_bytes(data, rng)
            if (matched := templates.match(mutant)) is not None:
                assert plain(matched) == plain(requests.decode_predict(mutant))
                matches += mutant != data
    assert matches > 20


def test_deep_nesting_is_refused_unparsed_but_brackets_in_strings_are_not_nesting(monkeypatch):
    from asyncrt.serve.apis import json_text

    strings = {"a": '"\\' + "[" * 2000, "b": "{" * 500_000}
    assert json_text.read_object(json.dumps(strings).encode()) == strings
    monkeypatch.delattr(json_text, "orjson")
    with pytest.raises(StatusError, match="nested too deeply"):
        json_text.read_object(b'{"a":[' * 100_000)


def test_short_messages_that_are_slow_to_read_are_not_read_on_the_loop():
    from asyncrt.serve.apis import oip_grpc, tf_grpc
    from asyncrt.serve.models import requests

    room, strings = tf_grpc.INLINE_BYTES, [b""] * 50_000
    data = new(API_SCHEMA, "PredictRequest", inputs=tensors(x=strings)).SerializeToString()
    assert requests.decode_small_predict(data, room) is None
    assert requests.decode_predict(data).inputs["x"].array.tolist() == strings
    inputs = [{"name": "x", "datatype": "BYTES", "shape": [len(strings)]}]
    raw = [bytes(4 * len(strings))]
    data = new(OIP_SCHEMA, "ModelInferRequest", inputs=inputs, raw_input_contents=raw)
    assert oip_grpc._decode_small(data.SerializeToString(), room) is None
    many = new(API_SCHEMA, "PredictRequest", inputs={str(index): {} for index in range(10_001)})
    with pytest.raises(StatusError, match="more than 10,000 inputs"):
        requests.decode_predict(many.SerializeToString())


def test_damaged_http_never_harms_the_server(zoo):
    from tests.serve.processes import post

    request = post("/v1/models/half:predict", {"inputs": 2}, "Upgrade: h2c", "Connection: upgrade")
    rng = random.Random(0)
    for _ in range(200):
        with zoo.connect() as client:
            client.sendall(with_odd_bytes(request * 2, rng))
    assert zoo.predict("half", inputs=2) == 3
    assert "Traceback" not in zoo.log()
