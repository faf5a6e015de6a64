"""Runs the command in this process or in one of its own, in an empty folder."""

import json
import subprocess
import sys
from typing import NamedTuple

import pytest

from asyncrt.cli import main


class Outcome(NamedTuple):
    status: int
    out: str
    err: str


@pytest.fixture(autouse=True)
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))  # --kernels adds to it


@pytest.fixture
def cli(capsys):
    def invoke(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as refusal:
            status = refusal.code
        return Outcome(status, *capsys.readouterr())

    return invoke


@pytest.fixture
def echo(cli):
    """Return the results of `program` on `inputs`, as a list."""

    def call(program, *inputs):
        status, out, err = cli("run", program, *(f"--input={i}" for i in inputs), "--output", "-")
        assert (status, err) == (0, "")
        return list(json.loads(out).values())

    return call


@pytest.fixture
def refusal(cli):
    def call(program, *inputs):
        status, out, err = cli("run", program, *(f"--input={text}" for text in inputs))
        assert (status, out) == (2, "")
        return err

    return call


@pytest.fixture
def spawn():
    processes = []

    def start(*arguments, **options):
        command = [sys.executable, "-m", "asyncrt", *map(str, arguments)]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        processes.append(subprocess.Popen(command, **(pipes | options)))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
