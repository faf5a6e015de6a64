"""Facts about a plan that both tiers rely on, each found in linear time."""

from collections.abc import Iterable

from asyncrt.compiler.plan import UNRESOLVED, Placement, Plan, Step
from asyncrt.ir.types import SCALAR_TYPES
from asyncrt.registry import Branch, Recover

# Compiled code runs this much between two readings of the clock. The number of steps also bounds
# the time that one `compile()` holds the GIL.
MAX_WEIGHT = 128
MAX_STEPS = 128
MAX_OPERANDS = 256  # of a step in compiled code, where each may need a line of its own
_OPERANDS_PER_WEIGHT = 8
_MAX_HEIGHT = 8  # nested plain calls use Python's stack
_ADAPTIVE_WEIGHT = 2
_REGION_WEIGHT = 12
_WORTH_A_TURN = 200  # inline cost beside which a turn of the loop is cheap


def analyse(plan: Plan) -> None:
    """Order the steps of `plan` and work out who reads what."""
    for index, register in enumerate(plan.function.returns):
        plan.returned[register] = (*plan.returned.get(register, ()), index)
    for step in plan.steps:
        step.inputs = tuple([r for r in dict.fromkeys(step.op.operands) if r not in plan.constants])
    if any(step.launched for step in plan.steps):
        plan.steps[:] = _launches_first(plan.steps)
        _mark_yields(plan.steps)
    _find_readers(plan)
    if len(plan.steps) > MAX_STEPS:
        plan.steps[:] = _depth_first(plan)
    _find_reach(plan)
    # Drop the constants that were only needed to fold others.
    read = {register for step in plan.steps for register in step.op.operands}
    read.update(plan.returned)
    plan.constants = {r: value for r, value in plan.constants.items() if r in read}
    plan.constant_results = tuple(r for r in plan.returned if r in plan.constants)
    rest = range(len(plan.argument_types), len(plan.readers))
    plan.blank = [plan.constants.get(register, UNRESOLVED) for register in rest]


def _launches_first(steps: list[Step]) -> list[Step]:
    """Move the launched steps, and all that they depend on, ahead of the rest."""
    needed: set[int] = set()
    early, late = [], []
    for step in reversed(steps):
        if step.launched or not needed.isdisjoint(step.op.results):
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
        launched = step.launched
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
        if step.launched:
            last, cost, waiting = step, 0, set(step.op.results)
        elif not waiting.isdisjoint(step.inputs):
            waiting.update(step.op.results)
        elif last is not None:
            cost += step.cost or 0
            last.yields = cost > _WORTH_A_TURN


def _find_readers(plan: Plan) -> None:
    plan.readers = readers = [0] * len(plan.function.register_types)
    reader: dict[int, Step] = {}
    for step in plan.steps:
        for register in step.inputs:
            readers[register] += 1
            reader[register] = step
    for step in plan.steps:
        step.frees = tuple([r for r in step.inputs if readers[r] == 1])
        if len(step.frees) < len(step.inputs):
            step.shares = tuple([r for r in step.inputs if readers[r] > 1])
        results = step.op.results
        step.closing = step.placement is Placement.CONTROL or not any(readers[r] for r in results)
        plan.closing += step.closing
        if all(readers[r] <= 1 and r not in plan.returned for r in results):
            successors = {reader[r] for r in results if r in reader}
            if len(successors) == 1:
                step.successor = successors.pop()


def _depth_first(plan: Plan) -> list[Step]:
    """Move each step with one reader up against it, so that fewer values cross between segments.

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
            and not (step.effect or step.launched or after.launched)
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
        if isinstance(step.binding, Recover):  # Only the error of its chain is sure to get past.
            inputs, results = step.op.operands[: step.binding.attempt], results[:1]
        elif step.region is not None:  # An error fails only the results that depend on it.
            inputs = ()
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


def weigh(plan: Plan) -> None:
    """Find the steps' weights, and whether `plan` is flat.

    Its callees are weighed first, except in a recursion, where they are therefore not flat.
    """
    for step in plan.steps:
        step.weight = _weight(step)
    weights = [step.weight for step in plan.steps]
    if None in weights or len(weights) > MAX_STEPS or len(plan.argument_types) > 2 * MAX_OPERANDS:
        return
    plan.weight = sum(filter(None, weights))
    heights = [callee.height for step in plan.steps for callee in step.callees]
    plan.height = 1 + max(heights, default=0)
    plan.flat = plan.weight <= MAX_WEIGHT and plan.height <= _MAX_HEIGHT


def _weight(step: Step) -> int | None:
    operands = len(step.op.operands)
    if step.launched or operands > MAX_OPERANDS:
        return None
    if step.placement is not Placement.CONTROL:
        own = _ADAPTIVE_WEIGHT if step.cost_model else step.cost or 1
    elif step.region is not None:
        own = _REGION_WEIGHT
    elif isinstance(step.binding, Recover):
        own = 1
    elif isinstance(step.binding, Branch) and all(callee.flat for callee in step.callees):
        own = 1 + max(callee.weight for callee in step.callees)
    else:
        return None
    return own + operands // _OPERANDS_PER_WEIGHT
