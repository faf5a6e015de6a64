"""Hands compiled code that has raised over to the interpreter.

The traceback holds a Python frame for the block and for each plain call inside it. Its line gives
the step, and its locals give the live values. Those go back into registers, and the interpreter
takes the remaining steps. No kernel runs twice.
"""

from __future__ import annotations

from collections import Counter
from types import FrameType, TracebackType
from typing import TYPE_CHECKING, Any

from asyncrt.compiler.analysis import runs_in_task
from asyncrt.compiler.gauge import NotInline
from asyncrt.compiler.writer import LISTING, Listing
from asyncrt.ir import CHAIN_TYPE
from asyncrt.runtime.failures import Failure, raise_if_exiting
from asyncrt.values.chain import CHAIN

if TYPE_CHECKING:
    from asyncrt.runtime.frame import Frame


def hand_over(frame: Frame, failure: Failure) -> None:
    """Carry on in `frame`, which belongs to the outermost compiled code in the traceback."""
    raise_if_exiting(failure)
    traceback, failure.traceback = _compiled(failure.traceback), None
    while traceback is not None:
        listing: Listing = traceback.tb_frame.f_globals[LISTING]
        line = listing.lines.get(traceback.tb_lineno)
        if line is None:  # Between steps, code calls a join or a specialised version.
            traceback.tb_frame.clear()
            traceback = _callee(traceback)
            continue
        step = listing.steps[line.step]
        inner = _callee(traceback) if step.callees else None
        again = line.repeatable or (inner is None and isinstance(failure.error, NotInline))
        _restore(frame, listing, _take_locals(traceback.tb_frame, listing), line.step, again)
        if again:
            failure.received = True
            return
        if inner is None:
            failure.error.with_traceback(traceback.tb_next)
            failure.blame(step)
            frame.finish(step, failure)
            return
        callee = inner.tb_frame.f_globals[LISTING].plan
        frame = type(frame)(frame.request, callee, frame, step.values, frame.depth)
        traceback = inner
    frame.request.stop(failure)  # No kernel raised it: Python ran out of memory or stack.


def _compiled(traceback: TracebackType | None) -> TracebackType | None:
    if traceback is not None and LISTING in traceback.tb_frame.f_globals:
        return traceback
    return None


def _callee(traceback: TracebackType) -> TracebackType | None:
    """An exception that is raised again still lists older calls, after those of this one."""
    inner = _compiled(traceback.tb_next)
    return inner if inner is not None and inner.tb_frame.f_back is traceback.tb_frame else None


def _take_locals(python_frame: FrameType, listing: Listing) -> dict[int, Any]:
    """Move the values out of a finished frame, which the error will keep alive."""
    registers = listing.registers
    values = {registers[name]: v for name, v in python_frame.f_locals.items() if name in registers}
    python_frame.clear()
    python_frame.f_locals  # noqa: B018  # Before Python 3.13, reading refreshes a cached copy.
    for register, wrap in listing.unwrapped.items():
        if type(values.get(register)) is int:
            values[register] = wrap(values[register])
    for register in listing.folded.keys() - values.keys():
        values[register] = listing.folded[register]()
    return values


def _restore(
    frame: Frame, listing: Listing, values: dict[int, Any], index: int, again: bool
) -> None:
    """Put `frame` in the state that interpreting the steps before `index` would have left."""
    plan, steps = listing.plan, listing.steps
    first_left = index if again else index + 1
    frame.unpack(steps[first_left:])
    done = Counter(register for step in steps[:first_left] for register in step.inputs)
    inside = {*listing.given, *(register for step in steps for register in step.op.results)}
    left = Counter(register for step in steps[first_left:] for register in step.inputs)
    for register in left.keys() - inside:  # The code took these for all its steps at once.
        held = register in frame.registers
        outside = frame.unread.get(register, plan.readers[register]) if held else 0
        frame.unread[register] = outside + left[register]
        frame.registers[register] = values[register]
    made = [r for step in steps[:index] if not runs_in_task(step) for r in step.op.results]
    for register in (*listing.given, *made):
        unread = plan.readers.get(register, 0) - done[register]
        if unread or register in plan.returned:
            is_chain = plan.function.register_types[register] == CHAIN_TYPE
            frame.unread[register] = unread
            (frame.deliver if unread else frame.emit)(
                register, CHAIN if is_chain else values[register]
            )
