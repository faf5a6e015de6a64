"""`Runtime`: the threads, limits and settings that loaded programs run with."""

from __future__ import annotations

import asyncio
import contextlib
import math
import os
import weakref
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, cast, get_args, overload

from asyncrt.compiler import blas
from asyncrt.compiler.link import DEFAULT_THRESHOLD, CompileMode
from asyncrt.ir import Program
from asyncrt.runtime.devices import open_devices
from asyncrt.runtime.lane import Lane
from asyncrt.runtime.loaded import LoadedProgram
from asyncrt.runtime.observers import Observer
from asyncrt.runtime.pools import Pool
from asyncrt.runtime.statistics import Tally, spread
from asyncrt.runtime.timers import Timers

if TYPE_CHECKING:
    from _typeshed import StrPath

_COMPILE_VARIABLE = "ASYNCRT_COMPILE"
_JOIN_SECONDS = 0.1  # an idle thread ends in microseconds


class _Bindable(Protocol):
    def _bind_to(self, runtime: Runtime) -> Any: ...


_Traced = TypeVar("_Traced", bound=_Bindable)


class Runtime:
    """Owns the work queues. It needs no running loop until a function is called.

    - `threads`: workers for costly kernels, by default one for each core. With 0 there are no
      threads at all, and a run is deterministic.
    - `cost_threshold`: the highest fixed cost that runs inline, where a program sets none.
    - `compile`: "auto", "always" or "never". `ASYNCRT_COMPILE` sets the default.
    - `max_in_flight`, `max_queued`: requests beyond the first limit wait in order, and those beyond
      the second raise `Overloaded`. Each loop has its own counts.
    - `devices`: executors and Dask clients by name. They remain the caller's to shut down.
    - `observers`: `Observer`s of every request.
    """

    def __init__(
        self,
        *,
        threads: int | None = None,
        cost_threshold: int = DEFAULT_THRESHOLD,
        compile: CompileMode | None = None,
        max_in_flight: int | None = None,
        max_queued: int | None = None,
        devices: Mapping[str, Any] | None = None,
        observers: Iterable[Observer] = (),
    ) -> None:
        self._threads = blas.core_count() if threads is None else _count("threads", threads, 0)
        self._threshold = _count("cost_threshold", cost_threshold, 0)
        self._mode = _compile_mode(compile)
        self._max_in_flight = _limit("max_in_flight", max_in_flight, 1)
        self._max_queued = _limit("max_queued", max_queued, 0)
        if max_queued is not None and max_in_flight is None:
            raise ValueError("max_queued needs max_in_flight: without it no request ever waits")
        self._devices = open_devices(devices or {})
        self._observers = tuple(observers)
        for observer in self._observers:
            if not isinstance(observer, Observer):
                raise TypeError(f"an observer must be an asyncrt.Observer, not {observer!r}")
        self._compute_pool = Pool("compute", self._threads, blas.ON_WORKER)
        self._blocking_pool = Pool("blocking", math.inf if self._threads else 0)
        self._timers = Timers()
        self._lanes: dict[asyncio.AbstractEventLoop, Lane] = {}
        self._retired = Tally()  # of the lanes whose loops have closed
        self._closed = False
        _runtimes.add(self)

    @overload
    def load(self, source: _Traced) -> _Traced: ...

    @overload
    def load(
        self,
        source: StrPath | Program,
        *,
        tags: str | Iterable[str] | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        fallback: str | None = None,
        device: str | None = None,
    ) -> LoadedProgram: ...

    def load(self, source: Any, **options: Any) -> Any:
        """As `asyncrt.load`, on this runtime. Given a traced function, return it bound here."""
        if not hasattr(type(source), "_bind_to"):
            return LoadedProgram._load(self, source, **options)
        if options:
            raise TypeError(f"a traced function takes no {', '.join(options)}")
        return source._bind_to(self)

    def stats(self) -> dict[str, Any]:
        """Return request counts, queue depths, batch figures and loop lag. Times are in seconds."""
        lanes = list(self._lanes.values())
        total = Tally()
        for tally in (self._retired, *(lane.tally for lane in lanes)):
            total.add(tally)
        batchers = [batcher for lane in lanes for batcher in list(lane.batchers.values())]
        return {
            "requests": {**total.requests, "in_flight": sum(len(lane.running) for lane in lanes)},
            "queues": {
                "admission": sum(len(lane.queued) for lane in lanes),
                "inline": sum(len(lane.scheduler.queue) for lane in lanes),
                "threads": self._compute_pool.queued + self._blocking_pool.queued,
                "batches": sum(map(len, batchers)),
            },
            "batches": total.batches(),
            "loop_lag": spread(lag for lane in lanes for lag in lane.scheduler.lags.copy()),
        }

    async def quiesce(self) -> None:
        """Wait until no request is in flight or queued on this loop."""
        await self._lane().quiesce()

    async def aclose(self, timeout: float | None = 30.0) -> None:
        """Refuse new requests, give accepted ones `timeout` seconds, then cancel what is left."""
        lane = self._lane()
        self._closed = True
        for each in list(self._lanes.values()):
            each.closed = True
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await lane.quiesce()
        finally:
            lane.cancel_all()
            try:
                await lane.quiesce()
            finally:
                for owner in (self._compute_pool, self._blocking_pool, self._timers):
                    for thread in owner.close():
                        thread.join(_JOIN_SECONDS)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        interrupted = kind is not None and not issubclass(kind, Exception)
        await (self.aclose(0) if interrupted else self.aclose())

    def _lane(self) -> Lane:
        loop = asyncio.get_running_loop()
        lane = self._lanes.get(loop)
        if lane is None:
            for other in list(self._lanes):
                if other.is_closed() and (retired := self._lanes.pop(other, None)):
                    self._retired.add(retired.tally)
            lane = self._lanes[loop] = Lane(self, loop)
        return lane

    def _reset_after_fork(self) -> None:
        self._lanes = {}
        for owner in (self._compute_pool, self._blocking_pool, self._timers):
            owner.reset()


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return value


def _limit(name: str, value: int | None, least: int) -> float:
    return math.inf if value is None else _count(name, value, least)


def _compile_mode(given: str | None) -> CompileMode:
    mode = given if given is not None else os.environ.get(_COMPILE_VARIABLE) or "auto"
    if mode not in get_args(CompileMode):
        name = _COMPILE_VARIABLE if given is None else "compile"
        raise ValueError(f"{name} must be 'auto', 'always' or 'never', not {mode!r}")
    return cast(CompileMode, mode)


_runtimes: weakref.WeakSet[Runtime] = weakref.WeakSet()
_default: dict[None, Runtime] = {}


def default_runtime() -> Runtime:
    return _default.get(None) or _default.setdefault(None, Runtime())


def _reset_after_fork() -> None:
    for runtime in _runtimes:
        runtime._reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)


def load(
    source: StrPath | Program,
    *,
    tags: str | Iterable[str] | None = None,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    fallback: str | None = None,
    device: str | None = None,
) -> LoadedProgram:
    """Load a program, with its own variables and resources, on the default runtime.

    `source` is a `Program`, an MLIR, BEF or GraphDef file, or a SavedModel folder. `tags` picks a
    SavedModel's graph. `inputs` and `outputs` name a frozen graph's tensors. With
    `fallback="tensorflow"`, TensorFlow runs the ops that asyncrt lacks. `device` runs the whole
    program on a device's workers. Raises `ProgramError` for input that cannot be loaded.
    """
    return default_runtime().load(
        source, tags=tags, inputs=inputs, outputs=outputs, fallback=fallback, device=device
    )
