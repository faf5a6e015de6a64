"""`recover`, `cond`, `while_loop` and `map`, and effects among them."""

import asyncio

import pytest

import asyncrt
from asyncrt import cond, kernel, recover, while_loop
from tests.frontend.support import add, bound, echo
from tests.runtime.support import PATIENCE, Boom, inline, later, logged_errors, turns, wait

pytestmark = pytest.mark.usefixtures("tier")

less = kernel(cost=1)(lambda a, b: a < b)
write = kernel(effect=True)(later.__wrapped__)
held_write = kernel(effect=True)(wait.__wrapped__)


async def test_a_failed_branch_ends_the_call_while_its_sibling_sleeps(stage):
    before = asyncio.all_tasks()
    with pytest.raises(Boom):
        await bound(lambda: add(wait(tag="slow"), later(tag="bad")))()
    assert stage.cancelled == ["slow"] and asyncio.all_tasks() == before


async def test_effects_run_in_the_order_written(stage):
    task = asyncio.create_task(
        bound(lambda: [held_write(tag="a"), write(tag="b"), later(tag="c")])()
    )
    await turns()
    assert stage.ran == ["a", "c"]
    stage.release("a")
    assert await task == [1, 1, 1]


async def test_a_failed_effect_skips_the_later_ones_and_fails_the_call(stage):
    def request():
        write(tag="bad")
        return recover(write(tag="second"), default=0)

    with pytest.raises(Boom, match="bad"):
        await bound(request)()
    assert stage.ran == ["bad"]


@pytest.mark.parametrize("through", [lambda value: value, add])
async def test_recover_on_an_effect_repairs_the_chain(stage, caplog, through):
    def request():
        first = write(tag="bad")
        write(tag="second")
        return recover(through(first), default="saved")

    assert await bound(request)() == "saved"
    assert stage.ran == ["bad", "second"] and logged_errors(caplog) == []


async def test_recover_takes_only_the_errors_that_it_names(stage, caplog):
    assert await bound(lambda: recover(inline(tag="good"), default=5))() == 1
    assert await bound(lambda: recover(later(tag="bad"), on=(KeyError, Boom)))() is None
    with pytest.raises(Boom):
        await bound(lambda: recover(later(tag="bad"), default=5, on=KeyError))()
    assert logged_errors(caplog) == []


async def test_a_default_is_new_for_each_call(stage):
    traced = bound(lambda: recover(inline(tag="bad"), default={}))
    (await traced())["spoiled"] = True
    assert await traced() == {}


async def test_a_handler_gets_the_real_error_or_is_traced(stage):
    plain = bound(lambda: recover(inline(tag="bad"), handler=lambda e: f"{type(e).__name__}!"))
    assert await plain() == "Boom!"
    traced = bound(lambda x, t: recover(add(t), handler=lambda e: [echo(x), write(tag="w")]))
    assert await traced(7, 1) == 11
    assert await traced(7, "text") == [7, 1]
    assert stage.ran == ["bad", "w"]


async def test_only_the_taken_branch_runs(stage):
    def choose(flag, x):
        first, second = cond(flag, lambda y: (write(y, tag="yes"), x), lambda y: (0, y), add(x))
        return [first, second, write(tag="after")]

    traced = bound(choose)
    assert await traced([], 1) == [0, 11, 1]
    assert await traced("true", 1) == [12, 1, 1]
    assert stage.ran == ["after", "yes", "after"]


def test_a_value_cannot_escape_its_branch():
    def leaky(x):
        inner = []
        cond(x, lambda: inner.append(add(x)), lambda: None)
        return inner[0]

    with pytest.raises(TypeError, match="escaped from the branch"):
        bound(leaky)


async def test_while_loop_carries_its_state(stage):
    grow = kernel(cost=1)(lambda items, item: [*items, item])
    both = kernel(cost=1)(lambda state: (state[0] + 1, state[1] * 2))

    def loops(n):
        count = while_loop(lambda i: less(i, n), lambda i: write(i, tag="tick"), 0)
        _, items = while_loop(
            lambda i, _: less(i, n), lambda i, xs: (add(i, 1), grow(xs, i)), (0, [])
        )
        return count, items, while_loop(lambda s: less(s[0], n), both, (0, 1))

    traced = bound(loops)
    assert await traced(3) == (3, [0, 1, 2], (3, 8))
    assert await traced(0) == (0, [], (0, 1))
    assert stage.ran == ["tick"] * 3


async def test_a_function_may_call_itself(stage):
    @asyncrt.function
    def fib(n):
        return cond(less(n, 2), lambda: n, lambda: add(fib(add(n, -1)), fib(add(n, -2))))

    @asyncrt.function
    def count_down(n):
        write(tag="step")
        return cond(n, lambda: count_down(add(n, -1)), lambda: "end")

    runtime = asyncrt.Runtime()
    assert await runtime.load(fib)(12) == 144
    assert await runtime.load(count_down)(3) == "end"
    assert stage.ran == ["step"] * 4


async def test_map_keeps_order_and_its_limit():
    running, peaks = set(), []

    @kernel
    async def visit(item, offset):
        running.add(item)
        peaks.append(len(running))
        await turns(item % 4)
        running.remove(item)
        return item + offset

    traced = bound(lambda xs, k: asyncrt.map(lambda x: visit(x, k), xs, limit=3))
    assert await traced(range(50), 100) == list(range(100, 150))
    assert max(peaks) == 3
    assert await traced([], 0) == []


async def test_a_failed_item_fails_the_map_at_once(stage, caplog):
    def each(failing):
        return cond(failing, lambda: later(tag="bad"), lambda: wait(tag="slow"))

    with pytest.raises(Boom):
        await bound(lambda xs: asyncrt.map(each, xs))([False, True])
    assert stage.cancelled == ["slow"] and logged_errors(caplog) == []
    with pytest.raises(TypeError, match="not iterable"):
        await bound(lambda xs: asyncrt.map(add, xs))(3)


async def test_effects_in_a_map_keep_the_order_of_the_items(stage, caplog):
    written = []

    @kernel(effect=True)
    async def record(item):
        await turns(5 - item)
        written.append(10 // item)

    traced = bound(lambda xs: (recover(asyncrt.map(record, xs), default="failed"), record(5))[0])
    assert await traced([1, 2]) == [None, None]
    assert await traced([1, 0, 2]) == "failed"
    assert written == [10, 5, 2, 10, 2] and logged_errors(caplog) == []


async def test_a_map_starts_its_first_items_before_it_has_read_them_all(stage):
    items = iter(range(10_000))
    with pytest.raises(Boom):
        await bound(lambda xs: asyncrt.map(lambda x: inline(x, tag="bad"), xs))(items)
    assert next(items) < 100


async def test_a_handler_never_gives_a_coroutine_as_its_value(stage):
    def recovered(handler):
        return bound(lambda: recover(inline(tag="bad"), handler=handler))()

    def helper():
        return later()

    async def plain(error):
        return str(error)

    assert await recovered(lambda error: [later(n) for n in (1, 2)]) == [2, 3]
    assert await recovered(plain) == "bad"
    assert await recovered(lambda error: helper()) == 1


@pytest.mark.parametrize(
    "python",
    [
        lambda: recover(inline(tag="bad"), handler=lambda error: [inline(tag="bad"), wait()]),
        lambda: [write(tag="bad"), recover(write(wait()))][1],
        lambda: [write(tag="bad"), recover(wait(), handler=lambda error: write())][1],
    ],
    ids=["in a handler", "before a recovered effect", "before a handler's effect"],
)
async def test_an_error_that_recover_cannot_stop_fails_the_call_at_once(stage, python):
    with pytest.raises(Boom):
        async with asyncio.timeout(PATIENCE):
            await bound(python)()
