"""MLIR text: a recursive-descent parser, and a printer whose output parses to an equal program."""

from asyncrt.formats.mlir.parser import parse
from asyncrt.formats.mlir.printer import print_program

__all__ = ["parse", "print_program"]
