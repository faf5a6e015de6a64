"""Rules 1 and 2: a kernel waits for its inputs and nothing else, and chains order effects."""

import asyncio
import inspect

import pytest

from asyncrt import AsyncValue, Chain, ready_chain
from tests.runtime.support import func, load, op, outcomes, turns

pytestmark = pytest.mark.usefixtures("tier")


async def test_each_result_resolves_on_its_own(stage):
    lines = (
        op("a", "wait", "x"),
        op("b", "wait", "x"),
        op("c", "inline", "b"),
        op("d", "inline", "x"),
    )
    a, c, d = load(func("x", "a c d", *lines)).execute(1)
    assert await d == 2
    stage.release("b")
    assert await c == 3
    assert not a.done()
    stage.release("a")
    assert await a == 2


async def test_a_late_argument_holds_only_its_users(stage):
    lines = op("a", "inline", "x"), op("b", "inline", "y"), op("c", "inline", "a", "b")
    late = AsyncValue()
    b, c = load(func("x y", "b c", *lines)).execute(late, 10)
    assert await b == 11
    assert stage.ran == ["b"]
    late.set_result(1)
    assert await c == 14


async def test_a_call_is_strict_but_its_results_are_separate(stage):
    callee = func("p q", "s t", op("s", "inline", "p"), op("t", "wait", "q"), name="callee")
    call = "%s, %t = tfrt.call @callee(%x, %a) : (i32, i32) -> (i32, i32)"
    main = func("x", "u t", op("a", "wait", "x"), call, op("u", "inline", "s"))
    u, t = load(callee + main).execute(0)
    await turns()
    assert stage.ran == ["a"]
    stage.release("a")
    assert await u == 2
    assert not t.done()
    stage.release("t")
    assert await t == 2


def loop_of_a_slow_and_a_quick_value():
    body = (
        op("slow", "wait", "s"),
        op("quick", "inline", "q"),
        "tfrt.return %slow, %quick : i32, i32",
    )
    loop = "%a, %b = tfrt.repeat.i32 %n, %s, %q : i32, i32 {", *body, "}"
    return load(func("n s q", "a b", *loop))


async def test_a_loop_runs_ahead_of_a_late_value(stage):
    a, b = loop_of_a_slow_and_a_quick_value().execute(50, 0, 0)
    assert await b == 50
    assert not a.done()
    stage.release("slow")
    assert await a == 50


async def test_a_loop_does_not_run_ahead_without_bound(stage):
    execution = loop_of_a_slow_and_a_quick_value().execute(3000, 0, 0)
    while stage.ran.count("quick") < 1024:
        await turns()
    await turns()
    assert stage.ran.count("quick") == 1024
    stage.release("slow")
    assert await outcomes(execution) == [3000, 3000]


async def test_slow_work_starts_before_long_inline_work(stage):
    lines = [op(f"v{i + 1}", "inline", f"v{i}", cost=100) for i in range(20)]
    assert await load(func("v0", "v20 a", *lines, op("a", "later", "v0")))(0) == (20, 1)
    assert stage.ran.index("a") < 3


async def test_chains_order_effects_and_nothing_else_does(stage):
    lines = op("ch1", "wait", "ch0"), op("ch2 v", "inline", "ch1"), op("free", "inline")
    execution = load(func("ch0", "ch2 v", *lines)).execute(ready_chain())
    await stage.started("ch1")
    assert sorted(stage.ran) == ["ch1", "free"]
    stage.release("ch1")
    assert await outcomes(execution) == [Chain(), 1]


async def test_a_built_in_kernel_waits_for_an_extra_chain(stage):
    add = (
        '%sum, %ch2 = "tfrt.add.i32"(%x, %ch1, %x) : (i32, !tfrt.chain, i32) -> (i32, !tfrt.chain)'
    )
    total, chain = load(func("x", "sum ch2", op("ch1", "wait"), add)).execute(4)
    await turns()
    assert not total.done() and not chain.done()
    stage.release("ch1")
    assert (await total, await chain) == (8, Chain())


async def test_a_call_waits_for_kernels_whose_results_are_unused(stage):
    call = load(func("ch0 x", "ch0 x", op("unused", "wait")))(7)
    assert inspect.iscoroutine(call)
    task = asyncio.create_task(call)
    await stage.started("unused")
    await turns()
    assert not task.done()
    stage.release("unused")
    assert await task == 7
