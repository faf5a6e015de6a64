"""The three forms of compiled code: a whole flat function, a block, and a segment."""

import functools
from collections import Counter
from collections.abc import Callable, Sequence
from contextvars import Context
from typing import Any

from asyncrt import ir
from asyncrt.compiler.analysis import runs_in_task
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.specialiser import Specialiser
from asyncrt.compiler.variant import Variant, specialises
from asyncrt.compiler.wiring import Segment
from asyncrt.compiler.writer import Writer
from asyncrt.ir.types import SCALAR_TYPES
from asyncrt.registry import Compute


def generate_call(plan: Plan) -> Callable[..., tuple[Any, ...]]:
    """Compile a flat plan to `call(scheduler, *arguments)`, which returns the results."""
    if not any(map(specialises, plan.steps)):
        return _call(None, plan)
    parameters = ["turn", *(f"v{register}" for register in range(len(plan.argument_types)))]
    return _dispatcher(plan, plan.steps, _call, parameters, "v{}")


def generate_block(plan: Plan, steps: list[Step]) -> Callable[..., None]:
    """Compile steps to `run(scheduler, frame)`, which reads and fills the frame's registers."""
    if not any(map(specialises, steps)):
        return _block(steps, None, plan)
    generate = functools.partial(_block, steps)
    return _dispatcher(plan, steps, generate, ["turn", "frame"], "frame.registers[{}]")


def _call(
    entered: Context | None, plan: Plan, variant: Variant | None = None
) -> Callable[..., tuple[Any, ...]]:
    arguments = range(len(plan.argument_types))
    writer = Writer(plan, plan.steps, arguments, set(plan.returned), variant, entered)
    writer.write_steps()
    writer.write(f"return ({''.join(writer.value(r) + ', ' for r in plan.function.returns)})")
    return writer.build(["turn", *map(writer.local, arguments)])


def _block(
    steps: list[Step], entered: Context | None, plan: Plan, variant: Variant | None = None
) -> Callable[..., None]:
    part = _Part(plan, steps, (), variant, entered)
    part.write_steps()
    if part.stored:
        part.writer.write(f"if frame.parked: frame.wake({part.writer.bind('stored', part.stored)})")
    return part.writer.build(["turn", "frame"])


def _dispatcher(
    plan: Plan,
    steps: list[Step],
    generate: Callable[..., Callable[..., Any]],
    parameters: list[str],
    read: str,
) -> Callable[..., Any]:
    """Compile a function that calls the version of `steps` for the layouts of their inputs."""
    made = {register for step in steps for register in step.op.results}
    read_by_some = {r for step in filter(specialises, steps) for r in step.arguments}
    inputs = sorted(read_by_some - made - plan.constants.keys())
    context = _shared_context(plan, steps)
    specialiser = Specialiser(plan, steps, inputs, functools.partial(generate, context))

    writer = Writer(plan, [], (), set())
    tensors = map(read.format, inputs)
    writer.write(f"key = ({''.join(f'{tensor}.shape, {tensor}.dtype, ' for tensor in tensors)})")
    versions, miss = writer.bind("versions", specialiser.versions), specialiser.miss
    writer.write(f"code = {versions}.get(key) or {writer.bind('miss', miss)}(turn, key)")
    if context is None:
        writer.write(f"return code({', '.join(parameters)})")
    else:
        run = f"{writer.bind('context', context)}.copy().run"
        writer.write(f"return {run}(code, {', '.join(parameters)})")
    return writer.build(parameters)


def _shared_context(plan: Plan, steps: list[Step]) -> Context | None:
    """Return a context that all the steps can run in, if there is one."""
    context = next(filter(specialises, steps)).compute.context
    types = plan.function.register_types
    for step in steps:
        if not isinstance(step.binding, Compute):
            return None
        # A built-in kernel on tensors alone calls no user's code, which would see the difference.
        # One with a label of its own stands for another kernel, which may be a user's.
        indifferent = (
            step.binding.context is None
            and step.kernel.builtin
            and not step.binding.label
            and {types[register] for register in step.arguments} <= {ir.TENSOR_TYPE}
        )
        if step.binding.context is not context and not indifferent:
            return None
    return context


def generate_segment(
    plan: Plan, segment: Segment, compiled: dict[Segment, Callable[..., None]]
) -> Callable[..., None]:
    """Compile a segment as `Wiring` describes. `compiled` holds the joins that wait for it."""
    task = segment.task
    arguments = range(len(plan.argument_types) if segment.index == 0 else 0)
    part = _Part(plan, segment.steps, arguments if task is None else task.op.results)
    writer = part.writer
    parameters = [*map(writer.local, arguments)] if task is None else ["box"]
    if task is not None:
        targets = ", ".join(map(writer.local, task.values))
        writer.write(f"{targets} = box.pop()" if targets else "box.pop()")
        writer.delete(part.unused(task.values))
    if task is not None or segment.joins:
        writer.write("waits = frame.waits")
    if task is not None:
        writer.write(f"waits[{segment.index}] = 0")
    part.write_steps()
    if segment.joins:
        writer.delete(part.outputs)
    for join in segment.joins:
        writer.write(f"waits[{join.index}] -= 1")
        writer.write(
            f"if not waits[{join.index}]: {writer.bind('join', compiled[join])}(turn, frame)"
        )
    return writer.build(["turn", "frame", *parameters])


class _Part:
    """Some of a plan's steps, with the traffic between their locals and the frame's registers."""

    def __init__(
        self,
        plan: Plan,
        steps: list[Step],
        given: Sequence[int],
        variant: Variant | None = None,
        entered: Context | None = None,
    ) -> None:
        self._plan = plan
        self._reads = reads = Counter(register for step in steps for register in step.inputs)
        made = [*given, *(r for step in steps if not runs_in_task(step) for r in step.op.results)]
        self._inputs = reads.keys() - made
        self.stored = tuple(r for r in made if reads[r] < plan.readers.get(r, 0))
        self.outputs = dict.fromkeys([*self.stored, *(r for r in made if r in plan.returned)])
        self.writer = Writer(plan, steps, given, set(self.outputs), variant, entered)

    def unused(self, registers: Sequence[int]) -> list[int]:
        return [r for r in registers if r not in self._reads and r not in self.outputs]

    def write_steps(self) -> None:
        writer, reads, readers = self.writer, self._reads, self._plan.readers
        if self._inputs or self.stored:
            writer.write("registers = frame.registers")
        for register in sorted(self._inputs):
            if reads[register] == readers[register]:
                read = f"registers.pop({register})"
            elif self._plan.function.register_types[register] in SCALAR_TYPES:
                read = f"registers[{register}]"  # Too small to count its readers for.
            else:
                read = f"frame.take({register}, {reads[register]})"
            writer.write(f"{writer.local(register)} = {read}")
        writer.write_steps()
        for register in self.stored:
            writer.write(f"registers[{register}] = {writer.value(register)}")
            if reads[register]:
                writer.write(f"frame.unread[{register}] = {readers[register] - reads[register]}")
        for register in self.outputs:
            if register in self._plan.returned:
                writer.write(f"frame.emit({register}, {writer.value(register)})")
