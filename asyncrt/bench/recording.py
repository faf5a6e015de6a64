"""The raw samples of one run, kept in arrays that the garbage collector never walks."""

import traceback
from array import array
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from asyncrt.bench.document import Failure
from asyncrt.bench.settings import Load

COMPLETED = 0
FAILED = 1
SHED = 2  # by the target
TIMED_OUT = 3
EXPIRED = 4  # timed out before it could be sent
DROPPED = 5  # not sent, because too many were in flight

_MAX_FAILURE_TYPES = 20
_MAX_MESSAGE = 200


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
    failures: dict[type, Failure] = field(default_factory=dict)
    issuing: float = 0.0  # the time that the generator spent on starting requests
    unfinished: int = 0  # in flight when the run was stopped
    only_warmup: bool = False  # it was stopped so early that the warm-up is all there is to report

    def add(self, planned: float, started: float, ended: float, outcome: int) -> None:
        self.planned.append(planned)
        self.started.append(started)
        self.ended.append(ended)
        # Last, so that another thread may read this many of each array.
        self.outcomes.append(outcome)

    def counts(self, planned: Any, ended: Any) -> Any:
        """Tell whether a request, or each of an array, belongs to the measurement.

        A closed loop goes by the end, or a client that hung in the warm-up would leave no trace.
        """
        return (ended if self.load.rate is None else planned) >= self.opens

    def add_failure(self, error: BaseException) -> None:
        kind = type(error)
        if kind in self.failures:
            self.failures[kind]["count"] += 1
        elif len(self.failures) < _MAX_FAILURE_TYPES:
            self.failures[kind] = Failure(type=kind.__name__, message=_message(error), count=1)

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


def _message(error: BaseException) -> str:
    # Unlike `str`, this survives an exception whose `__str__` raises.
    return str(traceback.TracebackException(type(error), error, None))[:_MAX_MESSAGE]
