"""The interpreter: the definition of what a program means.

A frame walks its plan's steps once. A step whose inputs are all there is dispatched at once. Any
other *parks* on the registers that it lacks, and becomes work when the last of them arrives.

A frame's state is:

- `registers`: `UNRESOLVED`, then a value, then None once the last reader has taken it. In place of
  a value there may be a *mark*, which is a `Failure` or a `Fused` result.
- `unread`: for a register that several steps read, how many have yet to, once one has.
- `_parked`: for each unresolved register, the steps that wait for it.
- `_open`: how many of its closing steps, and of the calls that it has made, have not ended.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from types import CoroutineType
from typing import Any

from asyncrt.compiler.interface import Deoptimisation
from asyncrt.compiler.plan import UNRESOLVED, Placement, Plan, Schedule, Segment, Step
from asyncrt.registry import Branch, Loop, Map, Recover, Suspend, threads
from asyncrt.runtime.core.calls import StepSink
from asyncrt.runtime.core.failures import Failure
from asyncrt.runtime.core.loops import Looping
from asyncrt.runtime.core.maps import start_map
from asyncrt.runtime.core.placeholder import Fused, Placeholder, Timing
from asyncrt.runtime.core.regions import RegionCall
from asyncrt.runtime.core.request import Request, Sink
from asyncrt.runtime.core.suspension import Suspension
from asyncrt.values import limits
from asyncrt.values.chain import CHAIN
from asyncrt.values.errors import KernelError

MARKS = frozenset([Failure, Fused])
UNUSUAL = MARKS | {CoroutineType}  # the outcomes that are not simply values
_NONE: dict[Step, Segment] = {}
_OPEN_PER_CALL = 4  # a call leaves work for its function and for each region around it
_SHALLOW = 8  # no recursion has run away at this depth, so the limit is not looked up


class Frame:
    """One call of a plan."""

    __slots__ = (
        *("request", "context", "plan", "sink", "depth", "registers", "unread"),
        *("schedule", "following", "_parked", "_open", "_marked"),
    )

    def __init__(
        self, request: Request, plan: Plan, arguments: list[Any], sink: Sink, depth: int
    ) -> None:
        self.request = request
        self.context = request.context
        self.plan = plan
        self.sink = sink
        self.depth = depth
        self.registers = arguments + plan.blank
        self.unread: dict[int, int] = {}
        self._parked: dict[int, list[list[Any]]] = {}  # of [inputs missing, step]
        self.schedule: Schedule | None = None  # while compiled code has steps of it left to run
        self.following = _NONE  # and while all that has happened was usual
        self._open = plan.closing
        self._marked = False  # whether any register has held a mark
        for register in plan.constant_results:
            self.emit(register, plan.constants[register])
        if not plan.steps:
            sink.close()

    # Calls.

    @classmethod
    def enter(
        cls, request: Request, plan: Plan, arguments: list[Any], sink: Sink, depth: int
    ) -> None:
        """Call `plan`. An argument may be a `Failure` or a `Placeholder`. The list is used up."""
        frame = cls(request, plan, [UNRESOLVED] * len(arguments), sink, depth)
        frame.walk(plan.steps)
        for register, value in enumerate(arguments):
            frame.receive(register, value)
        arguments.clear()

    def call(self, plan: Plan, arguments: list[Any], sink: Sink) -> None:
        self._open += 1
        depth = self.depth + bool(plan.name)
        if depth <= _SHALLOW or not plan.name or not _runs_away(self.request, plan, depth):
            self.enter(self.request, plan, arguments, sink, depth)

    def plain_function(self, plan: Plan) -> Callable[..., tuple[Any, ...]] | None:
        return None

    def sole_launch(self, plan: Plan) -> Step | None:
        return None

    def resume_call(self, plan: Plan, unwound: Deoptimisation, sink: Sink) -> None:
        raise NotImplementedError

    # From ready to started.

    def walk(self, steps: Iterable[Step]) -> None:
        self.request.push((self.request.for_each, self._dispatch, iter(steps)))

    def _dispatch(self, step: Step, _: None = None) -> None:
        registers = self.registers
        for register in step.inputs:
            if registers[register] is UNRESOLVED:
                self._park(step)
                return
        mark = None
        if self._marked:  # Of several errors, the last operand's wins.
            marks = [registers[r] for r in step.op.operands if type(registers[r]) in MARKS]
            mark = marks.pop() if marks else None
            del marks
        operands = [registers[register] for register in step.arguments]
        for register in step.frees:
            registers[register] = None
        for register in step.shares:
            self.take(register, 1)
        if mark is None or isinstance(step.binding, Recover) or step.region is not None:
            self.start(step, operands)
        elif isinstance(mark, Fused):
            self.finish(step, mark)
        else:
            self._mark(step, mark)

    def _park(self, step: Step) -> None:
        missing = [register for register in step.inputs if self.registers[register] is UNRESOLVED]
        entry = [len(missing), step]
        for register in missing:
            self._parked.setdefault(register, []).append(entry)

    def take(self, register: int, reads: int) -> Any:
        value = self.registers[register]
        left = self.unread[register] = (
            self.unread.get(register, self.plan.readers[register]) - reads
        )
        if not left:
            self.registers[register] = None
        return value

    def start(self, step: Step, operands: list[Any]) -> None:
        if step.launched:
            self.request.launch(self, step, operands)
            if step.yields:
                self.request.scheduler.end_slice()
        elif step.placement is Placement.INLINE:
            self._run_inline(step, operands)
        elif step.placement is Placement.ADAPTIVE:
            self._start_adaptive(step, operands)
        else:
            self._start_control(step, operands)

    def _run_inline(self, step: Step, operands: list[Any], work: float = 0.0) -> None:
        scheduler = self.request.scheduler
        started = scheduler.now()
        outcome = scheduler.invoke((step.body, operands))
        ended = scheduler.now()
        operands.clear()
        if step.watch is not None:
            step.watch.check(step, ended - started)
        if type(outcome) is Failure:
            self.request.blame(outcome, step)
        elif step.cost_model is not None:
            step.cost_model.record(work, ended - started, on_loop=True)
        self.record(step, outcome, (started, ended, ""))
        self.finish(step, outcome)

    def _start_adaptive(self, step: Step, operands: list[Any]) -> None:
        model, work = step.cost_model, step.compute.work_of(operands)
        assert model is not None
        if model.offloads(work) and step.route in self.request.host.launchers:
            self.request.launch(self, step, operands)
        elif model.needs_claim(work):
            with threads.ON_LOOP:
                self._run_inline(step, operands, work)
        else:
            self._run_inline(step, operands, work)

    def _start_control(self, step: Step, operands: list[Any]) -> None:
        match step.binding:
            case Branch() if step.region is not None:
                RegionCall(self, step, operands).start()
            case Branch(select=select):
                self._branch(step, select, operands)
            case Recover() as recover:
                self._recover(step, recover, operands)
            case Map() as map_:
                start_map(self, step, map_, operands)
            case Loop() as loop:
                Looping(self, step, loop, operands).proceed()
            case Suspend() as suspend:
                Suspension(self, step, suspend, operands)

    def _branch(self, step: Step, select: Callable[[Any], int] | None, operands: list[Any]) -> None:
        index = 0 if select is None else self.request.scheduler.invoke((select, [operands.pop(0)]))
        if type(index) is Failure:
            self.finish(step, self.request.blame(index, step))
        else:
            self.call(step.callees[index], operands, StepSink(self, step))
            self.count_ended()

    def _recover(self, step: Step, recover: Recover, operands: list[Any]) -> None:
        attempt = operands[recover.attempt]
        results = operands[: recover.attempt + 1][-len(step.values) :]
        if recover.handler is None and recover.attempt and type(operands[0]) is Failure:
            results = operands[:1]
        elif type(attempt) is Failure and self._recovers(attempt, recover):
            if recover.handler is not None:
                operands[recover.attempt] = attempt.noted(attempt.error)
                self._branch(step, None, operands)
                return
            results = [operands[1 - recover.attempt]]
        for register, value in zip(step.values, results, strict=True):
            self.receive(register, value)
        self.count_ended()

    def _recovers(self, failure: Failure, recover: Recover) -> bool:
        is_first = not failure.received  # An effect's error is recovered on its chain as well.
        recovers = failure.recover(recover.on)
        if recovers and is_first:
            self.request.host.measure(
                "recovery", failure.origin.kernel if failure.origin else "", 1
            )
        return recovers

    # From ended to ready.

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        try:
            self.finish(launch.step, box.pop())
        except Exception as error:  # As in `Request.advance`.
            self.request.stop(Failure(error))
        self.request.settle(launch)

    def record(self, step: Step, outcome: Any, timing: Timing) -> None:
        """Hear that a kernel has run, just before its results resolve. This is for observers."""

    def finish(self, step: Step, outcome: Any) -> None:
        """Resolve the results of `step` with what its body returned, or with a mark."""
        if type(outcome) in UNUSUAL and self._finish_unusually(step, outcome):
            return
        if len(step.values) == 1:
            self.deliver(step.values[0], outcome)
        elif step.values:
            for register, value in zip(step.values, outcome, strict=True):
                self.deliver(register, value)
        for register in step.chains:
            self.deliver(register, CHAIN)
        if step.closing:
            self.count_ended()

    def _finish_unusually(self, step: Step, outcome: Any) -> bool:
        """Return False for a built-in kernel's coroutine, which is data like any other."""
        if type(outcome) is Failure:
            self._mark(step, outcome)
            self.foresee(step.op.results, outcome)
        elif type(outcome) is Fused and len(outcome.timings) > 1:
            self.record(step, None, outcome.timings.popleft())
            self._mark(step, outcome)
        elif type(outcome) is Fused:
            last, outcome.outcome = outcome.outcome, None
            self.record(step, last, outcome.timings.pop())
            self.finish(step, last)
        elif step.user is not None:
            self.request.add(self.request.host.await_returned(self, step, outcome))
        else:
            return False
        return True

    def _mark(self, step: Step, mark: Failure | Fused) -> None:
        self._marked = True
        for register in step.op.results:
            self.deliver(register, mark)
        if step.closing:
            self.count_ended()

    def count_ended(self, count: int = 1, _: None = None) -> None:
        self._open -= count
        if not self._open:
            self.sink.close()

    def deliver(self, register: int, value: Any) -> None:
        """Resolve a register."""
        self.registers[register] = value if self.plan.readers[register] else None
        if type(value) is Failure:
            self._marked = True
        if register in self._parked:
            for entry in reversed(self._parked.pop(register)):
                entry[0] -= 1
                if not entry[0]:
                    self.request.push((self._dispatch, entry[1], None))
        if register in self.plan.returned:
            self.emit(register, value)

    def receive(self, register: int, value: Any) -> None:
        """As `deliver`, for a value from elsewhere, which may be a placeholder or a new error."""
        if type(value) is Placeholder:
            value.listen(self.receive, register)
            return
        self.deliver(register, value)
        if type(value) is Failure:
            self.foresee((register,), value)

    def emit(self, register: int, value: Any) -> None:
        for index in self.plan.returned[register]:
            self.sink.deliver(index, value)

    def reached(self, registers: Sequence[int]) -> list[int]:
        mask = 0
        for register in registers:
            mask |= self.plan.reach.get(register, 0)
        return [index for index in range(mask.bit_length()) if mask >> index & 1]

    def foresee(self, registers: Sequence[int], failure: Failure) -> None:
        """Tell the request that `registers` have failed, or are sure to."""
        self.request.foresee(self.sink, self.reached(registers), failure)


def _runs_away(request: Request, plan: Plan, depth: int) -> bool:
    """Stop the whole request past the limit: failing one call of many would take for ever.

    Recursion through async kernels grows wide before it grows deep, so open work counts too.
    """
    limit = request.host.max_depth
    if depth <= limit and request.pending_count + request.ready_count <= _OPEN_PER_CALL * limit:
        return False
    message = limits.CALL_DEPTH.refusal(f"the recursion of @{plan.name}")
    request.stop(Failure(KernelError(message, "ResourceExhausted")), spare_effects=True)
    return True
