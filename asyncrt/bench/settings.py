"""What to measure, checked before any load starts."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Integral, Real
from typing import NamedTuple

from asyncrt.bench.units import DECIMAL, parse_duration

ARRIVALS = ("poisson", "uniform")
ERRORS = "errors"
DURATION, WARMUP, TIMEOUT = 10.0, 1.0, 5.0  # the defaults, in seconds
# These two bound the harness's memory, whatever the target does.
MAX_IN_FLIGHT = 50_000
MAX_REQUESTS = 50_000_000

_PERCENTILE = re.compile(r"p(\d{1,2}(?:\.\d+)?)")


class Load(NamedTuple):
    """One level of load: an open loop has a rate, and a closed one a concurrency."""

    rate: float | None = None
    concurrency: int | None = None


class Budget(NamedTuple):
    name: str
    percentile: float | None  # None for the share of requests that did not complete
    limit: float


def parse_budgets(texts: Iterable[str]) -> tuple[Budget, ...]:
    """Read budgets such as `p99=5ms,errors=0.1%`. Any budget implies `errors=0%`."""
    budgets = [_parse_budget(item) for text in texts for item in text.split(",")]
    if budgets and all(budget.name != ERRORS for budget in budgets):
        # Otherwise a target could meet any latency by refusing its requests.
        budgets.append(Budget(ERRORS, None, 0.0))
    return tuple(budgets)


def _parse_budget(text: str) -> Budget:
    name, _, limit = (part.strip() for part in text.lower().partition("="))
    match = _PERCENTILE.fullmatch(name)
    try:
        if name == ERRORS:
            return Budget(name, None, _parse_share(limit))
        if name != "max" and (match is None or float(match[1]) == 0):
            raise ValueError("write one like p99=5ms, max=1s or errors=0.1%")
        seconds = parse_duration(limit)
        _check_positive("its time", seconds)
        return Budget(name, float(match[1]) if match else 100.0, seconds)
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

    def __post_init__(self) -> None:
        _check_positive("the duration", self.duration)
        _check_positive("the timeout", self.timeout)
        if self.warmup != 0:
            _check_positive("the warm-up", self.warmup)
        if self.arrivals not in ARRIVALS:
            raise ValueError(f"arrivals must be {' or '.join(ARRIVALS)}, not {self.arrivals!r}")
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
            if rate > self.highest_rate:
                raise ValueError(f"a rate of {rate:g} plans over {MAX_REQUESTS:,} requests a run")
        for clients in self.concurrencies:
            if not isinstance(clients, Integral) or not 1 <= clients <= MAX_IN_FLIGHT:
                limits = f"a whole number from 1 to {MAX_IN_FLIGHT:,}"
                raise ValueError(f"the concurrency must be {limits}, not {clients!r}")

    @property
    def highest_rate(self) -> float:
        return MAX_REQUESTS / (self.warmup + self.duration)

    @property
    def loads(self) -> list[Load]:
        if self.rates:
            return [Load(rate=float(rate)) for rate in self.rates]
        return [Load(concurrency=int(clients)) for clients in self.concurrencies or (1,)]


def _check_positive(what: str, value: object) -> None:
    if not isinstance(value, Real) or not 0 < float(value) < math.inf:
        raise ValueError(f"{what} must be a number above 0, not {value!r}")
