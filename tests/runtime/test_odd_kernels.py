"""Whatever a kernel returns or raises, and whatever interrupts it, its request ends rightly."""

import asyncio
import dataclasses
import functools
import gc
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncrt
from asyncrt import AsyncValue, Cancelled, batched, function, kernel, recover
from asyncrt.runtime.core.scheduler import scheduler_of
from tests.frontend.support import bound
from tests.runtime.support import PATIENCE, Boom, inline, outcomes, turns, wait

pytestmark = pytest.mark.usefixtures("tier")

OPTIONS = {
    "inline": {"cost": 1},
    "thread": {"cost": 5000},
    "blocking": {},
    "retried": {"cost": 1, "retries": 1},
    "timed": {"timeout": 60},
    "limited": {"max_concurrency": 1},
    "device": {"device": "pool"},
}


@pytest.fixture(scope="module", autouse=True)
def collect_interrupted_tasks():
    """asyncio logs such a task when it is collected, which must not be during a later test."""
    yield
    gc.collect()


@pytest.fixture
def runtime():
    with ThreadPoolExecutor(1) as pool:
        yield asyncrt.Runtime(devices={"pool": pool})


def logged(body):
    return functools.wraps(body)(lambda *args, **kwargs: body(*args, **kwargs))


async def pair(x):
    await asyncio.sleep(0)
    return x, x + 1


async def forgets_to_await(x):
    return pair(x)


@pytest.mark.parametrize("options", OPTIONS.values(), ids=OPTIONS)
@pytest.mark.parametrize("body", [logged(pair), lambda x: pair(x), forgets_to_await])
async def test_a_returned_coroutine_is_awaited(runtime, body, options):
    one, two = kernel(**options)(body), kernel(results=2, **options)(body)
    first = kernel(cost=5000)(lambda both: both[0])
    assert await runtime.load(function(lambda x: [first(one(x)), *two(x)]))(1) == [1, 1, 2]


async def test_so_is_a_batchs_and_an_effects(stage):
    save = kernel(cost=1, effect=True, results=0)(logged(wait.__wrapped__))
    after = kernel(cost=1, effect=True)(inline.__wrapped__)
    model = batched()(lambda xs: asyncio.sleep(0, xs))
    task = asyncio.create_task(bound(lambda x: [save(tag="a"), after(tag="b"), model(x)])(5))
    await stage.started("a")
    assert stage.ran == ["a"]
    stage.release("a")
    assert await task == [None, 1, 5]


async def test_a_timeout_covers_the_returned_coroutine(stage, clock):
    slow = kernel(timeout=1)(logged(wait.__wrapped__))
    task = asyncio.create_task(bound(lambda: recover(slow(tag="a"), default="late"))())
    await stage.started("a")
    await clock.advance(1)
    assert await task == "late" and stage.cancelled == ["a"]


class Forwarding(Exception):
    def __getattr__(self, name):
        return {"status": 500}.get(name)


class Falsy(Exception):
    def __len__(self):
        return 0


@dataclasses.dataclass(frozen=True)
class Frozen(Exception):
    pass


class Special(BaseException):
    pass


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize("options", list(OPTIONS.values())[:-1], ids=list(OPTIONS)[:-1])
@pytest.mark.parametrize("kind", [Forwarding, Falsy, Frozen, Special, GeneratorExit, StopIteration])
async def test_any_exception_reaches_the_caller_with_one_note(kind, options, is_async):
    def fail():
        raise kind

    async def fail_later():
        fail()

    failing = kernel(name="t.fail", **options)(fail_later if is_async else fail)
    task = asyncio.create_task(bound(lambda: failing())())
    await asyncio.wait([task], timeout=PATIENCE)
    error = task.exception()
    assert kind in (type(error), type(error.__cause__))
    assert ["'t.fail'" in note for note in vars(error)["__notes__"]] == [True]


@pytest.mark.parametrize("options", list(OPTIONS.values())[:3], ids=list(OPTIONS)[:3])
async def test_a_shared_exception_names_the_kernel_that_raised_it_this_time(options):
    shared = Boom()

    def fail():
        raise shared

    for name in ("t.first", "t.second", "t.first"):
        with pytest.raises(Boom):
            await bound(kernel(name=name, **options)(fail))()
        assert [name in note for note in shared.__notes__] == [True]


async def test_the_error_of_a_nested_call_keeps_its_own_origin(stage):
    innermost = bound(lambda: inline(tag="bad"))
    middle = bound(kernel(lambda: innermost()))
    with pytest.raises(Boom) as raised:
        await bound(kernel(lambda: middle()))()
    assert ["'t.inline'" in note for note in raised.value.__notes__] == [True]


@pytest.mark.parametrize("patience", range(4))
@pytest.mark.parametrize(
    "declare",
    [kernel, kernel(retries=2), kernel(max_concurrency=1), batched(max_batch_size=1)],
    ids=["plain", "retried", "limited", "batched"],
)
async def test_a_task_cancelled_from_outside_cancels_its_request(stage, declare, patience):
    """As at shutdown. It is not an error to recover from, and the kernel works afterwards."""

    @declare
    async def fetch(x):
        await stage.gate("fetch")
        return x

    store = kernel(cost=1, effect=True)(inline.__wrapped__)
    traced = bound(lambda x: store(recover(fetch(x), default=0), tag="store"))
    execution = traced.execute(asyncrt.ready_chain(), 1)
    while len(asyncio.all_tasks()) == 1:
        await turns(1)
    await turns(patience)
    for task in asyncio.all_tasks() - {asyncio.current_task()}:
        task.cancel()
    assert [type(each) for each in await outcomes(execution)] == [Cancelled] * 2
    assert stage.ran == []
    stage.release("fetch")
    assert await traced(1) == 2


async def test_a_kernels_own_cancelled_future_is_an_ordinary_error():
    @kernel
    async def fetch():
        future = asyncio.get_running_loop().create_future()
        future.cancel()
        await future

    assert await bound(lambda: recover(fetch(), default="gone"))() == "gone"


@pytest.mark.parametrize("explicit", [False, True])
@pytest.mark.parametrize("nest", [lambda f, x: f(x), lambda f, x: asyncrt.cond(x, f, f, x)])
async def test_no_kernel_runs_after_an_inline_one_has_cancelled_its_request(stage, nest, explicit):
    stop = kernel(cost=1)(lambda _: running.cancel())
    traced = bound(lambda: inline(nest(lambda x: inline(stop(x), tag="b"), wait(tag="a")), tag="c"))
    running = traced.execute() if explicit else asyncio.create_task(traced())
    await stage.started("a")
    stage.release("a")
    await turns()
    assert stage.ran == ["a"]


@pytest.mark.parametrize("options", [{"cost": 1}, {"cost": 1, "retries": 1}, None])
def test_the_loop_can_be_used_again_after_an_interrupt(options):
    def interrupt(now):
        if now:
            raise KeyboardInterrupt

    async def interrupt_later(now):
        interrupt(now)

    interrupting = kernel(**options)(interrupt) if options else kernel(interrupt_later)
    runtime = asyncrt.Runtime(max_in_flight=1)
    traced = runtime.load(function(interrupting))
    loop = asyncio.new_event_loop()
    task = loop.create_task(traced(True))
    with pytest.raises(KeyboardInterrupt):
        loop.run_forever()
    assert loop.run_until_complete(asyncio.wait_for(traced(False), PATIENCE)) is None
    assert isinstance(task.exception(), KeyboardInterrupt | Cancelled)
    loop.close()


async def test_a_turn_that_the_loop_has_lost_is_queued_again(stage, monkeypatch):
    scheduler = scheduler_of(asyncio.get_running_loop())
    with monkeypatch.context() as patch:
        patch.setattr(scheduler, "_turn", lambda number: None)  # A Ctrl-C took it.
        scheduler.end_slice()
    async with asyncio.timeout(PATIENCE):
        assert await bound(lambda: inline())() == 1


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_that_is_forked_inside_a_callback_runs_its_own():
    def fork(_):
        if not (child := os.fork()):
            heard, value = [], AsyncValue()
            value.and_then(heard.append)
            value.set_result(None)
            os._exit(0 if heard else 1)
        statuses.append(os.waitpid(child, 0)[1])

    statuses = []
    asyncrt.ready_chain().and_then(fork)
    assert statuses == [0]
