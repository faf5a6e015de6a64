"""Runs the blocks of one Markdown page in order, in the current folder: `python page.py PAGE`.

- `python` blocks share one namespace. Those with a top-level `await` share one event loop, and
  the others run outside it.
- `console` blocks hold `$ command` lines, each followed by its stdout, where `...` matches
  anything. A command whose output is shown may exit with 1, as one whose result is an error does.
- `mlir` blocks must parse. Any other block is only read.
"""

import ast
import asyncio
import inspect
import os
import re
import subprocess
import sys
import sysconfig
import textwrap
import types
from pathlib import Path

import asyncrt

BLOCK = re.compile(r"^( *)```(\w*)\n(.*?)^\1```$", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n", re.MULTILINE)


def run_console(text, place):
    before, *parts = COMMAND.split(text)
    assert not before.strip(), f"{place}: a console block starts with `$ `"
    path = os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]])
    for command, shown in zip(parts[::2], parts[1::2], strict=True):
        done = subprocess.run(
            command, shell=True, capture_output=True, text=True, env={**os.environ, "PATH": path}
        )
        allowed = (0, 1) if shown.strip() else (0,)
        assert done.returncode in allowed, f"{place}: status {done.returncode}\n{done.stderr}"
        assert matches(shown, done.stdout), f"{place}: `{command}` printed\n{done.stdout}"


def matches(shown, printed):
    pieces = re.split(r"\s*\.\.\.\s*", tidy(shown))
    return re.fullmatch(".*".join(map(re.escape, pieces)), tidy(printed), re.DOTALL)


def tidy(text):
    return "\n".join(line.rstrip() for line in text.strip().splitlines())


def run_page(page):
    text = page.read_text("utf-8")
    sys.modules["__main__"] = module = types.ModuleType("__main__")  # Pickle looks there.
    sys.path.insert(0, os.getcwd())
    with asyncio.Runner() as runner:
        for block in BLOCK.finditer(text):
            language, body = block[2], textwrap.dedent(block[3])
            line = text.count("\n", 0, block.start(3))
            in_place = "\n" * line + body  # Errors then name the page's own lines.
            if language == "python":
                code = compile(in_place, page, "exec", flags=ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
                outcome = eval(code, vars(module))
                if inspect.iscoroutine(outcome):
                    runner.run(outcome)
            elif language == "console":
                run_console(body, f"{page}:{line}")
            elif language == "mlir":
                asyncrt.parse(in_place)


if __name__ == "__main__":
    run_page(Path(sys.argv[1]))
