"""A user's kernel as the registry and the linker see it."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import AsyncIterable, AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from types import CodeType, CoroutineType, MethodType
from typing import Any

from asyncrt import ir
from asyncrt.frontend.pending import is_async, is_stream
from asyncrt.frontend.signatures import signature_of
from asyncrt.frontend.trace import ANY_SIGNATURE
from asyncrt.registry import Compute, Kernel, Policy, Site, find_type
from asyncrt.runtime.core.terms import durations
from asyncrt.values.errors import ProgramError

_Converters = Sequence[Callable[[Any], Any] | None]
# What an attribute is in a BEF file that does not say, by its parameter's annotation.
_KINDS = {"int": "i64", "float": "f64", "bool": "i1", "str": "string", "bytes": "string"}
_PARAMETER = inspect.Parameter


@dataclass(frozen=True, slots=True)
class Options:
    name: str | None = None
    cost: int | None = None
    blocking: bool = False
    results: int | None = None
    effect: bool = False
    device: str | None = None
    policy: Policy | None = None


class Declaration:
    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self.function = function
        self.options = options
        self.is_stream = is_stream(function)
        self.is_batched = bool(options.policy and options.policy.max_batch_size)
        self.unbound: Declaration | None = None  # of a batched method
        self.submitted: dict[object, Any] = {}  # its linked calls, for `submit`
        self._owner: object = self  # of its concurrency limit and its batches
        self._turns = durations()
        self._variant: object = None  # keeps a fake's batches apart
        self.location = _definition_of(function)
        self.signature = signature_of(function)
        plain_name = getattr(function, "__qualname__", type(function).__name__)
        self.label = options.name or plain_name.rpartition("<locals>.")[2]
        parameters = self.signature.parameters.values()
        self._keywords = {p.name: p for p in parameters if p.kind is _PARAMETER.KEYWORD_ONLY}
        self._takes_any_keyword = any(p.kind is _PARAMETER.VAR_KEYWORD for p in parameters)
        required = {
            name: _KINDS.get(_annotation(parameter), "any")
            for name, parameter in self._keywords.items()
            if parameter.default is _PARAMETER.empty
        }
        summary = (inspect.getdoc(function) or "").partition("\n")[0]
        self.kernel = Kernel(
            self.label, ANY_SIGNATURE, _Binder(self), required, summary=summary, builtin=False
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return Declaration, (self.function, self.options)

    def bound_to(self, instance: object) -> Declaration:
        """Return the method of `instance`, whose batches are its own in every trace."""
        method = Declaration(MethodType(self.function, instance), replace(self.options, name=None))
        method._owner, method.unbound = (self, id(instance)), self
        return method

    def faked_by(self, fake: Callable[..., Any]) -> Declaration:
        """Return the kernel with another body, which shares its limit and runs in this process."""
        if self.is_stream and not is_stream(fake):
            fake = functools.partial(_items_of, fake)
        faked = self._sibling(self.function, replace(self.options, device=None))
        faked.function = MethodType(fake, self.function.__self__) if self.unbound else fake  # type: ignore[attr-defined]
        faked._variant = faked
        return faked

    def slot_holder(self, hold: Callable[..., Any]) -> Declaration:
        """Return the kernel that takes this stream's slot in its name."""
        limit = (self.options.policy or Policy()).max_concurrency
        policy = Policy(max_concurrency=limit) if limit else None
        return self._sibling(hold, Options(self.label, policy=policy))

    def _sibling(self, function: Callable[..., Any], options: Options) -> Declaration:
        sibling = Declaration(function, options)
        sibling._owner, sibling._turns, sibling.location = self._owner, self._turns, self.location
        return sibling

    def split(
        self, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Sequence[Any], dict[str, Any]]:
        """Return a call's operands, defaults included, and the attributes that it gives."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.label}(): {error}") from None
        given = bound.kwargs
        bound.apply_defaults()
        return bound.args, {name: value for name, value in bound.kwargs.items() if name in given}

    def _bind(self, site: Site) -> Compute:
        options = self.options
        if self.is_stream:
            raise ProgramError(f"{self.label!r} is a stream, which only an `async def` can read")
        operands = [type_ for type_ in site.operand_types if type_ != ir.CHAIN_TYPE]
        results = [type_ for type_ in site.result_types if type_ != ir.CHAIN_TYPE]
        keywords = self._attributes(site.attributes)
        self._check(len(operands), len(results), keywords)
        body = functools.partial(self.function, **keywords) if keywords else self.function
        if is_async(body) and not inspect.iscoroutinefunction(body):
            body = functools.partial(_await, body)
        exposers = [find_type(type_).expose for type_ in operands]
        # Scalars are taken on trust: checking one would cost as much as a small kernel.
        accepters = [find_type(t).accept if t.startswith("!") else None for t in results]
        policy = options.policy
        spread = options.results is not None and len(results) > 0
        if spread or any(exposers) or any(accepters):
            several = spread and len(results) > 1
            body = _adapt(body, _Adapter(exposers, accepters, several, self.is_batched))
        if policy is not None:
            attributes = sorted(map(_hashable, keywords.items()))
            variant = (self._variant, *site.operand_types, *results, *attributes)
            policy = policy._replace(owner=self._owner, variant=variant, turns=self._turns)
        costed = options.cost is not None or ir.COST in site.attributes
        # No timer can fire while a `def` holds the loop.
        timed = policy is not None and (policy.timeout, policy.hedge_after) != (None, None)
        return Compute(
            body,
            cost=options.cost,
            blocking=options.blocking or not costed or timed,
            effect=options.effect,
            policy=policy,
            device=self._device(site.attributes, keywords),
            label=self.label,
        )

    def _attributes(self, attributes: ir.Attributes) -> dict[str, Any]:
        keywords = {}
        for name, attribute in attributes.items():
            if name in self._keywords:
                raw = _annotation(self._keywords[name]) == "bytes"
                is_raw = raw and isinstance(attribute, ir.StringAttr)
                keywords[name] = getattr(attribute, "value", None) if is_raw else attribute.plain()
            elif name == "device" or name.startswith("_") or "." in name:
                continue  # These speak to the runtime or to a compiler.
            elif self._takes_any_keyword:
                keywords[name] = attribute.plain()
            else:
                known = ", ".join(self._keywords) or "none"
                raise ProgramError(f"{self.label!r} has no attribute {name!r}; it has: {known}")
        return keywords

    def _check(self, operands: int, results: int, keywords: dict[str, Any]) -> None:
        try:
            self.signature.bind(*range(operands), **keywords)
        except TypeError as error:
            message = f"{self.label!r} cannot take {operands} operands: {error}"
            raise ProgramError(message) from None
        gives = 1 if self.options.results is None else self.options.results
        if results not in (0, gives):
            raise ProgramError(
                f"{self.label!r} gives {gives} results, but is used for {results}; "
                "@kernel(results=n) declares how many"
            )

    def _device(self, attributes: ir.Attributes, keywords: dict[str, Any]) -> str | None:
        if "device" in attributes and "device" not in keywords:
            return None  # The op chooses.
        return self.options.device or ""


class _Binder:
    """A kernel's `bind`, which can travel to a device."""

    def __init__(self, declaration: Declaration) -> None:
        self._declaration = declaration

    def __call__(self, site: Site) -> Compute:
        return self._declaration._bind(site)

    def __reduce__(self) -> tuple[Any, ...]:
        """The function's name usually leads to its wrapper, so that goes in its place."""
        function, options = self._declaration.function, self._declaration.options
        named: Any = sys.modules.get(getattr(function, "__module__", ""))
        for name in getattr(function, "__qualname__", "").split("."):
            named = getattr(named, name, None)
        layers = [named]
        while layers[-1] is not function and hasattr(layers[-1], "__wrapped__"):
            layers.append(layers[-1].__wrapped__)
        if layers[-1] is not function:
            layers = [function]
        return _unwrapped_binder, (layers[0], len(layers) - 1, options)


def _definition_of(function: Callable[..., Any]) -> ir.FileLocation | None:
    code = getattr(inspect.unwrap(function), "__code__", None)
    if not isinstance(code, CodeType):
        return None
    return ir.FileLocation(code.co_filename, code.co_firstlineno, 1)


def declaration_of(kernel: Kernel) -> Declaration | None:
    """Return None for a kernel that no user has declared."""
    return kernel.bind._declaration if isinstance(kernel.bind, _Binder) else None


def _unwrapped_binder(function: Any, wrappers: int, options: Options) -> _Binder:
    for _ in range(wrappers):
        function = function.__wrapped__
    return _Binder(Declaration(function, options))


def _annotation(parameter: inspect.Parameter) -> str:
    return str(getattr(parameter.annotation, "__name__", parameter.annotation))


def _hashable(item: tuple[str, Any]) -> tuple[str, object]:
    name, value = item
    return name, (type(value), value) if type(value) in (bool, int, float, str) else id(value)


class _Adapter:
    """Converts between what registers hold and what a user's code sees, and counts results."""

    def __init__(
        self, exposers: _Converters, accepters: _Converters, several: bool, batched: bool
    ) -> None:
        self._exposers = exposers
        self._accepters = accepters
        self._several = several
        self._batched = batched

    def operands(self, values: Sequence[Any]) -> list[Any]:
        pairs = zip(self._exposers, values, strict=True)
        if self._batched:
            return [column if f is None else list(map(f, column)) for f, column in pairs]
        return [value if expose is None else expose(value) for expose, value in pairs]

    def results(self, outcome: Any) -> Any:
        if type(outcome) is CoroutineType:
            return self._results_later(outcome)
        return [self._one(item) for item in outcome] if self._batched else self._one(outcome)

    async def _results_later(self, coroutine: Any) -> Any:
        return self.results(await coroutine)

    def _one(self, outcome: Any) -> Any:
        accepters = self._accepters
        if not self._several:
            return accepters[0](outcome) if accepters and accepters[0] else outcome
        if not hasattr(outcome, "__len__") or len(outcome) != len(accepters):
            gave = len(outcome) if hasattr(outcome, "__len__") else f"a {type(outcome).__name__}"
            raise ValueError(
                f"the kernel must return {len(accepters)} results, but returned {gave}"
            )
        return [
            v if accept is None else accept(v) for accept, v in zip(accepters, outcome, strict=True)
        ]


async def _items_of(fake: Callable[..., Any], /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    """A mock in place of a stream may give any kind of iterable."""
    items = fake(*args, **kwargs)
    items = await items if inspect.isawaitable(items) else items
    if isinstance(items, AsyncIterable):
        async for item in items:
            yield item
    else:
        for item in items:
            yield item


async def _await(body: Callable[..., Any], *operands: Any) -> Any:
    return await body(*operands)


def _adapt(body: Callable[..., Any], adapter: _Adapter) -> Callable[..., Any]:
    call = _call_async if inspect.iscoroutinefunction(body) else _call
    return functools.partial(call, body, adapter)


def _call(body: Callable[..., Any], adapter: _Adapter, *operands: Any) -> Any:
    return adapter.results(body(*adapter.operands(operands)))


async def _call_async(body: Callable[..., Any], adapter: _Adapter, *operands: Any) -> Any:
    return adapter.results(await body(*adapter.operands(operands)))
