"""`asyncrt.benchmark` and the profile, on the real runtime."""

import asyncio
import collections
import dataclasses
import json
import types
from unittest import mock

import numpy as np
import pytest
from pytest import approx

import asyncrt
from asyncrt.bench.inputs import generate_inputs
from asyncrt.bench.profile import Profiler, advise
from asyncrt.observe.events import KernelEvent, RequestEvent
from asyncrt.observe.observation import EVERYWHERE
from tests.bench import targets
from tests.bench.simulation import warning_codes
from tests.serve import models
from tests.support import SHARED, needs_shared

BRIEF = {"duration": 0.05, "warmup": 0, "timeout": 60}
TENSOR = "!tfrt_fallback.tf_tensor"


def with_signature(dtype, shape):
    text = f"""
    func.func @f(%x: {TENSOR}) -> {TENSOR}
        attributes {{asyncrt.inputs = [["x", {dtype}, #corert.shape<{shape}>]]}} {{
      tfrt.return %x : {TENSOR}
    }}"""
    return asyncrt.load(asyncrt.parse(text))["f"]


def test_a_result_serves_a_test_and_leaves_nothing_running(run, tmp_path):
    async def main():
        load = {"rate": 200, "arrivals": "uniform", **BRIEF}
        result = await asyncrt.benchmark(targets.quick, budget="p50=1min", **load)
        assert asyncio.all_tasks() == {asyncio.current_task()}
        return result

    result = run(main())
    assert result.passed
    assert result.requests["completed"] == 10
    assert 0 < result.latency["p50"] <= result.latency["max"]
    assert result.data["profile"] is None
    assert "10 completed" in str(result)
    assert "too few samples" in "".join(result.warnings)
    result.save(tmp_path / "r.JSON")
    assert json.loads((tmp_path / "r.JSON").read_text()) == result.data
    with pytest.raises(ValueError, match="must end in"):
        result.save(tmp_path / "r.txt")


async def test_cancelling_a_benchmark_cancels_its_requests():
    started = asyncio.Event()

    async def target():
        started.set()
        await asyncio.Event().wait()

    task = asyncio.create_task(asyncrt.benchmark(target, rate=100))
    await started.wait()
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
    assert asyncio.all_tasks() == {asyncio.current_task()}


async def test_kernels_are_profiled_on_any_runtime_and_only_after_the_measurement(tier):
    observed = []
    async with asyncrt.Runtime() as runtime:
        function = runtime.load(targets.traced)

        async def handler(x):
            observed.append(bool(EVERYWHERE))
            await function(x)

        result = await asyncrt.benchmark(handler, kwargs={"x": 2}, **BRIEF)
    assert observed.count(False) == observed.index(True) == result.requests["completed"]
    [kernel] = result.data["profile"]["kernels"]
    assert (kernel["name"], kernel["placement"], kernel["cost"]) == ("double", "inline", 1)
    assert kernel["calls"] == observed.count(True)
    assert not EVERYWHERE


async def test_plain_data_is_copied_for_each_request_and_other_objects_are_shared():
    lock, seen = asyncio.Lock(), []

    async def target(shared, data, *, array):
        seen.append((shared, data["rows"][0].pop(), array.sum()))
        array += 1

    inputs = {"args": [lock, {"rows": ([1, 2],)}], "kwargs": {"array": np.zeros(2)}}
    await asyncrt.benchmark(target, **inputs, concurrency=2, requests=4, warmup=0, profile=False)
    assert seen == [(lock, 2, 0)] * 4


async def test_records_and_the_standard_containers_are_copied_too():
    @dataclasses.dataclass(frozen=True, slots=True)
    class Order:
        lock: asyncio.Lock
        lines: object

    lock, seen = asyncio.Lock(), []
    pair = collections.namedtuple("Pair", "first second")(collections.deque([[1, 2]]), None)
    order = Order(lock, collections.OrderedDict(a=types.SimpleNamespace(pair=pair)))

    async def target(order):
        seen.append((order.lock, order.lines["a"].pair.first[0].pop()))

    await asyncrt.benchmark(target, args=[order], requests=3, warmup=0, profile=False)
    assert seen == [(lock, 2)] * 3


@pytest.mark.parametrize("made", [False, True])
async def test_a_context_manager_or_its_maker_is_a_target(made):
    targets.received.clear()
    target = targets.managed() if made else targets.managed
    await asyncrt.benchmark(target, inputs=[1, 2], requests=3, warmup=0, profile=False)
    assert targets.received == ["up", (1, None), (2, None), (1, None), "down"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"inputs": [[1, 2], [3]]}, r"inputs\[1\] does not fit: missing .*'b'"),
        ({"inputs": [{"a": 1, "b": 2, "c": 3}]}, "unexpected keyword argument 'c'"),
        ({"inputs": []}, "is empty"),
        ({"inputs": "rows.jsonl"}, "must list"),
        ({"body": b""}, "only to a URL"),
    ],
)
async def test_inputs_that_do_not_suit_the_target_are_refused(options, message):
    async def target(a, b):
        raise AssertionError

    with pytest.raises((TypeError, ValueError), match=message):
        await asyncrt.benchmark(target, **options)


async def test_a_model_is_compiled_before_its_warm_up_however_few_requests_that_holds(tmp_path):
    async with asyncrt.Runtime(compile="auto") as runtime:
        model = runtime.load(models.affine(tmp_path / "model", 1.0))["serving_default"]
        result = await asyncrt.benchmark(model, warmup=1e-6, requests=200, profile=False)
    assert "compiling" not in warning_codes(result.data)


@pytest.mark.parametrize("options", [None, {"timeout": 60}])
async def test_a_traced_function_is_compiled_before_its_warm_up_and_is_not_called_for_that(options):
    seen = []

    @asyncrt.function
    def handler(x):
        return asyncrt.kernel(cost=1)(lambda value: seen.append(value))(targets.double(x))

    async with asyncrt.Runtime(compile="auto") as runtime:
        loaded = runtime.load(handler)
        target = loaded.options(**options) if options else loaded
        load = {"warmup": 1e-9, "requests": 500, "timeout": 60, "profile": False}
        with mock.patch.object(loaded, "warm_up", wraps=loaded.warm_up) as warm_up:
            result = await asyncrt.benchmark(target, args=[1], **load)
    warm_up.assert_called_once_with()
    assert "compiling" not in warning_codes(result.data)
    assert len(seen) <= 501  # The warm-up has time for one request.


async def test_a_function_that_streams_is_measured_and_profiled():
    counts = asyncrt.kernel(targets.counts)

    @asyncrt.function
    async def relay(limit):
        async for item in counts.submit(limit):
            yield item

    async with asyncrt.Runtime() as runtime:
        options = {"inputs": [{"limit": 2}, 4], "requests": 4, "warmup": 0, "duration": 0.05}
        result = await asyncrt.benchmark(runtime.load(relay), **options)
    assert result.data["stream"]["items"] == 12
    assert result.data["profile"]["kernels"][0]["name"] == "counts"


async def test_admission_control_shows_as_shed():
    @asyncrt.function
    def slow():
        return asyncrt.kernel(targets.quick)()

    async with asyncrt.Runtime(max_in_flight=1, max_queued=0) as runtime:
        result = await asyncrt.benchmark(runtime.load(slow), concurrency=2, **BRIEF)
    assert result.requests["shed"] > 0
    assert result.requests["failed"] == 0


def test_the_critical_path_leaves_out_a_branch_that_nothing_waited_for():
    def event(name, ready, started, ended, cause=None):
        return KernelEvent(name, None, "task", None, ready, started, ended, "main", None, cause)

    fast, slow = event("fast", 0, 0, 2), event("slow", 0, 1, 6)
    join = event("join", 6, 8, 9, slow)
    request = RequestEvent("f", started=0, ended=10, last=join)
    profiler = Profiler()
    for kernel in (fast, slow, join):
        profiler.kernel_ended(request, kernel)
    profiler.request_ended(request)
    columns = ("name", "queue_time", "run_time", "critical_share")
    assert [[row[key] for key in columns] for row in profiler.summarize(1)["kernels"]] == [
        ["slow", 1, 5, approx(0.6)],
        ["join", 2, 1, approx(0.3)],
        ["fast", 0, 2, 0],
    ]


@pytest.mark.parametrize(
    ("placement", "cost", "seconds", "advice"),
    [
        ("inline", 1, 3e-3, "declare cost=3000"),
        ("thread", 5000, 2e-6, "declare cost=2"),
        ("blocking", None, 2e-6, "if it never blocks, declare cost=2"),
        ("inline", 1, 20e-6, None),
        ("thread", 5000, 9e-3, None),
        ("task", 1, 1.0, None),
        ("blocking", None, 1.0, None),
    ],
)
def test_only_wrong_annotations_are_called_out(placement, cost, seconds, advice):
    found = advise(placement, cost, seconds)
    assert found is None if advice is None else found.endswith(advice)


@pytest.mark.parametrize(
    ("dtype", "shape", "expected"),
    [
        ("f32", "?x3", ("float32", (1, 3))),
        ("bf16", "", ("bfloat16", ())),
        ("i64", "2", ("int64", (2,))),
        ("!corert.string", "?", ("object", (1,))),
    ],
)
async def test_inputs_are_generated_from_a_signature(dtype, shape, expected):
    function = with_signature(dtype, shape)
    first, again = (generate_inputs(function, 7)["x"] for _ in range(2))
    assert (first.dtype.name, first.shape) == expected
    assert np.array_equal(first, again)
    assert (await asyncrt.benchmark(function, budget="errors=0%", **BRIEF)).passed


@pytest.mark.parametrize(
    ("shape", "args", "message"),
    [("*", (), "cannot make up"), ("9999999x9999999", (), "limit"), ("2", ([1.0],), "not fit")],
)
async def test_inputs_that_cannot_work_are_refused(shape, args, message):
    with pytest.raises(ValueError, match=message):
        await asyncrt.benchmark(with_signature("f32", shape), args=args)


@needs_shared
async def test_a_saved_model_is_profiled_by_op():
    model = asyncrt.load(SHARED / "tensorflow/models/mlp_classifier/saved_model")
    result = await asyncrt.benchmark(model["serving_default"], budget="errors=0%", **BRIEF)
    assert result.passed
    assert any("MatMul" in kernel["name"] for kernel in result.data["profile"]["kernels"])
