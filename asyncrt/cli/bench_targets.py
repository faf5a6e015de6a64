"""What `asyncrt bench` measures: a function of a program, `module:callable`, or a URL."""

import argparse
import asyncio
import contextlib
import os
import re
import sys
from collections.abc import AsyncIterator, Iterator
from typing import Any

from asyncrt.bench.calls import Arguments, Calls
from asyncrt.bench.inputs import generate_inputs
from asyncrt.bench.opening import Opened, checked_calls, compile_ahead, is_url, manager_of, open_url
from asyncrt.bench.settings import Settings
from asyncrt.bench.target import Misfit
from asyncrt.cli.errors import BAD_INPUT, UsageError, describe_exception, diagnose
from asyncrt.cli.input_values import (
    Archive,
    names_file,
    read_bytes,
    read_lines,
    read_value,
    untyped,
)
from asyncrt.cli.inputs import Inputs, Matcher
from asyncrt.cli.programs import import_callable, names_callable, read_program
from asyncrt.cli.runtimes import open_runtime
from asyncrt.cli.signatures import parameters
from asyncrt.cli.stopping import Watchdog
from asyncrt.frontend.function import Function
from asyncrt.frontend.runtime import Runtime
from asyncrt.values.errors import ProgramError

_ADDRESS = re.compile(r"\w+://.*|(localhost|\d+(\.\d+){3}|[\w.-]+:\d+)(/.*)?")
_PROGRAM_OPTIONS = ("tags", "fallback", "feed", "fetch", "kernels", "device")
_URL_OPTIONS = ("method", "header", "body", "connections", "cacert")


class TearDownError(Exception):
    """The target's own clean-up failed, after the measurement."""


def open_target(
    args: argparse.Namespace, settings: Settings
) -> contextlib.AbstractAsyncContextManager[Opened]:
    """Give the target, bound to its inputs."""
    if is_url(args.program):
        return _open_url(args, settings)
    if not os.path.exists(args.program) and _ADDRESS.fullmatch(args.program):
        raise UsageError(f"{args.program} is no file, and a URL starts with http:// or https://")
    _refuse_options(args, _URL_OPTIONS, "a URL")
    return (_open_callable if names_callable(args) else _open_program)(args, settings)


def _refuse_options(args: argparse.Namespace, options: tuple[str, ...], suited: str) -> None:
    if given := [option for option in options if getattr(args, option) not in (None, [])]:
        raise UsageError(f"--{given[0]} applies to {suited}, not to {args.program}")


def _read_items(file: str | None) -> dict[int, Any]:
    """Return the values of an `--inputs` file, by their lines."""
    return {line.number: line.value for line in read_lines(file)} if file else {}


@contextlib.asynccontextmanager
async def _open_program(args: argparse.Namespace, settings: Settings) -> AsyncIterator[Opened]:
    program = read_program(args)
    given, items = Inputs(args.input), _read_items(args.inputs)
    function = given.choose_function(program, args.function, *items.values())
    async with open_runtime(args) as runtime:
        loaded = runtime.load(program, fallback=args.fallback)[function.name]
        matcher, generated = Matcher(function), None
        inputs = []
        for line, item in items.items():
            try:
                inputs.append(given.arguments(matcher, item))
            except UsageError as error:
                raise ProgramError(str(error), args.inputs, line) from error
        if not items and (args.input or not matcher.names):
            inputs.append(given.arguments(matcher))
        elif not items:
            try:
                inputs.append(list(generate_inputs(loaded, args.seed).values()))
            except ValueError as error:
                raise UsageError(f"{error}; give it with --input") from error
            generated = ", ".join(map(str, parameters(function)))
        calls = Calls(loaded, [Arguments(each, {}) for each in inputs])
        # What a program prints on every request would bury the report, and time the terminal.
        with open(os.devnull, "w", errors="replace") as sink, contextlib.redirect_stdout(sink):
            await compile_ahead(loaded, calls, settings)
            yield Opened(calls, f"{args.program} @{function.name}", generated)


@contextlib.asynccontextmanager
async def _open_callable(args: argparse.Namespace, settings: Settings) -> AsyncIterator[Opened]:
    name, fixed, by_line = args.program, _read_arguments(args.input), _read_items(args.inputs)
    items = list(by_line.values()) or None

    @contextlib.contextmanager
    def checking() -> Iterator[None]:
        with Watchdog(BAD_INPUT, f"asyncrt: error: calling {name} blocked the loop") as watchdog:
            watchdog.arm(settings.timeout)
            try:
                yield
            except Misfit as error:
                message = f"cannot call {name} with this input: {error.reason}"
                raise ProgramError(message, args.inputs, list(by_line)[error.index]) from error
            except (TypeError, ValueError) as error:
                raise UsageError(error) from error

    async with contextlib.AsyncExitStack() as stack:
        runtime = await stack.enter_async_context(open_runtime(args)) if args.device else None
        function = _load_callable(args, runtime)
        with checking():
            manager = manager_of(function, name, fixed, items)
        if manager is not None:
            function = await stack.enter_async_context(_reporting(manager, name))
        with checking():
            calls = checked_calls(function, name, fixed, items, was_yielded=manager is not None)
        await compile_ahead(function, calls, settings)
        yield Opened(calls, name, tears_down=manager is not None)


@contextlib.asynccontextmanager
async def _reporting(
    manager: contextlib.AbstractAsyncContextManager[Any], name: str
) -> AsyncIterator[Any]:
    """Enter the user's manager, and turn what it raises into messages."""
    try:
        function = await manager.__aenter__()
    except Exception as error:
        raise UsageError(f"setting up {name} failed: {describe_exception(error)}") from error
    try:
        yield function
    except BaseException:
        # The command's own errors are none of the manager's business, so it is not told of them.
        with contextlib.suppress(Exception):
            await manager.__aexit__(None, None, None)
        raise
    try:
        await manager.__aexit__(None, None, None)
    except Exception as error:
        raise TearDownError(f"tearing down {name} failed: {describe_exception(error)}") from error


def _load_callable(args: argparse.Namespace, runtime: Runtime | None) -> Any:
    found = import_callable(args)
    if runtime is None:
        return found
    if not isinstance(found, Function):
        raise UsageError(f"--device applies to a program or a @function, not to {args.program}")
    return runtime.load(found)


def _read_arguments(texts: list[str]) -> Arguments:
    positional, named = [], {}
    for text in texts:
        name, is_named, rest = text.partition("=")
        if is_named and name.isidentifier() and not names_file(text):
            value = untyped(read_value(rest))
            named[name] = value.choose(name) if isinstance(value, Archive) else value
        elif isinstance(value := untyped(read_value(text)), Archive):
            named.update(value.arrays)
        else:
            positional.append(value)
    return Arguments(positional, named)


@contextlib.asynccontextmanager
async def _open_url(args: argparse.Namespace, settings: Settings) -> AsyncIterator[Opened]:
    from asyncrt.bench.endpoint import Address

    if args.input:
        raise UsageError("a URL takes --body or --inputs, not --input")
    _refuse_options(args, _PROGRAM_OPTIONS, "a program")
    bodies = _read_bodies(args)
    _allow_more_connections()
    asyncio.get_running_loop().set_exception_handler(_report_unless_of_a_connection)
    async with contextlib.AsyncExitStack() as stack:
        try:
            address = Address(args.program, args.method, args.header, args.connections, args.cacert)
            opening = open_url(address, bodies, settings, args.function)
            opened = await stack.enter_async_context(opening)
        except ValueError as error:
            raise UsageError(error) from error
        yield opened


def _read_bodies(args: argparse.Namespace) -> list[bytes]:
    if args.inputs is not None:
        if args.body is not None:
            raise UsageError("give --body or --inputs, not both")
        return [line.text.strip().encode() for line in read_lines(args.inputs)]
    if args.body is None:
        return []
    if args.body.startswith("@"):
        return [read_bytes(args.body[1:])]
    if names_file(args.body):
        diagnose(f"asyncrt: warning: the body is that text; --body @{args.body} sends the file")
    return [os.fsencode(args.body)]


def _report_unless_of_a_connection(
    loop: asyncio.AbstractEventLoop, context: dict[str, Any]
) -> None:
    """uvloop logs a traceback for each TLS handshake that is given up. The report counts them."""
    if "transport" not in context:
        loop.default_exception_handler(context)


def _allow_more_connections() -> None:
    """The usual limit of 1,024 open files would fail requests that the server could answer."""
    if sys.platform != "win32":
        import resource

        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        # macOS calls the hard limit infinite, and refuses more than this.
        most = max(soft, 10_240) if hard == resource.RLIM_INFINITY else hard
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (most, hard))
