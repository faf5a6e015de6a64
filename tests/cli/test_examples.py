"""bef_examples/: each prints its CHECK lines, from text and from the BEF file beside it."""

import runpy
from pathlib import Path

import filecheck.main
import numpy as np
import pytest

from tests.cli.support import EXAMPLES, write

SOURCES = sorted(EXAMPLES.glob("*.mlir"))
each_example = pytest.mark.parametrize("source", SOURCES, ids=lambda path: path.stem)


@each_example
@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
def test_an_example_prints_its_check_lines(source, suffix, tier, cli):
    status, out, _ = cli("run", source.with_suffix(suffix))
    assert status == (source.stem == "errors")
    with pytest.raises(SystemExit) as outcome:
        filecheck.main.main(["filecheck", str(source), "--input-file", write(out, "out.txt")])
    assert outcome.value.code == 0


@each_example
def test_the_bef_file_is_in_step_with_its_source(source, cli, monkeypatch):
    fresh = Path("fresh.bef").resolve()
    monkeypatch.chdir(EXAMPLES.parent)  # The file holds its source's path as it was typed.
    typed = Path(EXAMPLES.name, source.name)
    assert cli("translate", typed, "-o", fresh).status == 0
    advice = f"run: asyncrt translate {typed} -o {typed.with_suffix('.bef')}"
    assert fresh.read_bytes() == source.with_suffix(".bef").read_bytes(), advice


def test_no_bef_file_lacks_a_source():
    assert [path.with_suffix(".mlir") for path in sorted(EXAMPLES.glob("*.bef"))] == SOURCES


@pytest.mark.parametrize("retrained", [False, True])
def test_the_classifier_reads_pictures_that_it_has_not_seen(retrained, cli):
    script = runpy.run_path(str(EXAMPLES / "train_classifier.py"))
    text = (EXAMPLES / "classifier.mlir").read_text()
    if retrained:
        stored, text = text, script["with_weights"](text, script["train"](np.random.default_rng(2)))
        assert text != stored
    pictures, digits = script["smudged"](np.random.default_rng(1), 1000)
    np.save("pictures.npy", pictures)
    cli("run", write(text), "--function=classify", "--input=pictures.npy", "--output=out.npz")
    with np.load("out.npz") as results:
        assert np.mean(results["result0"] == digits) > 0.95
