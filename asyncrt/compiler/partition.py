"""Groups the inline steps of a plan into blocks.

A suspension point is a value that may be late. Steps that wait on the same suspension points become
ready at the same instant, so they form a group, which can run as straight-line code. A group is cut
into blocks where it grows too long and where something outside it reads one of its values. The
second cut keeps the schedule in dependency order, and starts slow work as soon as it can start.
"""

from collections.abc import Iterator

from asyncrt.compiler.analysis import MAX_STEPS, MAX_WEIGHT, inline_weight
from asyncrt.compiler.plan import Block, Placement, Plan, Step

ENTRY = 0  # the group that waits for nothing
_MAX_PARENTS = 8  # looking further would make wide joins quadratic
_STEPS_PER_PAUSE = 128


class Groups:
    """Numbers each suspension point, and each set of them that some step waits on."""

    def __init__(self) -> None:
        self.of_register: dict[int, int] = {}
        self.parents: list[frozenset[int]] = [frozenset()]  # what a group is known to come after
        self._joins: dict[frozenset[int], int] = {}

    def waited_on(self, step: Step) -> int:
        groups = {self.of_register.get(register, ENTRY) for register in step.inputs} - {ENTRY}
        if len(groups) > 1:
            parents = [self.parents[group] for group in groups]
            groups = groups.difference(*[p for p in parents if len(p) <= _MAX_PARENTS])
        if len(groups) <= 1:
            return groups.pop() if groups else ENTRY
        key = frozenset(groups)
        if key not in self._joins:
            self._joins[key] = self.after(key)
        return self._joins[key]

    def after(self, parents: frozenset[int]) -> int:
        self.parents.append(parents)
        return len(self.parents) - 1


def partition(plan: Plan) -> Iterator[Step | Block | None]:
    """Yield the schedule of `plan`, and now and then None, where a caller may pause."""
    groups = Groups()
    filling: dict[int, list[Step]] = {}  # the open block of each group
    weights: dict[int, int] = {}
    home: dict[int, list[Step]] = {}  # the block that defines each register

    def close(group: int) -> Block:
        del weights[group]
        return _block(filling.pop(group))

    for index, step in enumerate(plan.steps):
        if index % _STEPS_PER_PAUSE == _STEPS_PER_PAUSE - 1:
            yield None
        group = groups.waited_on(step)
        weight = inline_weight(step)
        for register in step.inputs:
            source = groups.of_register.get(register, ENTRY)
            is_open = register in home and filling.get(source) is home[register]
            if is_open and (weight is None or source != group):
                yield close(source)
        if weight is None:
            point = None
            for register in step.op.results:
                # A kernel's results resolve together, and a callee's each on its own.
                if point is None or step.placement is Placement.CONTROL:
                    point = groups.after(frozenset([group]))
                groups.of_register[register] = point
            yield step
            continue
        if group in filling and (
            len(filling[group]) == MAX_STEPS or weights[group] + weight > MAX_WEIGHT
        ):
            yield close(group)
        steps = filling.setdefault(group, [])
        steps.append(step)
        weights[group] = weights.get(group, 0) + weight
        for register in step.op.results:
            groups.of_register[register] = group
            home[register] = steps
    for group in list(filling):
        yield close(group)


def _block(steps: list[Step]) -> Block:
    inputs: list[int] = []
    depends: dict[int, int] = {}  # a bit for each input that a register depends on
    common = -1
    for step in steps:
        mask = 0
        for register in step.inputs:
            if register not in depends:
                depends[register] = 1 << len(inputs)
                inputs.append(register)
            mask |= depends[register]
        depends.update(dict.fromkeys(step.op.results, mask))
        common &= mask
    block = Block(steps)
    block.inputs = tuple(inputs)
    block.gates = tuple(register for register in inputs if depends[register] & common)
    return block
