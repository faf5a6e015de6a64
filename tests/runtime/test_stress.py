"""Seeded random traffic, with threads switching as often as they can.

`STRESS_SEEDS=500 pytest tests/runtime/test_stress.py` runs more of it.
"""

import asyncio
import gc
import logging
import os
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.frontend.support import leaves_results_unused
from tests.runtime.stress import Service, Traffic
from tests.runtime.support import PATIENCE, Boom
from tests.support import LOOPS

pytestmark = [
    leaves_results_unused,
    pytest.mark.parametrize("seed", range(int(os.environ.get("STRESS_SEEDS", "12")))),
]


@pytest.fixture(scope="module", autouse=True)
def drop_expected_errors():
    """A thread that outlived its loop logs its error when collected, which a kept record delays."""
    logger = logging.getLogger("asyncrt")
    logger.addFilter(is_unexpected)
    yield
    gc.collect()
    logger.removeFilter(is_unexpected)


@pytest.fixture(autouse=True)
def nothing_is_left_behind(caplog):
    threads, interval = set(threading.enumerate()), sys.getswitchinterval()
    sys.setswitchinterval(1e-6)
    yield
    sys.setswitchinterval(interval)
    for thread in set(threading.enumerate()) - threads:
        thread.join(PATIENCE / 4)  # Sooner than an idle worker would end by itself.
        assert not thread.is_alive()
    assert [record for record in caplog.get_records("call") if record.levelname == "ERROR"] == []


def is_unexpected(record):
    unreceived = record.getMessage().startswith("nobody received")
    return not (unreceived and isinstance(record.exc_info[1], Boom | TimeoutError))


def run_on_a_new_loop(coroutine, number):
    """As `asyncio.run`, on each kind of loop in turn."""
    with asyncio.Runner(loop_factory=list(LOOPS.values())[number % len(LOOPS)]) as runner:
        runner.run(coroutine)


async def run_to_the_end(traffic):
    await traffic.send(40)
    await traffic.finish()
    async with asyncio.timeout(PATIENCE):
        await traffic.service.runtime.quiesce()
    assert asyncio.all_tasks() == {asyncio.current_task()}
    traffic.check()


def test_every_request_ends_and_is_counted_once(seed):
    service = Service(f"ends {seed}")
    traffic = Traffic(service, seed)
    run_on_a_new_loop(run_to_the_end(traffic), seed)
    service.check_idle()
    assert sum(service.runtime.stats()["requests"].values()) == len(traffic.calls)
    asyncio.run(service.runtime.aclose())


def test_shutdown_in_the_middle_of_traffic_leaves_nothing_running(seed):
    service = Service(f"shutdown {seed}")
    traffic = Traffic(service, seed)

    async def main():
        await traffic.send(30)
        closing = service.runtime.aclose(traffic.rng.choice([0, 0.003, None]))
        async with asyncio.timeout(PATIENCE):
            await asyncio.gather(closing, traffic.send(10))
        service.check_idle()
        await traffic.finish()
        assert asyncio.all_tasks() == {asyncio.current_task()}

    run_on_a_new_loop(main(), seed)
    traffic.check()


def test_loops_in_several_threads_share_one_runtime(seed):
    service = Service(f"threads {seed}")
    traffics = [Traffic(service, f"{seed} {number}") for number in range(3)]
    with ThreadPoolExecutor(len(traffics)) as pool:
        list(pool.map(run_on_a_new_loop, map(run_to_the_end, traffics), range(len(traffics))))
    service.check_idle()
    counted = sum(service.runtime.stats()["requests"].values())
    assert counted == sum(len(traffic.calls) for traffic in traffics)
    asyncio.run(service.runtime.aclose())


def test_loops_that_end_with_work_in_flight_leave_the_runtime_usable(seed):
    service = Service(f"again {seed}")
    for number in range(4):
        traffic = Traffic(service, f"{seed} {number}")
        run_on_a_new_loop(traffic.send(15), number)
        traffic.check()
        service.check_idle()
    run_on_a_new_loop(run_to_the_end(Traffic(service, seed)), seed)
    asyncio.run(service.runtime.aclose())
