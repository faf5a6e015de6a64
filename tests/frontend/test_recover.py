"""`recover` among effects: it hides no failed effect, and later ones wait for its handler."""

import asyncio
import functools

import pytest

import asyncrt
from asyncrt import cond, kernel, recover, while_loop
from tests.frontend.support import add, bound
from tests.runtime.support import PATIENCE, Boom, inline, later, logged_errors, turns, wait

pytestmark = pytest.mark.usefixtures("tier")

less = kernel(cost=1)(lambda a, b: a < b)
write = kernel(effect=True)(later.__wrapped__)
held_write = kernel(effect=True)(wait.__wrapped__)


def writes_and_gives(value):
    write(tag="bad")
    return value


@asyncrt.function
def recursive(n):
    return cond(n, lambda: recursive(add(n, -1)), lambda: writes_and_gives("saved"))


@pytest.mark.parametrize(
    "attempt",
    [
        lambda x: cond(x, lambda: writes_and_gives("saved"), lambda: "skipped"),
        lambda x: while_loop(lambda i: less(i, 3), lambda i: writes_and_gives(add(i)), 0),
        lambda x: while_loop(lambda i: True, lambda i: writes_and_gives(add(i)), 0),
        lambda x: asyncrt.map(writes_and_gives, [x]),
        lambda x: recursive(x),
        lambda x: [cond(x, lambda: writes_and_gives("saved"), lambda: "skipped")],
        lambda x: recover(later(), default=write(tag="bad")),
        lambda x: recover(inline(tag="bad too"), handler=lambda error: (write(tag="bad"), 1)[1]),
    ],
    ids=["cond", "loop", "endless loop", "map", "call", "computed from", "default", "handler"],
)
async def test_it_never_gives_the_value_after_an_effect_has_failed(stage, caplog, attempt):
    traced = bound(lambda x: (recover(attempt(x), default="failed"), write(tag="after"))[0])
    async with asyncio.timeout(PATIENCE):
        assert await traced(1) == "failed"
    assert stage.ran[-1] == "after" and logged_errors(caplog) == []


async def test_each_of_two_recovers_hears_of_the_effect_but_an_outer_one_does_not(stage):
    def request(x):
        saved = cond(x, lambda: writes_and_gives("saved"), lambda: "skipped")
        first = recover(saved, default="first")
        return first, recover(saved, default="second"), recover(first, default="outer")

    assert await bound(request)(1) == ("first", "second", "first")


def raise_again(error):
    raise error


async def raise_later(error):
    await turns()
    raise error


def passed_through(function):
    return functools.wraps(function)(lambda *args: function(*args))


RAISING = {
    "plain": raise_again,
    "async": raise_later,
    "decorated": passed_through(raise_later),
    "traced": lambda error: later(tag="bad handler"),
    "with an effect": lambda error: (write(tag="undo"), later(tag="bad handler"))[1],
}


@pytest.mark.parametrize("handler", RAISING.values(), ids=RAISING)
async def test_a_handler_that_raises_skips_the_later_effects(stage, handler):
    def request():
        recover(write(tag="bad"), handler=handler)
        write(tag="ship")
        return "paid"

    with pytest.raises(Boom):
        await bound(request)()
    assert "ship" not in stage.ran


async def test_an_effect_written_before_the_recover_waits_for_the_handler_too(stage):
    def request():
        paid = write(tag="bad")
        write(tag="ship")
        return recover(paid, handler=lambda error: wait(tag="handler"))

    task = asyncio.create_task(bound(request)())
    await stage.started("handler")
    await turns()
    assert stage.ran == ["bad", "handler"]
    stage.release("handler")
    assert await task == 1 and stage.ran[-1] == "ship"


async def test_a_handler_may_use_the_result_of_a_later_effect(stage):
    def request():
        paid, receipt = write(tag="bad"), write(tag="receipt")
        result = recover(paid, handler=lambda error: later(receipt, tag="handler"))
        write(tag="ship")
        return result

    assert await bound(request)() == 2
    assert stage.ran == ["bad", "receipt", "handler", "ship"]


async def test_an_outer_recover_mends_what_an_inner_handler_has_broken(stage, caplog):
    def request():
        result = recover(recover(write(tag="bad"), handler=raise_again), default="outer")
        write(tag="ship")
        return result

    assert await bound(request)() == "outer"
    assert stage.ran == ["bad", "ship"] and logged_errors(caplog) == []


async def test_a_default_does_not_make_later_effects_wait_for_the_value(stage):
    traced = bound(lambda: [recover(wait(write(), tag="slow")), write(tag="next")])
    task = asyncio.create_task(traced())
    await stage.started("next")
    stage.release("slow")
    assert await task == [2, 1]


def rows():
    yield 0
    raise Boom


@pytest.mark.parametrize(
    "failing",
    [
        lambda: while_loop(lambda i: less(i, 3), lambda i: (held_write(), inline(tag="bad"))[1], 0),
        lambda: asyncrt.map(held_write, kernel(cost=1)(rows.__call__)()),
        lambda: asyncrt.map(lambda x: (held_write(), inline(tag="bad")), [0]),
    ],
    ids=["condition", "iterator", "item"],
)
async def test_effects_keep_their_order_around_a_failed_loop_or_map(stage, failing):
    task = asyncio.create_task(bound(lambda: [recover(failing()), write(tag="close")])())
    await stage.started("")
    await turns()
    assert "close" not in stage.ran
    stage.release("")
    assert await task == [None, 1]


@pytest.mark.parametrize(
    "body",
    [lambda i, x: (add(i), later(x, tag="bad")), lambda i, x: (add(i), later(i, tag="bad"))],
    ids=["lasting", "overwritten"],
)
async def test_a_loop_ends_when_any_of_its_state_fails(stage, caplog, body):
    traced = bound(lambda: recover(while_loop(lambda i, x: True, body, (0, 0))[0], default="eof"))
    async with asyncio.timeout(PATIENCE):
        assert await traced() == "eof"
    assert logged_errors(caplog) == []


async def test_a_recovered_map_logs_only_the_errors_of_other_kinds(caplog):
    @kernel
    async def fail(error):
        raise error

    traced = bound(lambda errors: recover(asyncrt.map(fail, errors), on=Boom))
    await traced([Boom("a"), Boom("b"), OSError("c"), Boom("d")])
    assert logged_errors(caplog) == ["c"]


async def test_the_new_ops_can_be_saved(stage, tmp_path):
    charge = kernel(name="t.charge", effect=True)(later.__wrapped__)

    @asyncrt.function
    def checkout(x):
        paid = cond(x, lambda: (charge(tag="bad"), "paid")[1], lambda: "free")
        result = recover(paid, handler=lambda error: later(tag="handler"))
        charge(tag="ship")
        return result

    for name in ("f.mlir", "f.bef"):
        stage.ran.clear()
        asyncrt.save(checkout, tmp_path / name)
        assert await asyncrt.Runtime().load(tmp_path / name)["checkout"](1) == 1
        assert stage.ran == ["bad", "handler", "ship"]


async def test_an_async_value_that_is_data_stays_data():
    def request(x):
        looped = while_loop(lambda i, v: less(i, 2), lambda i, v: (add(i), v), (0, x))[1]
        mapped = asyncrt.map(lambda item: (item, x), [x])[0]
        handled = recover(kernel(cost=1)(lambda: 1 // 0)(), handler=lambda error: x)
        return [recover(x), cond(True, lambda: x, lambda: x), looped, mapped[0], mapped[1], handled]

    failed = asyncrt.AsyncValue()
    failed.set_exception(Boom())
    for value in (asyncrt.AsyncValue(), asyncrt.ready_chain(), failed):
        async with asyncio.timeout(PATIENCE):
            assert all(each is value for each in await bound(request)(value))


def undo():
    return held_write(tag="undo")


def undo_and_go_on():
    undo()
    return 1


async def undo_later(error):
    return await undo()


class Orders:
    def cancel(self, error):
        return self.refund()

    def refund(self):
        return undo()


THROUGH_HELPERS = {
    "helper": lambda error: undo(),
    "dropped result": lambda error: undo_and_go_on(),
    "reads the error": lambda error: (str(error), undo())[1],
    "tests the error": lambda error: undo() if isinstance(error, Boom) else None,
    "async": undo_later,
    "method": Orders().cancel,
    "partial": functools.partial(lambda helpers, error: helpers["undo"](), {"undo": undo}),
}


@pytest.mark.parametrize("handler", THROUGH_HELPERS.values(), ids=THROUGH_HELPERS)
async def test_a_handler_that_reaches_an_effect_through_helpers_is_in_their_order(stage, handler):
    def request():
        held_write(tag="before")
        result = recover(inline(tag="bad"), handler=handler)
        write(tag="after")
        return result

    task = asyncio.create_task(bound(request)())
    for tag in ("before", "undo"):
        await stage.started(tag)
        await turns()
        assert [each for each in stage.ran if each != "bad"][-1] == tag
        stage.release(tag)
    assert await task == 1 and stage.ran[-1] == "after"


async def test_a_plain_handler_with_an_effect_in_a_helper_runs_for_each_failure(stage):
    seen = []
    audit = kernel(effect=True)(lambda: stage.note("audit"))

    def report(error):
        seen.append(type(error))
        audit()

    traced = bound(
        lambda: (held_write(tag="first"), recover(inline(tag="bad"), handler=lambda e: report(e)))
    )
    task = asyncio.create_task(traced())
    await stage.started("first")
    await turns()
    assert seen == []
    stage.release("first")
    await task
    assert seen == [Boom] and stage.ran[-1] == "audit"


async def test_a_helper_of_a_handler_may_hold_a_traced_value(stage):
    def request(x):
        def fall_back():
            return add(x)

        return recover(inline(tag="bad"), handler=lambda error: fall_back())

    assert await bound(request)(1) == 11
