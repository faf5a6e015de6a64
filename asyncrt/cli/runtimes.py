"""The event loop, the devices and the `Runtime` of a command that executes a program."""

from __future__ import annotations

import argparse
import asyncio
import contextlib
import logging
import os
import sys
import threading
from collections.abc import AsyncIterator, Coroutine
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from asyncrt.cli.errors import INTERRUPTED, TERMINATED, UsageError
from asyncrt.cli.programs import by_name, import_user_module
from asyncrt.cli.stopping import Watchdog, also_on_interrupt, cancel_on_sigterm
from asyncrt.frontend.runtime import Runtime
from asyncrt.values.errors import needs_extra

if TYPE_CHECKING:
    from concurrent.futures import Executor

_T = TypeVar("_T")


def run_loop(main: Coroutine[Any, Any, _T], *, clean_up_seconds: float = 0.0) -> _T:
    """Run `main` to its end, on uvloop where it exists. Ctrl-C and SIGTERM cancel it.

    The process is ended if `main` then takes much more than `clean_up_seconds`.
    """
    interrupted = Watchdog(INTERRUPTED, "asyncrt: error: interrupted")
    terminated = Watchdog(TERMINATED, "asyncrt: error: terminated")

    async def watched() -> _T:
        with (
            also_on_interrupt(lambda: interrupted.arm(clean_up_seconds)),
            cancel_on_sigterm(lambda: terminated.arm(clean_up_seconds)),
        ):
            return await main

    with interrupted, terminated, asyncio.Runner(loop_factory=_new_loop) as runner:
        return runner.run(watched())


def _new_loop() -> asyncio.AbstractEventLoop:
    if sys.platform == "win32":
        return asyncio.new_event_loop()
    import uvloop

    return uvloop.new_event_loop()


class _Device(NamedTuple):
    name: str
    target: int | str  # a number of processes, or the address of a Dask scheduler


def add_device_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--device",
        type=_parse_device,
        action="append",
        default=[],
        metavar="NAME=TARGET",
        help="where a named device runs: processes:N, or Dask at tcp://HOST:PORT; repeatable",
    )


def _parse_device(text: str) -> _Device:
    name, _, target = text.partition("=")
    kind, _, count = target.partition(":")
    if name and kind == "processes" and count.isdecimal() and int(count) > 0:
        return _Device(name, int(count))
    if name and target.startswith(("tcp://", "tls://")):
        return _Device(name, target)
    raise argparse.ArgumentTypeError(f"{text!r} is not NAME=processes:N or NAME=tcp://HOST:PORT")


@contextlib.asynccontextmanager
async def open_runtime(args: argparse.Namespace, **options: Any) -> AsyncIterator[Runtime]:
    """Give a `Runtime(**options)` with the `--device` devices, and close them all afterwards."""
    async with contextlib.AsyncExitStack() as stack:
        devices: dict[str, Any] = {}
        for name, target in by_name("--device", args.device).items():
            if isinstance(target, int):
                devices[name] = await stack.enter_async_context(_processes(target, args.kernels))
            else:
                devices[name] = await stack.enter_async_context(_dask_client(target))
        try:
            runtime = Runtime(devices=devices, **options)
        except ValueError as error:  # a setting from the environment
            raise UsageError(error) from error
        yield await stack.enter_async_context(runtime)


@contextlib.asynccontextmanager
async def _processes(count: int, modules: list[str]) -> AsyncIterator[Executor]:
    import multiprocessing
    from concurrent.futures import ProcessPoolExecutor

    # Forking is unsafe once threads run.
    context = multiprocessing.get_context("spawn")
    others = set(multiprocessing.active_children())
    try:
        pool = ProcessPoolExecutor(count, context, _start_worker, (modules,))
    except (OverflowError, ValueError):
        raise UsageError(f"{count:,} processes are more than this system can have") from None
    try:
        yield pool
    finally:
        # Shutting down waits for running kernels, and by now any such kernel has been abandoned.
        # Killing its worker fails it, which is no news to the user.
        logger, quiet = logging.getLogger("asyncrt"), logging.NullHandler()
        logger.addHandler(quiet)
        try:
            for worker in set(multiprocessing.active_children()) - others:
                worker.kill()
            await asyncio.to_thread(pool.shutdown, cancel_futures=True)
        finally:
            logger.removeHandler(quiet)


def _start_worker(modules: list[str]) -> None:
    import signal

    # A terminal sends Ctrl-C to the workers too, but stopping them is the parent's job.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=_exit_with_parent, name="asyncrt-parent", daemon=True).start()
    for module in modules:
        import_user_module(module)


def _exit_with_parent() -> None:
    """A parent that is killed, or crashes, cannot stop its workers, so each watches for that."""
    import multiprocessing

    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os._exit(TERMINATED)


@contextlib.asynccontextmanager
async def _dask_client(address: str) -> AsyncIterator[Any]:
    try:
        import distributed
    except ImportError:
        raise UsageError(needs_extra(f"Dask at {address}", "dask")) from None
    try:
        client = await distributed.Client(address, asynchronous=True, set_as_default=False)
    except (OSError, ValueError) as error:
        raise UsageError(f"cannot reach the Dask scheduler at {address}: {error}") from error
    async with client:
        yield client
