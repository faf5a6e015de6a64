"""What the tests of traced functions share."""

import pytest

import asyncrt

leaves_results_unused = pytest.mark.filterwarnings("ignore:.*nothing uses the result of")


def bound(python):
    """Trace `python` now, on a runtime of its own."""
    return asyncrt.Runtime().load(asyncrt.function(python))


@asyncrt.kernel(cost=1)
def add(a, b=10):
    return a + b


@asyncrt.kernel
async def echo(value):
    return value
