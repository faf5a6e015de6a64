"""Decides where each kernel runs."""

import inspect
import re

from asyncrt import ir
from asyncrt.compiler.gauge import Gauge
from asyncrt.compiler.plan import Placement, Step
from asyncrt.registry import Compute
from asyncrt.values.errors import ProgramError

# TensorFlow's names for the host: "", "CPU:0", "/device:CPU:0", "/job:localhost/.../cpu:0".
_LOCAL_DEVICE = re.compile(r"(/?(job|replica|task):[^/]*)*(/?(device:)?cpu(:(\d+|\*))?)?", re.I)


def integer_attribute(attributes: ir.Attributes, name: str) -> int | None:
    """Return a cost or a threshold, where there is one."""
    found = attributes.get(name)
    if found is None:
        return None
    if not isinstance(found, ir.IntAttr) or found.value < 0:
        raise ProgramError(f"{name} must be an integer that is not negative")
    return found.value


def place(step: Step, compute: Compute, declared_cost: int, threshold: float) -> None:
    """Set the cost, device and placement of `step`."""
    cost = integer_attribute(step.op.attributes, ir.COST)
    if cost is None:
        cost = declared_cost if compute.cost is None else compute.cost
    step.cost = cost
    step.device = device_of(step.op, compute.device)
    step.guarded = bool(step.device) or compute.policy is not None
    if compute.policy is not None and compute.policy.max_batch_size:
        step.only_batched = compute.policy.timeout is None
    if step.device:
        step.placement = Placement.DEVICE
    elif inspect.iscoroutinefunction(compute.body):
        step.placement, step.cost = Placement.TASK, None
    elif compute.blocking:
        step.placement, step.cost = Placement.BLOCKING, None
    elif compute.work is not None:
        step.placement = Placement.ADAPTIVE
        step.gauge = Gauge(cost, threshold, compute.calls_blas)
    else:
        step.placement = Placement.INLINE if cost <= threshold else Placement.THREAD


def device_of(op: ir.Op, name: str | None = None) -> str:
    """Return `name`, or if that is None the op's own device. The local one has no name."""
    if name is None:
        attribute = op.attributes.get("device")
        name = attribute.plain() if isinstance(attribute, ir.StringAttr) else ""
    return "" if not name or is_local(name) else name


def is_local(device: str) -> bool:
    return _LOCAL_DEVICE.fullmatch(device) is not None
