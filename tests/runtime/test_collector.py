"""Reading and linking a program never take the garbage collector from another thread."""

import asyncio
import gc
import subprocess
import sys

import pytest

import asyncrt

CALLS = "".join(f"%v{i + 1} = tfrt.add.i32 %v{i}, %v0\n" for i in range(3000))
TEXT = f"func.func @main(%v0: i32) -> i32 {{\n{CALLS}tfrt.return %v3000 : i32\n}}"


@pytest.mark.parametrize("suffix", [".mlir", ".bef"])
async def test_loading_beside_another_thread_leaves_the_collector_on(suffix, tmp_path, monkeypatch):
    path = (tmp_path / "program").with_suffix(suffix)
    asyncrt.save(asyncrt.parse(TEXT), path)
    switches = []
    for switch in ("disable", "enable"):
        monkeypatch.setattr(gc, switch, lambda switch=switch: switches.append(switch))
    function = await asyncio.to_thread(lambda: asyncrt.load(path)["main"])
    assert await function(1) == 3001
    asyncrt.load(path)["main"]  # The loop's thread is not alone either, now that a worker exists.
    assert not switches


def test_the_only_thread_of_a_process_pauses_the_collector_and_puts_it_back():
    script = """
import gc
from asyncrt.ir.collector import collector_paused
for switch in (gc.enable, gc.disable):
    switch()
    with collector_paused():
        print(gc.isenabled())
    print(gc.isenabled())
"""
    printed = subprocess.check_output([sys.executable, "-c", script], text=True, timeout=60)
    assert printed.split() == ["False", "True", "False", "False"]
