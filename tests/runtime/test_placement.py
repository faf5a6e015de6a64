"""Rules 5 to 7: cost decides placement, the loop stays free, and context follows the request."""

import asyncio
import threading
import time

import numpy as np
import pytest

import asyncrt
from asyncrt.compiler import overrun
from asyncrt.registry import Compute, Kernel, register, total_size
from asyncrt.registry.signature import parse_signature
from tests.runtime.support import PATIENCE, func, load, op, outcomes, turns, who

pytestmark = pytest.mark.usefixtures("tier")


def threshold(value):
    return "" if value is None else f"attributes {{tfrt.cost_threshold = {value} : i64}}"


@pytest.mark.parametrize(
    ("cost", "of_function", "of_module", "of_runtime", "inline"),
    [
        (1000, None, None, 1000, True),
        (1001, None, None, 1000, False),
        (11, None, None, 10, False),
        (11, None, 20, 10, True),
        (11, 5, 20, 20, False),
        (11, 20, 5, 5, True),
    ],
)
async def test_cost_and_threshold_choose_the_loop_or_a_thread(
    stage, cost, of_function, of_module, of_runtime, inline
):
    main = func("", "a", op("a", "inline", cost=cost), attributes=threshold(of_function))
    await load(f"module {threshold(of_module)} {{{main}}}", cost_threshold=of_runtime)()
    assert (stage.threads["a"] is threading.current_thread()) == inline


async def test_blocking_kernels_get_as_many_threads_as_they_need():
    barrier = threading.Barrier(12)

    @asyncrt.kernel(name="t.meet", cost=1, blocking=True)
    def meet(*, tag):
        return barrier.wait(PATIENCE)

    names = [f"v{i}" for i in range(12)]
    results = await load(func("", " ".join(names), *[op(n, "meet") for n in names]), threads=1)()
    assert sorted(results) == list(range(12))


async def test_dependent_costly_kernels_go_to_a_thread_in_one_hop(stage, clock):
    lines = (
        op("a", "inline", "x", cost=5000),
        "%b = tfrt.add.i32 %a, %x",
        op("c", "inline", "b", cost=5000),
    )
    execution = load(func("x", "c", *lines)).execute(1)
    reached = threading.Event()
    threading.Thread(target=stage.started("c").and_then, args=(lambda _: reached.set(),)).start()
    assert reached.wait(PATIENCE)  # The loop is blocked meanwhile.
    assert await outcomes(execution) == [4]


async def test_an_adaptive_kernel_moves_by_size_and_by_measured_time():
    places = []

    def body(array):
        places.append(threading.current_thread() is threading.main_thread())
        if array.size == 100:
            time.sleep(0.005)
        return array

    compute = Compute(body, work=total_size)
    register(Kernel("t.sized", parse_signature("(any) -> any"), lambda _: compute, builtin=False))
    function = load(
        """func.func @main(%x: !py.object) -> !py.object {
          %y = "t.sized"(%x) : (!py.object) -> !py.object
          tfrt.return %y : !py.object
        }"""
    )
    for size in (100, 100, 100, 50_000_000):
        await function(np.broadcast_to(0, size))
    assert places == [True, True, False, False]


ENDLESS = """
func.func @body(%n: i32) -> (i32, i1) {
  %true = tfrt.constant.i1 true
  %next = tfrt.add.i32 %n, %n
  tfrt.return %next, %true : i32, i1
}
"""
SPIN = (
    "%true = tfrt.constant.i1 true",
    "%e = tfrt.while %true @body(%x) parallel_iterations(1) : (i32) -> (i32)",
)


async def test_an_endless_loop_starves_neither_the_loop_nor_its_own_request(stage):
    lines = op("a", "later"), op("b", "inline", "a"), *SPIN, op("c", "inline", "x")
    function = load(ENDLESS + func("x", "e b c", *lines))
    first, second = function.execute(1), function.execute(1)
    assert await outcomes([*first[1:], *second[1:]]) == [2, 2, 2, 2]
    first.cancel()
    second.cancel()


async def test_back_to_back_calls_let_the_loop_turn():
    function = load(func("x", "y", "%y = tfrt.add.i32 %x, %x"))
    turned = []
    asyncio.get_running_loop().call_soon(turned.append, True)
    for _ in range(200_000):
        await function(1)
        if turned:
            break
    assert turned


async def test_requests_beyond_the_slice_run_in_order():
    order = []

    @asyncrt.kernel(name="t.long", cost=900)
    def long(number, *, tag):
        time.sleep(0.0011)
        order.append(number)
        return number

    function = load(func("x", "y", op("y", "long", "x")))
    executions = [function.execute(number) for number in range(5)]
    assert order == [0]
    await outcomes(each[0] for each in executions)
    assert order == list(range(5))


async def test_a_kernel_that_far_overruns_its_cost_is_named_once(stage, caplog):
    @asyncrt.kernel(name="t.hog", cost=1)
    def hog(seconds, *, tag):
        time.sleep(seconds * 1.5 * overrun.allowance(2))
        return 0

    function = load(func("x", "b", op("a", "hog", "x"), op("b", "inline", "a")))
    for slow in (0, 1, 1, 1, 1, 1, 1):
        await function(slow)
    assert len([record for record in caplog.records if "'t.hog'" in record.getMessage()]) == 1


async def test_every_kernel_sees_its_own_requests_context():
    @asyncrt.kernel(name="t.who", cost=1)
    def inline(*_, tag):
        return who.get()

    @asyncrt.kernel(name="t.who_later")
    async def later(*_, tag):
        seen = who.get()
        who.set("leak")
        return seen

    lines = (
        op("a", "who", "x"),
        op("b", "who_later", "a"),
        op("c", "who", "b", cost=5000),
        op("d", "who", "b"),
    )
    function = load(func("x", "a b c d", *lines))
    shared = asyncrt.AsyncValue()

    async def request(number):
        who.set(number)
        return await outcomes(function.execute(shared))

    tasks = [asyncio.create_task(request(number)) for number in range(20)]
    await turns()
    shared.set_result(0)
    assert await asyncio.gather(*tasks) == [[number] * 4 for number in range(20)]


async def test_with_no_threads_a_run_is_first_in_first_out(stage):
    stage.release("c")
    lines = (
        op("a", "later"),
        op("b", "inline", cost=5000),
        op("c", "block"),
        op("d", "inline", "a"),
        op("e", "inline"),
    )
    await load(func("", "d", *lines), threads=0)()
    assert stage.ran == ["e", "a", "d", "b", "c"]
    assert set(stage.threads.values()) == {threading.current_thread()}


async def test_a_run_on_a_thread_ignores_what_a_kernel_without_results_returns(stage):
    lines = op("ch1", "inline", "ch0", cost=5000), op("ch2", "inline", "ch1", cost=5000)
    async with asyncio.timeout(PATIENCE):
        await load(func("ch0", "ch2", *lines))()
    assert stage.ran == ["ch1", "ch2"]


@pytest.mark.parametrize("holds_gil", [False, True])
async def test_a_kernel_that_holds_the_gil_stays_on_the_loop_for_longer(holds_gil):
    compute = Compute(lambda _: threading.current_thread(), work=lambda _: 2e6, holds_gil=holds_gil)
    register(Kernel("t.busy", parse_signature("(any) -> any"), lambda _: compute, builtin=False))
    text = """func.func @main(%x: !py.object) -> !py.object {
      %y = "t.busy"(%x) : (!py.object) -> !py.object
      tfrt.return %y : !py.object
    }"""
    thread = await asyncrt.Runtime().load(asyncrt.parse(text))["main"](0)
    assert (thread is threading.current_thread()) == holds_gil
