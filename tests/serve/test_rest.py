"""TensorFlow Serving's REST API, and the metrics, on a real process."""

import gzip
import json
import math
import zlib

import numpy as np
import pytest

BIG = 2**53 + 1


def test_rows_and_columns(zoo):
    assert zoo.json("/v1/models/half:predict", {"instances": [1, 2]}) == {"predictions": [2.5, 3]}
    assert zoo.json("/v1/models/half:predict", {"inputs": {"x": [2]}}) == {"outputs": [3]}
    rows = [{"a": [1, 2], "n": BIG}, {"a": [3, 4], "n": -5}]
    assert zoo.predict("several", instances=rows) == [
        {"twice": [2, 4], "next": BIG + 1},
        {"twice": [6, 8], "next": -4},
    ]
    columns = zoo.predict("several", inputs={"a": [[1, 2]], "n": []})
    assert columns == {"twice": [[2, 4]], "next": []}


def test_outputs_that_are_not_rows_need_the_column_form(zoo):
    assert zoo.predict("several", signature_name="total", inputs=[1, 2]) == 3
    status, message = zoo.error(
        "/v1/models/several:predict", {"signature_name": "total", "instances": [1, 2]}
    )
    assert status == 400 and "do not make rows" in message


def test_a_float_has_the_fewest_digits_and_may_be_infinite(zoo):
    body = b'{"inputs": [[0.1, 3], [NaN, -Infinity]]}'
    assert (
        zoo.http("/v1/models/echo:predict", body)[2] == b'{"outputs":[[0.1,3.0],[NaN,-Infinity]]}'
    )
    assert zoo.predict("echo", inputs=1e39) == math.inf
    rows = zoo.predict("several", instances=[{"a": [math.inf, 1], "n": 0}])
    assert rows == [{"twice": [math.inf, 2], "next": 1}]


def test_strings_go_out_as_text_unless_they_are_named_bytes_or_are_not_utf8(zoo):
    given = ['null "é"\n', {"b64": "/wA="}]
    assert zoo.predict("echo", signature_name="bytes", inputs=given) == {
        "text": given,
        "raw_bytes": [{"b64": "bnVsbCAiw6kiCg=="}, given[1]],
    }
    assert zoo.predict("echo", signature_name="string", inputs="a") == "a"


def test_versions_labels_and_escaped_names(zoo):
    for path, y in {
        "": 201,
        "/versions/0": 1,
        "/versions/01": 101,
        "/labels/st%61ble": 101,
    }.items():
        assert zoo.predict(f"versions{path}", instances=[1]) == [y]
    assert zoo.predict("odd%2F%20%22name%22", instances=[2]) == [3]
    assert zoo.json("/v1/MODELS/half:PREDICT?any=query", {"inputs": 2}) == {"outputs": 3}


@pytest.mark.parametrize(
    ("path", "body", "status", "words"),
    [
        ("absent:predict", {"inputs": 1}, 404, "Servable not found for request: Latest(absent)"),
        ("half/versions/8:predict", {"inputs": 1}, 404, "Specific(half, 8)"),
        ("half/versions/8", None, 404, "version 8"),
        ("half/versions/" + "9" * 5000, None, 400, "too large"),
        ("half/labels/absent:predict", {"inputs": 1}, 400, "no version label"),
        ("half/", None, 400, "Malformed request"),
        ("half:predict", None, 400, "Malformed request"),
        ("half", {}, 400, "Malformed request"),
        ("half:predict", b"", 400, "not valid JSON"),
        ("half:predict", b'{"inputs": 1} more', 400, "line 1 column 15"),
        ("half:predict", [1], 400, "must be a JSON object"),
        ("half:predict", {"inputs": 1, "instances": [1]}, 400, "exactly one"),
        ("half:predict", {"instances": []}, 400, "not empty"),
        ("half:predict", {"instances": [1, {"x": 1}]}, 400, "input 'x': an object"),
        ("half:predict", {"inputs": 1, "signature_name": None}, 400, "must be a string"),
        ("half:predict", {"inputs": 1, "signature_name": "\ud800"}, 400, "no signature"),
        ("several:predict", {"instances": [1]}, 400, "names the inputs"),
        ("several:predict", {"signature_name": "optional", "inputs": {"a": 1}}, 400, "lacks"),
        ("several:predict", {"signature_name": "constant", "inputs": {}}, 400, "no inputs"),
        ("several:predict", {"signature_name": "checked", "inputs": [-1]}, 400, "not positive"),
        ("several:predict", {"signature_name": "product", "inputs": [1]}, 400, "MatMul"),
        ("several:predict", {"signature_name": "unknown_op", "inputs": [1]}, 501, "NoSuchOp"),
        ("echo:predict", {"signature_name": "float16", "inputs": [1]}, 501, "no form in JSON"),
        ("examples:classify", {"examples": []}, 400, "not empty"),
        ("examples:classify", {"examples": [{"x": 1}]}, 400, "int64_list"),
        ("examples:regress", {"examples": [{"x": 1.0}]}, 400, "named 'outputs'"),
        (
            "examples:regress",
            {"signature_name": "too_wide", "examples": [{"x": 1.0}]},
            400,
            "shape",
        ),
        ("half:classify", {"examples": [{}]}, 400, "named 'inputs'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_gets_tensorflow_servings_status_and_a_reason(zoo, path, body, status, words):
    got, message = zoo.error(f"/v1/models/{path}", body)
    assert (got, words in message) == (status, True), message


def test_classify_and_regress(zoo):
    def results(verb, signature):
        body = {"context": {"k": 2}, "examples": [{"x": 0.125}, {"x": [0.25], "k": 4}]}
        return zoo.json(f"/v1/models/examples:{verb}", {"signature_name": signature, **body})

    assert results("classify", "") == {
        "results": [[["low", 0.75], ["high", 0.25]], [["low", 0], ["high", 1]]]
    }
    assert results("classify", "scores")["results"][0] == [["", 0.75], ["", 0.25]]
    assert results("classify", "classes")["results"][0] == [["low", 0], ["high", 0]]
    assert results("regress", "regress") == {"results": [0.75, 3]}
    assert results("regress", "saved_as_predict") == {"results": [0.75, 3]}


def test_status_lists_the_newest_first_and_ignores_a_label(zoo):
    healthy = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    for path, numbers in {"": "210", "/labels/any": "210", "/versions/0": "0"}.items():
        listed = zoo.json(f"/v1/models/versions{path}")
        assert listed == {"model_version_status": [{"version": n, **healthy} for n in numbers]}


def test_metadata_is_the_stored_signature(zoo):
    reply = zoo.json("/v1/models/half/metadata")
    assert reply["model_spec"] == {"name": "half", "signature_name": "", "version": "7"}
    assert list(reply["metadata"]["signature_def"]) == ["signature_def"]
    signature = reply["metadata"]["signature_def"]["signature_def"]["serving_default"]
    shape = {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    x = {"dtype": "DT_FLOAT", "tensor_shape": shape, "name": "Placeholder_0:0"}
    assert signature["inputs"] == {"x": x}
    assert signature["method_name"] == "tensorflow/serving/predict"
    assert zoo.json("/v1/models/versions/versions/0/metadata")["model_spec"]["version"] == "0"


def test_compressed_bodies(zoo):
    path, body = "/v1/models/half:predict", b'{"inputs": 2}'
    members = gzip.compress(body[:5]) + gzip.compress(body[5:])
    padded = gzip.compress(body + b" " * 9_000_000, 1)
    for name, data in (("gzip", members), ("GZIP", padded), ("deflate", zlib.compress(body))):
        assert zoo.json(path, data, {"Content-Encoding": name}) == {"outputs": 3}
    for data in (body, gzip.compress(body)[:-3], b""):
        assert zoo.error(path, data, {"Content-Encoding": "gzip"})[0] == 400
    assert zoo.error(path, body, {"Content-Encoding": "br"})[0] == 415


def test_large_bodies_give_the_same_answers_and_errors(zoo):
    values = np.random.default_rng(0).normal(size=(300, 300)).astype(np.float32)
    values[7, 7] = np.inf
    reply = zoo.predict("echo", instances=values.tolist())
    np.testing.assert_array_equal(np.float32(reply), values)
    status, message = zoo.error("/v1/models/echo:predict", {"inputs": [0.5] * 100_000 + [None]})
    assert status == 400 and "null is not a number" in message
    body = {"signature_name": "regress", "examples": [{"x": 0.5}] * 3000}
    assert zoo.json("/v1/models/examples:regress", body) == {"results": [1.5] * 3000}


def test_cors(zoo):
    status, headers, _ = zoo.http("/v1/any", headers={"Origin": "https://a.test"}, method="OPTIONS")
    assert (status, headers["Access-Control-Allow-Methods"]) == (200, "POST, GET")
    status, headers, _ = zoo.http("/v1/models/half", method="OPTIONS")
    assert (status, headers["Access-Control-Allow-Origin"]) == (400, "*")
    status, headers, _ = zoo.http("/absent")
    assert (status, headers["Access-Control-Allow-Origin"]) == (404, None)


def test_metrics_count_by_model_and_version_under_both_sets_of_names(zoo):
    def both():
        return zoo.metrics() | zoo.metrics("/monitoring/prometheus/metrics")

    before = both()
    zoo.predict("versions/labels/stable", inputs=1)
    zoo.predict("odd%2F%20%22name%22", inputs=1)
    zoo.error("/v1/models/versions:predict", {})
    zoo.error("/v1/models/made_up/versions/12345:predict", {})
    zoo.error("/v1/models/versions/versions/12345:predict", {})
    zoo.rpc("GetModelStatus", model_spec={"name": "versions"})  # TensorFlow Serving skips it.
    after = both()
    call = 'api="predict",protocol="rest"'
    theirs = ":tensorflow:serving:"
    for name in (
        f'asyncrt_requests_total{{model="versions",version="1",{call},status="OK"}}',
        f'asyncrt_requests_total{{model="versions",version="2",{call},status="INVALID_ARGUMENT"}}',
        f'asyncrt_requests_total{{model="",version="",{call},status="NOT_FOUND"}}',
        rf'asyncrt_model_seconds_count{{model="odd/ \"name\"",version="7",{call}}}',
        f'{theirs}request_count{{model_name="versions",status="OK"}}',
        f'{theirs}request_count{{model_name="versions",status="NOT_FOUND"}}',
        f'{theirs}request_latency_bucket{{model_name="versions",API="predict",entrypoint="REST",le="+Inf"}}',
        f'{theirs}runtime_latency_count{{model_name="versions",API="Predict",runtime="TF1"}}',
    ):
        assert after[name] - before.get(name, 0) == 1, name
    assert after['asyncrt_model_available{model="half",version="7"}'] == 1
    assert not any("made_up" in name or "12345" in name for name in after)
    buckets = f'{theirs}runtime_latency_bucket{{model_name="versions",API="Predict"'
    bounds = [name.split('"')[-2] for name in after if name.startswith(buckets)]
    assert (bounds[:3], len(bounds)) == (["10", "18", "32.4"], 34)


def test_the_printed_curl_line_is_a_request_that_works(zoo):
    body, path = zoo.logged(r"curl -d '(.*)' http://127.0.0.1:\d+(/.*)").groups()
    assert zoo.json(path, json.loads(body)) == {"outputs": {"next": [1], "twice": [[2, 2]]}}
    assert "Only this machine can connect" in zoo.log()
