"""`max_concurrency`."""

from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.registry import Policy
from asyncrt.runtime.core.request import Owner
from asyncrt.runtime.core.terms import durations
from asyncrt.runtime.launch.base import InnerLauncher, Launch
from asyncrt.runtime.launch.queues import WaitQueue


class Slots:
    """The calls of one kernel, which run or wait."""

    __slots__ = ("free", "label", "waiting")

    def __init__(self, label: str, policy: Policy) -> None:
        self.label = label
        self.free = policy.max_concurrency or 0
        turns = durations() if policy.turns is None else policy.turns
        self.waiting = WaitQueue[Limited]("slots", self.free, turns, Limited.refuse, label)


class Limited(Launch):
    """A call keeps its slot until it has really ended."""

    __slots__ = ("_call", "_inner", "_operands", "_slots", "_table")

    def __init__(
        self,
        table: dict[object, Slots],
        inner: InnerLauncher,
        owner: Owner,
        step: Step,
        operands: list[Any],
    ) -> None:
        """`table` has the slots of a kernel only while it has calls, or it would keep it alive."""
        Launch.__init__(self, owner, step)
        policy = step.policy
        if policy.owner not in table:
            table[policy.owner] = Slots(step.label, policy)
        self._table = table
        self._slots = slots = table[policy.owner]
        self._inner = inner
        self._operands = operands
        self._call: Launch | None = None
        if slots.free:
            slots.free -= 1
            slots.waiting.serve(self, self._start())
        elif error := slots.waiting.refusal(self, policy.timeout):
            self.refuse(error)
        else:
            slots.waiting.add(self, policy.timeout)

    def _start(self) -> float:
        operands, self._operands = self._operands, []
        self.started = self.request.scheduler.now()
        self._call = self._inner(self, self.step, operands)
        return self.started

    def launch_ended(self, launch: Launch, box: list[Any]) -> None:
        slots, policy = self._slots, self.step.policy
        self._call = None
        if not self.withdrawals and self.started is not None:
            slots.waiting.turns.append(self.request.scheduler.now() - self.started)
        slots.waiting.shed()
        if slots.waiting:
            slots.waiting.serve_first()._start()
        else:
            slots.free += 1
            if slots.free == policy.max_concurrency:
                del self._table[policy.owner]
        self.end(box)

    def in_effect(self) -> bool:
        return self._call is not None and self._call.in_effect()

    def _withdraw(self) -> bool:
        if self._call is not None:
            return self._call.withdraw()
        self._operands = []
        if self._slots.waiting.remove(self):
            self.end_soon()
        return False
