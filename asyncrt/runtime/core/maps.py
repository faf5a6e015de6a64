"""Runs a `Map`."""

from collections.abc import Iterator
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.registry import Map
from asyncrt.runtime.core.calls import Caller, Repeating, Repetition
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Placeholder, unwrap

_END = object()


class Mapping(Repeating):
    """One run of a map. Each item's call gets the chain that the call before it will give."""

    __slots__ = ("_chain", "_items", "_limit", "_shared", "missing", "results")

    def __init__(self, frame: Caller, step: Step, binding: Map, operands: list[Any]) -> None:
        super().__init__(frame, step)
        chains = len(step.values) - 1
        self._limit = binding.limit
        self._chain = operands[:chains]  # empty if the body has no effects
        self._shared = operands[chains + 1 :]
        self.results: list[Any] = []
        self.missing = 0  # of the results
        self._items: Iterator[Any] | None = None  # None once there are no more
        frame.request.add(self)
        self._items = self._run(iter, operands[chains])
        operands.clear()

    def _run(self, function: Any, *arguments: Any) -> Any:
        """Call the iterable's own code. Return None if that fails."""
        request = self.frame.request
        outcome = request.scheduler.invoke((function, arguments))
        if type(outcome) is not Failure:
            return outcome
        self.fail(request.blame(outcome, self.step))
        return None

    def proceed(self, _: Any = None, __: Any = None) -> None:
        if self._items is not None and self.failure is None:
            if self.open >= self._limit:
                self.hold()
                return
            item = self._run(next, self._items, _END)
            if item is not _END and self.failure is None:
                self._start(item)
                return
        self._items = None
        self._end()

    def _start(self, item: Any) -> None:
        frame = self.frame
        frame.request.push_next_round((self.proceed, None, None))
        arguments = [item, *self._shared]
        chain = None
        if self._chain:
            chain = Placeholder(frame.request)
            arguments.insert(0, unwrap(self._chain[0]))
            self._chain = [chain]
        self.missing += 1
        self.results.append(None)
        frame.call(self.step.callees[0], arguments, _Item(self, len(self.results) - 1, chain))

    def _end(self) -> None:
        # Even after a failure, the effects of the items must end before any that follow the map.
        chain = list(map(unwrap, self._chain))
        if chain and type(chain[0]) is Placeholder:
            chain[0].listen(self.proceed, None)
        elif self.failure is not None:
            failed = [link if type(link) is Failure else self.failure for link in chain]
            self.give([*failed, self.failure])
        elif self.missing:
            self.hold()
        else:
            self.give([*chain, self.results])

    def abandon(self, spare_effects: bool) -> bool:
        self._items, self._chain, self._shared, self.results = None, [], [], []
        return False


class _Item(Repetition):
    __slots__ = ("_chain", "_position")
    owner: Mapping

    def __init__(self, owner: Mapping, position: int, chain: Placeholder | None) -> None:
        super().__init__(owner)
        self._position = position
        self._chain = chain

    def deliver(self, index: int, value: Any) -> None:
        owner = self.owner
        if type(value) is Failure:
            owner.fail(value)
        if index == 0 and self._chain is not None:
            self._chain.resolve(value)
        else:
            if owner.results and owner.failure is None:
                owner.results[self._position] = value
            owner.missing -= 1
            if not owner.missing:
                owner.rouse()
        self.count_down()
