"""What the runtime needs in order to take over from a compiled function at any point."""

import sys
from collections.abc import Callable, Mapping
from types import FrameType
from typing import Any, NamedTuple

from asyncrt.compiler.interface import Deoptimisation
from asyncrt.compiler.plan import Step


class Point(NamedTuple):
    """A place that the code has reached. It keeps the number of the latest in its local `at`."""

    step: int  # The steps before this index have run.
    repeatable: bool  # Nothing that can be seen has happened since, so the rest can run again.


class Listing(NamedTuple):
    steps: list[Step]
    points: list[Point]
    registers: dict[str, int]  # by the name of the local
    unwrapped: Mapping[int, Callable[[int], int]]  # the integers that may still need wrapping
    folded: Mapping[int, Callable[[], Any]]  # makes the registers that may have no local

    def unwind(self, error: BaseException, at: int) -> BaseException:
        """Return what the compiled function, which is the caller, must raise for `error`."""
        if isinstance(error, KeyboardInterrupt | SystemExit):
            return error
        unwinding = error if type(error) is Deoptimisation else Deoptimisation(error)
        unwinding.frames.append((self, sys._getframe(1), at))
        return unwinding

    def take_values(self, frame: FrameType) -> dict[int, Any]:
        """Move the values out of a finished frame, which the error's traceback will keep alive."""
        registers = self.registers
        values = {registers[name]: v for name, v in frame.f_locals.items() if name in registers}
        frame.clear()
        frame.f_locals  # noqa: B018  # Before Python 3.13, reading refreshes a cached copy.
        for register, value in values.items():
            if register in self.unwrapped and type(value) is int:
                values[register] = self.unwrapped[register](value)
        for register in self.folded.keys() - values.keys():
            values[register] = self.folded[register]()
        return values
