"""What is particular to Dask: values that stay there, and workers and schedulers that go."""

import asyncio
import functools
import gc
import os
import signal
import subprocess
import sys

import numpy as np
import pytest

import asyncrt
from tests.devices import remote
from tests.devices.remote import Tracked, add, hold, join, make, unpack
from tests.devices.support import connect, new_cluster, on, origins, start
from tests.runtime.support import until
from tests.support import ROOT


@pytest.fixture
def scheduler(cluster, client):
    """The scheduler. A test must leave nothing on it, without help from the collector."""
    gc.collect()
    gc.disable()
    try:
        yield cluster.scheduler
        asyncio.run(until(lambda: not client.futures and not cluster.scheduler.tasks))
    finally:
        gc.enable()


def states(scheduler, name):
    return [task.state for key, task in scheduler.tasks.copy().items() if key.startswith(name)]


async def test_values_that_only_the_device_reads_never_reach_the_caller(client, scheduler, tier):
    def graph(x):
        shared, number = remote.split(x)
        left, right = join(shared), remote.add_in_time(join(shared, make(Tracked)), 10)
        return unpack(join(left, right)), number

    (total, visited), number = await on(client, graph)(2)
    assert (total, number) == (15, 2)
    assert os.getpid() not in visited


async def test_dependent_kernels_go_out_before_the_first_has_ended(client, scheduler, gates):
    def graph(port):
        first = hold(port, "first", 1)
        return add(add(add(first, 1)), add(first, 2))

    call = start(on(client, graph)(gates.port))
    await gates.started("first")
    await until(lambda: states(scheduler, "add") == ["waiting"] * 4)
    gates.release("first")
    assert await call == 5


async def test_a_value_is_released_at_its_last_use(client, scheduler, gates):
    function = on(client, lambda port: hold(port, "last", unpack(join(make(Tracked)))))
    call = start(function(gates.port))
    await gates.started("last")
    await until(lambda: states(scheduler, "make") + states(scheduler, "join") == ["released"] * 2)
    gates.release("last")
    await call


async def test_cancelling_takes_back_the_kernels_that_have_not_started(client, scheduler, gates):
    function = on(client, lambda port: hold(port, "next", add(hold(port, "running"))))
    execution = function.execute(gates.port)
    await gates.started("running")
    execution.cancel()
    await until(lambda: not scheduler.tasks)
    assert gates.ran == ["running"]


async def test_an_error_that_the_caller_keeps_holds_nothing_on_the_cluster(client, scheduler):
    errors = []
    for graph in (lambda: remote.fail(add(1)), lambda: add(remote.fail(add(1)), add(2))):
        with pytest.raises(remote.Boom) as raised:
            await on(client, graph)()
        errors.append(raised.value)
    await until(lambda: not scheduler.tasks)
    assert list(map(origins, errors)) == [["fail"], ["fail"]]


async def test_a_large_operand_goes_without_a_warning(client):
    assert await on(client, lambda x: remote.name_of_type(x))(np.zeros(2_000_000)) == "ndarray"


async def on_both_workers(client, gates, kind, reader):
    def graph(port):
        return reader(*[remote.hold_and_make(port, tag, kind) for tag in "ab"])

    call = start(on(client, graph)(gates.port))
    assert await gates.started("a") != await gates.started("b")
    gates.release_all()
    return await call


async def test_an_array_moves_between_workers(client, scheduler, gates):
    zeros = functools.partial(np.zeros, 1_000_000)
    assert (await on_both_workers(client, gates, zeros, add)).shape == (1_000_000,)


@pytest.mark.parametrize(("kind", "error", "message"), remote.STRANDED)
async def test_a_value_that_cannot_move_fails_its_reader(client, gates, kind, error, message):
    with pytest.raises(error, match=message):
        await on_both_workers(client, gates, kind, remote.name_of_type)


async def test_an_asynchronous_client_and_a_clients_executor_serve_too(cluster, client, tier):
    async with connect(cluster, asynchronous=True) as asynchronous:
        for engine in (asynchronous, client.get_executor()):
            function = on(engine, lambda x: add(add(x, 1), remote.add_later(x, 2)))
            assert await asyncio.gather(function(1), function(2)) == [5, 7]


async def test_dasks_own_retries_do_not_hide_an_effects_error(client):
    charge = asyncrt.kernel(device="far", effect=True)(lambda: 1 // 0)
    with pytest.raises(ZeroDivisionError):
        await on(client.get_executor(retries=2), lambda: charge())()
    with pytest.importorskip("dask").annotate(retries=2), pytest.raises(ZeroDivisionError):
        await on(client, lambda: charge())()


async def test_the_callers_annotations_reach_the_scheduler(client, scheduler):
    with pytest.importorskip("dask").annotate(resources={"GPU": 1}):  # No worker has one.
        call = start(on(client, lambda: add(1))())
    await until(lambda: states(scheduler, "add") == ["no-worker"])
    call.cancel()
    await asyncio.wait([call])


async def test_kernels_that_workers_cannot_import_travel_by_value(client):
    class Local(Exception):
        pass

    @asyncrt.kernel(cost=1)
    def factorial(n):
        return 1 if n < 2 else n * factorial(n - 1)

    @asyncrt.kernel(device="far")
    async def outer(n, *, limit):
        if n > limit:
            raise Local(n)
        return factorial(n)

    function = on(client, lambda n: outer(n, limit=5))
    assert await function(5) == 120
    with pytest.raises(Local):
        await function(6)


async def test_after_a_worker_is_killed_pure_kernels_are_recomputed(client, gates):
    call = start(on(client, lambda p: add(hold(p, "second", hold(p, "first", 1)), 1))(gates.port))
    first = await gates.let_through("first")
    assert await gates.started("second") == first
    os.kill(first, signal.SIGKILL)
    assert await gates.let_through("first") != first
    await gates.let_through("second")
    assert await call == 2


async def test_after_a_worker_is_killed_an_effect_is_not_repeated(client, gates):
    call = start(on(client, lambda port: remote.hold_effect(port, "effect"))(gates.port))
    os.kill(await gates.started("effect"), signal.SIGKILL)
    with pytest.raises(asyncrt.KernelError, match="may have happened, so it was not repeated"):
        await call
    assert gates.ran == ["effect"]
    await asyncio.to_thread(client.wait_for_workers, 2)


@pytest.mark.parametrize("asynchronous", [False, True])
@pytest.mark.parametrize("lost", ["scheduler", "client"])
async def test_losing_the_cluster_fails_waiting_and_later_requests(asynchronous, lost):
    # Closing the cluster would otherwise try for half a minute to reach its lost scheduler.
    impatient = pytest.importorskip("dask").config.set({"distributed.comm.timeouts.connect": "1s"})
    with impatient, new_cluster(0) as cluster:
        client = connect(cluster, asynchronous=asynchronous)
        if asynchronous:
            await client
        function = on(client, lambda x: add(add(x), remote.add_in_time(x, 1)))
        call = start(function(1))
        await until(lambda: len(cluster.scheduler.tasks) == 2)
        if lost == "scheduler":
            cluster.sync(cluster.scheduler.close)
        elif closing := client.close():
            await closing
        for request in (call, start(function(2))):
            with pytest.raises(asyncrt.KernelError, match=r"'far' is unavailable: .*(lost|client)"):
                await request
        if closing := client.close():
            await closing


def test_the_example_starts_a_cluster_and_runs_its_scripts_kernels():
    pytest.importorskip("distributed")
    command = [sys.executable, ROOT / "examples" / "dask_cluster.py"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=2 * remote.PATIENCE)
    assert done.stdout == "17984 primes below 200000, with a widest gap of 86\n", done.stderr
