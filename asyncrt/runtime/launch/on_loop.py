"""Launches that need no thread: a `def` on the loop, and the order of a runtime with no threads."""

from collections import deque
from collections.abc import Callable
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.request import Launcher, Owner
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.runtime.launch.base import Launch


class LoopLaunch(Launch):
    """Calls a `def` on the loop, where it takes its turn among the requests' inline work."""

    __slots__ = ("_operands", "context", "scheduled")

    def __init__(self, owner: Owner, step: Step, operands: list[Any]) -> None:
        super().__init__(owner, step)
        self._operands = operands
        self.context = self.request.context.copy()
        self.scheduled = False
        self.request.scheduler.enqueue(self)

    def advance(self) -> bool:
        step, scheduler = self.step, self.request.scheduler
        operands, self._operands = self._operands, []
        if not self.begin():
            self.end_soon()
            return False
        try:
            box = [scheduler.invoke((step.body, operands))]
        except BaseException:  # Ctrl-C or `SystemExit`
            self.request.cancel()
            self.end_soon()
            raise
        del operands
        if step.watch is not None and self.started is not None:
            step.watch.check(step, scheduler.now() - self.started)
        if type(box[0]) is Failure:
            self.request.blame(box[0], step)
        self.end(box)
        return False


class Deferrals:
    """Callbacks for later turns, first in first out.

    If they go `one_at_a_time`, each waits until no inline work is ready. Then the order of a whole
    run does not depend on where its slices happen to end.
    """

    def __init__(self, scheduler: Scheduler, one_at_a_time: bool) -> None:
        self._scheduler = scheduler
        self._one_at_a_time = one_at_a_time
        self._callbacks: deque[Callable[[], object]] = deque()

    def add(self, callback: Callable[[], object]) -> None:
        if not self._callbacks:
            self._scheduler.call_soon(self._run)
        self._callbacks.append(callback)

    def _run(self) -> None:
        count = len(self._callbacks)
        if self._one_at_a_time:
            count = 0 if self._scheduler.has_backlog() else 1
        try:
            for _ in range(count):
                try:
                    self._callbacks[0]()
                finally:
                    self._callbacks.popleft()
        finally:
            if self._callbacks:
                self._scheduler.call_soon(self._run)


class InTurn:
    """The launcher of a runtime with no threads. It hands a step on when its turn has come."""

    __slots__ = ("_launch", "_launcher", "_request")

    def __init__(
        self, turns: Deferrals, launcher: Launcher, owner: Owner, step: Step, operands: list[Any]
    ) -> None:
        self._request = owner.request
        self._launcher = launcher
        self._launch: tuple[Owner, Step, list[Any]] | None = (owner, step, operands)
        turns.add(self._start)

    def _start(self) -> None:
        if self._launch is not None:
            self._request.add(self._launcher(*self._launch))
            self._launch = None
            self._request.settle(self)

    def abandon(self, spare_effects: bool) -> bool:
        self._launch = None
        return False
