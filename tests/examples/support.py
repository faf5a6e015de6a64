"""Starts an example as its command does, and connects to it."""

import contextlib
import subprocess
import sys

import httpx

from tests.runtime.support import PATIENCE
from tests.support import ROOT


@contextlib.contextmanager
def service(name, *options):
    arguments = [sys.executable, "-W", "error", "-m", f"examples.{name}", "--port=0", *options]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen(arguments, cwd=ROOT, text=True, **pipes) as process:
        try:
            yield process
        finally:
            process.kill()


def connect(url):
    return httpx.Client(base_url=url, timeout=PATIENCE, trust_env=False)


def client_of(process):
    url = httpx.URL(process.stdout.readline().split()[-1])
    assert url.host == "127.0.0.1"
    return connect(url.copy_with(raw_path=b"/"))


def complaints(process):
    """Return the rest of its log, less news and the one warning that a stalled machine causes."""
    lines = (line for line in process.stderr if not line.startswith("INFO"))
    return [line for line in lines if "held the event loop" not in line]
