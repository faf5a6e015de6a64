"""Runs a `Map`."""

from collections.abc import Iterator
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.registry import Map
from asyncrt.runtime.core.calls import Caller, Repeating, Repetition
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.placeholder import Placeholder, unwrap
from asyncrt.runtime.core.request import Activity

_END = object()
_SEQUENCES = (list, tuple, range)
_LAUNCHES_AT_ONCE = 16  # between two looks at the clock


def start_map(frame: Caller, step: Step, binding: Map, operands: list[Any]) -> None:
    # Other iterables run code of their own, which needs the request's context and may fail.
    launch = frame.sole_launch(step.callees[0]) if type(operands[0]) in _SEQUENCES else None
    if launch is None:
        Mapping(frame, step, binding, operands).proceed()
    else:
        _Launching(frame, step, binding, launch, operands).proceed()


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


class _Launching(Repeating):
    """A map of one launched kernel over a sequence, which owns the launches and needs no frames."""

    __slots__ = (
        *("request", "context"),
        *("_items", "_launch", "_limit", "_positions", "_registers", "_results"),
    )

    def __init__(
        self, frame: Caller, step: Step, binding: Map, launch: Step, operands: list[Any]
    ) -> None:
        super().__init__(frame, step)
        self.request, self.context = frame.request, frame.request.context
        self._limit = binding.limit
        self._launch = launch
        self._items: Iterator[Any] | None = iter(operands[0])  # None once there are no more
        self._registers = [None, *operands[1:], *step.callees[0].blank]  # those of the body
        self._results: list[Any] = []
        self._positions: dict[Activity, int] = {}  # in the results, of the launches under way
        operands.clear()
        frame.count_ended(-1)  # The frame stays open until every launch has ended.
        self.request.add(self)

    def proceed(self, _: Any = None, __: Any = None) -> None:
        for _ in range(_LAUNCHES_AT_ONCE):
            if len(self._positions) >= self._limit or not self._launch_next():
                self._end_if_done()
                return
        self.request.push_next_round((self.proceed, None, None))

    def _launch_next(self) -> bool:
        item = _END if self._items is None or self.request.stopped else next(self._items, _END)
        if item is _END:
            self._items = None
            return False
        registers = self._registers
        registers[0] = item
        operands = [registers[register] for register in self._launch.arguments]
        registers[0] = None
        self._positions[self.request.launch(self, self._launch, operands)] = len(self._results)
        self._results.append(None)
        return True

    def launch_ended(self, launch: Activity, box: list[Any]) -> None:
        position = self._positions.pop(launch)
        if type(box[0]) is Failure:
            self._fail(box.pop())
        elif self.failure is None:
            self._results[position] = box.pop()
        if not self._launch_next() and not self._positions:
            self.request.push((self._end_if_done, None, None))
        self.request.settle(launch)

    def _fail(self, failure: Failure) -> None:
        if self.failure is None:
            self.request.push((self._give_failure, None, None))
        self._items = None
        self.fail(failure)

    def _give_failure(self, _: None, __: None) -> None:
        self.give([self.failure])

    def _end_if_done(self, _: None = None, __: None = None) -> None:
        if self._items is None and not self._positions and self._limit:
            self._limit = 0  # so that it ends once
            if self.failure is None:
                self.give([self._results])
            self.frame.count_ended()

    def abandon(self, spare_effects: bool) -> bool:
        self._items, self._registers, self._results = None, [], []
        if self.request.stopped:
            self._positions.clear()
        return False
