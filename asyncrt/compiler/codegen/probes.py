"""Finds the slow kernel in compiled code, which times a whole function and not each kernel."""

import functools
from collections.abc import Callable
from typing import Any

from asyncrt.compiler.plan import Step


class Probes:
    """A probe takes a kernel's place among the code's globals, times one call and steps aside."""

    def __init__(self, namespace: dict[str, Any], steps: dict[str, Step]) -> None:
        self._namespace = namespace
        self._steps = steps  # by the global name of the body

    def overran(self, seconds: float, now: Callable[[], float]) -> None:
        watches = {step.watch: step for step in self._steps.values()}
        if len(watches) > 1:
            for name, step in self._steps.items():
                self._namespace[name] = functools.partial(self._probe, name, step.body, now)
            return
        for watch, step in watches.items():
            if watch is not None:
                watch.check(step, 0.0)  # Compiled code does not report the calls that were quick.
                watch.check(step, seconds)

    def _probe(
        self, name: str, body: Callable[..., Any], now: Callable[[], float], *arguments: Any
    ) -> Any:
        self._namespace[name] = body
        step = self._steps[name]
        started = now()
        try:
            return body(*arguments)
        finally:
            if step.watch is not None:
                step.watch.check(step, now() - started)
