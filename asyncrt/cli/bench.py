"""Measure the latency of a program's function, an async callable or a URL, under load."""

import argparse
import contextlib
import functools
import os
import sys
import threading
from collections.abc import Iterable
from typing import Any, TextIO

from asyncrt.bench import comparison, exports, text
from asyncrt.bench.clock import Clock
from asyncrt.bench.document import Document, passed
from asyncrt.bench.session import Session
from asyncrt.bench.settings import Settings
from asyncrt.bench.tables import Table, tables, warnings
from asyncrt.cli.bench_options import add_arguments, output_paths, read_settings
from asyncrt.cli.bench_supervisor import STATUS_AFTER, supervise
from asyncrt.cli.bench_targets import TearDownError, open_target
from asyncrt.cli.errors import BAD_INPUT, DONE, FAILED, UsageError, diagnose
from asyncrt.cli.outputs import refuse_shared_paths
from asyncrt.cli.runtimes import run_loop
from asyncrt.cli.stopping import Watchdog
from asyncrt.formats.files import write_whole

__all__ = ["add_arguments", "main"]


def main(args: argparse.Namespace) -> int:
    files = args.compare or []
    if len(files) not in ((2,) if args.program is None else (0, 1)):
        raise UsageError("give a target, a target and --compare OLD, or just --compare OLD NEW")
    if args.fail_on_regression and not files:
        raise UsageError("--fail-on-regression needs --compare")
    saved = [comparison.read_result(file) for file in files]
    if args.program is None:
        if any(output_paths(args).values()) or args.budget:
            raise UsageError("--json, --html, --csv, --hdr and --budget need a target")
        _print(f"before: {files[0]}, after: {files[1]}", comparison.compare(*saved))
        return FAILED if _has_regressed(args, *saved) else DONE
    if saved and args.json == "-":
        raise UsageError("--compare prints a table, so --json needs a file")
    refuse_shared_paths(output_paths(args))
    _refuse_to_overwrite_inputs(args)
    settings = read_settings(args)
    threads = set(threading.enumerate())
    stdout = sys.stdout
    for_target = sys.stderr if args.json == "-" else stdout  # Its prints would spoil the JSON.
    with contextlib.ExitStack() as guards, contextlib.redirect_stdout(for_target):
        status = run_loop(_measure(args, settings, saved, guards, stdout))
        if any(not thread.daemon for thread in set(threading.enumerate()) - threads):
            guards.pop_all()  # Python will wait for these as it exits, and they may be stuck.
    return status


def _refuse_to_overwrite_inputs(args: argparse.Namespace) -> None:
    """`--csv rows.csv` reads like a way to give inputs. Only a baseline is meant to be replaced."""
    named = [text.partition("=")[2] for text in args.input]
    given = [args.inputs, (args.body or "").removeprefix("@"), *args.input, *named]
    files = [file for file in given if file and os.path.isfile(file)]
    for option, path in output_paths(args).items():
        if path and os.path.isfile(path) and any(os.path.samefile(path, file) for file in files):
            raise UsageError(f"{option} would overwrite {path}, which is an input")


async def _measure(
    args: argparse.Namespace,
    settings: Settings,
    saved: list[Document],
    guards: contextlib.ExitStack[Any],
    stdout: TextIO,
) -> int:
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
                guards.enter_context(guard).arm(settings.timeout if opened.tears_down else 0.0)
        return status

    try:
        async with open_target(args, settings) as opened:
            if opened.generated:
                diagnose(
                    f"asyncrt: note: no input is given, so these are generated: {opened.generated}"
                )
            session = Session(opened.target, opened.name, settings, Clock())
            with supervise(session, settings.timeout, conclude):
                await session.run()
            return conclude()
    except TearDownError as error:
        diagnose(f"asyncrt: error: {error}")
        return conclude() or FAILED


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
    regressed = bool(saved) and _has_regressed(args, saved[0], document)
    sys.stdout.flush()
    if document["stopped"] in STATUS_AFTER:
        return STATUS_AFTER[document["stopped"]]
    return DONE if passed(document) and not regressed else FAILED


def _has_regressed(args: argparse.Namespace, before: Document, after: Document) -> bool:
    """Warn of what weakens the comparison, and apply `--fail-on-regression`."""
    _warn(comparison.differences(before, after))
    if not args.fail_on_regression:
        return False
    verdicts = {row.cells[-1] for table in comparison.compare(before, after) for row in table.rows}
    if verdicts == {comparison.TOO_FEW}:
        _warn(["there are too few samples to find any regression: run for longer"])
    if worse := comparison.regressions(before, after):
        diagnose(f"asyncrt: error: clearly worse than before: {', '.join(worse)}")
    return bool(worse)


def _save(args: argparse.Namespace, document: Document, session: Session) -> None:
    if args.json not in (None, "-"):
        write_whole(args.json, exports.to_json(document))
    if args.html:
        write_whole(args.html, exports.to_html(document))
    if args.csv:
        write_whole(args.csv, exports.to_csv(session.recordings))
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
