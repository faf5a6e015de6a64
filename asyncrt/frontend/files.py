"""`parse`, `to_mlir` and `save`. Each imports its format when it is first needed."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from asyncrt.frontend.function import Function
from asyncrt.frontend.plain_functions import AsyncFunction
from asyncrt.frontend.programs import storable_program
from asyncrt.ir import Program

if TYPE_CHECKING:
    from _typeshed import StrPath


def parse(text: str) -> Program:
    """Read MLIR text. Raises `ProgramError`, with the line and column, if it is not valid."""
    from asyncrt.formats import mlir

    if not isinstance(text, str):
        raise TypeError(f"parse takes MLIR text, not {type(text).__name__}; load reads files")
    return mlir.parse(text)


def to_mlir(source: Program | Function[..., Any]) -> str:
    """Return a program or a traced function as MLIR text."""
    from asyncrt.formats import mlir

    return mlir.print_program(_program_of(source))


def save(source: Program | Function[..., Any], path: StrPath) -> None:
    """Write a program or a traced function to an `.mlir` or `.bef` file, whole or not at all."""
    from asyncrt.formats.files import write_program

    write_program(_program_of(source), path)


def _program_of(source: object) -> Program:
    if isinstance(source, AsyncFunction):
        raise TypeError(
            f"{source._source.name} is an `async def`, which is ordinary Python and has no graph "
            "to save; make it a plain `def` that calls its kernels, and it will be traced"
        )
    if isinstance(source, Function):
        return storable_program(source._source.trace())
    if not isinstance(source, Program):
        raise TypeError(f"expected a Program or a traced Function, not {type(source).__name__}")
    return source
