"""`@function` on an `async def`, as docs/plain-async.md describes it."""

import asyncio
import gc

import pytest

import asyncrt
from asyncrt import Cancelled, Overloaded, function, kernel
from tests.runtime.eager.support import counts, loaded
from tests.runtime.support import (
    Boom,
    func,
    inline,
    later,
    load,
    logged_errors,
    op,
    turns,
    wait,
    who,
)

pytestmark = pytest.mark.usefixtures("tier", "stage")
write = kernel(effect=True)(wait.__wrapped__)
note = kernel(effect=True)(later.__wrapped__)


async def test_the_body_runs_in_its_callers_task():
    async def body(*args, **kwargs):
        return asyncio.current_task(), args, kwargs

    assert await loaded(body)(1, a=2) == (asyncio.current_task(), (1,), {"a": 2})


async def test_on_return_it_waits_for_what_it_submitted(stage):
    async def body():
        wait.submit(tag="a")
        return "done"

    task = asyncio.create_task(loaded(body)())
    await turns()
    assert not task.done()
    stage.release("a")
    assert await task == "done"


async def test_an_error_fails_the_call_only_if_nobody_awaited_it():
    async def body(handles):
        value = inline.submit(later.submit(tag="bad"))
        try:
            return handles and await value
        except Boom:
            return "handled"

    runtime = asyncrt.Runtime()
    call = runtime.load(function(body))
    assert await call(True) == "handled"
    with pytest.raises(Boom):
        await call(False)
    assert counts(runtime) == {"completed": 1, "failed": 1}


@pytest.mark.parametrize("raises", [True, False])
async def test_when_it_raises_or_is_cancelled_its_kernels_are_cancelled_and_awaited(stage, raises):
    async def body():
        later.submit(wait.submit(tag="a"), tag="never")
        await stage.gate("go")
        raise Boom

    task = asyncio.create_task(loaded(body)())
    await stage.started("a")
    stage.release("go") if raises else task.cancel()
    with pytest.raises(Boom if raises else asyncio.CancelledError):
        await task
    assert stage.ran == stage.cancelled == ["a"]


async def test_a_cancel_while_it_waits_on_return_cancels_the_kernels(stage):
    async def body():
        wait.submit(tag="a")

    task = asyncio.create_task(loaded(body)())
    await stage.started("a")
    task.cancel()
    await asyncio.wait([task])
    assert task.cancelled() and stage.cancelled == ["a"]


async def test_an_effect_that_has_started_finishes_although_the_body_raises(stage):
    async def body():
        write.submit(tag="a")
        write.submit(tag="never")
        await stage.started("a")
        raise Boom

    task = asyncio.create_task(loaded(body)())
    await turns(20)
    stage.release("a")
    with pytest.raises(Boom):
        await task
    assert (stage.ran, stage.cancelled) == (["a"], [])


@pytest.mark.parametrize("awaits", [True, False])
async def test_a_finally_may_submit_clean_up_past_the_deadline(stage, clock, awaits):
    async def body():
        try:
            write.submit(tag="stuck")
            await wait.submit(tag="slow")
        finally:
            cleaning = note.submit(later.submit(), tag=f"{asyncrt.remaining()} left")
            if awaits:
                await cleaning

    runtime = asyncrt.Runtime()
    task = asyncio.create_task(runtime.load(function(body)).options(timeout=1)())
    await clock.advance(1)
    with pytest.raises(TimeoutError, match="deadline of 1 s"):
        await task
    assert stage.ran[-1] == "0.0 left" and sorted(stage.cancelled) == ["slow", "stuck"]
    assert counts(runtime) == {"failed": 1}


async def test_effects_run_in_order_and_a_failed_one_skips_those_behind_it(stage):
    async def body():
        write.submit(wait.submit(tag="operand"), tag="first")
        failed = note.submit(tag="bad")
        note.submit(tag="skipped")
        with pytest.raises(Boom):
            await failed
        note.submit(tag="after")

    task = asyncio.create_task(loaded(body)())
    await turns()
    stage.release("operand")
    await turns()
    assert stage.ran == ["operand", "first"]
    stage.release("first")
    await task
    assert stage.ran == ["operand", "first", "bad", "after"]


async def test_a_withdrawn_effect_makes_way_for_the_next_once_it_has_ended(stage):
    @kernel(effect=True)
    async def look():
        return list(stage.cancelled)

    async def body():
        running, waiting, last = write.submit(tag="a"), write.submit(tag="b"), look.submit()
        await stage.started("a")
        waiting.cancel()
        running.cancel()
        return await last

    assert await loaded(body)() == stage.ran == ["a"]


async def test_each_kernel_and_nested_function_has_an_order_of_effects_of_its_own(stage):
    @kernel(effect=True)
    async def outer():
        await note.submit(tag="inner")
        await stage.gate("go")

    @function
    async def nested():
        note.submit(tag="nested")

    async def body():
        outer.submit()
        await stage.started("inner")
        await nested()
        note.submit(tag="last")
        await turns()
        stage.note("released")
        stage.release("go")

    await loaded(body)()
    assert stage.ran == ["inner", "nested", "released", "last"]


async def test_admission_holds_and_nested_calls_need_none(stage):
    @function
    async def nested(tag):
        return await wait.submit(tag=tag)

    async def body(tag):
        return await nested(tag)

    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=2)
    call = runtime.load(function(body))
    tasks = [asyncio.create_task(call(tag)) for tag in "abcd"]
    await turns()
    tasks[1].cancel()
    stage.release("a")
    stage.release("c")
    first, second, third, fourth = await asyncio.gather(*tasks, return_exceptions=True)
    assert (first, third, stage.ran) == (1, 1, ["a", "c"])
    assert isinstance(second, asyncio.CancelledError) and isinstance(fourth, Overloaded)
    assert counts(runtime) == {"completed": 4, "cancelled": 1, "shed": 1}


async def test_closing_the_runtime_ends_the_body_and_refuses_more(stage):
    async def body():
        wait.submit(tag="a")
        await stage.gate("never")

    runtime = asyncrt.Runtime()
    call = runtime.load(function(body))
    task = asyncio.create_task(call())
    await stage.started("a")
    await runtime.aclose(0)
    with pytest.raises(Cancelled):
        await task
    assert task.cancelling() == 0
    with pytest.raises(RuntimeError, match="closed") as caught:
        await call()
    assert isinstance(caught.value, Overloaded)


async def test_each_mode_calls_the_other_on_one_runtime():
    model = load(func("x", "y", op("y", "inline", "x")))
    inner = function(lambda x: later(x))

    @function
    async def plain(x, *, more):
        return await inner(x) + await model(x) + more

    runtime = asyncrt.Runtime(max_in_flight=1)
    outer = runtime.load(function(lambda x: inline(plain(inline(x), more=x))))
    assert await outer(1) == 8
    assert counts(runtime) == {"completed": 3}


async def test_observers_see_the_request_its_kernels_and_their_causes():
    class Watcher(asyncrt.Observer):
        kernels = True

        def request_started(self, request):
            who.set("observer")

        def request_ended(self, request):
            self.request = request

    async def body():
        value = await later.submit(inline.submit())
        await kernel(retries=1)(inline.__wrapped__).submit(value)
        return who.get()

    watcher = Watcher()
    assert await loaded(body, observers=[watcher])() == "observer"
    assert who.get() is None
    path = [(each.name, each.placement) for each in watcher.request.critical_path()]
    assert path == [("t.inline", "inline"), ("t.later", "task"), ("inline", "task")]
    assert watcher.request.function == "body"


async def test_a_method_is_bound():
    class Service:
        base = 10

        @function
        async def answer(self, x):
            return self.base + await later.submit(x)

    assert await asyncrt.Runtime().load(Service().answer).options(timeout=60)(1) == 12


async def test_it_has_no_graph_and_says_so(tmp_path):
    @function
    async def plain():
        pass

    for attempt in (
        lambda: asyncrt.save(plain, tmp_path / "plain.mlir"),
        lambda: asyncrt.to_mlir(plain),
        plain.execute,
    ):
        with pytest.raises(TypeError, match=r"`async def`.*plain `def`"):
            attempt()
    with pytest.raises(asyncrt.ProgramError, match="'plain', an `async def`"):
        asyncrt.to_mlir(function(lambda: plain()))
    assert list(tmp_path.iterdir()) == []


async def test_a_coroutine_that_is_closed_leaves_nothing_in_flight(stage):
    async def body():
        await wait.submit(tag="a")

    runtime = asyncrt.Runtime()
    call = runtime.load(function(body))()
    call.send(None)
    await stage.started("a")
    call.close()
    await runtime.quiesce()
    assert stage.cancelled == ["a"] and await later.submit() == 1


@pytest.mark.parametrize("awaits", [True, False])
async def test_clean_up_survives_a_caller_that_is_cancelled_at_every_turn(stage, awaits):
    """That is how anyio cancels, and so Starlette when a client leaves."""

    async def body():
        try:
            await wait.submit(tag="slow")
        finally:
            cleaning = write.submit(tag="clean-up")
            if awaits:
                await cleaning

    runtime = asyncrt.Runtime()
    task = asyncio.create_task(runtime.load(function(body))())
    await stage.started("slow")
    while task.cancel():
        await turns(1)
    stage.release("clean-up")
    await runtime.quiesce()
    assert (stage.ran, stage.cancelled) == (["slow", "clean-up"], ["slow"])


@pytest.mark.parametrize("delay", range(4))
async def test_an_error_whose_waiter_is_cancelled_is_not_logged(stage, delay):
    async def body():
        await wait.submit(tag="bad")

    task = asyncio.create_task(loaded(body)())
    await stage.started("bad")
    stage.release("bad")
    await turns(delay + 1)
    task.cancel()
    (error,) = await asyncio.gather(task, return_exceptions=True)
    assert isinstance(error, Boom | asyncio.CancelledError)
    del task, error
    gc.collect()


async def test_clean_up_in_a_child_task_runs_and_a_fallback_is_not_clean_up(stage):
    async def child(tag):
        try:
            await stage.gate("never")
        finally:
            later.submit(tag=tag)

    async def body():
        try:
            raise Boom
        except Boom:
            wait.submit(tag="fallback")
            await asyncio.gather(child("a"), child("b"))

    task = asyncio.create_task(loaded(body)())
    await turns()
    task.cancel()
    await asyncio.wait([task])
    assert (stage.ran, stage.cancelled) == (["fallback", "a", "b"], ["fallback"])


async def test_a_function_that_is_called_as_clean_up_can_still_be_cancelled(stage):
    async def inner():
        await wait.submit(tag="a")

    try:
        raise asyncio.CancelledError
    except asyncio.CancelledError:
        with pytest.raises(TimeoutError):
            await loaded(inner).options(timeout=0.01)()
    assert stage.cancelled == stage.ran


async def test_tasks_share_the_effects_of_their_request_and_outside_one_have_their_own(stage):
    async def submit(tag):
        return write.submit(tag=tag)

    async def body():
        await asyncio.create_task(submit("first"))
        note.submit(tag="second")

    held = write.submit(tag="outside")
    stranger = await asyncio.create_task(submit("stranger"))
    task = asyncio.create_task(loaded(body)())
    await turns()
    assert stage.ran == ["outside", "stranger", "first"]
    for tag in stage.ran.copy():
        stage.release(tag)
    await asyncio.gather(held, stranger, task)


async def test_what_a_failed_attempt_submitted_ends_with_it(stage, clock):
    @kernel(timeout=1, retries=1)
    async def flaky():
        if not stage.ran:
            wait.submit(tag="child")
            await stage.gate("never")
        return "second attempt"

    async def body():
        return await flaky.submit()

    task = asyncio.create_task(loaded(body)())
    await clock.advance(2)
    assert await task == "second attempt" and stage.cancelled == ["child"]


@pytest.mark.parametrize("uses_it", [True, False])
async def test_a_call_that_only_a_withdrawn_one_needed_does_not_hold_up_the_request(stage, uses_it):
    async def body():
        operand = later.submit(wait.submit(tag="a"))
        later.submit(operand).cancel()
        await turns()
        if uses_it:
            stage.release("a")
            return await operand

    assert await loaded(body)() == (2 if uses_it else None)
    assert stage.cancelled == ([] if uses_it else ["a"])


async def test_handling_a_kernels_error_handles_those_of_all_its_operands(caplog):
    async def body():
        with pytest.raises(Boom):
            await later.submit(later.submit(tag="bad 1"), later.submit(tag="bad 2"))

    await loaded(body)()
    gc.collect()
    assert logged_errors(caplog) == ["bad 2"]
    caplog.clear()


async def test_an_error_that_gather_is_waiting_for_does_not_fail_the_call(stage):
    async def body():
        with pytest.raises(Boom):
            await asyncio.gather(later.submit(tag="bad 1"), wait.submit(tag="bad 2"))

    task = asyncio.create_task(loaded(body)())
    await turns(20)
    stage.release("bad 2")
    await task
