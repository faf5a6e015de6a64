"""A frame that runs compiled code where there is some, and deoptimises when that gives up.

Each segment counts down the segments and suspension points that it waits for, and runs as work when
none is left. Compiled code knows no rule about errors, so the interpreter takes over in three ways:

1. A segment that has a mark among its inputs is interpreted instead.
2. If a segment's code unwinds, its live values go back into registers and the rest of its steps
   are interpreted. Each plain call that it was inside gets a frame too. No kernel runs twice.
3. Either may leave a value late that the compiler took to be on time, as when a kernel goes to a
   thread or a handler is async. Later segments would then hold back steps that do not need that
   value, so all of them are interpreted too. Otherwise they run compiled as usual.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from asyncrt.compiler.codegen.listing import Listing
from asyncrt.compiler.codegen.writer import is_small
from asyncrt.compiler.interface import STARTED, Deoptimisation, NotInline, Returned
from asyncrt.compiler.plan import UNRESOLVED, Plan, Segment, Step
from asyncrt.runtime.core.calls import StepSink
from asyncrt.runtime.core.failures import Failure, caught
from asyncrt.runtime.core.frame import MARKS, UNUSUAL, Frame
from asyncrt.runtime.core.loops import NOT_VALUES
from asyncrt.runtime.core.request import Request, Sink
from asyncrt.values.chain import CHAIN


class TieredFrame(Frame):
    __slots__ = ("segments", "waits")
    segments: list[Segment]
    waits: list[int]

    @classmethod
    def enter(
        cls, request: Request, plan: Plan, arguments: list[Any], sink: Sink, depth: int
    ) -> None:
        code, scheduler = plan.code, request.scheduler
        if code.job is not None:
            code.cold_calls -= 1
            if code.cold_calls <= 0:
                scheduler.compile(code.job)
        has_values = NOT_VALUES.isdisjoint(map(type, arguments))
        if has_values and (schedule := code.schedule) is not None:
            frame = cls(request, plan, arguments, sink, depth)
            arguments.clear()
            frame.schedule, frame.following = schedule, schedule.following
            frame.segments, frame.waits = schedule.segments, schedule.waits.copy()
            for register in schedule.passed_through:
                frame.deliver(register, frame.registers[register])
            if request.scheduled:  # As work, or a line of calls would need as deep a stack.
                request.push((frame._run, 0, None))
            else:
                request.run_segment(frame, schedule.segments[0], None)
        elif has_values and code.call is not None:
            results = scheduler.invoke((code.call, (scheduler, *arguments)))
            arguments.clear()
            if type(results) is not tuple:
                cls.resume(request, plan, results, sink, depth)
                return
            for index, value in enumerate(results):
                sink.deliver(index, value)
            sink.close()
        else:
            super().enter(request, plan, arguments, sink, depth)

    def plain_function(self, plan: Plan) -> Callable[..., tuple[Any, ...]] | None:
        return plan.code.call

    def sole_launch(self, plan: Plan) -> Step | None:
        return plan.code.schedule.sole_launch if plan.code.schedule is not None else None

    def deliver(self, register: int, value: Any) -> None:
        Frame.deliver(self, register, value)
        if self.schedule is not None and register in self.schedule.waiting:
            self._count_down(self.schedule.waiting[register])

    def launch_ended(self, launch: Any, box: list[Any]) -> None:
        """The usual outcome goes straight into the segment that follows it, past the work stack."""
        step = launch.step
        if step not in self.following or type(box[0]) in UNUSUAL or self._marked:
            Frame.launch_ended(self, launch, box)
            return
        self.registers[step.values[0]] = box.pop()
        self.request.run_segment(self, self.following[step], launch)

    def _count_down(self, segments: list[int]) -> None:
        for index in segments:
            self.waits[index] -= 1
            if not self.waits[index]:
                self.run_later(index)

    def run_later(self, index: int) -> None:
        self.request.push((self._run, index, None))

    def start_next(self, step: Step, operands: list[Any]) -> None:
        self.request.push((self.start, step, operands))

    def _run(self, index: int, _: None = None) -> None:
        if self.schedule is None:
            return
        segment, scheduler = self.segments[index], self.request.scheduler
        if segment.code is None or (self._marked and self._has_mark(segment)):
            self._interpret(segment, segment.steps)
        elif type(outcome := scheduler.invoke((segment.code, (scheduler, self)))) is not int:
            self.deoptimise(outcome, segment)
        elif outcome:
            self.request.push((self._run, outcome, None))

    def _has_mark(self, segment: Segment) -> bool:
        return any(type(self.registers[register]) in MARKS for register in segment.inputs)

    # From compiled code to the interpreter.

    def _interpret(self, segment: Segment, steps: Sequence[Step], started: int = 0) -> None:
        """See to `steps`, the last of `segment` or all of it, of which some may have `started`."""
        self.waits[segment.index], self.following = STARTED, {}
        self._wrap_inputs(segment)
        self.request.push((self._after_interpreting, segment, steps))
        self.walk(steps[started:])

    def _after_interpreting(self, segment: Segment, steps: Sequence[Step]) -> None:
        schedule = self.schedule
        if schedule is None:
            return
        on_time = [r for step in steps if step.weight is not None for r in step.op.results]
        if all(self.registers[register] is not UNRESOLVED for register in on_time):
            self._count_down(segment.successors)
            return
        rest = [each for each in schedule.segments if self.waits[each.index] != STARTED]
        for each in rest:
            self._wrap_inputs(each)
        self.schedule = None
        self.walk(step for each in rest for step in each.steps)

    def _wrap_inputs(self, segment: Segment) -> None:
        unwrapped = self.schedule.unwrapped if self.schedule is not None else {}
        for register in segment.inputs:
            if register in unwrapped and type(self.registers[register]) is int:
                self.registers[register] = unwrapped[register](self.registers[register])

    @classmethod
    def resume(cls, request: Request, plan: Plan, unwound: Any, sink: Sink, depth: int) -> None:
        """Finish a call of a flat plan's code, which has unwound."""
        arguments = [UNRESOLVED] * len(plan.argument_types)
        cls(request, plan, arguments, sink, depth).deoptimise(unwound, None)

    def resume_call(self, plan: Plan, unwound: Deoptimisation, sink: Sink) -> None:
        self._open += 1
        self.resume(self.request, plan, unwound, sink, self.depth)

    def deoptimise(self, unwound: Deoptimisation | Failure, segment: Segment | None) -> None:
        """Take over from the outermost of the compiled functions that have unwound."""
        if isinstance(unwound, Failure):  # No kernel raised it: Python ran out of memory or stack.
            self.request.stop(unwound)
            return
        listing: Listing
        listing, python_frame, at = unwound.frames.pop()
        (index, repeat), error = listing.points[at], unwound.error
        step = listing.steps[index]
        if not unwound.frames:
            # A call's own line can fail only in choosing the callee, and that has no effect.
            repeat = repeat or isinstance(error, NotInline) or bool(step.callees and step.weight)
        values = listing.take_values(python_frame)
        self._restore(listing.steps, index, index if repeat else index + 1, values, segment)
        if unwound.frames:
            inner = unwound.frames[-1][0].steps
            callee = next(plan for plan in step.callees if plan.steps is inner)
            self.resume_call(callee, unwound, StepSink(self, step))
            self.count_ended()
        elif isinstance(error, Returned):
            self.finish(step, error.args[0])
        elif not repeat:
            self.finish(step, self.request.blame(caught(error), step))

    def _restore(
        self,
        steps: list[Step],
        ended: int,
        left: int,
        values: dict[int, Any],
        segment: Segment | None,
    ) -> None:
        """Be as if `steps[:ended]` had been interpreted, with `steps[left:]` still to start."""
        plan = self.plan
        if segment is None:
            self.walk(steps[left:])
            made = list(range(len(plan.argument_types)))
        else:
            self._interpret(segment, steps[ended:], left - ended)
            made = []
            needed = Counter(register for step in steps[left:] for register in step.inputs)
            for register in needed.keys() & segment.inputs.keys():
                if not is_small(plan, register):  # The code took it for all its steps at once.
                    others = 0 if register in segment.releases else self.unread[register]
                    self.unread[register] = others + needed[register]
                    self.registers[register] = values[register]
        inline = [step for step in steps[:ended] if step.weight is not None]
        read = Counter(register for step in steps[:left] for register in step.inputs)
        for register in made + [register for step in inline for register in step.op.results]:
            self.unread[register] = unread = plan.readers[register] - read[register]
            value = values.get(register, CHAIN)  # Chains have no locals, and nor have dead values.
            if unread:
                self.deliver(register, value)
            elif register in plan.returned:
                self.emit(register, value)
        self._open -= sum(step.closing for step in inline)
