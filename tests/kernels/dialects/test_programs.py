"""Each .mlir file here holds its expected output, and gives it from every form on both tiers."""

import re
from pathlib import Path

import pytest

import asyncrt
from asyncrt.formats.bef import write_bef
from tests.formats.bef.support import EXTRA, OPTIONAL, without
from tests.kernels.dialects.btf_files import SAMPLE

SOURCES = sorted(Path(__file__).parent.glob("*.mlir"))
FORMS = {
    "printed": lambda program: asyncrt.to_mlir(program).encode(),
    "bef": write_bef,
    "stripped": lambda program: without(write_bef(program), EXTRA, *OPTIONAL),
}


@pytest.mark.parametrize("form", ["source", *FORMS])
@pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)
def test_the_check_lines_hold(source, form, tier, check, tmp_path, monkeypatch):
    text = source.read_text(encoding="utf-8")
    program = source
    if form in FORMS:
        program = tmp_path / "program"
        program.write_bytes(FORMS[form](asyncrt.parse(text)))
    (tmp_path / "sample.btf").write_bytes(SAMPLE)
    monkeypatch.chdir(tmp_path)

    check(source, program, re.findall(r"^// FLAGS: (\S+)", text, re.MULTILINE))
