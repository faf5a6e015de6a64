"""A `distributed.Client` as a device.

Each step is one Dask task. A result that only kernels on this device read stays on the cluster,
and its register holds a `Remote`. That is there as soon as the task is submitted, so the frame goes
straight on to submit its readers: a whole graph goes out without waiting for any of it. The future
is released with the last `Remote`, and Dask frees the value when its readers have run.

Every task is still watched, which fetches nothing. A step is accounted for after the steps that it
read, so errors and events appear in the order that they would locally.
"""

from __future__ import annotations

import os
from collections.abc import Sequence
from time import perf_counter
from typing import TYPE_CHECKING, Any

import dask
import distributed
from distributed.cfexecutor import ClientExecutor

from asyncrt.compiler.plan import Step
from asyncrt.runtime.devices import Done
from asyncrt.runtime.devices.cluster_task import ClusterTask, Remote
from asyncrt.runtime.failures import Failure
from asyncrt.values.errors import KernelError

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame
    from asyncrt.runtime.scheduler import Scheduler

# Dask advises scattering a large operand, but then it could not recompute after losing a worker.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1PB"}


def cluster_device(name: str, target: Any) -> ClusterDevice | None:
    """Return the device for a client or for its `get_executor()`, and None for anything else."""
    if isinstance(target, ClientExecutor):  # As a plain executor it would repeat effects.
        return ClusterDevice(name, target._client, target._kwargs)
    return ClusterDevice(name, target, {}) if isinstance(target, distributed.Client) else None


class ClusterDevice:
    def __init__(self, name: str, client: Any, options: dict[str, Any]) -> None:
        self.name = name
        self.client = client
        self._options = options

    def launch(self, frame: Frame, step: Step, arguments: list[Any]) -> object:
        return ClusterRun(self, frame, step, arguments)

    def call(
        self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done
    ) -> ClusterTask:
        return ClusterTask(self, scheduler, step, arguments, done)

    def check(self) -> None:
        if self.client.status != "running":
            raise self.unavailable(f"its client has no scheduler, and is {self.client.status}")

    def unavailable(self, reason: str) -> KernelError:
        return KernelError(f"the Dask device {self.name!r} is unavailable: {reason}", "Unavailable")

    def submit(self, label: str, *call: Any) -> Any:
        # Dask groups tasks, and learns how long they take, by the part before the hyphen.
        key = f"{label}-{os.urandom(16).hex()}"
        with dask.config.set(_NO_SIZE_WARNING):
            return self.client.submit(*call, key=key, **self._options)


class ClusterRun:
    """A step without options, as an activity of its request."""

    def __init__(
        self, device: ClusterDevice, frame: Frame, step: Step, arguments: list[Any]
    ) -> None:
        self._request = request = frame.request
        self._frame: Frame | None = frame
        self._step = step
        self._outcome: Any = None
        self._failure: Failure | None = None  # its own, or the one that skipped it
        self._ended = 0.0
        self._inputs = [each.run for each in arguments if type(each) is Remote and each.run]
        self._readers: list[ClusterRun] = []
        self._awaited = 1  # its own task, and the inputs that have not ended
        for run in self._inputs:
            if not run._ended:
                run._readers.append(self)
                self._awaited += 1
        request.pending[self] = None
        self._submitted = perf_counter()
        task = ClusterTask(device, request.scheduler, step, arguments, self._task_ended)
        self._task: ClusterTask | None = task
        if step.shipping.early:
            for position, register in enumerate(step.values):
                request.resume(frame.deliver, register, Remote(task, position, self))

    def _task_ended(self, outcome: Any) -> None:
        self._task = None
        if self._frame is None:
            self._request.settle(self)
        else:
            self._outcome = outcome
            self._count_down()

    def _count_down(self) -> None:
        self._awaited -= 1
        if not self._awaited:
            self._request.settle(self, (self._finish, self._frame, self._step))

    def _finish(self, frame: Frame, step: Step) -> None:
        outcome, inputs = self._outcome, self._inputs
        self._frame, self._outcome, self._inputs = None, None, []
        self._ended = perf_counter()
        started = max([self._submitted, *(run._ended for run in inputs)])
        timing = (started, self._ended, step.device)
        self._failure = next((run._failure for run in reversed(inputs) if run._failure), None)
        if type(outcome) is Failure and self._failure is None:
            outcome.received = False  # No input failed, so the error is its own after all.
        if self._failure is not None:
            if not step.shipping.early:
                frame.skip(step, self._failure)
        elif step.shipping.early:
            self._failure = outcome if type(outcome) is Failure else None
            frame.finish_late(step, self._failure, timing)
        else:
            frame.finish(step, outcome, timing)
        while self._readers:
            self._readers.pop()._count_down()

    def abandon(self, spare_effects: bool) -> bool:
        self._frame = self._outcome = None
        self._readers.clear()
        if self._task is None:
            return False
        if spare_effects and self._step.effect:
            return True
        self._task.withdraw()
        return False
