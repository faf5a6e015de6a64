"""What is particular to `concurrent.futures` executors."""

import asyncio
import gc
import os
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from concurrent.futures.process import BrokenProcessPool

import pytest

import asyncrt
from tests.devices import remote
from tests.devices.remote import add, hold
from tests.devices.support import new_pool, on, origins, start
from tests.runtime.support import turns, until


async def test_a_run_of_dependent_kernels_is_one_submission(pool, monkeypatch, tier):
    def graph():
        value = remote.make(remote.Tracked)
        for _ in range(8):
            value = remote.join(value)
        return remote.unpack(value)

    submissions = []
    submit = pool.submit
    monkeypatch.setattr(pool, "submit", lambda *call: submissions.append(call) or submit(*call))
    assert await on(pool, graph)() == (1, ())
    assert len(submissions) == 1


async def test_a_run_longer_than_one_submission_carries_on(pool):
    def graph(x):
        for _ in range(600):
            x = add(x, 1)
        return x

    assert await on(pool, graph)(0) == 600


async def test_a_broken_pool_fails_running_queued_and_later_requests(gates):
    with new_pool(1) as pool:
        holding = on(pool, lambda port: hold(port, "running"))
        adding = on(pool, lambda: add(1))
        running = start(holding(gates.port))
        worker = await gates.started("running")
        *_, cancelled, queued = executions = [adding.execute() for _ in range(6)]
        await turns()
        cancelled.cancel()
        os.kill(worker, signal.SIGKILL)
        errors = await start(asyncio.gather(running, queued[0], return_exceptions=True))
        assert [type(error) for error in errors] == [BrokenProcessPool] * 2
        assert list(map(origins, errors)) == [["_hold"], ["add"]]
        await asyncio.gather(*(each[0] for each in executions), return_exceptions=True)
        with pytest.raises(BrokenProcessPool):
            await adding()


async def test_shutting_the_executor_down_fails_queued_and_later_requests(gates):
    with ThreadPoolExecutor(1) as threads:
        running = start(on(threads, lambda port: hold(port, "running", 1))(gates.port))
        await gates.started("running")
        adding = on(threads, lambda: add(1))
        (queued,) = adding.execute()
        await turns()
        threads.shutdown(wait=False, cancel_futures=True)
        gates.release("running")
        assert await running == 1
        with pytest.raises(asyncrt.KernelError, match="'far' was shut down"):
            await queued
        with pytest.raises(RuntimeError, match="after shutdown"):
            await adding()


async def test_on_threads_cancelling_stops_a_run_and_what_is_queued(gates):
    with ThreadPoolExecutor(1) as threads:
        function = on(threads, lambda port, tag: hold(port, "next", hold(port, tag)))
        executions = [function.execute(gates.port, tag) for tag in ("running", "queued")]
        await gates.started("running")
        for execution in executions:
            execution.cancel()
        gates.release("running")
        await start(on(threads, lambda: add(1))())
    assert gates.ran == ["running"]


async def test_threads_share_the_context_and_need_no_pickling():
    lock = threading.Lock()

    @asyncrt.kernel(device="far")
    def local(value):
        return value, remote.who.get(), threading.current_thread().name

    remote.who.set("caller")
    with ThreadPoolExecutor(1, "mine") as threads:
        assert await on(threads, lambda x: local(x))(lock) == (lock, "caller", "mine_0")


async def test_a_kernel_that_has_no_name_to_pickle_by_says_so(pool):
    local = asyncrt.kernel(device="far")(lambda: 1)
    with pytest.raises(Exception, match=r"local object|Can't pickle"):
        await on(pool, lambda: local())()


async def test_operands_results_and_errors_are_freed_without_the_collector(pool):
    function = on(pool, lambda x: remote.add_in_time(remote.join(remote.join(x)), 1))
    failing = on(pool, lambda: asyncrt.recover(add(remote.fail(add(1))), handler=lambda e: e))
    gc.disable()  # Counting garbage would count that of the other tests' cluster too.
    try:
        operand = remote.Tracked()
        references = [weakref.ref(operand), weakref.ref(await function(operand))]
        del operand
        references.append(weakref.ref(await failing()))
        await until(lambda: [reference() for reference in references] == [None, None, None])
    finally:
        gc.enable()


@pytest.mark.parametrize("options", [{}, {"retries": 1}])
async def test_an_unknown_device_fails_the_kernels_that_name_it(pool, options):
    lost = asyncrt.kernel(device="moon", **options)(abs)
    failed, fine = on(pool, lambda x: (lost(x), add(x))).execute(1)
    with pytest.raises(asyncrt.KernelError, match=r"unknown device 'moon'.*'far'") as raised:
        await failed
    assert origins(raised.value) == ["abs"]
    assert await fine == 1


@pytest.mark.parametrize("name", ["CPU:0", "/job:localhost/replica:0/task:0/device:CPU:0"])
async def test_tensorflows_names_for_the_cpu_mean_here(pool, name):
    local = asyncrt.kernel(device=name)(os.getpid)
    assert await on(pool, lambda: local())() == os.getpid()
    with pytest.raises(ValueError, match="local CPU"):
        asyncrt.Runtime(devices={name: pool})


def test_a_device_must_be_an_engine():
    with pytest.raises(TypeError, match=r"'far' must be a concurrent\.futures\.Executor"):
        asyncrt.Runtime(devices={"far": "processes:2"})


SCRIPT = """
import asyncio, multiprocessing, os, sys
from concurrent.futures import ProcessPoolExecutor
import asyncrt

class Mine(Exception):
    pass

class Model:
    @asyncrt.kernel(device="far")
    def where(self, *, offset=0):
        return os.getpid() + offset

@asyncrt.kernel(device="far")
async def fail():
    raise Mine

@asyncrt.function
def graph():
    return Model().where(offset=0), asyncrt.recover(fail(), default="mine", on=Mine)

async def main():
    with ProcessPoolExecutor(1, multiprocessing.get_context(sys.argv[1])) as pool:
        process, recovered = await asyncrt.Runtime(devices={"far": pool}).load(graph)()
    print(process != os.getpid(), recovered, "distributed" in sys.modules)

if __name__ == "__main__":
    asyncio.run(main())
"""


@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_a_scripts_own_kernels_travel_and_dask_is_not_imported(tmp_path, method):
    (tmp_path / "script.py").write_text(SCRIPT)
    command = [sys.executable, tmp_path / "script.py", method]
    done = subprocess.run(command, capture_output=True, text=True, timeout=remote.PATIENCE)
    assert (done.stdout, done.stderr) == ("True mine False\n", "")
