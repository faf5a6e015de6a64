"""`OpenTelemetry`, read back through the SDK's in-memory exporters."""

import asyncio
import subprocess
import sys
import time

import pytest

import asyncrt
from tests.runtime.support import Boom, block, inline, later, until, wait

pytest.importorskip("opentelemetry.sdk")

from opentelemetry.sdk.metrics import MeterProvider
from opentelemetry.sdk.metrics.export import InMemoryMetricReader
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter
from opentelemetry.sdk.trace.sampling import ALWAYS_OFF
from opentelemetry.trace import StatusCode, get_current_span


class Collector:
    def __init__(self, **tracing):
        self.exporter = InMemorySpanExporter()
        self.reader = InMemoryMetricReader()
        self.tracers = TracerProvider(shutdown_on_exit=False, **tracing)
        self.tracers.add_span_processor(SimpleSpanProcessor(self.exporter))
        self.meters = MeterProvider([self.reader], shutdown_on_exit=False)
        self.span = self.tracers.get_tracer("test").start_as_current_span

    def watch(self, function, *, kernels=False, **options):
        observer = asyncrt.OpenTelemetry(
            kernels=kernels, tracer_provider=self.tracers, meter_provider=self.meters
        )
        return asyncrt.Runtime(observers=[observer], **options).load(function)

    def spans(self):
        return {span.name: span for span in self.exporter.get_finished_spans()}

    def metrics(self):
        (resource,) = self.reader.get_metrics_data().resource_metrics
        return {metric.name: metric for metric in resource.scope_metrics[0].metrics}


@pytest.fixture
def otel(stage, caplog):
    yield Collector()
    assert caplog.get_records("call") == []  # The SDK and the runtime only log their complaints.


@asyncrt.function
def pipeline(x):
    return inline(block(later(x), tag="open"))


@asyncrt.function
def failing(x):
    return later(inline(x, tag="bad"))


@asyncrt.function
def held(x):
    return wait(x, tag="held")


async def test_a_request_is_between_the_callers_span_and_its_kernels_own(otel, tier):
    def start_span(name):
        with otel.span(name):
            return name

    @asyncrt.kernel
    async def in_task(name):
        return start_span(name)

    @asyncrt.function
    def request():
        on_loop, on_thread = asyncrt.kernel(cost=500)(start_span), asyncrt.kernel(start_span)
        return on_loop("inline"), on_thread("thread"), in_task("task")

    with otel.span("caller") as caller:
        await otel.watch(request)()
        assert get_current_span() is caller
    spans = otel.spans()
    assert spans.keys() == {"caller", "request", "inline", "thread", "task"}
    assert spans["request"].parent == spans["caller"].context
    assert spans["request"].status.status_code is StatusCode.UNSET
    for name in ("inline", "thread", "task"):
        assert spans[name].parent == spans["request"].context


async def test_a_queued_request_keeps_its_own_parent(otel, stage):
    call = otel.watch(held, max_in_flight=1)

    async def caller(name):
        with otel.span(name) as span:
            await call(0)
        return span.get_span_context()

    callers = asyncio.gather(caller("first"), caller("second"))
    await stage.started("held")
    stage.release("held")
    parents = await callers
    requests = [span for span in otel.exporter.get_finished_spans() if span.name == "held"]
    assert [span.parent for span in requests] == parents


async def test_kernel_spans_lie_in_order_inside_the_request(otel, stage):
    stage.release("open")
    await otel.watch(pipeline, kernels=True)(0)
    spans = otel.spans()
    request = spans.pop("pipeline")
    assert list(spans) == ["t.later", "t.block", "t.inline"]
    assert all(span.parent == request.context for span in spans.values())
    inner = [when for span in spans.values() for when in (span.start_time, span.end_time)]
    times = [request.start_time, *inner, request.end_time]
    assert times == sorted(times)
    assert request.end_time == pytest.approx(time.time_ns(), abs=600e9)
    details = spans["t.block"].attributes
    assert details["asyncrt.kernel.placement"] == "blocking"
    assert details["thread.name"] == stage.threads["open"].name
    assert "test_opentelemetry.py:" in details["asyncrt.kernel.location"]


async def test_an_error_marks_its_kernel_its_request_and_their_metrics(otel):
    with pytest.raises(Boom):
        await otel.watch(failing, kernels=True)(0)
    assert otel.spans().keys() == {"failing", "t.inline"}
    for span in otel.spans().values():
        assert span.status.status_code is StatusCode.ERROR
        assert span.status.description == "Boom: bad"
        assert [event.name for event in span.events] == ["exception"]
    for name in ("asyncrt.request.duration", "asyncrt.kernel.duration"):
        (point,) = otel.metrics()[name].data.data_points
        assert point.attributes["error.type"] == "tests.runtime.support.Boom"


async def test_a_recovered_error_marks_only_its_kernel(otel):
    @asyncrt.function
    def request():
        return asyncrt.recover(later(tag="bad"), default=0)

    await otel.watch(request, kernels=True)()
    statuses = {name: span.status.status_code for name, span in otel.spans().items()}
    assert statuses == {"t.later": StatusCode.ERROR, "request": StatusCode.UNSET}


async def test_a_cancelled_request_ends_its_span_and_stops_being_active(otel, stage):
    def active():
        return otel.metrics()["asyncrt.request.active"].data.data_points[0].value

    caller = asyncio.create_task(otel.watch(held)(0))
    await stage.started("held")
    assert active() == 1
    caller.cancel()
    await asyncio.wait([caller])
    assert active() == 0
    assert otel.spans()["held"].attributes["error.type"].endswith(".Cancelled")


async def test_durations_are_in_seconds_with_fine_buckets(otel, stage):
    stage.release("open")
    await otel.watch(pipeline, kernels=True)(0)
    metrics = otel.metrics()
    for name in ("request.duration", "kernel.duration", "kernel.queue.duration"):
        metric = metrics[f"asyncrt.{name}"]
        assert metric.unit == "s"
        assert sum(bound < 0.005 for bound in metric.data.data_points[0].explicit_bounds) >= 8
    span = otel.spans()["pipeline"]
    (point,) = metrics["asyncrt.request.duration"].data.data_points
    assert point.sum == pytest.approx((span.end_time - span.start_time) / 1e9, abs=1e-6)
    assert point.attributes == {"asyncrt.function": "pipeline"}


async def test_a_request_that_is_not_sampled_still_counts(stage):
    otel = Collector(sampler=ALWAYS_OFF)
    stage.release("open")
    await otel.watch(pipeline, kernels=True)(0)
    assert otel.spans() == {}
    assert len(otel.metrics()["asyncrt.kernel.duration"].data.data_points) == 3


async def test_it_works_with_no_provider_configured(otel, stage):
    stage.release("open")
    runtime = asyncrt.Runtime(observers=[asyncrt.OpenTelemetry(kernels=True)])
    assert await runtime.load(pipeline)(0) == 3


def test_without_the_extra_only_constructing_it_fails():
    script = "import sys\nsys.modules['opentelemetry'] = None\n"
    script += "from asyncrt import *\nprint('imported')\nOpenTelemetry()"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "imported\n"
    assert 'pip install ".[otel]"' in done.stderr


async def test_metrics_cover_queues_batches_hedges_recoveries_and_shedding(otel, stage):
    pairs = asyncrt.batched(max_batch_size=2, batch_timeout=60, name="t.pairs")(lambda xs: xs)
    hedged = asyncrt.kernel(hedge_after=0, max_concurrency=1, name="t.hedged")(wait.__wrapped__)

    @asyncrt.function
    def busy():
        return pairs(1), pairs(2), hedged(tag="a"), asyncrt.recover(later(tag="bad"))

    def points(name):
        found = otel.metrics()[f"asyncrt.{name}"].data.data_points
        return {next(iter(point.attributes.values()), None): point for point in found}

    call = otel.watch(busy, max_in_flight=1, max_queued=0)
    task = asyncio.create_task(call())
    await until(lambda: "asyncrt.kernel.hedges" in otel.metrics())
    with pytest.raises(asyncrt.Overloaded):
        await call()
    assert points("queue.depth")["slots"].value == 1
    stage.release("a")
    await task
    assert points("queue.depth")["slots"].value == 0
    assert points("request.shed")["busy"].value == 1
    assert points("kernel.hedges")["t.hedged"].value == 1
    assert points("kernel.recovered")["t.later"].value == 1
    assert points("batch.size")["t.pairs"].sum == 2
    assert points("queue.wait.duration")["batches"].count == 2
    assert points("loop.lag")[None].value > 0
