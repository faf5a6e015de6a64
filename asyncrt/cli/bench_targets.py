"""What `asyncrt bench` measures: a function of a program, or `module:callable`."""

import argparse
import contextlib
import functools
import os
import re
from collections.abc import AsyncIterator
from typing import Any

from asyncrt.bench.generator import Target
from asyncrt.bench.inputs import generate_inputs
from asyncrt.cli.errors import UsageError, diagnose
from asyncrt.cli.input_values import Archive, names_file, read_value, untyped
from asyncrt.cli.inputs import Inputs, Matcher
from asyncrt.cli.programs import find_function, import_user_module, read_program, sole_function
from asyncrt.cli.runtimes import open_runtime
from asyncrt.cli.signatures import parameters
from asyncrt.frontend.function import Function
from asyncrt.frontend.runtime import Runtime

_CALLABLE = re.compile(r"(.+):([^\W\d][\w.]*)")
_PROGRAM_OPTIONS = ("function", "tags", "fallback", "feed", "fetch")


@contextlib.asynccontextmanager
async def open_target(args: argparse.Namespace) -> AsyncIterator[tuple[Target, str]]:
    """Give the target, bound to its inputs, and its name."""
    if not os.path.exists(args.program) and (match := _CALLABLE.fullmatch(args.program)):
        async with open_runtime(args) if args.device else contextlib.nullcontext() as own:
            yield _import_callable(args, match[1], match[2], own), args.program
        return
    if args.program.endswith(".py"):
        raise UsageError(f"name the callable too, as in {args.program}:handler")
    program = read_program(args)
    name = args.function
    function = sole_function(program) if name is None else find_function(program, name)
    async with open_runtime(args) as runtime:
        loaded = runtime.load(program, fallback=args.fallback)[function.name]
        if args.input or not parameters(function):
            inputs = Inputs(args.input).arguments(Matcher(function))
        else:
            try:
                inputs = list(generate_inputs(loaded, args.seed).values())
            except ValueError as error:
                raise UsageError(f"{error}; give it with --input") from error
            made = ", ".join(map(str, parameters(function)))
            diagnose(f"asyncrt: note: no --input, so these are generated: {made}")
        # What a program prints on every request would bury the report, and time the terminal.
        with open(os.devnull, "w", errors="replace") as sink, contextlib.redirect_stdout(sink):
            yield functools.partial(loaded, *inputs), f"{args.program} @{function.name}"


def _import_callable(
    args: argparse.Namespace, module: str, path: str, runtime: Runtime | None
) -> Target:
    if given := [option for option in _PROGRAM_OPTIONS if getattr(args, option)]:
        raise UsageError(f"--{given[0]} applies to a program, not to {args.program}")
    for kernels in args.kernels:
        import_user_module(kernels)
    try:
        found: Any = functools.reduce(getattr, path.split("."), import_user_module(module))
    except AttributeError as error:
        raise UsageError(f"cannot find {args.program}: {error}") from error
    if not callable(found):
        raise UsageError(f"{args.program} is not callable")
    if runtime is not None:
        if not isinstance(found, Function):
            raise UsageError(f"--device applies to a program or a @function, not to {args.program}")
        found = runtime.load(found)
    positional, named = [], {}
    for text in args.input:
        name, is_named, rest = text.partition("=")
        if is_named and name.isidentifier() and not names_file(text):
            value = untyped(read_value(rest))
            named[name] = value.choose(name) if isinstance(value, Archive) else value
        elif isinstance(value := untyped(read_value(text)), Archive):
            named.update(value.arrays)
        else:
            positional.append(value)
    return functools.partial(found, *positional, **named)
