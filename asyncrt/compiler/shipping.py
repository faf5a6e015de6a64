"""Which steps can run on a device, and which of their results can stay there."""

from typing import Any

from asyncrt import ir
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.recipes import Recipe, Shipping
from asyncrt.registry import Site
from asyncrt.values.errors import ProgramError


def plan_shipping(step: Step, site: Site) -> Shipping:
    """Raises `ProgramError` for a built-in kernel that cannot leave its program."""
    compute, kernel, user = step.compute, step.kernel, step.user
    op = ir.Op(step.op.name, step.op.operands, step.op.results, dict(step.op.attributes))
    recipe = Recipe(
        kernel.name if kernel.builtin else kernel,
        (user,) if user and kernel.builtin else (),
        op,
        site.operand_types,
        site.result_types,
        site.fallback,
        1 if step.route.batched else len(step.values),
    )
    if user is None:
        _refuse_state(step, recipe)
    fetched = tuple(range(recipe.count))
    return Shipping(recipe, compute.pure or not step.effect, fetched=fetched)


def _refuse_state(step: Step, recipe: Recipe) -> None:
    resources: dict[Any, Any] = {}
    recipe.bind(resources)
    if resources or step.compute.state is not None:
        raise refusal(step, "it uses state that belongs to the loaded program")
    if step.effect and not step.compute.pure:
        raise refusal(step, "its effect would happen in the worker, and be lost to the program")


def refusal(step: Step, reason: str) -> ProgramError:
    return ProgramError(f"{step.label!r} cannot run on the device {step.device!r}: {reason}")


def find_remote_values(plan: Plan) -> None:
    """Find the results that only kernels on their own device read."""
    readers: dict[int, list[Step]] = {}
    for step in plan.steps:
        for value in step.inputs:
            readers.setdefault(value, []).append(step)
    for step in plan.steps:
        # An effect's results are always fetched: a worker that died could not make them again.
        if not step.device or step.route.batched or not step.shipping.repeatable:
            continue
        kept = [
            position
            for position, value in enumerate(step.values)
            if value not in plan.returned
            and all(r.device == step.device and not r.route.batched for r in readers.get(value, ()))
        ]
        fetched = tuple(sorted(set(range(len(step.values))).difference(kept)))
        involved = [step, *(r for value in step.values for r in readers.get(value, ()))]
        early = not fetched and not any(map(_waits_for_operands, involved))
        step.shipping.kept, step.shipping.fetched, step.shipping.early = tuple(kept), fetched, early


def _waits_for_operands(step: Step) -> bool:
    """A timeout counts from when the operands exist, and no effect may start after a failure."""
    return step.effect or step.compute.policy is not None
