"""Several processes on one pair of ports."""

import os
import re
import signal
import subprocess

from tests.serve import gate, models
from tests.serve.processes import COMMAND, GATE, eventually, post, read_reply


def workers_with(server, text):
    return [int(pid) for pid in re.findall(rf"\[(\d+)\] INFO {text}", server.log())]


def answered(server, model):
    name = f'asyncrt_requests_total{{model="{model}",version="1",api="predict",protocol="rest"'
    return server.metrics()[name + ',status="OK"}']


def test_workers_share_the_ports_a_reload_and_their_counts_and_one_is_replaced(serve, tmp_path):
    first, second = gate.write(tmp_path / "first.mlir"), models.affine(tmp_path / "b/1", 2).parent
    quick = "--file_system_poll_wait_seconds=0.02"
    server = serve(first, GATE, quick, "--workers=2", "--allow_reload_config_request")
    ports = [f"--port={server.grpc_port}", f"--rest_api_port={server.http_port}"]
    rival = subprocess.run(
        [*COMMAND, second, *ports, "--workers=2"], capture_output=True, timeout=60
    )
    assert (rival.returncode, b"cannot listen on" in rival.stderr) == (2, True)

    entries = [
        {"name": name, "base_path": str(path), "model_platform": "tensorflow"}
        for name, path in (("first", first), ("b", second))
    ]
    server.rpc("HandleReloadConfigRequest", config={"model_config_list": {"config": entries}})
    assert [server.predict("b", inputs=0) for _ in range(30)] == [2] * 30
    assert answered(server, "b") == 30

    # The replacement must find the reloaded list, and a way round the version that is broken.
    (second / "2").mkdir()
    server.logged("b version 2 failed")
    victim, _ = workers_with(server, "b version 1 is available")
    os.kill(victim, signal.SIGKILL)
    eventually(lambda: len(workers_with(server, "b version 1 is available")) == 3)
    assert [server.predict("b", inputs=0) for _ in range(30)] == [2] * 30
    assert answered(server, "b") == 60
    assert server.metrics()['asyncrt_model_available{model="b",version="1"}'] == 2

    with gate.Gate() as door, server.connect() as client, client.makefile("rb") as replies:
        client.sendall(post("/v1/models/first:predict", {"inputs": door.port}))
        with door.arrival():
            server.process.terminate()
            eventually(lambda: not server.is_listening())
        assert read_reply(replies)[0] == 200
    assert server.process.wait(60) == 0
    assert "Traceback" not in server.log()


def test_workers_end_when_their_supervisor_is_killed(serve, tmp_path):
    server = serve(models.affine(tmp_path / "m", 1), "--workers", "2")
    server.stop(signal.SIGKILL)
    eventually(lambda: len(workers_with(server, "m version 1 is unloaded")) == 2)
    assert not server.is_listening()


def test_a_model_that_cannot_load_stops_the_supervisor(serve, tmp_path):
    (tmp_path / "bad.mlir").write_text("func.func @main( {")
    server = serve(tmp_path / "bad.mlir", "--workers=2", wait=False)
    assert server.process.wait(60) == 2
    assert "bad.mlir:1:" in server.log() and "Traceback" not in server.log()
