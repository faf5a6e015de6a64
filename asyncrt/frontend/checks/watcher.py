"""Finds the tests of a stand-in that call none of its methods, such as `x is None`.

While the body runs, a trace function (in the sense of `sys.settrace`) follows the user's frames,
one instruction at a time where the code holds such a test. A debugger or a coverage tool that was
there first still gets each of its events.
"""

from __future__ import annotations

import dis
import functools
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

from asyncrt.frontend.checks.findings import IN_ASYNC_DEF, Findings, Origin, place_of
from asyncrt.frontend.checks.idioms import is_loop_item, is_memo, is_omitted_argument_test
from asyncrt.frontend.checks.shadow import UNKNOWN, ShadowStack, is_dict_get
from asyncrt.frontend.traced import FORMATTED, Traced, blind_test, matching
from asyncrt.ir import FileLocation

_Hook = Callable[..., Any]
# A followed instruction takes microseconds, and a body may compute a large constant.
_MOST_INSTRUCTIONS = 200_000
_TESTS = ("IS_OP", "CONTAINS_OP", "MATCH_CLASS", "MATCH_SEQUENCE", "MATCH_MAPPING")
_NONE_TESTS = ("_IF_NONE", "_IF_NOT_NONE")  # the ends of their names, whose starts vary
_FUNCTIONS = {"hasattr", "getattr", "callable", "type", "get"}
_LOOKED_UP = (
    "a traced value has no content until the function runs, so no dict or set will find it; "
    f"look it up inside a @kernel, or {IN_ASYNC_DEF}"
)


class Watcher:
    def __init__(self, findings: Findings) -> None:
        self.findings = findings
        self.last_return: FileLocation | None = None  # of a function that asyncrt itself called
        self.instructions_left = _MOST_INSTRUCTIONS
        self.followers: dict[FrameType, _Follower] = {}
        self._earlier: _Hook | None = None
        self._hook: _Hook | None = None

    def run(self, body: Callable[[], object]) -> None:
        self._earlier = sys.gettrace()
        # Python 3.12 gives no opcode events unless some frame asked before the hook was set.
        sys._getframe().f_trace_opcodes = True
        sys._getframe().f_trace_opcodes = False
        self._hook = self._quick_hook() if self._earlier is None else self._shared_hook
        sys.settrace(self._hook)
        try:
            body()
        finally:
            if sys.gettrace() is self._hook:  # Otherwise the body has started or ended a debugger.
                sys.settrace(self._earlier)
            self.followers.clear()
            self._earlier = self._hook = None

    def _quick_hook(self) -> _Hook:
        """Return a hook that spends little on the hundred calls that recording one kernel takes."""
        dull: dict[int, CodeType] = {}  # code that is not the user's, by its id

        def hook(frame: FrameType, event: str, argument: Any) -> _Hook | None:
            if id(frame.f_code) in dull and frame.f_back not in followers:
                return None
            if self.findings.origin_of(frame) is not Origin.USER:
                dull[id(frame.f_code)] = frame.f_code
            return self._follow(frame, None)

        followers = self.followers
        return hook

    def _shared_hook(self, frame: FrameType, event: str, argument: Any) -> _Hook | None:
        earlier = self._earlier and self._earlier(frame, event, argument)
        if sys.gettrace() is not self._hook:  # The hook of coverage.py puts itself back.
            sys.settrace(self._hook)
        return self._follow(frame, earlier)

    def _follow(self, frame: FrameType, earlier: _Hook | None) -> _Hook | None:
        """Return the hook for a frame that is starting, which `earlier` would have had."""
        caller = frame.f_back and self.followers.get(frame.f_back)
        if caller and frame.f_globals.get("__name__") == "logging":
            self._check_logged(frame)
        is_users = self.findings.origin_of(frame) is Origin.USER
        if not is_users and not (caller and caller.instructions):
            return earlier
        follower = self.followers[frame] = _Follower(self, earlier)
        frame.f_trace = follower
        frame.f_trace_lines = earlier is not None
        if is_users and self.instructions_left > 0:
            follower.instructions = _instructions_if_tested(frame.f_code)
            frame.f_trace_opcodes = bool(follower.instructions)
        return follower

    def _check_logged(self, frame: FrameType) -> None:
        """A logger formats nothing for a level that is off, though it may be on in production."""
        arguments = frame.f_locals.get("args")
        for value in [frame.f_locals.get("msg"), *(arguments if type(arguments) is tuple else ())]:
            if type(value) is Traced:
                self.findings.add_here(FORMATTED)
                self.findings.misused.add(value._value)


class _Follower:
    """The hook of one frame. With no `instructions` it only passes on what the frame returns."""

    def __init__(self, watcher: Watcher, earlier: _Hook | None) -> None:
        self.instructions: dict[int, dis.Instruction] = {}
        self._watcher = watcher
        self._earlier = earlier
        self._stack = ShadowStack()
        self._last: dis.Instruction | None = None
        self._returned = UNKNOWN
        self._saw_none: set[int] = set()  # the offsets of tests that met a real None

    def __call__(self, frame: FrameType, event: str, argument: Any) -> _Hook:
        if event == "opcode":
            self._step(frame)
            return self
        if self._earlier is not None:
            self._earlier = self._earlier(frame, event, argument) or self._earlier
        if event == "exception":
            self._last = None
        elif event == "return":
            self._leave(frame, argument)
        return self

    def _leave(self, frame: FrameType, value: Any) -> None:
        watcher, caller = self._watcher, frame.f_back
        watcher.followers.pop(frame, None)
        # A generator's frame lives on, and this would keep stand-ins alive with it.
        self._stack.clear()
        self._last, self._returned = None, UNKNOWN
        if caller in watcher.followers and watcher.followers[caller].instructions:
            watcher.followers[caller]._returned = value
        if watcher.findings.origin_of(frame) is Origin.USER:
            watcher.last_return = place_of(frame)

    def _step(self, frame: FrameType) -> None:
        instruction = self.instructions.get(frame.f_lasti)
        if instruction is self._last:
            return
        self._watcher.instructions_left -= 1
        if self._watcher.instructions_left < 0:
            frame.f_trace_opcodes = False
        if self._last is None:
            self._stack.clear()
        else:
            self._stack.repeat(self._last, frame, self._returned)
        self._last, self._returned = instruction, UNKNOWN
        if instruction is not None and (message := self._judge(instruction, frame)):
            findings = self._watcher.findings
            findings.add(place_of(frame), message)
            for operand in map(self._stack.peek, (1, 2, 3)):
                if type(operand) is Traced:
                    findings.misused.add(operand._value)
                    # The later cases of a `match` test the same value, and need no warning.
                    findings.settle(matching(frame, operand))
            self._last = None

    def _judge(self, instruction: dis.Instruction, frame: FrameType) -> str | None:
        """Return what is wrong with the instruction that is about to run, if anything."""
        name, top, second = instruction.opname, self._stack.peek(1), self._stack.peek(2)
        if name == "IS_OP" or name.endswith(_NONE_TESTS):
            operands = [top, second] if name == "IS_OP" else [top, None]
            if all(operand is None for operand in operands):
                self._saw_none.add(instruction.offset)
            if Traced not in map(type, operands) or is_omitted_argument_test(frame, operands):
                return None
            if instruction.offset in self._saw_none and not is_loop_item(frame, operands):
                return None  # It asks whether a variable, such as a running total, is set yet.
            return blind_test("`is` and `case None` test the stand-in")
        if name in ("MATCH_SEQUENCE", "MATCH_MAPPING") and type(top) is Traced:
            return blind_test("`match` tests the stand-in")
        if name == "MATCH_CLASS":  # The stand-in itself reports this, as for `isinstance`.
            self._last = None
        elif name == "CONTAINS_OP" and type(second) is Traced and not is_memo(frame, top):
            return _LOOKED_UP
        elif name in ("CALL", "PRECALL"):
            return _judge_call(frame, *self._stack.call(instruction.arg or 0))
        return None


def _judge_call(frame: FrameType, function: Any, arguments: list[Any]) -> str | None:
    if not arguments or type(arguments[0]) is not Traced:
        return None
    if function is hasattr or function is callable or function is type:
        return blind_test(f"`{function.__name__}` tests the stand-in")
    if function is getattr and len(arguments) == 3:
        return blind_test("`getattr` never gives its default")
    if is_dict_get(function) and not is_memo(frame, function.__self__):
        return _LOOKED_UP
    return None


@functools.lru_cache(maxsize=256)
def _instructions_if_tested(code: CodeType) -> dict[int, dis.Instruction]:
    """Return the instructions by their offsets, or none if the code holds no test to look at."""
    listed = list(dis.get_instructions(code))
    tests = any(each.opname in _TESTS or each.opname.endswith(_NONE_TESTS) for each in listed)
    if not tests and _FUNCTIONS.isdisjoint(code.co_names):
        return {}
    by_offset = {}
    for instruction in reversed(listed):  # The event for a long instruction may name its prefix.
        if instruction.opname != "EXTENDED_ARG":
            whole = instruction
        by_offset[instruction.offset] = whole
    return by_offset
