"""What the linker makes of a program, for `show` to print or draw. Nothing runs.

A kernel that does not exist is linked as a stand-in, so that the rest can still be placed.
"""

import dataclasses
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from asyncrt import ir
from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.link import Linker
from asyncrt.compiler.passes.eligibility import Surveyor
from asyncrt.compiler.passes.outline import outline_regions
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.segments import segments_of
from asyncrt.registry import Binding, Branch, Kernel, Site, Suspend, find_kernel
from asyncrt.registry.signature import parse_signature
from asyncrt.registry.tf_ops import MissingOps

CONSTANT = "constant"  # known once linked, so it never runs
MISSING = "missing"

_ANYTHING = parse_signature("(any...) -> (any...)")
_STAND_IN = Suspend(lambda *_: ())


class Node(NamedTuple):
    """One op as it will run."""

    op: ir.Op
    label: str
    placement: str  # a `Placement`'s value, `CONSTANT` or `MISSING`
    cost: int | None  # None where no cost is fixed
    callees: tuple[Plan, ...]
    region: int | None = None  # the number of the tensor region that it is part of
    reason: str = ""  # why it is in none, for a TensorFlow op


class Costs(NamedTuple):
    """Sums of fixed costs, in which a loop or a recursion goes round once."""

    total: int
    critical_path: int


class Survey:
    """The plans of `functions`, and of all that they reach."""

    def __init__(
        self,
        program: ir.Program,
        functions: Iterable[ir.Function],
        fallback: str | None,
        kernels: Mapping[str, Kernel],
    ) -> None:
        """`kernels` are those of a trace, which come before the registry's."""
        self._kernels = kernels
        self._natives = {f.name for f in program.functions if f.kind == "native"}
        linker = Linker(program, fallback=fallback, kernels=self._kernel_or_stand_in)
        self.roots = [linker.link(function) for function in functions]
        self.plans = callees_first(reversed(self.roots))
        self.nodes = {plan: _nodes(plan) for plan in self.plans}
        self._mark_regions(Surveyor(linker.functions))
        self.costs: dict[Plan, Costs] = {}
        for plan in self.plans:
            self.costs[plan] = self._add_up(plan)

    def with_regions(self, plan: Plan) -> Iterator[Plan]:
        """Yield `plan`, and the regions inside it."""
        yield plan
        for node in self.nodes[plan]:
            for callee in node.callees:
                if not callee.name:
                    yield from self.with_regions(callee)

    def outermost(self, plan: Plan) -> Iterator[Node]:
        """Yield the nodes of `plan` and of all that it calls, except from within tensor regions."""
        plans = [plan]
        seen = {plan}
        for each in plans:  # It grows as callees are found.
            for node in self.nodes[each]:
                yield node
                if node.region is None:
                    plans += [c for c in dict.fromkeys(node.callees) if c not in seen]
                    seen.update(node.callees)

    def _mark_regions(self, surveyor: Surveyor) -> None:
        numbers = itertools.count(1)
        for plan, nodes in reversed(self.nodes.items()):
            _, regions, reasons = outline_regions(plan.function, surveyor)
            for places, number in zip(regions, numbers, strict=False):
                for place in places:
                    nodes[place] = nodes[place]._replace(region=number)
            for place, reason in reasons.items():
                if nodes[place].placement != CONSTANT:
                    nodes[place] = nodes[place]._replace(reason=reason)

    def _kernel_or_stand_in(self, name: str) -> Kernel | None:
        kernel = self._kernels.get(name) or find_kernel(name)
        if kernel is not None:
            return dataclasses.replace(kernel, bind=lambda site: _bind(kernel, site))
        if name in self._natives and find_kernel(f"native.{name}"):
            return None
        return Kernel(name, _ANYTHING, lambda site: _STAND_IN)

    def _add_up(self, plan: Plan) -> Costs:
        total = longest = 0
        ready: dict[int, int] = {}  # the cost of the longest path to each register
        for step in plan.steps:
            own = _cost(step) or 0
            called = [self.costs[callee] for callee in step.callees if callee in self.costs]
            combine = max if isinstance(step.binding, Branch) else sum
            total += own + combine([0, *(costs.total for costs in called)])
            end = own + max((ready.get(register, 0) for register in step.inputs), default=0)
            end += max((costs.critical_path for costs in called), default=0)
            ready.update(dict.fromkeys(step.op.results, end))
            longest = max(longest, end)
        return Costs(total, longest)


def compiled_parts(plan: Plan) -> list[list[ir.Op]]:
    """Return the ops of each Python function that `plan` compiles to."""
    parts = [plan.steps] if plan.flat else [segment.steps for segment in segments_of(plan)]
    return [[step.op for step in steps] for steps in parts if steps]


def _bind(kernel: Kernel, site: Site) -> Binding:
    try:
        return kernel.bind(site._replace(link=None))  # Functions that it builds are not the user's.
    except MissingOps:
        return _STAND_IN


def _tensorflow_op(op: ir.Op) -> str | None:
    name = op.attributes.get("op_name")
    if isinstance(name, ir.StringAttr) and op.name.startswith("tfrt_fallback_async.executeop"):
        return name.plain().removeprefix("tf.")
    return None


def _cost(step: Step) -> int | None:
    return None if step.binding is _STAND_IN else step.cost


def _nodes(plan: Plan) -> list[Node]:
    steps = {id(step.op): step for step in plan.steps}
    nodes = []
    for op in plan.function.ops:
        label = f"tf.{name}" if (name := _tensorflow_op(op)) else op.name
        step = steps.get(id(op))
        if step is not None and not step.kernel.builtin:
            label = step.kernel.name  # A trace numbers the kernels that have no name.
        if step is None:
            nodes.append(Node(op, label, CONSTANT, 0, ()))
        else:
            placement = MISSING if step.binding is _STAND_IN else step.placement.value
            nodes.append(Node(op, label, placement, _cost(step), step.callees))
    return nodes
