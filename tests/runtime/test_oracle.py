"""Random traced programs do what a plain-Python reading of them says, on every tier.

`ASYNCRT_TEST_TRIALS=10` runs ten times as many. A failure prints its program and its input.
"""

import asyncio
import collections
import contextlib
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncrt
from tests.frontend.support import leaves_results_unused
from tests.runtime.oracle import kernels, syntax
from tests.runtime.oracle.generator import generate
from tests.runtime.oracle.kernels import identify, inputs_for, plain
from tests.runtime.oracle.reading import Failed, Reading, Unspecified
from tests.runtime.support import PATIENCE, until

SEEDS = range(160 * int(os.environ.get("ASYNCRT_TEST_TRIALS", "1")))
NUMBERS = range(6)  # the inputs of the requests that run side by side
# With "auto", these many calls take a function to compiled code, and on to specialised code.
ROUNDS = {"never": 1, "always": 1, "auto": 10}


def read(program, number):
    with contextlib.suppress(Unspecified):
        return Reading(program, inputs_for(number))


@contextlib.contextmanager
def noting(text):
    try:
        yield
    except Exception as error:
        error.add_note(text)
        raise


def effects_among(events):
    return [event for event in events if event[0] != "handled"]


def check_error(error, allowed):
    """A digest of None stands for any."""
    assert isinstance(error, Exception), f"it gave {error!r} and did not fail"
    code, digest = identify(error)
    assert {(code, digest), (code, None)} & set(map(identify, allowed)), f"it raised {error!r}"


def check_events(events, reading):
    assert effects_among(events) == effects_among(reading.events)
    remaining = iter(events)
    assert all(event in remaining for event in reading.events), "an effect overtook a handler"


async def outcome_of(awaitable):
    try:
        return await awaitable
    except Exception as error:
        return error


class Trial:
    """One program on one runtime."""

    def __init__(self, program, runtime):
        self.workshop = kernels.Workshop(runtime)
        self._program = program
        self._runtime = runtime
        self._main = self.workshop.build(program.source())
        calls = [each for each in program.body.walk() if type(each) is syntax.Call]
        self._async = {call.number for call in calls if call.behaviour.placement == "async"}

    async def call(self, number, reading):
        kernels.record.set(record := kernels.Record())
        outcome = await outcome_of(self._main(inputs_for(number)))
        events, running = list(record.events), set(+record.running)
        # A call that fails abandons its threads, but it still waits for its tasks.
        assert not (running & self._async if isinstance(outcome, Exception) else running)
        if reading is None:
            assert not isinstance(outcome, Exception) or type(identify(outcome)[0]) is int
        elif reading.failure is None:
            assert plain(outcome) == plain(reading.result), f"it gave {outcome!r}"
            check_events(events, reading)
        else:
            check_error(outcome, reading.failure.causes)
            effects = effects_among(events)  # It fails early, so the last ones may not have run.
            assert effects == effects_among(reading.events)[: len(effects)]
        await self._runtime.quiesce()
        assert effects_among(record.events) == effects_among(events), "an effect outlived its call"

    async def execute(self, number, reading):
        """An execution does not stop at an error, so all its effects are known even if it fails."""
        kernels.record.set(record := kernels.Record())
        chains = [asyncrt.ready_chain()] * self._program.body.has_effects
        execution = self._main.execute(*chains, inputs_for(number))
        *chains, result = [await outcome_of(value) for value in execution]
        await self._runtime.quiesce()
        if reading is None:
            return
        check_events(record.events, reading)
        for outcome, expected in [(result, reading.result), *((c, reading.chain) for c in chains)]:
            if type(expected) is not Failed:
                assert isinstance(outcome, asyncrt.Chain) or plain(outcome) == plain(expected)
            elif expected.certain:
                check_error(outcome, expected.errors)

    async def side_by_side(self, method, readings):
        async def request(number):
            with noting(f"in {method.__name__} with the inputs for {number}"):
                async with asyncio.timeout(PATIENCE):
                    await method(number, readings[number])

        for outcome in await asyncio.gather(*map(request, readings), return_exceptions=True):
            if outcome is not None:
                raise outcome


def never_logged(readings):
    """The errors that are recovered whenever these calls raise them."""
    recovered, loose = set(), set()
    for reading in readings:
        # A call that fails early may end before an error has reached its recover.
        absorbed = reading.recovered if reading.failure is None else set()
        recovered.update(map(identify, absorbed))
        loose.update(map(identify, reading.raised - absorbed))
    return {key for key in recovered - loose if (key[0], None) not in loose}


async def run_trial(program, mode, caplog):
    readings = {number: read(program, number) for number in NUMBERS}
    specified = {number: reading for number, reading in readings.items() if reading}
    with ThreadPoolExecutor(2) as pool:
        runtime = asyncrt.Runtime(compile=mode, threads=2, devices={"pool": pool})
        trial = Trial(program, runtime)
        try:
            for _ in range(ROUNDS[mode]):
                await trial.side_by_side(trial.call, specified)
            await trial.side_by_side(trial.execute, specified)
            logged = {identify(each.exc_info[1]) for each in caplog.records if each.exc_info}
            assert not logged & never_logged(specified.values()), "a recovered error was logged"
            assert all(type(code) is int for code, _ in logged), "an unknown error was logged"
            # The other calls may take any course, but they too must end, and keep to the limits.
            await trial.side_by_side(trial.call, readings)
            await until(lambda: len(asyncio.all_tasks()) == 1)
            assert not trial.workshop.breaches
            statistics = runtime.stats()
            assert not statistics["requests"]["in_flight"] and not statistics["queues"]["inline"]
        finally:
            await runtime.aclose(0)


@pytest.mark.parametrize(
    ("seed", "mode"),
    [(seed, mode) for seed in SEEDS for mode in ROUNDS if mode != "auto" or seed % 5 == 0],
)
@leaves_results_unused
async def test_a_program_does_what_its_reading_says(seed, mode, caplog):
    program = generate(seed)
    with noting(program.source()):
        await run_trial(program, mode, caplog)


def test_the_programs_meet_each_kind_of_outcome():
    """A change to the generator or the reading must not leave the test above with little to do."""
    tally = collections.Counter()
    for program in map(generate, SEEDS):
        for reading in filter(None, (read(program, number) for number in NUMBERS)):
            tally["specified"] += 1
            tally["failed" if reading.failure else "succeeded"] += 1
            tally["recovered"] += bool(reading.recovered and not reading.failure)
            tally["ordered effects"] += len(effects_among(reading.events)) > 1
    calls = len(SEEDS) * len(NUMBERS)
    assert tally["specified"] > 0.7 * calls and min(tally.values()) > 0.1 * calls, tally
