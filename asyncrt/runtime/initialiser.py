"""Runs a loaded program's set-up functions once, before the first call."""

from __future__ import annotations

import asyncio
import os
import threading
from contextvars import Context
from typing import TYPE_CHECKING

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.plan import Plan
from asyncrt.runtime.lane import enter
from asyncrt.runtime.request import AwaitedRequest
from asyncrt.values.async_value import AsyncValue
from asyncrt.values.chain import CHAIN

if TYPE_CHECKING:
    from asyncrt.runtime.lane import Lane

INIT_FUNCTIONS = ("_tfrt_fallback_init", "_tfrt_resource_init")


class Gate:
    """One set-up function. It runs in a request of its own, which no caller can cancel."""

    def __init__(self, plan: Plan, before: Gate | None) -> None:
        self.plan = plan
        self.before = before
        self.passed = False
        self._lock = threading.Lock()
        self._outcome: AsyncValue[None] = AsyncValue()
        self._runner: tuple[int, asyncio.AbstractEventLoop] | None = None

    def first_closed(self) -> Gate | None:
        earlier = self.before and self.before.first_closed()
        return earlier or (None if self.passed else self)

    def open(self, lane: Lane) -> AsyncValue[None]:
        """Start the function unless it is under way. After a failure it starts again."""
        with self._lock:
            runner = self._runner
            under_way = runner and runner[0] == os.getpid() and not runner[1].is_closed()
            if under_way or self.passed:
                return self._outcome
            self._runner = (os.getpid(), lane.scheduler.loop)
            if self._outcome.done():
                self._outcome = AsyncValue()
            outcome = self._outcome
        request = _SetUp(lane, self.plan.name, Context(), len(self.plan.result_types))
        request.gate, request.counted = self, False
        request.work.append((enter, request, (self.plan, [CHAIN] * len(self.plan.argument_types))))
        lane.start(request)
        return outcome

    def ended(self, error: BaseException | None) -> None:
        with self._lock:
            self.passed = error is None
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
            if self._runner is None and not self.passed:
                self.passed = True
                self._outcome.set_result(None)


class _SetUp(AwaitedRequest):
    __slots__ = ("gate",)
    gate: Gate

    def _on_end(self) -> None:
        self.gate.ended(None if self.failure is None else self.take_error())


class Initialiser:
    def __init__(self, linker: Linker) -> None:
        self._linker = linker
        self._gates: dict[str, Gate] = {}

    def gate_for(self, function: ir.Function) -> Gate | None:
        """Link the set-up functions, and return the last one that `function` must wait for."""
        gate = None
        for name in INIT_FUNCTIONS:
            init = self._linker.functions.get(name)
            if init is None:
                continue
            if any(type_ != ir.CHAIN_TYPE for type_ in init.argument_types):
                raise self._linker.program.error(f"@{name} can take only chains", init)
            gate = self._gates.setdefault(name, Gate(self._linker.link(init), gate))
            if function is init:
                break
        return gate
