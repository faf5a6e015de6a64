"""A linked function, and the two ways to call it."""

from __future__ import annotations

import asyncio
import functools
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextvars import Context, copy_context
from typing import TYPE_CHECKING, Any, Self, cast, overload

from asyncrt.compiler.plan import Plan
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Placeholder
from asyncrt.runtime.core.request import Request
from asyncrt.runtime.core.results import AwaitedRequest, Call, ExecutedRequest
from asyncrt.runtime.core.terms import History
from asyncrt.runtime.core.tiered import TieredFrame
from asyncrt.runtime.eager.options import CallOptions
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.entry import generate_entry
from asyncrt.runtime.loop_state import enter
from asyncrt.runtime.set_up import RunOnce
from asyncrt.runtime.tiering import call_until_hot, compile_reachable
from asyncrt.runtime.tracing import tracers, tracing
from asyncrt.runtime.with_options import WithOptions
from asyncrt.values.async_value import AsyncValue

if TYPE_CHECKING:
    from asyncrt.registry.row_batching import RowRules


class Execution(Sequence[AsyncValue[Any]]):
    """The results of `fn.execute(...)`, one `AsyncValue` for each."""

    __slots__ = ("_request", "_results")

    def __init__(self, request: Request, results: list[AsyncValue[Any]]) -> None:
        self._request = request
        self._results = results

    @overload
    def __getitem__(self, index: int) -> AsyncValue[Any]: ...

    @overload
    def __getitem__(self, index: slice) -> Sequence[AsyncValue[Any]]: ...

    def __getitem__(self, index: int | slice) -> Any:
        return self._results[index]

    def __iter__(self) -> Iterator[AsyncValue[Any]]:
        return iter(self._results)

    def __len__(self) -> int:
        return len(self._results)

    def cancel(self) -> None:
        """Start no further kernel, and resolve the unresolved results to `Cancelled`."""
        scheduler = self._request.scheduler
        if asyncio._get_running_loop() is scheduler.loop:
            self._request.cancel()
        else:
            scheduler.post(self._request.cancel)

    def _when_idle(self, callback: Callable[[], object]) -> None:
        """Call `callback` once the request has no inline work ready, which may be at once."""
        if self._request.stopped:  # Its values go first, once the kernel that cancelled it returns.
            self._request.scheduler.call_soon(callback)
        else:
            self._request.when_idle(callback)

    def __repr__(self) -> str:
        return f"<Execution of {self._request.name} {self._results}>"


class LoadedFunction:
    """A function of a loaded program."""

    def __init__(
        self, engine: Engine, plan: Plan, convention: Convention, *set_up: RunOnce | None
    ) -> None:
        self._engine = engine
        self._plan = plan
        self._convention = convention
        self._set_up = [once for once in set_up if once is not None]  # emptied once all have run
        self._history = History()
        self._entry = generate_entry(engine, plan, convention, self._set_up)

    def __repr__(self) -> str:
        takes = ", ".join(f"{p.name}: {p.type}" for p in self._convention.parameters)
        return f"<LoadedFunction {self._plan.name}({takes})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return a coroutine that runs the function. Chains are supplied, and dropped."""
        if tracers and tracing.tracer is not None:
            return tracing.tracer.call_loaded(self, args, kwargs)
        return self._entry(self, args, kwargs)

    async def _run(
        self, arguments: list[Any], context: Context, outcome: Any = None
    ) -> Sequence[Any]:
        """Run a call that its entry has not finished, from registers' values to registers' values.

        `outcome` is None unless the entry began a plain call, which did not run to its end.
        """
        plan, (hook, state) = self._plan, self._engine.recent
        if state is None or hook is not sys.get_asyncgen_hooks()[0]:
            self._engine.remember(state := self._engine.state())
        if outcome is None and plan.code.call is not None and not self._set_up:
            outcome = state.call(context, plan.code.call, (state.scheduler, *arguments))
            if type(outcome) is tuple:
                return outcome
        request = AwaitedRequest(state, plan.name, context, len(plan.result_types))
        is_ready = outcome is None and plan.code.schedule is not None and not self._set_up
        if is_ready and state.admit_unobserved(request):
            TieredFrame.enter(request, plan, arguments, request, 1)
        elif outcome is None:
            request.push((self._begin if self._set_up else enter, request, (plan, arguments)))
            del arguments
            state.admit(request)
        else:
            request.push((self._resume, request, outcome))
            del outcome, arguments
            state.take_over(request)
        del context
        if not request.ended:
            try:
                await request.end()
            except asyncio.CancelledError:
                request.cancel()  # It has ended already, unless this was thrown in by hand.
                request.failure, request.results = None, []
                raise
        if request.failure is not None:
            raise request.take_error()
        results, request.results = request.results, []
        return results

    def _resume(self, request: Call, unwound: Any) -> None:
        TieredFrame.resume(request, self._plan, unwound, request, 1)

    def execute(self, *args: Any) -> Execution:
        """Start the function with every argument explicit. Any may be an unresolved value."""
        plan, state = self._plan, self._engine.state()
        if len(args) != len(plan.argument_types):
            takes = ", ".join(plan.argument_types)
            raise TypeError(f"{plan.name} takes ({takes}), but was given {len(args)} arguments")
        arguments = [
            value if isinstance(value, AsyncValue) else self._convention.explicit(position, value)
            for position, value in enumerate(args)
        ]
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in plan.result_types]
        request = ExecutedRequest(
            state, plan.name, copy_context(), results, self._convention.exposers
        )
        request.push((self._begin_explicit, request, arguments))
        state.admit(request)
        return Execution(request, results)

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        """Compile the function and set up its program now.

        Given arguments, also call it with them until it is on its fastest code for their shapes.
        """
        for last in list(self._set_up):
            while once := last.first_to_run():
                await once.start(self._engine.state())
        await compile_reachable(self._plan)
        if args or kwargs:
            await call_until_hot(functools.partial(self, *args, **kwargs))

    def options(self, *, timeout: float | None = None, priority: float | None = None) -> Self:
        """Return the function with a deadline in seconds, and a priority, of which higher is first.

        Whatever a call starts inherits both. Past the deadline it raises `TimeoutError`, and if a
        queue is too long for it to finish in time, `Overloaded`.
        """
        options = CallOptions(self._history).updated(timeout, priority)
        return cast(Self, WithOptions(self, self._plan.name, options))

    def batched(self, *, max_batch_size: int = 32, batch_timeout: float = 0.001) -> LoadedFunction:
        """Return a function whose concurrent calls are joined on their first axis.

        Calls gather until they have `max_batch_size` rows, or the first has waited `batch_timeout`
        seconds. Every result must have a row for each row of the inputs.
        """
        from asyncrt.registry.row_batching import RowRules

        if type(max_batch_size) is not int or max_batch_size < 1:
            raise ValueError(
                f"max_batch_size must be an integer of at least 1, not {max_batch_size!r}"
            )
        if not 0 <= batch_timeout < math.inf:
            raise ValueError(f"batch_timeout must be a number of at least 0, not {batch_timeout!r}")
        return self._batched_by(RowRules(sys.maxsize, batch_timeout, max_batch_size))

    def _batched_by(self, rules: RowRules) -> LoadedFunction:
        from asyncrt.runtime.batched import batched_plan  # It imports NumPy.

        return _BatchedFunction(self, batched_plan(self._engine, self._plan, rules))

    def _begin_explicit(self, request: Call, arguments: list[Any]) -> None:
        for position, value in enumerate(arguments):
            if not isinstance(value, AsyncValue):
                continue
            if value.done():
                arguments[position] = self._outcome(position, value)
            else:
                arguments[position] = Placeholder(request)
                request.watch(value, self._arrived, (position, arguments[position]))
        self._begin(request, (self._plan, arguments))

    def _arrived(self, argument: tuple[int, Placeholder], value: AsyncValue[Any]) -> None:
        position, placeholder = argument
        placeholder.resolve(self._outcome(position, value))

    def _outcome(self, position: int, value: AsyncValue[Any]) -> Any:
        if (error := value.exception()) is not None:
            return Failure(error, received=True)  # It is the caller's own.
        try:
            return self._convention.explicit(position, value.result())
        except (TypeError, ValueError) as problem:
            return Failure(problem.with_traceback(None))

    def _begin(self, request: Call, call: tuple[Plan, list[Any]]) -> None:
        """Enter the function once the set-up functions have run."""
        for last in list(self._set_up):
            once = last.first_to_run()
            if once is not None and once.plan is self._plan:
                once.skip()
            elif once is not None:
                request.watch(once.start(self._engine.state()), self._after_set_up, (request, call))
                return
        self._set_up.clear()
        enter(request, call)

    def _after_set_up(self, waiting: tuple[Call, Any], outcome: AsyncValue[None]) -> None:
        request, call = waiting
        if (error := outcome.exception()) is not None:
            request.stop(Failure(error))
        else:
            self._begin(request, call)


class _BatchedFunction(LoadedFunction):
    def __init__(self, inner: LoadedFunction, plan: Plan) -> None:
        super().__init__(inner._engine, plan, inner._convention, *inner._set_up)
        self._inner = inner

    async def warm_up(self, /, *args: Any, **kwargs: Any) -> None:
        await self._inner.warm_up(*args, **kwargs)
