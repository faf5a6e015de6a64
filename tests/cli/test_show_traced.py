"""`asyncrt show app:handler`."""

import sys
from pathlib import Path

import pytest

from tests.cli.support import EXAMPLES, write

APP = f"""import asyncrt

@asyncrt.kernel(timeout=1)
async def fetch(key): raise AssertionError("it ran")

@asyncrt.kernel(cost=5000, effect=True)
def store(value, options): ...

squares = asyncrt.load({str(EXAMPLES / "costs.mlir")!r})["sum_of_squares"]

@asyncrt.function
def handler(keys):
    found = asyncrt.map(lambda key: asyncrt.recover(fetch(key), handler=repr), keys)
    return store(squares(found[0], 2), {{"durable": object()}})

@asyncrt.function
def suspect(key):
    return fetch(key) is None

@asyncrt.function
def refused(key):
    return key + 1

@asyncrt.function
def broken(key):
    return 1 / 0

async def ordinary(key): ...

def plain(key): ...

class Service:
    @asyncrt.function
    def handle(self, key):
        return fetch(key)

service = Service()
"""


@pytest.fixture(autouse=True)
def app(scratch_folder):
    write(APP, "shown_app.py")
    yield
    sys.modules.pop("shown_app", None)


@pytest.mark.parametrize("module", ["shown_app", "shown_app.py"])
def test_it_lists_kernels_that_have_no_names_and_runs_none(module, cli):
    status, out, err = cli("show", f"{module}:handler")
    lines = [" ".join(line.split()) for line in out.splitlines()]
    assert (status, err, lines[:2]) == (0, "", ["function handler", "inputs keys: !py.object"])
    assert {"1 - task fetch", "1 5000 thread store", "function sum_of_squares"} <= set(lines)
    assert "missing" not in out and "#" not in out


def test_it_draws_a_method(cli):
    assert cli("show", "shown_app:service.handle", "-o", "graph.dot").status == 0
    assert 'label="fetch\\ntask"' in Path("graph.dot").read_text()


def test_it_prints_the_traces_warnings(cli):
    status, out, err = cli("show", "shown_app:suspect")
    assert status == 0 and "fetch" in out
    assert err.startswith(f"{Path('shown_app.py').resolve()}:18: warning: a traced value")


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        (["shown_app:refused"], "shown_app.py:22:1: error: a traced value has no content"),
        (["shown_app:broken"], "ZeroDivisionError: division by zero"),
        (["shown_app:ordinary"], "has no graph"),
        (["shown_app:plain"], "@asyncrt.function"),
        (["shown_app:absent"], "cannot find shown_app:absent"),
        (["absent_app:handler"], "cannot import absent_app"),
        (["shown_app.py"], "as in shown_app.py:handler"),
        (["shown_app:handler", "--tags", "serve"], "--tags applies to a program"),
    ],
)
def test_what_cannot_be_shown_is_refused_in_one_line(arguments, complaint, cli):
    status, out, err = cli("show", *arguments)
    assert (status, out, err.count("\n")) == (2, "", 1) and complaint in err
