"""Deadlines and priorities, as docs/overload.md describes them."""

import asyncio
import functools
import inspect
import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import pytest

import asyncrt
from asyncrt import Overloaded, batched, function, kernel, remaining
from tests.runtime.eager.support import counts, loaded
from tests.runtime.support import block, func, load, op, turns, until, wait

pytestmark = pytest.mark.usefixtures("tier", "stage")


def in_mode(mode, each):
    """A function that passes its argument to one kernel."""

    async def plain(item):
        return await each.submit(item)

    return function(plain if mode == "plain" else lambda item: each(item))


both_modes = pytest.mark.parametrize("mode", ["traced", "plain"])


async def test_a_deadline_ends_any_function_and_nothing_recovers_from_it(stage, clock):
    traced = loaded(lambda: asyncrt.recover(wait(tag="a")))
    program = load(func("", "b", op("b", "wait")))
    tasks = [asyncio.create_task(each.options(timeout=2)()) for each in (traced, program)]
    await clock.advance(1.9)
    assert not any(task.done() for task in tasks)
    await clock.advance(0.1)
    for task in tasks:
        with pytest.raises(TimeoutError):
            await task
        assert task.cancelling() == 0
    assert sorted(stage.cancelled) == ["a", "b"]


async def test_a_deadline_that_has_passed_starts_nothing(stage):
    with pytest.raises(TimeoutError):
        await loaded(lambda: wait()).options(timeout=0)()
    assert stage.ran == []


async def test_a_cancel_at_the_deadline_stays_a_cancel(clock):
    task = asyncio.create_task(loaded(lambda: wait()).options(timeout=1)())
    await turns()
    clock.call_later(1, task.cancel)
    clock.time += 1
    for *_, timer in sorted(clock._heap):
        timer.callback()
    await asyncio.wait([task])
    assert task.cancelled()


@both_modes
async def test_remaining_is_seen_in_every_kind_of_kernel(clock, mode):
    async def later(_):
        return remaining()

    kinds = [kernel(cost=cost)(lambda _: remaining()) for cost in (1, 5000, None)]
    for each in (*kinds, kernel(later)):
        call = in_mode(mode, each)
        assert [await call(0), await call.options(timeout=3)(0)] == [None, 3]
    assert remaining() is None


async def test_nested_calls_inherit_and_can_only_shorten_the_deadline(clock):
    inner = function(lambda: kernel(cost=1)(lambda: remaining())())

    async def body():
        variants = [inner, *(inner.options(timeout=t) for t in (1, 9)), inner.options(priority=1)]
        return [await each() for each in variants]

    assert await loaded(body).options(timeout=9).options(timeout=5).options(priority=2)() == [
        *(5, 1, 5, 5)
    ]
    assert await loaded(lambda: inner.options(timeout=2)())() == 2


async def test_a_batch_has_its_latest_callers_deadline(clock):
    call = in_mode("plain", batched(max_batch_size=2)(lambda items: [remaining()] * len(items)))
    assert await asyncio.gather(*(call.options(timeout=t)(0) for t in (2, 7))) == [7, 7]
    assert await asyncio.gather(call.options(timeout=2)(0), call(0)) == [None, None]


@pytest.mark.parametrize("options", [{"timeout": -1}, {"timeout": "1"}, {"priority": float("nan")}])
async def test_bad_options_are_refused(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        function(lambda: None).options(**options)


def bottleneck(kind):
    """Return a kernel of a tag, and the settings under which only one call of it runs at once."""

    async def one(tag):
        await wait(tag=tag)

    async def several(tags):
        return [await wait(tag=tag) for tag in tags]

    return {
        "admission": (kernel(one), {"max_in_flight": 1}),
        "slots": (kernel(max_concurrency=1)(one), {}),
        "batches": (batched(max_batch_size=1, max_concurrency=1)(several), {}),
        "compute": (kernel(cost=5000)(lambda tag: block(tag=tag)), {"threads": 1}),
        "blocking": (kernel(lambda tag: block(tag=tag)), {"max_threads": 1}),
    }[kind]


def depth(runtime):
    stats = runtime.stats()
    return sum(stats["queues"].values()) - stats["queues"]["inline"] + sum(stats["slots"].values())


@both_modes
@pytest.mark.parametrize("kind", ["admission", "slots", "batches", "compute", "blocking"])
async def test_priority_orders_every_queue(stage, kind, mode):
    each, settings = bottleneck(kind)
    async with asyncrt.Runtime(**settings) as runtime:
        if kind == "blocking":
            runtime._engine.pools.blocking._timers = None
        call = runtime.load(in_mode(mode, each))
        tasks = [asyncio.create_task(call("first"))]
        await stage.started("first")
        priorities = {"low": -1, "a": None, "b": 0, "gone": 5, "urgent": 2, "c": None, "high": 1}
        for tag, priority in priorities.items():
            chosen = call if priority is None else call.options(priority=priority)
            tasks.append(asyncio.create_task(chosen(tag)))
            await until(lambda: depth(runtime) == len(tasks) - 1)
        tasks[4].cancel()
        await asyncio.wait([tasks.pop(4)])
        assert depth(runtime) == 6
        for tag in ("first", *priorities):
            stage.release(tag)
        await asyncio.gather(*tasks)
    assert stage.ran == ["first", "urgent", "high", "a", "b", "c", "low"]
    queue = "threads" if kind in ("compute", "blocking") else kind
    assert runtime.stats()["waits"][queue]["count"] >= 6


@both_modes
async def test_a_full_queue_sheds_its_lowest_priority(stage, mode):
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=2)
    call = runtime.load(in_mode(mode, bottleneck("admission")[0]))
    tasks = {}
    for tag, priority in {"first": 0, "old": 0, "new": 0, "high": 1, "same": 0}.items():
        tasks[tag] = asyncio.create_task(call.options(priority=priority)(tag))
        await turns()
    assert {tag for tag, task in tasks.items() if task.done()} == {"new", "same"}
    assert all(isinstance(tasks[tag].exception(), Overloaded) for tag in ("new", "same"))
    for tag in tasks:
        stage.release(tag)
    await runtime.quiesce()
    assert stage.ran == ["first", "high", "old"] and counts(runtime) == {"completed": 3, "shed": 2}


def sleeper(clock):
    async def sleep(seconds):
        woken = asyncio.Event()
        clock.call_later(seconds, woken.set)
        await woken.wait()

    return sleep


def service(clock, kind, mode):
    """A function that can serve 20 calls a second, and takes 0.15 s more after its bottleneck."""
    sleep = sleeper(clock)

    async def serve(item):
        await sleep(0.1)
        return item

    limit = {
        "slots": kernel(max_concurrency=2),
        "batches": batched(max_batch_size=2, batch_timeout=0, max_concurrency=1),
    }
    first, second = limit[kind](serve), kernel(lambda _: sleep(0.15), cost=1)

    async def plain(item):
        return await second.submit(first.submit(item))

    return function(plain if mode == "plain" else lambda item: second(first(item)))


@both_modes
@pytest.mark.parametrize("kind", ["slots", "batches"])
async def test_under_overload_calls_succeed_at_capacity_and_the_rest_are_refused(clock, kind, mode):
    runtime = asyncrt.Runtime(max_in_flight=64, max_queued=128)
    call = runtime.load(service(clock, kind, mode)).options(timeout=0.6)
    tasks = []
    for _ in range(300):
        tasks.append(asyncio.create_task(call(0)))
        await clock.advance(0.01)
    await clock.advance(1)
    outcomes = [type(task.exception()) for task in tasks]
    assert outcomes.count(type(None)) >= 0.95 * 60
    assert outcomes.count(TimeoutError) <= 5
    assert counts(runtime)["shed"] == outcomes.count(Overloaded)


async def test_a_burst_is_served_as_far_as_its_deadline_allows_and_refused_at_once_beyond(clock):
    call = service(clock, "slots", "plain").options(timeout=0.7)
    tasks = [asyncio.create_task(call(0))]
    await clock.advance(0.3)
    tasks = [asyncio.create_task(call(0)) for _ in range(40)]
    await clock.advance(0.001)
    assert sum(task.done() for task in tasks) >= 28
    await clock.advance(1)
    assert [type(task.exception()) for task in tasks] == [type(None)] * 10 + [Overloaded] * 30


def shapes(clock):
    """Functions that can each serve 20 calls a second."""
    sleep = sleeper(clock)
    third = kernel(max_concurrency=2)(functools.partial(sleep, 0.1 / 3))
    whole = kernel(max_concurrency=2, retries=2)(functools.partial(sleep, 0.1))
    timed = kernel(max_concurrency=2, timeout=0.3)(functools.partial(sleep, 0.1))

    async def in_a_row():
        for _ in range(3):
            await third.submit()

    async def nested():
        await function(lambda: whole()).options(priority=0)()
        await sleep(0.6)

    return {
        "three turns in a row": in_a_row,
        "three turns at once": lambda: [third() for _ in range(3)],
        "a short timeout": lambda: timed(),
        "nested options": nested,
    }


@pytest.mark.parametrize("shape", shapes(None))
async def test_overload_is_survived_whatever_the_shape_of_a_call(clock, shape):
    call = loaded(shapes(clock)[shape], max_in_flight=64, max_queued=128).options(timeout=1)
    tasks = []
    for _ in range(350):
        tasks.append(asyncio.create_task(call()))
        await clock.advance(0.02)
    await clock.advance(2)
    outcomes = [task.exception() for task in tasks]
    assert outcomes.count(None) >= 0.95 * 7 * 20


async def test_batches_grow_while_the_compute_pool_is_busy(stage):
    sizes = []

    @batched(max_batch_size=8, batch_timeout=0, cost=5000)
    def model(items):
        sizes.append(len(items))
        block(tag="a")
        return items

    async with asyncrt.Runtime(threads=1) as runtime:
        call, tasks = runtime.load(in_mode("plain", model)), []
        for item in range(6):
            tasks.append(asyncio.create_task(call(item)))
            await turns()
        stage.release("a")
        await asyncio.gather(*tasks)
    assert sizes == [1, 5]


def seconds_left(_):
    return remaining()


async def test_remaining_is_seen_in_another_process():
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        runtime = asyncrt.Runtime(devices={"pool": pool})
        remote = kernel(device="pool")(seconds_left)
        call = runtime.load(in_mode("plain", remote))
        assert await call(0) is None and 0 < await call.options(timeout=600)(0) <= 600
        with asyncrt.override({remote: lambda _: "local"}):
            assert await call(0) == "local"


async def test_a_function_with_options_passes_for_a_coroutine_function():
    checker = inspect if sys.version_info >= (3, 12) else asyncio
    assert checker.iscoroutinefunction(
        function(lambda: None).options(timeout=1).options(priority=1)
    )
