"""The README and every page in docs/ do what they say. `tests/page.py` tells how a page is run."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def run_page(page, folder):
    return subprocess.run(
        [sys.executable, "-P", "-W", "error", ROOT / "tests" / "page.py", page],
        cwd=folder,
        capture_output=True,
        text=True,
        timeout=300,
    )


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_examples_on_a_page_run(page, tmp_path):
    needs = re.match(r"<!-- needs: (.*?) -->", page.read_text("utf-8"))
    for module in re.findall(r"[\w.]+", needs[1] if needs else ""):
        if not is_installed(module):
            pytest.skip(f"the page needs {module}")
    shutil.copytree(ROOT / "bef_examples", tmp_path / "bef_examples")
    done = run_page(page, tmp_path)
    assert done.returncode == 0, done.stderr


def is_installed(module):
    """Look without importing: some of these take seconds, and warn."""
    try:
        return importlib.util.find_spec(module) is not None
    except ModuleNotFoundError:
        return False


@pytest.mark.parametrize(
    ("block", "complaint"),
    [
        ("```python\nimport asyncio\nawait asyncio.sleep(0)\n1 / 0\n```", 'page.md", line 6'),
        ("- item\n\n  ```python\n  1 / 0\n  ```", "ZeroDivisionError"),
        ("```console\n$ echo this\nthat\n```", "printed"),
        ("```console\n$ asyncrt run absent.mlir\n...\n```", "status 2"),
        ("```mlir\nfunc.func @f( {\n```", "ProgramError"),
    ],
)
def test_a_wrong_example_fails_its_page(block, complaint, tmp_path):
    page = tmp_path / "page.md"
    page.write_text(f"# Title\n\n{block}\n")
    done = run_page(page, tmp_path)
    assert done.returncode != 0
    assert complaint in done.stderr
