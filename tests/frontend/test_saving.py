"""A traced function saved as MLIR or BEF gives the same answers."""

import subprocess
import sys

import numpy as np
import pytest

import asyncrt
from asyncrt import ProgramError, function, kernel


@kernel(name="saved.scale", cost=1)
def scale(x, *, by: int = 2):
    return x * by


@kernel(name="saved.less", cost=1)
def less(a, b):
    return a < b


@kernel(name="saved.write", effect=True)
async def write(x):
    return 1 // x


@function
def everything(x, row):
    doubled = asyncrt.while_loop(lambda v: less(v, row["limit"]), scale, x)
    chosen = asyncrt.cond(less(x, 2), lambda: scale(x, by=5), lambda: None)
    saved = asyncrt.recover(write(0), default={"why": (1.5, b"\xff")}, on=ZeroDivisionError)
    handled = asyncrt.recover(row["absent"], handler=lambda error: [x.real])
    return {"all": asyncrt.map(scale, [doubled, 2**70]), "rest": (chosen, saved, handled)}


@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
async def test_it_gives_the_same_answers_from_a_file(tier, tmp_path, suffix):
    path = tmp_path / f"saved function{suffix}"
    asyncrt.save(everything, path)
    loaded = asyncrt.Runtime().load(path)["everything"]
    expected = {"all": [32, 2**71], "rest": (5, {"why": (1.5, b"\xff")}, [1])}
    assert await loaded(1, {"limit": 10}) == await everything(1, {"limit": 10}) == expected


@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
async def test_numpy_constants_keep_their_types(tmp_path, suffix):
    constants = (
        np.arange(6, dtype=np.int16).reshape(2, 3).T,
        np.float32(0.1),
        True,
        "é",
        ...,
        {1j},
    )
    asyncrt.save(function(lambda: constants), tmp_path / f"f{suffix}")
    (loaded,) = asyncrt.load(tmp_path / f"f{suffix}").values()
    assert repr(await loaded()) == repr(constants)


def test_the_command_line_runs_it(tmp_path):
    asyncrt.save(function(lambda x: scale(x, by=3)), tmp_path / "f.bef")
    options = ["--kernels", __name__, "--function", "<lambda>", "--input", "7"]
    command = [sys.executable, "-m", "asyncrt", "run", tmp_path / "f.bef", *options]
    assert "21" in subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("python", "named"),
    [
        (lambda x: scale(range(3)), r"the constant range\(0, 3\)"),
        (lambda x: scale(x, by=(1,)), r"by=\(1,\) of 'saved.scale'"),
        (lambda x: kernel(abs)(x), r"the kernel 'abs'.*name="),
        (lambda x: asyncrt.recover(x, handler=repr), "the handler 'repr'"),
    ],
)
def test_what_cannot_be_stored_is_named_and_nothing_is_written(tmp_path, python, named):
    with pytest.raises(ProgramError, match=f"{__file__}:.*cannot store {named}"):
        asyncrt.save(function(python), tmp_path / "f.mlir")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    "line",
    [
        '%y = "py.getattr"(%x) {name = "__class__"} : (!py.object) -> !py.object',
        '%y = "py.constant"() {value = ["error", "os.system"]} : () -> !py.object',
        '%y = "py.constant"() {value = []} : () -> !py.object',
        '%y = "py.map"(%x) {limit = 0} : (!py.object) -> !py.object',
    ],
)
def test_a_file_cannot_reach_into_python(line):
    text = f"func.func @f(%x: !py.object) {{\n{line}\ntfrt.return }}"
    with pytest.raises(ProgramError, match="<string>:2:"):
        asyncrt.load(asyncrt.parse(text))["f"]
