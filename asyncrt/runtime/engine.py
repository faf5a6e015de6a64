"""All that one runtime owns: its settings, its threads, and its state on each loop."""

import asyncio
import contextlib
import os
import sys
import weakref
from collections import Counter
from collections.abc import Callable
from typing import Any

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.registry import Kernel, find_kernel, threads
from asyncrt.runtime.launch.pools import Pool
from asyncrt.runtime.launch.routes import Pools
from asyncrt.runtime.launch.timers import Timers
from asyncrt.runtime.loop_state import LoopState
from asyncrt.runtime.settings import Settings
from asyncrt.runtime.statistics import Tally, spread
from asyncrt.runtime.tiering import TIERINGS

_JOIN_SECONDS = 0.1  # an idle thread ends in microseconds
_NO_LOOP = (object(), None)


class Engine:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        mode = "never" if settings.compile == "never" else settings.native
        self._native = NativePolicy(mode, settings.threads)
        self.pools: Pools | None = None
        if settings.threads:
            timers = Timers()
            compute = Pool("compute", settings.threads, threads.ON_WORKER)
            self.pools = Pools(
                compute, Pool("blocking", settings.max_threads, None, timers), timers
            )
        self._states: dict[asyncio.AbstractEventLoop, LoopState] = {}
        self.recent: tuple[object, LoopState | None] = _NO_LOOP  # see `remember`
        self._retired = Tally()  # of the loops that have closed
        self._closed = False
        # The traced functions that bodies on this runtime have called, and their links here.
        self.linked: weakref.WeakKeyDictionary[object, Any] = weakref.WeakKeyDictionary()
        _engines.add(self)

    def linker(
        self,
        program: ir.Program,
        fallback: str | None = None,
        kernels: Callable[[str], Kernel | None] = find_kernel,
    ) -> Linker:
        return Linker(
            program,
            threshold=self.settings.cost_threshold,
            fallback=fallback,
            kernels=kernels,
            on_linked=TIERINGS[self.settings.compile],
            native=self._native,
        )

    def state(self) -> LoopState:
        """Return the state on the running loop."""
        loop = asyncio.get_running_loop()
        state = self._states.get(loop)
        if state is None:
            for other in list(self._states):
                if other.is_closed() and (retired := self._states.pop(other, None)):
                    self._retired.add(retired.tally)
            state = self._states[loop] = LoopState(loop, self.settings, self.pools, self._closed)
            state.engine = weakref.ref(self)
        return state

    def remember(self, state: LoopState) -> None:
        """Let call entries find the running loop's state without asking which loop runs.

        Before Python 3.12 that question makes a system call, which in a sandbox takes as long as
        a small model does. But a loop installs a method of its own as its thread's hook for
        asynchronous generators, for just as long as it runs there. So whoever finds that hook
        installed is on that loop.
        """
        hook = sys.get_asyncgen_hooks().firstiter
        if getattr(hook, "__self__", None) is state.scheduler.loop:
            self.recent = hook, state

    def stats(self) -> dict[str, Any]:
        states = list(self._states.values())
        total = Tally()
        for tally in (self._retired, *(state.tally for state in states)):
            total.add(tally)
        pools, slots = self.pools, Counter[str]()
        for each in [each for state in states for each in list(state.slots.values())]:
            slots[each.label] += len(each.waiting)
        return {
            "requests": {**total.requests, "in_flight": sum(state.in_flight for state in states)},
            "queues": {
                "admission": sum(len(state.queued) for state in states),
                "inline": sum(len(state.scheduler.queues.get(state, ())) for state in states),
                "threads": pools.compute.queued + pools.blocking.queued if pools else 0,
                "batches": sum(state.batchers.waiting for state in states),
            },
            "slots": dict(slots),
            "waits": total.waits(),
            "batches": total.batches(),
            "native": self._native.stats(),
            "hedges": total.counts("hedge"),
            "recovered": total.counts("recovery"),
            "loop_lag": spread(lag for state in states for lag in state.scheduler.lags.copy()),
        }

    async def close(self, timeout: float | None) -> None:
        state = self.state()
        self._closed = True
        for each in list(self._states.values()):
            each.closed = True
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await state.quiesce()
        finally:
            state.cancel_all()
            try:
                await state.quiesce()
            finally:
                for owner in self.pools or ():
                    for thread in owner.close():
                        thread.join(_JOIN_SECONDS)

    def reset_after_fork(self) -> None:
        self._states, self.recent = {}, _NO_LOOP
        for owner in self.pools or ():
            owner.reset()


_engines: weakref.WeakSet[Engine] = weakref.WeakSet()


def _reset_after_fork() -> None:
    for engine in _engines:
        engine.reset_after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_reset_after_fork)
