"""`--workers N`: a supervisor that keeps N serving processes running.

Each worker loads the models for itself and binds the same ports, among which the kernel spreads
connections. The supervisor serves nothing. It replaces a worker that dies, passes a reload on to
all of them, and sums their metrics. It keeps the last counts of a dead worker, so that the sums
never fall.
"""

import asyncio
import contextlib
import functools
import socket
from collections.abc import Callable, Sequence

from asyncrt.serve.channel import Channel, Methods
from asyncrt.serve.metrics import Snapshot, add_snapshots, without_gauges
from asyncrt.serve.models.config import ModelConfig, read_model_configs
from asyncrt.serve.settings import Settings
from asyncrt.serve.status import StatusError, log
from asyncrt.values.errors import ProgramError

_COUNT_SECONDS = 1.0  # how often counts are fetched
_FETCH_SECONDS = 5.0  # how long that may take. Prometheus waits twice as long for a page.
_LONGEST_PAUSE = 30.0  # before replacing a worker that could not start
_EXIT_SECONDS = 3.0  # beyond the time for draining


class _Worker:
    def __init__(self) -> None:
        self.process: asyncio.subprocess.Process
        self.channel: Channel
        self.counts: Snapshot = {}
        self.has_started = False
        self.problem: str | None = None  # why it could not start


class Supervisor:
    """`command` starts a worker once the number of its channel's descriptor is appended."""

    def __init__(
        self, command: Sequence[str], count: int, settings: Settings, configs: list[ModelConfig]
    ) -> None:
        self._command = command
        self._count = count
        self._settings = settings
        self._configs = configs
        self._workers: set[_Worker] = set()
        self._dead_counts: Snapshot = {}
        self._all_started = asyncio.Event()

    async def run(self, say: Callable[[str], None]) -> None:
        """Serve until cancelled. Raises `ProgramError` if the first workers cannot start."""
        tasks = [asyncio.create_task(self._keep_one()) for _ in range(self._count)]
        tasks.append(asyncio.create_task(self._announce_and_count(say)))
        try:
            await asyncio.gather(*tasks)
        finally:
            for task in tasks:
                task.cancel()
            await self._stop_all()

    async def _announce_and_count(self, say: Callable[[str], None]) -> None:
        await self._all_started.wait()
        with contextlib.suppress(StatusError):
            say(await next(iter(self._workers)).channel.call("announcement"))
        while True:
            await asyncio.sleep(_COUNT_SECONDS)
            await asyncio.gather(*map(_fetch_counts, self._workers))

    async def _keep_one(self) -> None:
        pause = 0.0
        while True:
            worker = await self._spawn()
            status = await worker.process.wait()
            worker.channel.close()
            self._workers.remove(worker)
            self._dead_counts = add_snapshots([self._dead_counts, without_gauges(worker.counts)])
            ending = worker.problem or f"worker {worker.process.pid} ended with status {status}"
            if not (worker.has_started or self._all_started.is_set()):
                raise ProgramError(ending)
            pause = 0 if worker.has_started else min(2 * pause + 1, _LONGEST_PAUSE)
            log.error("%s; starting another%s", ending, f" in {pause:g} s" if pause else "")
            await asyncio.sleep(pause)

    async def _spawn(self) -> _Worker:
        worker = _Worker()
        methods: Methods = {
            "join": self._join,
            "started": functools.partial(self._started, worker),
            "metrics": self._metrics,
            "reload": self._reload,
        }
        ours, theirs = socket.socketpair()
        with theirs:
            worker.channel = await Channel.open(ours, methods)
            worker.process = await asyncio.create_subprocess_exec(
                *self._command,
                str(theirs.fileno()),
                pass_fds=[theirs.fileno()],
                start_new_session=True,  # Ctrl-C is for the supervisor, which tells them once.
            )
        self._workers.add(worker)
        return worker

    async def _stop_all(self) -> None:
        processes = [worker.process for worker in self._workers]
        try:
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    process.terminate()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(self._settings.drain_seconds + _EXIT_SECONDS):
                    await asyncio.gather(*(process.wait() for process in processes))
        finally:
            for process in processes:
                with contextlib.suppress(ProcessLookupError):
                    process.kill()
                await process.wait()

    # What workers call

    async def _join(self) -> tuple[list[ModelConfig], bool]:
        """Return the models to serve, and whether the other workers already serve them."""
        settings = self._settings
        if settings.model_config_file and settings.model_config_file_poll_wait_seconds > 0:
            with contextlib.suppress(ProgramError):
                self._configs = read_model_configs(settings.model_config_file)
        return self._configs, self._all_started.is_set()

    async def _started(self, worker: _Worker, problem: str | None) -> None:
        worker.problem, worker.has_started = problem, problem is None
        if sum(each.has_started for each in self._workers) == self._count:
            self._all_started.set()

    async def _metrics(self) -> Snapshot:
        await asyncio.gather(*map(_fetch_counts, self._workers))
        return add_snapshots([self._dead_counts, *(worker.counts for worker in self._workers)])

    async def _reload(self, configs: list[ModelConfig]) -> None:
        """Every worker checks the labels before any changes, so that they never come to differ."""
        serving = [worker for worker in self._workers if worker.has_started]
        await asyncio.gather(*(worker.channel.call("check", configs) for worker in serving))
        self._configs = configs
        await asyncio.gather(*(w.channel.call("reload", configs) for w in self._workers))


async def _fetch_counts(worker: _Worker) -> None:
    """Keep the last counts of a worker that is stuck, or has just died."""
    with contextlib.suppress(StatusError, TimeoutError):
        async with asyncio.timeout(_FETCH_SECONDS):
            worker.counts = await worker.channel.call("snapshot")
