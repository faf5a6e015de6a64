"""What a user's kernel cannot do, as far as its bytecode shows.

After a user's kernel, compiled code checks that the request has not been cancelled and that the
result is not a coroutine. That takes a quarter as long as the smallest kernels do, and most of
those plainly need one check or neither. Operators are trusted to do no such thing. Any callable or
instruction that is not known here keeps its check.
"""

import dis
import functools
import itertools
from types import CodeType, FunctionType
from typing import Any

_MAKE_A_VALUE = (
    *("BUILD_", "COMPARE_OP", "CONTAINS_OP", "IS_OP", "UNARY_", "FORMAT_"),
    *("LOAD_CONST", "LOAD_SMALL_INT"),
)
_CALL_NOTHING = (
    *_MAKE_A_VALUE,
    *("BINARY_", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "STORE_FAST", "COPY", "SWAP", "TO_BOOL"),
    *(
        "JUMP_",
        "POP_",
        "RESUME",
        "RETURN_VALUE",
        "RETURN_CONST",
        "NOP",
        "NOT_TAKEN",
        "EXTENDED_ARG",
    ),
)


def may_cancel(function: Any) -> bool:
    return type(function) is not FunctionType or _read(function.__code__)[0]


def may_return_a_coroutine(function: Any) -> bool:
    return type(function) is not FunctionType or _read(function.__code__)[1]


@functools.lru_cache(1024)
def _read(code: CodeType) -> tuple[bool, bool]:
    instructions = list(dis.get_instructions(code))
    calls = not all(each.opname.startswith(_CALL_NOTHING) for each in instructions)
    returns_anything = any(
        each.opname == "RETURN_GENERATOR"
        or (each.opname == "RETURN_VALUE" and (each.is_jump_target or not _makes_a_value(before)))
        for before, each in itertools.pairwise([instructions[0], *instructions])
    )
    return calls, returns_anything


def _makes_a_value(instruction: dis.Instruction) -> bool:
    if instruction.opname == "BINARY_OP":
        return instruction.argrepr != "[]"  # From Python 3.14, that takes an item out.
    return instruction.opname.startswith(_MAKE_A_VALUE)
