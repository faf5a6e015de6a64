import asyncio
import threading
import traceback
from contextvars import ContextVar

import pytest

from asyncrt import AsyncValue, Chain, ready_chain


def test_it_is_written_once():
    value = AsyncValue()
    assert not value.done()
    with pytest.raises(asyncio.InvalidStateError):
        value.result()
    value.set_result(3)
    with pytest.raises(asyncio.InvalidStateError):
        value.set_exception(ValueError())
    assert (value.done(), value.result(), value.exception()) == (True, 3, None)


def test_the_ready_chain_is_shared_and_resolved():
    assert ready_chain() is ready_chain()
    assert ready_chain().result() == Chain()


def test_a_shared_error_keeps_its_original_traceback():
    value = AsyncValue()
    value.set_exception(ValueError("no"))
    lengths = []
    for _ in range(3):
        with pytest.raises(ValueError, match="no") as raised:
            value.result()
        lengths.append(len(traceback.extract_tb(raised.tb)))
    assert len(set(lengths)) == 1


def test_a_long_line_of_values_needs_no_recursion():
    values = [AsyncValue() for _ in range(20_000)]
    for index in range(1, len(values)):
        if index % 2:
            values[index].set_from(values[index - 1])
        else:
            values[index - 1].and_then(lambda v, to=values[index]: to.set_result(v.result()))
    values[0].set_result("end")
    assert values[-1].result() == "end"


def test_callbacks_on_resolved_values_need_no_recursion():
    calls = []

    def again(value):
        calls.append(value)
        if len(calls) < 5000:
            value.and_then(again)

    ready_chain().and_then(again)
    assert len(calls) == 5000


def test_a_failing_callback_is_logged_and_the_rest_run(caplog):
    value, seen = AsyncValue(), []
    value.and_then(lambda _: 1 / 0)
    value.and_then(seen.append)
    value.set_result(1)
    assert seen == [value]
    assert [record.exc_info[0] for record in caplog.records] == [ZeroDivisionError]


def test_a_cancelled_waiter_leaves_the_others(run):
    async def main():
        value = AsyncValue()
        first, second = asyncio.ensure_future(value), asyncio.ensure_future(value)
        await asyncio.sleep(0)
        first.cancel()
        await asyncio.wait([first])
        assert len(value._waiters) == 1
        value.set_result(5)
        return await asyncio.gather(second, value, asyncio.wait_for(value, 10))

    assert run(main()) == [5, 5, 5]


def test_another_thread_resolves_it_and_callbacks_come_home(run):
    name = ContextVar("name")

    async def main():
        value, seen = AsyncValue(), AsyncValue()
        name.set("registrar")
        value.and_then(lambda _: seen.set_result((threading.current_thread(), name.get())))
        thread = threading.Thread(target=value.set_result, args=(1,))
        thread.start()
        thread.join()
        return await value, await seen

    assert run(main()) == (1, (threading.current_thread(), "registrar"))
