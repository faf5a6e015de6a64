"""Fixtures for all tests: the two tiers, the two event loops and TensorFlow."""

import asyncio
import gc
import os
import signal
import warnings

import pytest
from hypothesis import settings

from tests.support import LOOPS

# The reference is TensorFlow's own kernels. oneDNN's vary by processor, and some can hang.
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")

# A shell ignores Ctrl-C in a job in the background, and our children would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=["never", "always"])
def tier(request, monkeypatch):
    """Makes each `Runtime()` and child process interpret, or compile."""
    monkeypatch.setenv("ASYNCRT_COMPILE", request.param)
    return request.param


def pytest_asyncio_loop_factories(config, item):
    """An async test that asks for both tiers gets both loops as well."""
    return LOOPS if "tier" in item.fixturenames else {"asyncio": LOOPS["asyncio"]}


@pytest.fixture
def stage():
    from tests.runtime.support import Stage

    return Stage()


@pytest.fixture
async def clock():
    """Puts the test's loop on a clock that only the test moves."""
    from asyncrt.runtime.core.scheduler import scheduler_of
    from tests.runtime.clock import ManualClock

    return scheduler_of(asyncio.get_running_loop(), ManualClock()).clock


@pytest.fixture(params=LOOPS.values(), ids=LOOPS.keys())
def run(request):
    """Runs a coroutine to its end, on each kind of loop."""
    with asyncio.Runner(loop_factory=request.param) as runner:
        yield runner.run


@pytest.fixture(scope="session")
def tf():
    """TensorFlow. Tests that ask for it skip where it is not installed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("tensorflow")


def pytest_collection_finish():
    """Many tests run the collector, and would each go through the thousands of test items."""
    gc.freeze()
