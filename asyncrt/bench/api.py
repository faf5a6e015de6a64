"""`asyncrt.benchmark`: the harness, from Python."""

import contextlib
import os
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from asyncrt.bench import exports
from asyncrt.bench.calls import Arguments
from asyncrt.bench.clock import Clock
from asyncrt.bench.document import Document, Percentiles, Requests, passed
from asyncrt.bench.inputs import generate_inputs
from asyncrt.bench.opening import Opened, checked_calls, compile_ahead, is_url, manager_of, open_url
from asyncrt.bench.recording import Recording
from asyncrt.bench.session import Session
from asyncrt.bench.settings import DURATION, TIMEOUT, WARMUP, Settings, parse_budgets
from asyncrt.bench.tables import warnings
from asyncrt.bench.text import report_text
from asyncrt.formats.files import write_whole
from asyncrt.runtime.function import LoadedFunction


class BenchmarkResult:
    """What `benchmark` measured. `str` gives the report, and `data` all that the JSON holds."""

    def __init__(self, data: Document, recordings: list[Recording], reported: Recording) -> None:
        self.data = data
        self.latency: Percentiles = data["latency"]
        self.requests: Requests = data["requests"]
        self.throughput: float = data["throughput"]
        self.peak: float | None = data["peak"]
        self.passed: bool = passed(data)
        self.warnings: list[str] = list(warnings(data))
        self._recordings = recordings
        self._reported = reported

    def __str__(self) -> str:
        return "\n".join([report_text(self.data), *(f"warning: {w}" for w in self.warnings)])

    def __repr__(self) -> str:
        return f"<BenchmarkResult of {self.data['target']!r}: {self.latency}>"

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a `.json`, `.html` or `.csv` file, or HdrHistogram's `.hlog`."""
        match Path(path).suffix.lower():
            case ".json":
                write_whole(path, exports.to_json(self.data))
            case ".html":
                write_whole(path, exports.to_html(self.data))
            case ".csv":
                write_whole(path, exports.to_csv(self._recordings))
            case ".hlog":
                write_whole(path, exports.to_hdr(self._reported))
            case _:
                raise ValueError(f"{os.fspath(path)} must end in .json, .html, .csv or .hlog")


async def benchmark(
    target: Callable[..., object] | contextlib.AbstractAsyncContextManager[Any] | str,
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
    requests: int | None = None,
    inputs: Iterable[Any] | None = None,
    method: str | None = None,
    headers: Mapping[str, str] | None = None,
    body: Any = None,
    connections: int | None = None,
) -> BenchmarkResult:
    """Measure `await target(*args, **kwargs)` under load, on the running loop.

    The target may also be an async generator function, a URL, or an async context manager that
    yields the callable. The options are those of `asyncrt bench`, with times in seconds. Several
    rates or concurrencies make a sweep. A loaded function that is given no inputs gets them from
    its signature.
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
        profile=profile and not is_url(target),
        requests=requests,
    )
    if isinstance(inputs, str | bytes | Mapping):
        raise TypeError(f"inputs must list each request's input, not be a {type(inputs).__name__}")
    items = None if inputs is None else list(inputs)
    if items is not None and not items:
        raise ValueError("inputs is empty")
    if is_url(target):
        from asyncrt.bench.endpoint import Address, encode_body

        if args or kwargs or (items and body is not None):
            raise TypeError("a URL takes a body or inputs, and no args or kwargs")
        address = Address(str(target), method, list((headers or {}).items()), connections)
        bodies = items or ([] if body is None else [body])
        opening = open_url(address, list(map(encode_body, bodies)), settings)
    elif any(option is not None for option in (method, headers, body, connections)):
        raise TypeError("method, headers, body and connections apply only to a URL")
    else:
        opening = _open_callable(target, Arguments(args, kwargs or {}), items, settings)
    async with opening as opened:
        session = Session(opened.target, opened.name, settings, Clock())
        document = await session.run()
    return BenchmarkResult(document, session.recordings, session.recording)


@contextlib.asynccontextmanager
async def _open_callable(
    target: Any, fixed: Arguments, items: list[Any] | None, settings: Settings
) -> AsyncIterator[Opened]:
    name = getattr(target, "__qualname__", None) or repr(target)
    manager = None if isinstance(target, LoadedFunction) else manager_of(target, name, fixed, items)
    async with manager or contextlib.nullcontext(target) as function:
        if isinstance(function, LoadedFunction) and not (fixed.args or fixed.kwargs or items):
            fixed = Arguments(list(generate_inputs(function, settings.seed).values()), {})
        calls = checked_calls(function, name, fixed, items, was_yielded=manager is not None)
        await compile_ahead(function, calls, settings)
        yield Opened(calls, name)


def _each(given: Any) -> tuple[Any, ...]:
    if given is None:
        return ()
    return tuple(given) if isinstance(given, Iterable) and not isinstance(given, str) else (given,)
