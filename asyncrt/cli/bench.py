"""Measure the latency of a program's function, or of any async callable, under load."""

import argparse
import contextlib
import functools
import sys
import threading
from collections.abc import Callable, Iterable
from typing import Any, TextIO

from asyncrt.bench import comparison, exports, text
from asyncrt.bench.clock import Clock
from asyncrt.bench.document import Document, passed
from asyncrt.bench.session import Session, check_target
from asyncrt.bench.settings import ARRIVALS, DURATION, TIMEOUT, WARMUP, Settings, parse_budgets
from asyncrt.bench.tables import Table, tables, warnings
from asyncrt.bench.units import parse_duration
from asyncrt.cli.bench_supervisor import STATUS_AFTER, supervise
from asyncrt.cli.bench_targets import open_target
from asyncrt.cli.errors import BAD_INPUT, DONE, FAILED, UsageError, diagnose
from asyncrt.cli.inputs import add_input_option
from asyncrt.cli.outputs import writable_path
from asyncrt.cli.programs import add_loading_options
from asyncrt.cli.runtimes import add_device_option, run_loop
from asyncrt.cli.stopping import Watchdog
from asyncrt.formats.files import write_whole


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program", nargs="?", metavar="TARGET", help="a program or a model, or module:callable"
    )
    parser.add_argument("--function", metavar="NAME", help="the program's function or signature")
    add_input_option(parser)
    add_device_option(parser)
    _add_load_options(parser.add_argument_group("load (by default, a closed loop of one client)"))
    _add_report_options(parser.add_argument_group("report"))
    add_loading_options(parser)


def _add_load_options(group: argparse._ArgumentGroup) -> None:
    for option, kind, summary in (
        ("--rate", float, "open loop: requests a second"),
        ("--concurrency", int, "closed loop: clients"),
    ):
        group.add_argument(
            option,
            type=_numbers(kind),
            action="extend",
            default=[],
            metavar="N[,N...]",
            help=f"{summary}; several make a sweep",
        )
    group.add_argument(
        "--find-peak", action="store_true", help="search for the highest rate within --budget"
    )
    for option, default, summary in (
        ("--duration", DURATION, "of each run, after its warm-up"),
        ("--warmup", WARMUP, "of load that is not measured"),
        ("--timeout", TIMEOUT, "after which a request is given up"),
    ):
        summary = f"seconds {summary} (default: {default:g})"
        group.add_argument(option, type=_seconds, default=default, metavar="TIME", help=summary)
    group.add_argument(
        "--arrivals",
        choices=ARRIVALS,
        default=ARRIVALS[0],
        help="in an open loop (default: poisson)",
    )
    group.add_argument("--seed", type=int, default=0, help="of arrivals and generated inputs")


def _add_report_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--budget",
        action="append",
        default=[],
        metavar="NAME=LIMIT",
        help="exit with 1 unless, say, p99=5ms, max=1s or errors=0.1%%; repeatable",
    )
    group.add_argument(
        "--compare",
        nargs="+",
        metavar="JSON",
        help="compare this run with a saved result or, with no target, two saved results",
    )
    group.add_argument("--no-profile", action="store_true", help="skip the pass that times kernels")
    group.add_argument(
        "--json",
        type=writable_path(or_stdout=True),
        metavar="FILE",
        help="write the result; - prints it in place of the tables",
    )
    for option, summary in (
        ("--html", "write a page with charts"),
        ("--hdr", "write the latencies as an HdrHistogram log"),
    ):
        group.add_argument(option, type=writable_path(), metavar="FILE", help=summary)


def _numbers(kind: Callable[[str], float]) -> Callable[[str], list[float]]:
    def parse(listed: str) -> list[float]:
        items = [item.strip() for item in listed.split(",")]
        if any(item.isdecimal() and item.startswith("00") for item in items[1:]):
            raise argparse.ArgumentTypeError(f"{listed!r}: commas separate a sweep, not thousands")
        try:
            return [kind(item) for item in items]
        except ValueError:
            what = "a whole number" if kind is int else "a number"
            raise argparse.ArgumentTypeError(
                f"{listed!r} is not {what} or a list of them"
            ) from None

    return parse


def _seconds(time: str) -> float:
    try:
        return parse_duration(time, default_unit="s")
    except ValueError as error:
        raise argparse.ArgumentTypeError(error) from None


def main(args: argparse.Namespace) -> int:
    files = args.compare or []
    if len(files) not in ((2,) if args.program is None else (0, 1)):
        raise UsageError("give a target, a target and --compare OLD, or just --compare OLD NEW")
    saved = [comparison.read_result(file) for file in files]
    if args.program is None:
        if args.json or args.html or args.hdr or args.budget:
            raise UsageError("--json, --html, --hdr and --budget need a target")
        _print(f"before: {files[0]}, after: {files[1]}", comparison.compare(*saved))
        _warn(comparison.differences(*saved))
        return DONE
    if saved and args.json == "-":
        raise UsageError("--compare prints a table, so --json needs a file")
    settings = _settings(args)
    threads = set(threading.enumerate())
    stdout = sys.stdout
    for_target = sys.stderr if args.json == "-" else stdout  # Its prints would spoil the JSON.
    with contextlib.ExitStack() as guards, contextlib.redirect_stdout(for_target):
        status = run_loop(_measure(args, settings, saved, guards, stdout))
        if any(not thread.daemon for thread in set(threading.enumerate()) - threads):
            guards.pop_all()  # Python will wait for these as it exits, and they may be stuck.
    return status


def _settings(args: argparse.Namespace) -> Settings:
    try:
        if args.hdr:
            exports.require_hdr()
        return Settings(
            rates=tuple(args.rate),
            concurrencies=tuple(args.concurrency),
            duration=args.duration,
            warmup=args.warmup,
            timeout=args.timeout,
            arrivals=args.arrivals,
            seed=args.seed,
            budgets=parse_budgets(args.budget),
            find_peak=args.find_peak,
            profile=not args.no_profile,
        )
    except (ValueError, ImportError) as error:
        raise UsageError(error) from error


async def _measure(
    args: argparse.Namespace,
    settings: Settings,
    saved: list[Document],
    guards: contextlib.ExitStack[Any],
    stdout: TextIO,
) -> int:
    async with open_target(args) as (target, name):
        with Watchdog(BAD_INPUT, f"asyncrt: error: calling {name} blocked the loop") as watchdog:
            watchdog.arm(settings.timeout)
            try:
                check_target(target, name)
            except TypeError as error:
                raise UsageError(error) from error
        session = Session(target, name, settings, Clock())

        @functools.cache
        def conclude() -> int:
            status = BAD_INPUT
            try:
                with contextlib.redirect_stdout(stdout):
                    status = _report(args, session, saved)
            finally:
                # What was given up may never end, and closing the loop would wait for it.
                if session.cancelled_any:
                    guard = Watchdog(status, "asyncrt: warning: requests were given up")
                    guards.enter_context(guard).arm()
            return status

        with supervise(session, settings.timeout, conclude):
            await session.run()
        return conclude()


def _report(args: argparse.Namespace, session: Session, saved: list[Document]) -> int:
    document = session.document()
    try:
        _save(args, document, session)
    finally:
        if args.json == "-":
            print(exports.to_json(document).decode(), end="")
        else:
            content = list(tables(document, text.KERNEL_ROWS))
            content += comparison.compare(saved[0], document) if saved else []
            _print(text.title_of(document), content)
    _warn(warnings(document))
    if saved:
        _warn(comparison.differences(saved[0], document))
    sys.stdout.flush()
    if document["stopped"] in STATUS_AFTER:
        return STATUS_AFTER[document["stopped"]]
    return DONE if passed(document) else FAILED


def _save(args: argparse.Namespace, document: Document, session: Session) -> None:
    if args.json not in (None, "-"):
        write_whole(args.json, exports.to_json(document))
    if args.html:
        write_whole(args.html, exports.to_html(document))
    if args.hdr:
        write_whole(args.hdr, exports.to_hdr(session.recording))


def _print(title: str, content: list[Table]) -> None:
    if sys.stdout.isatty():
        text.print_ruled(title, content)
    else:
        print(text.plain_text(title, content))


def _warn(messages: Iterable[str]) -> None:
    for message in messages:
        diagnose(f"asyncrt: warning: {message}")
