"""Machine code under concurrent requests, several loops, cancellation, forks and being dropped."""

import asyncio
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import asyncrt
from asyncrt.native import background, executable, jit
from tests.native.support import Writer, assert_close, numbers, program
from tests.runtime.support import no_program_in_a_cycle
from tests.support import ROOT

PATIENCE = 120
WEIGHTS = numbers(96, 96) / 8


def layers():
    """It is large enough, at 256 rows, for threads to share its products."""
    w, x = Writer(1), 0
    for _ in range(3):
        x = w.op("Tanh", w.op("MatMul", x, WEIGHTS))
    return program(w.function(x))


async def check(function, rows, scale=1):
    expected = x = numbers(rows, 96) * np.float32(scale)
    for _ in range(3):
        expected = np.tanh(expected @ WEIGHTS)
    assert_close([(await function(x)).numpy()], [expected], 1e-4)


def countdown():
    """Counts a float down to zero, which never ends if it starts at a half."""
    body, main = Writer(1, "body"), Writer(1)
    following = body.op("Sub", 0, np.float32(1))
    return program(
        body.function(following, body.predicate(following)), main.function(main.loop("body", 0, 0))
    )


def load(source, **options):
    return asyncrt.Runtime(native="always", compile="auto", **options).load(source)["main"]


@pytest.fixture
def running(monkeypatch):
    """Gives the events of machine code starting and ending on a worker."""
    started, ended, run = threading.Event(), threading.Event(), executable.Executable.run

    def watched(*arguments, **options):
        if threading.current_thread().name == "asyncrt-compiler":
            return run(*arguments, **options)
        started.set()
        try:
            return run(*arguments, **options)
        finally:
            ended.set()

    monkeypatch.setattr(executable.Executable, "run", watched)
    return started, ended


@pytest.mark.parametrize("threshold", [0, 10**6])
def test_requests_on_several_loops_each_get_their_own_answer(threshold):
    function = load(layers(), threads=3, cost_threshold=threshold)

    async def requests(loop):
        await asyncio.gather(*(check(function, (2, 256)[i % 2], loop + i / 30) for i in range(30)))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(lambda loop: asyncio.run(requests(loop)), range(3), timeout=PATIENCE))


async def test_an_endless_loop_leaves_the_event_loop_and_is_cancelled(running):
    function, (started, ended) = load(countdown(), cost_threshold=100_000), running
    assert float(await function(np.float32(3))) == 0
    call = asyncio.ensure_future(function(np.float32(0.5)))
    assert await asyncio.to_thread(started.wait, PATIENCE)
    call.cancel()
    assert await asyncio.to_thread(ended.wait, PATIENCE)
    assert float(await function(np.float32(3))) == 0


async def test_endless_loops_do_not_keep_the_workers_from_other_calls():
    function = load(countdown(), threads=1, cost_threshold=0)
    await function(np.float32(3))
    endless = [asyncio.ensure_future(function(np.float32(0.5))) for _ in range(2)]
    await asyncio.sleep(0)
    try:
        assert float(await asyncio.wait_for(function(np.float32(3)), PATIENCE)) == 0
    finally:
        for call in endless:
            call.cancel()
        await asyncio.wait(endless)


async def test_without_threads_an_endless_loop_can_still_be_cancelled():
    runtime = asyncrt.Runtime(native="always", compile="auto", threads=0, cost_threshold=10_000)
    function = runtime.load(countdown())["main"]
    assert float(await function(np.float32(3))) == 0
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(function(np.float32(0.5)), 0.05)
    assert runtime.stats()["native"]["fallbacks"] == 1


async def test_a_call_can_be_cancelled_while_it_waits_for_the_compiler():
    function, go = load(layers()), threading.Event()
    background.submit(lambda: go.wait(PATIENCE))
    with pytest.raises(TimeoutError):
        await asyncio.wait_for(check(function, 1), 0.01)
    go.set()
    await check(function, 1)


@pytest.mark.parametrize("threshold", [0, 10**6])
async def test_a_model_dropped_during_a_call_answers_and_is_then_freed(threshold, monkeypatch):
    alive, allocate, build = weakref.WeakValueDictionary(), executable.memory.allocate, jit.Library

    def noting(make):
        def noted(*arguments):
            made = make(*arguments)
            alive[id(made)] = made
            return made

        return noted

    monkeypatch.setattr(executable.memory, "allocate", noting(allocate))
    monkeypatch.setattr(jit, "Library", noting(build))
    with no_program_in_a_cycle():
        async with asyncrt.Runtime(native="always", cost_threshold=threshold) as runtime:
            function = runtime.load(layers())["main"]
            await check(function, 256)
            assert len(alive) >= 3  # the code, the packed weights and an arena
            call = asyncio.ensure_future(check(function, 256))
            del function
            await call
        async with asyncio.timeout(PATIENCE):
            while alive:  # The threads that helped may hold it for a moment longer.
                await asyncio.sleep(0.001)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_child_forked_during_a_compile_runs_old_code_and_compiles_more(monkeypatch):
    function, compile_ = load(layers(), cost_threshold=0), jit._object_code
    asyncio.run(check(function, 256))
    compiling, parent = threading.Event(), os.getpid()

    def announced(*arguments):
        compiling.set()
        return compile_(*arguments)

    monkeypatch.setattr(jit, "_object_code", announced)
    with ThreadPoolExecutor(1) as pool:
        other = pool.submit(lambda: asyncio.run(check(function, 7)))
        assert compiling.wait(PATIENCE)
        child = os.fork()
        if os.getpid() != parent:
            try:
                signal.alarm(PATIENCE)
                for rows in (256, 7, 9):
                    asyncio.run(check(function, rows))
                os._exit(0)
            finally:
                os._exit(1)
        other.result(PATIENCE)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 0


def test_a_process_can_exit_while_it_compiles_and_while_code_runs():
    script = """
import asyncio, threading, numpy as np
from asyncrt.native import helpers
from tests.native.test_safety import check, countdown, layers, load
async def main():
    endless = load(countdown())
    await endless(np.float32(1))
    helpers.summon(threading.Event().wait, 1)  # as if it helped a loop that never ends
    calls = [endless(np.float32(0.5)), check(load(layers()), 5)]
    await asyncio.wait(list(map(asyncio.ensure_future, calls)), timeout=0.02)
asyncio.new_event_loop().run_until_complete(main())
"""
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, timeout=120
    )
    assert done.returncode == 0, done.stderr
