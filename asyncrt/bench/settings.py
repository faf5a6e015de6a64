"""What to measure, checked before any load starts."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

from asyncrt.bench.units import DECIMAL, parse_duration, parse_rate

ARRIVALS = ("poisson", "uniform")
ERRORS, THROUGHPUT = "errors", "throughput"
LATENCY = "latency"
DURATION, WARMUP, TIMEOUT = 10.0, 1.0, 5.0  # the defaults, in seconds
# These two bound the harness's memory, whatever the target does.
MAX_IN_FLIGHT = 50_000
MAX_REQUESTS = 50_000_000

_SIGN = re.compile(r"([<>]=?|=)")
_OTHER_NAMES = {"rps": THROUGHPUT, "qps": THROUGHPUT, "avg": "mean", "median": "p50"}
_TIME_BUDGET = re.compile(
    r"(?:(?P<series>first_item|between_items)\.)?"
    r"(?:p(?P<percent>\d{1,2}(?:\.\d+)?)|(?P<mean>mean)|max)"
)


class Load(NamedTuple):
    """One level of load: an open loop has a rate, and a closed one a concurrency."""

    rate: float | None = None
    concurrency: int | None = None


class Budget(NamedTuple):
    name: str
    percentile: float | None  # None for a mean, for errors and for throughput
    limit: float
    series: str = LATENCY  # which times a percentile or a mean is of


def parse_budgets(texts: Iterable[str]) -> tuple[Budget, ...]:
    """Read budgets such as `p99=5ms,errors=0.1%`. Any budget implies `errors=0%`."""
    budgets = [_parse_budget(item) for text in texts for item in text.split(",")]
    if budgets and all(budget.name != ERRORS for budget in budgets):
        # Otherwise a target could meet any latency by refusing its requests.
        budgets.append(Budget(ERRORS, None, 0.0))
    return tuple(budgets)


def _parse_budget(text: str) -> Budget:
    name, sign, limit = (part.strip() for part in [*_SIGN.split(text, 1), "", ""][:3])
    name = _OTHER_NAMES.get(name.lower(), name.lower())
    try:
        if sign.startswith("<" if name == THROUGHPUT else ">"):
            raise ValueError("throughput has a lower limit, and every other figure an upper one")
        if name == ERRORS:
            return Budget(name, None, _parse_share(limit))
        if name == THROUGHPUT:
            _check_positive("its rate", rate := parse_rate(limit))
            return Budget(name, None, rate)
        match = _TIME_BUDGET.fullmatch(name)
        if match is None or float(match["percent"] or 1) == 0:
            examples = "p99=5ms, max=1s, first_item.p95=200ms, errors=0.1% or throughput=500/s"
            raise ValueError(f"write one like {examples}")
        _check_positive("its time", seconds := parse_duration(limit))
        percentile = None if match["mean"] else float(match["percent"] or 100)
        return Budget(name, percentile, seconds, match["series"] or LATENCY)
    except ValueError as error:
        raise ValueError(f"bad budget {text!r}: {error}") from None


def _parse_share(text: str) -> float:
    if not re.fullmatch(rf"0|{DECIMAL}\s*%", text) or float(text.rstrip("%")) > 100:
        raise ValueError(f"{text!r} is not a share from 0% to 100%")
    return float(text.rstrip("%")) / 100


@dataclass(frozen=True, slots=True)
class Settings:
    rates: tuple[float, ...] = ()
    concurrencies: tuple[int, ...] = ()
    duration: float = DURATION
    warmup: float = WARMUP
    timeout: float = TIMEOUT
    arrivals: str = "poisson"
    seed: int = 0
    budgets: tuple[Budget, ...] = ()
    find_peak: bool = False
    profile: bool = True
    requests: int | None = None  # measured in each run, in place of a duration

    def __post_init__(self) -> None:
        _check_positive("the duration", self.duration)
        _check_positive("the timeout", self.timeout)
        if self.warmup != 0:
            _check_positive("the warm-up", self.warmup)
        if self.arrivals not in ARRIVALS:
            raise ValueError(f"arrivals must be {' or '.join(ARRIVALS)}, not {self.arrivals!r}")
        if self.requests is not None:
            _check_count("the number of requests", self.requests, MAX_REQUESTS)
            if self.find_peak:
                raise ValueError("finding the peak takes a duration, not a number of requests")
        self._check_loads()
        if self.find_peak and not self.budgets:
            raise ValueError("finding the peak needs a budget, such as p99=5ms")
        if self.find_peak and (self.concurrencies or len(self.rates) > 1):
            raise ValueError("finding the peak takes one rate to start from, and no concurrency")

    def _check_loads(self) -> None:
        if self.rates and self.concurrencies:
            raise ValueError("give a rate (open loop) or a concurrency (closed loop), not both")
        for rate in self.rates:
            _check_positive("the rate", rate)
            _check_positive("the duration", self.duration_of(Load(rate)))
            if rate > self.highest_rate:
                raise ValueError(f"a rate of {rate:g} plans over {MAX_REQUESTS:,} requests a run")
        for clients in self.concurrencies:
            _check_count("the concurrency", clients, MAX_IN_FLIGHT)

    def duration_of(self, load: Load) -> float:
        """Return how long a run is measured, or infinity if only its requests can tell."""
        if self.requests is None:
            return self.duration
        return math.inf if load.rate is None else self.requests / load.rate

    @property
    def highest_rate(self) -> float:
        seconds = self.warmup + (self.duration if self.requests is None else 0.0)
        return MAX_REQUESTS / seconds if seconds else math.inf

    @property
    def loads(self) -> list[Load]:
        if self.rates:
            return [Load(rate=float(rate)) for rate in self.rates]
        return [Load(concurrency=int(clients)) for clients in self.concurrencies or (1,)]


def _check_count(what: str, value: object, most: int) -> None:
    if not isinstance(value, Integral) or not 1 <= int(value) <= most:
        raise ValueError(f"{what} must be a whole number from 1 to {most:,}, not {value!r}")


def _check_positive(what: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{what} must be a number above 0, not {value!r}")
