"""`@batched`: concurrent requests share a call."""

import asyncio

import pytest

import asyncrt
from asyncrt import batched, function, kernel
from tests.frontend.test_tracing import bound
from tests.runtime.support import logged_errors, turns, who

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


async def test_a_batch_outlives_a_caller_and_its_lost_error_is_logged(stage, caplog):
    @batched(max_batch_size=2, batch_timeout=NEVER)
    async def model(xs):
        stage.note(xs[0])
        await stage.gate(xs[0])
        return [1 // x for x in xs]

    runtime = asyncrt.Runtime()
    traced = runtime.load(function(model))
    first, second, *lost = [asyncio.create_task(traced(x)) for x in (1, 1, 0, 0)]
    await stage.started(0)
    for task in (first, *lost):
        task.cancel()
    await asyncio.wait(lost)
    stage.release(1)
    stage.release(0)
    assert await second == 1
    await runtime.quiesce()
    assert len(logged_errors(caplog)) == 1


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
