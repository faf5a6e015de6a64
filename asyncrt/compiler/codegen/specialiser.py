"""Keeps a version of some compiled code for each of the dtypes and shapes that it meets most.

The unit is what one Python function runs: a flat function, such as a loop's body, or a segment. Its
*key* is the layouts of the tensors that it is given. A key without a version runs the general code.
Once a key is hot, one such run is watched, and a `Variant` is made and compiled, a piece at a
time. Nothing is linked again, and no kernel with an effect is touched.
"""

import functools
import weakref
from collections.abc import Callable, Iterator
from types import FunctionType
from typing import Any

from asyncrt.compiler.codegen.variant import Seen, Variant, specialises
from asyncrt.compiler.codegen.writer import ON_SURPRISE, body_name
from asyncrt.compiler.interface import Job, NotInline, Turn
from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Layout

Code = Callable[..., Any]
Key = tuple[Any, ...]

HOT_CALLS = 32  # a version takes about as long to make as it saves in this many calls
MAX_VERSIONS = 16
_MAX_COUNTED = 1024
_MAX_DOUBLINGS = 8
_PIECE_SECONDS = 0.0003


class Specialiser:
    """Loops in several threads may share one. At worst a race loses a count or a version."""

    def __init__(
        self,
        plan: Plan,
        steps: list[Step],
        inputs: list[int],
        generate: Callable[[Plan, Variant | None], Code],
    ) -> None:
        self.versions: dict[Key, Code] = {}  # oldest first
        self._plan = weakref.ref(plan)  # A cycle would keep a model's weights alive.
        self._steps = {index: step for index, step in enumerate(steps) if specialises(step)}
        self._inputs = inputs
        self._generate = generate
        self._general = generate(plan, None)
        self._misses: dict[Key, int] = {}
        self._evictions = 0
        self._unstable: set[int] = set()  # registers whose layouts have varied under one key
        self._making: Job | None = None

    def miss(self, turn: Turn, key: Key) -> Code:
        """Return the code to run for a key that has no version."""
        if (making := self._making) is not None:
            turn.compile(making)  # The loop that began it may have closed.
            return self._general
        if len(self._misses) >= _MAX_COUNTED:
            self._misses.clear()
        self._misses[key] = count = self._misses.get(key, 0) + 1
        # With more hot keys than versions, making them ever more rarely keeps their cost small.
        if count < HOT_CALLS << min(self._evictions, _MAX_DOUBLINGS):
            return self._general
        self._misses.pop(key, None)
        return self._watcher(turn, key)

    def _watcher(self, turn: Turn, key: Key) -> Code:
        """The general code, with bodies that note their operands. It may not reach its end."""
        seen: dict[Step, Seen] = {}

        def watch(step: Step, *operands: Any) -> Any:
            compute = step.compute
            layouts = tuple([Layout(operand.dtype, operand.shape) for operand in operands])
            results = compute.body(*operands)
            seen[step] = Seen(layouts, compute.work(*operands) if compute.work else 0)
            if len(seen) == len(self._steps) and (plan := self._plan()) is not None:
                self._making = making = Job(self._make(plan, key, seen, turn.now))
                turn.compile(making)
            return results

        bodies = {body_name(i): functools.partial(watch, step) for i, step in self._steps.items()}
        return FunctionType(self._general.__code__, self._general.__globals__ | bodies)

    def _make(
        self, plan: Plan, key: Key, seen: dict[Step, Seen], now: Callable[[], float]
    ) -> Iterator[bool]:
        try:
            variant = Variant(plan, self._inputs, self._unstable.copy())
            pause_at = 0.0
            for step in self._steps.values():
                if now() > pause_at:
                    yield True
                    pause_at = now() + _PIECE_SECONDS
                variant.add(step, seen[step])
            yield True
            code = self._generate(plan, variant)
            code.__globals__[ON_SURPRISE] = functools.partial(_surprised, weakref.ref(self))
            for oldest in list(self.versions)[: 1 - MAX_VERSIONS]:
                self.versions.pop(oldest, None)
                self._evictions += 1
            self.versions[key] = code
        finally:
            self._making = None

    def distrust(self, register: int) -> None:
        """Drop the versions. Later ones will keep the general bodies from `register` on."""
        self._unstable.add(register)
        self.versions.clear()


def _surprised(owner: weakref.ref[Specialiser], register: int) -> None:
    """A layout is not the one that was seen, so the interpreter must finish this call."""
    if (specialiser := owner()) is not None:
        specialiser.distrust(register)
    raise NotInline
