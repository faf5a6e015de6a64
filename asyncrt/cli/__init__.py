"""The `asyncrt` command.

A subcommand is the module of its name in this package, imported only when it is chosen. It has
`add_arguments(parser)`, and `main(args)`, which returns the exit status. It refuses bad usage or
input by raising `UsageError`, `ProgramError` or `OSError`. It may have `prepare_arguments(argv)`,
which rewrites its arguments before they are parsed.
"""

import argparse
import importlib
import io
import os
import sys
from collections.abc import Sequence

from asyncrt.cli.errors import (
    BAD_INPUT,
    CLOSED_PIPE,
    INTERRUPTED,
    STANDARD_INPUT,
    TERMINATED,
    Terminated,
    UsageError,
    report,
)
from asyncrt.values.errors import ProgramError

COMMANDS = {
    "run": "run a program's functions",
    "translate": "convert a program or a model to .mlir or .bef",
    "show": "list functions, costs and placement, or draw the graph",
    "bench": "measure latency under load",
    "serve": "serve models over HTTP and gRPC",
}


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line `argv`, by default the process's own, and return its exit status."""
    _prepare_streams()
    try:
        try:
            return _dispatch(sys.argv[1:] if argv is None else argv)
        finally:
            sys.stdout.flush()
    except BrokenPipeError:
        # Python flushes stdout again as it exits, which would fail aloud.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return CLOSED_PIPE
    except (UsageError, ProgramError, OSError) as error:
        report(error)
        return BAD_INPUT
    except KeyboardInterrupt:
        return INTERRUPTED
    except Terminated:
        return TERMINATED


def _prepare_streams() -> None:
    # If one was closed, the event loop would take its descriptor, and libuv aborts on that.
    for name, mode in (("stdin", "r"), ("stdout", "w"), ("stderr", "w")):
        if getattr(sys, name) is None:
            setattr(sys, name, open(os.devnull, mode))  # noqa: SIM115
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A program's strings are bytes, and are printed as they are.
        sys.stdout.reconfigure(encoding="utf-8", errors="surrogateescape")


def _dispatch(argv: Sequence[str]) -> int:
    parser = argparse.ArgumentParser(
        prog="asyncrt", description="An async dataflow executor.", allow_abbrev=False
    )
    _add_version(parser)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, allow_abbrev=False)
        if name in argv[:1]:
            module = importlib.import_module(f"{__name__}.{name}")
            command.description = (module.__doc__ or summary).partition("\n")[0]
            _add_version(command)
            module.add_arguments(command)
            command.set_defaults(main=module.main)
            argv = [name, *getattr(module, "prepare_arguments", list)(argv[1:])]
    args = parser.parse_args(argv)
    try:
        status: int = args.main(args)
    except MemoryError:  # Input within every limit can still be more than the process may have.
        file = STANDARD_INPUT if args.program == "-" else args.program
        raise ProgramError("there is not enough memory for it", file) from None
    return status


def _add_version(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--version", action=_PrintVersion, nargs=0, help="print the version")


class _PrintVersion(argparse.Action):
    """Like argparse's own version action, but reads the package's metadata only when asked."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        from importlib.metadata import version

        print("asyncrt", version("asyncrt"))
        parser.exit()
