"""What a step needs in order to run on a device, and which of its results can stay there.

A bound body is often a closure, which no other process can receive. So a `Recipe` travels instead,
and the worker binds the kernel again.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NoReturn

from asyncrt import ir
from asyncrt.compiler.plan import Plan, Step
from asyncrt.registry import Compute, Kernel, Site, find_kernel, register
from asyncrt.registry.tf_ops import TfOp, find_op
from asyncrt.values.errors import ProgramError

if TYPE_CHECKING:
    from contextvars import Context


@dataclass(frozen=True)
class Recipe:
    """One op, less its program. Copies compare equal, so a worker binds it only once."""

    kernel: Kernel | str = field(compare=False)  # a built-in one goes by its name
    named: tuple[Kernel, ...] = field(compare=False)  # users' kernels that binding looks up
    op: ir.Op = field(compare=False)
    operand_types: tuple[str, ...]
    result_types: tuple[str, ...]
    fallback: str | None
    count: int  # of the values that its body returns
    token: bytes = field(default_factory=lambda: os.urandom(16))

    def bind(self, resources: dict[Any, Any]) -> tuple[Callable[..., Any], Context | None]:
        """Return the body, and the context that it needs, if any."""
        adopt(self.named)
        kernel = find_kernel(self.kernel) if isinstance(self.kernel, str) else self.kernel
        if kernel is None:
            raise ProgramError(f"the worker has no kernel named {self.kernel!r}")
        types = self.operand_types, self.result_types
        site = Site(self.op, *types, (), {}, frozenset(), resources, self.fallback, _no_function)
        compute = kernel.bind(site)
        assert isinstance(compute, Compute)
        return compute.body, compute.context


def _no_function(name: str) -> NoReturn:
    raise ProgramError(f"@{name} cannot be called from a device")


_adopted: set[str] = set()


def adopt(kernels: tuple[Kernel, ...]) -> None:
    """Register kernels that came from the caller, unless this process declares them itself."""
    for kernel in kernels:
        if kernel.name in _adopted or find_kernel(kernel.name) is None:
            _adopted.add(kernel.name)
            register(kernel)


@dataclass(slots=True)
class Shipping:
    recipe: Recipe
    repeatable: bool  # running it twice does no harm
    device: Any = None  # None: the one of that name in the runtime that runs the step
    # For a device that keeps values. These are positions among the results.
    kept: tuple[int, ...] = ()  # only kernels on the same device read them
    fetched: tuple[int, ...] = ()
    early: bool = False  # all are kept, and their readers may go out before this step has ended
    pickles: dict[object, bytes] = field(default_factory=dict)  # of the recipe, by pickler


def plan_shipping(step: Step, site: Site) -> Shipping:
    """Raises `ProgramError` for a built-in kernel that cannot leave its program."""
    compute, kernel = step.compute, step.kernel
    user = users_kernel(step)
    op = ir.Op(step.op.name, step.op.operands, step.op.results, dict(step.op.attributes))
    recipe = Recipe(
        kernel.name if kernel.builtin else kernel,
        (user,) if user and kernel.builtin else (),
        op,
        site.operand_types,
        site.result_types,
        site.fallback,
        1 if _is_batched(step) else len(step.values),
    )
    if user is None:
        _refuse_state(step, recipe)
    fetched = tuple(range(recipe.count))
    return Shipping(recipe, compute.pure or not step.effect, fetched=fetched)


def users_kernel(step: Step) -> Kernel | None:
    """Return the user's kernel that the step runs, perhaps by way of a built-in one."""
    kernel = find_kernel(step.label) if step.kernel.builtin else step.kernel
    return None if kernel is None or kernel.builtin else kernel


def table_op(step: Step) -> TfOp | None:
    """Return the TensorFlow op that the step runs, if the table has it."""
    return find_op(step.label.removeprefix("tf.")) if step.label.startswith("tf.") else None


def _refuse_state(step: Step, recipe: Recipe) -> None:
    op = table_op(step)
    resources: dict[Any, Any] = {}
    recipe.bind(resources)
    if resources or (op is not None and op.state not in (None, "effect")):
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
        if not step.device or _is_batched(step) or not step.shipping.repeatable:
            continue
        kept = [
            position
            for position, value in enumerate(step.values)
            if value not in plan.returned
            and all(r.device == step.device and not _is_batched(r) for r in readers.get(value, ()))
        ]
        fetched = tuple(sorted(set(range(len(step.values))).difference(kept)))
        involved = [step, *(r for value in step.values for r in readers.get(value, ()))]
        early = not fetched and not any(map(_waits_for_operands, involved))
        step.shipping.kept, step.shipping.fetched, step.shipping.early = tuple(kept), fetched, early


def _waits_for_operands(step: Step) -> bool:
    """A timeout counts from when the operands exist, and no effect may start after a failure."""
    return step.effect or step.compute.policy is not None


def _is_batched(step: Step) -> bool:
    policy = step.compute.policy
    return policy is not None and policy.max_batch_size is not None
