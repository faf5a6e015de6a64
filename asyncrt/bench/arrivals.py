"""When an open loop plans its requests."""

import math
import random
from collections.abc import Iterator

from asyncrt.bench.settings import Load, Settings


def planned_starts(rate: float, opens: float, settings: Settings) -> Iterator[float]:
    """Yield the times of a run's warm-up, and then of its measurement, which `opens` then."""
    chance = random.Random(settings.seed)
    # The warm-up is cut to a whole number of gaps, so that uniform arrivals keep their beat.
    warmup = math.floor(round(rate * settings.warmup, 6)) / rate or settings.warmup
    for first, seconds in ((opens - warmup, warmup), (opens, settings.duration_of(Load(rate)))):
        for offset in schedule(rate, seconds, settings.arrivals, chance):
            yield first + offset


def schedule(rate: float, seconds: float, arrivals: str, chance: random.Random) -> Iterator[float]:
    """Yield the planned starts of `seconds` of an open loop, from its beginning.

    There are always `rate * seconds` of them, so that a short run offers the rate that it names.
    Given their number, Poisson arrivals are uniform draws in ascending order, and each is the least
    of those that remain.
    """
    count = math.ceil(round(rate * seconds, 6))
    left = seconds
    for index in range(count):
        if arrivals == "uniform":
            yield index / rate
        else:
            left *= (1 - chance.random()) ** (1 / (count - index))
            yield seconds - left
