"""Run one function on inputs, or all that take none, printing as TFRT's bef_executor does."""

import argparse
import asyncio
import atexit
import contextlib
import gc
import math
import os
from collections.abc import Iterator
from typing import Any

import asyncrt
from asyncrt.bench.units import parse_duration
from asyncrt.cli.driver import Driver
from asyncrt.cli.errors import UsageError, diagnose
from asyncrt.cli.inputs import Inputs, Matcher, add_input_option
from asyncrt.cli.outputs import describe_result, refuse_shared_paths, writable_path, write_results
from asyncrt.cli.programs import (
    add_program_arguments,
    comma_separated,
    entry_points,
    find_function,
    read_program,
)
from asyncrt.cli.runtimes import add_device_option, open_runtime, run_loop
from asyncrt.cli.signatures import results
from asyncrt.cli.stopping import cancel_when_stdout_closes
from asyncrt.compiler.regions.policy import VARIABLE as NATIVE
from asyncrt.ir import CHAIN_TYPE, SIGNATURE_OUTPUTS, Function, Program
from asyncrt.observe.events import Observer
from asyncrt.values.text import printable


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_program_arguments(parser)
    parser.add_argument("--function", metavar="NAME", help="the function or signature to call")
    add_input_option(parser)
    parser.add_argument(
        "--output",
        type=writable_path(".json", ".npz", or_stdout=True),
        metavar="FILE",
        help="write the results to an .npz or .json file; - prints them as JSON",
    )
    parser.add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="cancel what is still running then"
    )
    parser.add_argument(
        "--trace", type=writable_path(), metavar="FILE", help="write a Chrome trace, for Perfetto"
    )
    add_device_option(parser)

    executor = parser.add_argument_group("as in bef_executor, with one dash or two")

    def add(name: str, **options: Any) -> None:
        executor.add_argument(f"--{name}", f"-{name}", **options)

    add("functions", type=comma_separated, action="extend", metavar="A,B", help="run only these")
    add("test_init_function", metavar="NAME", help="run this one first")
    add("print_error_code", action="store_true", help="print each error's status code")
    add(
        "work_queue_type",
        dest="threads",
        type=_threads,
        metavar="TYPE",
        help="s: no threads, deterministic; mstd (default): a thread per core; mstd:N[,M]",
    )


def _seconds(text: str) -> float:
    with contextlib.suppress(ValueError):
        if 0 < (seconds := parse_duration(text, default_unit="s")) < math.inf:
            return seconds
    raise argparse.ArgumentTypeError(f"{text!r} is not a positive number of seconds")


def _threads(text: str) -> int | None:
    kind, _, counts = text.partition(":")
    if text in ("s", "mstd"):
        return 0 if text == "s" else None
    # A second count is TFRT's threads for blocking work. Here that pool grows as it must.
    numbers = counts.split(",", 1)
    if kind == "mstd" and all(number.isdecimal() and int(number) > 0 for number in numbers):
        return int(numbers[0])
    raise argparse.ArgumentTypeError(f"{text!r} is not s, mstd or mstd:N[,M]")


def main(args: argparse.Namespace) -> int:
    calls_one = args.function is not None or args.input or args.output
    if calls_one and args.functions:
        raise UsageError("--functions does not go with --function, --input or --output")
    refuse_shared_paths({"--output": args.output, "--trace": args.trace})
    if not args.kernels:
        # Collecting every module at exit takes a sixth of a short run. It matters only to a user's
        # module, which may be left with a file to flush.
        atexit.register(gc.freeze)
    program = read_program(args)
    given = Inputs(args.input)
    called = given.choose_function(program, args.function) if calls_one else None
    return run_loop(_run(args, program, called, given))


async def _run(
    args: argparse.Namespace, program: Program, called: Function | None, given: Inputs
) -> int:
    listed = _listed(args, program, everything=called is None)
    with cancel_when_stdout_closes(), _traced(args.trace) as observers:
        options = {"threads": args.threads, "observers": observers}
        # What is called once never gets hot, so looking for its regions would be wasted.
        if not _may_repeat(program, called) and not os.environ.get(NATIVE):
            options["native"] = "never"
        async with open_runtime(args, **options) as runtime:
            driver = Driver(runtime, program, args.fallback, args.timeout)
            runnable = [f for f in listed if f.name and not f.argument_types]
            driver.link(runnable if called is None else [*runnable, called])
            inputs = [] if called is None else given.arguments(Matcher(called))
            for function in listed:
                await driver.announce_and_run(function, print_codes=args.print_error_code)
            if called is not None:
                await _call(driver, called, inputs, args.output)
            elif not runnable:
                diagnose("asyncrt: note: nothing ran; call a function with --function and --input")
            return driver.status


def _may_repeat(program: Program, called: Function | None) -> bool:
    """Whether it has a loop or a benchmark that might run long. A model's loops are short."""
    if called is not None and SIGNATURE_OUTPUTS in called.attributes:
        return False
    ops = (op for function in program.functions for op in function.ops)
    return any(op.regions or op.name == "tfrt.while" for op in ops)


def _listed(args: argparse.Namespace, program: Program, *, everything: bool) -> list[Function]:
    """Return what bef_executor would go through. It lists a region as a nameless function."""
    if args.functions:
        listed = [find_function(program, name) for name in args.functions]
    elif everything:
        listed = [part for function in entry_points(program) for part in function.with_regions()]
    else:
        listed = []
    if not args.test_init_function:
        return listed
    first = [f for f in program.functions if f.name == args.test_init_function]
    if not first:
        diagnose(f"asyncrt: warning: no function is named {args.test_init_function!r}")
    return first + [function for function in listed if function.name != args.test_init_function]


@contextlib.contextmanager
def _traced(path: str | None) -> Iterator[list[Observer]]:
    """Give the observers for `--trace`. A run that is interrupted still leaves its trace."""
    if path is None:
        yield []
        return
    trace = asyncrt.ChromeTrace()
    try:
        yield [trace]
    except asyncio.CancelledError:
        trace.save(path)
        raise
    trace.save(path)


async def _call(driver: Driver, function: Function, inputs: list[Any], output: str | None) -> None:
    if driver.stopped:
        return
    execution = await driver.run(function, inputs)
    kept = [v for v, t in zip(execution, function.result_types, strict=True) if t != CHAIN_TYPE]
    named = list(zip(results(function), kept, strict=True))
    if output is not None and all(value.exception() is None for value in execution):
        write_results({slot: value.result() for slot, value in named}, output)
    elif output != "-":
        for slot, value in named:
            print(printable(slot.name), "=", describe_result(value))
    driver.report()
