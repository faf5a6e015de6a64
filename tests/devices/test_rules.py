"""The rules of local kernels hold on a process pool and on Dask."""

import asyncio
import contextlib
import os
import traceback

import pytest

import asyncrt
from tests.devices import remote
from tests.devices.remote import Boom, add, fail, hold
from tests.devices.support import on, origins, start
from tests.frontend.support import leaves_results_unused
from tests.runtime.support import logged_errors, until


@asyncrt.kernel(cost=1)
def here(*values):
    return sum(values)


async def test_a_kernel_runs_in_another_process(engine):
    assert await on(engine, lambda: remote.process_id())() != os.getpid()


async def test_remote_and_local_kernels_mix(engine, tier):
    def graph(x):
        quotient, rest = remote.divide(add(x, 1, extra=10), 4)
        shared = remote.add_later(add(quotient, quotient), here(rest, 1))
        return add(shared, shared), here(shared), add(add(rest))

    assert await on(engine, graph)(3) == (18, 9, 2)


async def test_kernels_run_in_loops_and_branches(engine):
    def graph(items):
        doubled = asyncrt.map(lambda item: add(add(item, item)), items)
        return asyncrt.cond(items[0], lambda: doubled, lambda: fail())

    assert await on(engine, graph)([1, 2, 3]) == [2, 4, 6]


async def test_a_runtime_without_threads_uses_devices_too(engine):
    assert await on(engine, lambda x: add(add(x, 1), add(x, 2)), threads=0)(1) == 5


async def test_a_kernel_waits_for_nothing_that_it_does_not_read(engine, gates):
    function = on(engine, lambda port: (hold(port, "slow", 1), add(add(1, 1), 1)))
    slow, quick = function.execute(gates.port)
    await gates.started("slow")
    assert await quick == 3
    assert not slow.done()
    gates.release("slow")
    assert await slow == 1


async def test_a_late_operand_joins_a_remote_one(engine):
    late = asyncrt.AsyncValue()
    joined, other = on(engine, lambda x: (add(add(1, 2), x), add(0))).execute(late)
    await other
    late.set_result(4)
    assert await joined == 7


async def test_effects_run_in_order_and_a_failed_one_skips_the_rest(engine, gates):
    def graph(port):
        for tag in ("first", "second", "third"):
            remote.hold_effect(port, tag)

    call = start(on(engine, graph)(gates.port))
    await gates.let_through("first")
    await gates.let_through("second", fail=True)
    with pytest.raises(Boom, match="second"):
        await call
    assert gates.ran == ["first", "second"]


async def test_an_error_keeps_its_type_and_names_the_kernel_that_failed(engine, tier, caplog):
    with pytest.raises(Boom) as raised:
        await on(engine, lambda x: add(add(fail(add(x, 1)))))(1)
    assert origins(raised.value) == ["fail"]
    assert "test_rules.py" in raised.value.__notes__[0]
    printed = "".join(traceback.format_exception(raised.value))
    assert "remote.py" in printed
    assert "raise Picky(7" in printed
    del raised
    assert logged_errors(caplog) == []


async def test_an_error_that_plain_pickling_would_lose_keeps_its_type(engine):
    with pytest.raises(remote.Picky, match="7: no") as raised:
        await on(engine, lambda: fail(kind="picky"))()
    assert raised.value.code == 7


async def test_an_async_kernels_error_has_its_traceback(engine):
    with pytest.raises(Boom) as raised:
        await on(engine, lambda: remote.fail_later())()
    assert 'raise Boom("later")' in str(raised.value.__cause__)


async def test_a_kernel_that_exits_fails_only_its_request(engine):
    with pytest.raises(asyncrt.KernelError) as raised:
        await on(engine, lambda: fail(kind="exit"))()
    assert isinstance(raised.value.__cause__, SystemExit)


async def test_of_several_errors_the_last_operands_wins(engine, caplog):
    (result,) = on(engine, lambda: add(add(fail(kind="first"), fail(kind="last")))).execute()
    with pytest.raises(Boom, match="last"):
        await result
    await until(lambda: logged_errors(caplog))
    assert logged_errors(caplog) == ["first"]


@leaves_results_unused
async def test_an_error_is_logged_once_unless_it_is_recovered(engine, caplog):
    def graph():
        lost = fail(add(1), kind="lost")
        add(add(lost), add(lost))
        return asyncrt.recover(add(add(fail(kind="absorbed"))), default="default")

    assert await on(engine, graph)() == "default"
    await until(lambda: logged_errors(caplog))
    assert logged_errors(caplog) == ["lost"]


async def test_a_request_fails_without_waiting_for_a_running_kernel(engine, gates):
    function = on(engine, lambda port: add(hold(port, "stuck"), add(hold(port, "bad"))))
    call = start(function(gates.port))
    await gates.started("stuck")
    await gates.let_through("bad", fail=True)
    with pytest.raises(Boom, match="bad"):
        await call


async def test_a_failing_request_lets_a_started_effect_finish(engine, gates):
    def graph(port):
        remote.hold_effect(port, "effect")
        return hold(port, "bad")

    watcher = Watcher()
    call = start(on(engine, graph, observers=[watcher])(gates.port))
    await gates.started("effect")
    await gates.let_through("bad", fail=True)
    await until(lambda: watcher.events)
    assert watcher.requests == []
    gates.release("effect")
    with pytest.raises(Boom):
        await call


async def test_cancelling_does_not_wait_and_starts_no_effect(engine, gates):
    function = on(engine, lambda port: remote.hold_effect(port, "effect", hold(port, "running")))
    call = start(function(gates.port))
    await gates.started("running")
    call.cancel()
    with pytest.raises(asyncio.CancelledError):
        await call
    gates.release("running")
    async with both_workers_busy(engine, gates):  # So whatever went before has had its turn.
        assert "effect" not in gates.ran


@contextlib.asynccontextmanager
async def both_workers_busy(engine, gates):
    call = start(on(engine, lambda port: (hold(port, "a"), hold(port, "b")))(gates.port))
    await gates.started("a")
    await gates.started("b")
    yield
    gates.release_all()
    await call


async def test_a_timeout_ends_the_wait_for_a_busy_device(engine, gates):
    async with both_workers_busy(engine, gates):
        with pytest.raises(TimeoutError, match=r"no result within 0\.05 s") as raised:
            await on(engine, lambda: remote.impatient(1))()
    assert origins(raised.value) == ["abs"]


async def test_a_failed_attempt_is_retried(engine, gates):
    call = start(on(engine, lambda port: add(remote.hold_twice(port, "try", add(5))))(gates.port))
    await gates.let_through("try", fail=True)
    await gates.let_through("try")
    assert await call == 5


async def test_an_abandoned_kernel_keeps_its_slot_until_it_returns(engine, gates, caplog):
    function = on(engine, lambda port, tag: remote.hold_alone(port, tag))
    first = start(function(gates.port, "first"))
    await gates.started("first")
    first.cancel()
    await asyncio.wait([first])
    second = start(function(gates.port, "second"))
    for _ in range(3):  # The other worker is free, and these overtake it.
        assert await on(engine, lambda: add(1))() == 1
    assert gates.ran == ["first"]
    gates.release("first", fail=True)
    await gates.let_through("second")
    await second
    assert logged_errors(caplog) == ["first"]


async def test_requests_share_a_batch_and_a_bad_item_fails_alone(engine):
    runtime = asyncrt.Runtime(devices={"far": engine})
    function = runtime.load(asyncrt.function(lambda item: remote.batch_size(item)))
    assert await asyncio.gather(*map(function, "abc")) == [("a", 3), ("b", 3), ("c", 3)]
    good, bad, other = await asyncio.gather(
        *map(function, ["a", "bad", "c"]), return_exceptions=True
    )
    assert (good, type(bad), other) == (("a", 1), Boom, ("c", 1))
    assert origins(bad) == ["batch_size"]
    requests = runtime.stats()["requests"]
    assert (requests["completed"], requests["failed"], requests["in_flight"]) == (5, 1, 0)


async def test_context_variables_stay_behind(engine):
    remote.who.set("caller")
    assert await on(engine, lambda: remote.whose())() is None


class Watcher(asyncrt.Observer):
    kernels = True

    def __init__(self):
        self.events = []
        self.requests = []

    def kernel_ended(self, request, kernel):
        self.events.append(kernel)

    def request_ended(self, request):
        self.requests.append(request)


async def test_observers_see_each_remote_kernel_in_order(engine):
    watcher = Watcher()
    await on(engine, lambda x: here(remote.process_id(add(x))), observers=[watcher])(1)
    seen = [(event.name, event.placement) for event in watcher.events]
    assert seen == [("add", "device"), ("process_id", "device"), ("here", "inline")]
    (request,) = watcher.requests
    assert request.critical_path() == watcher.events
    first, second, _ = watcher.events
    assert request.started <= first.started <= first.ended <= second.started <= second.ended
    assert first.thread == "far"


async def test_observers_see_the_failed_kernel_and_not_the_skipped_one(engine):
    watcher = Watcher()
    with pytest.raises(Boom):
        await on(engine, lambda: add(fail(add(1))), observers=[watcher])()
    seen = [(event.name, type(event.error)) for event in watcher.events]
    assert seen == [("add", type(None)), ("fail", Boom)]


@pytest.mark.parametrize(("kind", "error", "message"), remote.STRANDED)
async def test_a_value_that_cannot_travel_fails_only_its_request(engine, kind, error, message):
    with pytest.raises(error, match=message) as operand:
        await start(on(engine, lambda x: add(remote.name_of_type(x, add(1))))(kind()))
    with pytest.raises(error, match=message) as result:
        await start(on(engine, lambda: remote.make(kind, add(1)))())
    assert origins(operand.value) == ["name_of_type"]
    assert origins(result.value) == ["make"]
    assert await on(engine, lambda: add(1))() == 1
