"""docs/dialects.md lists the kernels that the registry holds."""

import shutil
import subprocess
import sys

from tests.support import ROOT

PAGE = ROOT / "docs" / "dialects.md"


def test_the_page_is_what_the_script_writes(tmp_path):
    fresh = tmp_path / PAGE.name
    shutil.copy(PAGE, fresh)
    # In a process of its own, which holds no kernel that another test declared.
    subprocess.run([sys.executable, PAGE.with_name("kernel_table.py"), fresh], check=True)
    assert PAGE.read_text("utf-8") == fresh.read_text("utf-8"), "run python docs/kernel_table.py"


def test_every_kernel_says_what_it_does():
    rows = [line for line in PAGE.read_text("utf-8").splitlines() if line.startswith("| `")]
    summaries = [row.split(" | ")[-1] for row in rows]
    assert len(rows) > 100
    assert [summary for summary in summaries if summary.startswith((" ", "|"))] == []
