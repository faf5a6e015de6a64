"""Compiles a plan: to one plain function if it is flat, and else to one for each segment."""

import copy
import functools
import weakref
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import Context
from typing import Any

from asyncrt import ir
from asyncrt.compiler.analysis import MAX_STEPS
from asyncrt.compiler.codegen.specialiser import Specialiser
from asyncrt.compiler.codegen.variant import Variant, specialises
from asyncrt.compiler.codegen.writer import Unwrapped, Writer, is_small
from asyncrt.compiler.interface import STARTED, Job
from asyncrt.compiler.plan import Plan, Segment, Step
from asyncrt.compiler.segments import cut, find_unwrapped, is_too_wide
from asyncrt.registry import Branch, Compute

_FUNCTION_STEPS = 8  # compiling a function takes as long as compiling this many steps in it


def compile_job(plan: Plan) -> Job:
    """Return the job that fills in `plan.code`."""
    # A plan that stays cold holds its job for good, and a cycle would keep its weights alive.
    return Job(_compile(weakref.ref(plan)))


def _compile(reference: weakref.ref[Plan]) -> Iterator[bool]:
    if (plan := reference()) is not None:
        yield from _compile_flat(plan) if plan.flat else _compile_segments(plan)
        plan.code.job = None


def _compile_flat(plan: Plan) -> Iterator[bool]:
    if plan.code.call is None:
        yield from _compile_callees(plan.steps)
        unwrapped = yield from find_unwrapped(plan)
        arguments = [f"v{register}" for register in range(len(plan.argument_types))]
        generate = functools.partial(_flat, unwrapped)
        plan.code.call = _specialised(plan, plan.steps, generate, arguments, "v{}")


def _compile_segments(plan: Plan) -> Iterator[bool]:
    schedule = yield from cut(plan)
    size = 0  # of the piece so far
    for segment in schedule.segments:
        if not any(map(is_too_wide, segment.steps)):
            yield from _compile_callees(segment.steps)
            if size + len(segment.steps) > MAX_STEPS:
                size = 0
                yield True
            size += len(segment.steps) + _FUNCTION_STEPS
            # A copy, since the code will keep this, and the segment will keep the code.
            generate = functools.partial(_segment, copy.copy(segment), schedule.unwrapped)
            read = "frame.registers[{}]"
            segment.code = _specialised(plan, segment.steps, generate, ["frame"], read)
    plan.code.schedule = schedule


def _compile_callees(steps: list[Step]) -> Iterator[bool]:
    """Compile the functions that the steps' code will call as plain functions."""
    for step in steps:
        is_plain_call = isinstance(step.binding, Branch) and step.weight is not None
        for callee in step.callees if is_plain_call and step.region is None else ():
            if callee.code.call is None:
                yield from _compile_flat(callee)
                yield True


def _flat(
    unwrapped: Unwrapped, entered: Context | None, plan: Plan, variant: Variant | None
) -> Callable[..., Any]:
    writer = Writer(plan, plan.steps, plan.returned, unwrapped, variant, entered)
    writer.write_steps()
    writer.write(f"return ({''.join(writer.value(r) + ', ' for r in plan.function.returns)})")
    return writer.build(["turn", *map(writer.local, range(len(plan.argument_types)))])


def _segment(
    segment: Segment,
    unwrapped: Unwrapped,
    entered: Context | None,
    plan: Plan,
    variant: Variant | None,
) -> Callable[..., Any]:
    """Write the steps, between reading the frame's registers and filling them.

    The function returns the index of a segment that it has made ready and that should run next, or
    0, which is never such a one.
    """
    steps = segment.steps
    reads = Counter(register for step in steps for register in step.inputs)
    made = [r for step in steps if step.weight is not None for r in step.op.results]
    stored = [r for r in made if reads[r] < plan.readers[r]]
    emitted = [r for r in made if r in plan.returned]
    control = [step for step in steps[-1:] if step.weight is None and not step.launched]
    kept = {*stored, *emitted, *(r for step in control for r in step.arguments)}
    writer = Writer(plan, steps, kept, unwrapped, variant, entered)
    writer.write("registers, waits = frame.registers, frame.waits")
    writer.write(f"waits[{segment.index}] = {STARTED}")
    for register, count in segment.inputs.items():
        place = f"registers[{register}]"
        if not is_small(plan, register):
            alone = register in segment.releases
            read = f"{place}; {place} = None" if alone else f"frame.take({register}, {count})"
            writer.write(f"{writer.local(register)} = {read}")
        elif count == 1:
            writer.expressions[register] = place
        elif plan.function.register_types[register] != ir.CHAIN_TYPE:
            writer.write(f"{writer.local(register)} = {place}")
    writer.write_steps()
    for register in stored:
        writer.write(f"registers[{register}] = {writer.value(register)}")
        if reads[register] and not is_small(plan, register):
            writer.write(f"frame.unread[{register}] = {plan.readers[register] - reads[register]}")
    for register in emitted:
        writer.write(f"frame.emit({register}, {writer.value(register)})")
    if ended := sum(step.closing for step in steps if step.weight is not None):
        writer.write(f"frame.count_ended({ended})")
    for index in segment.successors:
        is_next = index == segment.successors[-1] and not control
        writer.write(f"waits[{index}] -= 1")
        then = f"return {index}" if is_next else f"frame.run_later({index})"
        writer.write(f"if not waits[{index}]: {then}")
    for step in control:
        start = f"{writer.bind('step', step)}, {writer.operands(step)}"
        writer.write(f"frame.start_next({start})", step)
    writer.write("return 0")
    return writer.build(["turn", "frame"])


def _specialised(
    plan: Plan,
    steps: list[Step],
    generate: Callable[[Context | None, Plan, Variant | None], Callable[..., Any]],
    parameters: list[str],
    read: str,
) -> Callable[..., Any]:
    """Compile `steps`. Tensor ops go behind a function that picks a version by their layouts."""
    if not any(map(specialises, steps)):
        return generate(None, plan, None)
    made = {register for step in steps for register in step.op.results}
    read_by_some = {r for step in filter(specialises, steps) for r in step.arguments}
    inputs = sorted(read_by_some - made - plan.constants.keys())
    context = _shared_context(plan, steps)
    specialiser = Specialiser(plan, steps, inputs, functools.partial(generate, context))

    parameters = ["turn", *parameters]
    writer = Writer(plan, [], (), {})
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
    """Return a context that all the inline steps can run in, if there is one."""
    context = next(filter(specialises, steps)).compute.context
    types = plan.function.register_types
    for step in steps:
        if step.weight is None:
            continue
        if not isinstance(step.binding, Compute):
            return None
        # A built-in kernel on tensors alone calls no user's code, which would see the difference.
        indifferent = (
            step.binding.context is None
            and step.user is None
            and {types[register] for register in step.arguments} <= {ir.TENSOR_TYPE}
        )
        if step.binding.context is not context and not indifferent:
            return None
    return context
