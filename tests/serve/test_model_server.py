"""`ModelServer` inside a service: mounted, called from kernels, warmed up and freed."""

import asyncio
import contextlib
import gc
import gzip
import itertools
import json
import os
import weakref

import httpx
import numpy as np
import pytest
from fastapi import FastAPI

import asyncrt
from asyncrt.serve.messages import API_SCHEMA, VERSION_SCHEMA
from tests.serve import gate, models
from tests.serve.models import new
from tests.serve.processes import samples, spec, tensors

SCALARS = """
func.func @add(%a: i32, %b: i32) -> i32 {
  %sum = tfrt.add.i32 %a, %b
  tfrt.return %sum : i32
}
"""
COUNTING = """
func.func @count(%n: i32) -> i32 {
  %zero = tfrt.constant.i32 0
  %total = tfrt.repeat.i32 %n, %zero : i32 {
    %one = tfrt.constant.i32 1
    %next = tfrt.add.i32 %zero, %one
    tfrt.return %next : i32
  }
  tfrt.return %total : i32
}
"""


def client_of(app):
    return httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://test")


async def until(condition):
    async with asyncio.timeout(60):
        while not await condition():
            await asyncio.sleep(0.01)


def logged(kind, message, **fields):
    request = new(API_SCHEMA, message, **fields).SerializeToString()
    log = VERSION_SCHEMA.new("PredictionLog", **{kind: {"request": request}})
    return models.record(log.SerializeToString())


def adding(*amounts):
    add = spec("another name", signature_name="add")
    return logged(
        "predict_log", "PredictRequest", model_spec=add, inputs=tensors(x=np.float32(amounts))
    )


async def test_it_can_be_mounted_and_its_models_called_from_a_kernel(tmp_path):
    base = models.affine(tmp_path / "m/1", 1).parent
    server = asyncrt.ModelServer({"a/b": base}, file_system_poll_wait_seconds=0.01)
    model = server["a/b"]["serving_default"]

    @asyncrt.kernel
    async def score(x):
        return (await model(x=[x]))["y"].numpy().item()

    @asyncrt.function
    def handle(x):
        return score(x)

    async def is_swapped():
        return await handle(0) == 2

    app = FastAPI()
    app.mount("/in/side", server)
    async with server, client_of(app) as client:
        assert list(server) == ["a/b"] and await handle(0) == 1
        models.affine(base / "2", 2)
        await until(is_swapped)
        reply = await client.post("/in/side/v1/models/a%2Fb:predict", json={"instances": [1]})
        assert reply.json() == {"predictions": [3]}
        assert 'protocol="python"' in (await client.get("/in/side/metrics")).text
        with pytest.raises(ValueError, match="does not fit"):
            await model(x=[[1]])
        with pytest.raises(asyncrt.KernelError, match="no signature 'absent'"):
            await server["a/b"]["absent"]()
        with pytest.raises(KeyError, match="no model is named 'c'"):
            server["c"]
    with pytest.raises(RuntimeError, match="async with"):
        await model(x=[1])


async def test_a_deadline_cancels_a_call_whether_it_is_its_own_or_its_callers(tmp_path):
    server = asyncrt.ModelServer(gate.write(tmp_path / "m.mlir"))
    model = server["m"]["main"]

    @asyncrt.function
    async def handle(x):
        return await model(x)

    async with server:
        assert list(server["m"]) == ["main", "serving_default"]
        assert (await model.options(timeout=60, priority=1)([0]))["result0"].numpy() == [0]
        for function in (model, handle):
            with gate.Gate() as door:
                with pytest.raises(TimeoutError):
                    await function.options(timeout=0.05)(np.int32(door.port))
                for held in door.arrivals_so_far():
                    assert await asyncio.to_thread(gate.was_cancelled, held)


async def test_as_an_app_it_opens_with_the_lifespan_and_cancels_for_a_client_that_leaves(tmp_path):
    server = asyncrt.ModelServer(gate.write(tmp_path / "m.mlir"))
    events, replies, incoming = asyncio.Queue(), asyncio.Queue(), asyncio.Queue()
    lifespan = asyncio.create_task(server({"type": "lifespan"}, events.get, replies.put))
    events.put_nowait({"type": "lifespan.startup"})
    assert await replies.get() == {"type": "lifespan.startup.complete"}
    with gate.Gate() as door:
        scope = {"type": "http", "method": "POST", "path": "/v1/models/m:predict", "headers": []}
        incoming.put_nowait(
            {"type": "http.request", "body": json.dumps({"inputs": door.port}).encode()}
        )
        request = asyncio.create_task(server(scope, incoming.get, replies.put))
        held = await asyncio.to_thread(door.arrival)
        incoming.put_nowait({"type": "http.disconnect"})
        assert await asyncio.to_thread(gate.was_cancelled, held)
        await request
    events.put_nowait({"type": "lifespan.shutdown"})
    assert await replies.get() == {"type": "lifespan.shutdown.complete"}
    await lifespan


async def test_as_an_app_it_refuses_a_body_that_trickles(tmp_path, monkeypatch):
    monkeypatch.setattr("asyncrt.serve.asgi.monotonic", itertools.count(step=5).__next__)

    async def trickle():
        for _ in range(100):
            await asyncio.sleep(0)
            yield b" "

    async with asyncrt.ModelServer(models.affine(tmp_path / "m", 1)) as server:
        reply = await client_of(server).post("/v1/models/m:predict", content=trickle())
        assert reply.status_code == 408


async def test_as_an_app_it_limits_a_body(tmp_path, monkeypatch):
    monkeypatch.setenv("ASYNCRT_MAX_REQUEST_BYTES", "10")

    async def chunks():
        while True:
            yield b" "

    async with (
        asyncrt.ModelServer(models.affine(tmp_path / "m", 1)) as server,
        client_of(server) as client,
    ):
        for content in (b" " * 11, chunks()):
            assert (await client.post("/v1/models/m:predict", content=content)).status_code == 413


async def test_a_programs_functions_are_signatures(tmp_path):
    (tmp_path / "sums.mlir").write_text(SCALARS)
    asyncrt.save(asyncrt.parse(SCALARS), tmp_path / "sums.bef")
    paths = {suffix: tmp_path / f"sums.{suffix}" for suffix in ("mlir", "bef")}
    async with asyncrt.ModelServer(paths) as server, client_of(server) as client:
        reply = await client.post("/v1/models/mlir:predict", json={"inputs": {"a": 1, "b": 2}})
        assert reply.json() == {"outputs": 3}
        reply = await client.post("/v1/models/mlir:predict", json={"inputs": {"a": [1], "b": 2}})
        assert reply.status_code == 400
        described = (await client.get("/v2/models/bef")).json()
        assert described["outputs"] == [{"name": "result0", "datatype": "INT32", "shape": []}]
        inputs = [{**each, "data": [4]} for each in described["inputs"]]
        reply = await client.post("/v2/models/bef/infer", json={"inputs": inputs})
        assert reply.json()["outputs"][0]["data"] == [8]
        assert int((await server["mlir"]["add"](1, b=2))["result0"]) == 3


async def test_undeclared_shapes_give_the_ops_own_answer_on_every_tier(tmp_path, tier, monkeypatch):
    monkeypatch.setenv("ASYNCRT_NATIVE", tier)
    async with (
        asyncrt.ModelServer(models.several(tmp_path / "m")) as server,
        client_of(server) as client,
    ):

        async def ask(signature, inputs):
            body = {"signature_name": signature, "inputs": inputs}
            return (await client.post("/v1/models/m:predict", json=body)).json().get("outputs")

        for _ in range(3):
            assert await ask("product", [[1, 2]]) == [[21]]
            for unfit in ([[1, 2, 3]], [[1]], [1, 2], 1, [], [[[1, 2]]]):
                assert await ask("product", unfit) is None
            assert await ask("total", [[1, 2], [3, 4]]) == [4, 6]
            assert await ask("", {"a": [[[1]]], "n": 1}) == {"twice": [[[2]]], "next": 2}


async def test_machine_code_takes_undeclared_shapes_as_numpy_does(tmp_path, monkeypatch):
    pytest.importorskip("llvmlite")
    graph = models.Graph()
    x = graph.input(dims=(-1, 2))
    scaled = graph.op("Mul", x, graph.constant([2, 3]), T=models.FLOAT)
    y = graph.op("Relu", graph.op("Neg", scaled, T=models.FLOAT), T=models.FLOAT)
    graph.signature("serving_default", {"x": x}, {"y": y})
    path = graph.save(tmp_path / "m")
    monkeypatch.setenv("ASYNCRT_COMPILE", "auto")
    monkeypatch.setenv("ASYNCRT_NATIVE", "always")
    async with asyncrt.ModelServer(path) as server, client_of(server) as client:
        for shape in [(1, 2), (1, 3), (2,), (), (1, 1), (3, 1, 2), (0,), (1, 0), (1, 2)]:
            given = -np.ones(shape)
            reply = await client.post("/v1/models/m:predict", json={"inputs": given.tolist()})
            if shape[-1:] in [(3,), (0,)]:
                assert reply.status_code == 400
            else:
                assert reply.json() == {"outputs": np.multiply(-given, [2, 3]).tolist()}
        assert server._service.manager.model("m").latest._runtime.stats()["native"]["regions"] > 1


@pytest.mark.parametrize(
    ("settings", "total"),
    [
        ({}, 11),
        ({"num_request_iterations_for_warmup": 0}, 11),
        ({"num_request_iterations_for_warmup": 3}, 33),
        ({"enable_model_warmup": False}, 0),
    ],
)
async def test_warm_up_runs_before_the_first_request_and_its_effects_stay(
    tmp_path, settings, total
):
    models.write_warm_up(models.counter(tmp_path / "m"), adding(1) + adding(4, 6))
    async with asyncrt.ModelServer(tmp_path / "m", **settings) as server:
        assert (await server["m"][""](x=[0]))["y"].numpy() == [total]


async def test_warm_up_takes_every_kind_of_request_and_is_counted(tmp_path):
    given = {
        "example_list": {
            "examples": [{"features": {"feature": {"x": {"float_list": {"value": [1]}}}}}]
        }
    }
    regress = spec("", signature_name="regress")
    tasks = [{"model_spec": regress, "method_name": models.REGRESS}]
    records = [
        logged("classify_log", "ClassificationRequest", input=given),
        logged("regress_log", "RegressionRequest", model_spec=regress, input=given),
        logged("multi_inference_log", "MultiInferenceRequest", tasks=tasks, input=given),
    ]
    models.write_warm_up(models.examples(tmp_path / "m"), b"".join(records))
    (tmp_path / "monitoring").write_text('prometheus_config { enable: true, path: "/metrics" }')
    server = asyncrt.ModelServer(tmp_path / "m", monitoring_config_file=tmp_path / "monitoring")
    async with server, client_of(server) as client:
        counted = samples((await client.get("/metrics")).text)
    labels = f'{{model_path="{tmp_path / "m"}",status="OK"}}'
    assert counted[f":tensorflow:serving:model_warmup_records_read{labels}"] == 3
    assert counted['asyncrt_model_available{model="m",version="1"}'] == 1


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (lambda: adding(1) + logged("predict_log", "PredictRequest"), "request 2 .*'x' is missing"),
        (lambda: adding(1)[:-1], "cut short"),
        (lambda: adding(1).replace(b"add", b"sub"), "corrupt"),
        (lambda: gzip.compress(adding(1)), "compressed"),
        (lambda: adding(1) * 1001, "more than 1000 records"),
        (lambda: logged("session_run_log", "PredictRequest"), "session_run_log cannot be run"),
    ],
)
async def test_a_bad_warm_up_file_fails_the_load(tmp_path, content, complaint):
    models.write_warm_up(models.counter(tmp_path / "m"), content())
    with pytest.raises(asyncrt.ProgramError, match=complaint):
        async with asyncrt.ModelServer(tmp_path / "m"):
            pass


async def test_another_process_reads_a_large_version_once_there_are_requests(tmp_path, monkeypatch):
    def publish(number, weights):
        graph = models.Graph()
        x = graph.input(dims=(-1,))
        y = graph.op("Mul", x, graph.constant(weights), T=models.FLOAT)
        graph.signature("serving_default", {"x": x}, {"y": y})
        return graph.save(tmp_path / str(number))

    async def newest():
        return (await client.get("/v1/models/m")).json()["model_version_status"][0]

    async def has_settled(number):
        entry = await newest()
        return entry["version"] == str(number) and entry["state"] in ("AVAILABLE", "END")

    weights = np.arange(300_000, dtype=np.float32)
    publish(1, -weights)
    settings = {"file_system_poll_wait_seconds": 0.01, "max_num_load_retries": 0}
    async with (
        asyncrt.ModelServer({"m": tmp_path}, **settings) as server,
        client_of(server) as client,
    ):
        monkeypatch.delattr("asyncrt.serve.models.reading.read_program")  # in this process only
        publish(2, weights)
        await until(lambda: has_settled(2))
        np.testing.assert_array_equal((await server["m"][""](x=[1]))["y"].numpy(), weights)
        broken = publish(0, weights)
        os.truncate(broken / "saved_model.pb", 1_100_000)
        broken.rename(tmp_path / "3")
        await until(lambda: has_settled(3))
        assert "cut short" in (await newest())["status"]["error_message"]


async def test_a_backlog_of_work_on_the_loop_does_not_hold_up_another_model(tmp_path):
    (tmp_path / "count.mlir").write_text(COUNTING)
    paths = dict.fromkeys(["busy", "other"], tmp_path / "count.mlir")
    async with asyncrt.ModelServer(paths) as server:
        backlog = [asyncio.create_task(server["busy"]["count"](2**31 - 1)) for _ in range(64)]
        await asyncio.sleep(0)
        call, turns = asyncio.create_task(server["other"]["count"](1)), 0
        while not call.done():
            await asyncio.sleep(0)
            turns += 1
        for task in backlog:
            task.cancel()
    assert int(call.result()["result0"]) == 1 and turns < 32


async def test_a_backlog_of_large_bodies_does_not_hold_up_another_model():
    from asyncrt.serve.offload import INLINE_WEIGHT, Offloader

    offloader, order = Offloader(), []

    async def convert(model, weight):
        order.append(await offloader.run(model, weight, str, model))

    # Real processes would answer in an order that depends on the machine.
    offloader._exchange = lambda weight, function, args: asyncio.sleep(0, function(*args))
    for weight in (INLINE_WEIGHT - 1, INLINE_WEIGHT):
        order.clear()
        await asyncio.gather(*(convert(model, weight) for model in ["busy"] * 50 + ["other"]))
        assert order.index("other") < 10


@pytest.mark.parametrize(("writes", "regions"), [(False, 1), (True, 0)])
async def test_a_stateless_model_is_compiled_before_it_serves(
    tmp_path, monkeypatch, writes, regions
):
    pytest.importorskip("llvmlite")
    monkeypatch.setenv("ASYNCRT_NATIVE", "auto")
    monkeypatch.setenv("ASYNCRT_COMPILE", "auto")
    graph = models.Graph()
    x = y = graph.input(dims=(-1, 2))
    for _ in range(4):
        y = graph.op("Tanh", y, T=models.FLOAT)
    if writes:
        count = graph.op("AssignAdd", graph.variable(0.0), graph.constant(1.0), T=models.FLOAT)
        y = graph.op("Mul", y, count, T=models.FLOAT)
    graph.signature("serving_default", {"x": x}, {"y": y})
    async with asyncrt.ModelServer(graph.save(tmp_path / "m")) as server:
        runtime = server._service.manager.model("m").latest._runtime
        assert runtime.stats()["native"]["regions"] == regions


async def test_an_old_version_is_freed_and_in_the_end_forgotten(tmp_path, monkeypatch):
    monkeypatch.setattr("asyncrt.serve.models.model._MOST_ENDED", 1)
    base = models.affine(tmp_path / "m/1", 1).parent
    server = asyncrt.ModelServer(base, file_system_poll_wait_seconds=0.01)

    async def states():
        listed = (await client.get("/v1/models/m")).json()["model_version_status"]
        return {int(entry["version"]): entry["state"] for entry in listed}

    with contextlib.ExitStack() as stack:
        gc.disable()
        stack.callback(gc.enable)
        async with server, client_of(server) as client:
            for number in (2, 3, 4):
                await server["m"][""](x=[1])
                await client.post("/v1/models/m:predict", json={"inputs": None})
                old = weakref.ref(server._service.manager.model("m").latest._loaded)
                models.affine(base / str(number), number)

                async def has_ended(number=number - 1):
                    return (await states())[number] == "END"

                await until(has_ended)
                assert old() is None
            assert await states() == {4: "AVAILABLE", 3: "END", 2: "END"}
            counted = samples((await client.get("/metrics")).text)
    answered = {
        n.split('"')[3]: v for n, v in counted.items() if n.endswith('"python",status="OK"}')
    }
    assert answered == {"": 1, "2": 1, "3": 1}
