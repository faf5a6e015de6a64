"""Facts about a plan that both tiers rely on, each found in linear time."""

from collections.abc import Iterable

from asyncrt.compiler.plan import Placement, Plan, Step
from asyncrt.ir.types import SCALAR_TYPES
from asyncrt.registry import Branch, Suspend

# Compiled code runs this much between two readings of the clock. The number of steps also bounds
# the time that one `compile()` holds the GIL.
MAX_WEIGHT = 128
MAX_STEPS = 128
_MAX_HEIGHT = 8  # nested plain calls use Python's stack
_ADAPTIVE_WEIGHT = 2
_OPERANDS_PER_WEIGHT = 8  # an operand may need a line of its own
_MAX_OPERANDS = 2 * MAX_STEPS
_WORTH_A_TURN = 200  # inline cost beside which a turn of the loop is cheap

_LAUNCHED = (Placement.THREAD, Placement.BLOCKING, Placement.TASK, Placement.DEVICE)


def is_launched(step: Step) -> bool:
    """Whether the step always runs away from the inline work: in a task, on a thread or device."""
    if step.placement is Placement.CONTROL:
        return False
    return step.placement in _LAUNCHED or step.compute.policy is not None


def runs_in_task(step: Step) -> bool:
    """Whether the step is a local kernel that is async, or has options that a task applies."""
    if step.placement in (Placement.CONTROL, Placement.DEVICE):
        return False
    return step.placement is Placement.TASK or step.compute.policy is not None


def inline_weight(step: Step) -> int | None:
    """Return the cost of a step that compiled code can hold, and None for a suspension point."""
    operands = len(step.op.operands)
    weight = _own_weight(step)
    if weight is None or operands > _MAX_OPERANDS:
        return None
    return weight + operands // _OPERANDS_PER_WEIGHT


def _own_weight(step: Step) -> int | None:
    if step.placement is Placement.CONTROL:
        if isinstance(step.binding, Branch) and all(callee.flat for callee in step.callees):
            return 1 + max(callee.weight for callee in step.callees)
        return 1 if isinstance(step.binding, Suspend) and step.binding.passes else None
    if is_launched(step):
        return None
    return _ADAPTIVE_WEIGHT if step.gauge else step.cost or 1


def analyse(plan: Plan) -> None:
    """Order the steps of `plan` and work out who reads what."""
    for index, register in enumerate(plan.function.returns):
        plan.returned[register] = (*plan.returned.get(register, ()), index)
    plan.constant_results = tuple(r for r in plan.returned if r in plan.constants)
    for step in plan.steps:
        step.inputs = tuple([r for r in dict.fromkeys(step.op.operands) if r not in plan.constants])
    if any(map(is_launched, plan.steps)):
        plan.steps[:] = _launches_first(plan.steps)
        _mark_yields(plan.steps)
    _find_readers(plan)
    if len(plan.steps) > MAX_STEPS:
        plan.steps[:] = _depth_first(plan)
    _find_reach(plan)
    # Every frame starts from a copy of the constants, so drop those that were only folded.
    read = {register for step in plan.steps for register in step.op.operands}
    read.update(plan.returned)
    plan.constants = {r: value for r, value in plan.constants.items() if r in read}


def _launches_first(steps: list[Step]) -> list[Step]:
    """Move the launched steps, and all that they depend on, ahead of the rest."""
    needed: set[int] = set()
    early, late = [], []
    for step in reversed(steps):
        if is_launched(step) or not needed.isdisjoint(step.op.results):
            needed.update(step.inputs)
            early.append(step)
        else:
            late.append(step)
    early.reverse()
    late.reverse()
    # Among the early ones, a launch goes straight after the last step that it depends on.
    position: dict[int, int] = {}
    keyed = []
    for index, step in enumerate(early):
        launched = is_launched(step)
        at = max((position.get(r, -1) for r in step.inputs), default=-1) if launched else index
        position.update(dict.fromkeys(step.op.results, at))
        keyed.append((at, index, step))
    return [step for _, _, step in sorted(keyed)] + late


def _mark_yields(steps: list[Step]) -> None:
    """Mark each launch that is followed by much inline work which does not depend on it."""
    last: Step | None = None
    waiting: set[int] = set()
    cost = 0
    for step in steps:
        if is_launched(step):
            last, cost, waiting = step, 0, set(step.op.results)
        elif not waiting.isdisjoint(step.inputs):
            waiting.update(step.op.results)
        elif last is not None:
            cost += step.cost or 0
            last.yields = cost > _WORTH_A_TURN


def _find_readers(plan: Plan) -> None:
    readers = plan.readers
    reader: dict[int, Step] = {}
    for step in plan.steps:
        for register in step.inputs:
            readers[register] = readers.get(register, 0) + 1
            reader[register] = step
    for step in plan.steps:
        step.frees = tuple([r for r in step.inputs if readers[r] == 1])
        if len(step.frees) < len(step.inputs):
            step.shares = tuple([r for r in step.inputs if readers[r] > 1])
        results = step.op.results
        if all(readers.get(r, 0) <= 1 and r not in plan.returned for r in results):
            successors = {reader[r] for r in results if r in reader}
            if len(successors) == 1:
                step.successor = successors.pop()


def _depth_first(plan: Plan) -> list[Step]:
    """Move each step with one reader up against it, so that fewer values cross between blocks.

    A step stays if it has an effect, or if moving it would keep a large operand alive for longer.
    """
    types = plan.function.register_types
    movable = set(range(len(plan.argument_types)))
    before: dict[Step, list[Step]] = {}
    stack = []
    for step in plan.steps:
        after = step.successor
        if (
            after is not None
            and step.placement is after.placement is Placement.INLINE
            and not (step.effect or is_launched(step) or is_launched(after))
            and all(r in movable or types[r] in SCALAR_TYPES for r in step.inputs)
        ):
            movable.update(step.op.results)
            before.setdefault(after, []).append(step)
        else:
            stack.append(step)
    order = []
    while stack:  # Last step first.
        order.append(stack.pop())
        stack += before.get(order[-1], ())
    return order[::-1]


def _find_reach(plan: Plan) -> None:
    reach = plan.reach
    for register, indices in plan.returned.items():
        reach[register] = sum(1 << index for index in indices)
    for step in reversed(plan.steps):
        inputs, results = step.inputs, step.op.results
        if isinstance(step.binding, Suspend) and step.binding.catches:
            if not step.binding.relays:
                continue
            inputs, results = step.op.operands[:1], results[:1]
        mask = 0
        for register in results:
            mask |= reach.get(register, 0)
        if mask:
            for register in inputs:
                reach[register] = reach.get(register, 0) | mask


def callees_first(plans: Iterable[Plan]) -> list[Plan]:
    """List `plans` and all that they reach, each after its callees as far as recursion allows."""
    order: list[Plan] = []
    seen: set[Plan] = set()
    stack = [(plan, False) for plan in plans]
    while stack:
        plan, visited = stack.pop()
        if visited:
            order.append(plan)
        elif plan not in seen:
            seen.add(plan)
            stack.append((plan, True))
            stack += [(callee, False) for step in plan.steps for callee in step.callees]
    return order


def find_flatness(plan: Plan) -> None:
    """Decide whether `plan` is flat. Its callees come first; a recursive one is not flat yet."""
    if len(plan.steps) > MAX_STEPS or len(plan.argument_types) > 4 * MAX_STEPS:
        return
    weights = [inline_weight(step) for step in plan.steps]
    if None in weights:
        return
    plan.weight = sum(filter(None, weights))
    heights = [callee.height for step in plan.steps for callee in step.callees]
    plan.height = 1 + max(heights, default=0)
    plan.flat = plan.weight <= MAX_WEIGHT and plan.height <= _MAX_HEIGHT
