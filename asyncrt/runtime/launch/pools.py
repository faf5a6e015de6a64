"""Worker threads. They start when needed, end when idle, and never hold up the process's exit."""

import functools
import itertools
import queue
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Protocol

from asyncrt.runtime.core.clock import FineTimers
from asyncrt.runtime.core.request import Member
from asyncrt.runtime.core.terms import durations
from asyncrt.runtime.launch.queues import WaitQueue
from asyncrt.values.errors import Overloaded

_IDLE_SECONDS = 10.0
_STALL_SECONDS = 1.0


class Job(Member, Protocol):
    def run(self) -> Callable[[], None]:
        """Do the work, without raising. Return the function that reports it done."""

    def refuse(self, error: BaseException) -> None: ...


def _refuse(job: Job, error: Overloaded) -> None:
    job.request.scheduler.post(functools.partial(job.refuse, error))


class Pool:
    """At most `limit` workers, and a queue for the jobs that find none idle.

    Jobs that wait for each other could fill a pool and never end. So a pool that is given `timers`
    starts one worker more whenever jobs have been queued for a second in which none has ended.
    """

    def __init__(
        self,
        name: str,
        limit: int,
        around: AbstractContextManager[None] | None = None,
        timers: FineTimers | None = None,
    ) -> None:
        self._timers = timers
        self._around = around or nullcontext()  # each job on a worker
        self._name = name
        self._limit = limit
        self._numbers = itertools.count(1)
        self.reset()

    def reset(self) -> None:
        """Forget every thread and job, as the child of a fork must."""
        self._lock = threading.Lock()
        self._waiting = WaitQueue[Job]("threads", self._limit, durations(), _refuse)
        # A job goes in here only when a worker is sure to take it at once.
        self._handed: queue.SimpleQueue[Job | None] = queue.SimpleQueue()
        self._threads: set[threading.Thread] = set()
        self._idle: set[threading.Thread] = set()
        self._spare = 0  # idle workers that no job has been given to
        self._progressed: bool | None = None  # a job has ended; None unless a check is on its way

    @property
    def queued(self) -> int:
        return len(self._waiting)

    def submit(self, job: Job, timeout: float | None) -> None:
        """Raises `Overloaded` for a job that cannot wait, and `RuntimeError` with no thread."""
        with self._lock:
            if not self._spare and len(self._threads) < self._limit:
                self._add_worker()
            if self._spare:
                self._spare -= 1
                self._handed.put(job)
                self._waiting.serve(job, job.request.scheduler.now())
                return
            if error := self._waiting.refusal(job, timeout):
                raise error
            self._waiting.add(job, timeout)
            if self._progressed is None:
                self._check_later()

    def withdraw(self, job: Job) -> bool:
        """Take a job out of the queue. Return whether it was there."""
        with self._lock:
            return self._waiting.remove(job) is not None

    def _check_later(self) -> None:
        if self._timers is not None:
            self._progressed = False
            self._timers.call_later(_STALL_SECONDS, self._check_progress)

    def _check_progress(self) -> None:
        with self._lock:
            stalled, self._progressed = self._progressed is False, None
            if self._waiting and stalled:
                self._add_worker()
                self._serve_next()
            if self._waiting:
                self._check_later()

    def _serve_next(self) -> None:
        self._waiting.shed()
        if self._waiting and self._spare:
            self._spare -= 1
            self._handed.put(self._waiting.serve_first())

    def _add_worker(self) -> None:
        name = f"asyncrt-{self._name}-{next(self._numbers)}"
        thread = threading.Thread(target=self._serve, args=(self._handed,), name=name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # The system has no more threads, so the job waits for one of ours.
            if self._threads:
                return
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
                    if jobs is self._handed and self._spare:
                        self._spare -= 1
                        self._threads.discard(me)
                        self._idle.discard(me)
                        return
                continue
            if job is None:
                return
            self._idle.discard(me)
            now = job.request.scheduler.now
            started = now()
            with self._around:
                report = job.run()
            # Be idle before reporting, or the next job would start a thread that it does not need.
            with self._lock:
                self._waiting.turns.append(now() - started)
                surplus = jobs is self._handed and len(self._threads) > self._limit
                if self._progressed is False:
                    self._progressed = True
                if surplus:
                    self._threads.discard(me)
                elif jobs is self._handed:
                    self._spare += 1
                    self._idle.add(me)
                    if self._waiting:
                        self._serve_next()
            report()
            del job, report
            if surplus:
                return

    def close(self) -> list[threading.Thread]:
        """End each worker after the jobs already queued. Return those that end at once."""
        with self._lock:
            while self._waiting:
                self._handed.put(self._waiting.serve_first())
            for _ in self._threads:
                self._handed.put(None)
            ending = list(self._idle) if self._spare >= len(self._idle) else []
            self._handed = queue.SimpleQueue()
            self._threads, self._idle, self._spare = set(), set(), 0
        return ending
