"""A program with its own state, indexed by function name."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from asyncrt import ir
from asyncrt.compiler.link import Linker
from asyncrt.compiler.placement import is_local
from asyncrt.runtime.convention import Convention
from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.initialiser import Initialiser
from asyncrt.values.errors import ProgramError

if TYPE_CHECKING:
    from _typeshed import StrPath

    from asyncrt.runtime.runtime import Runtime


class _NoSuchFunction(KeyError, ProgramError):
    """Bad input, and also what a mapping must raise."""

    __str__ = ProgramError.__str__

    def __init__(self, message: str, file: str | None) -> None:
        ProgramError.__init__(self, message, file)


class LoadedProgram(Mapping[str, LoadedFunction]):
    """What `load` returns. A function is linked when it is first indexed."""

    def __init__(self, runtime: Runtime, program: ir.Program, fallback: str | None) -> None:
        self._runtime = runtime
        self._program = program
        self._linker = Linker(
            program, threshold=runtime._threshold, mode=runtime._mode, fallback=fallback
        )
        self._initialiser = Initialiser(self._linker)
        self._linked: dict[str, LoadedFunction] = {}
        # A model is its signatures: its other functions are loop bodies and the like.
        signatures = [f.name for f in program.functions if ir.SIGNATURE_OUTPUTS in f.attributes]
        self._listed = signatures or self._linker.functions

    @classmethod
    def _load(
        cls,
        runtime: Runtime,
        source: StrPath | ir.Program,
        *,
        tags: str | Iterable[str] | None = None,
        inputs: Mapping[str, str] | None = None,
        outputs: Mapping[str, str] | None = None,
        fallback: str | None = None,
        device: str | None = None,
    ) -> LoadedProgram:
        if fallback not in (None, "tensorflow"):
            raise ValueError(f"fallback must be None or 'tensorflow', not {fallback!r}")
        if not isinstance(source, ir.Program | str | os.PathLike):
            raise TypeError(f"load takes a path or a Program, not {type(source).__name__}")
        options: dict[str, Any] = {
            "tags": None if tags is None else [tags] if isinstance(tags, str) else list(tags),
            "inputs": inputs and dict(inputs),
            "outputs": outputs and dict(outputs),
            "fallback": fallback,
        }
        if isinstance(source, ir.Program):
            program = source
        else:
            from asyncrt.formats.files import read_program

            program = read_program(source, **options)
        if device is None or is_local(device):
            return cls(runtime, program, fallback)
        from asyncrt.runtime.devices.replicas import Replicas

        return Replicas(runtime, program, source, options, device)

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
        gate = self._initialiser.gate_for(function)
        return LoadedFunction(self._runtime, plan, convention, gate)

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
