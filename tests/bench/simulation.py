"""A loop whose time passes only when something waits or blocks, so that answers are exact."""

import asyncio
import selectors

from asyncrt.bench.clock import Clock
from asyncrt.bench.session import Session
from asyncrt.bench.settings import Settings, parse_budgets


class SimulatedClock(Clock):
    def __init__(self):
        super().__init__()
        self.time = 0.0

    def now(self):
        return self.time

    def block(self, seconds):
        """Hold the loop, as `time.sleep` would."""
        self.time += seconds

    async def sleep_until(self, when):
        await asyncio.sleep(when - self.time)
        self.time = max(self.time, when)


class _Selector(selectors.SelectSelector):
    def __init__(self, clock):
        super().__init__()
        self._clock = clock

    def select(self, timeout=None):
        assert timeout is not None, "the simulation would wait for ever"
        self._clock.block(timeout)
        return []


def new_session(target, clock, budget=(), **settings):
    settings = {"duration": 2.0, "warmup": 0.5, "profile": False, **settings}
    return Session(target, "target", Settings(budgets=parse_budgets(budget), **settings), clock)


def run_simulated(main, clock):
    def new_loop():
        loop = asyncio.SelectorEventLoop(_Selector(clock))
        loop.time = clock.now
        return loop

    with asyncio.Runner(loop_factory=new_loop) as runner:
        return runner.run(main)


def simulate(target, clock=None, **settings):
    """Benchmark `target` in simulated time, and return the result's document."""
    clock = clock or SimulatedClock()

    async def main():
        return await new_session(target, clock, **settings).run()

    return run_simulated(main(), clock)


def sleeper(seconds):
    return lambda: asyncio.sleep(seconds)


def server(seconds):
    """A target that serves one request at a time."""
    lock = asyncio.Lock()

    async def serve():
        async with lock:
            await asyncio.sleep(seconds)

    return serve


def warning_codes(run):
    return {warning["code"] for warning in run["warnings"]}
