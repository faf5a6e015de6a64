"""The options of `asyncrt bench`."""

import argparse
import functools
import re
from collections.abc import Callable
from typing import TypeVar

from asyncrt.bench import exports
from asyncrt.bench.opening import is_url
from asyncrt.bench.settings import ARRIVALS, DURATION, TIMEOUT, WARMUP, Settings, parse_budgets
from asyncrt.bench.units import parse_count, parse_duration, parse_rate
from asyncrt.cli.errors import UsageError, diagnose
from asyncrt.cli.inputs import add_input_option
from asyncrt.cli.outputs import writable_path
from asyncrt.cli.programs import add_loading_options
from asyncrt.cli.runtimes import add_device_option

_T = TypeVar("_T")

# No number in a sweep starts with a zero, and nobody sweeps from 1/s straight to 500/s.
_THOUSANDS = re.compile(r"\d,\s*00\d|\d,0\d\d")
_THOUSANDS_OF_A_RATE = re.compile(r"(\d{3},)*\d,\d{3}(,\d,\d{3})*(/\w+)?")
_PERHAPS_THOUSANDS = re.compile(r"\d\d?,(250|500|750)")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "program", nargs="?", metavar="TARGET", help="a program, a model, module:callable or a URL"
    )
    parser.add_argument("--function", metavar="NAME", help="the program's function or signature")
    add_input_option(parser)
    parser.add_argument(
        "--inputs",
        metavar="FILE",
        help="a JSON Lines file, with one request's input or body on each line, taken in turn",
    )
    add_device_option(parser)
    _add_load_options(parser.add_argument_group("load (by default, a closed loop of one client)"))
    _add_url_options(parser.add_argument_group("for a URL"))
    _add_report_options(parser.add_argument_group("report"))
    add_loading_options(parser)


def _add_load_options(group: argparse._ArgumentGroup) -> None:
    for options, parse, summary in (
        (["--rate", "-R"], _rates, "open loop: requests a second, or such as 2k or 600/m"),
        (["--concurrency", "-c"], functools.partial(_sweep, parse_count), "closed loop: clients"),
    ):
        group.add_argument(
            *options,
            type=_checked(parse),
            action="extend",
            default=[],
            metavar="N[,N...]",
            help=f"{summary}; several make a sweep",
        )
    group.add_argument(
        "--find-peak", action="store_true", help="search for the highest rate within --budget"
    )
    seconds = _checked(functools.partial(parse_duration, default_unit="s"))
    for option, default, summary in (
        ("--duration", DURATION, "of each run, after its warm-up"),
        ("--warmup", WARMUP, "of load that is not measured"),
        ("--timeout", TIMEOUT, "after which a request is given up"),
    ):
        summary = f"seconds {summary} (default: {default:g})"
        group.add_argument(option, type=seconds, metavar="TIME", help=summary)
    group.add_argument(
        "--requests",
        "-n",
        type=_checked(parse_count),
        metavar="N",
        help="measure this many in each run, in place of a duration",
    )
    group.add_argument(
        "--arrivals",
        choices=ARRIVALS,
        default=ARRIVALS[0],
        help="in an open loop (default: poisson)",
    )
    group.add_argument("--seed", type=int, default=0, help="of arrivals and generated inputs")


def _add_url_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument("--method", "-X", help="by default POST with a body, and otherwise GET")
    group.add_argument(
        "--header",
        "-H",
        type=_checked(_header),
        action="append",
        default=[],
        metavar="'NAME: VALUE'",
        help="repeatable",
    )
    group.add_argument("--body", "--data", metavar="TEXT|@FILE", help="the same for every request")
    group.add_argument(
        "-d", dest="body", type=_checked(_not_a_time), metavar="TEXT|@FILE", help="as --body"
    )
    group.add_argument(
        "--connections",
        type=_checked(parse_count),
        metavar="N",
        help="the most to open (default: one for each request in flight)",
    )
    group.add_argument("--cacert", metavar="FILE", help="the certificates to trust, in PEM")


def _add_report_options(group: argparse._ArgumentGroup) -> None:
    group.add_argument(
        "--budget",
        action="append",
        default=[],
        metavar="NAME=LIMIT",
        help="exit with 1 unless, say, p99=5ms, errors=0.1%% or throughput=500/s; repeatable",
    )
    group.add_argument(
        "--compare",
        nargs="+",
        metavar="JSON",
        help="compare this run with a saved result or, with no target, two saved results",
    )
    group.add_argument(
        "--fail-on-regression",
        action="store_true",
        help="exit with 1 if --compare finds a figure clearly worse",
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
        ("--csv", "write a row for each request"),
        ("--hdr", "write the latencies as an HdrHistogram log"),
    ):
        group.add_argument(option, type=writable_path(), metavar="FILE", help=summary)


def _checked(parse: Callable[[str], _T]) -> Callable[[str], _T]:
    """Make argparse show the parser's own reason for a refusal."""

    def check(text: str) -> _T:
        try:
            return parse(text)
        except ValueError as error:
            raise argparse.ArgumentTypeError(error) from None

    return check


def _rates(listed: str) -> list[float]:
    if _THOUSANDS_OF_A_RATE.fullmatch(listed.strip()):
        raise ValueError(_not_thousands(listed))
    return _sweep(parse_rate, listed)


def _sweep(parse: Callable[[str], _T], listed: str) -> list[_T]:
    if _THOUSANDS.search(listed):
        raise ValueError(_not_thousands(listed))
    if _PERHAPS_THOUSANDS.fullmatch(listed.strip()):
        diagnose(f"asyncrt: note: {listed!r} is a sweep of two loads, not one number")
    return [parse(item) for item in listed.split(",")]


def _not_thousands(listed: str) -> str:
    return f"{listed!r}: commas separate a sweep, not thousands; drop them, or repeat the option"


def _not_a_time(text: str) -> str:
    """`-d` is the body to curl and hey, but the duration to wrk, whose users would post theirs."""
    try:
        parse_duration(text, default_unit="s")
    except ValueError:
        return text
    raise ValueError(f"{text!r} could be a time or a body: write --duration or --body")


def _header(text: str) -> tuple[str, str]:
    name, colon, value = text.partition(":")
    if not colon:
        raise ValueError("write a header like 'Accept: text/plain'")
    return name.strip(), value.strip()


def output_paths(args: argparse.Namespace) -> dict[str, str | None]:
    return {f"--{name}": getattr(args, name) for name in ("json", "html", "csv", "hdr")}


def read_settings(args: argparse.Namespace) -> Settings:
    if args.requests is not None and args.duration is not None:
        raise UsageError("give --requests or --duration, not both")
    if args.rate and args.concurrency and is_url(args.program):
        raise UsageError("give --rate or --concurrency, not both; a rate may have --connections")
    times = {name: getattr(args, name) for name in ("duration", "warmup", "timeout")}
    try:
        if args.hdr:
            exports.require_hdr()
        return Settings(
            rates=tuple(args.rate),
            concurrencies=tuple(args.concurrency),
            arrivals=args.arrivals,
            seed=args.seed,
            budgets=parse_budgets(args.budget),
            find_peak=args.find_peak,
            profile=not args.no_profile and not is_url(args.program),
            requests=args.requests,
            **{name: seconds for name, seconds in times.items() if seconds is not None},
        )
    except (ValueError, ImportError) as error:
        raise UsageError(error) from error
