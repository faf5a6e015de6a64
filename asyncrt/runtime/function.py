"""A linked function, and the two ways to call it."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import Iterator, Sequence
from contextvars import copy_context
from typing import TYPE_CHECKING, Any, Protocol, overload

from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.plan import Plan
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.failures import Failure
from asyncrt.runtime.frame import Frame
from asyncrt.runtime.handover import hand_over
from asyncrt.runtime.initialiser import Gate
from asyncrt.runtime.lane import enter
from asyncrt.runtime.late import Late
from asyncrt.runtime.observing import EVERYWHERE
from asyncrt.runtime.request import AwaitedRequest, ExecutedRequest, Request
from asyncrt.runtime.segments import run_segment
from asyncrt.values.async_value import AsyncValue

if TYPE_CHECKING:
    from asyncrt.runtime.runtime import Runtime


class Tracer(Protocol):
    def call_loaded(
        self, function: LoadedFunction, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any: ...


class _Tracing(threading.local):
    tracer: Tracer | None = None

    def __reduce__(self) -> str:
        return "tracing"  # A kernel that cloudpickle sends by value refers to it.


tracing = _Tracing()  # While a thread traces, its calls are recorded rather than run.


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

    def __repr__(self) -> str:
        return f"<Execution of {self._request.name} {self._results}>"


class LoadedFunction:
    """A function of a loaded program."""

    def __init__(
        self, runtime: Runtime, plan: Plan, convention: Convention, *gates: Gate | None
    ) -> None:
        self._runtime = runtime
        self._plan = plan
        self._convention = convention
        self._gates = [gate for gate in gates if gate is not None]  # emptied once all are passed

    def __repr__(self) -> str:
        takes = ", ".join(f"{p.name}: {p.type}" for p in self._convention.parameters)
        return f"<LoadedFunction {self._plan.name}({takes})>"

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        """Return a coroutine that runs the function. Chains are supplied, and dropped."""
        if tracing.tracer is not None:
            return tracing.tracer.call_loaded(self, args, kwargs)
        return self._call(args, kwargs)

    async def _call(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        plan, lane = self._plan, self._runtime._lane()
        scheduler = lane.scheduler
        arguments = self._convention.arguments(args, kwargs)
        del args, kwargs
        context = copy_context()
        count = len(plan.result_types)
        # Nothing stands between the call and its compiled code, if it has any.
        direct = (
            lane.room > 0
            and not (lane.closed or self._gates or lane.observers or EVERYWHERE)
            and scheduler.may_run()
        )
        if direct and plan.call is not None:
            # One plain call, which needs a request only if it does not run to its end.
            scheduler.busy = True
            try:
                outcome = context.run(scheduler.invoke, (plan.call, (scheduler, *arguments)))
            finally:
                scheduler.busy = False
            if type(outcome) is not Failure:
                lane.tally.requests["completed"] += 1
                return self._convention.results(outcome)
            request = AwaitedRequest(lane, plan.name, context, count)
            request.work.append(
                (hand_over, Frame(request, plan, request, range(count), 1), outcome)
            )
            del outcome
            arguments.clear()
            lane.start(request, takes_room=True)
        elif direct and plan.wiring is not None and not lane.deterministic:
            request = AwaitedRequest(lane, plan.name, context, count)
            lane.enrol(request, True)
            frame = Frame(request, plan, request, range(count), 1)
            frame.waits = plan.wiring.waits.copy()
            run_segment(frame, plan.wiring.entry, *arguments)
            del frame
            arguments.clear()
        else:
            request = AwaitedRequest(lane, plan.name, context, count)
            request.work.append((self._begin if self._gates else enter, request, (plan, arguments)))
            lane.admit(request)
        del arguments
        if not request.ended:
            await request.wait()
        if request.failure is not None:
            raise request.take_error()
        return self._convention.results(request.results)

    def execute(self, *args: Any) -> Execution:
        """Start the function with every argument explicit. Any may be an unresolved value."""
        plan, lane = self._plan, self._runtime._lane()
        if len(args) != len(plan.argument_types):
            takes = ", ".join(plan.argument_types)
            raise TypeError(f"{plan.name} takes ({takes}), but was given {len(args)} arguments")
        arguments = [
            value if isinstance(value, AsyncValue) else self._convention.explicit(position, value)
            for position, value in enumerate(args)
        ]
        results: list[AsyncValue[Any]] = [AsyncValue() for _ in plan.result_types]
        request = ExecutedRequest(
            lane, plan.name, copy_context(), results, self._convention.exposers
        )
        request.work.append((self._begin_explicit, request, arguments))
        lane.admit(request)
        return Execution(request, results)

    async def warm_up(self) -> None:
        """Compile the function and set up its program now, without calling it."""
        lane = self._runtime._lane()
        for gate in self._gates:
            while closed := gate.first_closed():
                await closed.open(lane)
        for plan in callees_first([self._plan]):
            while plan.compilation is not None:
                plan.compilation.advance()
                await asyncio.sleep(0)

    def _begin_explicit(self, request: Request, arguments: list[Any]) -> None:
        for position, value in enumerate(arguments):
            if not isinstance(value, AsyncValue):
                continue
            if value.done():
                arguments[position] = self._outcome(position, value)
            else:
                arguments[position] = Late(request)
                request.watch(value, self._arrived, (position, arguments[position]))
        self._begin(request, (self._plan, arguments))

    def _arrived(self, argument: tuple[int, Late], value: AsyncValue[Any]) -> None:
        position, late = argument
        late.resolve(self._outcome(position, value))

    def _outcome(self, position: int, value: AsyncValue[Any]) -> Any:
        if (error := value.exception()) is not None:
            return Failure(error, received=True)  # It is the caller's own.
        try:
            return self._convention.explicit(position, value.result())
        except (TypeError, ValueError) as problem:
            return Failure(problem.with_traceback(None))

    def _begin(self, request: Request, call: tuple[Plan, list[Any]]) -> None:
        """Enter the function once the set-up functions have run."""
        for gate in self._gates:
            closed = gate.first_closed()
            if closed is not None and closed.plan is self._plan:
                closed.skip()
            elif closed is not None:
                request.watch(closed.open(request.lane), self._after_gate, (request, call))
                return
        self._gates = []
        enter(request, call)

    def _after_gate(self, waiting: tuple[Request, Any], outcome: AsyncValue[None]) -> None:
        request, call = waiting
        if (error := outcome.exception()) is not None:
            request.stop(Failure(error))
        else:
            self._begin(request, call)
