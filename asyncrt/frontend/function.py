"""`@function`: a Python function that is traced once, and from then on only executed."""

from __future__ import annotations

import functools
import inspect
import threading
from collections.abc import Callable
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

from asyncrt import ir
from asyncrt.frontend.graph import Scope
from asyncrt.frontend.pending import Pending, mark_as_async
from asyncrt.frontend.programs import runnable_program
from asyncrt.frontend.runtime import Runtime, default_runtime
from asyncrt.frontend.signatures import signature_of
from asyncrt.frontend.trace import Trace
from asyncrt.frontend.traced import TraceError, refuse_leaks
from asyncrt.registry import find_kernel
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.function import Execution, LoadedFunction, tracing

_P = ParamSpec("_P")
_Q = ParamSpec("_Q")
_R = TypeVar("_R")
_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class _Source:
    """A Python function and its one trace, shared by its bindings to runtimes."""

    def __init__(self, python: Callable[..., Any]) -> None:
        self.python = python
        self.name: str = getattr(python, "__name__", "main")
        self.signature = signature_of(python)
        self._lock = threading.RLock()
        self._trace: Trace | None = None

    def trace(self) -> Trace:
        with self._lock:
            if self._trace is None:
                trace = Trace(self.name, getattr(self.python, "__module__", None) or "")
                trace.record(lambda: self._trace_body(trace, trace.scope))
                self._trace = trace
        return self._trace

    def flatten(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Return one value for each parameter."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _trace_body(self, trace: Trace, scope: Scope) -> Any:
        args, kwargs = [], {}
        for name, parameter in self.signature.parameters.items():
            value = trace.wrap(scope.argument(name))
            if parameter.kind in _POSITIONAL:
                args.append(value)
            elif parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = value
            else:
                raise TraceError(
                    f"{self.name}() is traced once, so it cannot take {parameter}; "
                    "take a list or a dict as one parameter"
                )
        return self._run(trace, args, kwargs)

    def _run(self, trace: Trace, args: Any, kwargs: dict[str, Any]) -> Any:
        trace.inlining.append(self)
        try:
            return trace.call_body(self.python, args, kwargs)
        finally:
            trace.inlining.pop()

    def record(self, trace: Trace, args: Any, kwargs: dict[str, Any]) -> Any:
        """Inline a call from another trace. A recursive one becomes a real call."""
        if self not in trace.inlining:
            return self._run(trace, args, kwargs)
        operands = trace.lift_all(self.flatten(args, kwargs))
        if self not in trace.recursive:
            self._define(trace, effect=False)
        name, effect = trace.recursive[self]
        attributes = {"callee": ir.SymbolAttr(name)}
        return trace.wrap(trace.add("tfrt.call", operands, attributes=attributes, effect=effect)[0])

    def _define(self, trace: Trace, *, effect: bool) -> None:
        """Trace the body as a function. Its calls of itself must know whether it has effects."""
        known, recursive = len(trace.functions), dict(trace.recursive)
        with trace.inside(trace.define(None, self.name)) as scope:
            scope.takes_chain = effect
            trace.recursive[self] = (scope.name, effect)
            scope.returns = [trace.lift(self._trace_body(trace, scope), fresh=True)]
        if scope.takes_chain and not effect:
            del trace.functions[known:]
            trace.recursive = recursive
            self._define(trace, effect=True)


class Function(Generic[_P, _R]):
    """A traced function. `await fn(...)` runs it, and inside another trace a call is inlined."""

    _records_in_a_trace = True

    def __init__(self, source: _Source, runtime: Runtime | None = None) -> None:
        functools.update_wrapper(self, source.python, updated=())
        mark_as_async(self)
        self._source = source
        self._runtime = runtime
        self._linked: LoadedFunction | None = None
        parameters = source.signature.parameters.values()
        self._arity = len(parameters) if all(p.kind in _POSITIONAL for p in parameters) else -1

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Pending[_R]:
        if isinstance(tracing.tracer, Trace):
            return cast("Pending[_R]", self._source.record(tracing.tracer, args, kwargs))
        exact = len(args) == self._arity and not kwargs
        values = args if exact else self._source.flatten(args, kwargs)
        refuse_leaks(*values)
        linked = self._linked or self._link()
        return linked._entry(linked, values, {})  # type: ignore[return-value]

    def execute(self, *args: Any) -> Execution:
        """Start it with every argument explicit, and a chain first if it has effects."""
        return (self._linked or self._link()).execute(*args)

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Trace and compile it now, and set up the programs that it calls.

        Given arguments, also call it with them until it is on its fastest code.
        """
        values = self._source.flatten(args, kwargs) if args or kwargs else ()
        await (self._linked or self._link()).warm_up(*values)

    def batched(self, *, max_batch_size: int = 32, batch_timeout: float = 0.001) -> LoadedFunction:
        """Return a function of arrays whose concurrent calls are joined on their first axis."""
        function = self._linked or self._link()
        return function.batched(max_batch_size=max_batch_size, batch_timeout=batch_timeout)

    def _link(self) -> LoadedFunction:
        engine = (self._runtime or default_runtime())._engine
        trace = self._source.trace()
        program = runnable_program(trace)
        linker = engine.linker(program, None, lambda n: trace.kernels.get(n) or find_kernel(n))
        main = program.functions[0]
        self._linked = LoadedFunction(engine, linker.link(main), Convention(main), *trace.set_up)
        return self._linked

    def _bind_to(self, runtime: Runtime) -> Function[_P, _R]:
        bound: Function[_P, _R] = Function(self._source, runtime)
        bound._link()
        return bound

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Function[Concatenate[Any, _Q], _R], instance: object, owner: type | None = None
    ) -> Function[_Q, _R]: ...

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        """Bind as a method. `self` is a constant, so each instance has a trace of its own."""
        if instance is None or self._runtime or isinstance(self._source.python, MethodType):
            return self
        has_dict = isinstance(getattr(instance, "__dict__", None), dict)
        home = vars(instance) if has_dict else vars(self)
        methods = home.get("_asyncrt_methods") or home.setdefault("_asyncrt_methods", _Methods())
        if has_dict and any(owner_id != id(instance) for _, owner_id in methods):
            methods = home["_asyncrt_methods"] = _Methods()  # A copy has the original's.
        key = (self, id(instance))
        if key not in methods:
            methods[key] = Function(_Source(MethodType(self._source.python, instance)))
        return methods[key]

    def __reduce__(self) -> str:
        return self._source.python.__qualname__

    def __repr__(self) -> str:
        return f"<Function {self._source.name}{self._source.signature}>"


class _Methods(dict[Any, Any]):
    """An instance's traced methods, which its pickles and deep copies leave behind."""

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return _Methods, ()


def function(python: Callable[_P, _R], /) -> Function[_P, _R]:
    """Make a `Function` of plain Python that calls kernels. It is traced at its first use."""
    # From Python 3.12, `inspect` takes a kernel's or a function's mark for an `async def`.
    if inspect.iscoroutinefunction(python) and not hasattr(python, "_records_in_a_trace"):
        raise TypeError(
            f"{python.__qualname__} must be a plain def without `await`: "
            "@function makes it awaitable, and kernels wait for their inputs"
        )
    return Function(_Source(python))
