"""The kernel of a region's op, and what a step of it gets besides its body."""

from collections.abc import Iterable
from typing import Any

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


def mark_nested(callers_first: Iterable[Plan]) -> None:
    """Tell each region of the outermost one that it is in."""
    outermost: dict[Plan, Region] = {}
    for plan in callers_first:
        outer = outermost.get(plan)
        for step in plan.steps:
            if outer is not None and step.region is not None:
                step.region.nest_in(outer)
            if around := outer or step.region:
                outermost.update(dict.fromkeys(step.callees, around))
