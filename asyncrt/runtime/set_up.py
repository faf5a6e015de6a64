"""Runs a loaded program's set-up functions once, before the first call."""

from __future__ import annotations

import asyncio
import os
import threading
from contextvars import Context

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.plan import Plan
from asyncrt.runtime.core.results import AwaitedRequest
from asyncrt.runtime.loop_state import LoopState, enter
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.chain import CHAIN

INIT_FUNCTIONS = ("_tfrt_fallback_init", "_tfrt_resource_init")


class RunOnce:
    """One set-up function. It runs in a request of its own, which no caller can cancel."""

    def __init__(self, plan: Plan, before: RunOnce | None) -> None:
        self.plan = plan
        self.before = before
        self.done = False
        self._lock = threading.Lock()
        self._outcome: AsyncValue[None] = AsyncValue()
        self._runner: tuple[int, asyncio.AbstractEventLoop] | None = None

    def first_to_run(self) -> RunOnce | None:
        earlier = self.before and self.before.first_to_run()
        return earlier or (None if self.done else self)

    def start(self, state: LoopState) -> AsyncValue[None]:
        """Start the function unless it is under way. After a failure it starts again."""
        with self._lock:
            runner = self._runner
            under_way = runner and runner[0] == os.getpid() and not runner[1].is_closed()
            if under_way or self.done:
                return self._outcome
            self._runner = (os.getpid(), state.scheduler.loop)
            if self._outcome.done():
                self._outcome = AsyncValue()
            outcome = self._outcome
        request = _SetUpRequest(state, self.plan.name, Context(), len(self.plan.result_types))
        request.once = self
        request.push((enter, request, (self.plan, [CHAIN] * len(self.plan.argument_types))))
        state.start(request, None)
        return outcome

    def ended(self, error: BaseException | None) -> None:
        with self._lock:
            self.done = error is None
            self._runner = None
            outcome = self._outcome
            if error is not None:
                self._outcome = AsyncValue()
        if error is None:
            outcome.set_result(None)
        else:
            outcome.set_exception(error)

    def skip(self) -> None:
        """The caller runs the function itself."""
        with self._lock:
            if self._runner is None and not self.done:
                self.done = True
                self._outcome.set_result(None)


class _SetUpRequest(AwaitedRequest):
    __slots__ = ("once",)
    once: RunOnce

    def _on_end(self) -> None:
        self.once.ended(None if self.failure is None else self.take_error())


class SetUp:
    """The set-up functions of one loaded program."""

    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._functions: dict[str, RunOnce] = {}

    def last_before(self, function: ir.Function) -> RunOnce | None:
        """Link the set-up functions, and return the last one that `function` must wait for."""
        once = None
        for name in INIT_FUNCTIONS:
            init = self._linker.functions.get(name)
            if init is None:
                continue
            if any(type_ != ir.CHAIN_TYPE for type_ in init.argument_types):
                raise self._linker.program.error(f"@{name} can take only chains", init)
            once = self._functions.setdefault(name, RunOnce(self._linker.link(init), once))
            if function is init:
                break
        return once
