"""Cancelling the caller cancels the request.

See "Cancellation" in docs/concepts.md.
"""

import asyncio
import subprocess
import sys
import threading

import pytest

import asyncrt
from asyncrt import AsyncValue, Cancelled
from tests.runtime.support import PATIENCE, func, load, logged_errors, op, outcomes, turns

pytestmark = pytest.mark.usefixtures("tier")


async def test_cancelling_the_caller_cancels_and_awaits_its_tasks(stage):
    task = asyncio.create_task(load(func("", "b", op("a", "wait"), op("b", "inline", "a")))())
    await stage.started("a")
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert (stage.ran, stage.cancelled) == (["a"], ["a"])


async def test_no_kernel_starts_after_a_cancel_in_the_same_turn(stage):
    task = asyncio.create_task(load(func("", "b", op("a", "wait"), op("b", "inline", "a")))())
    await stage.started("a")
    stage.release("a")
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and stage.ran == ["a"]


async def test_a_timeout_cancels(stage):
    with pytest.raises(TimeoutError):
        async with asyncio.timeout(None) as limit:
            stage.started("a").and_then(lambda _: limit.reschedule(0))
            await load(func("", "a", op("a", "wait")))()
    assert stage.cancelled == ["a"]


async def test_cancel_resolves_every_result_and_lets_go_of_late_arguments(stage):
    late = AsyncValue()
    lines = op("a", "inline", "x"), op("b", "wait"), op("c", "inline")
    execution = load(func("x", "a b c", *lines)).execute(late)
    await execution[2]
    execution.cancel()
    assert [type(each) for each in await outcomes(execution)] == [Cancelled, Cancelled, int]
    assert not late._waiters
    late.set_result(1)
    await turns()
    assert "a" not in stage.ran


async def test_a_task_that_never_started_does_not_hold_the_runtime(stage):
    async with asyncrt.Runtime() as runtime:
        execution = runtime.load(asyncrt.parse(func("", "a", op("a", "wait"))))["main"].execute()
        execution.cancel()
        await asyncio.wait_for(runtime.quiesce(), PATIENCE)
    assert stage.ran == []


async def test_another_thread_can_cancel(stage):
    execution = load(func("", "a", op("a", "wait"))).execute()
    threading.Thread(target=execution.cancel).start()
    assert isinstance((await outcomes(execution))[0], Cancelled)


async def test_a_running_thread_is_abandoned_and_its_failure_logged(stage, caplog):
    runtime = asyncrt.Runtime()
    function = runtime.load(asyncrt.parse(func("", "bad", op("bad", "block"))))["main"]
    task = asyncio.create_task(function())
    await stage.started("bad")
    task.cancel()
    await asyncio.wait([task])
    await runtime.aclose()
    assert stage.threads["bad"].is_alive()
    stage.release("bad")
    await asyncio.to_thread(stage.threads["bad"].join)
    await turns()
    assert logged_errors(caplog) == ["bad"]


async def test_a_run_on_a_thread_stops_between_kernels(stage):
    lines = op("a", "block", cost=5000), op("b", "inline", "a", cost=5000)
    runtime = asyncrt.Runtime()
    execution = runtime.load(asyncrt.parse(func("", "b", *lines)))["main"].execute()
    await stage.started("a")
    execution.cancel()
    await runtime.aclose()
    stage.release("a")
    await asyncio.to_thread(stage.threads["a"].join)
    assert stage.ran == ["a"]


def test_a_stuck_thread_does_not_hold_up_the_exit():
    script = """if True:
        import asyncio, threading, asyncrt
        started = asyncrt.AsyncValue()
        stuck = asyncrt.kernel(lambda: (started.set_result(0), threading.Event().wait()))
        async def main():
            asyncrt.function(stuck).execute()
            await started
        asyncio.run(main())
    """
    assert subprocess.run([sys.executable, "-c", script], timeout=PATIENCE).returncode == 0


async def test_a_task_that_was_made_before_the_cancel_does_not_start_its_kernel(stage):
    function = load(func("", "a", op("a", "later")))
    task = asyncio.create_task(function())
    while len(asyncio.all_tasks()) < 3:
        await asyncio.sleep(0)
    started = list(stage.ran)
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and stage.ran == started


async def test_a_caller_that_is_cancelled_again_still_waits_for_its_tasks(stage):
    @asyncrt.kernel
    async def slow_to_stop():
        stage.note("a")
        try:
            await stage.gate("never")
        finally:
            await stage.gate("clean")

    @asyncrt.function
    def traced():
        return slow_to_stop()

    task = asyncio.create_task(asyncrt.Runtime().load(traced)())
    await stage.started("a")
    for _ in range(3):
        task.cancel()
        await turns()
    assert not task.done()
    stage.release("clean")
    await asyncio.wait([task])
    assert task.cancelled() and len(asyncio.all_tasks()) == 1
