"""Kernels for `--kernels`. The stuck ones print a line first, for a test to wait on."""

import asyncio
import contextlib
import os
import threading

import asyncrt

_both_branches = threading.Barrier(2)


def _hang():
    print("stuck", flush=True)
    threading.Event().wait()


@asyncrt.kernel(name="cli_test.double", cost=1)
def double(value):
    return 2 * value


@asyncrt.kernel(name="cli_test.refuse", cost=1)
def refuse():
    raise LookupError("no such user")


@asyncrt.kernel(name="cli_test.on_main_thread", cost=5000)
def on_main_thread():
    return threading.current_thread() is threading.main_thread()


@asyncrt.kernel(name="cli_test.meet", cost=5000)
def meet(value):
    _both_branches.wait(30)
    return value


@asyncrt.kernel(name="cli_test.process_id", device="far")
def process_id():
    return os.getpid()


@asyncrt.kernel(name="cli_test.stuck.device", device="far")
def stuck_device():
    _hang()


@asyncrt.kernel(name="cli_test.stuck.thread")
def stuck_thread():
    _hang()


@asyncrt.kernel(name="cli_test.stuck.inline", cost=1)
def stuck_inline():
    _hang()


@asyncrt.kernel(name="cli_test.stuck.task")
async def stuck_task():
    print("stuck", flush=True)
    await asyncio.Event().wait()


@asyncrt.kernel(name="cli_test.stuck.deaf")
async def stuck_deaf():
    print("stuck", flush=True)
    while True:
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
