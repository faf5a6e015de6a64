"""The options that say which program to read, and which of the user's kernels it needs."""

import argparse
import functools
import importlib
import os
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any, TypeVar

from asyncrt.cli.errors import STANDARD_INPUT, UsageError, describe_exception
from asyncrt.formats import files
from asyncrt.ir import SIGNATURE_OUTPUTS, Function, Program
from asyncrt.values.errors import ProgramError

_T = TypeVar("_T")

_MOST_NAMES = 30
_CALLABLE = re.compile(r"(.+):([^\W\d][\w.]*)")


def add_program_arguments(parser: argparse.ArgumentParser, also: str = "") -> None:
    """Add the positional `program`, which may `also` be something else, and its options."""
    parser.add_argument(
        "program",
        nargs="?",
        default="-",
        metavar="PROGRAM",
        help=f"{also}an .mlir, .bef, .pb or .pbtxt file, or a SavedModel folder "
        "(default: standard input)",
    )
    add_loading_options(parser)


def add_loading_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that `read_program` needs, for a command with its own positional."""
    group = parser.add_argument_group("reading the program")
    group.add_argument(
        "--kernels",
        action="append",
        default=[],
        metavar="MODULE",
        help="import a module or a .py file that declares kernels; repeatable",
    )
    group.add_argument(
        "--tags", type=comma_separated, action="extend", metavar="A,B", help="a SavedModel's tags"
    )
    group.add_argument(
        "--fallback", choices=["tensorflow"], help="run ops that lack a kernel on TensorFlow"
    )
    group.add_argument(
        "--outside-assets",
        action="store_true",
        help="let a SavedModel's assets be links to files outside its folder",
    )
    for option, role in (("--feed", "input"), ("--fetch", "output")):
        group.add_argument(
            option,
            type=_named_tensor,
            action="append",
            default=[],
            metavar="[NAME=]TENSOR",
            help=f"an {role} of a frozen graph, such as x=node:0; repeatable",
        )


def comma_separated(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def _named_tensor(text: str) -> tuple[str, str]:
    name, named, tensor = text.partition("=")
    return (name, tensor) if named else (text.removesuffix(":0"), text)


def by_name(option: str, pairs: Iterable[tuple[str, _T]]) -> dict[str, _T]:
    """Collect the values of a repeatable `NAME=...` option."""
    named: dict[str, _T] = {}
    for name, value in pairs:
        if name in named:
            raise UsageError(f"{option} names {name!r} twice")
        named[name] = value
    return named


def read_program(args: argparse.Namespace) -> Program:
    """Import the `--kernels` modules, then read `args.program`."""
    for module in args.kernels:
        import_user_module(module)
    if args.program == "-":
        return files.read_bytes(_read_standard_input(), STANDARD_INPUT)
    return files.read_program(
        args.program,
        tags=args.tags,
        inputs=by_name("--feed", args.feed) or None,
        outputs=by_name("--fetch", args.fetch) or None,
        fallback=args.fallback,
        outside_assets=args.outside_assets,
    )


def names_callable(args: argparse.Namespace) -> bool:
    """Whether `args.program` is `module:callable` rather than a file."""
    if args.program.endswith(".py"):
        raise UsageError(f"name the callable too, as in {args.program}:handler")
    return not os.path.exists(args.program) and _CALLABLE.fullmatch(args.program) is not None


def import_callable(args: argparse.Namespace) -> Any:
    """Import the `--kernels` modules, then the `module:callable` that `args.program` names."""
    for option in ("function", "tags", "fallback", "feed", "fetch"):
        if getattr(args, option):
            raise UsageError(f"--{option} applies to a program, not to {args.program}")
    for kernels in args.kernels:
        import_user_module(kernels)
    module, _, path = args.program.rpartition(":")
    try:
        found = functools.reduce(getattr, path.split("."), import_user_module(module))
    except AttributeError as error:
        raise UsageError(f"cannot find {args.program}: {error}") from error
    if not callable(found) and not hasattr(found, "__aenter__"):  # `bench` enters a manager.
        raise UsageError(f"{args.program} is not callable")
    return found


def _read_standard_input() -> bytes:
    if sys.stdin.isatty():
        raise UsageError("name a program, or pipe one to standard input")
    return files.read_stream(sys.stdin.buffer, STANDARD_INPUT)


def import_user_module(name: str) -> ModuleType:
    """Import a module by its name, the current folder included, or by the path of its file.

    Either way it is importable by name afterwards, so that worker processes can find its kernels.
    """
    path = Path(name)
    is_file = path.suffix == ".py"
    if is_file and not path.is_file():
        raise UsageError(f"cannot import {name}: no such file")
    folder = str(path.resolve().parent) if is_file else os.getcwd()
    if folder not in sys.path:
        sys.path.insert(0, folder)
    try:
        module = importlib.import_module(path.stem if is_file else name)
    except (Exception, SystemExit) as error:  # A script may parse its arguments when imported.
        raise UsageError(f"cannot import {name}: {_import_failure(error)}") from error
    if is_file and not (module.__file__ and path.samefile(module.__file__)):
        raise UsageError(f"cannot import {name}: another module is named {path.stem!r}; rename it")
    return module


def _import_failure(error: BaseException) -> str:
    import traceback

    frames = traceback.extract_tb(error.__traceback__)
    modules = [frame for frame in frames if frame.name == "<module>"]
    where = f" ({modules[0].filename}:{modules[0].lineno})" if modules else ""
    return describe_exception(error) + where


def find_function(program: Program, name: str) -> Function:
    """Return the function `name`, or refuse it with the names that the program has."""
    for function in program.functions:
        if function.name == name:
            return function
    raise ProgramError(f"no function is named {name!r}; {_offered(program)}", program.file)


def sole_function(program: Program) -> Function:
    """Return the function to call where none is named: the obvious one, if there is one."""
    callable_ = entry_points(program)
    for function in callable_:
        if len(callable_) == 1 or function.name in ("serving_default", "main"):
            return function
    raise ProgramError(f"choose a --function; {_offered(program)}", program.file)


def entry_points(program: Program) -> list[Function]:
    """Return a model's signatures, or all the functions of any other program."""
    signatures = [f for f in program.functions if SIGNATURE_OUTPUTS in f.attributes]
    return signatures or list(program.functions)


def _offered(program: Program) -> str:
    names = [repr(function.name) for function in entry_points(program)]
    more = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return f"the program has {', '.join(names[:_MOST_NAMES]) or 'none'}{more}"
