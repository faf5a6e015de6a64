"""`hedge_after` and `retry_on`, as docs/kernels.md describes them."""

import asyncio

import pytest

import asyncrt
from asyncrt import function, kernel
from tests.runtime.support import Boom, logged_errors, wait

pytestmark = pytest.mark.usefixtures("tier")


@pytest.fixture(params=["traced", "plain"])
def start(request):
    """Starts a call of a kernel whose attempts have these tags, in turn."""

    def start(*tags, **options):
        remaining = iter(tags)

        @kernel(**options)
        async def search():
            tag = next(remaining)
            await wait(tag=tag)
            return tag

        async def plain():
            return await search.submit()

        python = plain if request.param == "plain" else lambda: search()
        return asyncio.create_task(start.runtime.load(function(python))())

    start.runtime = asyncrt.Runtime()
    return start


@pytest.mark.parametrize(("winner", "loser"), ["ab", "ba"])
async def test_the_first_success_wins_and_the_other_is_cancelled(
    stage, clock, start, winner, loser
):
    task = start("a", "b", hedge_after=1)
    await clock.advance(0.9)
    assert stage.ran == ["a"]
    await clock.advance(5)
    stage.release(winner)
    assert await task == winner
    assert (stage.ran, stage.cancelled) == (["a", "b"], [loser])
    assert start.runtime.stats()["hedges"] == {"search": 1}


async def test_a_hedged_call_fails_only_when_both_attempts_have(stage, clock, start, caplog):
    tasks = [start("bad 1", second, hedge_after=1) for second in ("good", "bad 2")]
    await clock.advance(1)
    for tag in ("bad 1", "good", "bad 2"):
        stage.release(tag)
        await clock.advance(0)
    assert await tasks[0] == "good"
    with pytest.raises(Boom, match="bad 2"):
        await tasks[1]
    assert logged_errors(caplog) == []


async def test_a_call_that_ends_in_time_is_not_hedged(stage, clock, start):
    stage.release("bad")
    task = start("bad", "b", hedge_after=1)
    await clock.advance(5)
    assert isinstance(task.exception(), Boom) and stage.ran == ["bad"]


async def test_the_timeout_covers_both_attempts(stage, clock, start):
    task = start("a", "b", hedge_after=1, timeout=2)
    await clock.advance(2)
    with pytest.raises(TimeoutError):
        await task
    assert stage.cancelled == ["a", "b"]


async def test_a_second_attempt_needs_a_slot(stage, clock, start):
    task = start("a", "b", hedge_after=1, max_concurrency=1)
    await clock.advance(2)
    stage.release("a")
    assert await task == "a" and stage.ran == ["a"]


def test_an_effect_cannot_be_hedged():
    with pytest.raises(ValueError, match="drop hedge_after"):
        kernel(effect=True, hedge_after=1)


@pytest.mark.parametrize(("kinds", "ran"), [(Boom, 2), ((OSError, Boom), 2), (TimeoutError, 1)])
async def test_only_the_errors_of_retry_on_are_retried(stage, start, kinds, ran):
    stage.release("bad")
    stage.release("good")
    await asyncio.gather(start("bad", "good", retries=3, retry_on=kinds), return_exceptions=True)
    assert len(stage.ran) == ran
