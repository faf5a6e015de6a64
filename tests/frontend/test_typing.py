"""mypy and pyright see the real types of the calls in `typed_use.py`."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import ROOT

USE = Path(__file__).with_name("typed_use.py")
OPTIONS = {
    "mypy": ["--strict", "--follow-imports=silent", "--config-file="],
    "pyright": ["--pythonpath", sys.executable],
}


@pytest.mark.parametrize("checker", OPTIONS)
def test_a_checker_refuses_the_marked_lines_and_no_others(checker):
    pytest.importorskip(checker)
    if checker == "pyright" and not shutil.which("node"):
        pytest.skip("pyright needs Node.js")
    command = [sys.executable, "-m", checker, *OPTIONS[checker], USE]
    environment = {**os.environ, "PYRIGHT_PYTHON_IGNORE_WARNINGS": "1"}  # no look for updates
    done = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True)
    refused = {
        int(line) for line in re.findall(r"typed_use\.py:(\d+)\S* (?:- )?error", done.stdout)
    }
    lines = enumerate(USE.read_text().splitlines(), 1)
    marked = {number for number, line in lines if line.endswith("  # refused")}
    assert refused == marked, done.stdout + done.stderr
