"""`Function`: a Python function that is traced once, and from then on only executed."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from types import MethodType
from typing import Any, Concatenate, Generic, ParamSpec, Self, TypeVar, cast, overload

from asyncrt.frontend.declaration import declaration_of
from asyncrt.frontend.methods import per_instance
from asyncrt.frontend.override import OPEN, in_this_block, overridden
from asyncrt.frontend.pending import Pending, mark_as_async
from asyncrt.frontend.programs import runnable_program
from asyncrt.frontend.runtime import Runtime, default_runtime
from asyncrt.frontend.source import Source
from asyncrt.frontend.trace import Trace
from asyncrt.frontend.traced import refuse_leaks
from asyncrt.registry import Kernel, find_kernel
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.core.request import CURRENT
from asyncrt.runtime.core.terms import History
from asyncrt.runtime.eager.body import Body
from asyncrt.runtime.eager.options import CallOptions
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.function import Execution, LoadedFunction
from asyncrt.runtime.tracing import tracers, tracing
from asyncrt.runtime.with_options import WithOptions

_P = ParamSpec("_P")
_Q = ParamSpec("_Q")
_R = TypeVar("_R")


class Function(Generic[_P, _R]):
    """A traced function. `await fn(...)` runs it, and inside another trace a call is inlined."""

    _records_in_a_trace = True
    _returns_a_coroutine = True

    def __init__(self, source: Source, runtime: Runtime | None = None) -> None:
        functools.update_wrapper(self, source.python, updated=())
        if self._returns_a_coroutine:
            mark_as_async(self)
        self._source = source
        self._runtime = runtime
        self._linked: LoadedFunction | None = None
        self._history = History()

    def __call__(self, /, *args: _P.args, **kwargs: _P.kwargs) -> Pending[_R]:
        if tracers and isinstance(tracing.tracer, Trace):
            return cast("Pending[_R]", self._source.record(tracing.tracer, args, kwargs))
        exact = len(args) == self._source.arity and not kwargs
        values = args if exact else self._source.flatten(args, kwargs)
        refuse_leaks(*values)
        if OPEN:
            return self._call_with_fakes(values)  # type: ignore[return-value]
        linked = self._linked
        if linked is None or type(CURRENT.get(None)) is Body:
            linked = self._link()
        return linked._entry(linked, values, {})  # type: ignore[return-value]

    async def _call_with_fakes(self, values: Sequence[Any]) -> Any:
        """What counts is where and when a call runs, not where its coroutine was made."""
        return await self._link()(*values)

    def execute(self, *args: Any) -> Execution:
        """Start it with every argument explicit, and a chain first if it has effects."""
        return self._link().execute(*args)

    def options(self, *, timeout: float | None = None, priority: float | None = None) -> Self:
        """Return the function with a deadline in seconds, and a priority, of which higher is first.

        Whatever a call starts inherits both. Past the deadline it raises `TimeoutError`, and if a
        queue is too long for it to finish in time, `Overloaded`.
        """
        options = CallOptions(self._history).updated(timeout, priority)
        return cast(Self, WithOptions(self, self._source.name, options))

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Trace and compile it now, and set up the programs that it calls.

        Given arguments, also call it with them until it is on its fastest code.
        """
        values = self._source.flatten(args, kwargs) if args or kwargs else ()
        await self._link().warm_up(*values)

    def batched(self, *, max_batch_size: int = 32, batch_timeout: float = 0.001) -> LoadedFunction:
        """Return a function of arrays whose concurrent calls are joined on their first axis."""
        return self._link().batched(max_batch_size=max_batch_size, batch_timeout=batch_timeout)

    def _link(self) -> LoadedFunction:
        """Return the link that a call from this context runs.

        A function that no runtime has loaded runs on that of the `async def` that calls it, as it
        would inside a traced one, and otherwise on the default runtime.
        """
        engine = own = (self._runtime or default_runtime())._engine
        if self._runtime is None and type(caller := CURRENT.get(None)) is Body and not caller.ended:
            engine = caller.host.engine() or own
        if OPEN and (faked := in_this_block((self, engine), lambda: self._link_on(engine, True))):
            return cast(LoadedFunction, faked)
        if engine is not own:
            if self not in engine.linked:
                engine.linked[self] = self._link_on(engine)
            return cast(LoadedFunction, engine.linked[self])
        if self._linked is None:
            self._linked = self._link_on(engine)
        return self._linked

    def _link_on(self, engine: Engine, with_fakes: bool = False) -> LoadedFunction:
        trace = self._source.trace()

        def kernel_named(name: str) -> Kernel | None:
            kernel = trace.kernels.get(name) or find_kernel(name)
            return _overridden(kernel) if with_fakes else kernel

        program = runnable_program(trace)
        main = program.functions[0]
        plan = engine.linker(program, None, kernel_named).link(main)
        return LoadedFunction(engine, plan, Convention(main), *trace.set_up)

    def _bind_to(self, runtime: Runtime) -> Self:
        bound = type(self)(self._source, runtime)
        bound._prepare()
        return bound

    def _prepare(self) -> None:
        """Raise now what the first call would."""
        self._link()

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
        method = MethodType(self._source.python, instance)
        return per_instance(self, instance, lambda: type(self)(Source(method)))

    def __reduce__(self) -> str:
        return self._source.python.__qualname__

    def __repr__(self) -> str:
        return f"<Function {self._source.name}{self._source.signature}>"


def _overridden(kernel: Kernel | None) -> Kernel | None:
    declaration = kernel and declaration_of(kernel)
    return overridden(declaration).kernel if declaration else kernel
