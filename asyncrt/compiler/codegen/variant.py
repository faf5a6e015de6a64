"""Works out what is left of some steps once the dtypes and shapes of their inputs are known.

One ordinary run shows the layout of every operand. A layout is *certain* if it is an input's, or
if a regular step made it from certain ones. Any other, such as that of a variable or a list's
element, is only likely: the code checks it before the first step that relies on it.

A folded value is computed once and shared by every call, which is safe only while nobody can tell.
A value *escapes* if it, or a view of it, may reach the caller or a kernel that we know nothing
about. Such a reader may write into it, so each call gets its own, just as in the general code.
"""

import functools
from collections import ChainMap
from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Compute, Constant, Layout, no_work
from asyncrt.registry.folding import fold

_MAX_FOLDED_WORK = 65_536  # bounds both the time to fold a step and the size of what is kept


class Seen(NamedTuple):
    """One step in the run that was watched."""

    layouts: tuple[Layout, ...]
    work: float


class Rebound(NamedTuple):
    compute: Compute
    work: float | None  # if it is the same on every call


def specialises(step: Step) -> bool:
    binding = step.binding
    return step.weight is not None and isinstance(binding, Compute) and bool(binding.specialise)


class Variant:
    """The same steps with the same registers, so the interpreter can take over at any of them."""

    def __init__(self, plan: Plan, inputs: Iterable[int], unstable: Collection[int]) -> None:
        self.rebound: dict[Step, Rebound] = {}
        self.checks: dict[Step, dict[int, Layout]] = {}  # by register, before the step
        self.folded: set[Step] = set()
        self.values: dict[int, Any] = {}  # the results of those that rebound steps may share
        # Any other reader may take the value for its own, so it gets what the step would give.
        self.remake: dict[int, Callable[[], Any]] = {}
        self._plan = plan
        self._known = ChainMap({}, plan.constants)  # every value that is the same on each call
        self._certain = set(inputs)
        self._unknown = set(unstable)

    def add(self, step: Step, seen: Seen) -> None:
        """Specialise the next step that offers it."""
        if not self._unknown.isdisjoint(step.arguments):
            self._unknown.update(step.values)
            return
        known = self._known
        constants = {i: known[r] for i, r in enumerate(step.arguments) if r in known}
        try:
            binding = self._rebind(step, constants, seen)
        except Exception:
            return  # The general body stays, and fails when it runs if anything is wrong.
        self.checks[step] = {
            register: seen.layouts[position]
            for position, register in enumerate(step.arguments)
            if position not in constants and register not in self._certain
        }
        self._certain.update(step.arguments)
        if isinstance(binding, Constant):
            self._fold(step, binding.values)
            return
        fixed = binding.regular or binding.work is no_work
        self.rebound[step] = Rebound(binding, seen.work if fixed else None)
        if binding.regular:
            self._certain.update(step.values)

    def _fold(self, step: Step, values: tuple[Any, ...]) -> None:
        for register, value in zip(step.values, values, strict=True):
            self._known[register] = value
            value.setflags(write=False)
        if not step.compute.fresh and not self._escaping.isdisjoint(step.values):
            return  # Its results may be views, so it must run on this call's own operands.
        self.folded.add(step)
        for register, value in zip(step.values, values, strict=True):
            self.remake[register] = _maker(value, step.compute.fresh)
            if register not in self._escaping:
                self.values[register] = value

    @functools.cached_property
    def _escaping(self) -> set[int]:
        registers = set(self._plan.returned)
        for step in reversed(self._plan.steps):
            passes_on = not specialises(step) or not (
                step.compute.fresh or registers.isdisjoint(step.values)
            )
            if passes_on:
                registers.update(step.arguments)
        return registers

    def _rebind(self, step: Step, constants: dict[int, Any], seen: Seen) -> Compute | Constant:
        if len(constants) < len(step.arguments) or seen.work > _MAX_FOLDED_WORK:
            assert step.compute.specialise is not None
            return step.compute.specialise(constants, seen.layouts)
        operands = [
            self.remake[register]() if register in self.remake else self._known[register]
            for register in step.arguments
        ]
        values = fold(step.compute, operands, len(step.values))
        if values is None:
            raise ValueError("it fails on its constants")
        return Constant(values)


def _maker(value: Any, fresh: bool) -> Callable[[], Any]:
    return value.__copy__ if fresh else lambda: value
