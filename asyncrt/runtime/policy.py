"""A kernel's options, applied to one call: timeout, retries, concurrency limit and batching.

A thread cannot be interrupted. When an attempt gives up on one, the thread keeps its slot, and the
next attempt first waits for it, within that attempt's own timeout.
"""

from __future__ import annotations

import asyncio
import functools
import random
from collections.abc import Awaitable, Callable, Sequence
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Placement, Step
from asyncrt.registry import Policy
from asyncrt.runtime.batching import Batcher
from asyncrt.runtime.devices import device_for
from asyncrt.runtime.failures import Failure, caught, raise_if_exiting
from asyncrt.values.async_value import AsyncValue

if TYPE_CHECKING:
    from asyncrt.runtime.lane import Lane
    from asyncrt.runtime.task_run import TaskRun

_FIRST_BACKOFF = 0.005
_MAX_BACKOFF = 1.0
_jitter = random.Random()  # The shared generator may be seeded by the user, for other ends.


async def call_guarded(lane: Lane, run: TaskRun, arguments: Sequence[Any]) -> Any:
    policy = run.step.compute.policy or Policy()
    call = _Call(lane, run.step, policy)
    attempt = functools.partial(call.join_batch if policy.max_batch_size else call.run, run)
    for retry in range(policy.retries):
        try:
            return await _within(policy.timeout, attempt, arguments)
        except Exception:
            if run.abandoned:  # The kernel made an error of its cancellation.
                raise
            backoff = min(_MAX_BACKOFF, _FIRST_BACKOFF * 2 ** min(retry, 20))
        await asyncio.sleep(backoff * _jitter.uniform(0.5, 1.0))
    return await _within(policy.timeout, attempt, arguments)


async def _within(
    timeout: float | None,
    attempt: Callable[[Sequence[Any]], Awaitable[Any]],
    arguments: Sequence[Any],
) -> Any:
    if timeout is None:
        return await attempt(arguments)
    try:
        async with asyncio.timeout(timeout) as limit:
            return await attempt(arguments)
    except TimeoutError:
        if not limit.expired():
            raise
    finally:
        del limit  # It holds the task, and the traceback holds this frame.
    raise TimeoutError(f"no result within {timeout:g} s")


class _Call:
    """The attempts at one call, or at one batch."""

    def __init__(self, lane: Lane, step: Step, policy: Policy) -> None:
        self._lane = lane
        self._step = step
        self._policy = policy
        self._returned: AsyncValue[None] | None = None  # by the latest attempt's thread

    async def run(self, run: TaskRun, arguments: Sequence[Any]) -> Any:
        if self._returned is not None:
            await self._returned
        slots = self._slots()
        if slots is not None:
            await slots.acquire()
        run.past_limits = True
        return await self._run_in_slot(arguments, slots)

    def _slots(self) -> asyncio.Semaphore | None:
        limit = self._policy.max_concurrency
        return self._lane.slots(self._policy.owner, limit) if limit else None

    async def _run_in_slot(self, arguments: Sequence[Any], slots: asyncio.Semaphore | None) -> Any:
        step = self._step
        if step.placement is not Placement.TASK:
            job = _JOBS.get(step.placement, _InlineJob)(self._lane, step, arguments, slots)
            self._returned = job.returned
            return await job.result()
        try:
            return await step.body(*arguments)
        finally:
            if slots is not None:
                slots.release()

    async def join_batch(self, run: TaskRun, arguments: Sequence[Any]) -> Any:
        run.past_limits = True
        result: AsyncValue[Any] = AsyncValue()
        entry = batcher_for(self._lane, self._step).add(arguments, 1, result)
        try:
            return await result
        finally:
            entry.withdraw()
            del result  # It holds the error, whose traceback holds this frame.


def batcher_for(lane: Lane, step: Step) -> Batcher:
    policy = step.compute.policy
    assert policy is not None and policy.max_batch_size is not None
    key = (policy.owner, policy.variant)
    if key in lane.batchers:
        return lane.batchers[key]
    run = functools.partial(_run_batch, lane, step, policy)
    limits = policy.max_batch_size, policy.batch_timeout, policy.max_concurrency
    return lane.batcher(key, step.label, run, *limits)


async def _run_batch(lane: Lane, step: Step, policy: Policy, items: list[Sequence[Any]]) -> Any:
    """Call a batched kernel with a list for each of its parameters."""
    columns = [list(column) for column in zip(*items, strict=True)]
    return await _Call(lane, step, policy)._run_in_slot(columns, None)


class _Job:
    """One attempt on a thread, which releases its slot only when the thread returns."""

    def __init__(
        self, lane: Lane, step: Step, arguments: Sequence[Any], slots: asyncio.Semaphore | None
    ) -> None:
        self.returned: AsyncValue[None] = AsyncValue()
        self._post = lane.scheduler.post
        self._step = step
        self._arguments = arguments
        self._slots = slots
        self._context = copy_context()
        self._wanted = True
        self._outcome: Any = None
        self._start(lane)

    def _start(self, lane: Lane) -> None:
        blocking = self._step.placement is Placement.BLOCKING
        (lane.blocking_pool if blocking else lane.compute_pool).submit(self)

    def run(self) -> Callable[[], None]:
        try:
            if self._wanted:
                self._outcome = self._context.run(self._step.body, *self._arguments)
        except BaseException as error:
            self._outcome = caught(error)
            self._outcome.blame(self._step)
        self._arguments = ()
        return functools.partial(self._post, self._complete)

    def _complete(self) -> None:
        if self._slots is not None:
            self._slots.release()
        if not self._wanted:
            self._outcome = None
        self.returned.set_result(None)

    async def result(self) -> Any:
        try:
            await self.returned
            if type(self._outcome) is not Failure:
                return self._outcome
            self._outcome.received = True
            raise self._outcome.error
        finally:
            self._wanted = False
            if self.returned.done():
                self._outcome = None
            else:
                self._withdraw()

    def _withdraw(self) -> None:
        """A thread sees for itself that it is not wanted."""


class _DeviceJob(_Job):
    """One attempt on a device, which cannot be interrupted either."""

    def _start(self, lane: Lane) -> None:
        device = device_for(lane, self._step)
        self._call = device.call(lane.scheduler, self._step, self._arguments, self._ended)
        self._arguments = ()

    def _ended(self, outcome: Any) -> None:
        del self._call
        self._outcome = outcome
        self._complete()

    def _withdraw(self) -> None:
        self._call.withdraw()


class _InlineJob(_Job):
    """One attempt on the loop, which takes its turn among the requests' inline work."""

    work = ()

    def _start(self, lane: Lane) -> None:
        self.scheduled = False
        self.context = self._context
        self._invoke = lane.scheduler.invoke
        lane.scheduler.submit(self)

    def advance(self) -> None:
        step = self._step
        if self._wanted:
            started = perf_counter()
            self._outcome = self._invoke((step.body, self._arguments))
            if step.watch is not None:
                step.watch.check(step, perf_counter() - started)
            if type(self._outcome) is Failure:
                raise_if_exiting(self._outcome)
                self._outcome.blame(step)
        self._arguments = ()
        self._complete()


_JOBS = {Placement.THREAD: _Job, Placement.BLOCKING: _Job, Placement.DEVICE: _DeviceJob}
