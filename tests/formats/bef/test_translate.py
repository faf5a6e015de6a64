import io
import shutil
import sys

import pytest

from asyncrt.cli import main
from asyncrt.formats.bef import read_bef
from asyncrt.formats.mlir import parse
from tests.formats.bef.support import EXTRA, PINNED_BEF, PINNED_MLIR, split


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    shutil.copy(PINNED_MLIR, tmp_path)
    monkeypatch.chdir(tmp_path)
    return tmp_path


def test_it_translates_both_ways(folder):
    assert main(["translate", "pinned.mlir", "-o", "my program.BEF"]) == 0
    assert (folder / "my program.BEF").read_bytes() == PINNED_BEF.read_bytes()
    assert main(["translate", "my program.BEF", "-o", "back.mlir"]) == 0
    assert parse((folder / "back.mlir").read_text("utf-8")) == read_bef(PINNED_BEF.read_bytes())


def test_no_costs_leaves_out_the_extra_section(folder):
    assert main(["translate", "--no-costs", "pinned.mlir", "-o", "plain.bef"]) == 0
    expected = split(PINNED_BEF.read_bytes())
    del expected[EXTRA]
    assert split((folder / "plain.bef").read_bytes()) == expected


def test_it_reads_standard_input_and_prints_mlir(monkeypatch, capsys):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(PINNED_BEF.read_bytes())))
    assert main(["translate"]) == 0
    assert parse(capsys.readouterr().out) == read_bef(PINNED_BEF.read_bytes())


@pytest.mark.parametrize(
    ("source", "output", "reason"),
    [
        (b"", "out.txt", "cannot tell the format of out.txt"),
        (b"", "missing/out.bef", "missing/out.bef: error: No such file"),
        (b"\x0b\xef\0\x00\x40ab", "out.bef", "in: error: BEF strings section at offset 5"),
        (b'func.func @f() { "x.k"() {u} : () -> ()\ntfrt.return }', "out.bef", "in:1:18: error"),
    ],
)
def test_a_refusal_exits_2_and_leaves_the_output_as_it_was(folder, capsys, source, output, reason):
    (folder / "in").write_bytes(source)
    (folder / "out.bef").write_bytes(b"before")
    assert main(["translate", "in", "-o", output]) == 2
    assert reason in capsys.readouterr().err
    assert (folder / "out.bef").read_bytes() == b"before"
    assert {path.name for path in folder.iterdir()} == {"in", "out.bef", "pinned.mlir"}
