"""Compiles a plan a little at a time, so that the event loop can run in between."""

import weakref
from collections.abc import Callable, Iterator

from asyncrt.compiler.generate import generate_block, generate_call, generate_segment
from asyncrt.compiler.partition import partition
from asyncrt.compiler.pieces import Pieces
from asyncrt.compiler.plan import Block, Plan, Step, Wiring
from asyncrt.compiler.wiring import Segment, segments_of
from asyncrt.registry import Branch


class Compilation(Pieces):
    """The compiling of one plan."""

    def __init__(self, plan: Plan) -> None:
        # A plan that stays cold holds this for good, and a cycle would keep its weights alive.
        super().__init__(_compile(weakref.ref(plan)))


def _compile(reference: weakref.ref[Plan]) -> Iterator[bool]:
    if (plan := reference()) is None:
        return
    if plan.flat:
        yield from _compile_call(plan)
    elif segments := segments_of(plan):
        yield from _compile_wiring(plan, segments)
    else:
        yield from _compile_blocks(plan)
    plan.compilation = None


def _compile_blocks(plan: Plan) -> Iterator[bool]:
    schedule: list[Step | Block] = []
    for node in partition(plan):
        if isinstance(node, Block):
            yield from _compile_callees(node.steps)
            node.run = generate_block(plan, node.steps)
        if node is not None:
            schedule.append(node)
        if not isinstance(node, Step):
            yield True
    plan.schedule = schedule


def _compile_wiring(plan: Plan, segments: list[Segment]) -> Iterator[bool]:
    yield from _compile_callees(plan.steps)
    compiled: dict[Segment, Callable[..., None]] = {}
    for segment in reversed(segments):
        compiled[segment] = generate_segment(plan, segment, compiled)
        yield True
    plan.wiring = Wiring(
        compiled[segments[0]],
        {segment.task: compiled[segment] for segment in segments if segment.task},
        [segment.waits for segment in segments],
        [segment.steps for segment in segments],
    )


def _compile_call(plan: Plan) -> Iterator[bool]:
    if plan.call is None:
        yield from _compile_callees(plan.steps)
        plan.call = generate_call(plan)


def _compile_callees(steps: list[Step]) -> Iterator[bool]:
    for step in steps:
        for callee in step.callees if isinstance(step.binding, Branch) else ():
            if callee.call is None:
                yield from _compile_call(callee)
                yield True
