"""Programs written against these names and signatures must keep working. Only add to them."""

import inspect
import subprocess
import sys

import pytest

import asyncrt

FUNCTIONS = {
    "AsyncValue": "()",
    "AsyncValue.and_then": "(self, callback)",
    "AsyncValue.done": "(self)",
    "AsyncValue.exception": "(self)",
    "AsyncValue.result": "(self)",
    "AsyncValue.set_exception": "(self, error)",
    "AsyncValue.set_from": "(self, source)",
    "AsyncValue.set_result": "(self, value)",
    "Chain": "()",
    "ChromeTrace": "(*, max_events=200000)",
    "ChromeTrace.save": "(self, path)",
    "FallbackTensor": "(array)",
    "FallbackTensor.from_proto": "(data)",
    "FallbackTensor.numpy": "(self)",
    "FallbackTensor.to_proto": "(self)",
    "Function.batched": "(self, *, max_batch_size=32, batch_timeout=0.001)",
    "Function.execute": "(self, *args)",
    "Function.options": "(self, *, timeout=None, priority=None)",
    "Function.warm_up": "(self, /, *args, **kwargs)",
    "ModelServer": "(path=None, **settings)",
    "Observer.kernel_ended": "(self, request, kernel)",
    "Observer.request_ended": "(self, request)",
    "Observer.request_started": "(self, request)",
    "OpenTelemetry": "(*, kernels=False, tracer_provider=None, meter_provider=None)",
    "Runtime": "(*, threads=None, cost_threshold=1000, compile=None, max_in_flight=None, "
    "max_queued=None, devices=None, observers=(), max_threads=256, native=None)",
    "Runtime.aclose": "(self, timeout=30.0)",
    "Runtime.load": "(self, source, **options)",
    "Runtime.quiesce": "(self)",
    "Runtime.stats": "(self)",
    "batched": "(*, max_batch_size=32, batch_timeout=0.001, name=None, cost=None, timeout=None, "
    "max_concurrency=None, device=None, split_on=<class 'Exception'>)",
    "benchmark": "(target, /, *, args=(), kwargs=None, rate=None, concurrency=None, "
    "duration=10.0, warmup=1.0, timeout=5.0, arrivals='poisson', seed=0, "
    "budget=None, find_peak=False, profile=True, requests=None, inputs=None, "
    "method=None, headers=None, body=None, connections=None)",
    "cond": "(predicate, if_true, if_false, *args)",
    "function": "(python, /)",
    "kernel": "(function=None, /, *, name=None, cost=None, blocking=False, results=None, "
    "effect=False, timeout=None, retries=0, max_concurrency=None, device=None, "
    "retry_on=<class 'Exception'>, hedge_after=None)",
    "load": "(source, *, tags=None, inputs=None, outputs=None, fallback=None, device=None,"
    " outside_assets=False)",
    "map": "(fn, items, *, limit=None)",
    "override": "(fakes, /)",
    "parse": "(text)",
    "ready_chain": "()",
    "recover": "(value, *, default=None, handler=None, on=<class 'Exception'>)",
    "remaining": "()",
    "save": "(source, path)",
    "to_mlir": "(source)",
    "while_loop": "(condition, body, state)",
}
BASES = {
    "Cancelled": Exception,
    "KernelError": Exception,
    "Overloaded": Exception,
    "Program": object,
    "ProgramError": ValueError,
    "TraceWarning": UserWarning,
}


def test_these_are_all_the_public_names():
    assert set(asyncrt.__all__) == {name.partition(".")[0] for name in [*FUNCTIONS, *BASES]}
    for name, base in BASES.items():
        assert getattr(asyncrt, name).__bases__ == (base,)


@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_signature_is_as_released(name):
    thing = asyncrt
    for part in name.split("."):
        thing = getattr(thing, part)
    parameters = inspect.signature(thing).parameters.values()
    bare = inspect.Signature([each.replace(annotation=each.empty) for each in parameters])
    assert str(bare) == FUNCTIONS[name]


def test_importing_asyncrt_loads_no_heavy_library():
    script = "import sys, asyncrt; asyncrt.function; asyncrt.kernel; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"numpy", "google.protobuf", "tensorflow", "distributed"} & set(modules)
