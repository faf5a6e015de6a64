"""Names a user's inline kernel, once, when it holds the loop far longer than its cost says."""

import functools
import logging
from collections.abc import Callable
from time import perf_counter
from typing import Any

from asyncrt.compiler.plan import Step

_log = logging.getLogger("asyncrt")
_BEYOND_DOUBT = 3  # allowances


def allowance(cost: int) -> float:
    """The seconds past which work of this cost has far overrun, allowing for a busy machine."""
    return 0.015 + 10 * cost * 1e-6


class OverrunWatch:
    """Shared by all the ops of one kernel in one loaded program."""

    __slots__ = ("_trusted", "_warned")

    def __init__(self) -> None:
        self._warned = False
        self._trusted: bool | None = None  # None until it has run; False once it has overrun

    def check(self, step: Step, seconds: float) -> None:
        allowed = allowance(step.cost or 0)
        if seconds <= allowed:
            self._trusted = self._trusted is not False
        elif self._trusted and seconds < _BEYOND_DOUBT * allowed:
            self._trusted = False  # A collection or another process may have taken the time.
        elif not self._warned:
            self._warned = True
            _log.warning(
                "kernel %r at %s has cost %s but held the event loop for %.0f ms; "
                "give it a higher cost, or none, to run it on a thread",
                step.label,
                step.location,
                step.cost,
                seconds * 1e3,
            )


class Probes:
    """Finds the slow kernel in compiled code, which times a whole block and not each kernel.

    A probe takes a kernel's place among the block's globals, times one call and steps aside.
    """

    def __init__(self, namespace: dict[str, Any], steps: dict[str, Step]) -> None:
        self._namespace = namespace
        self._steps = steps  # by the global name of the body
        self._arm()

    def overran(self, seconds: float) -> None:
        watches = {step.watch: step for step in self._steps.values()}
        if len(watches) > 1:
            self._arm()
            return
        for watch, step in watches.items():
            if watch is not None:
                watch.check(step, seconds)

    def _arm(self) -> None:
        for name, step in self._steps.items():
            self._namespace[name] = functools.partial(self._probe, name, step.body)

    def _probe(self, name: str, body: Callable[..., Any], *arguments: Any) -> Any:
        self._namespace[name] = body
        step = self._steps[name]
        started = perf_counter()
        try:
            return body(*arguments)
        finally:
            if step.watch is not None:
                step.watch.check(step, perf_counter() - started)
