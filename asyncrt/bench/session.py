"""One benchmark from start to end: its runs, the search for the peak, and the profile."""

import dataclasses
import datetime
import math
from typing import Any

from asyncrt.bench.clock import Clock
from asyncrt.bench.document import FORMAT, Document, Run
from asyncrt.bench.figures import summarize
from asyncrt.bench.generator import Generator
from asyncrt.bench.machine import describe_machine
from asyncrt.bench.profile import Profiler
from asyncrt.bench.recording import Recording
from asyncrt.bench.settings import THROUGHPUT, Load, Settings
from asyncrt.bench.target import Target
from asyncrt.observe.observation import observe_everywhere

_PEAK_PRECISION = 1.05
_PROFILE_PROBE = 0.05  # seconds in which a target shows whether it runs kernels at all
_PROFILE_SECONDS = 1.0
_PROFILE_CLIENTS = 64


class Session:
    """Call `run` on a loop. `stop`, `give_up` and `document` may be called from other threads."""

    def __init__(self, target: Target, name: str, settings: Settings, clock: Clock) -> None:
        self._target = target
        self._name = name
        self._settings = settings
        self._clock = clock
        self._started = datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")
        self._machine = describe_machine()
        self._runs: list[Run] = []
        self._profiler = Profiler()
        self._profile_clients = 1
        self.stopped: str | None = None
        self.generator: Generator | None = None  # the one that is running
        self.profiling = False
        self.cancelled_any = False  # if so, some of the target's work may still be running
        self._recordings: list[Recording] = []  # A search keeps none here: it may make many runs.
        # The samples behind the result's own figures.
        self.recording = Recording(settings.loads[0], 0.0, 0.0)

    async def run(self) -> Document:
        try:
            if self._settings.find_peak:
                await self._find_peak()
            else:
                for load in self._settings.loads:
                    await self._measure(load)
            if self._settings.profile:
                await self._profile()
        finally:
            self._clock.close()
        return self.document()

    @property
    def recordings(self) -> list[Recording]:
        """The samples of every run or, after a search, of the one that is reported."""
        return self._recordings or [self.recording]

    def stop(self, reason: str) -> None:
        self.stopped = self.stopped or reason
        if generator := self.generator:
            generator.stop()

    def give_up(self, reason: str) -> None:
        """Keep what the current run has measured, although its loop will not turn again."""
        self.cancelled_any = True
        if generator := self.generator:
            generator.give_up()
            if not self.profiling:
                self._keep(generator.recording)
        self.stop(reason)

    async def _generate(self, load: Load, settings: Settings) -> Recording:
        generator = self.generator = Generator(self._target, load, settings, self._clock)
        if self.stopped:
            generator.stop()
        try:
            return await generator.run()
        finally:
            self.generator = None
            self.cancelled_any |= generator.cancelled_any

    async def _measure(self, load: Load) -> None:
        if not self.stopped:
            self._keep(await self._generate(load, self._settings))

    def _keep(self, recording: Recording) -> None:
        if self.stopped and self._runs and (self._settings.find_peak or recording.only_warmup):
            return  # too little of it ran to stand beside the others
        self._runs.append(summarize(recording, self._settings.budgets))
        if not self._settings.find_peak:
            self._recordings.append(recording)
        if self._headline() is self._runs[-1]:
            self.recording = recording

    def _peak(self) -> Run | None:
        if not self._settings.find_peak:
            return None
        at_a_rate = (run for run in self._runs if run["rate"])
        return max(filter(_is_sustained, at_a_rate), key=_level, default=None)

    def _headline(self) -> Run:
        if not self._runs:
            return summarize(self.recording, self._settings.budgets)
        return self._peak() or self._runs[-1]

    async def _find_peak(self) -> None:
        """Step by factors until one rate is sustained and one is not, then bisect."""
        settings = self._settings
        lowest = 10 / settings.duration  # below this a run holds next to no requests
        rate = settings.rates[0] if settings.rates else await self._guess_rate(lowest)
        met, missed = 0.0, math.inf
        while missed > met * _PEAK_PRECISION:
            await self._measure(Load(rate=rate))
            if self.stopped:
                return
            if _is_sustained(self._runs[-1]):
                met = rate
            else:
                missed = rate
            if met >= settings.highest_rate or (not met and missed <= lowest):
                return
            if not met:
                rate = max(_rounded(missed / 4), lowest)
            else:
                rate = met * 2 if missed == math.inf else _rounded(math.sqrt(met * missed))
                rate = min(rate, settings.highest_rate)

    async def _guess_rate(self, lowest: float) -> float:
        """Start the search near its end, from what a short closed loop achieves."""
        brief = min(self._settings.duration, 0.5)
        settings = dataclasses.replace(self._settings, duration=brief, warmup=brief)
        recording = await self._generate(Load(concurrency=8), settings)
        if self.stopped:
            self._keep(recording)  # It is all that was measured.
        run = summarize(recording, ())
        return min(max(_rounded(run["throughput"] / 4), lowest), self._settings.highest_rate)

    async def _profile(self) -> None:
        """Time kernels in a closed loop, with as many in flight as the measured run had.

        Timing kernels makes them slower, so the measured rate itself might not be sustained.
        """
        run = self._headline()
        if self.stopped or not (run["requests"]["completed"] or run["requests"]["failed"]):
            return
        in_flight = run["concurrency"] or run["throughput"] * (run["uncorrected"]["p50"] or 0.0)
        self._profile_clients = min(max(1, round(in_flight)), _PROFILE_CLIENTS)
        load = Load(concurrency=self._profile_clients)
        self.profiling = True
        with observe_everywhere(self._profiler):
            for seconds in (_PROFILE_PROBE, min(self._settings.duration, _PROFILE_SECONDS)):
                brief = dataclasses.replace(
                    self._settings, duration=seconds, warmup=0.0, requests=None
                )
                await self._generate(load, brief)
                if not self._profiler.requests:
                    break

    def document(self) -> Document:
        peak = self._peak()
        several = self._settings.find_peak or len(self._settings.loads) > 1
        return {
            "format": FORMAT,
            "target": self._name,
            "started": self._started,
            "settings": _describe(self._settings),
            "machine": self._machine,
            "stopped": self.stopped,
            "peak": peak["rate"] if peak else None,
            **self._headline(),
            "sweep": sorted(self._runs, key=_level) if several else [],
            "profile": self._profiler.summarize(self._profile_clients),
        }


def _is_sustained(run: Run) -> bool:
    """Tell whether a search may go higher. Less load would not mend a miss of throughput."""
    limits = [budget["met"] for budget in run["budgets"] if budget["name"] != THROUGHPUT]
    return run["requests"]["completed"] > 0 and run["kept_up"] and all(limits)


def _level(run: Run) -> float:
    return run["rate"] or run["concurrency"] or 0.0


def _rounded(rate: float) -> float:
    return float(f"{rate:.3g}")


def _describe(settings: Settings) -> dict[str, Any]:
    return {
        "rate": [float(rate) for rate in settings.rates],
        "concurrency": [int(clients) for clients in settings.concurrencies],
        "arrivals": settings.arrivals,
        "seed": settings.seed,
        "duration": settings.duration if settings.requests is None else None,
        "requests": None if settings.requests is None else int(settings.requests),
        "warmup": settings.warmup,
        "timeout": settings.timeout,
        "find_peak": settings.find_peak,
    }
