"""A program with its own state, indexed by function name."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

from asyncrt import ir
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.set_up import SetUp
from asyncrt.values.errors import ProgramError


class _NoSuchFunction(KeyError, ProgramError):
    """Bad input, and also what a mapping must raise."""

    __str__ = ProgramError.__str__

    def __init__(self, message: str, file: str | None) -> None:
        ProgramError.__init__(self, message, file)


class LoadedProgram(Mapping[str, LoadedFunction]):
    """What `load` returns. A function is linked when it is first indexed."""

    def __init__(self, engine: Engine, program: ir.Program, fallback: str | None) -> None:
        self._engine = engine
        self._program = program
        self._linker = engine.linker(program, fallback)
        self._set_up = SetUp(self._linker)
        self._linked: dict[str, LoadedFunction] = {}
        # A model is its signatures: its other functions are loop bodies and the like.
        signatures = [f.name for f in program.functions if ir.SIGNATURE_OUTPUTS in f.attributes]
        self._listed = signatures or self._linker.functions

    def __getitem__(self, name: str) -> LoadedFunction:
        if name not in self._linked:
            if name not in self:
                known = ", ".join(map(repr, self)) or "none"
                message = f"no function or signature is named {name!r}; there are: {known}"
                raise _NoSuchFunction(message, self._program.file)
            self._linked[name] = self._link(self._linker.functions[name])
        return self._linked[name]

    def _link(self, function: ir.Function) -> LoadedFunction:
        """Link any function or region of the program."""
        if refusal := function.attributes.get(ir.SIGNATURE_REFUSAL):
            raise self._program.error(f"{function.name} cannot run: {refusal.plain()}", function)
        try:
            convention = Convention(function)
        except ProgramError as error:
            raise self._program.error(error.message, function) from None
        plan = self._linker.link(function)
        return LoadedFunction(self._engine, plan, convention, self._set_up.last_before(function))

    def __contains__(self, name: object) -> bool:
        return name in self._linker.functions

    def __iter__(self) -> Iterator[str]:
        return iter(self._listed)

    def __len__(self) -> int:
        return len(self._listed)

    # Comparing as a mapping would link every function.
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __repr__(self) -> str:
        return f"<LoadedProgram of {', '.join(self) or 'no functions'}>"
