"""A `distributed.Client` as a device.

Each step is one Dask task. A result that only kernels on this device read stays on the cluster,
and its register holds a `Remote`. That is there as soon as the task is submitted, so the frame goes
straight on to submit its readers: a whole graph goes out without waiting for any of it. The future
is released with the last `Remote`, and Dask frees the value when its readers have run.

Every task is still watched, which fetches nothing. A step is accounted for after the steps that it
read, so errors and events appear in the order that they would locally.
"""

from __future__ import annotations

import asyncio
import functools
import os
import pickle
from collections.abc import Sequence
from contextvars import Context
from time import perf_counter
from typing import TYPE_CHECKING, Any, NamedTuple

import dask
import distributed
from distributed.cfexecutor import ClientExecutor

from asyncrt.compiler.plan import Step
from asyncrt.runtime.devices import Done, cluster_worker, worker
from asyncrt.runtime.devices.errors import engine_failure, kernel_failure
from asyncrt.runtime.failures import Failure
from asyncrt.values.errors import KernelError

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame
    from asyncrt.runtime.scheduler import Scheduler

# Dask advises scattering a large operand, but then it could not recompute after losing a worker.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1EB"}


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
        return _Run(self, frame, step, arguments)

    def call(self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done) -> _Task:
        return _Task(self, scheduler, step, arguments, done)

    def check(self) -> None:
        if self.client.status != "running":
            raise self.unavailable(f"its client is {self.client.status}")

    def unavailable(self, reason: str) -> KernelError:
        message = f"the device {self.name!r} has no connection to its Dask scheduler: {reason}"
        return KernelError(message, "Unavailable")

    def submit(self, label: str, *call: Any) -> Any:
        # Dask groups tasks, and learns how long they take, by the part before the hyphen.
        key = f"{label}-{os.urandom(16).hex()}"
        with dask.config.set(_NO_SIZE_WARNING):
            return self.client.submit(*call, key=key, **self._options)


class Remote(NamedTuple):
    """What a register holds for a value that is on the cluster, or will be."""

    task: _Task
    position: int
    run: _Run | None = None  # if the task may not have ended yet


class _Task:
    """One Dask task. Only the client's loop touches its future, and that may not be our loop."""

    def __init__(
        self,
        device: ClusterDevice,
        scheduler: Scheduler,
        step: Step,
        arguments: Sequence[Any],
        done: Done,
    ) -> None:
        self._device = device
        self._post = scheduler.post
        self._step = step
        self._done: Done | None = done
        self._future: Any = None
        self._watcher: asyncio.Task[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._fetching = False
        self._withdrawn = False
        try:
            device.check()
            stage, sources = _pack(step, arguments)
            self._loop = device.client.loop.asyncio_loop
            self._on_clients_loop(self._submit, stage, sources)
        except Exception as error:
            self._end(engine_failure(error, step))

    def _on_clients_loop(self, function: Any, *arguments: Any) -> None:
        assert self._loop is not None
        if self._loop is asyncio.get_running_loop():
            function(*arguments)
        else:
            self._loop.call_soon_threadsafe(function, *arguments, context=Context())

    def _submit(self, stage: bytes, sources: list[_Task]) -> None:
        shipping = self._step.shipping
        futures = [source._future for source in sources]
        try:
            self._device.check()
            if None in futures:  # Then an operand has failed, and its error takes this one's place.
                raise self._device.unavailable("an operand was lost")
            flags = not shipping.kept, not shipping.repeatable
            call = cluster_worker.run_task, stage, *flags, *futures
            self._future = self._device.submit(self._step.label, *call)
        except Exception as error:
            self._end(engine_failure(error, self._step))
        else:
            self._watcher = asyncio.Task(self._watch(), loop=self._loop, context=Context())

    async def _watch(self) -> None:
        try:
            outcome = await self._outcome()
        except asyncio.CancelledError:  # The client's loop is shutting down.
            outcome = engine_failure(self._device.unavailable("its client closed"), self._step)
        except Exception as error:
            outcome = self._failure(error)
        if type(outcome) is Failure:
            self._future = None
        self._watcher = None
        self._end(outcome)

    async def _outcome(self) -> Any:
        shipping, future = self._step.shipping, self._future
        if shipping.kept and shipping.fetched:
            future = self._device.submit("pick", cluster_worker.pick, future, shipping.fetched)
        try:
            error = await future.exception()  # This waits, and fetches no value.
            if self._withdrawn:
                return None
            if error is not None:
                return self._failure(error)
            values: list[Any] = [None] * shipping.recipe.count
            if shipping.fetched or future.cancelled():
                self._fetching = True
                for position, value in zip(
                    shipping.fetched, pickle.loads(await future), strict=True
                ):
                    values[position] = value
        finally:
            if future is not self._future or not shipping.kept:
                future.release()
        for position in shipping.kept:
            values[position] = Remote(self, position)
        return worker.as_outcome(values)

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, cluster_worker.KernelFailed):
            return kernel_failure(error.unpack(), self._step)
        if isinstance(error, distributed.client.FutureCancelledError):
            error = self._device.unavailable(error.msg or "the task was cancelled")
        return engine_failure(error, self._step)

    def _end(self, outcome: Any) -> None:
        self._post(functools.partial(self._report, [outcome]))

    def _report(self, box: list[Any]) -> None:
        done, self._done = self._done, None
        assert done is not None
        done(box.pop())

    def withdraw(self) -> None:
        """Dask says nothing more of a released task, so one that holds a slot is left to end."""
        policy = self._step.compute.policy
        if policy is not None and (policy.max_concurrency or policy.retries):
            return
        if self._loop is not None and not self._loop.is_closed():
            self._on_clients_loop(self._release)

    def _release(self) -> None:
        # Releasing wakes the watcher. A fetch is shared with other requests, so it must finish.
        self._withdrawn = True
        if self._future is not None and not self._fetching:
            self._future.release()


def _pack(step: Step, arguments: Sequence[Any]) -> tuple[bytes, list[_Task]]:
    """Return the pickled stage, and the tasks whose values it needs."""
    operands = list(arguments)
    sources: dict[_Task, int] = {}
    links = []
    for position, operand in enumerate(arguments):
        if type(operand) is Remote:
            source = sources.setdefault(operand.task, len(sources))
            links.append((position, source, operand.position))
            operands[position] = None
    return worker.pack(step, operands, links, cluster_worker.dumps), list(sources)


class _Run:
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
        self._readers: list[_Run] = []
        self._awaited = 1  # its own task, and the inputs that have not ended
        for run in self._inputs:
            if not run._ended:
                run._readers.append(self)
                self._awaited += 1
        request.pending[self] = None
        self._submitted = perf_counter()
        task = _Task(device, request.scheduler, step, arguments, self._task_ended)
        self._task: _Task | None = task
        if step.shipping.early:
            for position, register in enumerate(step.values):
                request.resume(frame.deliver, register, Remote(task, position, self))

    def _task_ended(self, outcome: Any) -> None:
        self._task = None
        if self._frame is not None:
            self._outcome = outcome
            self._count_down()
            return
        if type(outcome) is Failure and self._inputs:
            outcome.received = True  # It may only be an echo of an input's.
        self._request.settle(self)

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
        if self._failure is not None:
            if type(outcome) is Failure:
                outcome.received = True  # Dask has only passed the input's error on.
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
        if type(self._outcome) is Failure and self._inputs:
            self._outcome.received = True
        self._frame = self._outcome = None
        self._readers.clear()
        if self._task is None:
            return False
        if spare_effects and self._step.effect:
            return True
        self._task.withdraw()
        return False
