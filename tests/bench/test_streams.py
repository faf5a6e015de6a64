"""Streams: the time to the first item, and between items."""

import asyncio

import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from asyncrt.bench.comparison import regressions
from asyncrt.bench.document import passed
from asyncrt.bench.server_events import EventCounter
from tests.bench.simulation import SimulatedClock, simulate


async def tokens(first=0.05):
    for wait in (first, 0.01, 0.01, 0.01):
        await asyncio.sleep(wait)
        yield wait


class Tokens:
    def __aiter__(self):
        return tokens()


async def opens_tokens():
    return tokens()


@pytest.mark.parametrize("target", [tokens, Tokens, opens_tokens])
def test_a_stream_is_known_by_what_the_call_returns(target):
    result = simulate(target, rates=(50,))
    assert result["latency"]["p99"] == approx(0.08)
    assert result["stream"]["items"] == 400
    assert result["stream"]["first_item"]["p99"] == approx(0.05)
    assert result["stream"]["between_items"]["max"] == approx(0.01)


@pytest.mark.parametrize(
    ("budget", "met"),
    [
        ("first_item.p50=51ms", True),
        ("first_item.max=49ms", False),
        ("between_items.mean=9ms", False),
    ],
)
def test_a_budget_may_be_on_the_items(budget, met):
    assert passed(simulate(tokens, rates=(50,), budget=[budget])) is met


def test_a_later_first_item_is_a_regression():
    before, after = (simulate(lambda t=t: tokens(t), rates=(50,)) for t in (0.001, 0.002))
    assert regressions(before, after) == ["first item p50 at 50/s"]


@pytest.mark.parametrize(("items", "series"), [(0, "first_item"), (1, "between_items")])
def test_a_stall_counts_until_the_stream_is_given_up_and_closed(items, series):
    closed = []

    async def stalls():
        try:
            for item in range(items):
                yield item
            await asyncio.Event().wait()
        finally:
            closed.append(True)

    result = simulate(stalls, rates=(5,), warmup=0, timeout=1)
    assert result["requests"]["timed_out"] == len(closed) == 10
    assert result["stream"][series]["p50"] == approx(1, abs=0.02)


def test_an_endless_stream_that_never_waits_is_timed_out():
    clock = SimulatedClock()

    async def endless():
        while True:
            yield clock.block(0.01)

    result = simulate(endless, clock, requests=2, warmup=0, timeout=1)
    assert result["requests"]["timed_out"] == 2


def test_a_stream_that_breaks_is_a_failure():
    async def breaks():
        yield 1
        raise OSError("cut")

    result = simulate(breaks, rates=(5,))
    assert (result["requests"]["failed"], result["failures"][0]["message"]) == (10, "cut")


EVENTS = (
    "\ufeffdata: one\n\n: a comment\n\nevent: ping\n\nid: 2\ndata: two\ndata: lines\n\n"
    f"data\n\ndatabase: no\n\ndata:{'x' * 100}\n\n\ndata: [DONE]\n\ndata: never ended\n"
)


@given(st.sampled_from(["\n", "\r\n", "\r"]), st.integers(1, 300))
def test_events_are_counted_by_the_standard_wherever_the_chunks_end(newline, size):
    data, counter = EVENTS.replace("\n", newline).encode(), EventCounter()
    assert sum(counter.feed(data[at : at + size]) for at in range(0, len(data), size)) == 4
