"""TFRT's own executor, which times a program itself with `tfrt_test.benchmark`."""

import re
import subprocess
from pathlib import Path

from workloads import Workload

import asyncrt
from asyncrt.formats.files import write_program

NAME = "bef_executor"
_DRIVERS = """
func.func @answer() -> i32 {{
  %x = tfrt.constant.i32 {argument}
  %result = tfrt.call @main(%x) : (i32) -> i32
  tfrt.return %result : i32
}}
func.func @timing() {{
  %x = tfrt.constant.i32 {argument}
  tfrt_test.benchmark "main"(%x : i32) duration_secs = 1, max_count = 200, num_warmup_runs = 20 {{
    %result = tfrt.call @main(%x) : (i32) -> i32
    tfrt.return %result : i32
  }}
  tfrt.return
}}
"""


def write_bef(workload: Workload, path: Path) -> None:
    text = f"{workload.mlir}{_DRIVERS.format(argument=workload.argument)}"
    write_program(asyncrt.parse(text), path, costs=False)


def run_bef(executor: str, path: Path) -> tuple[int, float]:
    """Return the program's result, and the median time of a call."""
    done = subprocess.run([executor, str(path)], capture_output=True, text=True, timeout=120)
    result = re.search(r"'answer' returned (-?\d+)", done.stdout)
    median = re.search(r"BM:main:Time 50%\(ns\): (\d+)", done.stdout)
    if result is None or median is None:
        raise SystemExit(f"{executor} did not run {path.name}:\n{done.stdout}{done.stderr}")
    return int(result[1]), int(median[1]) * 1e-9
