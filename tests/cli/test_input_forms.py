"""`--input`: strings, `tf.Example`s, request bodies, and refusals that name the value at fault."""

import json
from pathlib import Path

import numpy as np
import pytest

from asyncrt import FallbackTensor
from tests.cli.support import TENSOR, identity, signature, write
from tests.serve import models

STRING = "!corert.string"


@pytest.mark.parametrize(
    "word", ["02134", "1.50", "1e3", "true", "None", "null", "-inf", "1,2", "(555)", "a@b.org", ""]
)
def test_a_bare_word_is_that_text_for_a_string_input(word, echo):
    assert echo(signature(STRING), f"x={word}") == [word]


@pytest.mark.parametrize(
    ("text", "expected"),
    [('"3"', "3"), ("b'a'", "a"), ("'a', 'b'", ["a", "b"]), ('{"b64": "-_8"}', {"b64": "+/8="})],
)
def test_what_is_quoted_is_still_a_literal(text, expected, echo):
    assert echo(signature(STRING), text) == [expected]


@pytest.mark.parametrize("content", ["plain\r\n", "[INFO] started", "1,2\n", ""])
@pytest.mark.parametrize("name", ["notes.txt", "rows.csv", "example.pb", "README"])
def test_a_file_is_its_bytes_for_a_string_input(name, content, echo):
    Path(name).write_bytes(content.encode())
    assert echo(signature(STRING, "?"), name) == [[content]]


@pytest.mark.parametrize("content", ["[1, 2]", '{"a": 1}', '{"a": {"b": null}}', "[1]\n[2]\n"])
@pytest.mark.parametrize("given", ["notes.txt", "x=notes.txt", "events.jsonl"])
def test_a_document_that_happens_to_be_json_is_its_bytes_too(given, content, echo):
    write(content, given.removeprefix("x="))
    assert echo(signature(STRING, "?"), given) == [[content]]


@pytest.mark.parametrize("content", ['{"x": ["a"]}', '{"instances": ["a"]}'])
def test_a_file_of_any_name_may_give_inputs_by_name_or_as_a_body(content, echo):
    assert echo(signature(STRING, "?"), write(content, "in.txt")) == [["a"]]


@pytest.mark.parametrize("text", ["[9007199254740993, 2.0]", "ids.csv"])
def test_a_float_beside_a_large_integer_does_not_round_it(text, echo):
    write("id\n9007199254740993\n2.0\n", "ids.csv")
    assert echo(signature("i64", "?"), text) == [[9007199254740993, 2]]


def test_json_and_tensor_protos_keep_their_meaning_for_a_string_input(echo):
    Path("x.bin").write_bytes(FallbackTensor(np.array(["a", "b"])).to_proto())
    for name in ("x.bin", write('["a", "b"]', "x.txt")):
        assert echo(signature(STRING), name) == [["a", "b"]]


@pytest.mark.parametrize("word", ["phtoo.png", "my photo.JPEG", "./notes", "data/x.txt"])
def test_a_word_like_the_name_of_a_file_gets_a_warning(word, cli):
    for program in (lambda: signature(STRING), lambda: identity("!py.object")):
        status, out, err = cli("run", program(), "--input", word)
        assert (status, word in out) == (0, True)
        assert f"warning: there is no file {word!r}" in err
        assert cli("run", program(), "--input", json.dumps(word)).err == ""


@pytest.mark.parametrize(
    "text",
    [
        '[{"x": 0.5, "k": [2]}]',
        '{"x": 0.5, "k": 2}',
        'inputs={"x": 0.5, "k": 2}',
        '{"inputs": [{"x": 0.5, "k": 2}]}',
        '{"examples": [{"x": 0.5}], "context": {"k": 2}}',
    ],
)
def test_objects_of_features_become_examples(text, cli, tmp_path):
    model = models.examples(tmp_path / "model")
    outcome = cli("run", model, "--function", "regress", "--input", text, "--output", "-")
    assert json.loads(outcome.out) == {"outputs": [[3]]}


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ({"instances": [{"a": [1, 2], "n": 7}]}, [[8], [[2, 4]]]),
        ({"inputs": {"a": [[1, 2]], "n": [7]}}, [[8], [[2, 4]]]),
        ({"signature_name": "total", "instances": [1, 2]}, [3]),
        ({"signature_name": "total", "inputs": [1, 2]}, [3]),
        ({"signature_name": "optional", "inputs": {"a": [[1, 2]]}}, [[42]]),
    ],
)
def test_a_request_body_gives_the_inputs_and_the_signature(body, expected, echo, tmp_path):
    model = models.several(tmp_path / "model")
    for text in (json.dumps(body), write(json.dumps(body), "request.json")):
        assert echo(model, text) == expected


def test_an_input_may_have_the_name_of_a_member_of_a_body(echo):
    program = write("func.func @f(%inputs: f64) -> f64 { tfrt.return %inputs : f64 }")
    assert echo(program, '{"inputs": 2}') == echo(program, '{"inputs": {"inputs": 2}}') == [2]
    assert echo(identity("!py.object"), '{"instances": [1]}') == [{"instances": [1]}]


@pytest.mark.parametrize(
    ("element", "text", "message"),
    [
        ("f32", '["n/a", 40.25]', "'n/a' at [0] is a string, not a number"),
        ("f32", "[[1, 2], [3, null]]", "null at [1, 1] is neither"),
        ("f32", "[[1, 2], [3]]", "[0] is a list of 2, but [1] is a list of 1"),
        ("i32", "[1, 1e30]", "1e+30 does not convert"),
        ("f32", '{"instances": [[1, "2"]]}', "input 'x': '2' is not a number"),
        ("f32", '{"inputs": {"z": 1}}', "no input is named 'z'"),
        ("f32", '{"examples": [{}]}', "one string input"),
        ("f32", '{"inputs": 1, "signature_name": "g"}', "no function is named 'g'"),
        (STRING, '["a", 7]', "7 at [1] is a number, not a string"),
        (STRING, '[{"b64": "a*b"}]', "'a*b' is not valid base64"),
        (STRING, '[{"age": [1, "a"]}]', "feature 'age': it mixes kinds of value, 1 and 'a'"),
        (STRING, '[{"age": [1, null]}]', "not null"),
        (STRING, '{"age": 1}', "go in a list"),
    ],
)
def test_a_refusal_names_the_value_at_fault(element, text, message, refusal):
    assert message in refusal(signature(element), text)


def test_with_no_dtype_both_kinds_of_item_are_named(refusal):
    assert "'x' at [1] is a string, not a number like 1 at [0]" in refusal(
        identity(TENSOR), '[1,"x"]'
    )


@pytest.mark.parametrize("name", ["x.json", "x.pb", "x.bin"])
def test_an_empty_file_is_called_empty(name, refusal):
    assert "the file is empty" in refusal(signature("f32"), write("", name))


@pytest.mark.parametrize("name", ["graph.pb", "graph.pbtxt"])
def test_an_empty_graph_is_called_empty(name, cli):
    assert "the file is empty" in cli("run", write("", name), "--fetch", "y:0").err


def test_json_lines_are_pointed_to_the_option_that_takes_them(refusal):
    assert "bench --inputs" in refusal(signature("f32"), write("[1]\n[2]\n", "x.jsonl"))


@pytest.mark.parametrize("op", ['"tf.NoOp"() : () -> ()', "tf_executor.graph { }"])
def test_tensorflows_own_dialects_are_pointed_to_the_saved_model(op, cli):
    err = cli("run", write(f"func.func @f() {{\n{op}\nreturn\n}}")).err
    assert "dialect" in err
    assert "pass the SavedModel" in err


def test_results_and_a_trace_cannot_share_a_file(cli):
    outcome = cli("run", identity("i32"), "--input=1", "--output=a.json", "--trace=./a.json")
    assert outcome == (2, "", "asyncrt: error: --output and --trace would both write ./a.json\n")
