"""BLAS's threads are shared while kernels run, and left alone otherwise."""

import asyncio
import threading

import numpy as np
import pytest
from threadpoolctl import ThreadpoolController

import asyncrt
from asyncrt.devices.blas import Blas
from asyncrt.registry.tf_ops import all_ops, tf_op
from asyncrt.registry.threads import BUDGET, ON_LOOP, ON_WORKER
from tests.kernels.tfrt_fallback_async.programs import expand

OPENBLAS = ThreadpoolController().select(internal_api="openblas").select(threading_layer="pthreads")
pytestmark = pytest.mark.skipif(not OPENBLAS.lib_controllers, reason="NumPy has another BLAS")


def threads():
    return OPENBLAS.lib_controllers[0].get_num_threads()


@pytest.fixture(autouse=True)
def nine_cores(monkeypatch):
    monkeypatch.setattr(BUDGET, "engines", [Blas()])
    monkeypatch.setattr(BUDGET, "cores", 9)
    monkeypatch.setattr(ON_LOOP, "shares", 9)
    with OPENBLAS.limit(limits=6):
        yield


def on_workers(body, count):
    kernel = asyncrt.kernel(cost=5000)(body)
    function = asyncrt.function(lambda: tuple(kernel() for _ in range(count)))
    return asyncrt.Runtime(threads=count).load(function)()


@pytest.mark.parametrize(("workers", "each"), [(2, 4), (4, 2)])
async def test_busy_workers_divide_the_cores_that_the_loop_leaves(workers, each):
    together = threading.Barrier(workers, timeout=10)

    def body():
        together.wait()
        seen = threads()
        together.wait()
        return seen

    assert await on_workers(body, workers) == (each,) * workers
    assert threads() == 6


def test_the_users_number_is_never_raised():
    with ON_WORKER:
        assert threads() == 6


async def test_the_number_is_restored_after_a_failure():
    def body():
        raise OSError("no luck")

    async with asyncrt.Runtime(threads=1) as runtime:
        kernel = asyncrt.kernel(cost=5000)(body)
        BUDGET.cores = 2
        with pytest.raises(OSError, match="no luck"):
            await runtime.load(asyncrt.function(lambda: kernel()))()
    assert threads() == 6


async def test_a_product_on_the_loop_gets_one_thread(tier, monkeypatch):
    # With every family loaded first, or one that loaded meanwhile would go with this table.
    monkeypatch.setattr("asyncrt.registry.tf_ops._ops", all_ops())
    calls = []

    @tf_op("Product", "x: float32 -> y: float32", state="random", calls_blas=True)
    def product(site):
        return lambda x: calls.append((threading.current_thread(), threads())) or x

    text = 'func.func @f(%x: !t) -> !t { %y = "tf.Product"(%x) : 1  tfrt.return %y : !t }'
    function = asyncrt.Runtime(cost_threshold=10**9).load(asyncrt.parse(expand(text)))["f"]
    for size in (20_000, 20_000, 20_000, 10):
        await function(np.zeros(size, np.float32))
        await asyncio.sleep(0)
    loop = threading.current_thread()
    assert calls[0][0] is not loop  # Finding the library takes too long for the loop.
    assert calls[1:] == [(loop, 1), (loop, 1), (loop, 6)]
    assert threads() == 6


def test_the_reset_after_a_fork_gives_the_number_back():
    with ON_LOOP:
        BUDGET.reset_after_fork()
        assert threads() == 6
    assert threads() == 6
