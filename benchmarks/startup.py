"""From process start to exit: `asyncrt run` on small programs, against importing asyncio and NumPy.

python benchmarks/startup.py
"""

import asyncio
import functools
import os
import subprocess
import sys
import tempfile
from pathlib import Path

from measuring import row, run, side_by_side

EXAMPLES = Path(__file__).resolve().parent.parent / "bef_examples"
PROGRAMS = {
    "loop.bef": "scalars",
    "classifier.bef": "tensors with TensorProto weights",
    "classifier.mlir": "the same, from text",
}


async def launch(environment: dict[str, str], *arguments: str) -> None:
    command = [sys.executable, *arguments]
    await asyncio.to_thread(
        subprocess.run, command, env=environment, stdout=subprocess.DEVNULL, check=True
    )


async def main() -> None:
    with tempfile.TemporaryDirectory() as cache:
        # An installed package has its bytecode, so both sides get to keep theirs.
        environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": cache}
        start = functools.partial(functools.partial, launch, environment)
        jobs = [start("-m", "asyncrt", "run", str(EXAMPLES / name)) for name in PROGRAMS]
        baseline, *times = await side_by_side([start("-c", "import asyncio, numpy"), *jobs], 21)
    for (name, kind), seconds in zip(PROGRAMS.items(), times, strict=True):
        target = {"at_most": 1.5} if name.endswith(".bef") else {}
        row(f"`asyncrt run {name}` ({kind}) / `import asyncio, numpy`", seconds, baseline, **target)


if __name__ == "__main__":
    run(main())
