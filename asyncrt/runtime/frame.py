"""The interpreter: the definition of what a program means.

A frame walks its plan's schedule once. A step whose inputs are all there runs at once. Any other
parks on its missing registers, and becomes work when the last of them arrives. A register that is
not in `registers` is unresolved; it leaves again when its last reader has taken it.

A compiled block is dispatched like a step. Whenever it cannot run as a whole, because an input is
an error or is unexpectedly late, its steps are walked instead. Compiled segments (see
`compiler.wiring`) need no dispatching at all, until the first error. So the rules are written
only here.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from time import perf_counter
from typing import Any

from asyncrt.compiler import blas
from asyncrt.compiler.plan import Block, Placement, Plan, Step
from asyncrt.registry import Branch, Loop
from asyncrt.runtime.batch_run import BatchRun
from asyncrt.runtime.failures import Failure, raise_if_exiting
from asyncrt.runtime.handover import hand_over
from asyncrt.runtime.late import UNUSUAL, Late
from asyncrt.runtime.launch import launch
from asyncrt.runtime.loops import Looping
from asyncrt.runtime.request import AwaitedRequest, Request, Sink
from asyncrt.runtime.segments import unwire
from asyncrt.runtime.suspension import Suspension
from asyncrt.runtime.task_run import TaskRun
from asyncrt.runtime.thread_run import Ahead, Timing
from asyncrt.values import limits
from asyncrt.values.chain import CHAIN
from asyncrt.values.errors import KernelError

_WORK_PER_CALL = 4  # a call leaves work for its function and for each region around it
_SHALLOW = 8  # no recursion has run away at this depth, so the limit is not looked up


class Frame:
    """One call of a plan. It is also the sink of the functions that it calls."""

    __slots__ = (
        "depth",
        "irregular",
        "marked",
        "parked",
        "plan",
        "ports",
        "registers",
        "request",
        "sink",
        "unread",
        "waits",
    )
    compiled = True  # whether it runs compiled code, where there is some

    def __init__(
        self, request: Request, plan: Plan, sink: Sink, ports: Sequence[int], depth: int
    ) -> None:
        self.request = request
        self.plan = plan
        self.sink = sink
        self.ports = ports
        self.depth = depth
        self.registers = plan.constants.copy()
        self.unread: dict[int, int] = {}  # readers still to come, where some have read already
        self.parked: dict[int, list[list[Any]]] = {}  # of [inputs missing, step or block]
        self.marked = False  # a register has held a Failure or an Ahead
        self.irregular = False  # a value is late that the compiler took to be on time
        self.waits: list[int] | None = None  # of each segment, while the plan's wiring runs it
        for register in plan.constant_results:
            self.emit(register, plan.constants[register])

    @classmethod
    def enter(
        cls,
        request: Request,
        plan: Plan,
        arguments: list[Any],
        sink: Sink,
        ports: Sequence[int],
        depth: int,
    ) -> None:
        """Call `plan`. An argument may be a `Failure` or `Late`. The list is used up."""
        if plan.name:
            depth += 1
            if depth > _SHALLOW and _runs_away(request, plan, depth):
                return
        if plan.compilation is not None:
            plan.cold_calls -= 1
            if plan.cold_calls <= 0:
                request.scheduler.compile(plan.compilation)
        usual = UNUSUAL.isdisjoint(map(type, arguments))
        if plan.call is not None and usual and cls.compiled:
            scheduler = request.scheduler
            results = scheduler.invoke((plan.call, (scheduler, *arguments)))
            arguments.clear()
            if type(results) is Failure:
                hand_over(cls(request, plan, sink, ports, depth), results)
            else:
                for port, value in zip(ports, results, strict=True):
                    sink.deliver(port, value)
            return
        frame = cls(request, plan, sink, ports, depth)
        if plan.wiring is not None and usual and cls.compiled and not request.lane.deterministic:
            frame.waits = plan.wiring.waits.copy()
            scheduler = request.scheduler
            failure = scheduler.invoke((plan.wiring.entry, (scheduler, frame, *arguments)))
            arguments.clear()
            if failure is not None:
                hand_over(frame, failure)
            return
        frame.irregular = not usual
        request.work.append((frame.walk, iter(plan.schedule if cls.compiled else plan.steps), None))
        for register, value in enumerate(arguments):
            frame.deliver(register, value) if usual else frame.receive(register, value)
        arguments.clear()

    def walk(self, nodes: Iterator[Step | Block], _: None = None) -> None:
        """Dispatch `nodes` in order. Any work that one of them creates goes before the next."""
        request = self.request
        work, scheduler = request.work, request.scheduler
        work.append((self.walk, nodes, None))
        size = len(work)
        for node in nodes:
            self.dispatch(node)
            if len(work) != size or request.stopped or perf_counter() > scheduler.deadline:
                return
        work.pop()

    def dispatch(self, node: Step | Block, _: None = None) -> None:
        registers = self.registers
        for register in node.inputs:
            if register not in registers:
                self._park(node)
                return
        mark = self._mark_on(node) if self.marked else None
        if isinstance(node, Block):
            if mark is not None:
                self.unpack(node.steps)
                return
            scheduler = self.request.scheduler
            failure = scheduler.invoke((node.run, (scheduler, self)))
            if failure is not None:
                hand_over(self, failure)
            return
        arguments = [registers[register] for register in node.arguments]
        for register in node.frees:
            del registers[register]
        for register in node.shares:
            self.take(register, 1)
        if mark is None:
            self.start(node, arguments)
        elif isinstance(mark, Ahead):
            self.catch_up(node, mark)
        elif getattr(node.binding, "catches", False):
            self.start(node, arguments)
        else:
            self.skip(node, mark)

    def _park(self, node: Step | Block) -> None:
        registers = self.registers
        missing = [register for register in node.inputs if register not in registers]
        if self.irregular and isinstance(node, Block):
            # Wait whole only for what every step needs. Otherwise some steps can run sooner.
            missing = [register for register in node.gates if register not in registers]
            if not missing:
                self.unpack(node.steps)
                return
        entry = [len(missing), node]
        for register in missing:
            self.parked.setdefault(register, []).append(entry)

    def _mark_on(self, node: Step | Block) -> Failure | Ahead | None:
        """Return the last operand that is not an ordinary value."""
        for register in reversed(node.inputs if isinstance(node, Block) else node.op.operands):
            value = self.registers[register]
            if isinstance(value, Failure | Ahead):
                return value
        return None

    def unpack(self, steps: Sequence[Step]) -> None:
        """Interpret the steps of a block. Any of them may now turn out late."""
        work = self.request.work
        unwire(self)
        if not self.irregular:
            self.irregular = True
            for entries in reversed(self.parked.values()):
                for entry in entries:
                    if entry[0] > 0 and isinstance(entry[1], Block):
                        entry[0] = -1  # It parks afresh, by the stricter rule.
                        work.append((self.dispatch, entry[1], None))
        work.append((self.walk, iter(steps), None))

    def spawn(self, step: Step, arguments: list[Any]) -> None:
        """Launch a step from a compiled segment."""
        if not self.request.stopped:
            (BatchRun if step.only_batched else TaskRun)(self, step, arguments)

    def start(self, step: Step, arguments: list[Any]) -> None:
        """Run or launch a step whose operands are all values."""
        placement = step.placement
        if placement is Placement.INLINE and not step.guarded:
            self.run_inline(step, arguments)
        elif placement is Placement.CONTROL:
            self._start_control(step, arguments)
        elif step.gauge is not None:
            self._start_adaptive(step, arguments)
        else:
            launch(self, step, arguments)

    def run_inline(self, step: Step, arguments: list[Any], work: float = 0.0) -> None:
        started = perf_counter()
        outcome = self.request.scheduler.invoke((step.body, arguments))
        ended = perf_counter()
        arguments.clear()
        if step.watch is not None:
            step.watch.check(step, ended - started)
        if type(outcome) is Failure:
            raise_if_exiting(outcome)
            outcome.blame(step)
        elif step.gauge is not None:
            step.gauge.record(work, ended - started, on_loop=True)
        self.finish(step, outcome, (started, ended, ""))

    def _start_adaptive(self, step: Step, arguments: list[Any]) -> None:
        assert step.gauge is not None and step.compute.work is not None
        try:
            work = step.compute.work(*arguments)
        except Exception:
            work = 0.0  # The operands are wrong, and the kernel itself says best how.
        if step.gauge.offloads(work) and not self.request.lane.deterministic:
            launch(self, step, arguments)
        elif step.gauge.needs_claim(work):
            with blas.ON_LOOP:
                self.run_inline(step, arguments, work)
        else:
            self.run_inline(step, arguments, work)

    def _start_control(self, step: Step, arguments: list[Any]) -> None:
        binding = step.binding
        if isinstance(binding, Branch):
            index = 0
            if binding.select is not None:
                index = self.request.scheduler.invoke((binding.select, (arguments.pop(0),)))
                if isinstance(index, Failure):
                    index.blame(step)
                    self.finish(step, index)
                    return
            self.enter(self.request, step.callees[index], arguments, self, step.values, self.depth)
        elif isinstance(binding, Loop):
            Looping(self, step, binding.counted, arguments).iterate()
        else:
            Suspension(self, step).begin(arguments)

    def finish(self, step: Step, outcome: Any, timing: Timing | None = None) -> None:
        """Resolve the results of `step` with what its body returned, or with its `Failure`."""
        values = step.values
        if type(outcome) is Failure:
            self.skip(step, outcome)
            self.request.check(self, step.op.results, outcome)
            return
        if len(values) == 1:
            self.deliver(values[0], outcome)
        elif values:
            for register, value in zip(values, outcome, strict=True):
                self.deliver(register, value)
        for register in step.chains:
            self.deliver(register, CHAIN)

    def finish_late(self, step: Step, failure: Failure | None, timing: Timing) -> None:
        """Account for a step on a device whose readers were given its results in advance."""
        if failure is not None:
            self.request.check(self, step.op.results, failure)

    def catch_up(self, step: Step, ahead: Ahead) -> None:
        """Account for a step that ran as part of a run of steps on a thread or a device."""
        timing = ahead.timings.popleft()
        if ahead.timings:
            self.pass_on(step, ahead, timing)
        else:
            outcome, ahead.outcome = ahead.outcome, None
            self.finish(step, outcome, timing)

    def pass_on(self, step: Step, ahead: Ahead, timing: Timing) -> None:
        self.skip(step, ahead)

    def skip(self, step: Step, mark: Failure | Ahead) -> None:
        self.marked = True
        for register in step.op.results:
            self.deliver(register, mark)

    def deliver(self, register: int, value: Any) -> None:
        """Resolve a register."""
        plan = self.plan
        if register in plan.readers:
            self.registers[register] = value
            if type(value) is Failure:
                self.marked = True
            if register in self.parked:
                self.wake((register,))
        if register in plan.returned:
            self.emit(register, value)

    def wake(self, registers: Sequence[int]) -> None:
        """Count `registers` as arrived for the steps that are parked on them."""
        for register in registers:
            for entry in reversed(self.parked.pop(register, ())):
                entry[0] -= 1
                if entry[0] == 0:
                    self.request.work.append((self.dispatch, entry[1], None))

    def receive(self, register: int, value: Any) -> None:
        """As `deliver`, for a value from a loop or from outside, which may be late or an error."""
        if type(value) is Late:
            value.listen(self.receive, register)
            return
        self.deliver(register, value)
        if type(value) is Failure:
            self.request.check(self, (register,), value)

    def emit(self, register: int, value: Any) -> None:
        """Hand a returned register to the caller."""
        sink = self.sink
        for index in self.plan.returned[register]:
            if type(sink) is AwaitedRequest:  # It only stores the value.
                sink.deliver(index, value)
            else:
                self.request.work.append((sink.deliver, self.ports[index], value))

    def take(self, register: int, reads: int) -> Any:
        """Read a register that several steps share, and release it after the last."""
        left = self.unread.get(register, self.plan.readers[register]) - reads
        self.unread[register] = left
        return self.registers[register] if left else self.registers.pop(register)

    def spread(self, ports: Sequence[int]) -> tuple[Sink | None, Sequence[int]]:
        mask = 0
        for register in ports:
            mask |= self.plan.reach.get(register, 0)
        return self.sink, [port for index, port in enumerate(self.ports) if mask >> index & 1]


def _runs_away(request: Request, plan: Plan, depth: int) -> bool:
    """Stop the whole request past the limit: failing one call of many would take for ever.

    Recursion through async kernels grows wide before it grows deep, so open work counts too.
    """
    limit = request.lane.max_depth
    if depth <= limit and len(request.pending) + len(request.work) <= _WORK_PER_CALL * limit:
        return False
    message = limits.CALL_DEPTH.refusal(f"the recursion of @{plan.name}")
    request.stop(Failure(KernelError(message, "ResourceExhausted")), spare_effects=True)
    return True
