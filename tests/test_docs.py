"""The README and every page in docs/ do what they say. `tests/page.py` tells how a page is run."""

import importlib.util
import re
import shutil
import subprocess
import sys

import pytest

from tests.page import BLOCK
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


def prose_of(page):
    return BLOCK.sub("", page.read_text("utf-8"))


def anchors_of(page):
    """GitHub makes a heading's anchor by dropping its punctuation and hyphenating its words."""
    headings = re.findall(r"^#+ (.*)", prose_of(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def broken_links(page):
    for link in re.findall(r"\]\((?!https?:)([^)\s]+)\)", prose_of(page)):
        name, _, anchor = link.partition("#")
        target = page.parent / name if name else page
        if not target.exists() or (anchor and anchor not in anchors_of(target)):
            yield link


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_on_a_page_lead_somewhere(page):
    assert list(broken_links(page)) == []


def test_a_link_to_an_absent_page_or_heading_is_broken(tmp_path):
    page = tmp_path / "page.md"
    page.write_text("# 1. A `b`, c\n[w](#1-a-b-c) [x](page.md) [y](absent.md) [z](page.md#d)\n")
    assert list(broken_links(page)) == ["absent.md", "page.md#d"]


def test_the_readme_links_to_every_page():
    readme, *pages = PAGES
    assert [page.name for page in pages if f"(docs/{page.name}" not in prose_of(readme)] == []
