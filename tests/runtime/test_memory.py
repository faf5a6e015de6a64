"""Values go at their last use, and an ended request leaves no cycle.

See "Memory" in docs/concepts.md.
"""

import asyncio
import contextlib
import weakref

import pytest

import asyncrt
from asyncrt.runtime.core import scheduler
from tests.runtime.support import Boom, func, inline, load, no_cyclic_garbage, op, turns

pytestmark = pytest.mark.usefixtures("tier")


class Big:
    pass


@pytest.mark.parametrize("cost", [1, 5000])
async def test_a_value_is_released_at_its_last_use(cost):
    alive = weakref.WeakSet()

    @asyncrt.kernel(cost=cost)
    def step(previous):
        counts.append(len(alive))
        alive.add(big := Big())
        return big

    @asyncrt.kernel
    async def pause(value):
        return value

    @asyncrt.function
    def chain(value):
        for index in range(150):
            value = pause(value) if index == 70 else step(value)
        return value

    counts = []
    await asyncrt.Runtime().load(chain)(None)
    await turns()
    assert max(counts) == 1


LOOP = (
    "%n = tfrt.constant.i32 3",
    "%r = tfrt.repeat.i32 %n, %x : i32 {",
    op("y", "KIND", "x", tag="TAG"),
    "tfrt.return %y : i32 }",
)


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("tag", ["good", "bad"])
@pytest.mark.parametrize("kind", ["inline", "later", "block"])
@pytest.mark.parametrize("shape", ["line", "loop"])
async def test_an_ended_request_leaves_no_cycle(stage, shape, kind, tag, explicit):
    line = op("a", "inline", "x"), op("b", "KIND", "a", tag="TAG"), op("r", "inline", "b", "a")
    text = func("x", "r", *(line if shape == "line" else LOOP))
    function = load(text.replace("KIND", kind).replace("TAG", tag))
    stage.release(tag)

    async def call():
        if explicit:
            execution = function.execute(1)
            while not execution[0].done():
                await turns(1)
        else:
            with contextlib.suppress(Boom):
                await function(1)

    await call()
    with no_cyclic_garbage():
        await call()
        await turns()


async def test_a_cancelled_request_leaves_no_cycle(stage):
    function = load(func("x", "r", *LOOP).replace("KIND", "wait"))
    with no_cyclic_garbage():
        task = asyncio.create_task(function(1))
        await stage.started("TAG")
        task.cancel()
        await asyncio.wait([task])
        del task
        await turns()


async def test_a_failure_that_is_cancelled_in_the_queue_leaves_no_cycle(stage, caplog):
    caplog.set_level("CRITICAL", "asyncrt")
    runtime = asyncrt.Runtime()
    function = runtime.load(asyncrt.parse(func("", "bad", op("bad", "wait"))))["main"]
    with no_cyclic_garbage():
        execution = function.execute()
        await stage.started("bad")
        stage.release("bad")
        asyncio.get_running_loop().call_soon(execution.cancel)
        # The failure waits, and the cancel gets in first.
        runtime._engine.state().scheduler.end_slice()
        await turns()
        assert stage.cancelled == [] and isinstance(execution[0].exception(), asyncrt.Cancelled)


async def test_a_handler_that_is_cancelled_at_any_step_leaves_no_cycle(stage, monkeypatch, caplog):
    caplog.set_level("CRITICAL", "asyncrt")
    monkeypatch.setattr(scheduler, "_SLICE", 0)  # One piece of work in each turn.
    monkeypatch.setattr(scheduler, "_UNWATCHED", 0)
    traced = asyncrt.function(lambda: asyncrt.recover(inline(tag="bad"), handler=inline))
    function = asyncrt.Runtime().load(traced)
    with no_cyclic_garbage():
        for patience in range(12):
            execution = function.execute()
            await turns(patience)
            execution.cancel()
            await turns()
