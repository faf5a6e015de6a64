"""Finds a `try` or a `with` around a kernel.

Such a block has ended long before the kernel first runs, so it catches nothing and holds nothing.
Each code object has a table of the handler that covers each instruction, so no source is needed.
"""

import contextlib
import dis
import functools
import sys
from types import CodeType, FrameType
from typing import NamedTuple

from asyncrt.frontend.checks.findings import IN_ASYNC_DEF, Findings, Origin, place_of
from asyncrt.frontend.graph import PACKAGE_FOLDER

_MESSAGES = {
    "try": "a `try` around a kernel or a traced value ends before the function runs, so its "
    f"`except` and `finally` never see a call; use asyncrt.recover, or {IN_ASYNC_DEF}",
    "with": "a `with` around a kernel or a traced value is entered once, and left before the "
    f"function runs; move it into the kernel, or {IN_ASYNC_DEF}",
}


class _Block(NamedTuple):
    offsets: range
    keyword: str
    handler: int  # its offset, which all the parts of one statement share


def check_guards(findings: Findings) -> None:
    """Call this as an op is recorded. It looks at each frame between the op and the body."""
    # Resuming a generator is an event for the watcher, so this loop does not use `outwards`.
    frame: FrameType = sys._getframe()
    while frame.f_back is not None and (frame := frame.f_back) is not findings.root:
        code = frame.f_code
        if not code.co_exceptiontable or code.co_filename.startswith(PACKAGE_FOLDER):
            continue
        origin = findings.origin_of(frame)
        # The standard library's blocks are its own business, but for a context manager that
        # decorates a function.
        decorates = frame.f_globals is vars(contextlib)
        if origin is Origin.PYTHON and not decorates:
            continue
        for block in _blocks(code):
            if frame.f_lasti in block.offsets:
                message, cause = _MESSAGES[block.keyword], (code, block.handler)
                if origin is Origin.USER:
                    findings.add(place_of(frame), message, cause)
                else:
                    findings.add_here(message, cause)


@functools.lru_cache(maxsize=256)
def _blocks(code: CodeType) -> list[_Block]:
    bytecode = dis.Bytecode(code)
    names = {instruction.offset: instruction.opname for instruction in bytecode}
    entries = bytecode.exception_entries  # type: ignore[attr-defined]
    covering = {at: entry.target for entry in entries for at in range(entry.start, entry.end, 2)}
    blocks = []
    for entry in entries:
        # The compiler adds handlers that only tidy up and raise again, as for a comprehension or
        # an `except` clause. A statement's handler is the one that starts by taking the exception.
        handler, passed = entry.target, set()
        while handler is not None and names[handler] != "PUSH_EXC_INFO":
            passed.add(handler)
            handler = None if covering.get(handler) in passed else covering.get(handler)
        if handler is not None:
            keyword = "with" if names.get(handler + 2) == "WITH_EXCEPT_START" else "try"
            blocks.append(_Block(range(entry.start, entry.end), keyword, handler))
    return blocks
