"""One kernel as one Dask task: submitted, watched, and fetched only if the caller needs it."""

from __future__ import annotations

import asyncio
import functools
import os
import pickle
from collections.abc import Callable, Sequence
from contextvars import Context, copy_context
from typing import Any, NamedTuple

import dask.base
import distributed

import asyncrt.devices.cluster_worker as cluster_worker
import asyncrt.devices.worker as worker
from asyncrt.compiler.plan import Step
from asyncrt.devices.errors import engine_failure, kernel_failure
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.values.errors import KernelError

Done = Callable[[Any], None]  # It gets the body's outcome or a `Failure`, on the caller's loop.

# Dask advises scattering a large operand, but then it could not recompute after losing a worker.
_NO_SIZE_WARNING = {"distributed.admin.large-graph-warning-threshold": "1PB"}


class Cluster(NamedTuple):
    name: str
    client: Any
    options: dict[str, Any]  # of `submit`

    def check(self) -> None:
        if self.client.status != "running":
            raise self.unavailable(f"its client has no scheduler, and is {self.client.status}")

    def unavailable(self, reason: str) -> KernelError:
        return KernelError(f"the Dask device {self.name!r} is unavailable: {reason}", "Unavailable")

    def submit(self, label: str, annotations: dict[str, Any], once: bool, *call: Any) -> Any:
        """Dask's own retries are off for a task that runs `once`, as they would hide its error."""
        options = {**self.options, "retries": 0} if once else self.options
        annotations = {k: v for k, v in annotations.items() if not (once and k == "retries")}
        # Dask groups tasks, and learns how long they take, by the part before the hyphen.
        key = f"{label}-{os.urandom(16).hex()}"
        with dask.config.set(_NO_SIZE_WARNING), dask.base.annotate(**annotations):
            return self.client.submit(*call, key=key, **options)


class Remote(NamedTuple):
    """What a register holds for a value that is on the cluster, or will be."""

    task: ClusterTask
    position: int
    launch: Any = None  # the one that gave it in advance, if the task may not have ended yet


class ClusterTask:
    """One Dask task. Only the client's loop touches its future, and that may not be our loop."""

    def __init__(
        self,
        device: Cluster,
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
        self._picked: Any = None  # the future of the values to fetch, if others are kept
        self._watcher: asyncio.Task[None] | None = None
        self._loop: asyncio.AbstractEventLoop | None = None
        self._fetching = False
        self._withdrawn = False
        self._has_early_inputs = any(type(each) is Remote and each.launch for each in arguments)
        # They are in the request's context, and the client's loop may be another thread's.
        self._annotations = dict(dask.base.get_annotations())
        try:
            device.check()
            stage, sources = _pack(step, arguments)
            self._loop = device.client.loop.asyncio_loop
            self._on_clients_loop(self._submit, stage, sources)
        except Exception as error:
            self._end(engine_failure(error, step))

    def _on_clients_loop(self, function: Callable[..., None], *arguments: Any) -> None:
        assert self._loop is not None
        if self._loop is asyncio.get_running_loop():
            function(*arguments)
        else:
            self._loop.call_soon_threadsafe(function, *arguments, context=Context())

    def _submit(self, stage: bytes, sources: list[ClusterTask]) -> None:
        shipping = self._step.shipping
        futures = [source._future for source in sources]
        try:
            self._device.check()
            if None in futures:  # Then an operand has failed, and its error takes this one's place.
                raise self._device.unavailable("an operand was lost")
            submit, once = self._device.submit, not shipping.repeatable
            call = cluster_worker.run_task, stage, not shipping.kept, once, *futures
            self._future = Context().run(submit, self._step.label, self._annotations, once, *call)
            if shipping.kept and shipping.fetched:
                pick = cluster_worker.pick, self._future, shipping.fetched
                self._picked = Context().run(submit, "pick", {}, False, *pick)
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
        # Letting go of a future is not enough, as an error's traceback may hold it too.
        if self._picked is not None:
            self._picked.release()
        if type(outcome) is Failure or self._withdrawn or not self._step.shipping.kept:
            self._future.release()
            self._future = None
        self._watcher = self._picked = None
        self._end(outcome)

    async def _outcome(self) -> Any:
        shipping, future = self._step.shipping, self._picked or self._future
        error = await future.exception()  # This waits, and fetches no value.
        if error is not None:
            return self._failure(error)
        if self._withdrawn:
            return None
        values: list[Any] = [None] * shipping.recipe.count
        if shipping.fetched or future.cancelled():
            self._fetching = True
            fetched = pickle.loads(await future)
            for position, value in zip(shipping.fetched, fetched, strict=True):
                values[position] = value
        for position in shipping.kept:
            values[position] = Remote(self, position)
        return worker.as_outcome(values)

    def _failure(self, error: BaseException) -> Failure:
        if isinstance(error, cluster_worker.KernelFailed):
            return kernel_failure(error.unpack(), self._step)
        if isinstance(error, distributed.client.FutureCancelledError):
            error = self._device.unavailable(
                error.msg or "its client closed, or cancelled the task"
            )
        return engine_failure(error, self._step)

    def _end(self, outcome: Any) -> None:
        if self._has_early_inputs and type(outcome) is Failure:
            outcome.received = True  # Dask passes an input's error on, and this may be only that.
        self._post(functools.partial(self._report, [outcome]))

    def _report(self, box: list[Any]) -> None:
        done, self._done = self._done, None
        assert done is not None
        done(box.pop())

    def withdraw(self) -> None:
        if self._loop is not None and not self._loop.is_closed():
            self._on_clients_loop(self._release)

    def _release(self) -> None:
        """Release the futures, which wakes the watcher, or leave that to the watcher's end."""
        self._withdrawn = True
        policy = self._step.compute.policy
        # Dask says nothing more of a released task, and a slot or a retry must wait for its end.
        awaited = policy is not None and (policy.max_concurrency or policy.retries)
        # A fetch is shared with other requests, so it must finish too.
        if self._watcher is not None and (awaited or self._fetching):
            return
        for future in (self._picked, self._future):
            if future is not None:
                future.release()


def _pack(step: Step, arguments: Sequence[Any]) -> tuple[bytes, list[ClusterTask]]:
    """Return the pickled stage, and the tasks whose values it needs."""
    operands = list(arguments)
    sources: dict[ClusterTask, int] = {}
    links = []
    for position, operand in enumerate(arguments):
        if type(operand) is Remote:
            source = sources.setdefault(operand.task, len(sources))
            links.append((position, source, operand.position))
            operands[position] = None
    deadline = worker.deadline_in(copy_context())
    return worker.pack(step, operands, links, deadline, cluster_worker.dumps), list(sources)
