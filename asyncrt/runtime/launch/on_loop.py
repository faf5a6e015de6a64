"""Launches that need no thread: a `def` on the loop, and the order of a runtime with no threads."""

from collections import deque
from collections.abc import Callable
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Timing
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.core.scheduler import Scheduler
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.values.errors import Cancelled


class LoopLaunch(Launch):
    """Calls a `def` on the loop, where it takes its turn among the requests' inline work."""

    __slots__ = ("_operands", "host", "scheduled")

    def __init__(self, owner: Owner, step: Step, operands: list[Any]) -> None:
        super().__init__(owner, step)
        self._operands = operands
        self.context = self.context.copy()
        self.host = self.request.host
        self.scheduled = False
        self.request.scheduler.enqueue(self)

    def advance(self) -> bool:
        step, scheduler = self.step, self.request.scheduler
        operands, self._operands = self._operands, []
        if not self.begin():
            self.end_soon()
            return False
        started = scheduler.now()
        try:
            box = [scheduler.invoke((step.body, operands))]
        except BaseException:  # Ctrl-C or `SystemExit`
            self.request.cancel()
            self.end_soon()
            raise
        del operands
        if step.watch is not None:
            step.watch.check(step, scheduler.now() - started)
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


class InTurn(Launch):
    """The outermost launch of a runtime with no threads. It hands a step on in its turn."""

    __slots__ = ("_call", "_inner", "_operands")

    def __init__(
        self, turns: Deferrals, inner: InnerLauncher, owner: Owner, step: Step, operands: list[Any]
    ) -> None:
        super().__init__(owner, step)
        self._inner = inner
        self._operands = operands
        self._call: Launch | None = None
        turns.add(self._start)

    def _start(self) -> None:
        operands, self._operands = self._operands, []
        if self.withdrawals:
            self.end([Failure(Cancelled())])
        else:
            self._call = self._inner(self, self.step, operands)

    def launch_ended(self, launch: Launch, box: list[Any]) -> None:
        self.end(box)

    def timing(self) -> Timing | None:
        return None if self._call is None else self._call.timing()

    def in_effect(self) -> bool:
        return self._call is not None and self._call.in_effect()

    def _withdraw(self) -> bool:
        self._operands = []
        return self._call is not None and self._call.withdraw()
