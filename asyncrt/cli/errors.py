"""Exit statuses, and diagnostics in the form `place: error: message`."""

import sys

from asyncrt.values.errors import ProgramError

DONE = 0
FAILED = 1  # a result is an error, or a budget is missed
BAD_INPUT = 2
# What a shell reports for a process that SIGINT, SIGPIPE or SIGTERM ended.
INTERRUPTED = 130
CLOSED_PIPE = 141
TERMINATED = 143

STANDARD_INPUT = "<stdin>"  # its name as a place


class UsageError(Exception):
    """The command line asks for something that cannot be done."""


class Terminated(BaseException):
    """It is to SIGTERM what `KeyboardInterrupt` is to Ctrl-C."""


def report(error: Exception) -> None:
    """Print why an input was refused."""
    if isinstance(error, ProgramError) and error.file is not None:
        diagnose(str(error))
    elif isinstance(error, OSError) and error.filename is not None:
        diagnose(f"{error.filename}: error: {error.strerror}")
    else:
        diagnose(f"asyncrt: error: {error}")


def diagnose(text: str) -> None:
    """Print to stderr, after all that went to stdout, so that a merged stream reads in order."""
    sys.stdout.flush()
    print(text, file=sys.stderr, flush=True)


def describe_exception(error: BaseException) -> str:
    """Return an exception of the user's code on one line, as a traceback's last line has it."""
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__
