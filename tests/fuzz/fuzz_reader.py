"""Fuzzes one reader with atheris. Any outcome but a result or a `ProgramError` is a fault.

    pip install atheris
    python -m tests.fuzz.fuzz_reader mlir -max_total_time=60

Other options go to libFuzzer. It saves a failing input as `crash-...` in the current folder; give
that file as an argument to run it again.
"""

import contextlib
import os
import sys
import tempfile
from pathlib import Path

import atheris

with atheris.instrument_imports(include=["asyncrt", "asyncrt_kernels"]):
    from asyncrt import ProgramError
    from asyncrt.formats import bef, mlir
    from asyncrt.ir.verifier import verify
    from tests.formats.bef.support import EXTRA, OPTIONAL, without
    from tests.fuzz import tensorflow_targets
    from tests.kernels.dialects import btf_files

ROOT = Path(__file__).resolve().parents[2]


def mlir_seeds():
    paths = [*ROOT.glob("tests/**/*.mlir"), *ROOT.glob("bef_examples/*.mlir")]
    return [path.read_bytes() for path in paths]


def read_mlir(data):
    program = mlir.parse(data.decode(errors="replace"))
    try:
        again = mlir.parse(mlir.print_program(program))
    except ProgramError as error:
        raise AssertionError("the printed text does not parse") from error
    assert again == program


def bef_seeds():
    paths = [*ROOT.glob("tests/**/*.bef"), *ROOT.glob("bef_examples/*.bef")]
    files = [path.read_bytes() for path in paths]
    return files + [without(data, EXTRA, *OPTIONAL) for data in files]


def read_bef(data):
    program = bef.read_bef(data, "fuzz.bef")
    try:
        verify(program)
    except ProgramError as error:
        raise AssertionError("the reader gave an unsound program") from error
    written = bef.write_bef(program)
    try:
        again = bef.read_bef(written)
    except ProgramError as error:
        raise AssertionError("the written file does not read") from error
    assert again == program


# Each reader of bytes, and a function that gives inputs to start from.
TARGETS = {
    "mlir": (read_mlir, mlir_seeds),
    "bef": (read_bef, bef_seeds),
    "btf": (btf_files.read_sample, lambda: [btf_files.SAMPLE]),
    **tensorflow_targets.TARGETS,
}


def main():
    if len(sys.argv) < 2 or sys.argv[1] not in TARGETS:
        sys.exit(f"usage: {sys.argv[0]} {'|'.join(TARGETS)} [libFuzzer's options]")
    (read, seeds), options = TARGETS[sys.argv[1]], sys.argv[2:]
    os.environ.setdefault("ASYNCRT_MAX_CONSTANT_BYTES", str(1 << 24))

    def run(data):
        with contextlib.suppress(ProgramError):
            read(data)

    if all(option.startswith("-") for option in options):
        # libFuzzer ends the process itself, so the corpus is left for the system to remove.
        corpus = Path(tempfile.mkdtemp(prefix="asyncrt-corpus-"))
        for number, seed in enumerate(seeds()):
            (corpus / f"seed-{number}").write_bytes(seed)
        options.append(str(corpus))
    atheris.Setup([sys.argv[0], "-timeout=10", "-max_len=8192", *options], run)
    atheris.Fuzz()


if __name__ == "__main__":
    main()
