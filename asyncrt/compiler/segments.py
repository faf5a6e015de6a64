"""Cuts a plan into segments.

A *suspension point* is a result that may be late: that of a launched step, or of control flow that
is not a plain call. Steps that wait on the same suspension points become ready at the same instant,
so they form a *group*, which can run as straight-line code. A launch is a line of that code, and
the steps that read its results belong to a later group.

A group is cut into several segments where it grows too long to run without a look at the clock,
and after a step that the runtime must start at once. Each of those segments waits for the one
before, so that they run in the plan's order.
"""

from collections import Counter
from collections.abc import Callable, Generator

from asyncrt.compiler import analysis
from asyncrt.compiler.plan import Plan, Schedule, Segment, Step
from asyncrt.registry import Compute, Template

_ENTRY = 0  # the group that waits for nothing
_MAX_PARENTS = 8  # looking further would make wide joins quadratic
_MAX_UNWRAPPED = 64  # additions in a row, each of which may add a bit to its integer
_STEPS_PER_PAUSE = 256


class _Groups:
    """Numbers each suspension point, and each set of them that some step waits on."""

    def __init__(self) -> None:
        self._of_register: dict[int, int] = {}
        self._parents: list[frozenset[int]] = [frozenset()]  # what a group is known to come after
        self._joins: dict[frozenset[int], int] = {}

    def add(self, step: Step) -> int:
        """Return the group of the next step."""
        group = after = self._waited_on(step)
        for position, register in enumerate(step.op.results):
            # A kernel's results resolve together, and a callee's each on its own.
            if step.weight is None and not (position and isinstance(step.binding, Compute)):
                after = self._after(frozenset([group]))
            self._of_register[register] = after
        return group

    def _waited_on(self, step: Step) -> int:
        groups = {self._of_register.get(register, _ENTRY) for register in step.inputs} - {_ENTRY}
        if len(groups) > 1:
            parents = [self._parents[group] for group in groups]
            groups = groups.difference(*[p for p in parents if len(p) <= _MAX_PARENTS])
        if len(groups) <= 1:
            return groups.pop() if groups else _ENTRY
        key = frozenset(groups)
        if key not in self._joins:
            self._joins[key] = self._after(key)
        return self._joins[key]

    def _after(self, parents: frozenset[int]) -> int:
        self._parents.append(parents)
        return len(self._parents) - 1


def is_too_wide(step: Step) -> bool:
    """Such a step is a segment by itself, and that is never compiled."""
    return len(step.op.operands) > analysis.MAX_OPERANDS


def cut(plan: Plan) -> Generator[bool, None, Schedule]:
    """Return the schedule of `plan`. Now and then it yields, so that a caller may pause."""
    groups = _Groups()
    segments = [Segment(0)]
    latest = {_ENTRY: segments[0]}  # by group
    weights = [0]
    sources: list[set[Segment | int]] = [set()]  # the segments and registers that each waits for
    home = dict.fromkeys(range(len(plan.argument_types)), segments[0])  # where a value is on time
    for count, step in enumerate(plan.steps, 1):
        group = groups.add(step)
        segment = before = latest.get(group)
        if segment is None or not _fits(step, segment, weights[segment.index]):
            latest[group] = segment = Segment(len(segments))
            segments.append(segment)
            weights.append(0)
            sources.append({before} if before else set())
        segment.steps.append(step)
        weights[segment.index] += step.weight or 1
        for register in step.inputs:
            source = home.get(register, register)
            if source is not segment:
                sources[segment.index].add(source)
            if source is not segment or register < len(plan.argument_types):
                segment.inputs[register] = segment.inputs.get(register, 0) + 1
        if step.weight is not None:
            home.update(dict.fromkeys(step.op.results, segment))
        if count % _STEPS_PER_PAUSE == 0:
            yield True
    waiting: dict[int, list[int]] = {}
    readers = Counter(register for segment in segments for register in segment.inputs)
    for segment in reversed(segments):
        segment.releases = {register for register in segment.inputs if readers[register] == 1}
        for source in sources[segment.index]:
            if isinstance(source, Segment):
                source.successors.append(segment.index)
            else:
                waiting.setdefault(source, []).append(segment.index)
    following = {}
    for segment in segments:
        for step in filter(_gives_one_late_value, segment.steps):
            (register,) = step.values
            after = [segments[index] for index in waiting.get(register, ())]
            if len(after) == 1 and register not in plan.returned:
                # Once the step has ended, so have its own segment and the first.
                is_ready = sources[after[0].index] <= {register, segment, segments[0]}
                if is_ready:
                    following[step] = after[0]
    arguments = range(len(plan.argument_types))
    passed_through = tuple([r for r in arguments if r in plan.returned or not plan.readers[r]])
    unwrapped = yield from find_unwrapped(plan)
    waits = list(map(len, sources))
    return Schedule(
        segments, waits, waiting, following, unwrapped, passed_through, _sole_launch(plan)
    )


def _sole_launch(plan: Plan) -> Step | None:
    if len(plan.steps) != 1 or not _gives_one_late_value(step := plan.steps[0]):
        return None
    return step if step.values == plan.function.returns else None


def _gives_one_late_value(step: Step) -> bool:
    return step.launched and len(step.op.results) == len(step.values) == 1


def segments_of(plan: Plan) -> list[Segment]:
    """As `cut`, without a pause."""
    cutting = cut(plan)
    while True:
        try:
            next(cutting)
        except StopIteration as end:
            segments: list[Segment] = end.value.segments
            return segments


def _fits(step: Step, segment: Segment, weight: int) -> bool:
    if not segment.steps:
        return True
    last = segment.steps[-1]
    ends = last.yields or is_too_wide(last) or (last.weight is None and not last.launched)
    return not (
        ends
        or is_too_wide(step)
        or len(segment.steps) == analysis.MAX_STEPS
        or (step.weight is not None and weight + step.weight > analysis.MAX_WEIGHT)
    )


def find_unwrapped(plan: Plan) -> Generator[bool, None, dict[int, Callable[[int], int]]]:
    """Find the integers whose readers all give the same answer if they are not wrapped yet."""
    unwrapped: dict[int, Callable[[int], int]] = {}
    tolerant: Counter[int] = Counter()  # how many of a register's readers do
    depth: dict[int, int] = {}
    for count, step in enumerate(plan.steps, 1):
        template = _modular_template(step)
        if template is not None and template.wrap is not None:
            read = [r for r in step.inputs if unwrapped.get(r) == template.wrap]
            tolerant.update(read)
            (register,) = step.values
            depth[register] = 1 + max([depth[r] for r in read], default=0)
            if depth[register] <= _MAX_UNWRAPPED and register not in plan.returned:
                unwrapped[register] = template.wrap
        if count % _STEPS_PER_PAUSE == 0:
            yield True
    return {r: wrap for r, wrap in unwrapped.items() if tolerant[r] == plan.readers[r]}


def _modular_template(step: Step) -> Template | None:
    if step.weight is None or not isinstance(step.binding, Compute) or len(step.values) != 1:
        return None
    template = step.binding.template
    return template if template is not None and template.modular else None
