"""A `concurrent.futures.Executor` as a device.

An executor keeps nothing between calls. So a step goes out together with the steps that only
continue it, as on a thread, and the values between them never leave the worker. Another process
cannot see that the request has stopped, so an effect always goes out alone.
"""

from __future__ import annotations

import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor
from contextvars import copy_context
from time import perf_counter
from typing import TYPE_CHECKING, Any, Self

from asyncrt.compiler.plan import Step
from asyncrt.runtime.devices import Call, Done, worker
from asyncrt.runtime.devices.errors import Raised, engine_failure, kernel_failure
from asyncrt.runtime.failures import Failure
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
        leads = step.successor is not None and not step.effect
        after = followers(frame, step, self._may_follow) if leads else ()
        return _Run(frame).submit(self, frame.request.scheduler, step, arguments, after)

    def call(self, scheduler: Scheduler, step: Step, arguments: Sequence[Any], done: Done) -> Call:
        return _Attempt(done).submit(self, scheduler, step, arguments, ())

    def _may_follow(self, step: Step) -> bool:
        return step.device == self.name and not step.effect and step.compute.policy is None


class _Submission:
    """One call of the executor."""

    __slots__ = ("_caller", "_device", "_future", "_scheduler", "_steps", "_submitted")

    def submit(
        self,
        device: ExecutorDevice,
        scheduler: Scheduler,
        step: Step,
        arguments: Sequence[Any],
        after: Sequence[Follower],
    ) -> Self:
        self._device = device
        self._scheduler = scheduler
        self._steps = [step]
        self._caller = None if device.packs else worker.Caller(copy_context())
        self._submitted = perf_counter()
        try:
            stages = [self._stage(step, list(arguments), ())]
            if after:
                stages += self._followers_stages(after)
            if self._caller is None:
                future: Future[Any] = device.executor.submit(worker.run_packed, *stages)
            else:
                future = device.executor.submit(worker.run_stages, stages, self._caller)
        except Exception as error:
            future = Future()
            future.set_exception(error.with_traceback(None))
        self._future: Future[Any] | None = future
        future.add_done_callback(self._ended)
        return self

    def _followers_stages(self, after: Sequence[Follower]) -> Iterator[Any]:
        for step, outside in after:
            made = {register: index for index, register in enumerate(self._steps[-1].values)}
            links = [(i, 0, made[r]) for i, r in enumerate(step.arguments) if r in made]
            try:
                stage = self._stage(step, [outside.get(r) for r in step.arguments], links)
            except Exception:
                return  # It fails in the same way when its turn comes, and is blamed then.
            self._steps.append(step)
            yield stage

    def _stage(self, step: Step, operands: list[Any], links: Sequence[worker.Link]) -> Any:
        if self._device.packs:
            return worker.pack(step, operands, links, worker.dumps)
        return step.shipping.recipe, operands, links

    def _ended(self, future: Future[Any]) -> None:
        self._scheduler.post(self._complete)

    def _complete(self) -> None:
        """Called on the loop, if that is still open, once the executor is done with the call."""
        raise NotImplementedError

    def _take(self) -> Ahead:
        ahead = Ahead()
        seconds, ahead.outcome = self._read()
        # The worker's clock is not ours, so its durations are laid out backwards from now.
        ended = perf_counter()
        for duration in seconds[::-1]:
            ahead.timings.appendleft((ended - duration, ended, self._device.name))
            ended -= duration
        return ahead

    def _read(self) -> tuple[list[float], Any]:
        """Return how long each step took, and the outcome of the last."""
        future, self._future = self._future, None
        if future is None:  # We cancelled it.
            return [], None
        seconds = None
        try:
            seconds, outcome = future.result()
            if self._device.packs:
                outcome = pickle.loads(outcome)
        except Exception as error:
            seconds = seconds or [perf_counter() - self._submitted]
            return seconds, self._fault(error.with_traceback(None), self._steps[len(seconds) - 1])
        if type(outcome) is Raised:
            return seconds, kernel_failure(outcome, self._steps[len(seconds) - 1])
        return seconds, worker.as_outcome(outcome)

    def _fault(self, error: BaseException, step: Step) -> Failure:
        if isinstance(error, CancelledError):
            error = KernelError(f"the device {self._device.name!r} was shut down", "Unavailable")
        return engine_failure(error, step)

    def withdraw(self) -> None:
        if self._caller is not None:
            self._caller.waiting = False
        self._cancel()

    def _cancel(self) -> bool:
        """Return whether the call was still queued, and so never runs."""
        future = self._future
        if future is None or not future.cancel():
            return False
        # A process pool that breaks sets an exception on its cancelled futures too. Before Python
        # 3.12 that kills its managing thread, and the other futures would never resolve.
        future.set_exception = lambda exception: None  # type: ignore[method-assign]
        self._future = None
        return True


class _Attempt(_Submission):
    """A step with options, which a task applies."""

    __slots__ = ("_done",)

    def __init__(self, done: Done) -> None:
        self._done = done

    def _complete(self) -> None:
        self._done(self._take().outcome)


class _Run(_Submission):
    """A step without options and its followers, as an activity of their request."""

    __slots__ = ("_frame", "_request")

    def __init__(self, frame: Frame) -> None:
        self._request = frame.request
        self._frame: Frame | None = frame
        frame.request.pending[self] = None

    def _complete(self) -> None:
        frame, self._frame = self._frame, None
        ahead = self._take()
        work = None if frame is None else (frame.catch_up, self._steps[0], ahead)
        self._request.settle(self, work)

    def abandon(self, spare_effects: bool) -> bool:
        self._frame = None
        if spare_effects and self._steps[0].effect:
            return not self._cancel()
        self.withdraw()
        return False
