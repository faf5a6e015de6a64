"""One model's versions, kept in step with its base path.

Each look at the base path gives the *wanted* versions: those there that the policy chooses. A
wanted version is loaded. One that is no longer wanted keeps serving until a wanted one is
available, or until none is wanted at all, and is freed after its last request. The swap itself is
one step on the loop, so every request finds a version.

    START -> LOADING -> AVAILABLE -> UNLOADING -> END
                |                                  ^
                +--- failed at every attempt ------+

A version that has failed stays wanted, and so is not tried again until it has gone and returned.
"""

import asyncio
import contextlib
import enum
from collections.abc import Coroutine
from contextvars import Context
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asyncrt.serve import metrics
from asyncrt.serve.models.config import ModelConfig
from asyncrt.serve.models.loader import Loader, free
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.storage import find_versions
from asyncrt.serve.status import Code, StatusError, invalid, log, status_of

_MOST_ENDED = 100  # versions that stay in the status and the metrics after their end


class State(enum.IntEnum):
    START = 10
    LOADING = 20
    AVAILABLE = 30
    UNLOADING = 40
    END = 50


@dataclass(eq=False)
class Version:
    number: int
    path: Path
    state: State = State.START
    error: StatusError | None = None  # of the last attempt to load it
    servable: Servable | None = None
    loading: asyncio.Task[None] | None = None


class Model:
    """`config` is None once the model has been taken off the list. Its status stays."""

    def __init__(self, name: str, loader: Loader) -> None:
        self.name = name
        self.config: ModelConfig | None = None
        self.has_served = False
        # With this set, a broken version gives way to an older one even if none is serving.
        self.falls_back = False
        self.latest: Servable | None = None
        self._loader = loader
        self._found: dict[int, Path] = {}
        self._wanted: dict[int, Version] = {}
        self._serving: dict[int, Version] = {}
        self._history: dict[int, Version] = {}  # the newest record of each number
        self._changed = asyncio.Event()
        self._reconfigured = asyncio.Event()
        self._tasks: set[asyncio.Task[None]] = set()
        self._watcher: asyncio.Task[None] | None = None
        self._complaint = ""

    def configure(self, config: ModelConfig | None) -> None:
        self.config = config
        if config is None:
            self.has_served = False
            self._follow({})
        elif self._watcher is None or self._watcher.done():
            self._watcher = self._start(self._watch())
        self._reconfigured.set()

    def choose(self, number: int | None, label: str | None) -> Servable:
        """Return the version for a request, by default the highest that is available."""
        if label is not None:
            number = self.config.labels.get(label) if self.config else None
            if number is None:
                raise invalid(f"the model {self.name!r} has no version label {label!r}")
        if number is None:
            servable = self.latest
        else:
            servable = self._serving[number].servable if number in self._serving else None
        if servable is None:
            raise not_found(self.name, number)
        return servable

    def available(self) -> list[int]:
        return sorted(self._serving)

    def versions(self) -> list[Version]:
        """Return every version that has a state, newest first."""
        return [version for _, version in sorted((self._history | self._serving).items())][::-1]

    async def wait_until_available(self, *, retries: bool = True) -> None:
        """Wait until each wanted version has had an attempt, and one of them is serving."""
        while True:
            if self.config is None:
                raise StatusError(Code.ABORTED, f"the model {self.name!r} was removed")
            wanted = self._wanted.values()
            failed = [v for v in wanted if v.error and (v.state is State.END or not retries)]
            if failed and (len(failed) == len(wanted) or not self.falls_back):
                assert failed[0].error is not None
                raise StatusError(failed[0].error.code, failed[0].error.message)
            if self.latest and all(v.error or v.state is State.AVAILABLE for v in wanted):
                return
            await self._changed.wait()

    async def close(self, seconds: float) -> None:
        """Unload every version, and after `seconds` cancel the requests that are left."""
        self.configure(None)
        if self._watcher is not None:
            self._watcher.cancel()
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await asyncio.gather(*self._tasks, return_exceptions=True)

    async def _watch(self) -> None:
        interval = self._loader.settings.file_system_poll_wait_seconds
        while (config := self.config) is not None:
            self._reconfigured.clear()
            await self._look(config)
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(interval if interval > 0 else None):
                    await self._reconfigured.wait()

    async def _look(self, config: ModelConfig) -> None:
        try:
            found = await asyncio.to_thread(find_versions, config.base_path)
        except OSError as error:  # A mount that has gone away is no reason to stop serving.
            self._complain(f"cannot read {config.base_path}: {error.strerror}")
            return
        if self.config != config:
            return
        self._follow(found)
        if not self._wanted:
            self._complain(f"{config.base_path} has no version to serve")
        elif missing := sorted((config.policy.specific or set()) - found.keys()):
            self._complain(f"{config.base_path} lacks the versions {missing}")
        else:
            self._complaint = ""

    def _complain(self, problem: str) -> None:
        if problem != self._complaint:
            self._complaint = problem
            log.warning("%s: %s; waiting for that to change", self.name, problem)

    def _follow(self, found: dict[int, Path]) -> None:
        """Start and stop whatever makes the versions match those that were `found`."""
        self._found = found
        before, self._wanted = self._wanted, {}
        left = dict(found)
        while self.config and (numbers := self.config.policy.choose(left)):
            for number in numbers:
                self._wanted[number] = self._want(number, left.pop(number), before)
            if not (self.falls_back and all(v.error for v in self._wanted.values())):
                break
        for number, version in before.items():
            if self._wanted.get(number) is not version and version.loading is not None:
                version.state = State.END
                version.loading.cancel()
        self._retire_unwanted()
        self.latest = self._serving[max(self._serving)].servable if self._serving else None
        self.has_served |= self.latest is not None
        self._changed.set()
        self._changed = asyncio.Event()

    def _want(self, number: int, path: Path, before: dict[int, Version]) -> Version:
        for known in (before.get(number), self._serving.get(number)):
            if known is not None and known.path == path:
                return known
        self._history.pop(number, None)
        version = self._history[number] = Version(number, path)
        version.loading = self._start(self._load(version))
        self._forget_old()
        return version

    def _retire_unwanted(self) -> None:
        unwanted = [v for n, v in sorted(self._serving.items()) if self._wanted.get(n) is not v]
        if self._wanted and len(unwanted) == len(self._serving):
            unwanted = unwanted[:-1]  # The highest serves until a wanted one can.
        for version in unwanted:
            self._retire(version)

    def _retire(self, version: Version) -> None:
        del self._serving[version.number]
        version.state = State.UNLOADING
        self._start(self._unload(version))

    def _forget_old(self) -> None:
        ended = [number for number, v in self._history.items() if v.state is State.END]
        for number in ended[:-_MOST_ENDED]:
            del self._history[number]
            self._loader.metrics.forget(self.name, str(number))

    async def _load(self, version: Version) -> None:
        settings = self._loader.settings
        pause = max(settings.load_retry_interval_micros, 0) / 1e6
        version.state = State.LOADING
        for left in reversed(range(settings.max_num_load_retries + 1)):
            await self._attempt(version)
            if version.error is None or not left:
                break
            log.error("%s; trying again in %g s", self._failure(version), pause)
            self._follow(self._found)
            await asyncio.sleep(pause)
        version.loading = None
        if version.error is None:
            if replaced := self._serving.get(version.number):  # The base path has changed.
                self._retire(replaced)
            version.state = State.AVAILABLE
            self._serving[version.number] = version
            log.info("%s is available", version.servable)
        else:
            version.state = State.END
            log.error("%s", self._failure(version))
        self._follow(self._found)

    async def _attempt(self, version: Version) -> None:
        try:
            version.servable = await self._loader.load(self.name, version.number, version.path)
            version.error, code = None, Code.OK
        except Exception as error:
            status = status_of(error)
            # A copy, since the traceback of the first would keep the model in memory.
            version.error, code = StatusError(status.code, status.message), status.code
        self._loader.metrics.count(metrics.LOADS, (self.name, str(version.number), code.name))

    def _failure(self, version: Version) -> str:
        return f"{self.name} version {version.number} failed to load: {version.error}"

    async def _unload(self, version: Version) -> None:
        assert version.servable is not None
        await version.servable.close()
        last_reference, version.servable = [version.servable], None
        try:
            await free(last_reference)
        finally:
            version.state = State.END
            log.info("%s version %d is unloaded", self.name, version.number)

    def _start(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        # An empty context, since the work outlives the request that may have caused it.
        task = asyncio.create_task(work, context=Context())
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task


def not_found(name: str, number: int | str | None) -> StatusError:
    """Some clients look for these very words."""
    request = f"Latest({name})" if number is None else f"Specific({name}, {number})"
    return StatusError(Code.NOT_FOUND, f"Servable not found for request: {request}")
