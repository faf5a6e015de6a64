"""A copy of a running frame's value stack, as far as it can be known from outside.

Python shows a trace function which instruction is next, but not its operands. So each instruction
is repeated here once it has run, where that needs none of the user's code: a variable is read from
the frame, an item from a plain container, and a call's result from the callee's return. Any other
result is `UNKNOWN`, so an instruction that this module has never heard of costs a finding at worst.
"""

import dis
import inspect
from collections import deque
from types import BuiltinMethodType, FrameType, MemberDescriptorType
from typing import Any

UNKNOWN: Any = object()
_DEPTH = 64
# These change the depth of the stack, if anything, and leave what remains on it as it was.
_ONLY_POP = ("POP_", "STORE_", "JUMP_FORWARD", "JUMP_BACKWARD", "NOP", "NOT_TAKEN", "KW_NAMES")
# The effect of these depends on whether they jump, or they follow an exception.
_LOSE_TRACK = ("FOR_ITER", "JUMP_IF_", "PUSH_EXC_INFO", "RESUME", "YIELD_VALUE")
_PLAIN_KEYS = (str, int, bool, bytes, type(None))


class ShadowStack:
    def __init__(self) -> None:
        self._values: deque[Any] = deque(maxlen=_DEPTH)

    def peek(self, depth: int = 1) -> Any:
        return self._values[-depth] if depth <= len(self._values) else UNKNOWN

    def call(self, count: int) -> tuple[Any, list[Any]]:
        """Return the function and the arguments of the call that is next."""
        # Two slots lie under the arguments, and which holds the function varies with the version.
        under = [self.peek(count + 2), self.peek(count + 1)]
        function = next((value for value in under if value is not UNKNOWN), UNKNOWN)
        return function, [self.peek(depth) for depth in range(count, 0, -1)]

    def clear(self) -> None:
        self._values.clear()

    def repeat(self, instruction: dis.Instruction, frame: FrameType, returned: Any) -> None:
        """Do what `instruction` has just done. Its last callee in Python gave `returned`."""
        name, argument, count = instruction.opname, instruction.argval, instruction.arg or 0
        push = self._values.append
        if name in ("LOAD_CONST", "LOAD_SMALL_INT"):
            push(argument)
        elif name == "STORE_FAST_LOAD_FAST":
            self._pop(1)
            push(frame.f_locals.get(argument[1], UNKNOWN))
        elif name.startswith("LOAD_FAST") or name == "LOAD_DEREF":
            for variable in argument if type(argument) is tuple else [argument]:
                push(frame.f_locals.get(variable, UNKNOWN))
        elif name == "LOAD_GLOBAL":
            push(frame.f_globals.get(argument, frame.f_builtins.get(argument, UNKNOWN)))
            self._values += [UNKNOWN] * (_effect(instruction) - 1)
        elif name in ("LOAD_ATTR", "LOAD_METHOD"):
            (owner,) = self._pop(1)
            push(_attribute(owner, argument) if returned is UNKNOWN else returned)
            self._values += [UNKNOWN] * _effect(instruction)
        elif name == "BINARY_SUBSCR" or (name == "BINARY_OP" and instruction.argrepr == "[]"):
            container, key = self._pop(2)
            push(_item(container, key) if returned is UNKNOWN else returned)
        elif name == "CALL":
            function, arguments = self.call(count)
            self._pop(count + 2)
            if is_dict_get(function) and arguments:
                returned = _item(function.__self__, arguments[0])
            push(returned)
        elif name == "COPY":
            push(self.peek(count))
        elif name == "BUILD_TUPLE":
            push(tuple(self._pop(count)))
        elif name == "UNPACK_SEQUENCE":
            (sequence,) = self._pop(1)
            self._values += [_item(sequence, index) for index in reversed(range(count))]
        elif name.startswith(_LOSE_TRACK):
            self.clear()
        elif name != "PRECALL":  # Python 3.11 splits a call in two, and `CALL` does it all here.
            self._repeat_unknown(instruction, returned)

    def _repeat_unknown(self, instruction: dis.Instruction, returned: Any) -> None:
        effect = _effect(instruction)
        if effect > 0:
            self._values += [UNKNOWN] * effect
        elif instruction.opname.startswith(_ONLY_POP):
            self._pop(-effect)
        else:
            self._pop(1 - effect)
            self._values.append(returned if instruction.opname.startswith("CALL") else UNKNOWN)

    def _pop(self, count: int) -> list[Any]:
        return [self._values.pop() if self._values else UNKNOWN for _ in range(count)][::-1]


def is_dict_get(function: Any) -> bool:
    is_method = type(function) is BuiltinMethodType
    return is_method and function.__name__ == "get" and type(function.__self__) is dict


def _effect(instruction: dis.Instruction) -> int:
    return dis.stack_effect(instruction.opcode, instruction.arg, jump=False)


def _attribute(owner: Any, name: str) -> Any:
    if type(owner) is dict and name == "get":
        return owner.get
    if issubclass(type(owner), tuple) and name in getattr(type(owner), "_fields", ()):
        return tuple.__getitem__(owner, type(owner)._fields.index(name))
    found = inspect.getattr_static(owner, name, UNKNOWN)
    if type(found) is MemberDescriptorType and not issubclass(type(owner), type):  # a slot
        return getattr(owner, name, UNKNOWN)
    return found


def _item(container: Any, key: Any) -> Any:
    if type(container) is dict and type(key) in _PLAIN_KEYS:
        return container.get(key, UNKNOWN)
    if type(container) in (list, tuple) and type(key) is int:
        return container[key] if -len(container) <= key < len(container) else UNKNOWN
    return UNKNOWN
