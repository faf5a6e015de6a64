"""`asyncrt.benchmark`: the harness, from Python."""

import functools
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from asyncrt.bench import exports
from asyncrt.bench.clock import Clock
from asyncrt.bench.document import Document, Percentiles, Requests, passed
from asyncrt.bench.inputs import generate_inputs
from asyncrt.bench.recording import Recording
from asyncrt.bench.session import Session, check_target
from asyncrt.bench.settings import DURATION, TIMEOUT, WARMUP, Settings, parse_budgets
from asyncrt.bench.tables import warnings
from asyncrt.bench.text import report_text
from asyncrt.formats.files import write_whole
from asyncrt.runtime.function import LoadedFunction


class BenchmarkResult:
    """What `benchmark` measured. `str` gives the report, and `data` all that the JSON holds."""

    def __init__(self, data: Document, recording: Recording) -> None:
        self.data = data
        self.latency: Percentiles = data["latency"]
        self.requests: Requests = data["requests"]
        self.throughput: float = data["throughput"]
        self.peak: float | None = data["peak"]
        self.passed: bool = passed(data)
        self.warnings: list[str] = list(warnings(data))
        self._recording = recording

    def __str__(self) -> str:
        return "\n".join([report_text(self.data), *(f"warning: {w}" for w in self.warnings)])

    def __repr__(self) -> str:
        return f"<BenchmarkResult of {self.data['target']!r}: {self.latency}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.json` or `.html` file, or HdrHistogram's `.hlog`."""
        match Path(path).suffix.lower():
            case ".json":
                write_whole(path, exports.to_json(self.data))
            case ".html":
                write_whole(path, exports.to_html(self.data))
            case ".hlog":
                write_whole(path, exports.to_hdr(self._recording))
            case _:
                raise ValueError(f"{os.fspath(path)} must end in .json, .html or .hlog")


async def benchmark(
    target: Callable[..., Awaitable[object]],
    /,
    *,
    args: Sequence[Any] = (),
    kwargs: Mapping[str, Any] | None = None,
    rate: float | Iterable[float] | None = None,
    concurrency: int | Iterable[int] | None = None,
    duration: float = DURATION,
    warmup: float = WARMUP,
    timeout: float = TIMEOUT,
    arrivals: Literal["poisson", "uniform"] = "poisson",
    seed: int = 0,
    budget: str | Iterable[str] | None = None,
    find_peak: bool = False,
    profile: bool = True,
) -> BenchmarkResult:
    """Measure `await target(*args, **kwargs)` under load, on the running loop.

    The options are those of `asyncrt bench`, with times in seconds. Several rates or concurrencies
    make a sweep. A loaded function that is given no inputs gets them from its signature.
    """
    settings = Settings(
        rates=_each(rate),
        concurrencies=_each(concurrency),
        duration=duration,
        warmup=warmup,
        timeout=timeout,
        arrivals=arrivals,
        seed=seed,
        budgets=parse_budgets(_each(budget)),
        find_peak=find_peak,
        profile=profile,
    )
    name = getattr(target, "__qualname__", None) or repr(target)
    if isinstance(target, LoadedFunction):
        if not args and not kwargs:
            args = list(generate_inputs(target, seed).values())
        target._convention.arguments(args, dict(kwargs or {}))  # refuses inputs that do not fit
    if not callable(target):
        raise TypeError(f"benchmark takes an async callable, not {type(target).__name__}")
    request = functools.partial(target, *args, **(kwargs or {}))
    check_target(request, name)
    session = Session(request, name, settings, Clock())
    return BenchmarkResult(await session.run(), session.recording)


def _each(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
