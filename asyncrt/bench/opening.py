"""Setting a target up and tearing it down, for the command and for `asyncrt.benchmark` alike."""

from __future__ import annotations

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from asyncrt.bench.calls import Arguments, Calls, binder, is_model
from asyncrt.bench.settings import Settings
from asyncrt.bench.target import Misfit, Target, check_target, find_manager
from asyncrt.frontend.function import Function
from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.with_options import WithOptions

if TYPE_CHECKING:
    from asyncrt.bench.endpoint import Address

_COMPILE_SECONDS = 30.0


class Opened(NamedTuple):
    target: Target
    name: str
    generated: str | None = None  # the inputs that were made up, if any were
    tears_down: bool = False  # the user's own code runs after the measurement


def is_url(target: object) -> bool:
    return isinstance(target, str) and target.lower().startswith(("http://", "https://"))


@contextlib.asynccontextmanager
async def open_url(
    address: Address, bodies: Sequence[bytes], settings: Settings, signature: str | None = None
) -> AsyncIterator[Opened]:
    """A model's URL that is given no body gets one from the model's metadata."""
    from asyncrt.bench.endpoint import Endpoint, connect
    from asyncrt.bench.model_requests import is_model_url, make_body

    makes_body = not bodies and (address.method or "POST").upper() == "POST"
    makes_body = makes_body and is_model_url(address.url)
    if signature is not None and not makes_body:
        raise ValueError("a signature is chosen only for a model's URL that is given no body")
    async with connect(address) as session:
        generated = None
        if makes_body:
            try:
                body, generated = await make_body(
                    session, address.url, signature, settings.seed, settings.timeout
                )
            except ValueError as error:
                raise ValueError(f"no body is given, and none can be made: {error}") from None
            bodies = [body]
        endpoint = Endpoint(session, address, bodies)
        yield Opened(endpoint, endpoint.name, generated)


def manager_of(
    target: Any, name: str, fixed: Arguments, items: Sequence[Any] | None
) -> contextlib.AbstractAsyncContextManager[Any] | None:
    """Return what sets `target` up, if anything does. Otherwise check that it can be called."""
    return find_manager(target, name, lambda: _first_call(target, fixed, items))


def checked_calls(
    function: Any, name: str, fixed: Arguments, items: Sequence[Any] | None, *, was_yielded: bool
) -> Calls:
    """Bind `function` to its inputs. One that a manager yielded has not been checked yet."""
    if not callable(function):
        raise TypeError(f"{name} must yield an async callable, not {type(function).__name__}")
    inputs = [fixed] if items is None else _bind(function, fixed, items)
    if was_yielded:
        check_target(Calls(function, inputs[:1]), name)
    if isinstance(function, LoadedFunction):
        for args, kwargs in inputs:
            function._convention.arguments(args, dict(kwargs))  # refuses inputs that do not fit
    return Calls(function, inputs)


def _first_call(function: Any, fixed: Arguments, items: Sequence[Any] | None) -> Any:
    return Calls(function, [fixed] if items is None else _bind(function, fixed, items[:1]))()


def _bind(function: Callable[..., Any], fixed: Arguments, items: Sequence[Any]) -> list[Arguments]:
    bind = binder(function, fixed)
    inputs = []
    for index, item in enumerate(items):
        try:
            inputs.append(bind(item))
        except TypeError as error:
            raise Misfit(index, error) from None
    return inputs


async def compile_ahead(function: object, calls: Calls, settings: Settings) -> None:
    """Compile a loaded or traced function now, so that even a short or slow warm-up outlasts that.

    A model's machine code is made for the shapes of its inputs, so a model is called as well.
    """
    if settings.warmup and isinstance(function, LoadedFunction | Function | WithOptions):
        args, kwargs = calls.first if is_model(function) else Arguments((), {})
        with contextlib.suppress(Exception):  # The requests will fail alike, and be counted.
            async with asyncio.timeout(_COMPILE_SECONDS):
                await function.warm_up(*args, **kwargs)
