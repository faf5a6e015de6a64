"""Decides where each kernel runs."""

import inspect
import re

from asyncrt import ir
from asyncrt.compiler.cost_model import CostModel
from asyncrt.compiler.plan import Placement, Step, route_for
from asyncrt.registry import Compute
from asyncrt.values.errors import ProgramError

# TensorFlow's names for the host: "", "CPU:0", "/device:CPU:0", "/job:localhost/.../cpu:0".
_LOCAL_DEVICE = re.compile(r"(/?(job|replica|task):[^/]*)*(/?(device:)?cpu(:(\d+|\*))?)?", re.I)
_ON_THE_LOOP = (Placement.INLINE, Placement.ADAPTIVE)

_GIL_ALLOWANCE = 2.5  # times the threshold, for which a kernel that holds the GIL stays on the loop


def integer_attribute(attributes: ir.Attributes, name: str) -> int | None:
    """Return a cost or a threshold, where there is one."""
    found = attributes.get(name)
    if found is None:
        return None
    if not isinstance(found, ir.IntAttr) or found.value < 0:
        raise ProgramError(f"{name} must be an integer that is not negative")
    return found.value


def place(step: Step, compute: Compute, threshold: float) -> None:
    """Set the cost, device, placement and route of `step`."""
    cost = integer_attribute(step.op.attributes, ir.COST)
    if cost is None:
        cost = step.kernel.cost if compute.cost is None else compute.cost
    step.cost = cost
    step.device = device_of(step.op, compute.device)
    if step.device:
        step.placement = Placement.DEVICE
    elif inspect.iscoroutinefunction(compute.body):
        step.placement, step.cost = Placement.TASK, None
    elif compute.blocking:
        step.placement, step.cost = Placement.BLOCKING, None
    elif compute.work is not None:
        step.placement = Placement.ADAPTIVE
        # A worker that holds the GIL delays the loop all the same, and the hand-over is not free.
        limit = threshold * _GIL_ALLOWANCE if compute.holds_gil else threshold
        step.cost_model = CostModel(cost, limit, compute.calls_blas)
    else:
        step.placement = Placement.INLINE if cost <= threshold else Placement.THREAD
    step.route = route_for(step.placement, compute.policy)
    if compute.policy is not None:
        step.policy = compute.policy
    step.launched = compute.policy is not None or step.placement not in _ON_THE_LOOP


def device_of(op: ir.Op, name: str | None = None) -> str:
    """Return `name`, or if that is None the op's own device. The local one has no name."""
    if name is None:
        attribute = op.attributes.get("device")
        name = attribute.plain() if isinstance(attribute, ir.StringAttr) else ""
    return "" if not name or is_local(name) else name


def is_local(device: str) -> bool:
    return _LOCAL_DEVICE.fullmatch(device) is not None
