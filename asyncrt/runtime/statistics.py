"""The counts behind `Runtime.stats()`."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from asyncrt.runtime.core.request import Measure
from asyncrt.values.errors import Cancelled


@dataclass(slots=True)
class _Batches:
    count: int = 0
    halves: int = 0
    items: int = 0
    max_size: int = 0
    wait: float = 0.0
    max_wait: float = 0.0

    def add(self, other: _Batches) -> None:
        self.count += other.count
        self.halves += other.halves
        self.items += other.items
        self.max_size = max(self.max_size, other.max_size)
        self.wait += other.wait
        self.max_wait = max(self.max_wait, other.max_wait)


@dataclass(slots=True)
class _Sum:
    count: int = 0
    total: float = 0.0
    most: float = 0.0

    def add(self, count: int, total: float, most: float) -> None:
        self.count += count
        self.total += total
        self.most = max(self.most, most)


class Tally:
    """Running totals, in constant memory."""

    def __init__(self) -> None:
        self.requests = {"completed": 0, "failed": 0, "cancelled": 0, "shed": 0}
        self._batches: dict[str, _Batches] = {}
        self._sums: defaultdict[tuple[Measure, str], _Sum] = defaultdict(_Sum)

    def measure(self, what: Measure, label: str, amount: float) -> None:
        if what == "shed":
            self.requests["shed"] += 1
        else:
            self._sums[what, label].add(1, amount, amount)

    def count(self, error: BaseException | None) -> None:
        if error is None:
            self.requests["completed"] += 1
        else:
            self.requests["cancelled" if isinstance(error, Cancelled) else "failed"] += 1

    def count_batch(self, label: str, size: int, wait: float, is_half: bool) -> None:
        batch = _Batches(1, is_half, size, size, wait, wait)
        self._batches.setdefault(label, _Batches()).add(batch)

    def add(self, other: Tally) -> None:
        for name, count in other.requests.items():
            self.requests[name] += count
        for label, batches in other._batches.copy().items():
            self._batches.setdefault(label, _Batches()).add(batches)
        for key, each in other._sums.copy().items():
            self._sums[key].add(each.count, each.total, each.most)

    def counts(self, what: Measure) -> dict[str, int]:
        return {label: each.count for (kind, label), each in self._sums.items() if kind == what}

    def waits(self) -> dict[str, dict[str, float]]:
        return {
            queue: {"count": each.count, "mean": each.total / each.count, "max": each.most}
            for (kind, queue), each in self._sums.items()
            if kind == "wait" and each.count
        }

    def batches(self) -> dict[str, dict[str, Any]]:
        return {
            label: {
                "count": batches.count,
                "halves": batches.halves,
                "mean_size": batches.items / batches.count,
                "max_size": batches.max_size,
                "mean_wait": batches.wait / batches.count,
                "max_wait": batches.max_wait,
            }
            for label, batches in self._batches.items()
        }


def spread(samples: Iterable[float]) -> dict[str, float]:
    ordered = sorted(samples) or [0.0]
    last = len(ordered) - 1
    return {"p50": ordered[last // 2], "p99": ordered[round(last * 0.99)], "max": ordered[last]}
