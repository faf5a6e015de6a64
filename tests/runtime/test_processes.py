"""Threads start lazily, and state is kept per loop and per process.

See "Loops and processes" in docs/concepts.md.
"""

import asyncio
import os
import threading

import pytest

import asyncrt
from tests.runtime.support import PATIENCE, func, load, op

pytestmark = pytest.mark.usefixtures("tier")
MIXED = func(
    "x", "c", op("a", "inline", "x", cost=5000), op("b", "later", "a"), op("c", "inline", "b")
)


async def test_threads_start_when_needed_and_end_with_the_runtime(stage):
    before = set(threading.enumerate())
    async with asyncrt.Runtime() as runtime:
        function = runtime.load(asyncrt.parse(MIXED))["main"]
        assert set(threading.enumerate()) <= before
        await function(0)
    stage.threads["a"].join(PATIENCE / 4)
    assert not stage.threads["a"].is_alive()
    with pytest.raises(RuntimeError, match="closed"):
        await function(0)


def test_one_function_serves_loop_after_loop(stage):
    function = asyncrt.load(asyncrt.parse(MIXED))["main"]
    assert [asyncio.run(function(number)) for number in range(30)] == list(range(3, 33))


def test_one_function_serves_several_loops_at_once():
    slow = asyncrt.kernel(max_concurrency=2)(lambda x: x + 1)
    together = asyncrt.batched(max_batch_size=4)(lambda xs: [x * 2 for x in xs])
    function = asyncrt.function(lambda x: together(slow(x)))
    results = {}

    async def serve(base):
        results[base] = await asyncio.gather(*[function(base + i) for i in range(40)])

    threads = [threading.Thread(target=asyncio.run, args=(serve(base),)) for base in (0, 100, 200)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(PATIENCE)
    assert results == {base: [(base + i + 1) * 2 for i in range(40)] for base in (0, 100, 200)}


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_after_warm_up_has_threads_of_its_own(stage):
    function = load(MIXED)
    assert asyncio.run(function(0)) == 3
    child = os.fork()
    if child == 0:
        try:
            os._exit(asyncio.run(asyncio.wait_for(function(4), PATIENCE)))
        finally:
            os._exit(1)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
