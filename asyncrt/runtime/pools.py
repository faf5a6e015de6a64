"""Worker threads. They start when needed, end when idle, and never hold up the process's exit."""

import itertools
import math
import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

_IDLE_SECONDS = 10.0


class Job(Protocol):
    def run(self) -> Callable[[], None]:
        """Do the work, without raising. Return the function that reports it done."""


class Pool:
    """With a limit of 0 there are no threads, and `submit` runs the job itself."""

    def __init__(
        self, name: str, limit: float = math.inf, around: AbstractContextManager[None] | None = None
    ) -> None:
        self._around = around or nullcontext()  # each job on a worker
        self._name = name
        self._limit = limit
        self._numbers = itertools.count(1)
        self.reset()

    def reset(self) -> None:
        """Forget every thread and job, as the child of a fork must."""
        self._lock = threading.Lock()
        self._jobs: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._threads: set[threading.Thread] = set()
        self._idle: set[threading.Thread] = set()
        self._spare = 0  # idle workers less queued jobs

    @property
    def queued(self) -> int:
        return max(0, -self._spare)

    def submit(self, job: Job) -> None:
        if not self._limit:
            job.run()()
            return
        with self._lock:
            self._spare -= 1
            if self._spare < 0 and len(self._threads) < self._limit:
                self._add_worker()
            self._jobs.put(job)

    def _add_worker(self) -> None:
        name = f"asyncrt-{self._name}-{next(self._numbers)}"
        thread = threading.Thread(target=self._serve, args=(self._jobs,), name=name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The system has no more threads, so the job waits for one of ours.
            if self._threads:
                return
            self._spare += 1
            raise
        self._threads.add(thread)
        self._spare += 1

    def _serve(self, jobs: queue.SimpleQueue[Job | None]) -> None:
        me = threading.current_thread()
        while True:
            try:
                job = jobs.get(timeout=_IDLE_SECONDS)
            except queue.Empty:
                with self._lock:
                    if jobs is self._jobs and self._spare > 0:
                        self._spare -= 1
                        self._threads.discard(me)
                        self._idle.discard(me)
                        return
                continue
            if job is None:
                return
            self._idle.discard(me)
            with self._around:
                report = job.run()
            # Be idle before reporting, or the next job would start a thread that it does not need.
            with self._lock:
                if jobs is self._jobs:
                    self._spare += 1
                    self._idle.add(me)
            report()
            del job, report

    def close(self) -> list[threading.Thread]:
        """End each worker after the jobs already queued. Return those that end at once."""
        with self._lock:
            for _ in self._threads:
                self._jobs.put(None)
            ending = list(self._idle) if self._spare >= len(self._idle) else []
            self._jobs = queue.SimpleQueue()
            self._threads, self._idle, self._spare = set(), set(), 0
        return ending
