import os
import stat
import subprocess
import sys

import pytest

from asyncrt import ProgramError, ir
from asyncrt.formats.files import read_program, write_program, write_whole
from asyncrt.formats.mlir import parse
from tests.formats.mlir.support import TOUR

TEXT = "func.func @f() -> i32 {\n  %x = tfrt.constant.i32 1\n  tfrt.return %x : i32\n}\n"


@pytest.mark.parametrize(
    "change",
    [
        lambda text: "\ufeff" + text,
        lambda text: text.replace("\n", "\r\n"),
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("  ", "\t"),
        str.rstrip,
    ],
    ids=["bom", "crlf", "cr", "tabs", "no final newline"],
)
def test_text_reads_the_same_however_it_was_saved(change, tmp_path):
    path = tmp_path / "my tour.MLIR"
    path.write_bytes(change(TOUR.read_text("utf-8")).encode())
    assert read_program(path) == read_program(TOUR)


@pytest.mark.parametrize(("written", "renamed"), [("a.BEF", "b.mlir"), ("a.mlir", "b.bef")])
def test_content_tells_the_format(written, renamed, tmp_path):
    write_program(parse(TEXT), tmp_path / written)
    assert read_program((tmp_path / written).rename(tmp_path / renamed)) == parse(TEXT)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.mlir", TEXT.encode("utf-16"), r"a\.mlir:1:1: error: .*UTF-8"),
        ("a.mlir", b"\n// caf\xe9", r"a\.mlir:2:7: error: .*UTF-8"),
        ("a.bef", b"\x0c\xef\x00\x00", "magic"),
        ("a.bef", b"", r"a\.bef: error"),
    ],
)
def test_other_content_is_refused_with_the_cause(name, data, message, tmp_path):
    (tmp_path / name).write_bytes(data)
    with pytest.raises(ProgramError, match=message):
        read_program(tmp_path / name)


def test_a_missing_file_is_refused(tmp_path):
    with pytest.raises(ProgramError, match=r"none\.mlir: error: cannot read it"):
        read_program(tmp_path / "none.mlir")


def test_a_file_past_the_limit_is_refused(monkeypatch):
    monkeypatch.setenv("ASYNCRT_MAX_FILE_BYTES", "100")
    with pytest.raises(ProgramError, match=r"tour\.mlir: error: .*ASYNCRT_MAX_FILE_BYTES"):
        read_program(TOUR)


def test_running_out_of_memory_is_a_refusal(monkeypatch):
    def exhaust(text, file):
        raise MemoryError

    monkeypatch.setattr("asyncrt.formats.mlir.parse", exhaust)
    with pytest.raises(ProgramError, match="not enough memory"):
        read_program(TOUR)


def test_tensorflow_options_are_refused_for_other_formats():
    with pytest.raises(ProgramError, match="only to TensorFlow"):
        read_program(TOUR, tags=["serve"])


def test_reading_scalar_text_imports_no_other_format(tmp_path):
    (tmp_path / "a.mlir").write_text(TEXT)
    code = "import sys, asyncrt.formats.files as f; f.read_program('a.mlir'); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True).split()
    assert "asyncrt_kernels.tfrt" in modules
    assert not {"numpy", "google.protobuf", "asyncrt.formats.bef"}.intersection(modules)


def test_an_unknown_suffix_is_refused(tmp_path):
    with pytest.raises(ProgramError, match=r"\.mlir or \.bef"):
        write_program(ir.Program(()), tmp_path / "a.txt")


def test_a_failed_write_leaves_the_old_file_alone(tmp_path, monkeypatch):
    def refuse(*args, **kwargs):
        raise OSError(28, "No space left on device")

    path = tmp_path / "a.mlir"
    path.write_bytes(b"old")
    monkeypatch.setattr(type(path), "replace", refuse)
    with pytest.raises(OSError, match=r"No space.*a\.mlir"):
        write_whole(path, b"new")
    assert {file.name: file.read_bytes() for file in tmp_path.iterdir()} == {"a.mlir": b"old"}


def test_writing_keeps_a_link_and_the_permissions(tmp_path):
    target, link = tmp_path / "target", tmp_path / "link"
    target.touch(0o600)
    link.symlink_to(target)
    write_whole(link, b"new")
    assert link.is_symlink()
    assert (target.read_bytes(), stat.S_IMODE(target.stat().st_mode)) == (b"new", 0o600)


def test_a_pipe_is_written_and_read_in_place():
    reader, writer = os.pipe()
    with open(reader, "rb"):
        with open(writer, "wb"):
            write_whole(f"/dev/fd/{writer}", TEXT.encode())
        assert read_program(f"/dev/fd/{reader}") == parse(TEXT)
