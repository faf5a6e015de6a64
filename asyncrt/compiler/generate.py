"""The three forms of compiled code: a whole flat function, a block, and a segment."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from asyncrt.compiler.analysis import runs_in_task
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.wiring import Segment
from asyncrt.compiler.writer import Writer


def generate_call(plan: Plan) -> Callable[..., tuple[Any, ...]]:
    """Compile a flat plan to `call(scheduler, *arguments)`, which returns the results."""
    arguments = range(len(plan.argument_types))
    writer = Writer(plan, plan.steps, arguments, kept=set(plan.returned))
    writer.write_steps()
    writer.write(f"return ({''.join(writer.value(r) + ', ' for r in plan.function.returns)})")
    return writer.build(["turn", *map(writer.local, arguments)])


def generate_block(plan: Plan, steps: list[Step]) -> Callable[..., None]:
    """Compile steps to `run(scheduler, frame)`, which reads and fills the frame's registers."""
    part = _Part(plan, steps, ())
    part.write_steps()
    if part.stored:
        part.writer.write(f"if frame.parked: frame.wake({part.writer.bind('stored', part.stored)})")
    return part.writer.build(["turn", "frame"])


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

    def __init__(self, plan: Plan, steps: list[Step], given: Sequence[int]) -> None:
        self._plan = plan
        self._reads = reads = Counter(register for step in steps for register in step.inputs)
        made = [*given, *(r for step in steps if not runs_in_task(step) for r in step.op.results)]
        self._inputs = reads.keys() - made
        self.stored = tuple(r for r in made if reads[r] < plan.readers.get(r, 0))
        self.outputs = dict.fromkeys([*self.stored, *(r for r in made if r in plan.returned)])
        self.writer = Writer(plan, steps, given, kept=set(self.outputs))

    def unused(self, registers: Sequence[int]) -> list[int]:
        return [r for r in registers if r not in self._reads and r not in self.outputs]

    def write_steps(self) -> None:
        writer, reads, readers = self.writer, self._reads, self._plan.readers
        if self._inputs or self.stored:
            writer.write("registers = frame.registers")
        for register in sorted(self._inputs):
            alone = reads[register] == readers[register]
            read = (
                f"registers.pop({register})"
                if alone
                else f"frame.take({register}, {reads[register]})"
            )
            writer.write(f"{writer.local(register)} = {read}")
        writer.write_steps()
        for register in self.stored:
            writer.write(f"registers[{register}] = {writer.value(register)}")
            if reads[register]:
                writer.write(f"frame.unread[{register}] = {readers[register] - reads[register]}")
        for register in self.outputs:
            if register in self._plan.returned:
                writer.write(f"frame.emit({register}, {writer.value(register)})")
