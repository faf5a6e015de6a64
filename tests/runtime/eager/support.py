"""What the tests of plain async code share."""

import asyncio

import pytest

import asyncrt
from tests.runtime.support import turns


def loaded(python, **settings):
    return asyncrt.Runtime(**settings).load(asyncrt.function(python))


@pytest.fixture(autouse=True)
async def nothing_is_left_behind(caplog):
    before = asyncio.all_tasks()
    yield
    await turns(20)
    assert asyncio.all_tasks() <= before | {asyncio.current_task()}
    assert [r.getMessage() for r in caplog.get_records("call") if r.levelname == "ERROR"] == []


def counts(runtime):
    return {name: count for name, count in runtime.stats()["requests"].items() if count}
