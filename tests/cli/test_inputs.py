"""`--input`: literals and files, by position and by name."""

import os
import zipfile
from pathlib import Path

import numpy as np
import pytest

from asyncrt import FallbackTensor
from tests.cli.support import EXAMPLES, TENSOR, identity, signature, write


@pytest.mark.parametrize(
    ("type_", "text", "expected"),
    [
        ("i32", "-3", -3),
        ("i32", " 3 ", 3),
        ("i32", "+3", 3),
        ("i32", "007", 7),
        ("i32", "1e3", 1000),
        ("i64", "0x10", 16),
        ("i1", "true", True),
        ("i1", "False", False),
        ("f64", ".5", 0.5),
        ("f32", "2", 2.0),
        ("f64", "-inf", float("-inf")),
        ("!py.object", "red shoes", "red shoes"),
        ("!py.object", "1st", "1st"),
        ("!py.object", '"3"', "3"),
        ("!py.object", '"a=b"', "a=b"),
        ("!py.object", '{"user": null}', {"user": None}),
        ("!py.object", "__import__('os').getpid()", "__import__('os').getpid()"),
        (TENSOR, "[[1, 2]]", [[1, 2]]),
        (TENSOR, "['é', 'b']", ["é", "b"]),
        (TENSOR, '[{"b64": "/wA="}]', [{"b64": "/wA="}]),
    ],
)
def test_a_literal_is_read_and_never_evaluated(type_, text, expected, echo):
    assert echo(identity(type_), text) == [expected]


def test_a_negative_number_may_follow_the_option_as_a_word_of_its_own(cli):
    program = identity("i32", "f64", "f64")
    out = cli("run", program, "--input", "-3", "--input", "-1e-3", "--input", "-.5").out
    assert out == "result0 = -3\nresult1 = -0.001\nresult2 = -0.5\n"


@pytest.mark.parametrize(
    "inputs", [("1", "2", "3"), ("c=3", "a=1", "b=2"), ("b=2", "1", "3"), ('{"c": 3, "a": 1}', "2")]
)
def test_named_inputs_go_first_and_the_others_fill_in(inputs, echo):
    assert echo(identity("i32", "i32", "i32"), *inputs) == [1, 2, 3]


def test_chains_are_supplied_and_dropped(echo):
    assert echo(identity("!tfrt.chain", "i32"), "4") == [4]


@pytest.mark.parametrize(
    ("inputs", "message"),
    [
        (["1"], "no --input for b: 'f' takes a: i32, b: i32"),
        (["1", "2", "3"], "too many inputs: 'f' takes a: i32, b: i32"),
        (["1", "z=2"], "no input is named 'z': 'f' takes a: i32, b: i32"),
        (["a=1", "a=2"], "input 'a' is given twice"),
        (["1", "1.5"], "input 'b' is i32"),
        (["1", "two"], "'two' is text here, neither a number nor a file"),
        (["1", "4294967296"], "input 'b' is i32"),
        (["1", "[1, 2"], "--input:1:6: error: not valid JSON"),
        (["1", "[" * 100_000], "nested too deeply"),
        (["1", "missing.npy"], "missing.npy: error: No such file or directory"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_wrong_input_is_refused_with_what_the_function_takes(inputs, message, refusal):
    assert message in refusal(identity("i32", "i32"), *inputs)


@pytest.mark.parametrize(
    ("text", "reason"),
    [("[1.5, 2]", "1.5"), ("[1, 2, 3]", "shape"), ("[[1], 2]", "shape"), ('["a", "b"]', "string")],
)
def test_a_signature_refuses_a_loss_or_another_shape(text, reason, refusal):
    err = refusal(signature("i32", "2"), text)
    assert err.startswith("asyncrt: error: input 'x' is int32[2]: ")
    assert reason in err


def test_a_literal_tensor_takes_the_dtype_of_the_op_that_reads_it(cli):
    program = write(f"""func.func @f(%x: {TENSOR}) -> {TENSOR} {{
      %y = tfrt_fallback_async.executeop key(0) cost(1) device("") "tf.Neg"(%x) {{T = f64}} : 1
      tfrt.return %y : {TENSOR}
    }}""")
    assert cli("run", program, "--input", "[1, 2]").out == "result0 = float64[2] [-1., -2.]\n"


@pytest.mark.parametrize(
    ("text", "dtype"), [("[1]", "int32"), ("[0.1]", "float32"), ("[5000000000]", "int64")]
)
def test_otherwise_it_takes_tensorflows_default(text, dtype, cli):
    assert cli("run", identity(TENSOR), "--input", text).out.startswith(f"result0 = {dtype}[1] ")


@pytest.mark.parametrize("name", ["x.npy", "X.NPY", "with space.npy", "lr=0.1.npy"])
def test_an_array_file_keeps_its_dtype(name, cli):
    with open(name, "wb") as file:
        np.save(file, np.array([1, 2], ">i2"))
    assert cli("run", identity(TENSOR), "--input", name).out == "result0 = int16[2] [1, 2]\n"


def test_an_archive_gives_inputs_by_name_or_by_position(echo):
    np.savez_compressed("named.npz", b=["x"], a=[1.5])
    np.savez("ordered.npz", [1.5], ["x"])
    np.savez("one.npz", other=[1.5])
    program = identity(TENSOR, TENSOR)
    for inputs in (["named.npz"], ["ordered.npz"], ["a=one.npz", "b=named.npz"]):
        assert echo(program, *inputs) == [[1.5], ["x"]]


def test_a_tensor_proto_is_read_whatever_its_suffix(echo):
    Path("x.bin").write_bytes(FallbackTensor(np.array([[3, 4]], np.uint8)).to_proto())
    assert echo(identity(TENSOR), "x.bin") == [[[3, 4]]]


def test_a_scalar_may_come_from_an_array_file(echo):
    np.save("n.npy", 27)
    assert echo(identity("i32"), "n.npy") == [27]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_is_read_as_people_save_it(encoding, echo):
    Path("IN.JSON").write_bytes('{\r\n\t"a": ["café"],\r\n\t"b": 2\r\n}'.encode(encoding))
    assert echo(identity(TENSOR, "i32"), "IN.JSON") == [["café"], 2]


def test_json_may_come_through_a_pipe(echo):
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "w") as stream:
            stream.write("[1, 2]")
        assert echo(identity(TENSOR), f"/dev/fd/{reader}") == [[1, 2]]


def test_bad_json_is_pointed_at(refusal):
    assert refusal(identity("i32"), write('{\n  "a": oops\n}', "in.json")).splitlines() == [
        "in.json:2:8: error: not valid JSON: Expecting value",
        '  "a": oops',
        "       ^",
    ]


def test_a_name_that_json_repeats_is_refused(refusal):
    assert "'a' twice" in refusal(identity("i32"), write('{"a": 1, "a": 2}', "in.json"))


class _MakesFolder:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize(("name", "save"), [("x.npy", np.save), ("x.npz", np.savez)])
def test_nothing_is_unpickled(name, save, refusal):
    save(name, np.array([_MakesFolder()]))
    assert refusal(identity(TENSOR), name).startswith(f"{name}: error: an array of objects")
    assert not os.path.exists("unpickled")


def test_a_header_that_asks_for_terabytes_is_refused(refusal):
    with open("x.npy", "wb") as file:
        header = {"descr": "<f4", "fortran_order": False, "shape": (1 << 40,)}
        np.lib.format.write_array_header_1_0(file, header)
    with zipfile.ZipFile("x.npz", "w") as archive:
        archive.write("x.npy")
    for name in ("x.npy", "x.npz"):
        assert refusal(identity(TENSOR), name).startswith(f"{name}: error: the array is over")


@pytest.mark.parametrize(("name", "save"), [("x.npy", np.save), ("x.npz", np.savez_compressed)])
def test_a_damaged_array_file_never_gives_a_traceback(name, save, cli):
    save(name, np.arange(4))
    whole = Path(name).read_bytes()
    program = identity(TENSOR)
    for at in range(0, len(whole), 9):
        for damaged in (whole[:at], whole[:at] + b"(" + whole[at + 1 :]):
            Path(name).write_bytes(damaged)
            status, _, err = cli("run", program, "--input", name)
            assert status == 0 or (status == 2 and "error: " in err)


def test_the_obvious_function_is_called_and_otherwise_one_is_asked_for(cli):
    status, _, err = cli("run", EXAMPLES / "loop.mlir", "--input", "6")
    assert status == 2
    assert "choose a --function; the program has 'step', 'collatz'" in err
    outcome = cli("run", EXAMPLES / "loop.mlir", "--input", "6", "--function", "collatz")
    assert outcome == (0, "result0 = 8\n", "")


@pytest.mark.parametrize("start", ["", "\ufeff", "\r\n  "])
def test_json_without_its_suffix_may_start_with_a_bom_or_space(start, cli):
    given = write(f"{start}[1, 2]", "saved.txt")
    assert cli("run", identity(TENSOR), "--input", given).out == "result0 = int32[2] [1, 2]\n"
