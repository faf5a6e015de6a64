"""Where the time goes: kernel events, added up by kernel and source line."""

import statistics
from array import array
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from asyncrt.bench.document import KernelRow, Profile
from asyncrt.bench.units import duration
from asyncrt.observe.events import KernelEvent, Observer, RequestEvent

_COST_UNIT = 1e-6
# A cost is wrong once it is out by this factor, and by enough time to matter.
_WRONG_FACTOR = 5
_WRONG_SECONDS = 50e-6
_THREAD_HOP = 50e-6


@dataclass(slots=True)
class _Tally:
    queued: "array[float]" = field(default_factory=lambda: array("d"))
    ran: "array[float]" = field(default_factory=lambda: array("d"))
    placements: Counter[str] = field(default_factory=Counter)
    critical: float = 0.0


class Profiler(Observer):
    kernels = True

    def __init__(self) -> None:
        self._tallies: defaultdict[tuple[str, str | None, int | None], _Tally] = defaultdict(_Tally)
        self._elapsed = 0.0
        self.requests = 0

    def _tally(self, kernel: KernelEvent) -> _Tally:
        return self._tallies[kernel.name, kernel.location, kernel.cost]

    def kernel_ended(self, request: RequestEvent, kernel: KernelEvent) -> None:
        tally = self._tally(kernel)
        tally.queued.append(kernel.started - kernel.ready)
        tally.ran.append(kernel.ended - kernel.started)
        tally.placements[kernel.placement] += 1

    def request_ended(self, request: RequestEvent) -> None:
        self.requests += 1
        self._elapsed += request.ended - request.started
        reached = request.started
        for kernel in request.critical_path():
            self._tally(kernel).critical += max(0.0, kernel.ended - max(kernel.ready, reached))
            reached = max(reached, kernel.ended)

    def summarize(self, concurrency: int) -> Profile | None:
        """Return the kernels by their share of the critical path, or None if there were none."""
        if not self._tallies or not self._elapsed:
            return None
        rows = [self._row(*key, tally) for key, tally in list(self._tallies.items()) if tally.ran]
        rows.sort(key=lambda row: (-row["critical_share"], -row["run_time"] * row["calls"]))
        return Profile(requests=self.requests, concurrency=concurrency, kernels=rows)

    def _row(self, name: str, location: str | None, cost: int | None, tally: _Tally) -> KernelRow:
        [(placement, _)] = tally.placements.most_common(1)
        run_time = statistics.median(tally.ran)
        return KernelRow(
            name=name,
            location=location,
            placement=placement,
            calls=len(tally.ran),
            queue_time=statistics.median(tally.queued),
            run_time=run_time,
            critical_share=tally.critical / self._elapsed,
            cost=cost,
            advice=advise(placement, cost, run_time),
        )


def advise(placement: str, cost: int | None, run_time: float) -> str | None:
    """Say what is wrong with a kernel's annotation, if anything."""
    takes = f"takes {duration(run_time)}"
    fitting = f"cost={max(1, int(float(f'{run_time / _COST_UNIT:.2g}')))}"
    if placement == "blocking" and run_time < _THREAD_HOP / _WRONG_FACTOR:
        return f"{takes}, less than the hop to its thread: if it never blocks, declare {fitting}"
    if cost is None or placement not in ("inline", "thread"):
        return None
    low, high = sorted((cost * _COST_UNIT, run_time))
    if high < max(low * _WRONG_FACTOR, low + _WRONG_SECONDS):
        return None
    where = "on the loop" if placement == "inline" else "on a thread"
    return f"declares cost={cost} but {takes} {where}: declare {fitting}"
