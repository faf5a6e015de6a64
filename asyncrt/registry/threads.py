"""One budget of cores for all the engines that start threads of their own, such as BLAS.

Such an engine splits one call among a thread for each core, and they spin until the last is done.
If a core is busy, that turns microseconds into a time slice of the operating system. So a kernel on
the loop gets one thread, and busy workers divide the cores that the loop leaves. An engine's number
of threads is the whole process's, so it is limited only while a kernel holds a claim.
"""

import os
import threading
from typing import Protocol


def core_count() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class Engine(Protocol):
    ready: bool  # whether `prepare` has nothing slow left to do

    def prepare(self) -> None:
        """Get ready for `limit`, without raising. It is called before each claim."""

    def limit(self, threads: int | None) -> None:
        """Use at most so many threads from now on, or with None as many as usual."""


class ThreadBudget:
    def __init__(self) -> None:
        self.cores = core_count()
        self.engines: list[Engine] = []
        self._lock = threading.Lock()
        self._claimed = 0

    @property
    def ready(self) -> bool:
        """Whether a claim is quick. Until then, claims should be made off the loop."""
        return all(engine.ready for engine in self.engines)

    def claim(self, shares: int) -> None:
        """Take shares of the cores, or give them back if `shares` is negative."""
        for engine in self.engines:
            engine.prepare()
        with self._lock:
            self._claimed = max(0, self._claimed + shares)  # A fork may have reset it.
            self._apply()

    def share(self) -> int:
        """How many cores one busy worker may use for machine code.

        Its threads take small tasks as they come free, so none waits for long on a core that is
        busy. Unlike BLAS, it therefore need not leave a core to the loop.
        """
        return max(1, self.cores // max(1, self._claimed))

    def _apply(self) -> None:
        threads = max(1, (self.cores - 1) // self._claimed) if self._claimed else None
        for engine in self.engines:
            engine.limit(threads)

    def reset_after_fork(self) -> None:
        """Only the thread that forked is left, and the child will not finish its kernel."""
        self._lock = threading.Lock()
        self._claimed = 0
        self._apply()


BUDGET = ThreadBudget()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=BUDGET.reset_after_fork)


class Claim:
    """Holds shares of the cores for the length of a `with`."""

    def __init__(self, shares: int) -> None:
        self.shares = shares

    def __enter__(self) -> None:
        BUDGET.claim(self.shares)

    def __exit__(self, *_: object) -> None:
        BUDGET.claim(-self.shares)


ON_WORKER = Claim(1)
ON_LOOP = Claim(BUDGET.cores)
