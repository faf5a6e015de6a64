"""TFRT's binary executable format. `docs/bef.md` describes it, and asyncrt's extra section."""

from asyncrt.formats.bef.reader import read_bef
from asyncrt.ir import Program
from asyncrt.values.errors import ProgramError

__all__ = ["read_bef", "write_bef"]


def write_bef(program: Program, *, costs: bool = True) -> bytes:
    """Encode `program`. Without `costs`, what TFRT's format has no place for is dropped."""
    from asyncrt.formats.bef.writer import encode  # Running a file should not wait for it.

    try:
        return encode(program, costs)
    except ProgramError as error:
        error.file = error.file or program.file
        raise
