"""Deadlines, overload, limits, TLS and shutdown, on real processes."""

import contextlib
import gzip
import http.client
import json
import os
import shutil
import signal
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from tests.serve import gate, models
from tests.serve.processes import GATE, Server, eventually, post, read_reply, spec, tensors

HELD, HALF = "/v1/models/held:predict", "/v1/models/half:predict"
LIMITS = {
    "ASYNCRT_MAX_REQUEST_BYTES": "100000",
    "ASYNCRT_MAX_INFLATED_BYTES": "200000",
}


def two_models(folder):
    held, half = gate.write(folder / "held.mlir"), models.affine(folder / "half" / "1", 2, 0.5)
    (folder / "models.config").write_text(models.config_text(held=held, half=half.parent))
    return f"--model_config_file={folder / 'models.config'}", GATE


@pytest.fixture(scope="module")
def tight(tmp_path_factory):
    """A server with small limits."""
    folder = tmp_path_factory.mktemp("tight")
    with Server(
        folder, *two_models(folder), "--max_in_flight=1", "--max_queued=1", env=LIMITS
    ) as server:
        yield server
        assert "Traceback" not in server.log()


@pytest.fixture
def door():
    with gate.Gate() as opened:
        yield opened


@contextlib.contextmanager
def connection(server):
    with server.connect() as client, client.makefile("rb") as replies:
        yield client, replies


def grpc_future(server, port, timeout=60):
    stub, serialize = server.stub("Predict")
    request = serialize(model_spec=spec("held"), inputs=tensors(x=np.int32(port)))
    return stub.future(request, timeout=timeout)


def count(server, protocol, status):
    labels = f'model="held",version="1",api="predict",protocol="{protocol}",status="{status}"'
    return server.metrics().get(f"asyncrt_requests_total{{{labels}}}", 0)


def test_a_client_that_leaves_cancels_its_work(tight, door):
    with tight.connect() as client:
        client.sendall(post(HELD, {"inputs": door.port}))
        held = door.arrival()
    assert gate.was_cancelled(held)
    future = grpc_future(tight, door.port)
    held = door.arrival()
    future.cancel()
    assert gate.was_cancelled(held)
    eventually(lambda: count(tight, "rest", "CANCELLED") == count(tight, "grpc", "CANCELLED") == 1)


def test_a_deadline_cancels_the_work(serve, tmp_path, door):
    server = serve(*two_models(tmp_path), "--rest_api_timeout_in_ms=100")
    assert server.error(HELD, {"inputs": door.port})[0] == 504
    assert server.rpc("ServerLive").live
    assert grpc_future(server, door.port, 0.1).code().name == "DEADLINE_EXCEEDED"
    inputs = [
        {"name": "x", "datatype": "INT32", "shape": [], "contents": {"int_contents": [door.port]}}
    ]
    timeout = {"timeout": {"int64_param": 1000}}
    code, _ = server.rpc_error("ModelInfer", model_name="held", inputs=inputs, parameters=timeout)
    assert code == "DEADLINE_EXCEEDED"
    # Nobody opens the gate, so the requests can only have left the model by being cancelled.
    eventually(lambda: not server.metrics()['asyncrt_requests_in_flight{model="held",version="1"}'])
    for held in door.arrivals_so_far():
        assert gate.was_cancelled(held)


def test_a_full_queue_refuses_at_once_and_other_models_still_answer(tight, door):
    running = grpc_future(tight, door.port)
    with door.arrival():
        waiting = grpc_future(tight, 0)
        eventually(lambda: tight.metrics()['asyncrt_requests_queued{model="held",version="1"}'])
        assert tight.error(HELD, {"inputs": 0})[0] == 503
        assert tight.error(HELD, b"refused before it is read")[0] == 503
        assert tight.json("/v2/models/held/ready")["ready"]
        assert grpc_future(tight, 0).code().name == "UNAVAILABLE"
        assert tight.predict("half", inputs=2) == 3
    assert running.code().name == waiting.code().name == "OK"


def test_pipelined_requests_are_answered_in_order(tight, door):
    with connection(tight) as (client, replies):
        bodies = [(HELD, door.port), (HALF, 2), (HALF, 4)]
        client.sendall(b"".join(post(path, {"inputs": x}) for path, x in bodies) + b"nonsense\r\n")
        door.arrival().close()
        assert [json.loads(read_reply(replies)[2])["outputs"] for _ in bodies] == [door.port, 3, 4]
        status, _, content = read_reply(replies)
        assert (status, replies.read()) == (400, b"") and b"bad HTTP" in content


def test_the_habits_of_real_clients(tight):
    with connection(tight) as (client, replies):
        head, _, body = post(HALF, {"inputs": 2}, "Expect: 100-continue").partition(b"\r\n\r\n")
        client.sendall(head + b"\r\n\r\n")
        assert read_reply(replies)[0] == 100
        client.sendall(body)
        assert read_reply(replies)[2] == b'{"outputs":3.0}'
        chunked = f"POST {HALF} HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
        for request in (
            f'{chunked}5\r\n{{"inp\r\n7\r\nuts":2}}\r\n0\r\n\r\n'.encode(),
            post(HALF, {"inputs": 2}, "Connection: Upgrade, HTTP2-Settings", "Upgrade: h2c"),
            post(f"http://test{HALF}", {"inputs": 2}),
            post(HALF, {"inputs": 2}, "Connection: keep-alive").replace(b"HTTP/1.1", b"HTTP/1.0"),
            post(HALF, {"inputs": 2}, "Connection: close"),
        ):
            client.sendall(request)
            assert read_reply(replies)[2] == b'{"outputs":3.0}'
        assert replies.read() == b""


@pytest.mark.parametrize(
    ("sent", "status", "words"),
    [
        (b"POST /v1/x HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", 413, b"MAX_REQUEST_BYTES"),
        (post(HALF, b" " * 3_000_000), 413, b"MAX_REQUEST_BYTES"),
        (
            b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\nfffff\r\n" + b" " * 100_001,
            413,
            b"body",
        ),
        (post(HALF, gzip.compress(b" " * 200_001), "Content-Encoding: gzip"), 413, b"MAX_INFLATED"),
        (b"GET / HTTP/1.1\r\nLong: " + b"x" * 1_000_000, 431, b"headers"),
        (b"GET / HTTP/1.1\r\n" + b"Many: x\r\n" * 20_000 + b"\r\n", 431, b"headers"),
        (b"GET /" + b"x" * 1_000_000, 431, b"headers"),
        (b"\x16\x03\x01 not HTTP", 400, b"bad HTTP"),
        (b"CONNECT test:1 HTTP/1.1\r\n\r\n", 400, b"bad HTTP"),
        (post(HALF, b"{}", "Content-Length: 3"), 400, b"bad HTTP"),
        (b"OPTIONS * HTTP/1.1\r\n\r\n", 404, b"no route"),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_request_past_a_limit_is_refused_before_it_ends(tight, sent, status, words):
    with connection(tight) as (client, replies):
        client.sendall(sent)
        got, _, content = read_reply(replies)
    assert (got, words in content) == (status, True), content
    assert tight.predict("half", inputs=2) == 3


def test_connections_that_arrive_together_are_answered_even_if_a_drain_begins(serve, tmp_path):
    server = serve(models.affine(tmp_path / "m", 1))
    with contextlib.ExitStack() as stack:
        server.process.send_signal(signal.SIGSTOP)
        try:
            clients = [stack.enter_context(connection(server)) for _ in range(40)]
            for client, _ in clients:
                client.sendall(post("/v1/models/m:predict", {"inputs": 1}))
            server.process.terminate()
        finally:
            server.process.send_signal(signal.SIGCONT)
        assert [read_reply(replies)[0] for _, replies in clients] == [200] * 40
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log()


def test_a_client_that_never_ends_its_request_is_dropped(serve, tmp_path):
    server = serve(models.affine(tmp_path / "m", 1), env={"ASYNCRT_MAX_CLIENT_SECONDS": "0"})
    with connection(server) as (_, replies):
        assert replies.read() == b""


def test_a_grpc_message_has_the_limit_of_a_body_even_if_it_is_compressed(tight):
    import grpc

    stub, serialize = tight.stub("Predict")
    request = serialize(model_spec=spec("half"), inputs=tensors(x=np.zeros(30_000, np.float32)))
    for compression in (None, grpc.Compression.Gzip):
        future = stub.future(request, timeout=60, compression=compression)
        assert future.code().name == "RESOURCE_EXHAUSTED"
    assert "ASYNCRT_MAX_REQUEST_BYTES" in future.details()  # So the library did not inflate it.


def test_a_channel_argument_limits_an_inflated_message_too(serve, tmp_path):
    argument = "--grpc_channel_arguments=grpc.max_receive_message_length=1000"
    server = serve(models.affine(tmp_path / "m", 1), argument)
    code, message = server.rpc_error("Predict", gzip.compress(bytes(1001)))
    assert code == "RESOURCE_EXHAUSTED" and "1,000 bytes" in message


def test_large_messages_and_inflated_bodies_share_a_bound_on_memory(serve, tmp_path, door):
    server = serve(*two_models(tmp_path), env=dict.fromkeys(LIMITS, "1000000"))
    body = gzip.compress(json.dumps({"inputs": door.port}).encode().ljust(900_000))
    large = {"model_spec": spec("half"), "inputs": tensors(x=np.zeros(200_000, np.float32))}
    with contextlib.ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(server.connect()).sendall(
                post(HELD, body, "Content-Encoding: gzip")
            )
            stack.enter_context(door.arrival())
        assert server.error(HALF, body, {"Content-Encoding": "gzip"})[0] == 503
        assert server.rpc_error("Predict", **large)[0] == "UNAVAILABLE"
        assert server.predict("half", inputs=[2]) == [3]
    in_flight = 'asyncrt_requests_in_flight{model="held",version="1"}'
    eventually(lambda: not server.metrics()[in_flight])
    for _ in range(6):
        assert len(server.rpc("Predict", **large).outputs["y"].float_val) == 200_000


def test_a_burst_of_grpc_calls_is_answered_in_full(tight):
    stub, _ = tight.stub("ServerLive")
    assert stub(b"", timeout=60).live
    tight.process.send_signal(signal.SIGSTOP)
    try:
        futures = [stub.future(b"", timeout=120) for _ in range(3000)]
    finally:
        tight.process.send_signal(signal.SIGCONT)
    assert {future.code().name for future in futures} == {"OK"}


def test_a_health_watcher_hears_of_a_drain_and_does_not_prolong_it(serve, tmp_path):
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    server = serve(models.affine(tmp_path / "m", 1), "--drain_seconds=1000")
    watch = health_pb2_grpc.HealthStub(server.channel).Watch(health_pb2.HealthCheckRequest())
    assert next(watch).status == health_pb2.HealthCheckResponse.SERVING
    server.process.terminate()
    assert [reply.status for reply in watch] == [health_pb2.HealthCheckResponse.NOT_SERVING]
    assert server.process.wait(60) == 0


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 130)])
def test_a_signal_drains_the_requests_that_have_begun(serve, tmp_path, door, number, status):
    server = serve(*two_models(tmp_path))
    with connection(server) as (client, replies), connection(server) as (_, idle):
        client.sendall(post(HELD, {"inputs": door.port}))
        future = grpc_future(server, door.port)
        with door.arrival(), door.arrival():
            server.process.send_signal(number)
            eventually(lambda: not server.is_listening())
            assert idle.read() == b""
        code, headers, _ = read_reply(replies)
        assert (code, headers["connection"], future.code().name) == (200, "close", "OK")
    assert server.process.wait(60) == status
    assert "Traceback" not in server.log()


def test_draining_has_a_limit(serve, tmp_path, door):
    server = serve(*two_models(tmp_path), "--drain_seconds=0.1")
    with server.connect() as client:
        client.sendall(post(HELD, {"inputs": door.port}))
        future = grpc_future(server, door.port)
        with door.arrival(), door.arrival():
            assert server.stop() == 0
    assert future.code().name != "OK"
    assert "Traceback" not in server.log()


@pytest.mark.skipif(not Path("/proc/thread-self/children").exists(), reason="needs Linux's /proc")
def test_small_requests_are_answered_while_a_large_body_is_decoded(serve, tmp_path):
    server = serve(models.several(tmp_path / "m"))
    large = {"signature_name": "total", "inputs": [0.5] * 100_000}
    assert server.predict("m", **large) == 50_000
    pid = server.process.pid
    helper = int(Path(f"/proc/{pid}/task/{pid}/children").read_text())
    os.kill(helper, signal.SIGSTOP)
    with ThreadPoolExecutor() as pool:
        try:
            decoding = pool.submit(server.predict, "m", **large)
            eventually(
                lambda: server.metrics()['asyncrt_requests_in_flight{model="m",version="1"}']
            )
            assert server.predict("m", signature_name="total", inputs=[2]) == 2
            assert not decoding.done()
        finally:
            os.kill(helper, signal.SIGCONT)
        assert decoding.result() == 50_000


@pytest.fixture(scope="module")
def pem(tmp_path_factory):
    """A self-signed certificate for 127.0.0.1, and its key."""
    if shutil.which("openssl") is None:
        pytest.skip("needs openssl")
    folder = tmp_path_factory.mktemp("tls")
    command = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test"
    command += " -addext subjectAltName=IP:127.0.0.1 -out cert.pem -keyout key.pem"
    subprocess.run(command.split(), cwd=folder, check=True, capture_output=True)
    return folder / "cert.pem", folder / "key.pem"


def is_live_over_tls(server, cert, *client_key_and_cert):
    import grpc

    credentials = grpc.ssl_channel_credentials(
        *(f.read_bytes() for f in (cert, *client_key_and_cert))
    )
    options = [("grpc.enable_http_proxy", 0)]
    with grpc.secure_channel(f"127.0.0.1:{server.grpc_port}", credentials, options) as channel:
        try:
            return server.rpc("ServerLive", channel=channel).live
        except grpc.RpcError:
            return False


def test_tls_on_both_ports(serve, tmp_path, pem):
    cert, key = pem
    server = serve(models.affine(tmp_path / "m", 1), f"--tls_cert={cert}", f"--tls_key={key}")
    context = ssl.create_default_context(cafile=cert)
    client = http.client.HTTPSConnection("127.0.0.1", server.http_port, timeout=60, context=context)
    with contextlib.closing(client):
        client.request("POST", "/v1/models/m:predict", b'{"inputs": 1}')
        assert client.getresponse().read() == b'{"outputs":2.0}'
    assert is_live_over_tls(server, cert)
    assert server.rpc_error("ServerLive")[0] == "UNAVAILABLE"
    with pytest.raises((ConnectionError, http.client.HTTPException)):
        server.http("/v2")


def test_the_ssl_config_file_guards_grpc_and_can_require_a_certificate(serve, tmp_path, pem):
    cert, key = pem
    fields = {"server_key": key, "server_cert": cert, "custom_ca": cert}
    lines = [f"{name}: {json.dumps(file.read_text())}" for name, file in fields.items()]
    (tmp_path / "ssl.config").write_text("\n".join([*lines, "client_verify: true"]))
    server = serve(models.affine(tmp_path / "m", 1), f"--ssl_config_file={tmp_path / 'ssl.config'}")
    assert is_live_over_tls(server, cert, key, cert)
    assert not is_live_over_tls(server, cert)
    assert server.predict("m", inputs=1) == 2
