"""Kernels and functions that are async generators, as docs/plain-async.md describes them."""

import asyncio
import contextlib

import pytest

import asyncrt
from asyncrt import Cancelled, batched, function, kernel
from tests.runtime.eager.support import counts, loaded
from tests.runtime.support import Boom, Stage, later, turns, wait, who

pytestmark = pytest.mark.usefixtures("tier", "stage")


async def tokens(count, *, tag="", gated=False):
    stage = Stage.current
    try:
        for number in range(count):
            stage.note(f"{tag}{number}")
            if gated:
                await stage.gate(f"{tag}{number}")
            yield number
    finally:
        await asyncio.sleep(0)  # Cleaning up takes a turn.
        stage.cancelled.append(tag)


generate = kernel(tokens)


async def read(stream):
    return [item async for item in stream]


async def test_a_stream_waits_for_its_operands_and_never_runs_ahead_of_its_reader(stage):
    stream = generate.submit(later.submit(2, tag="operand"))
    assert await anext(stream) == 0
    await turns()
    assert stage.ran == ["operand", "0"]
    assert await read(stream) == [1, 2]
    assert await read(generate(2)) == [0, 1]


async def test_an_error_reaches_the_reader_with_the_kernels_name():
    @kernel
    async def broken():
        yield 1
        raise Boom

    with pytest.raises(Boom) as caught:
        await read(broken.submit())
    assert "in kernel 'broken'" in caught.value.__notes__[0]
    with pytest.raises(Boom):
        await read(generate.submit(later.submit(tag="bad")))


@pytest.mark.parametrize("ending", ["end", "close", "drop"])
async def test_it_holds_its_slot_until_it_ends_is_closed_or_is_dropped(stage, ending):
    limited = kernel(max_concurrency=1)(tokens)
    first = limited.submit(2, tag="a")
    await anext(first)
    second = asyncio.create_task(read(limited.submit(1, tag="b")))
    await turns(20)
    assert stage.ran == ["a0"]
    if ending != "drop":
        await (read(first) if ending == "end" else first.aclose())
        assert stage.cancelled[0] == "a"
    del first
    assert await second == [0] and stage.cancelled == ["a", "b"]


async def test_timeout_bounds_the_wait_for_each_item_and_not_the_readers_time(stage, clock):
    stream = kernel(timeout=1)(tokens).submit(3, gated=True)
    for number in range(2):
        item = asyncio.ensure_future(anext(stream))
        await clock.advance(0.9)
        stage.release(str(number))
        assert await item == number
        await clock.advance(5)
    item = asyncio.ensure_future(anext(stream))
    await clock.advance(1)
    with pytest.raises(TimeoutError, match="within 1 s"):
        await item
    assert stage.cancelled == [""]


async def test_retries_apply_only_before_the_first_item():
    attempts = []

    @kernel(retries=5, max_concurrency=1)
    async def flaky():
        attempts.append(1)
        if len(attempts) > 2:
            yield "item"
        raise Boom

    stream = flaky.submit()
    assert await anext(stream) == "item"
    with pytest.raises(Boom):
        await anext(stream)
    assert len(attempts) == 3


async def test_a_body_that_returns_closes_its_streams_once_no_kernel_reads_them(stage):
    kept = []

    async def body():
        kept.append(generate.submit(5, tag="left"))
        await anext(kept[0])
        return kernel(read).submit(generate.submit(3, tag="read"))

    assert await (await loaded(body)()) == [0, 1, 2]
    assert stage.cancelled == ["read", "left"]
    with pytest.raises(Cancelled, match="'body' that submitted the stream ended"):
        await anext(kept[0])


async def test_a_stream_that_is_first_read_after_its_request_is_a_request_of_its_own():
    async def body():
        return generate.submit(2)

    runtime = asyncrt.Runtime()
    assert await read(await runtime.load(function(body))()) == [0, 1]
    assert counts(runtime) == {"completed": 2}


async def answer(count, **attributes):
    who.set("stream")
    wait.submit(tag="side")
    async for token in generate.submit(count, **attributes):
        yield token, who.get()


@pytest.mark.parametrize("ending", ["end", "close", "drop"])
async def test_a_function_holds_its_admission_and_keeps_its_context_to_itself(stage, ending):
    runtime = asyncrt.Runtime(max_in_flight=1, max_queued=0)
    call = runtime.load(function(answer)).options(timeout=60)
    stream = call(2)
    assert await anext(stream) == (0, "stream")
    assert who.get() is None and asyncrt.remaining() is None
    with pytest.raises(asyncrt.Overloaded):
        await anext(call(1))
    if ending == "end":
        stage.release("side")
        assert await asyncio.create_task(read(stream)) == [(1, "stream")]
    elif ending == "close":
        await stream.aclose()
    del stream
    if ending == "drop":
        await runtime.quiesce()
    assert sorted(stage.cancelled) == ([""] if ending == "end" else ["", "side"])
    assert counts(runtime) == {"shed": 1, "completed" if ending == "end" else "cancelled": 1}


@pytest.mark.parametrize("reading", [True, False])
async def test_the_deadline_ends_a_stream_whether_or_not_it_is_being_read(stage, clock, reading):
    runtime = asyncrt.Runtime()
    stream = runtime.load(function(answer).options(timeout=1))(2, gated=True)
    stage.release("0")
    await anext(stream)
    item = asyncio.ensure_future(anext(stream)) if reading else None
    await clock.advance(1)
    await runtime.quiesce()
    assert sorted(stage.cancelled) == ["", "side"] and counts(runtime) == {"failed": 1}
    with pytest.raises(TimeoutError, match="deadline"):
        await (item or anext(stream))


async def test_cancelling_the_reader_ends_the_request(stage):
    runtime = asyncrt.Runtime()
    task = asyncio.create_task(read(runtime.load(function(answer))(2, gated=True)))
    await stage.started("0")
    task.cancel()
    await asyncio.wait([task])
    assert sorted(stage.cancelled) == ["", "side"] and counts(runtime) == {"cancelled": 1}


async def test_closing_the_runtime_ends_a_stream_that_nobody_is_reading(stage):
    runtime = asyncrt.Runtime()
    stream = runtime.load(function(answer))(2)
    await anext(stream)
    await runtime.aclose(0)
    with pytest.raises(Cancelled):
        await anext(stream)


async def test_an_error_that_nobody_awaited_ends_the_stream():
    async def body():
        later.submit(tag="bad")
        yield 1

    stream = loaded(body)()
    assert await anext(stream) == 1
    with pytest.raises(Boom):
        await anext(stream)


async def test_observers_see_a_stream_as_one_kernel():
    class Watcher(asyncrt.Observer):
        kernels = True

        def kernel_ended(self, request, kernel):
            seen.append((request.function, kernel.name, kernel.error))

    async def body():
        async with contextlib.aclosing(generate.submit(3)) as stream:
            yield await read(stream)

    seen = []
    await read(loaded(body, observers=[Watcher()])())
    assert seen == [("body", "tokens", None)]


async def test_a_loop_that_ends_closes_open_streams_quietly(stage):
    kept = []

    async def main():
        kept.append(loaded(answer)(3))
        await anext(kept[0])

    await asyncio.to_thread(asyncio.run, main())
    assert "" in stage.cancelled


async def test_what_a_stream_cannot_do_is_refused_with_a_remedy():
    for call in (lambda: generate(1), lambda: generate.submit(1), lambda: function(tokens)(1)):
        with pytest.raises(TypeError, match=r"test_streams\.py:\d+: tokens is a stream.*async def"):
            loaded(call)
    for declare in (kernel(hedge_after=1), kernel(device="pool"), kernel(effect=True), batched()):
        with pytest.raises(TypeError, match="is a stream"):
            declare(tokens)


async def test_clean_up_runs_when_a_stream_is_closed(stage):
    async def body():
        try:
            yield 1
        finally:
            later.submit(tag="clean-up")

    stream = loaded(body)()
    await anext(stream)
    await stream.aclose()
    assert stage.ran == ["clean-up"]


async def test_a_stream_needs_its_operands_before_it_is_read(stage):
    operand = wait.submit(tag="a")
    stream = generate.submit(operand)
    waiter = asyncio.ensure_future(operand)
    await turns()
    waiter.cancel()
    await turns()
    stage.release("a")
    assert await read(stream) == [0]


@pytest.mark.parametrize("fails", [True, False])
async def test_a_functions_stream_outlives_the_request_that_began_it_unless_that_fails(
    stage, fails
):
    kept = []

    async def body():
        kept.append(function(tokens)(2))
        await anext(kept[0])
        if fails:
            raise Boom

    await asyncio.gather(loaded(body)(), return_exceptions=True)
    assert stage.cancelled == ([""] if fails else [])
    assert fails or await read(kept[0]) == [1]


@pytest.mark.parametrize("dropped", [False, True])
async def test_a_stream_closes_although_shutdown_cancels_the_task_that_was_to_close_it(dropped):
    closed = []

    @kernel
    async def numbers():
        try:
            yield 1
        finally:
            await turns(2)
            closed.append(True)

    async def body():
        items = numbers.submit()
        await anext(items)
        if dropped:
            del items
            await turns(1)  # The loop makes a task to close it.
            cancel_the_others()
        else:  # The request makes that task when the body returns.
            asyncio.get_running_loop().call_soon(cancel_the_others)

    def cancel_the_others():
        for task in asyncio.all_tasks() - {test}:
            task.cancel()

    test = asyncio.current_task()
    with pytest.raises(Cancelled):
        await function(body)()
    assert closed == [True]
