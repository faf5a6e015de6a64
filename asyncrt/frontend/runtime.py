"""`Runtime`: the threads, limits and settings that loaded programs run with."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Protocol, Self, TypeVar, overload

from asyncrt.compiler.link import DEFAULT_THRESHOLD
from asyncrt.compiler.placement import is_local
from asyncrt.compiler.regions.policy import NativeMode, native_mode
from asyncrt.devices import open_devices
from asyncrt.ir import Program
from asyncrt.observe.events import Observer
from asyncrt.observe.observation import Observation
from asyncrt.registry.threads import core_count
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.loaded import LoadedProgram
from asyncrt.runtime.settings import MAX_THREADS, Settings
from asyncrt.runtime.tiering import CompileMode, compile_mode

if TYPE_CHECKING:
    from _typeshed import StrPath


class _Bindable(Protocol):
    def _bind_to(self, runtime: Runtime) -> Any: ...


_Traced = TypeVar("_Traced", bound=_Bindable)


class Runtime:
    """Owns the work queues. It needs no running loop until a function is called.

    - `threads`: workers for costly kernels, by default one for each core. With 0 there are no
      threads at all, and a run is deterministic.
    - `max_threads`: the most threads for kernels that block. Further ones queue.
    - `cost_threshold`: the highest fixed cost that runs inline, where a program sets none.
    - `compile`: "auto", "always" or "never". `ASYNCRT_COMPILE` sets the default.
    - `native`: the same choice for compiling tensor ops to machine code, and `ASYNCRT_NATIVE`.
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
        max_threads: int = MAX_THREADS,
        native: NativeMode | None = None,
    ) -> None:
        if max_queued is not None and max_in_flight is None:
            raise ValueError("max_queued needs max_in_flight: without it no request ever waits")
        observers = tuple(map(_observer, observers))
        settings = Settings(
            threads=core_count() if threads is None else _count("threads", threads, 0),
            max_threads=_count("max_threads", max_threads, 1),
            cost_threshold=_count("cost_threshold", cost_threshold, 0),
            compile=compile_mode(compile),
            native=native_mode(native),
            max_in_flight=_limit("max_in_flight", max_in_flight, 1),
            max_queued=_limit("max_queued", max_queued, 0),
            devices=open_devices(devices or {}),
            observers=observers,
            meters=[observer._measure for observer in observers],
            observe=Observation,
        )
        self._engine = Engine(settings)
        for observer in observers:
            observer._watch(self._engine.stats)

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
        outside_assets: bool = False,
    ) -> LoadedProgram: ...

    def load(self, source: Any, **options: Any) -> Any:
        """As `asyncrt.load`, on this runtime. Given a `Function`, return it bound here."""
        if not hasattr(type(source), "_bind_to"):
            return self._load(source, **options)
        if options:
            raise TypeError(f"a function takes no {', '.join(options)}")
        return source._bind_to(self)

    def _load(
        self,
        source: StrPath | Program,
        *,
        tags: str | Iterable[str] | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        fallback: str | None = None,
        device: str | None = None,
        outside_assets: bool = False,
    ) -> LoadedProgram:
        if fallback not in (None, "tensorflow"):
            raise ValueError(f"fallback must be None or 'tensorflow', not {fallback!r}")
        if not isinstance(source, Program | str | os.PathLike):
            raise TypeError(f"load takes a path or a Program, not {type(source).__name__}")
        options: dict[str, Any] = {
            "tags": None if tags is None else [tags] if isinstance(tags, str) else list(tags),
            "inputs": inputs and dict(inputs),
            "outputs": outputs and dict(outputs),
            "fallback": fallback,
            "outside_assets": outside_assets,
        }
        if isinstance(source, Program):
            program = source
        else:
            from asyncrt.formats.files import read_program

            program = read_program(source, **options)
        if device is None or is_local(device):
            return LoadedProgram(self._engine, program, fallback)
        from asyncrt.devices.replicas import Replicas

        return Replicas(self._engine, program, source, options, device)

    def stats(self) -> dict[str, Any]:
        """Return request counts, queue depths, batch figures and loop lag. Times are in seconds."""
        return self._engine.stats()

    async def quiesce(self) -> None:
        """Wait until no request is in flight or queued on this loop."""
        await self._engine.state().quiesce()

    async def aclose(self, timeout: float | None = 30.0) -> None:
        """Refuse new requests, give accepted ones `timeout` seconds, then cancel what is left."""
        await self._engine.close(timeout)

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, kind: type[BaseException] | None, *_: object) -> None:
        interrupted = kind is not None and not issubclass(kind, Exception)
        await (self.aclose(0) if interrupted else self.aclose())


def _count(name: str, value: int, least: int) -> int:
    if not isinstance(value, int) or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}, not {value!r}")
    return value


def _limit(name: str, value: int | None, least: int) -> float:
    return math.inf if value is None else _count(name, value, least)


def _observer(given: object) -> Observer:
    if not isinstance(given, Observer):
        raise TypeError(f"an observer must be an asyncrt.Observer, not {given!r}")
    return given


_default: dict[None, Runtime] = {}


def default_runtime() -> Runtime:
    return _default.get(None) or _default.setdefault(None, Runtime())


def default_engine() -> Engine:
    return default_runtime()._engine


def load(
    source: StrPath | Program,
    *,
    tags: str | Iterable[str] | None = None,
    inputs: Mapping[str, str] | None = None,
    outputs: Mapping[str, str] | None = None,
    fallback: str | None = None,
    device: str | None = None,
    outside_assets: bool = False,
) -> LoadedProgram:
    """Load a program, with its own variables and resources, on the default runtime.

    `source` is a `Program`, an MLIR, BEF or GraphDef file, or a SavedModel folder. `tags` picks a
    SavedModel's graph. `inputs` and `outputs` name a frozen graph's tensors. With
    `fallback="tensorflow"`, TensorFlow runs the ops that asyncrt lacks. `device` runs the whole
    program on a device's workers. `outside_assets=True` lets a SavedModel's assets be links to
    files outside its folder. Raises `ProgramError` for input that cannot be loaded.
    """
    return default_runtime().load(
        source,
        tags=tags,
        inputs=inputs,
        outputs=outputs,
        fallback=fallback,
        device=device,
        outside_assets=outside_assets,
    )
