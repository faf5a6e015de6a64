"""`kernel.submit`, as docs/plain-async.md describes it."""

import asyncio
import contextvars
import copy
import functools
import inspect
import pickle
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import create_autospec

import pytest

import asyncrt
from asyncrt import AsyncValue, Cancelled, batched, function, kernel
from tests.runtime.eager.support import counts, loaded
from tests.runtime.support import (
    Boom,
    block,
    inline,
    later,
    logged_errors,
    no_cyclic_garbage,
    turns,
    wait,
    who,
)

pytestmark = pytest.mark.usefixtures("tier", "stage")


async def test_a_call_starts_at_once_and_waits_for_its_operands(stage):
    first = wait.submit(1, tag="first")
    second = inline.submit(first, 10, tag="second")
    assert isinstance(first, AsyncValue)
    await stage.started("first")
    assert stage.ran == ["first"]
    stage.release("first")
    assert (await second, await first) == (13, 2)


@pytest.mark.parametrize("threads", [0, 2])
async def test_every_placement_runs(stage, threads):
    stage.release("open")

    async def body():
        costly = kernel(cost=5000)(inline.__wrapped__)
        return await later.submit(costly.submit(block.submit(inline.submit(), tag="open")))

    assert await loaded(body, threads=threads)() == 4
    assert (stage.threads["open"] is threading.current_thread()) == (threads == 0)


async def test_an_error_in_an_operand_skips_the_kernel_and_names_its_origin(stage):
    failed = AsyncValue()
    skipped = [later.submit(later.submit(tag="bad"), tag="no"), later.submit(1, failed, tag="no")]
    failed.set_exception(Boom("given"))
    with pytest.raises(Boom, match="bad") as caught:
        await skipped[0]
    assert "in kernel 't.later' at" in caught.value.__notes__[0]
    with pytest.raises(Boom, match="given"):
        await skipped[1]
    assert stage.ran == ["bad"]


async def test_a_long_line_of_calls_needs_no_deep_stack():
    value = source = AsyncValue()
    for _ in range(3000):
        value = inline.submit(value)
    source.set_exception(Boom())
    with pytest.raises(Boom):
        await value


async def test_arguments_bind_as_in_python():
    @kernel(cost=1)
    def scale(value, factor=2, *, offset=0):
        return value * factor + offset

    assert await scale.submit(3) == await scale.submit(3) == 6
    assert await scale.submit(factor=inline.submit(2), value=5) == 15
    assert [await scale.submit(1, offset=o) for o in (1, 1.0, True, 2)] == [3, 3, 3, 4]
    assert type(await scale.submit(1, offset=1.0)) is float
    assert await scale.submit([0], offset=[1]) == [0, 0, 1]
    with pytest.raises(TypeError, match=r"scale\(\): missing"):
        scale.submit()
    with pytest.raises(TypeError, match="await the value first"):
        scale.submit(1, offset=AsyncValue())


async def test_several_results_come_as_a_tuple_and_none_as_none():
    assert await kernel(cost=1, results=2)(divmod_).submit(7, 2) == (3, 1)
    assert await kernel(cost=1, results=0)(divmod_).submit(7, 2) is None


def divmod_(a, b):
    return list(divmod(a, b))


async def test_a_kernel_sees_the_context_of_the_moment_it_was_submitted():
    async def body():
        values = []
        for name in "ab":
            who.set(name)
            values += [
                kernel(cost=cost, retries=1)(lambda: who.get()).submit() for cost in (1, None)
            ]
        return [await value for value in values]

    assert await loaded(body)() == ["a", "a", "b", "b"]


async def test_options_hold(stage, clock):
    limited = kernel(max_concurrency=1, timeout=1)(wait.__wrapped__)
    values = [limited.submit(tag=tag) for tag in "ab"]
    await clock.advance(0.5)
    assert stage.ran == ["a"]
    stage.release("a")
    await clock.advance(0.5)
    assert await values[0] == 1
    with pytest.raises(TimeoutError):
        await values[1]


async def test_submitted_and_traced_calls_share_batches():
    sizes = []

    @batched(max_batch_size=3, batch_timeout=60)
    async def double(items):
        sizes.append(len(items))
        return [2 * item for item in items]

    traced = function(lambda x: double.submit(x))
    assert await asyncio.gather(double.submit(1), traced(2), double.submit(3)) == [2, 4, 6]
    assert sizes == [3]


async def test_a_method_submits_with_its_instance():
    class Store:
        def __init__(self, base):
            self.base = base

        @kernel
        async def get(self, key):
            return self.base + key

        @batched(max_batch_size=2, batch_timeout=60)
        def many(self, keys):
            return [(self.base + key, len(keys)) for key in keys]

    one, other = Store(10), Store(20)
    assert await one.get.submit(1) == await Store.get.submit(one, 1) == await one.get(1) == 11
    values = [store.many.submit(key) for key in (1, 2) for store in (one, other)]
    assert await asyncio.gather(*values) == [(11, 2), (21, 2), (12, 2), (22, 2)]
    twin = copy.copy(one)
    twin.base = 30
    assert (await asyncio.gather(twin.many.submit(1), twin.many.submit(2)))[0] == (31, 2)
    assert one.get == one.get != other.get and one.get.__self__ is one
    assert list(inspect.signature(one.get).parameters) == ["key"]
    assert await kernel(one.get).submit(2) == 12


async def test_a_device_runs_it():
    async def body():
        return await kernel(device="pool")(lambda: threading.current_thread().name).submit()

    with ThreadPoolExecutor(1, "remote") as pool:
        assert (await loaded(body, devices={"pool": pool})()).startswith("remote")


async def test_cancel_withdraws_the_call(stage):
    running = wait.submit(tag="a")
    behind = later.submit(running, tag="b")
    await stage.started("a")
    assert running.cancel() and not running.cancel()
    for value in (running, behind):
        with pytest.raises(Cancelled):
            await value
    await turns()
    assert stage.ran == stage.cancelled == ["a"]


async def test_cancelling_the_last_waiter_withdraws_it_unless_a_kernel_needs_it(stage):
    alone, needed = wait.submit(tag="alone"), wait.submit(tag="needed")
    reader = later.submit(needed)
    first, second, third = map(asyncio.ensure_future, (alone, alone, needed))
    await turns()
    first.cancel()
    third.cancel()
    await turns()
    assert stage.cancelled == []
    second.cancel()
    await turns()
    assert stage.cancelled == ["alone"]
    stage.release("needed")
    assert await reader == 2


async def test_a_kernel_submits_to_the_request_that_it_runs_in(stage):
    @kernel
    async def outer(tag):
        wait.submit(tag=tag)

    @kernel(cost=1)
    def quick(tag):
        wait.submit(tag=tag)

    for tag, each in (("a", outer), ("b", quick), ("bad", quick)):
        runtime = asyncrt.Runtime(max_in_flight=1)
        task = asyncio.create_task(runtime.load(function(each))(tag))
        await stage.started(tag)
        await turns()
        assert not task.done()
        stage.release(tag)
        await asyncio.wait([task])
        assert counts(runtime) == {"failed" if tag == "bad" else "completed": 1}
    assert isinstance(task.exception(), Boom)


async def test_a_cancelled_graphs_kernel_may_still_submit_clean_up(stage):
    @kernel
    async def careful():
        try:
            await stage.gate("never")
        finally:
            await later.submit(tag="clean-up")

    task = asyncio.create_task(loaded(careful)())
    await turns()
    task.cancel()
    await asyncio.wait([task])
    assert stage.ran == ["clean-up"]


async def test_submit_says_what_to_do_where_it_cannot_work(stage):
    with pytest.raises(RuntimeError, match="needs a running event loop"):
        await loaded(kernel(lambda: later.submit()))()

    async def late():
        await stage.gate("go")
        return await later.submit()

    async def body():
        return asyncio.create_task(late()), asyncio.create_task(
            late(), context=contextvars.Context()
        )

    inside, independent = await loaded(body)()
    stage.release("go")
    with pytest.raises(RuntimeError, match=r"outlived the call of 'body'.*Context\(\)"):
        await inside
    assert await independent == 1


async def test_an_error_outside_any_request_that_nobody_awaits_is_logged(caplog):
    later.submit(tag="bad")
    await turns()
    assert logged_errors(caplog) == ["bad"]
    caplog.clear()


async def test_calls_leave_no_cyclic_garbage():
    write = kernel(effect=True, timeout=60)(later.__wrapped__)

    @function
    async def body():
        write.submit(later.submit())
        wait.submit().cancel()
        return await inline.submit(write.submit())

    await body.options(timeout=60)()
    with no_cyclic_garbage():
        await body.options(timeout=60)()
        await later.submit()
        await turns()


async def test_a_decorator_runs_under_a_kernel_and_is_never_skipped_above_one():
    class Cached:
        def __init__(self, function):
            functools.update_wrapper(self, function)

        def __call__(self, *args):
            return "cached", self.__wrapped__(*args)

    class Store:
        @kernel
        @Cached
        def get(self, key):
            return key

    assert await Store().get.submit(1) == ("cached", 1)
    with pytest.raises(TypeError, match="put @kernel on top"):
        Cached(inline).submit()
    assert await kernel(Cached(inline)).submit() == ("cached", 1)


class Pickled:
    @kernel
    def method(self, x):
        """Its docstring."""
        return x

    @staticmethod
    @kernel
    def static(x):
        return x


async def test_a_kernel_in_a_class_passes_for_a_function_and_a_method():
    instance = Pickled()
    assert inspect.isfunction(vars(Pickled)["method"]) and inspect.ismethod(instance.method)
    assert (
        instance.method.__doc__ == "Its docstring." and instance.method.__func__ is Pickled.method
    )
    assert weakref.WeakMethod(instance.method)()(1) == 1
    assert pickle.loads(pickle.dumps(instance.method))(2) == 2
    assert await pickle.loads(pickle.dumps(Pickled.static)).submit(3) == 3
    with pytest.raises(TypeError, match="missing"):
        create_autospec(Pickled)().method()
