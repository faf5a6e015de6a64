"""How failures are grouped, timed and announced."""

import asyncio
import itertools

import pytest
from pytest import approx

from asyncrt.bench.failures import Causes
from asyncrt.bench.tables import warnings
from asyncrt.bench.text import report_text
from tests.bench.simulation import simulate


def failing(errors):
    """A target that takes 1 ms, or raises the next of `errors` after 30 ms."""
    turns = iter(errors)

    async def target():
        error = next(turns)
        await asyncio.sleep(0.03 if error else 0.001)
        if error:
            raise error

    return simulate(target, rates=(100,), arrivals="uniform", warmup=0)


def groups(result):
    return [(each["pattern"] or each["message"], each["count"]) for each in result["failures"]]


def test_one_type_with_two_messages_is_two_groups_with_their_own_latency():
    result = failing(itertools.cycle([OSError("code 1"), OSError("code 2"), None, None, None]))
    assert groups(result) == [("code 1", 40), ("code 2", 40)]
    assert result["failures"][0]["latency"]["p50"] == approx(0.03)
    assert result["failed_latency"]["mean"] == approx(0.03)
    assert result["latency"]["max"] == approx(0.001)
    assert not any("failed" in warning for warning in warnings(result))


@pytest.mark.parametrize(
    ("message", "pattern"),
    [
        ("no user {}", "no user *"),
        ("can't find 'u{:x}' here", "can't find * here"),
        ("request a-{:08x}-7 took too long", "request * took too long"),
        ('{{"error": "full", "id": {}}}', '{"error": "full", "id": *}'),
    ],
)
def test_messages_that_differ_only_by_an_id_are_one_group(message, pattern):
    result = failing(LookupError(message.format(number)) for number in range(200))
    assert groups(result) == [(pattern, 200)]


def test_every_failure_is_in_a_group_however_many_kinds_there_are():
    causes = Causes()
    words = map("".join, itertools.product("abcdefgh", repeat=4))
    numbers = {causes.number_of(type(word[:3], (Exception,), {})(word)) for word in words}
    assert len(causes.groups()) < 1500
    assert numbers == {number for group in causes.groups() for number in group.numbers}


def test_an_error_that_cannot_be_printed_or_that_holds_others_still_says_something():
    class Unprintable(Exception):
        __str__ = None

    result = failing(itertools.cycle([Unprintable(), ExceptionGroup("tasks", [OSError("gone")])]))
    assert groups(result) == [("<its __str__ failed>", 100), ("OSError: gone", 100)]


def test_a_run_that_mostly_fails_says_so_first():
    result = failing(itertools.cycle([OSError("refused")] * 9 + [None]))
    assert next(warnings(result)).startswith("the run mostly failed: 90.0% of 200 requests")
    assert report_text(result).splitlines()[1].startswith("the run mostly failed")
