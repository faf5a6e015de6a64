"""What an `Observer` is told, and when."""

import asyncio

import pytest

import asyncrt
from tests.runtime.support import Boom, inline, later, logged_errors, wait


class Diary(asyncrt.Observer):
    kernels = True

    def __init__(self):
        self.told = []

    def request_started(self, request):
        self.told.append("started")

    def kernel_ended(self, request, kernel):
        self.told.append(kernel.name)

    def request_ended(self, request):
        self.told.append("ended" if request.error is None else type(request.error).__name__)


class Broken(asyncrt.Observer):
    kernels = True

    def request_started(self, request):
        raise Boom("started")

    def kernel_ended(self, request, kernel):
        raise Boom(kernel.name)

    def request_ended(self, request):
        raise Boom("ended")


@asyncrt.function
def pair(x):
    return later(inline(x))


async def test_a_failing_observer_is_only_logged(stage, caplog, tier):
    diary = Diary()
    assert await asyncrt.Runtime(observers=[Broken(), diary]).load(pair)(0) == 2
    assert diary.told == ["started", "t.inline", "t.later", "ended"]
    assert logged_errors(caplog) == diary.told


async def test_kernels_are_reported_only_to_observers_that_ask(stage, tier):
    brief, full = Diary(), Diary()
    brief.kernels = False
    await asyncrt.Runtime(observers=[brief, full]).load(pair)(0)
    assert brief.told == ["started", "ended"]
    assert len(full.told) == 4


async def test_nothing_is_reported_after_a_kernel_cancels_its_own_request(stage):
    diary = Diary()
    cancel = asyncrt.kernel(cost=900)(lambda _: execution.cancel())
    call = asyncrt.Runtime(observers=[diary]).load(asyncrt.function(lambda: cancel(later())))
    execution = call.execute()
    with pytest.raises(asyncrt.Cancelled):
        await execution[0]
    assert diary.told == ["started", "t.later", "Cancelled"]


async def test_a_request_that_was_never_admitted_is_not_reported(stage):
    diary = Diary()
    runtime = asyncrt.Runtime(observers=[diary], max_in_flight=1, max_queued=1)
    call = runtime.load(asyncrt.function(lambda: wait(tag="held")))
    running, queued = call.execute(), call.execute()
    with pytest.raises(asyncrt.Overloaded):
        await call()
    queued.cancel()
    stage.release("held")
    await asyncio.gather(running[0], runtime.quiesce())
    assert diary.told == ["started", "t.wait", "ended"]
