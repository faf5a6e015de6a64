"""A kernel's timeout, retries and concurrency limit, and a runtime's admission."""

import asyncio
import time
import weakref

import pytest

import asyncrt
from asyncrt import Overloaded, batched, function, kernel, recover
from tests.frontend.support import bound
from tests.runtime.support import (
    Boom,
    block,
    func,
    later,
    load,
    logged_errors,
    no_cyclic_garbage,
    op,
    turns,
    until,
    wait,
)

pytestmark = pytest.mark.usefixtures("tier")


async def test_a_timeout_cancels_the_attempt(stage, clock):
    task = asyncio.create_task(bound(lambda: kernel(timeout=0.5)(wait.__wrapped__)(tag="a"))())
    await clock.advance(0.5)
    with pytest.raises(TimeoutError, match=r"within 0\.5 s"):
        await task
    assert stage.cancelled == ["a"]


@pytest.mark.parametrize("cost", [1, None])
@pytest.mark.parametrize(("retries", "expected"), [(2, 3), (1, "gave up")])
async def test_retries_repeat_a_failed_kernel(caplog, cost, retries, expected):
    attempts = []

    @kernel(retries=retries, cost=cost)
    def flaky():
        attempts.append(1)
        if len(attempts) < 3:
            raise Boom
        return len(attempts)

    assert await bound(lambda: recover(flaky(), default="gave up"))() == expected
    assert len(attempts) == retries + 1 and logged_errors(caplog) == []


async def test_a_thread_that_timed_out_keeps_its_slot_and_is_not_retried(stage, caplog):
    stuck = kernel(timeout=0.02, retries=1, max_concurrency=1)(block.__wrapped__)
    runtime = asyncrt.Runtime()
    traced = runtime.load(function(lambda: stuck(tag="bad")))
    for _ in range(2):
        with pytest.raises(TimeoutError):
            await traced()
    await stage.started("bad")
    assert stage.ran == ["bad"]
    await runtime.aclose()
    stage.release("bad")
    await asyncio.to_thread(stage.threads["bad"].join)
    await turns()
    assert logged_errors(caplog) == ["bad"]


async def test_max_concurrency_holds_across_requests_and_functions(stage):
    limited = kernel(max_concurrency=2)(wait.__wrapped__)
    runtime = asyncrt.Runtime()
    functions = [runtime.load(function(lambda: limited(tag="a"))) for _ in range(2)]
    tasks = [asyncio.create_task(functions[i % 2]()) for i in range(6)]
    await turns(30)
    assert len(stage.ran) == 2
    tasks[0].cancel()
    await turns(30)
    assert len(stage.ran) == 3
    stage.release("a")
    assert await asyncio.gather(*tasks[1:]) == [1] * 5


async def test_admission_queues_in_order_and_then_sheds(stage):
    started = []
    note = kernel(cost=1)(started.append)
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=3)
    traced = runtime.load(function(lambda x: wait(note(x), tag="a")))
    tasks = [asyncio.create_task(traced(number)) for number in range(4)]
    await turns()
    with pytest.raises(Overloaded):
        await traced(4)
    tasks[2].cancel()
    await turns()
    assert runtime.stats()["queues"]["admission"] == 2
    stage.release("a")
    await asyncio.wait(tasks)
    assert started == [0, 1, 3]
    counts = {"completed": 3, "failed": 0, "cancelled": 1, "shed": 1, "in_flight": 0}
    assert runtime.stats()["requests"] == counts


async def test_a_kernel_may_call_a_function_of_a_full_runtime():
    runtime = asyncrt.Runtime(max_in_flight=1)
    inner = runtime.load(function(lambda x: [x]))

    @kernel
    async def nested(x):
        return await inner(x)

    assert await runtime.load(function(nested))(1) == [1]


@pytest.mark.parametrize("declare", [kernel, batched()])
async def test_a_kernel_may_call_a_full_runtime_from_tasks_of_its_own(declare):
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=0)
    inner = runtime.load(function(lambda x: x))

    @declare
    async def fan_out(items):
        return await asyncio.gather(*map(inner, items))

    assert await runtime.load(function(lambda x: fan_out(x)))([1, 2]) == [1, 2]


async def test_a_kernel_is_held_to_the_limits_of_another_runtime(stage):
    full = asyncrt.Runtime(max_in_flight=1, max_queued=0)
    held = full.load(function(lambda: wait(tag="held")))
    inner = full.load(function(lambda: 1))

    @kernel
    async def call_inner():
        return await inner()

    held.execute()
    with pytest.raises(Overloaded):
        await bound(lambda: call_inner())()
    await full.aclose(0)


async def test_a_task_that_outlives_its_request_needs_admission(stage):
    runtime = asyncrt.Runtime()

    async def call_later():
        await stage.gate("later")
        await spawning()

    spawn = kernel(cost=900)(lambda: asyncio.create_task(call_later()))
    spawning = runtime.load(function(lambda: spawn()))
    task = await spawning()
    await runtime.aclose()
    stage.release("later")
    with pytest.raises(RuntimeError, match="closed"):
        await task


async def test_aclose_drains_accepted_requests(stage):
    runtime = asyncrt.Runtime(max_in_flight=1)
    traced = runtime.load(function(lambda: wait(tag="a")))
    tasks = [asyncio.create_task(traced()) for _ in range(2)]
    await stage.started("a")
    closing = asyncio.create_task(runtime.aclose())
    await turns()
    with pytest.raises(RuntimeError, match="closed"):
        await traced()
    stage.release("a")
    await closing
    assert await asyncio.gather(*tasks) == [1, 1]


async def test_aclose_cancels_what_outlasts_its_timeout(stage):
    runtime = asyncrt.Runtime(max_in_flight=1)
    traced = runtime.load(function(lambda: wait(tag="a")))
    tasks = [asyncio.create_task(traced()) for _ in range(2)]
    await stage.started("a")
    await runtime.aclose(timeout=0)
    outcomes = await asyncio.gather(*tasks, return_exceptions=True)
    assert [type(each) for each in outcomes] == [asyncrt.Cancelled] * 2
    assert stage.ran == stage.cancelled == ["a"]


def fail(value):
    raise Boom


async def fail_later(value):
    raise Boom


async def hang(value):
    await asyncio.Event().wait()


@pytest.mark.parametrize(
    "failing",
    [
        kernel(cost=1)(fail),
        kernel(cost=5000)(fail),
        kernel(fail_later),
        kernel(timeout=10, max_concurrency=5)(fail),
        kernel(retries=1)(fail_later),
        kernel(timeout=0)(hang),
        batched(max_batch_size=4)(fail),
        batched(max_batch_size=4)(fail_later),
    ],
    ids=range(8),
)
@pytest.mark.parametrize(
    "wrap", [lambda f, x: f(x), lambda f, x: asyncrt.map(f, [x]), lambda f, x: recover(f(x))]
)
async def test_failed_requests_are_freed_without_the_collector(failing, wrap):
    class Big:
        pass

    alive = weakref.WeakSet()
    make = kernel(cost=1)(lambda: (big := Big(), alive.add(big))[0])
    traced = bound(lambda: (lambda big: [wrap(failing, big), big])(make()))

    async def call():
        try:
            await traced()
        except (Boom, TimeoutError):
            return

    await call()
    with no_cyclic_garbage():
        await asyncio.wait([asyncio.create_task(call()) for _ in range(6)])
        await until(lambda: not alive)  # A worker lets go just after it has reported.


async def test_a_kernel_that_makes_an_error_of_its_cancellation_is_not_retried(stage, caplog):
    @kernel(retries=3)
    async def fetch():
        stage.note("a")
        try:
            await stage.gate("a")
        except asyncio.CancelledError:
            stage.release("a")
            raise Boom("aborted") from None

    task = asyncio.create_task(bound(lambda: [fetch()])())
    await stage.started("a")
    task.cancel()
    await asyncio.wait([task])
    assert stage.ran == ["a"] and logged_errors(caplog) == ["aborted"]


async def test_a_failing_call_does_not_start_an_effect_that_waits_for_a_slot(stage):
    write = kernel(effect=True, max_concurrency=1)(wait.__wrapped__)
    runtime = asyncrt.Runtime()
    holder = asyncio.create_task(runtime.load(function(lambda: write(tag="first")))())
    failing = runtime.load(function(lambda: [write(tag="second"), wait(tag="bad")]))
    task = asyncio.create_task(failing())
    await stage.started("bad")
    stage.release("bad")
    await turns()
    stage.release("first")
    stage.release("second")
    await holder
    with pytest.raises(Boom):
        await task
    assert stage.ran == ["first", "bad"]


class Client:
    async def __call__(self, x):
        return x + 1


@pytest.mark.parametrize(
    "make",
    [
        Client,
        lambda: later,
        lambda: bound(lambda x: later(x)),
        lambda: load(func("x", "y", op("y", "later", "x"))),
    ],
    ids=["object", "kernel", "traced", "loaded"],
)
async def test_any_async_callable_can_be_given_options(stage, make):
    guarded = kernel(retries=1)(make())
    assert await bound(lambda x: guarded(x))(1) == 2


async def test_inline_kernels_with_options_share_the_slice():
    turn, ran_in = 0, []

    @kernel(cost=1000, retries=1)
    def work(x):
        ran_in.append(turn)
        time.sleep(0.001)

    task = asyncio.create_task(bound(lambda xs: asyncrt.map(work, xs))(range(20)))
    while not task.done():
        turn += 1
        await asyncio.sleep(0)
    assert len(ran_in) == 20 and max(map(ran_in.count, ran_in)) <= 2
