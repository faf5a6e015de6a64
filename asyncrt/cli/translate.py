"""Convert a program or a TensorFlow model to MLIR text or to BEF."""

import argparse
import sys
from pathlib import Path

from asyncrt.cli.errors import DONE, UsageError
from asyncrt.cli.programs import add_program_arguments, read_program
from asyncrt.formats import files


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    parser.add_argument(
        "-o",
        "--output",
        default="-",
        metavar="FILE",
        help="an .mlir or .bef file (default: MLIR on standard output)",
    )
    parser.add_argument(
        "--no-costs",
        dest="costs",
        action="store_false",
        help="write exactly TFRT's BEF, which drops costs, thresholds and TensorFlow signatures",
    )


def main(args: argparse.Namespace) -> int:
    # Checked first, since a large model takes a while to read.
    suffix = ".mlir" if args.output == "-" else Path(args.output).suffix.lower()
    if suffix not in (".mlir", ".bef"):
        raise UsageError(f"cannot tell the format of {args.output}: end it in .mlir or .bef")
    program = read_program(args)
    if args.output == "-":
        from asyncrt.formats.mlir import print_program

        sys.stdout.write(print_program(program))
    else:
        files.write_program(program, args.output, costs=args.costs)
    return DONE
