"""What a runtime is given: its limits, and the two things that plug into it."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from asyncrt.compiler.link import DEFAULT_THRESHOLD
from asyncrt.compiler.regions.policy import NativeMode
from asyncrt.registry.threads import core_count
from asyncrt.runtime.core.frame import Frame
from asyncrt.runtime.core.request import Measure, Request
from asyncrt.runtime.launch.base import InnerLauncher
from asyncrt.runtime.tiering import CompileMode

MAX_THREADS = 256


class Observation(Protocol):
    """Watches one request, from its admission on."""

    frame_type: type[Frame]  # that the request's calls must run in

    def end(self, request: Request) -> None: ...


@dataclass(frozen=True)
class Settings:
    threads: int = field(default_factory=core_count)
    max_threads: int = MAX_THREADS
    cost_threshold: int = DEFAULT_THRESHOLD
    compile: CompileMode = "auto"
    native: NativeMode = "auto"
    max_in_flight: float = math.inf
    max_queued: float = math.inf
    devices: Mapping[str, InnerLauncher] = field(default_factory=dict)
    observers: Sequence[Any] = ()
    meters: Sequence[Callable[[Measure, str, float], None]] = ()  # of what `stats()` adds up
    observe: Callable[[Request, Sequence[Any]], Observation] | None = None  # with those observers
