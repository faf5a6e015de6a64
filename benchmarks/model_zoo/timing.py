"""Times one model on asyncrt and on its peers, in turns, having checked every answer."""

import random
import sys
from collections.abc import Callable, Iterable
from time import perf_counter
from typing import Any

from measuring import Job, side_by_side

import asyncrt
from model_zoo.catalogue import Model
from model_zoo.engines import PEERS, Call, cores, on_asyncrt

OURS = "asyncrt"
_ROUNDS = 15
_TURN = 0.05  # seconds; long enough that the last engine's idle threads have stopped spinning
_CALLS_IN_A_JOB = 100  # for a quick call, beside which the job's own `await` would show
_QUICK = 50e-6
_STATEFUL = ("dtln",)  # Only its first answer is known.


def _repeating(call: Call, count: int) -> Job:
    async def job() -> None:
        for _ in range(count):
            call()

    return job


async def _fastest_form(model: Model, peer: str) -> tuple[Call, float]:
    """Return a peer's best call, and its rough time."""
    forms = dict(PEERS[peer](model))
    for form, call in forms.items():
        model.check(call(), f"{peer} ({form})")
    times = await side_by_side([_repeating(call, 1) for call in forms.values()], rounds=5)
    seconds, form = min(zip(times, forms, strict=True))
    print(f"{model.name}: {peer} is fastest as {form!r}", file=sys.stderr)
    return forms[form], seconds


async def time_model(model: Model, peers: Iterable[str], warm_up: float) -> dict[str, float]:
    """Return the seconds that a call takes, on asyncrt and on each peer."""
    inputs = model.arrays("in")
    async with asyncrt.Runtime(threads=cores()) as runtime:
        function = on_asyncrt(model, runtime)
        model.check(await function(**inputs), OURS)
        calls, until = 0, perf_counter() + warm_up
        while perf_counter() < until:
            await function(**inputs)
            calls += 1
        counts = {OURS: _CALLS_IN_A_JOB if warm_up < _QUICK * calls else 1}

        async def ours() -> None:
            for _ in range(counts[OURS]):
                await function(**inputs)

        jobs: list[Job] = [ours]
        for peer in peers:
            call, seconds = await _fastest_form(model, peer)
            counts[peer] = _CALLS_IN_A_JOB if seconds < _QUICK else 1
            jobs.append(_repeating(call, counts[peer]))
        times = await side_by_side(jobs, _ROUNDS, _TURN)
        if model.name not in _STATEFUL:
            model.check(await function(**inputs), f"{OURS}, once hot")
    return {name: time / count for (name, count), time in zip(counts.items(), times, strict=True)}


async def time_every_batch_size(model: Model, warm_up: float) -> list[float]:
    """Return the mean time of calls whose batch sizes vary: as it comes by itself, and at best."""
    whole = model.arrays("in")
    sizes = range(1, len(next(iter(whole.values()))) + 1)
    calls = [{name: x[:size] for name, x in whole.items()} for size in sizes]
    random.Random(0).shuffle(calls)

    def sweeping(function: Callable[..., Any]) -> Job:
        async def job() -> None:
            for inputs in calls:
                await function(**inputs)

        return job

    async with asyncrt.Runtime() as runtime:
        unprepared, prepared = on_asyncrt(model, runtime), on_asyncrt(model, runtime)
        for inputs in calls:
            await prepared.warm_up(**inputs)
        jobs, until = [sweeping(unprepared), sweeping(prepared)], perf_counter() + 2 * warm_up
        while perf_counter() < until:
            await jobs[0]()
        return [seconds / len(calls) for seconds in await side_by_side(jobs, _ROUNDS, _TURN)]
