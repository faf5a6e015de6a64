"""Cuts a short graph of async and inline kernels into segments that call each other directly.

Such a graph is a service's usual request, and dispatching its blocks one by one would cost several
times what its tasks do. A segment is all the steps of one group (see `partition`), launches
included. It runs on entry, when a task's result arrives, or when the last of the segments that it
joins has run. So nothing parks, and nothing waits in the work stack.
"""

from dataclasses import dataclass, field

from asyncrt.compiler.analysis import MAX_STEPS, MAX_WEIGHT, inline_weight, runs_in_task
from asyncrt.compiler.partition import ENTRY, Groups
from asyncrt.compiler.plan import Plan, Step

# One result may set off every join, one inside the other, with no reading of the clock between.
_MAX_JOINS = 8
_MAX_PLAN_STEPS = 3 * MAX_STEPS


@dataclass(slots=True, eq=False)
class Segment:
    index: int
    waits: int  # for how many events: one, except for a join
    task: Step | None = None  # the one whose result it starts from
    steps: list[Step] = field(default_factory=list)
    joins: list["Segment"] = field(default_factory=list)  # those that wait for this one


def segments_of(plan: Plan) -> list[Segment] | None:
    """Return the segments, each before the joins that wait for it, or None if `plan` is unfit."""
    if len(plan.steps) > _MAX_PLAN_STEPS or not any(map(runs_in_task, plan.steps)):
        return None
    groups = Groups()
    segments = {ENTRY: Segment(0, 0)}
    joins = 0
    for step in plan.steps:
        group = groups.waited_on(step)
        if group not in segments:
            joins += 1
            segments[group] = Segment(len(segments), len(groups.parents[group]))
            for parent in groups.parents[group]:
                segments[parent].joins.append(segments[group])
        segments[group].steps.append(step)
        if runs_in_task(step):
            group = groups.after(frozenset([group]))
            segments[group] = Segment(len(segments), 1, step)
        elif inline_weight(step) is None:
            return None
        groups.of_register.update(dict.fromkeys(step.op.results, group))
    if joins > _MAX_JOINS or not all(map(_is_short, segments.values())):
        return None
    return list(segments.values())


def _is_short(segment: Segment) -> bool:
    weight = sum(inline_weight(step) or 1 for step in segment.steps)
    return weight <= MAX_WEIGHT
