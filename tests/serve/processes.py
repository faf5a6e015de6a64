"""`asyncrt serve` as a real process, with a client for each of its ports."""

import contextlib
import http.client
import itertools
import json
import os
import re
import signal
import socket
import subprocess
import sys
import time

from asyncrt.serve.apis.oip_messages import OIP_SCHEMA
from asyncrt.serve.messages import API_SCHEMA
from asyncrt.values.tensor import as_array
from asyncrt.values.tensor_proto import tensor_to_message
from tests.serve.models import new
from tests.support import ROOT

PATIENCE = 60
COMMAND = [sys.executable, "-m", "asyncrt", "serve"]
GATE = f"--kernels={ROOT / 'tests/serve/gate.py'}"
_numbers = itertools.count()


def free_ports(count):
    with contextlib.ExitStack() as stack:
        held = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [each.getsockname()[1] for each in held]


def eventually(condition):
    """Return the first true result. Another process gives no event to wait for."""
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came to hold"
        time.sleep(0.01)
    return result


def samples(page):
    """Return the value of each sample on a page of metrics, by the text before it."""
    lines = (line.rpartition(" ") for line in page.splitlines() if not line.startswith("#"))
    return {name: float(value) for name, _, value in lines}


def spec(name, version=None, **fields):
    return {"name": name, **fields} | ({} if version is None else {"version": {"value": version}})


def tensors(**arrays):
    return {name: tensor_to_message(as_array(array)) for name, array in arrays.items()}


class Server:
    def __init__(self, folder, *args, env=None, wait=True):
        self.grpc_port, self.http_port = free_ports(2)
        self._log = folder / f"server-{next(_numbers)}.log"
        self._channel = None
        ports = [f"--port={self.grpc_port}", f"--rest_api_port={self.http_port}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(
                [*COMMAND, *ports, *map(str, args)],
                stdout=log,
                stderr=log,
                env={**os.environ, "PYTHONWARNINGS": "error", **(env or {})},
            )
        self._wait = wait

    def __enter__(self):
        try:
            if self._wait:
                self.logged("Serving ")
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        if self._channel is not None:
            self._channel.close()
        self.process.terminate()
        try:
            self.process.wait(PATIENCE)
        finally:
            self.process.kill()

    def log(self):
        return self._log.read_text()

    def logged(self, pattern):
        def look():
            ended = self.process.poll() is not None
            found = re.search(pattern, self.log())
            assert found or not ended, self.log()
            return found

        return eventually(look)

    def stop(self, number=signal.SIGTERM):
        self.process.send_signal(number)
        return self.process.wait(PATIENCE)

    def connect(self):
        return socket.create_connection(("127.0.0.1", self.http_port), PATIENCE)

    def is_listening(self):
        with contextlib.suppress(ConnectionError), self.connect():
            return True
        return False

    def http(self, path, body=None, headers=None, method=None):
        """GET, or POST if there is a body. Return the status, the headers and the content."""
        if body is not None and not isinstance(body, bytes):
            body = json.dumps(body).encode()
        client = http.client.HTTPConnection("127.0.0.1", self.http_port, PATIENCE)
        with contextlib.closing(client):
            client.request(method or ("GET" if body is None else "POST"), path, body, headers or {})
            reply = client.getresponse()
            return reply.status, reply.headers, reply.read()

    def json(self, path, body=None, headers=None):
        status, fields, content = self.http(path, body, headers)
        assert (status, fields["content-type"]) == (200, "application/json"), content
        return json.loads(content)

    def error(self, path, body=None, headers=None, method=None):
        """Return the status and the message of a refusal."""
        status, _, content = self.http(path, body, headers, method)
        reply = json.loads(content)
        assert list(reply) == ["error"], reply
        return status, reply["error"]

    def predict(self, model, **body):
        (value,) = self.json(f"/v1/models/{model}:predict", body).values()
        return value

    def states(self, model):
        listed = self.json(f"/v1/models/{model}")["model_version_status"]
        return {int(entry["version"]): entry["state"] for entry in listed}

    def metrics(self, path="/metrics"):
        return samples(self.http(path)[2].decode())

    @property
    def channel(self):
        import grpc

        if self._channel is None:
            options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
            self._channel = grpc.insecure_channel(f"127.0.0.1:{self.grpc_port}", options)
        return self._channel

    def stub(self, method, channel=None):
        """Return a callable for a gRPC method, and a maker of its request's bytes."""
        for schema in (API_SCHEMA, OIP_SCHEMA):
            for service, methods in schema.services.items():
                if method in methods:
                    request, reply = methods[method]
                    stub = (channel or self.channel).unary_unary(
                        f"/{schema.package}.{service}/{method}",
                        response_deserializer=lambda data: schema.parse(reply, data),  # noqa: B023
                    )
                    return stub, lambda **f: new(schema, request, **f).SerializeToString()  # noqa: B023
        raise KeyError(method)

    def rpc(self, method, data=None, timeout=PATIENCE, channel=None, **fields):
        stub, serialize = self.stub(method, channel)
        return stub(serialize(**fields) if data is None else data, timeout=timeout)

    def rpc_error(self, method, data=None, **fields):
        """Return the name of the code and the message of a refusal."""
        import grpc

        try:
            reply = self.rpc(method, data, **fields)
        except grpc.RpcError as error:
            return error.code().name, error.details()
        raise AssertionError(f"{method} gave {reply}")


def read_reply(stream):
    """Read one response from a socket's file. Return its status, headers and content."""
    status = int(stream.readline().split()[1])
    headers = http.client.parse_headers(stream)
    return status, headers, stream.read(int(headers.get("content-length", 0)))


def post(path, body, *headers):
    """Return the bytes of a request."""
    body = body if isinstance(body, bytes) else json.dumps(body).encode()
    lines = [f"POST {path} HTTP/1.1", "Host: test", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body
