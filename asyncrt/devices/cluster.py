"""A `distributed.Client` as a device.

Each step is one Dask task. A result that only kernels on this device read stays on the cluster,
and its register holds a `Remote`. That is there as soon as the task is submitted, so the frame goes
straight on to submit its readers: a whole graph goes out without waiting for any of it. The future
is released with the last `Remote`, and Dask frees the value when its readers have run.

Every task is still watched, which fetches nothing. A step is accounted for after the steps that it
read, so errors and events appear in the order that they would locally.
"""

from __future__ import annotations

import functools
from typing import Any, cast

import distributed
from distributed.cfexecutor import ClientExecutor

from asyncrt.compiler.plan import Step
from asyncrt.devices.cluster_task import Cluster, ClusterTask, Remote
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.frame import Frame
from asyncrt.runtime.core.placeholder import Timing
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.launch.base import InnerLauncher, Launch


def cluster_launcher(name: str, target: Any) -> InnerLauncher | None:
    """Return the launcher for a client or for its `get_executor()`, and None for anything else."""
    if isinstance(target, ClientExecutor):  # As a plain executor it would repeat effects.
        return functools.partial(_ClusterLaunch, Cluster(name, target._client, target._kwargs))
    if isinstance(target, distributed.Client):
        return functools.partial(_ClusterLaunch, Cluster(name, target, {}))
    return None


class _ClusterLaunch(Launch):
    """It ends after the launches whose values it was given in advance."""

    def __init__(self, cluster: Cluster, owner: Owner, step: Step, operands: list[Any]) -> None:
        super().__init__(owner, step)
        self._box: list[Any] = []
        self._failure: Failure | None = None  # its own, or the one that skipped it
        self._ended: float | None = None
        self._inputs = [each.launch for each in operands if type(each) is Remote and each.launch]
        self._readers: list[_ClusterLaunch] = []
        self._awaited = 1  # its own task, and the inputs that have not ended
        for launch in self._inputs:
            if launch._ended is None:
                launch._readers.append(self)
                self._awaited += 1
        self.started = self.request.scheduler.now()
        call = cluster, self.request.scheduler, step, operands, self._task_ended
        task = self.context.copy().run(ClusterTask, *call)
        self._remote: ClusterTask | None = task
        if step.shipping.early:  # Then it has no options, so its owner is the frame.
            frame = cast(Frame, owner)
            self.owner = _Early(frame)
            for position, register in enumerate(step.values):
                self.request.push((frame.deliver, register, Remote(task, position, self)))

    def _task_ended(self, outcome: Any) -> None:
        self._remote = None
        self._box.append(outcome)
        del outcome
        ready: list[_ClusterLaunch] = [self]
        while ready:
            launch = ready.pop()
            launch._awaited -= 1
            if not launch._awaited:
                ready += reversed(launch._readers)
                launch._finish()

    def _finish(self) -> None:
        inputs, box = self._inputs, self._box
        self._inputs, self._readers, self._ended = [], [], self.request.scheduler.now()
        self.started = max([self.started or 0.0, *(launch._ended or 0.0 for launch in inputs)])
        failures = [launch._failure for launch in inputs if launch._failure is not None]
        if failures:
            box[0], self.started = failures.pop(), None  # It was skipped.
        elif type(box[0]) is Failure and inputs:
            box[0].received = False  # No input failed, so the error is its own after all.
        if self.step.shipping.early and type(box[0]) is Failure:
            self._failure = box[0]
        del inputs, failures
        self.end(box)

    def timing(self) -> Timing | None:
        if self.started is None or self._ended is None:
            return None
        return self.started, self._ended, self.step.device

    def _withdraw(self) -> bool:
        if self._remote is not None:
            self._remote.withdraw()
        return False


class _Early:
    """The owner of a launch whose results the frame has been given already."""

    def __init__(self, frame: Frame) -> None:
        self.request = frame.request
        self.context = frame.context
        self._frame = frame

    def launch_ended(self, launch: _ClusterLaunch, box: list[Any]) -> None:
        self.request.push((self._account, launch, box.pop()))
        self.request.settle(launch)

    def _account(self, launch: _ClusterLaunch, outcome: Any) -> None:
        if (timing := launch.timing()) is not None:
            self._frame.record(launch.step, outcome, timing)
        if type(outcome) is Failure:
            self._frame.foresee(launch.step.op.results, outcome)
        if launch.step.closing:
            self._frame.count_ended()
