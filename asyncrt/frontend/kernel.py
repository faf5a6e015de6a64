"""`@kernel` and `@batched`."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterator
from types import FunctionType
from typing import Any, NoReturn, cast, overload

from asyncrt import ir
from asyncrt.frontend.declaration import Declaration, Options
from asyncrt.frontend.effects import Errors, error_kinds
from asyncrt.frontend.kernel_types import BatchedDecorator, Kernel, KernelDecorator, P, R
from asyncrt.frontend.methods import KernelMethod, is_defined_in_a_class, per_instance
from asyncrt.frontend.pending import Pending, is_async, mark_as_async
from asyncrt.frontend.plain_functions import stream_in_a_trace
from asyncrt.frontend.submitting import submit_call
from asyncrt.frontend.trace import Trace, holds_traced
from asyncrt.frontend.traced import TraceError, refuse_leaks
from asyncrt.registry import Policy, register
from asyncrt.runtime.eager.submission import Submission
from asyncrt.runtime.tracing import tracers, tracing


@overload
def kernel(
    function: Callable[P, Coroutine[Any, Any, R]], /
) -> Kernel[P, Pending[R], Submission[R]]: ...


@overload
def kernel(  # type: ignore[overload-overlap]
    function: Callable[P, AsyncIterator[R]], /
) -> Kernel[P, AsyncGenerator[R, None], AsyncGenerator[R, None]]: ...


@overload
def kernel(function: Callable[P, R], /) -> Kernel[P, R, Submission[R]]: ...


@overload
def kernel(
    *,
    name: str | None = None,
    cost: int | None = None,
    blocking: bool = False,
    results: int | None = None,
    effect: bool = False,
    timeout: float | None = None,
    retries: int = 0,
    max_concurrency: int | None = None,
    device: str | None = None,
    retry_on: Errors = Exception,
    hedge_after: float | None = None,
) -> KernelDecorator: ...


def kernel(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    cost: int | None = None,
    blocking: bool = False,
    results: int | None = None,
    effect: bool = False,
    timeout: float | None = None,
    retries: int = 0,
    max_concurrency: int | None = None,
    device: str | None = None,
    retry_on: Errors = Exception,
    hedge_after: float | None = None,
) -> Any:
    """Declare a kernel. Its options hold when it is traced or submitted, not when it is called.

    Positional parameters are its operands, and keyword-only ones its attributes. An async generator
    is a stream, whose `timeout` is for each item and whose `retries` end with the first.

    - `name`: lets program files use it, and traced functions that call it be saved.
    - `cost`: about the microseconds that a `def` takes. At or under the threshold it runs on the
      loop, and over it on a compute thread. With no cost it is taken to block.
    - `blocking`: a `def` that waits, and so always runs on a thread for blocking kernels.
    - `results`: it returns a sequence of this many results, rather than one value.
    - `effect`: it runs after the effects that its function has called or submitted before it.
    - `timeout`: the seconds that an attempt may take before it fails with `TimeoutError`.
    - `retries`: further attempts after a failure, with exponential backoff.
    - `retry_on`: the exceptions that are retried.
    - `hedge_after`: the seconds after which a second attempt races the first.
    - `max_concurrency`: how many calls may run at once, across requests.
    - `device`: the name of one of the runtime's devices to run on.
    """
    _check_number("hedge_after", hedge_after, float, 0)
    if effect and hedge_after is not None:
        raise ValueError(
            "an effect cannot be hedged, since both attempts might happen; drop hedge_after, or "
            "drop effect=True if the kernel is safe to run twice"
        )
    kinds = error_kinds("retry_on", retry_on, ValueError)
    policy = _policy(timeout, retries, max_concurrency)._replace(hedge_after=hedge_after)
    needed = None if policy == Policy() else policy._replace(retry_on=kinds)
    options = Options(name, cost, blocking, results, effect, device, needed)
    decorate = functools.partial(_declare, _checked(options))
    return decorate if function is None else decorate(function)


def batched(
    *,
    max_batch_size: int = 32,
    batch_timeout: float = 0.001,
    name: str | None = None,
    cost: int | None = None,
    timeout: float | None = None,
    max_concurrency: int | None = None,
    device: str | None = None,
    split_on: Errors = Exception,
) -> BatchedDecorator:
    """Declare a kernel that is written over lists and called with one item.

    It gets a list for each positional parameter, and returns a result for each item. Calls from
    concurrent requests gather until there are `max_batch_size`, or the first has waited
    `batch_timeout` seconds. `timeout` bounds one caller's wait, and `max_concurrency` counts
    batches. A batch that fails with one of `split_on` is split in two, until only the bad items
    fail. The other options are those of `kernel`.
    """
    _check_number("max_batch_size", max_batch_size, int, 1)
    _check_number("batch_timeout", batch_timeout, float, 0)
    policy = _policy(timeout, 0, max_concurrency)
    policy = policy._replace(
        max_batch_size=max_batch_size,
        batch_timeout=batch_timeout,
        split_on=error_kinds("split_on", split_on, ValueError),
    )
    options = _checked(Options(name, cost, device=device, policy=policy))
    return cast(BatchedDecorator, functools.partial(_declare, options))


def _check_number(option: str, value: Any, kind: type, least: float) -> None:
    is_number = isinstance(value, int | kind) and not isinstance(value, bool)
    if value is not None and not (is_number and least <= value < math.inf):
        noun = "an integer" if kind is int else "a number"
        raise ValueError(f"{option} must be {noun} of at least {least}, not {value!r}")


def _policy(timeout: float | None, retries: int, max_concurrency: int | None) -> Policy:
    _check_number("timeout", timeout, float, 0)
    _check_number("retries", retries, int, 0)
    _check_number("max_concurrency", max_concurrency, int, 1)
    return Policy(timeout, retries, max_concurrency)


def _checked(options: Options) -> Options:
    _check_number("cost", options.cost, int, 0)
    _check_number("results", options.results, int, 0)
    for option, value in (("name", options.name), ("device", options.device)):
        if value is not None and not (isinstance(value, str) and value):
            raise ValueError(f"{option} must be a string that is not empty, not {value!r}")
    return options


def _declare(options: Options, function: Callable[..., Any]) -> Callable[..., Any]:
    if not callable(function):
        raise TypeError(f"@kernel decorates a function; write name={function!r} to name it")
    if inspect.isgeneratorfunction(function):
        raise TypeError(
            f"{function.__qualname__} yields, but a kernel returns its results; "
            "make it an `async def` to declare a stream"
        )
    declaration = Declaration(function, options)
    if declaration.is_stream:
        _check_stream(declaration)
    if options.name is not None:
        register(declaration.kernel)

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if isinstance(tracing.tracer, Trace):
            return _record(tracing.tracer, *_for_instance(declaration, args), kwargs)
        refuse_leaks(*args, *kwargs.values())
        return function(*args, **kwargs)

    call.__dict__ = _Attributes(
        vars(call),
        submit=functools.partial(_submit, declaration),
        _declaration=declaration,
        _records_in_a_trace=True,
        _is_effect=options.effect,
    )
    if is_async(function):
        mark_as_async(call)
    return KernelMethod(call) if is_defined_in_a_class(function) else call


class _Attributes(dict[str, Any]):
    """A kernel's `__dict__`, of which a decorator above `@kernel` does not get the real `submit`.

    `functools.wraps` would copy it, and submitting the result would then skip that decorator
    without a word. Python copies a dict through `__getitem__` if it has an `__iter__` of its own.
    """

    def __iter__(self) -> Iterator[str]:
        return super().__iter__()

    def __getitem__(self, name: str) -> Any:
        return _refuse_wrapped if name == "submit" else super().__getitem__(name)

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (), None, None, iter(self.items())


def _refuse_wrapped(*args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("submit would skip the decorator that is above @kernel; put @kernel on top")


def _check_stream(declaration: Declaration) -> None:
    options, policy = declaration.options, declaration.options.policy or Policy()
    given = {
        "@batched": policy.max_batch_size,
        "hedge_after": policy.hedge_after,
        "effect": options.effect or None,
        "blocking": options.blocking or None,
        "results": options.results,
        "device": options.device,
    }
    for option, value in given.items():
        if value is not None:
            raise TypeError(
                f"{declaration.label} is a stream, which runs in its reader's task, so {option} "
                "does not apply to it; put that part of the work in a kernel that it submits"
            )


def _submit(declaration: Declaration, /, *args: Any, **kwargs: Any) -> Any:
    if declaration.is_batched:
        declaration, args = _for_instance(declaration, args)
    if tracers and isinstance(tracing.tracer, Trace):
        return _record(tracing.tracer, declaration, args, kwargs)
    return submit_call(declaration, args, kwargs)


def _for_instance(declaration: Declaration, args: Any) -> tuple[Declaration, Any]:
    """The `self` of a batched method is not an item. Each instance has batches of its own."""
    if declaration.is_batched and args and _is_method_of(args[0], declaration):
        bind = functools.partial(declaration.bound_to, args[0])
        return per_instance(declaration, args[0], bind), args[1:]
    return declaration, args


def _is_method_of(instance: object, declaration: Declaration) -> bool:
    kinds = [kind for kind in type(instance).__mro__ if kind.__module__ != "builtins"]
    members = (member for kind in kinds for member in vars(kind).values())
    return any(
        isinstance(member, FunctionType) and vars(member).get("_declaration") is declaration
        for member in members
    )


def _record(trace: Trace, declaration: Declaration, args: Any, kwargs: dict[str, Any]) -> Any:
    label, options = declaration.label, declaration.options
    if declaration.is_stream:
        raise stream_in_a_trace(label)
    try:
        operands, attributes = declaration.split(args, kwargs)
    except TypeError as error:
        raise TraceError(str(error)) from None
    for name, value in attributes.items():
        if holds_traced(value):
            raise TraceError(
                f"{name!r} of {label}() is keyword-only, so it is an attribute and cannot vary; "
                "make the parameter positional to pass it a traced value"
            )
    unsaved = None if options.name else f"the kernel {label!r}: give it @kernel(name=...)"
    count = 1 if options.results is None else options.results
    results = trace.add(
        trace.name_of(declaration.kernel, unsaved),
        trace.lift_all(operands),
        [ir.OBJECT_TYPE] * count,
        attributes,
        effect=options.effect,
    )
    values = tuple(trace.wrap(value) for value in results)
    return values[0] if count == 1 else values or None
