"""Traces a region's plan into a tensor graph, for the dtypes and shapes of one real call.

Each step runs on NumPy first, on that call's values, which are the *samples*. That folds all that
depends only on constants and shapes, shows that the op accepts such operands, and in the end gives
the results with which the machine code's are compared.
"""

import functools
import math
import time
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt import ir
from asyncrt.compiler.plan import Plan, Step
from asyncrt.native import background
from asyncrt.native.graph import DTYPES, INT32, Array, Graph, Tensor, Unsupported, constant, where
from asyncrt.native.lowering import Call, Container, Value, lifted
from asyncrt.registry import Branch, Compute, Loop

_LARGE = 1 << 16  # elements


class _Traced:
    """A register's sample, and its value in the graph unless it is the same in every call."""

    def __init__(self, sample: Any, varying: Value | None = None) -> None:
        self.sample = sample
        self.varying = varying

    @functools.cached_property
    def value(self) -> Value:
        return lifted(self.sample) if self.varying is None else self.varying

    @property
    def tensor(self) -> Tensor | None:
        return self.value.tensor if isinstance(self.value, Container) else self.value

    def holding(self, tensor: Tensor, sample: Any) -> "_Traced":
        value = self.value.holding(tensor) if isinstance(self.value, Container) else tensor
        return _Traced(sample, value)


class Trace(NamedTuple):
    graph: Graph
    results: list[Array]  # NumPy's, for the samples
    seconds: float  # that NumPy took to compute them


class SampleFailed(Unsupported):
    """These samples give no code. Those of another call may well do."""


class OpFailed(SampleFailed):
    """An op has raised an error on the samples, or does not end."""


class OpsRefused(Unsupported):
    """Some of the plan's own ops cannot be compiled for such operands, though the rest may be."""

    def __init__(self, reason: str, ops: Sequence[ir.Op]) -> None:
        super().__init__(reason)
        self.ops = ops


def trace(plan: Plan, samples: Sequence[Array], patience: float = math.inf) -> Trace:
    """Raises `Unsupported`, also if a loop runs for more than `patience` seconds."""
    if foreign := {place for place, each in enumerate(samples) if each.dtype not in DTYPES}:
        readers = [step.op for step in plan.steps if not foreign.isdisjoint(step.arguments)]
        raise OpsRefused(f"an operand is {samples[min(foreign)].dtype}", readers)
    graph = Graph()
    inputs = [(each, graph.input(each.shape, each.dtype)) for each in samples]
    arguments = [_Traced(each, tensor if each.size else None) for each, tensor in inputs]
    tracer = _Tracer(graph, patience)
    results = tracer.call(plan, arguments)
    if any(isinstance(result.value, Container) for result in results):
        raise Unsupported("a result is not a tensor")
    graph.finish(_tensors(results))
    return Trace(graph, [np.asarray(result.sample) for result in results], tracer.seconds)


def _tensors(values: Sequence[_Traced]) -> list[Tensor]:
    tensors = [value.tensor for value in values]
    if None in tensors:
        raise Unsupported("the shape of a list's elements is not known")
    return [tensor for tensor in tensors if tensor is not None]


def _as_constants(values: Sequence[_Traced]) -> list[_Traced]:
    return [_Traced(value.sample) for value in values]


class _Tracer:
    def __init__(self, graph: Graph, patience: float) -> None:
        self._patience = patience
        self._graph = graph
        self.seconds = 0.0

    def call(self, plan: Plan, arguments: Sequence[_Traced]) -> list[_Traced]:
        registers = {register: _Traced(value) for register, value in plan.constants.items()}
        registers.update(enumerate(arguments))
        unread = Counter(register for step in plan.steps for register in step.arguments)
        unread.update(plan.function.returns)
        for step in plan.steps:
            background.pause()
            operands = [registers[register] for register in step.arguments]
            try:
                registers.update(zip(step.values, self._step(plan, step, operands), strict=True))
            except SampleFailed:
                raise
            except Unsupported as error:  # The outermost call has the last word.
                raise OpsRefused(str(error), [step.op]) from None
            for register in step.arguments:
                unread[register] -= 1
                if not unread[register]:
                    del registers[register]
        return [registers[register] for register in plan.function.returns]

    def _step(self, plan: Plan, step: Step, operands: list[_Traced]) -> Sequence[_Traced]:
        match step.binding:
            case Compute() if step.binding.pure or step.binding.lower:
                return self._compute(plan, step, operands)
            case Branch(select=None):
                return self.call(step.callees[0], operands)
            case Branch():
                return self._branch(step, operands[0], operands[1:])
            case Loop(counted=False):
                return self._loop(step.callees[0], operands[0], operands[1:])
        raise Unsupported(f"{step.label} has no lowering")

    def _compute(self, plan: Plan, step: Step, operands: list[_Traced]) -> Sequence[_Traced]:
        # A body may write into an operand that only it reads, and the samples are read again.
        samples = [operand.sample for operand in operands]
        spare = [_spare(operand) for operand in operands]
        started = time.thread_time()
        try:
            outcome = step.body(*spare)
        except Exception as error:
            raise OpFailed(f"{step.label}: {error}") from None
        self.seconds += time.thread_time() - started
        results = [outcome] if len(step.values) == 1 else list(outcome or ())
        if all(operand.varying is None for operand in operands):
            return list(map(_Traced, results))
        if step.compute.lower is None:
            raise Unsupported(f"{step.label} has no lowering")
        try:
            values = [operand.value for operand in operands]
            lowered = step.compute.lower(Call(self._graph, values, samples, results), *values)
        except Unsupported as error:
            raise Unsupported(f"{step.label}: {error}") from None
        traced = []
        lowered = lowered if isinstance(lowered, Sequence) else [lowered]
        for register, sample, value in zip(step.values, results, lowered, strict=True):
            if (
                isinstance(value, Tensor)
                and plan.function.register_types[register] == ir.TENSOR_TYPE
            ):
                if (value.dtype, value.shape) != (sample.dtype, sample.shape):
                    raise AssertionError(f"the lowering of {step.label} gives another layout")
                if value.array is not None or not value.size:
                    value = None
            traced.append(_Traced(sample, value))
        return traced

    def _branch(self, step: Step, selector: _Traced, operands: list[_Traced]) -> list[_Traced]:
        assert isinstance(step.binding, Branch) and step.binding.select is not None
        select = step.binding.select
        taken = select(selector.sample)
        if selector.varying is None:
            return self.call(step.callees[taken], operands)
        outcomes: dict[int, list[_Traced]] = {}

        def arm(number: int) -> list[Tensor] | None:
            scope = self._graph.scope
            inside = [
                each.holding(each.tensor.within(scope), each.sample)
                if each.varying is not None and each.tensor is not None
                else each
                for each in operands
            ]
            try:
                outcomes[number] = self.call(step.callees[number], inside)
                tensors = _tensors(outcomes[number])
            except Unsupported:
                if number == taken:
                    raise
                return None
            return tensors

        (index,) = _tensors([selector])
        if index.dtype != INT32:
            index = where(index, constant(select(True), INT32), select(False))
        arms = [functools.partial(arm, number) for number in range(len(step.callees))]
        tensors = self._graph.branch(index, arms, likely=taken)
        pairs = zip(outcomes[taken], tensors, strict=True)
        return [outcome.holding(tensor, outcome.sample) for outcome, tensor in pairs]

    def _loop(self, body: Plan, condition: _Traced, state: list[_Traced]) -> list[_Traced]:
        if condition.varying is None and not condition.sample:
            return state
        last, again = _as_constants(state), condition
        deadline = time.thread_time() + self._patience
        while again.sample:
            *last, again = self.call(body, last)
            if time.thread_time() > deadline:
                raise OpFailed("a loop takes too long")
        if all(each.varying is None for each in (condition, *state)):
            return last
        changing = [i for i in range(len(state)) if body.function.returns[i] != i]
        state = self._with_lists_shaped(body, condition, state, changing)

        def iteration(tensors: list[Tensor]) -> list[Tensor]:
            *following, again = self.call(body, _replaced(state, changing, tensors[1:], state))
            return _tensors([again, *(following[place] for place in changing)])

        first = _tensors([condition, *(state[place] for place in changing)])
        return _replaced(state, changing, self._graph.loop(first, iteration)[1:], last)

    def _with_lists_shaped(
        self, body: Plan, condition: _Traced, state: list[_Traced], changing: list[int]
    ) -> list[_Traced]:
        """Trace the body aside, to learn the shapes of the lists that it is the first to fill."""
        empty = [place for place in changing if state[place].tensor is None]
        if not empty:
            return state
        following = _Tracer(Graph(), self._patience).call(body, state)
        filled = _tensors([following[place] for place in empty])
        if condition.varying is not None:  # With no iteration, NumPy would not know those shapes.
            self._graph.require(_tensors([condition])[0])
        zeros = [constant(0, tensor.dtype).broadcast(tensor.shape) for tensor in filled]
        return _replaced(state, empty, zeros, state)


def _replaced(
    state: list[_Traced], places: list[int], tensors: list[Tensor], samples: list[_Traced]
) -> list[_Traced]:
    replaced = state.copy()
    for place, tensor in zip(places, tensors, strict=True):
        replaced[place] = state[place].holding(tensor, samples[place].sample)
    return replaced


def _spare(operand: _Traced) -> Any:
    """Of a large operand that varies, a lowering looks at the shape alone."""
    sample = operand.sample
    if not isinstance(sample, np.ndarray) or not sample.flags.writeable:
        return sample
    return sample if operand.varying is not None and sample.size > _LARGE else sample.copy()
