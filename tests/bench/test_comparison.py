"""Comparing results: sensitive to real changes, and not fooled by correlated noise."""

import itertools
import json
from pathlib import Path

import numpy as np
import pytest

from asyncrt import ProgramError
from asyncrt.bench.comparison import (
    NO_DIFFERENCE,
    TOO_FEW,
    change_between,
    compare,
    differences,
    estimate,
    read_result,
    regressions,
)
from asyncrt.bench.document import SECTIONS
from asyncrt.bench.exports import to_json
from tests.bench.simulation import server, simulate, sleeper


def verdicts(before, after):
    [table] = compare(before, after)
    return {row.cells[0]: row.cells[-1] for row in table.rows}


def queue_latencies(random, count=20_000):
    """An M/M/1 queue at 80%, by Lindley's recursion. A wait is much like the one before it."""
    service = random.exponential(0.8, count)
    walk = np.cumsum(service - random.exponential(1.0, count))
    return walk - np.minimum.accumulate(walk) + service


def false_alarms(arrange):
    random = np.random.default_rng(0)

    def p90():
        times = arrange(random, queue_latencies(random))
        sections = np.percentile(times.reshape(SECTIONS, -1), 90, axis=1)
        return estimate(np.percentile(times, 90), sections.tolist())

    return sum(change_between(p90(), p90()).is_clear for _ in range(200))


def test_intervals_hold_for_autocorrelated_latencies():
    assert false_alarms(lambda random, times: times) <= 4
    # Shuffling hides the correlation, as a method for independent samples would.
    assert false_alarms(lambda random, times: random.permutation(times)) > 60


def test_one_system_under_two_seeds_shows_no_clear_difference():
    before, after = (simulate(server(0.001), rates=(700,), seed=seed) for seed in (1, 2))
    assert before["latency"] != after["latency"]
    found = verdicts(before, after)
    assert found.pop("p99.9") == TOO_FEW
    assert set(found.values()) == {NO_DIFFERENCE}


def test_a_slower_target_is_worse_and_a_faster_one_better():
    fast, slow = (simulate(sleeper(time), concurrencies=(2,)) for time in (0.005, 0.006))
    assert [verdicts(fast, slow)[name] for name in ("p50", "done/s")] == ["worse", "worse"]
    assert [verdicts(slow, fast)[name] for name in ("p50", "done/s")] == ["better", "better"]


def test_more_errors_are_a_regression_although_the_rest_are_as_fast():
    turns = itertools.count()

    async def flaky():
        if next(turns) % 50 == 0:
            raise OSError
        await sleeper(0.005)()

    before, after = (simulate(target, rates=(500,)) for target in (sleeper(0.005), flaky))
    assert regressions(before, after) == ["errors at 500/s"]
    assert regressions(after, before) == []


def test_peaks_are_judged_by_their_rates_alone():
    def peak(seconds, budget):
        return simulate(server(seconds), rates=(50,), budget=[budget], find_peak=True, duration=10)

    low, high = peak(0.01, "p50=11ms"), peak(0.01, "p50=1s")
    assert verdicts(low, high)["p50"] == "worse"
    assert regressions(low, high) == []
    assert [name.split()[0] for name in regressions(high, low)] == ["done/s"]
    assert regressions(low, peak(0.02, "p50=11ms")) == ["the peak"]


def test_a_result_of_the_first_release_compares_on_the_figures_that_it_has():
    stored = read_result(str(Path(__file__).with_name("result.json")))
    now = simulate(sleeper(0.005), rates=(100,), arrivals="uniform")
    assert list(verdicts(stored, now)) == ["p50", "p90", "p99", "p99.9", "done/s", "errors"]
    assert (verdicts(stored, now)["p50"], verdicts(now, stored)["p50"]) == ("worse", "better")


def test_sweeps_are_compared_at_the_loads_they_share():
    before = simulate(sleeper(0.05), rates=(10, 20, 30))
    after = simulate(sleeper(0.05), rates=(20, 30, 40))
    assert [t.title for t in compare(before, after)] == ["Comparison at 20/s", "Comparison at 30/s"]
    assert list(differences(before, after)) == [
        "the results were measured with different settings: rate"
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_result_reads_back_however_it_was_saved(tmp_path, encoding):
    result = simulate(sleeper(0.05), rates=(20,))
    (tmp_path / "r.json").write_text(to_json(result).decode(), encoding, newline="\r\n")
    assert read_result(str(tmp_path / "r.json")) == result


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"format": None}, "not a benchmark result"),
        ({"format": 2}, "its format is 2"),
        ({"latency": {}}, "lacks 'p50'"),
        ({"sections": 3}, "damaged"),
        ({"throughput": "fast"}, "damaged"),
    ],
)
def test_a_damaged_result_is_refused(tmp_path, change, message):
    (tmp_path / "r.json").write_text(json.dumps(simulate(sleeper(0.05), rates=(20,)) | change))
    with pytest.raises(ProgramError, match=rf"r\.json: error: .*{message}"):
        read_result(str(tmp_path / "r.json"))


def test_the_interval_for_errors_stays_within_all_of_them():
    async def fails():
        raise OSError

    [table] = compare(simulate(sleeper(0.001), rates=(50,)), simulate(fails, rates=(50,)))
    assert table.rows[-1].cells[-2].endswith("to +100.0%")
