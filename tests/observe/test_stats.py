"""`Runtime.stats()`."""

import asyncio
import json

import pytest

import asyncrt
from tests.runtime.support import Boom, inline, turns, until, wait


def test_a_runtime_that_has_not_run_reports_zeros():
    stats = json.loads(json.dumps(asyncrt.Runtime().stats()))
    assert stats == {
        "requests": {"completed": 0, "failed": 0, "cancelled": 0, "shed": 0, "in_flight": 0},
        "queues": {"admission": 0, "inline": 0, "threads": 0, "batches": 0},
        "slots": {},
        "waits": {},
        "batches": {},
        "hedges": {},
        "recovered": {},
        "native": {"regions": 0, "calls": 0, "fallbacks": 0},
        "loop_lag": {"p50": 0, "p99": 0, "max": 0},
    }


async def test_each_request_is_counted_once_by_how_it_ended(stage, tier):
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=2)
    held = runtime.load(asyncrt.function(lambda: wait(tag="held")))
    await runtime.load(asyncrt.function(lambda: inline()))()
    with pytest.raises(Boom):
        await runtime.load(asyncrt.function(lambda: inline(tag="bad")))()
    accepted = [held.execute() for _ in range(3)]
    with pytest.raises(asyncrt.Overloaded):
        await held()
    assert runtime.stats()["requests"]["in_flight"] == 1
    assert runtime.stats()["queues"]["admission"] == 2
    accepted[1].cancel()
    stage.release("held")
    await runtime.quiesce()
    counts = {"completed": 3, "failed": 1, "cancelled": 1, "shed": 1, "in_flight": 0}
    assert runtime.stats()["requests"] == counts


async def test_kernels_that_wait_for_a_worker_are_counted(stage):
    @asyncrt.kernel(cost=5000)
    def hold():
        stage.event("held").wait()

    async with asyncrt.Runtime(threads=1) as runtime:
        runtime.load(asyncrt.function(lambda: (hold(), hold(), hold()))).execute()
        try:
            await until(lambda: runtime.stats()["queues"]["threads"] == 2)
        finally:
            stage.release("held")


async def test_batches_report_their_sizes_and_waits():
    @asyncrt.batched(max_batch_size=3, batch_timeout=600)
    async def echo(items):
        return items

    async with asyncrt.Runtime() as runtime:
        call = runtime.load(asyncrt.function(lambda x: echo(x)))
        waiting = asyncio.gather(call(1), call(2))
        await turns()
        assert runtime.stats()["queues"]["batches"] == 2
        await asyncio.gather(waiting, call(3))
    figures = runtime.stats()["batches"]["echo"]
    assert (figures["count"], figures["mean_size"], figures["max_size"]) == (1, 3, 3)
    assert 0 < figures["mean_wait"] == figures["max_wait"] < 600


async def test_code_that_holds_the_loop_shows_as_lag(stage, clock):
    runtime = asyncrt.Runtime()
    await runtime.load(asyncrt.function(lambda: inline()))()
    clock.time += 0.5
    await turns()
    assert runtime.stats()["loop_lag"]["max"] == 0.5


def test_counts_outlast_the_loops_that_made_them(stage):
    runtime = asyncrt.Runtime()
    call = runtime.load(asyncrt.function(lambda: inline()))
    for _ in range(3):
        asyncio.run(call())
    assert runtime.stats()["requests"]["completed"] == 3
