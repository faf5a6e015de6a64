"""The results of `--function`: on the terminal, as JSON and as .npz."""

import json
import os
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import EXAMPLES, TENSOR, identity, signature

ERRORS = EXAMPLES / "errors.mlir"


def test_a_signatures_results_print_under_their_names(cli):
    out = cli("run", signature("f32"), "--input", "[[1, 2], [3, 4]]").out
    assert out == "y = float32[2, 2]\n[[1., 2.],\n [3., 4.]]\n"


@pytest.mark.parametrize(
    ("element", "text", "stored"),
    [
        ("f32", "[[0.5, -2.0]]", np.array([[0.5, -2]], np.float32)),
        ("i64", "9007199254740993", np.array(9007199254740993)),
        ("i1", "[true]", np.array([True])),
        ("bf16", "[1.5, 256.0]", np.array([1.5, 256], np.float32)),
        ("i4", "[-8, 7]", np.array([-8, 7], np.int8)),
        ("f32", "[]", np.array([], np.float32)),
        ("!corert.string", '["é", ""]', np.array(["é".encode(), b""])),
        ("!corert.string", '{"x": {"b64": "/w=="}}', np.array(b"\xff")),
    ],
)
def test_both_formats_hold_the_exact_values(element, text, stored, cli):
    program = signature(element)
    for name in ("out.NPZ", "out.json"):
        assert cli("run", program, "--input", text, "--output", name) == (0, "", "")
    with np.load("out.NPZ") as archive:
        np.testing.assert_array_equal(archive["y"], stored, strict=True)
    given = json.loads(text)
    expected = given["x"] if isinstance(given, dict) else given
    assert json.loads(Path("out.json").read_bytes()) == {"y": expected}


def test_json_has_complex_numbers_as_pairs(cli):
    out = cli("run", identity(TENSOR), "--input", "[1+2j]", "--output", "-").out
    assert json.loads(out) == {"result0": [[1, 2]]}


def test_scalars_keep_their_type_in_an_archive(cli):
    inputs = ["--input=1", "--input=1", "--input=1", "--input=1"]
    cli("run", identity("i32", "f32", "ui64", "i1"), *inputs, "--output", "out.npz")
    with np.load("out.npz") as archive:
        assert [a.dtype.name for a in archive.values()] == ["int32", "float32", "uint64", "bool"]


def test_a_result_may_be_named_like_an_argument_of_numpy(cli):
    program = Path(signature("i32"))
    program.write_text(program.read_text().replace('"y"', '"file"'))
    cli("run", program, "--input", "1", "--output", "out.npz")
    with np.load("out.npz") as archive:
        assert dict(archive) == {"file": 1}


@pytest.mark.parametrize(
    ("type_", "text", "name", "reason"),
    [
        (TENSOR, '["a\\u0000"]', "out.npz", "zero byte"),
        ("!py.object", '{"k": 1}', "out.npz", "it holds a dict"),
        ("!py.object", "{1, 2}", "out.json", "it holds a set"),
    ],
)
def test_what_a_format_cannot_hold_leaves_the_old_file(type_, text, name, reason, cli):
    Path(name).write_text("old")
    status, _, err = cli("run", identity(type_), "--input", text, "--output", name)
    assert status == 2
    assert "cannot write result0" in err
    assert reason in err
    assert Path(name).read_text() == "old"


def test_after_a_failure_no_file_is_written_and_the_other_results_print(cli):
    status, out, err = cli("run", ERRORS, "--function", "two_branches", "--output", "out.json")
    assert (status, out) == (1, "result0 = <<error: Divide by zero>>\nresult1 = 42\n")
    assert "kernel 'tfrt.div.i32' failed" in err
    assert os.listdir() == []


@pytest.mark.parametrize(
    ("name", "reason"), [("out.csv", "must end in .json or .npz"), ("no/out.npz", "does not exist")]
)
def test_a_bad_destination_is_refused_before_anything_runs(name, reason, cli):
    status, out, err = cli("run", ERRORS, "--output", name)
    assert (status, out) == (2, "")
    assert reason in err
