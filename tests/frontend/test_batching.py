"""`@batched`: concurrent requests share a call."""

import asyncio
import itertools

import numpy as np
import pytest

import asyncrt
from asyncrt import batched, function, kernel
from tests.frontend.support import bound
from tests.runtime.support import PATIENCE, block, logged_errors, turns, until, wait, who

pytestmark = pytest.mark.usefixtures("tier")
NEVER = 3600


def declare(body, is_async, **options):
    async def later(*columns):
        return body(*columns)

    return batched(**options)(later if is_async else body)


async def results(calls):
    return await asyncio.gather(*calls, return_exceptions=True)


@pytest.mark.parametrize("is_async", [False, True])
async def test_a_full_batch_goes_at_once_with_a_list_for_each_parameter(is_async):
    seen = []

    def body(xs, ys):
        seen.append((xs, ys, who.get()))
        return [x + y for x, y in zip(xs, ys, strict=True)]

    model = declare(body, is_async, max_batch_size=3, batch_timeout=NEVER)
    after = kernel(cost=1)(lambda value: (value, who.get()))
    runtime = asyncrt.Runtime()
    traced = runtime.load(function(lambda x: after(model(x, 10))))

    async def request(number):
        who.set(number)
        return await traced(number)

    assert await results(map(request, range(6))) == [(n + 10, n) for n in range(6)]
    assert sorted(seen) == [([0, 1, 2], [10] * 3, None), ([3, 4, 5], [10] * 3, None)]
    (figures,) = runtime.stats()["batches"].values()
    assert (figures["count"], figures["mean_size"]) == (2, 3)


@pytest.mark.parametrize("threads", [0, 2])
async def test_a_lone_item_goes_after_its_window_and_not_before(threads):
    runtime = asyncrt.Runtime(threads=threads)
    model = batched(max_batch_size=8, batch_timeout=0.0004)(lambda xs: xs)
    assert await runtime.load(function(model))(1) == 1
    (figures,) = runtime.stats()["batches"].values()
    assert figures["max_wait"] >= 0.0004


async def test_different_attributes_never_share_a_batch():
    model = batched(max_batch_size=2)(lambda xs, *, scale: [x * scale for x in xs])
    assert await bound(lambda x: (model(x, scale=2), model(x, scale=3)))(1) == (2, 3)


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("body", "error"),
    [
        (lambda xs: [1 // x for x in xs], ZeroDivisionError),
        (lambda xs: [x for x in xs if x], ValueError),
    ],
)
async def test_a_malformed_item_fails_alone_and_the_batcher_lives_on(caplog, is_async, body, error):
    model = declare(body, is_async, max_batch_size=8, batch_timeout=NEVER)
    traced = bound(lambda x: model(x))
    outcomes = await results(map(traced, [1, 1, 1, 1, 1, 0, 1, 1]))
    assert isinstance(outcomes.pop(5), error) and outcomes == [1] * 7
    assert await results(map(traced, [1] * 8)) == [1] * 8
    assert logged_errors(caplog) == []


async def test_a_dict_does_not_pass_for_the_list_of_its_keys():
    model = batched()(lambda items: {"scores": items})
    with pytest.raises(ValueError, match="not dict"):
        await bound(lambda x: model(x))(1)


async def test_requests_that_have_left_never_reach_the_model():
    seen = []
    traced = bound(
        batched(max_batch_size=11, batch_timeout=NEVER)(lambda xs: seen.extend(xs) or xs)
    )
    tasks = [asyncio.create_task(traced(number)) for number in range(10)]
    await turns(30)
    for task in tasks[:8]:
        task.cancel()
    await asyncio.wait(tasks[:8])
    await results([*tasks[8:], *map(traced, range(10, 19))])
    assert seen == list(range(8, 19))


async def test_a_batch_outlives_a_caller_and_is_cancelled_with_the_last(stage):
    @batched(max_batch_size=2, batch_timeout=NEVER, max_concurrency=2)
    async def model(tags):
        return [await wait(tag=tags[0])] * len(tags)

    runtime = asyncrt.Runtime()
    traced = runtime.load(function(model))
    first, second, *lost = [asyncio.create_task(traced(tag)) for tag in "aabb"]
    await stage.started("b")
    for task in (first, *lost):
        task.cancel()
    stage.release("c")
    assert await results(map(traced, "cc")) == [1, 1]  # It takes the cancelled batch's slot.
    stage.release("a")
    assert await second == 1 and stage.cancelled == ["b"]


async def test_the_error_of_a_batch_that_every_caller_has_left_is_logged(stage, caplog):
    runtime = asyncrt.Runtime()
    model = batched(max_batch_size=1)(lambda tags: block(tag=tags[0]))
    task = asyncio.create_task(runtime.load(function(model))("bad"))
    await stage.started("bad")
    task.cancel()
    await asyncio.wait([task])
    stage.release("bad")
    await runtime.quiesce()
    assert logged_errors(caplog) == ["bad"]


async def test_a_batched_method_gets_its_instance_and_has_batches_for_each():
    class Model:
        def __init__(self, weight):
            self.weight = weight

        @batched(max_batch_size=2, batch_timeout=NEVER)
        def predict(self, rows):
            return [(row * self.weight, len(rows)) for row in rows]

    runtime = asyncrt.Runtime()

    def call(model, row):
        return runtime.load(function(lambda x: model.predict(x)))(row)

    a, b = Model(2), Model(3)
    calls = [call(a, 1), call(b, 1), call(a, 10), call(b, 10)]
    assert await results(calls) == [(2, 2), (3, 2), (20, 2), (30, 2)]


async def test_the_halves_of_a_failed_batch_run_side_by_side_and_are_counted(stage):
    @batched(max_batch_size=4, batch_timeout=NEVER)
    async def model(xs):
        if len(xs) == 4:
            raise OSError
        await wait(tag="half")
        return xs

    runtime = asyncrt.Runtime()
    calls = asyncio.ensure_future(results(map(runtime.load(function(model)), range(4))))
    await until(lambda: len(stage.ran) == 2)
    stage.release("half")
    assert await calls == [0, 1, 2, 3]
    (figures,) = runtime.stats()["batches"].values()
    assert (figures["count"], figures["halves"]) == (3, 2)


async def test_halves_keep_to_max_concurrency():
    running, peaks = [], []

    @batched(max_batch_size=8, batch_timeout=NEVER, max_concurrency=2)
    async def model(xs):
        running.append(None)
        peaks.append(len(running))
        await turns()
        running.pop()
        raise OSError

    await results(map(bound(model), range(8)))
    assert (len(peaks), max(peaks)) == (15, 2)


@pytest.mark.parametrize(
    ("split_on", "calls"), [(ValueError, 1), ((), 1), ((KeyError, OSError), 7)]
)
async def test_only_the_errors_of_split_on_split_a_batch(caplog, split_on, calls):
    seen = []

    @batched(max_batch_size=4, batch_timeout=NEVER, split_on=split_on)
    def model(xs):
        seen.append(xs)
        raise ConnectionError

    outcomes = await results(map(bound(model), range(4)))
    assert list(map(type, outcomes)) == [ConnectionError] * 4 and len(seen) == calls
    assert logged_errors(caplog) == []


def test_split_on_takes_exception_classes():
    with pytest.raises(ValueError, match="split_on= takes an exception class"):
        batched(split_on=[OSError])


class Rows:
    def __init__(self, count, items):
        self.count, self.items = count, items

    def __len__(self):
        return self.count

    def __iter__(self):
        return iter(self.items())


class Table(Rows):
    columns = ("label", "score")


@pytest.mark.parametrize("count", [1, 2, 4])
@pytest.mark.parametrize(
    "body",
    [
        lambda xs: None,
        lambda xs: (x for x in xs),
        lambda xs: np.float32(1)[...],
        lambda xs: Rows(len(xs), lambda: "abc"),
        lambda xs: Rows(len(xs), itertools.count),
        lambda xs: Rows(len(xs), lambda: 1 // 0),
        lambda xs: Table(len(xs), lambda: Table.columns),
    ],
    ids=["none", "generator", "scalar", "other length", "endless", "broken", "table"],
)
async def test_a_result_that_is_not_a_list_of_rows_fails_every_caller(body, count):
    traced = bound(batched(max_batch_size=count, batch_timeout=NEVER)(body))
    async with asyncio.timeout(PATIENCE):
        outcomes = await results(map(traced, range(count)))
    assert all(isinstance(outcome, Exception) for outcome in outcomes)


async def test_a_batch_that_never_answers_does_not_keep_its_slot(stage, clock):
    @batched(timeout=1, max_concurrency=1, batch_timeout=0.25)
    async def model(tags):
        return [await wait(tag=tags[0])]

    traced = bound(model)
    silent = asyncio.create_task(traced("silent"))
    await clock.advance(1)
    assert isinstance((await results([silent]))[0], TimeoutError)
    stage.release("next")
    following = asyncio.create_task(traced("next"))
    await clock.advance(0.25)
    assert await following == 1 and stage.cancelled == ["silent"]
