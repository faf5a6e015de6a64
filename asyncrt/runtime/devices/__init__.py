"""Runs steps on other engines: any `concurrent.futures.Executor`, or a Dask cluster.

This module is all that a program without devices imports.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Executor
from typing import TYPE_CHECKING, Any, Protocol

from asyncrt.compiler.placement import is_local
from asyncrt.compiler.plan import Step
from asyncrt.runtime.failures import Failure
from asyncrt.values.errors import KernelError

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame
    from asyncrt.runtime.lane import Lane
    from asyncrt.runtime.scheduler import Scheduler

Done = Callable[[Any], None]  # It gets the body's outcome or a `Failure`, on the caller's loop.


class Call(Protocol):
    def withdraw(self) -> None:
        """Stop the call if that can be done. It still reports, once it is known to be over."""


class Device(Protocol):
    def launch(self, frame: Frame, step: Step, arguments: list[Any]) -> object:
        """Run a step without options as an activity of the frame's request."""

    def call(self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done) -> Call:
        """Make one attempt at a step, for the task that applies its options."""


def open_devices(targets: Mapping[str, Any]) -> dict[str, Device]:
    return {name: _open(name, target) for name, target in targets.items()}


def _open(name: str, target: Any) -> Device:
    if not isinstance(name, str) or is_local(name):
        raise ValueError(f"a device needs a name that does not mean the local CPU, not {name!r}")
    if sys.modules.get("distributed"):  # Otherwise the target cannot be one of its objects.
        from asyncrt.runtime.devices.cluster import cluster_device

        if (device := cluster_device(name, target)) is not None:
            return device
    if not isinstance(target, Executor):
        raise TypeError(
            f"the device {name!r} must be a concurrent.futures.Executor or a distributed.Client, "
            f"not {type(target).__name__}"
        )
    from asyncrt.runtime.devices.executor import ExecutorDevice

    return ExecutorDevice(name, target)


def device_for(lane: Lane, step: Step) -> Device:
    device = step.shipping.device or lane.devices.get(step.device)
    return device or _Unknown(unknown_device(step.device, lane.devices))


def unknown_device(name: str, devices: Mapping[str, Device]) -> str:
    known = ", ".join(map(repr, devices)) or "none"
    return f"unknown device {name!r}; Runtime(devices=...) or --device gave: {known}"


class _Unknown:
    """Fails each step, as a device that is out of order would."""

    def __init__(self, message: str) -> None:
        self._message = message

    def launch(self, frame: Frame, step: Step, arguments: list[Any]) -> None:
        frame.request.resume(frame.finish, step, self._failure(step))

    def call(self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done) -> Call:
        scheduler.post(functools.partial(done, self._failure(step)))
        return self

    def withdraw(self) -> None:
        pass

    def _failure(self, step: Step) -> Failure:
        failure = Failure(KernelError(self._message, "NotFound"))
        failure.blame(step)
        return failure
