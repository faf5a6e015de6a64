"""TFRT's binary executable format. `docs/bef.md` describes it, and asyncrt's extra section."""

from asyncrt.formats.bef.encoding import is_bef
from asyncrt.formats.bef.reader import read_bef
from asyncrt.formats.bef.writer import write_bef

__all__ = ["is_bef", "read_bef", "write_bef"]
