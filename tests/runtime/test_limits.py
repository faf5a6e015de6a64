"""A limit counts all of the work that it stands for, and holds nothing once that has ended."""

import asyncio
import gc
import threading
import weakref

import pytest

import asyncrt
from asyncrt import function, kernel
from asyncrt.runtime.core import loops
from tests.frontend.support import add, bound, leaves_results_unused
from tests.runtime.clock import ManualClock
from tests.runtime.support import PATIENCE, block, turns, until, wait

pytestmark = pytest.mark.usefixtures("tier")

less = kernel(cost=1)(lambda a, b: a < b)
UNUSED_WORK = {
    "a kernel": lambda x: wait(x),
    "before an effect": lambda x: kernel(cost=1, effect=True)(lambda _: None)(wait(x)),
    "in a branch": lambda x: asyncrt.cond(True, lambda: (wait(x), 0)[1], lambda: 0),
    "in a map": lambda x: asyncrt.map(lambda y: (wait(y), 0)[1], [x]),
}


@pytest.mark.parametrize("work", UNUSED_WORK.values(), ids=UNUSED_WORK)
@leaves_results_unused
async def test_a_maps_limit_counts_work_that_no_result_waits_for(stage, work):
    traced = bound(lambda xs: asyncrt.map(lambda x: (work(x), x)[1], xs, limit=2))
    task = asyncio.create_task(traced(range(9)))
    await turns(50)
    assert len(stage.ran) == 2
    stage.release("")
    assert await task == list(range(9))


@pytest.mark.parametrize("work", UNUSED_WORK.values(), ids=UNUSED_WORK)
@leaves_results_unused
async def test_so_do_the_open_iterations(stage, monkeypatch, work):
    monkeypatch.setattr(loops, "MAX_OPEN_ITERATIONS", 3)

    def body(i):
        work(i)
        return add(i, 1)

    task = asyncio.create_task(bound(lambda: asyncrt.while_loop(lambda i: less(i, 9), body, 0))())
    await turns(50)
    assert len(stage.ran) == 3
    stage.release("")
    assert await task == 9


async def test_blocking_kernels_beyond_max_threads_queue(stage):
    async with asyncrt.Runtime(max_threads=3) as runtime:
        runtime._engine.pools.blocking._timers = ManualClock()
        task = asyncio.create_task(runtime.load(function(lambda: asyncrt.map(block, range(8))))())
        await until(lambda: len(stage.ran) == 3 and runtime.stats()["queues"]["threads"] == 5)
        stage.release("")
        assert await task == list(range(1, 9))


async def test_a_pool_whose_jobs_wait_for_each_other_grows_and_shrinks_again():
    clock, together = ManualClock(), threading.Barrier(3)
    meet = kernel(lambda _: together.wait(PATIENCE))
    async with asyncrt.Runtime(max_threads=1) as runtime:
        pool = runtime._engine.pools.blocking
        pool._timers = clock
        task = asyncio.create_task(runtime.load(function(lambda: asyncrt.map(meet, range(3))))())
        await until(lambda: pool.queued == 2)
        await clock.advance(0.9)
        assert pool.queued == 2
        await clock.advance(0.2)
        assert pool.queued == 1
        await clock.advance(1)
        assert sorted(await task) == [0, 1, 2]
        assert len(pool._threads) == 1


async def test_cancelling_many_waiters_starts_none_and_frees_the_slots(stage):
    limited = kernel(max_concurrency=2)(wait.__wrapped__)
    traced = bound(lambda xs: asyncrt.map(limited, xs))
    items = iter(range(3000))
    task = asyncio.create_task(traced(items))
    await until(lambda: not items.__length_hint__() and len(stage.ran) == 2)
    task.cancel()
    await asyncio.wait([task])
    assert len(stage.ran) == 2
    stage.release("")
    assert await traced([1, 2, 3]) == [2, 3, 4]


@pytest.mark.parametrize("patience", range(4))
async def test_a_waiter_for_a_slot_never_starts_after_its_cancel(stage, patience):
    write = kernel(max_concurrency=1, effect=True)(wait.__wrapped__)
    traced = bound(lambda: write(tag="a"))
    first, second = [asyncio.create_task(traced()) for _ in range(2)]
    await turns(30)
    stage.release("a")
    await turns(patience)
    started = list(stage.ran)
    second.cancel()
    await asyncio.wait([first, second])
    assert stage.ran == started


@pytest.mark.parametrize(
    "declare",
    [kernel(cost=1, max_concurrency=1), kernel(timeout=60), asyncrt.batched(max_batch_size=1)],
    ids=["limited", "timed", "batched"],
)
async def test_a_dropped_kernel_is_freed(declare):
    class Model:
        def predict(self, x):
            return x

    async def use(model):
        predict = declare(model.predict)
        await function(lambda x: predict(x))(1)
        return weakref.ref(model)

    reference = await use(Model())
    await until(lambda: (gc.collect(), reference())[1] is None)


async def test_timeouts_of_one_length_share_a_timer_and_each_passes_at_its_own_time(stage, clock):
    timed = kernel(timeout=5)(wait.__wrapped__)
    values = []
    for tag in "abc":
        values.append(timed.submit(tag=tag))
        await clock.advance(1)
    stage.release("a")
    await clock.advance(2.9)
    assert (stage.cancelled, clock.timers) == ([], 1)
    await clock.advance(0.1)
    assert stage.cancelled == ["b"]
    await clock.advance(1)
    outcomes = await asyncio.gather(*values, return_exceptions=True)
    assert list(map(type, outcomes)) == [int, TimeoutError, TimeoutError] and clock.timers == 0


async def test_retries_pause_between_attempts(stage, clock):
    flaky = kernel(timeout=5, retries=1)(wait.__wrapped__)
    task = asyncio.create_task(bound(lambda: flaky(tag="a"))())
    await clock.advance(4.9)
    assert (stage.ran, stage.cancelled, clock.timers) == (["a"], [], 1)
    await clock.advance(0.1)
    assert (stage.ran, stage.cancelled) == (["a"], ["a"])
    await clock.advance(0.005)
    assert stage.ran == ["a", "a"]
    stage.release("a")
    assert await task == 1


async def test_an_effect_that_a_failing_call_spares_keeps_its_timeout_and_retries(stage, clock):
    write = kernel(effect=True, timeout=5, retries=1)(wait.__wrapped__)
    task = asyncio.create_task(bound(lambda: [write(tag="a"), wait(tag="bad")])())
    await stage.started("bad")
    stage.release("bad")
    await clock.advance(6)
    assert stage.ran == ["a", "bad", "a"] and not task.done()
    stage.release("a")
    with pytest.raises(Exception, match="bad"):
        await task


@pytest.mark.parametrize("calls", [1, 2])
async def test_an_inline_kernel_needs_no_admission_for_its_own_calls(calls):
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=0)
    inner = runtime.load(function(lambda x: kernel(asyncio.sleep)(0, x)))
    start = kernel(cost=1)(lambda x: [inner.execute(x)[0] for _ in range(calls)])
    assert await asyncio.gather(*await runtime.load(function(start))(7)) == [7] * calls


async def test_a_batch_needs_none_while_the_runtime_drains(stage):
    runtime = asyncrt.Runtime()
    inner = runtime.load(function(lambda x: [x]))

    @asyncrt.batched(max_batch_size=1)
    async def batch(xs):
        await wait(tag="batch")
        return await inner(xs[0])

    task = asyncio.create_task(runtime.load(function(batch))(1))
    await stage.started("batch")
    closing = asyncio.create_task(runtime.aclose())
    await turns()
    stage.release("batch")
    await closing
    assert await task == 1


@pytest.mark.parametrize("items", [list, iter])
async def test_a_map_of_one_kernel_keeps_its_limit_its_order_and_its_first_error(stage, items):
    @kernel
    async def fetch(tag, extra):
        return tag, extra, await wait(tag=tag)

    traced = bound(
        lambda tags, x: asyncrt.recover(asyncrt.map(lambda tag: fetch(tag, x), tags, limit=2))
    )
    task = asyncio.create_task(traced(items("abc"), 7))
    await turns()
    assert stage.ran == ["a", "b"]
    for tag in "bca":
        stage.release(tag)
        await turns()
    assert await task == [(tag, 7, 1) for tag in "abc"]
    assert await traced(items([]), 7) == []
    assert await traced(items("a" * 100), 7) == [("a", 7, 1)] * 100

    stage.ran.clear()
    stage.release("bad")
    task = asyncio.create_task(traced(items(["bad 2", "bad", "never"]), 7))
    await turns(20)
    assert not task.done()
    stage.release("bad 2")
    assert await task is None and stage.ran == ["bad 2", "bad"]
