"""Tells apart the tests of a stand-in that ask only what the trace already knows."""

import dis
import inspect
import itertools
from types import FrameType
from typing import Any

from asyncrt.frontend.graph import PACKAGE_FOLDER
from asyncrt.frontend.traced import Traced


def is_omitted_argument_test(frame: FrameType, operands: list[Any]) -> bool:
    """Whether `is` compares a helper's parameter with its default, which is a sentinel.

    A traced value may turn out to be None or a Boolean, but not an object that means "omitted".
    """
    caller, name = frame.f_back, frame.f_code.co_name
    sentinels = [each for each in operands if type(each) not in (Traced, type(None), bool)]
    if not sentinels or caller is None or caller.f_code.co_filename.startswith(PACKAGE_FOLDER):
        return False
    # A frame does not say which function it runs, so look where the caller would have found that.
    method = inspect.getattr_static(frame.f_locals.get("self"), name, None)
    for function in (frame.f_globals.get(name), caller.f_locals.get(name), method):
        if inspect.isfunction(function) and function.__code__ is frame.f_code:
            defaults = [*(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()]
            return any(default is sentinels[0] for default in defaults)
    return False


def is_loop_item(frame: FrameType, operands: list[Any]) -> bool:
    """Whether a traced operand is the item of a `for`, and so not a variable that was unset."""
    for first, second in itertools.pairwise(dis.get_instructions(frame.f_code)):
        if first.opname == "FOR_ITER" and second.opname.startswith("STORE_"):
            name = second.argval[0] if type(second.argval) is tuple else second.argval
            item = frame.f_locals.get(name)
            if type(item) is Traced and any(item is operand for operand in operands):
                return True
    return False


def is_memo(frame: FrameType, container: Any) -> bool:
    """Whether `container` only remembers which traced values the body has dealt with."""
    if type(container) not in (dict, set) or any(type(key) is not Traced for key in container):
        return False
    return not any(value is container for value in frame.f_globals.values())
