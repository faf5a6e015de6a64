"""A `concurrent.futures.Executor` as a device.

An executor keeps nothing between calls. So a step goes out together with the steps that only
continue it, as on a thread, and the values between them never leave the worker. Another process
cannot see that the request has stopped, so an effect always goes out alone.
"""

from __future__ import annotations

import functools
import pickle
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, ProcessPoolExecutor
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.devices import Done, worker
from asyncrt.runtime.devices.errors import Raised, engine_failure, kernel_failure
from asyncrt.runtime.thread_run import Ahead, Follower, followers
from asyncrt.values.errors import KernelError

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame
    from asyncrt.runtime.scheduler import Scheduler


class ExecutorDevice:
    def __init__(self, name: str, executor: Executor) -> None:
        self.name = name
        self.executor = executor
        # Any other kind gets objects: it may share our memory, or have a pickler of its own.
        self.packs = isinstance(executor, ProcessPoolExecutor)

    def launch(self, frame: Frame, step: Step, arguments: list[Any]) -> object:
        after = followers(frame, step, self._may_follow) if self._may_follow(step) else ()
        return _Run(self, frame, step, arguments, after)

    def call(
        self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done
    ) -> _Submission:
        return _Submission(self, scheduler, step, arguments, (), lambda ahead: done(ahead.outcome))

    def _may_follow(self, step: Step) -> bool:
        return step.device == self.name and not step.effect and step.compute.policy is None


class _Submission:
    """One call of the executor. `done` is called on the loop, unless that has closed."""

    __slots__ = ("_caller", "_device", "_done", "_future", "_post", "_steps", "_submitted")

    def __init__(
        self,
        device: ExecutorDevice,
        scheduler: Scheduler,
        step: Step,
        arguments: Sequence[Any],
        after: Sequence[Follower],
        done: Callable[[Ahead], None],
    ) -> None:
        self._device = device
        self._post = scheduler.post
        self._done: Callable[[Ahead], None] | None = done
        self._steps = [step]
        self._caller: worker.Caller | None = None
        self._future: Future[Any] | None = None
        self._submitted = perf_counter()
        try:
            self._future = self._submit(self._stages(arguments, after))
        except Exception as error:
            self._post(functools.partial(self._report, self._fault(error)))
        else:
            self._future.add_done_callback(self._ended)

    def _stages(self, arguments: Sequence[Any], after: Sequence[Follower]) -> list[Any]:
        stages = [self._stage(self._steps[0], list(arguments), ())]
        for step, outside in after:
            made = {register: index for index, register in enumerate(self._steps[-1].values)}
            links = [(i, 0, made[r]) for i, r in enumerate(step.arguments) if r in made]
            try:
                stages.append(self._stage(step, [outside.get(r) for r in step.arguments], links))
            except Exception:
                break  # It fails in the same way when its turn comes, and is blamed then.
            self._steps.append(step)
        return stages

    def _stage(self, step: Step, operands: list[Any], links: Sequence[worker.Link]) -> Any:
        if self._device.packs:
            return worker.pack(step, operands, links, worker.dumps)
        return step.shipping.recipe, operands, links

    def _submit(self, stages: list[Any]) -> Future[Any]:
        if self._device.packs:
            return self._device.executor.submit(worker.run_packed, *stages)
        self._caller = worker.Caller(copy_context())
        return self._device.executor.submit(worker.run_stages, stages, self._caller)

    def _ended(self, future: Future[Any]) -> None:
        self._post(self._collect)

    def _collect(self) -> None:
        # The request carries on below this call, so no local here may hold the values.
        self._report(self._take())

    def _take(self) -> Ahead:
        future, self._future = self._future, None
        if future is None:  # We cancelled it.
            return Ahead()
        if future.cancelled():
            message = f"the device {self._device.name!r} was shut down"
            return self._fault(KernelError(message, "Unavailable"))
        if (error := future.exception()) is not None:
            return self._fault(error)
        seconds, outcome = future.result()
        return self._ahead(seconds, self._read(outcome, self._steps[len(seconds) - 1]))

    def _read(self, outcome: Any, step: Step) -> Any:
        if self._device.packs:
            try:
                outcome = pickle.loads(outcome)
            except Exception as error:
                return engine_failure(error, step)
        if type(outcome) is Raised:
            return kernel_failure(outcome, step)
        return worker.as_outcome(outcome)

    def _fault(self, error: BaseException) -> Ahead:
        failure = engine_failure(error, self._steps[0])
        return self._ahead([perf_counter() - self._submitted], failure)

    def _ahead(self, seconds: list[float], outcome: Any) -> Ahead:
        ahead = Ahead()
        ahead.outcome = outcome
        # The worker's clock is not ours, so its durations are laid out backwards from now.
        ended = perf_counter()
        for duration in reversed(seconds):
            ahead.timings.appendleft((ended - duration, ended, self._device.name))
            ended -= duration
        return ahead

    def _report(self, ahead: Ahead) -> None:
        done, self._done = self._done, None
        assert done is not None
        done(ahead)

    def withdraw(self) -> None:
        if self._caller is not None:
            self._caller.waiting = False
        self.cancel()

    def cancel(self) -> bool:
        """Return whether the call was still queued, and so never runs."""
        future = self._future
        if future is None or not future.cancel():
            return False
        # A process pool that breaks sets an exception on its cancelled futures too. Before Python
        # 3.12 that kills its managing thread, and the other futures would never resolve.
        future.set_exception = lambda exception: None  # type: ignore[method-assign]
        self._future = None
        return True


class _Run:
    __slots__ = ("_frame", "_request", "_step", "_submission")

    def __init__(
        self,
        device: ExecutorDevice,
        frame: Frame,
        step: Step,
        arguments: list[Any],
        after: Sequence[Follower],
    ) -> None:
        self._request = request = frame.request
        self._frame: Frame | None = frame
        self._step = step
        request.pending[self] = None
        self._submission = _Submission(
            device, request.scheduler, step, arguments, after, self._complete
        )

    def _complete(self, ahead: Ahead) -> None:
        frame, self._frame = self._frame, None
        self._request.settle(self, None if frame is None else (frame.catch_up, self._step, ahead))

    def abandon(self, spare_effects: bool) -> bool:
        self._frame = None
        if spare_effects and self._step.effect:
            return not self._submission.cancel()
        self._submission.withdraw()
        return False
