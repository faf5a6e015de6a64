"""Errors are values.

See "Errors" in docs/concepts.md.
"""

import asyncio
import traceback

import pytest

import asyncrt
from asyncrt import AsyncValue, KernelError
from tests.runtime.support import Boom, func, load, logged_errors, op, outcomes, turns

pytestmark = pytest.mark.usefixtures("tier")


async def test_an_error_skips_its_dependants_and_no_others(stage):
    lines = (
        op("a", "inline", "x"),
        op("bad", "inline", "a"),
        op("b", "inline", "bad"),
        op("c", "inline", "a"),
    )
    b, c = await outcomes(load(func("x", "b c", *lines)).execute(0))
    assert isinstance(b, Boom) and c == 2
    assert stage.ran == ["a", "bad", "c"]


async def test_of_several_errors_the_last_operands_wins_and_the_other_is_logged(stage, caplog):
    lines = op("bad1", "later"), op("bad2", "inline"), op("r", "inline", "bad2", "bad1")
    (result,) = await outcomes(load(func("", "r", *lines)).execute())
    assert str(result) == "bad1"
    assert logged_errors(caplog) == ["bad2"]


@pytest.mark.parametrize("kind", ["inline", "later", "block"])
async def test_a_call_raises_the_kernels_own_exception_with_one_note(stage, caplog, kind):
    stage.release("bad")
    function = load(func("x", "r", op("bad", kind, "x"), op("r", "inline", "bad")))
    with pytest.raises(Boom) as raised:
        await function(1)
    (note,) = raised.value.__notes__
    assert f"'t.{kind}'" in note and "<string>:2:" in note
    assert traceback.extract_tb(raised.tb)[-1].name == "_outcome"
    assert logged_errors(caplog) == []


async def test_a_built_in_kernel_fails_with_a_kernel_error():
    with pytest.raises(KernelError, match="zero"):
        await load(func("x y", "q", "%q, %r = tfrt.div.i32 %x, %y"))(1, 0)


async def test_a_call_fails_at_once_and_leaves_no_task(stage):
    callee = func(
        "", "r", op("slow", "wait"), op("bad", "wait"), op("r", "inline", "slow", "bad"), name="f"
    )
    main = func("", "out", "%r = tfrt.call @f() : () -> i32", op("out", "inline", "r"))
    before = asyncio.all_tasks()
    task = asyncio.create_task(load(callee + main)())
    await stage.started("slow")
    stage.release("bad")
    with pytest.raises(Boom):
        await task
    assert stage.cancelled == ["slow"]
    assert asyncio.all_tasks() == before


@pytest.mark.parametrize("kind", ["wait", "block"])
async def test_a_failing_call_lets_a_started_effect_finish(stage, kind):
    lines = op("ch1", kind, "ch0"), op("ch2", "inline", "ch1"), op("bad", "wait")
    task = asyncio.create_task(load(func("ch0", "ch2 bad", *lines))())
    await stage.started("ch1")
    stage.release("bad")
    await turns()
    assert not task.done()
    stage.release("ch1")
    with pytest.raises(Boom):
        await task
    assert stage.cancelled == [] and "ch2" not in stage.ran


async def test_an_error_that_reaches_no_result_is_logged_once(stage, caplog):
    lines = (
        op("bad", "inline"),
        op("a", "inline", "bad"),
        op("b", "inline", "bad"),
        op("r", "later"),
    )
    assert await load(func("", "r", *lines))() == 1
    assert logged_errors(caplog) == ["bad"]


async def test_an_error_in_a_loop_value_that_is_overwritten_fails_nothing(stage, caplog):
    text = """
    func.func @main(%n: i32, %x: i32, %y: i32) -> i32 {
      %i, %last = tfrt.repeat.i32 %n, %x, %y : i32, i32 {
        %one = tfrt.constant.i32 1
        %next = tfrt.add.i32 %x, %one
        %q, %r = tfrt.div.i32 %next, %x
        tfrt.return %next, %q : i32, i32
      }
      tfrt.return %last : i32
    }"""
    function = load(text)
    assert await function(2, 0, 0) == 2
    assert len(logged_errors(caplog)) == 1
    with pytest.raises(KernelError):
        await function(1, 0, 0)


async def test_a_failed_argument_flows_like_any_error(stage, caplog):
    failed = AsyncValue()
    failed.set_exception(Boom("given"))
    lines = op("a", "inline", "x"), op("b", "inline", "y")
    a, b = await outcomes(load(func("x y", "a b", *lines)).execute(failed, 1))
    assert a is failed.exception() and b == 2


@pytest.mark.parametrize("cost", [1, None])
@pytest.mark.parametrize(
    ("raised", "seen"),
    [(StopIteration, StopIteration), (asyncio.CancelledError, asyncrt.Cancelled)],
)
async def test_exceptions_that_asyncio_treats_specially_are_values_too(cost, raised, seen):
    @asyncrt.kernel(name="t.special", cost=cost)
    def special(*, tag):
        raise raised

    (result,) = load(func("", "r", op("r", "special"))).execute()
    ended = AsyncValue()
    result.and_then(ended.set_result)
    await ended
    assert type(result.exception()) is seen


async def test_an_error_that_many_requests_share_does_not_gather_their_frames(stage):
    function = load(func("x", "a", op("a", "inline", "x")))
    failed = AsyncValue()
    failed.set_exception(Boom())
    lengths = set()
    for _ in range(3):
        with pytest.raises(Boom) as raised:
            await function.execute(failed)[0]
        lengths.add(len(traceback.extract_tb(raised.value.__traceback__)))
    assert len(lengths) == 1
