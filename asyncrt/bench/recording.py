"""The raw samples of one run, kept in arrays that the garbage collector never walks."""

import math
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from asyncrt.bench.failures import Causes
from asyncrt.bench.settings import MAX_REQUESTS, Load

COMPLETED = 0
FAILED = 1
SHED = 2  # by the target
TIMED_OUT = 3
EXPIRED = 4  # timed out before it could be sent
DROPPED = 5  # not sent, because too many were in flight


class Items:
    """When the items of one stream arrived."""

    __slots__ = ("count", "first", "gaps", "last")

    def __init__(self) -> None:
        self.count = 0
        self.first = self.last = math.nan
        self.gaps = array("f")

    def add(self, now: float) -> None:
        if self.count:
            self.gaps.append(now - self.last)
        else:
            self.first = now
        self.last = now
        self.count += 1


@dataclass(slots=True, eq=False)
class Recording:
    """Holds the warm-up too. The measurement lasts from `opens` to `closes`."""

    load: Load
    opens: float
    closes: float
    planned: "array[float]" = field(default_factory=lambda: array("d"))
    started: "array[float]" = field(default_factory=lambda: array("d"))
    ended: "array[float]" = field(default_factory=lambda: array("d"))
    outcomes: bytearray = field(default_factory=bytearray)
    loop_lags: "array[float]" = field(default_factory=lambda: array("d"))
    gc_pauses: "array[float]" = field(default_factory=lambda: array("d"))
    statuses: "array[int]" = field(default_factory=lambda: array("H"))  # 0 for none
    cause_numbers: "array[int]" = field(default_factory=lambda: array("H"))  # 0 for none
    causes: Causes = field(default_factory=Causes)
    # For each stream: its index among the requests, its first item's time and its number of items.
    streams: "array[float]" = field(default_factory=lambda: array("d"))
    gaps: "array[float]" = field(default_factory=lambda: array("f"))  # without the warm-up's
    is_counted: bool = False  # it measures a number of requests, not a length of time
    connections: int | None = None  # opened after the warm-up, if the target is remote
    issuing: float = 0.0  # the time that the generator spent on starting requests
    compiled_until: float | None = None  # if anything was compiled after the warm-up
    unfinished: int = 0  # in flight when the run was stopped
    only_warmup: bool = False  # it was stopped so early that the warm-up is all there is to report

    def add(
        self,
        planned: float,
        started: float,
        ended: float,
        outcome: int,
        status: int = 0,
        cause: int = 0,
        items: Items | None = None,
    ) -> None:
        if items is not None:
            self.streams.extend((len(self.outcomes), items.first, items.count))
            if self.counts(planned, ended) and outcome in (COMPLETED, TIMED_OUT):
                self._add_gaps(items, ended if outcome == TIMED_OUT else None)
        self.planned.append(planned)
        self.started.append(started)
        self.ended.append(ended)
        self.statuses.append(status)
        self.cause_numbers.append(cause)
        # Last, so that another thread may read this many of each array.
        self.outcomes.append(outcome)

    def _add_gaps(self, items: Items, given_up: float | None) -> None:
        if len(self.gaps) < MAX_REQUESTS:
            self.gaps.extend(items.gaps)
            if given_up is not None and items.count:  # A stall would otherwise leave no trace here.
                self.gaps.append(given_up - items.last)

    def counts(self, planned: Any, ended: Any) -> Any:
        """Tell whether a request, or each of an array, belongs to the measurement.

        A timed closed loop goes by the end, or a client that hung in the warm-up would leave no
        trace.
        """
        return (ended if self.load.rate is None and not self.is_counted else planned) >= self.opens

    def gc_callback(self, now: Callable[[], float]) -> Callable[[str, object], None]:
        """Return a function for `gc.callbacks` that records each collection's pause."""
        began = 0.0

        def record(phase: str, _: object) -> None:
            nonlocal began
            if phase == "start":
                began = now()
            elif began >= self.opens:
                self.gc_pauses.append(now() - began)

        return record
