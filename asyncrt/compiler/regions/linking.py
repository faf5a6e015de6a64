"""The kernel of a region's op, and what a step of it gets besides its body."""

from collections.abc import Iterable
from typing import Any

from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.passes.outline import REGION
from asyncrt.compiler.plan import Placement, Plan, Step, route_for
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.compiler.regions.region import Region, Split
from asyncrt.registry import Branch, Compute, Kernel
from asyncrt.registry.signature import parse_signature

# To all that does not look at `Step.region`, a region is a plain call of its body.
REGION_KERNEL = Kernel(
    REGION, parse_signature("(any...) -> (any...)"), lambda site: Branch(site.functions)
)


def _run_on_worker(version: Any, *arguments: Any) -> Any:
    return version.run(*arguments)


def _kernel(step: Step, pool: Placement) -> Step:
    kernel = Step(step.op, Compute(_run_on_worker), step.kernel)
    kernel.body, kernel.inputs = _run_on_worker, step.op.operands
    kernel.placement, kernel.route = Placement.ADAPTIVE, route_for(pool)
    return kernel


def region_of(step: Step, policy: NativePolicy, split: Split | None) -> Region:
    kernels = _kernel(step, Placement.THREAD), _kernel(step, Placement.BLOCKING)
    return Region(step.callees[0], kernels, policy, split)


def mark_nested(plans: Iterable[Plan]) -> None:
    bodies = [step.callees[0] for plan in plans for step in plan.steps if step.region is not None]
    for plan in callees_first(bodies):
        for step in plan.steps:
            if step.region is not None:
                step.region.is_nested = True
