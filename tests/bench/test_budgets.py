"""Settings, budgets, sweeps and the search for the peak."""

import itertools
import math

import pytest
from pytest import approx

import asyncrt
from asyncrt.bench.document import passed
from asyncrt.bench.samples import quantiles
from asyncrt.bench.settings import Settings, parse_budgets
from asyncrt.bench.text import report_text
from asyncrt.bench.units import duration, parse_duration, parse_rate
from tests.bench.simulation import server, simulate, sleeper, warning_codes


def test_percentiles_are_samples_by_nearest_rank():
    assert quantiles(range(1000, 0, -1), [0, 50, 90, 99, 99.9, 100]) == [
        1,
        500,
        900,
        990,
        999,
        1000,
    ]


@pytest.mark.parametrize(
    ("seconds", "text"),
    [(0, "0 µs"), (1.234e-6, "1.23 µs"), (0.0009996, "1 ms"), (0.0512, "51.2 ms"), (120, "120 s")],
)
def test_times_are_shown_to_three_digits(seconds, text):
    assert duration(seconds) == text


def test_times_and_rates_are_read_as_other_tools_spell_them():
    times = {"1m": 60, "1m30s": 90, "1h 2M": 3720, "2 seconds": 2, "1e-3s": 0.001, "1s500ms": 1.5}
    assert {text: parse_duration(text) for text in times} == times
    rates = {"50/s": 50, "50/1s": 50, "600/m": 10, "5/100ms": 50, "2k": 2000, "1.5K req/sec": 1500}
    assert {text: parse_rate(text) for text in [*rates, "7rps"]} == rates | {"7rps": 7}


@pytest.mark.parametrize(
    "text", ["1m30", "1.2.3s", "5 parsecs", "s", "5/0s", "5/", "1" * 5000 + "!"]
)
def test_other_text_is_no_time_and_no_rate(text):
    for parse in (parse_duration, parse_rate):
        with pytest.raises(ValueError, match="is not a"):
            parse(text)


def test_budgets_are_read_as_people_type_them():
    budgets = parse_budgets(["P99.9 = 1.5 MS, max=2s", "p50=250µs", "errors=0.5%"])
    assert [budget[:2] for budget in budgets] == [
        ("p99.9", 99.9),
        ("max", 100),
        ("p50", 50),
        ("errors", None),
    ]
    assert [budget.limit for budget in budgets] == approx([0.0015, 2, 0.00025, 0.005])


def test_a_budget_may_be_written_as_an_inequality():
    typed = parse_budgets(["p99<5ms, avg <= 1ms, median=1ms", "RPS>=500", "errors<1%"])
    assert typed == parse_budgets(["p99=5ms,mean=1ms,p50=1ms,throughput=500,errors=1%"])
    for backwards in ("p99>5ms", "throughput<=500"):
        with pytest.raises(ValueError, match="lower limit"):
            parse_budgets([backwards])


@pytest.mark.parametrize(
    "text",
    ["", "p99", "p99=5", "p99=-1ms", "p99=0ms", "p999=1ms", "p0=1s", "p99=1.2.3ms", "errors=1"],
)
def test_a_bad_budget_is_refused(text):
    with pytest.raises(ValueError, match="bad budget"):
        parse_budgets([text])


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rates": (0,)}, "the rate must be"),
        ({"rates": (math.nan,)}, "the rate must be"),
        ({"rates": ("5",)}, "the rate must be"),
        ({"rates": (1e12,)}, "plans over"),
        ({"concurrencies": (1.5,)}, "whole number"),
        ({"concurrencies": (10**6,)}, "whole number"),
        ({"rates": (1,), "concurrencies": (1,)}, "not both"),
        ({"duration": math.inf}, "the duration"),
        ({"warmup": -1}, "the warm-up"),
        ({"arrivals": "bursty"}, "poisson or uniform"),
        ({"requests": 5, "rates": (1e-320,)}, "the duration"),
        ({"requests": 0}, "the number of requests"),
        ({"requests": 5, "find_peak": True}, "takes a duration"),
        ({"find_peak": True}, "needs a budget"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        Settings(**settings)


@pytest.mark.parametrize(
    ("budget", "met"), [("p99=6ms", True), ("p99=4ms", False), ("p75=4ms", False)]
)
def test_a_budget_is_met_or_missed(budget, met):
    result = simulate(sleeper(0.005), rates=(100,), budget=[budget])
    assert result["budgets"][0]["measured"] == approx(0.005)
    assert passed(result) is met


@pytest.mark.parametrize(("budget", "met"), [("p99=1s", False), ("p99=1s,errors=10%", True)])
def test_shedding_misses_a_latency_budget_unless_errors_have_their_own(budget, met):
    turns = itertools.count()

    async def target():
        if next(turns) % 10 == 0:
            raise asyncrt.Overloaded

    assert passed(simulate(target, rates=(100,), arrivals="uniform", budget=[budget])) is met


def test_a_sweep_measures_each_load_and_fails_if_one_misses():
    result = simulate(server(0.01), concurrencies=(4, 1, 2), budget=["p50=25ms"])
    assert [run["latency"]["p50"] for run in result["sweep"]] == approx([0.01, 0.02, 0.04])
    assert result["concurrency"] == 2
    assert not passed(result)


@pytest.mark.parametrize("start", [(), (15,), (1000,)])
def test_the_peak_of_a_server_is_its_capacity(start):
    settings = {"arrivals": "uniform", "budget": ["p99=12ms"], "find_peak": True, "timeout": 0.1}
    result = simulate(server(0.01), rates=start, **settings)
    assert 95 <= result["peak"] <= 100
    assert result["rate"] == result["peak"]
    assert passed(result)


@pytest.mark.parametrize("seed", range(4))
def test_a_generous_budget_does_not_lift_the_peak_above_capacity(seed):
    settings = {"budget": ["p99=3s"], "find_peak": True, "duration": 5, "seed": seed}
    result = simulate(server(0.01), rates=(80,), **settings)
    assert 88 <= result["peak"] <= 104
    assert "BEHIND" in report_text(result)


@pytest.mark.parametrize(("least", "met"), [("90/s", True), ("6600/m", False)])
def test_a_budget_on_throughput_is_a_floor_for_a_run_and_for_a_peak(least, met):
    budget = [f"throughput={least}"]
    assert passed(simulate(server(0.01), concurrencies=(2,), budget=budget)) is met
    search = simulate(server(0.01), rates=(20,), arrivals="uniform", budget=budget, find_peak=True)
    assert 95 <= search["peak"] <= 102
    assert passed(search) is met


@pytest.mark.parametrize(("rate", "doubtful"), [(100, True), (500, False)])
def test_a_budget_met_on_too_few_samples_says_so(rate, doubtful):
    result = simulate(sleeper(0.005), rates=(rate,), budget=["p99=6ms", "mean=6ms"])
    assert [each["too_few_samples"] for each in result["budgets"]] == [doubtful, False, False]
    assert ("budget" in warning_codes(result)) == doubtful
    assert ("met, on too few samples" in report_text(result)) == doubtful


def test_a_sweep_marks_each_run_that_met_a_budget_on_too_few_samples():
    result = simulate(sleeper(0.001), rates=(10, 1000), budget=["p99=1s"])
    assert report_text(result).count("met, on too few samples") == 1


def test_no_peak_is_found_where_no_rate_meets_the_budget():
    result = simulate(sleeper(0.01), budget=["p99=5ms"], find_peak=True)
    assert result["peak"] is None
    assert not passed(result)
