"""`@kernel` and `@batched`."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable, Coroutine
from typing import Any, ParamSpec, Protocol, TypeVar, overload

from asyncrt import ir
from asyncrt.frontend.declaration import Declaration, Options
from asyncrt.frontend.effects import Errors, error_kinds
from asyncrt.frontend.pending import Pending, is_async, mark_as_async
from asyncrt.frontend.trace import Trace, holds_traced
from asyncrt.frontend.traced import TraceError, refuse_leaks
from asyncrt.registry import Policy, register
from asyncrt.runtime.function import tracing

_P = ParamSpec("_P")
_R = TypeVar("_R")


class _Decorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[_P, Coroutine[Any, Any, _R]], /
    ) -> Callable[_P, Pending[_R]]: ...

    @overload
    def __call__(self, function: Callable[_P, _R], /) -> Callable[_P, _R]: ...


@overload
def kernel(function: Callable[_P, Coroutine[Any, Any, _R]], /) -> Callable[_P, Pending[_R]]: ...


@overload
def kernel(function: Callable[_P, _R], /) -> Callable[_P, _R]: ...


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
) -> _Decorator: ...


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
) -> Any:
    """Declare a kernel. Outside a trace it stays the plain function, without these options.

    Positional parameters are its operands, and keyword-only ones its attributes.

    - `name`: lets program files use it, and traced functions that call it be saved.
    - `cost`: about the microseconds that a `def` takes. At or under the threshold it runs on the
      loop, and over it on a compute thread. With no cost it runs on the pool that grows.
    - `blocking`: a `def` that waits, and so always runs on the pool that grows.
    - `results`: it returns a sequence of this many results, rather than one value.
    - `effect`: in a traced function it runs after the effects written before it.
    - `timeout`: the seconds that an attempt may take before it fails with `TimeoutError`.
    - `retries`: further attempts after a failure, with exponential backoff.
    - `max_concurrency`: how many calls may run at once, across requests.
    - `device`: the name of one of the runtime's devices to run on.
    """
    policy = _policy(timeout, retries, max_concurrency)
    options = Options(
        name, cost, blocking, results, effect, device, None if policy == Policy() else policy
    )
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
) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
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
    return functools.partial(_declare, _checked(Options(name, cost, device=device, policy=policy)))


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
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{function.__qualname__} yields, but a kernel returns its results")
    declaration = Declaration(function, options)
    if options.name is not None:
        register(declaration.kernel)
    is_batched = options.policy is not None and options.policy.max_batch_size is not None

    @functools.wraps(function)
    def call(*args: Any, **kwargs: Any) -> Any:
        if isinstance(tracing.tracer, Trace):
            if is_batched and args and _is_method_of(args[0], call):  # `self` is not an item.
                return _record(tracing.tracer, declaration.bound_to(args[0]), args[1:], kwargs)
            return _record(tracing.tracer, declaration, args, kwargs)
        refuse_leaks(*args, *kwargs.values())
        return function(*args, **kwargs)

    vars(call).update(_records_in_a_trace=True, _is_effect=options.effect)
    if is_async(function):
        mark_as_async(call)
    return call


def _is_method_of(instance: object, function: Callable[..., Any]) -> bool:
    kinds = type(instance).__mro__
    return any(member is function for kind in kinds for member in vars(kind).values())


def _record(trace: Trace, declaration: Declaration, args: Any, kwargs: dict[str, Any]) -> Any:
    label, options = declaration.label, declaration.options
    try:
        bound = declaration.signature.bind(*args, **kwargs)
    except TypeError as error:
        raise TraceError(f"{label}(): {error}") from None
    given = bound.kwargs
    bound.apply_defaults()
    attributes = {name: value for name, value in bound.kwargs.items() if name in given}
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
        trace.lift_all(bound.args),
        [ir.OBJECT_TYPE] * count,
        attributes,
        effect=options.effect,
    )
    values = tuple(trace.wrap(value) for value in results)
    return values[0] if count == 1 else values or None
