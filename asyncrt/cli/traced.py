"""Traces the `@function` that a command line names, so that it can be shown like a program."""

import inspect
import traceback
import warnings
from collections.abc import Mapping

from asyncrt import ir
from asyncrt.cli.errors import UsageError, describe_exception, diagnose
from asyncrt.frontend.checks.findings import TraceError, TraceWarning
from asyncrt.frontend.function import Function
from asyncrt.frontend.graph import PACKAGE_FOLDER
from asyncrt.frontend.programs import runnable_program
from asyncrt.registry import Kernel
from asyncrt.values.errors import ProgramError


def trace_program(found: object, name: str) -> tuple[ir.Program, Mapping[str, Kernel]]:
    """Return the program of `found`, and the kernels that only its trace knows by name."""
    python = getattr(found, "__wrapped__", found)
    if inspect.iscoroutinefunction(python) or inspect.isasyncgenfunction(python):
        raise UsageError(
            f"{name} is an `async def`, which is ordinary Python and has no graph; "
            "`asyncrt bench` lists the kernels that it runs"
        )
    if not isinstance(found, Function):
        raise UsageError(f"{name} is not a traced function; decorate it with @asyncrt.function")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", TraceWarning)
        try:
            trace = found._source.trace()
        except TraceError as error:
            raise ProgramError(error.message, *(error.place or ())) from error
        except Exception as error:  # The body is the user's code, and may raise anything.
            frames = traceback.extract_tb(error.__traceback__)
            own = [frame for frame in frames if not frame.filename.startswith(PACKAGE_FOLDER)]
            where = f" ({own[-1].filename}:{own[-1].lineno})" if own else ""
            raise UsageError(f"cannot trace {name}: {describe_exception(error)}{where}") from error
    for warning in caught:
        place = f"{warning.filename}:{warning.lineno}: "
        diagnose(f"{place}warning: {str(warning.message).removeprefix(place)}")
    return runnable_program(trace), trace.kernels
