"""Known answers, on a simulated clock."""

import asyncio
import gc
import itertools
import random
import statistics

import pytest
from pytest import approx

import asyncrt
from asyncrt.bench import generator
from asyncrt.bench.arrivals import schedule
from asyncrt.bench.clock import Clock
from asyncrt.bench.document import passed
from asyncrt.bench.tables import warnings
from asyncrt.compiler.interface import Job
from tests.bench.simulation import (
    SimulatedClock,
    new_session,
    run_simulated,
    server,
    simulate,
    sleeper,
    warning_codes,
)


@pytest.mark.parametrize("load", [{"rates": (500,)}, {"concurrencies": (1,)}])
def test_a_target_that_sleeps_5_ms_reads_5_ms(load):
    result = simulate(sleeper(0.005), **load)
    assert list(result["latency"].values()) == approx([0.005] * 7, rel=1e-3)
    assert warning_codes(result) == {"samples"}


def test_blocking_for_300_ms_of_every_second_reads_a_p90_of_200_ms():
    clock = SimulatedClock()

    async def target():
        if (phase := clock.time % 1) < 0.3:
            clock.block(0.3 - phase)

    result = simulate(target, clock, rates=(1000,), duration=5, warmup=1)
    assert result["latency"]["p90"] == approx(0.2, abs=0.015)
    assert result["latency"]["max"] == approx(0.3, abs=0.005)
    assert result["uncorrected"]["p99"] == 0
    assert result["lateness"]["p90"] == approx(0.2, abs=0.015)
    assert result["loop_lag"]["p90"] == approx(0.2, abs=0.02)
    assert "late" in warning_codes(result)
    assert "generator" not in warning_codes(result)


def test_a_poisson_queue_waits_as_long_as_theory_says():
    # M/D/1 at a utilisation of a half: half of the requests find the server idle, and
    # Erlang's formula gives a wait of at most one service time to 0.5 * e**0.5 of them.
    result = simulate(server(0.001), rates=(500,), duration=20)
    assert max(percent for percent, time in result["curve"] if time < 0.00101) == approx(50, abs=6)
    assert max(percent for percent, time in result["curve"] if time < 0.002) == approx(82, abs=3)


def test_a_closed_loop_obeys_littles_law():
    result = simulate(server(0.002), concurrencies=(8,))
    assert result["throughput"] == approx(500, rel=0.01)
    assert result["latency"]["p50"] == approx(8 * 0.002)


def test_clients_of_a_target_that_never_yields_wait_for_each_other():
    clock = SimulatedClock()

    async def target():
        clock.block(0.002)

    result = simulate(target, clock, concurrencies=(4,))
    assert result["latency"]["p50"] == approx(0.008)
    assert result["uncorrected"]["p50"] == approx(0.002)


def test_the_duration_and_the_figures_exclude_the_warm_up():
    clock = SimulatedClock()

    async def target():
        if clock.time < 0.25:
            raise ValueError("cold")
        await asyncio.sleep(0.1 if clock.time < 0.5 else 0.001)

    result = simulate(target, clock, rates=(100,), arrivals="uniform")
    assert result["duration"] == 2
    assert result["requests"] == {"completed": 200, "failed": 0, "shed": 0, "timed_out": 0}
    assert result["failures"] == []
    assert result["latency"]["max"] == approx(0.001)


@pytest.mark.parametrize("warmup", [0, 0.5])
@pytest.mark.parametrize(
    "load", [{"rates": (30,)}, {"concurrencies": (4,)}, {"concurrencies": (200,)}]
)
def test_a_number_of_requests_takes_the_place_of_the_duration(load, warmup):
    sent = itertools.count()

    async def target():
        next(sent)
        await asyncio.sleep(0.1)

    result = simulate(target, requests=120, warmup=warmup, **load)
    assert result["requests"] == {"completed": 120, "failed": 0, "shed": 0, "timed_out": 0}
    assert warmup or next(sent) == 120
    if load == {"concurrencies": (4,)}:
        assert result["throughput"] == approx(40, rel=0.04)


def test_a_number_of_requests_is_reached_although_each_hangs():
    result = simulate(asyncio.Event().wait, concurrencies=(2,), requests=5, timeout=1)
    assert result["requests"]["timed_out"] == 5


def test_a_burst_of_arrivals_is_not_taken_for_falling_behind():
    runs = [simulate(server(0.01), rates=(70,), duration=1.5, seed=seed) for seed in range(10)]
    assert all(run["kept_up"] for run in runs)


def test_requests_whose_times_vary_widely_still_keep_up():
    chance = random.Random(0)
    result = simulate(lambda: asyncio.sleep(chance.uniform(0, 2)), rates=(100,))
    assert (result["kept_up"], result["throughput"]) == (True, approx(100))


@pytest.mark.parametrize(("ends", "warned"), [(0.3, False), (1.2, True)])
def test_compiling_after_the_warm_up_gets_a_warning(ends, warned):
    clock = SimulatedClock()

    async def target():
        if clock.time < ends:
            Job(iter([])).advance()

    result = simulate(target, clock, rates=(100,))
    assert ("compiling" in warning_codes(result)) == warned


def test_poisson_arrivals_are_seeded_and_exponential():
    def starts(seed):
        return list(schedule(200, 25, "poisson", random.Random(seed)))

    assert starts(1) == starts(1) != starts(2)
    assert len(starts(1)) == len(starts(2)) == 5000
    assert 0 <= starts(1)[0] < starts(1)[-1] < 25
    gaps = [later - earlier for earlier, later in itertools.pairwise(starts(1))]
    assert statistics.mean(gaps) == approx(1 / 200, rel=0.05)
    assert statistics.stdev(gaps) == approx(1 / 200, rel=0.05)


def test_each_outcome_is_counted_and_none_stops_the_run():
    errors = [None, KeyError("k"), asyncrt.Overloaded(), asyncio.CancelledError(), SystemExit(3), 9]
    turns = itertools.cycle(errors)

    async def target():
        error = next(turns)
        if isinstance(error, BaseException):
            raise error
        await asyncio.sleep(error or 0.001)

    result = simulate(target, rates=(60,), arrivals="uniform", warmup=0, timeout=1)
    assert result["requests"] == {"completed": 20, "failed": 60, "shed": 20, "timed_out": 20}
    first = result["failures"][0]
    assert (first["type"], first["message"], first["count"]) == ("KeyError", "'k'", 20)
    assert result["latency"]["p50"] == approx(0.001)
    assert result["latency"]["p90"] == approx(1, abs=0.02)


@pytest.mark.parametrize(("load", "count"), [({"rates": (50,)}, 100), ({"concurrencies": (3,)}, 3)])
def test_a_target_that_hangs_is_timed_out(load, count):
    clock = SimulatedClock()
    result = simulate(asyncio.Event().wait, clock, arrivals="uniform", **load)
    assert result["requests"] == {"completed": 0, "failed": 0, "shed": 0, "timed_out": count}
    assert clock.time < 0.5 + 2 + 5 + 0.1
    assert not passed(result)


def test_a_target_that_ignores_cancellation_holds_a_bounded_number_of_tasks(monkeypatch):
    monkeypatch.setattr(generator, "MAX_IN_FLIGHT", 30)
    clock = SimulatedClock()
    release = asyncio.Event()

    async def target():
        while not release.is_set():
            try:
                await release.wait()
            except asyncio.CancelledError:
                continue

    async def main():
        settings = {"rates": (100,), "arrivals": "uniform", "warmup": 0, "timeout": 0.1}
        result = await new_session(target, clock, **settings).run()
        left = len(asyncio.all_tasks()) - 1
        release.set()
        return result, left

    result, left = run_simulated(main(), clock)
    assert left == 30
    assert result["requests"] == {"completed": 0, "failed": 0, "shed": 170, "timed_out": 30}
    assert "dropped" in warning_codes(result)


def test_a_backlog_behind_a_blocking_target_cannot_prolong_the_run():
    clock = SimulatedClock()

    async def target():
        clock.block(0.5)

    result = simulate(target, clock, rates=(1000,), arrivals="uniform", timeout=1)
    assert clock.time < 0.5 + 2 + 1 + 0.6
    assert sum(result["requests"].values()) == 2000


def test_an_overloaded_target_shows_its_capacity_and_a_growing_queue():
    result = simulate(server(0.002), rates=(750,))
    assert result["throughput"] == approx(500, rel=0.01)
    [message] = [w["message"] for w in result["warnings"] if w["code"] == "unstable"]
    assert "growing" in message
    assert "behind" in warning_codes(result)
    assert [part["throughput"] for part in result["traffic"]] == approx([500] * 10, rel=0.02)


def test_a_generator_that_cannot_keep_up_says_so():
    class SlowClock(SimulatedClock):
        def now(self):
            self.block(50e-6)
            return self.time

    async def empty():
        pass

    result = simulate(empty, SlowClock(), rates=(10_000,), duration=0.2, warmup=0)
    assert "generator" in warning_codes(result)


def test_a_search_says_when_the_client_of_a_remote_target_is_its_limit():
    clock = SimulatedClock()

    async def target():
        clock.block(0.002)

    target.count_connections = lambda: 1
    result = simulate(target, clock, rates=(200,), find_peak=True, budget=["p50=1s"])
    assert "the target's own peak may be higher" in list(warnings(result))[-1]


def test_enough_steady_samples_give_no_warning():
    result = simulate(sleeper(0.001), rates=(5000,), arrivals="uniform", warmup=0)
    assert result["warnings"] == []


def test_gc_pauses_are_measured():
    clock = SimulatedClock()

    class Garbage:
        def __del__(self):
            clock.block(0.04)

    async def target():
        garbage = Garbage()
        garbage.cycle = garbage
        del garbage
        gc.collect(0)

    callbacks = list(gc.callbacks)
    result = simulate(target, clock, rates=(2,), arrivals="uniform")
    assert result["gc"]["total"] == approx(4 * 0.04)
    assert result["gc"]["max"] == approx(0.04)
    assert gc.callbacks == callbacks


@pytest.mark.parametrize(
    ("moment", "seconds", "completed"), [(1.505, 1.005, 100), (0.305, 0.305, 30)]
)
def test_stopping_keeps_what_was_measured(moment, seconds, completed):
    clock = SimulatedClock()

    async def main():
        session = new_session(sleeper(0.007), clock, rates=(100, 200), arrivals="uniform")
        asyncio.get_running_loop().call_at(moment, session.stop, "interrupted")
        return await session.run()

    result = run_simulated(main(), clock)
    assert (result["stopped"], len(result["sweep"])) == ("interrupted", 1)
    assert result["duration"] == approx(seconds)
    assert result["requests"]["completed"] == approx(completed, abs=1)
    assert "stopped" in warning_codes(result)


def test_a_search_that_is_stopped_while_it_guesses_a_rate_keeps_that_run():
    clock = SimulatedClock()

    async def main():
        session = new_session(sleeper(0.01), clock, find_peak=True, budget=["p50=1s"])
        asyncio.get_running_loop().call_at(0.755, session.stop, "terminated")
        return await session.run()

    result = run_simulated(main(), clock)
    assert (result["concurrency"], result["peak"]) == (8, None)
    assert result["requests"]["completed"] == approx(210, abs=10)


def test_a_few_late_starts_do_not_blame_the_generator():
    clock = SimulatedClock()

    async def target():
        clock.block(0.03)

    target.count_connections = lambda: 1
    result = simulate(target, clock, rates=(50,), requests=4, warmup=0, arrivals="uniform")
    assert "generator" not in warning_codes(result)


def test_the_real_clock_never_wakes_early(run):
    async def main():
        clock = Clock()
        for wait in (20e-6, 300e-6, 1.5e-3):
            when = clock.now() + wait
            await clock.sleep_until(when)
            assert clock.now() >= when
        clock.close()

    run(main())
