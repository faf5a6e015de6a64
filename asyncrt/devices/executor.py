"""A `concurrent.futures.Executor` as a device.

An executor keeps nothing between calls. So a step goes out together with the steps that only
continue it, as on a thread, and the values between them never leave the worker. Another process
cannot see that the request has stopped, so an effect always goes out alone.
"""

from __future__ import annotations

import functools
import pickle
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Executor, Future, ProcessPoolExecutor
from typing import Any

import asyncrt.devices.worker as worker
from asyncrt.compiler.plan import Step
from asyncrt.devices.errors import Raised, engine_failure, kernel_failure
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Fused
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.launch.base import InnerLauncher
from asyncrt.runtime.launch.threads import Follower, FusingLaunch, followers
from asyncrt.values.errors import KernelError


def executor_launcher(executor: Executor) -> InnerLauncher:
    return functools.partial(_Submission, executor)


class _Submission(FusingLaunch):
    """One call of the executor."""

    __slots__ = ("_caller", "_future", "_steps", "_submitted")

    def __init__(self, executor: Executor, owner: Owner, step: Step, operands: list[Any]) -> None:
        super().__init__(owner, step)
        self._steps = [step]
        # A process pool gets bytes. Any other kind gets objects, and this: it may share our memory,
        # or have a pickler of its own.
        packs = isinstance(executor, ProcessPoolExecutor)
        self._caller = None if packs else worker.Caller(self.context.copy())
        self._submitted = self.request.scheduler.now()
        leads = step.successor is not None and not step.effect
        after = followers(owner, step, self._may_follow) if leads else ()
        try:
            stages = [self._stage(step, list(operands), ())]
            if after:
                stages += self._followers_stages(after)
            if self._caller is None:
                future: Future[Any] = executor.submit(worker.run_packed, *stages)
            else:
                future = executor.submit(worker.run_stages, stages, self._caller)
        except Exception as error:
            future = Future()
            future.set_exception(error.with_traceback(None))
        self._future: Future[Any] | None = future
        future.add_done_callback(self._ended)

    def _may_follow(self, step: Step) -> bool:
        return step.device == self.step.device and not step.effect and step.compute.policy is None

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
        deadline = worker.deadline_in(self.context)
        if self._caller is None:
            return worker.pack(step, operands, links, deadline, worker.dumps)
        return step.shipping.recipe, operands, links, deadline

    def _ended(self, future: Future[Any]) -> None:
        self.request.scheduler.post(self._report)

    def _report(self) -> None:
        self.end_fused(self._take())

    def _take(self) -> Fused:
        fused = Fused()
        seconds, fused.outcome = self._read()
        # The worker's clock is not ours, so its durations are laid out backwards from now.
        ended = self.request.scheduler.now()
        for duration in seconds[::-1]:
            fused.timings.appendleft((ended - duration, ended, self.step.device))
            ended -= duration
        return fused

    def _read(self) -> tuple[list[float], Any]:
        """Return how long each step took, and the outcome of the last."""
        future, self._future = self._future, None
        if future is None:  # We cancelled it.
            return [], None
        seconds = None
        try:
            seconds, outcome = future.result()
            if self._caller is None:
                outcome = pickle.loads(outcome)
        except Exception as error:
            seconds = seconds or [self.request.scheduler.now() - self._submitted]
            return seconds, self._fault(error.with_traceback(None), self._steps[len(seconds) - 1])
        if type(outcome) is Raised:
            return seconds, kernel_failure(outcome, self._steps[len(seconds) - 1])
        return seconds, worker.as_outcome(outcome)

    def _fault(self, error: BaseException, step: Step) -> Failure:
        if isinstance(error, CancelledError):
            error = KernelError(f"the device {self.step.device!r} was shut down", "Unavailable")
        return engine_failure(error, step)

    def in_effect(self) -> bool:
        future = self._future
        return self.step.effect and future is not None and (future.running() or future.done())

    def _withdraw(self) -> bool:
        if self._caller is not None:
            self._caller.waiting = False
        future = self._future
        if future is not None and future.cancel():
            # A process pool that breaks sets an exception on its cancelled futures too. Before
            # Python 3.12 that kills its managing thread, and the other futures would never resolve.
            future.set_exception = lambda exception: None  # type: ignore[method-assign]
            self._future = None
        return False
