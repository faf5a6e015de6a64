"""The life of versions, and changes to the list of models, on real processes."""

import json
import os
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from tests.serve import gate, models
from tests.serve.processes import GATE, eventually, post, read_reply, spec, tensors

QUICK = "--file_system_poll_wait_seconds=0.02"
ALL = "model_version_policy { all {} }"


def label(number):
    return f'version_labels {{ key: "stable" value: {number} }}'


def withdraw(version):
    shutil.rmtree(version.rename(version.with_name("tmp-withdrawn")))


def rewrite(config, text):
    config.with_suffix(".new").write_text(text)
    os.replace(config.with_suffix(".new"), config)


def status(server, model, number):
    code, _, content = server.http(f"/v1/models/{model}/versions/{number}")
    entry = json.loads(content)["model_version_status"][0] if code == 200 else {"status": {}}
    return entry.get("state"), entry["status"].get("error_message")


def test_versions_are_swapped_and_rolled_back_without_a_failed_request(serve, tmp_path):
    base = models.affine(tmp_path / "m" / "9", 9).parent
    server = serve(base, QUICK)
    seen, stop = {"rest": [], "grpc": []}, threading.Event()

    def over_grpc():
        reply = server.rpc("Predict", model_spec=spec("m"), inputs=tensors(x=np.float32([0])))
        assert reply.outputs["y"].float_val == [reply.model_spec.version.value]
        return reply.model_spec.version.value

    def load(answers, ask):
        while not stop.is_set():
            if [answer := ask()] != answers[-1:]:
                answers.append(answer)

    def served(number):
        return all(answers[-1:] == [number] for answers in seen.values()) or any(
            client.done() for client in clients
        )

    with ThreadPoolExecutor() as pool:
        asks = {"rest": lambda: server.predict("m", inputs=0), "grpc": over_grpc}
        clients = [pool.submit(load, seen[name], ask) for name, ask in asks.items()]
        try:
            eventually(lambda: served(9))
            models.affine(base / "00010", 10)
            eventually(lambda: served(10) and server.states("m") == {10: "AVAILABLE", 9: "END"})
            withdraw(base / "00010")
            eventually(lambda: served(9) and server.states("m") == {10: "END", 9: "AVAILABLE"})
        finally:
            stop.set()
    assert [client.exception() for client in clients] == [None, None]
    assert seen == {"rest": [9, 10, 9], "grpc": [9, 10, 9]}

    moved = base.rename(tmp_path / "unmounted")
    server.logged("cannot read")
    assert server.predict("m", inputs=0) == 9
    withdraw(moved / "9")
    moved.rename(base)
    eventually(lambda: server.states("m") == {10: "END", 9: "END"})
    assert server.error("/v1/models/m:predict", {"inputs": 0})[0] == 404
    assert server.http("/v2/health/ready")[0] == 400


def test_a_broken_version_leaves_the_old_one_serving_and_says_why(serve, tmp_path):
    base = models.affine(tmp_path / "m" / "1", 1).parent
    whole = (models.affine(tmp_path / "spare" / "2", 2) / "saved_model.pb").read_bytes()
    server = serve(base, QUICK, "--max_num_load_retries=2", "--load_retry_interval_micros=1000")
    (base / "2").mkdir()
    (base / "2" / "saved_model.pb").write_bytes(whole[:-9])
    eventually(lambda: status(server, "m", 2)[0] == "END")
    assert str(base / "2") in status(server, "m", 2)[1]
    failures = 'asyncrt_model_loads_total{model="m",version="2",status="INVALID_ARGUMENT"}'
    assert server.metrics()[failures] == 3
    assert server.predict("m", inputs=0) == 1
    assert server.error("/v1/models/m/versions/2:predict", {"inputs": 0})[0] == 404

    # Mending it in place does nothing, but it is tried again once it has gone and returned.
    (base / "2" / "saved_model.pb").write_bytes(whole)
    (base / "2").rename(tmp_path / "away")
    models.affine(base / "3", 3)
    eventually(lambda: server.states("m").get(3) == "AVAILABLE")
    (tmp_path / "away").rename(base / "2")
    withdraw(base / "3")
    eventually(lambda: server.states("m") == {3: "END", 2: "AVAILABLE", 1: "END"})
    assert status(server, "m", 2)[1] == ""


def test_no_port_opens_until_a_copy_that_is_under_way_has_finished(serve, tmp_path):
    base = tmp_path / "models" / "late"
    environment = {"MODEL_NAME": "late", "MODEL_BASE_PATH": str(base.parent)}
    retries = ["--max_num_load_retries=100000", "--load_retry_interval_micros=20000"]
    server = serve(QUICK, *retries, env=environment, wait=False)
    server.logged("cannot read")
    (base / "1").mkdir(parents=True)
    server.logged("trying again")
    assert not server.is_listening()
    (models.affine(tmp_path / "spare" / "1", 5) / "saved_model.pb").rename(
        base / "1/saved_model.pb"
    )
    server.logged("Serving late version 1")
    assert server.predict("late", inputs=0) == 5


def test_a_version_is_unloaded_only_after_its_last_request(serve, tmp_path):
    base = gate.write(tmp_path / "m" / "1" / "gate.mlir").parent.parent
    server = serve(base, QUICK, GATE)
    with gate.Gate() as door, server.connect() as client, client.makefile("rb") as replies:
        client.sendall(post("/v1/models/m:predict", {"inputs": door.port}))
        with door.arrival():
            models.affine(base / "2", 2)
            eventually(lambda: server.states("m") == {2: "AVAILABLE", 1: "UNLOADING"})
            assert server.predict("m", inputs=0) == 2
        assert json.loads(read_reply(replies)[2]) == {"outputs": door.port}
    eventually(lambda: server.states("m")[1] == "END")


def test_a_model_that_holds_up_the_start_can_be_taken_off_the_list(serve, tmp_path):
    config, draft = tmp_path / "models.config", tmp_path / "draft"
    config.write_text(models.config_text(mistyped=tmp_path / "absent"))
    flags = f"--model_config_file={config}", "--model_config_file_poll_wait_seconds=0.02"
    server = serve(*flags, wait=False)
    server.logged("mistyped: cannot read")
    draft.write_text(models.config_text(m=models.affine(tmp_path / "m/1", 1).parent))
    draft.replace(config)
    server.logged("Serving m version 1")


def test_the_config_file_is_followed(serve, tmp_path):
    a, b, config = tmp_path / "a", tmp_path / "b", tmp_path / "models.config"
    for number in (1, 2, 3):
        models.affine(a / str(number), number)
    models.affine(b / "3", 30)
    two = "model_version_policy { latest { num_versions: 2 } }"
    text = models.config_text(a=(a, two))
    config.write_bytes(b"\xef\xbb\xbf# Saved on Windows\r\n" + text.replace("\n", "\r\n").encode())
    polling = "--model_config_file_poll_wait_seconds=0.02"
    stale = "--model_base_path=gs://overridden"
    server = serve(
        f"--model_config_file={config}", polling, stale, "--file_system_poll_wait_seconds=0"
    )
    assert server.states("a") == {3: "AVAILABLE", 2: "AVAILABLE"}

    for text, complaint in (
        ("", "no model_config_list"),
        ("model_config_list { config { nmae: 'a' } }", "nmae"),
        (models.config_text(a=(a, ALL + label(1))), "version 1, which is not available"),
    ):
        rewrite(config, text)
        server.logged(complaint)
        assert server.states("a") == {3: "AVAILABLE", 2: "AVAILABLE"}

    some = "model_version_policy { specific { versions: [1, 2, 8] } }"
    rewrite(config, models.config_text(a=(a, some + label(2)), b=b))
    eventually(lambda: server.states("a") == {3: "END", 2: "AVAILABLE", 1: "AVAILABLE"})
    server.logged("b version 3 is available")
    assert server.predict("a/labels/stable", inputs=0) == 2

    rewrite(config, models.config_text(b=a))  # The same version number, under another path.
    eventually(lambda: server.predict("b", inputs=0) == 3)
    eventually(lambda: set(server.states("a").values()) == {"END"})


def test_the_reload_call_returns_once_new_models_are_available(serve, tmp_path):
    a, b = models.affine(tmp_path / "a/1", 1).parent, models.affine(tmp_path / "b/1", 2).parent
    (tmp_path / "broken/1").mkdir(parents=True)
    lenient = "--allow_version_labels_for_unavailable_models"
    server = serve(a, "--allow_reload_config_request", lenient, "--max_num_load_retries=0")

    def config(name, path, **fields):
        entry = {"name": name, "base_path": str(path), "model_platform": "tensorflow", **fields}
        return {"config": {"model_config_list": {"config": [entry]}}}

    reply = server.rpc("HandleReloadConfigRequest", **config("b", b, version_labels={"stable": 1}))
    assert reply.HasField("status") and reply.status.error_code == 0
    assert server.predict("b/labels/stable", inputs=0) == 2
    assert server.error("/v1/models/a:predict", {"inputs": 0})[0] == 404
    for request, code, words in (
        (config("b", b, version_labels={"stable": 2}), "FAILED_PRECONDITION", "not available"),
        (config("b", "s3://bucket/b"), "INVALID_ARGUMENT", "s3://"),
        ({}, "INVALID_ARGUMENT", "model_config_list"),
    ):
        got, message = server.rpc_error("HandleReloadConfigRequest", **request)
        assert (got, words in message) == (code, True), message
        assert server.predict("b/labels/stable", inputs=0) == 2
    _, message = server.rpc_error("HandleReloadConfigRequest", **config("c", tmp_path / "broken"))
    assert "not a SavedModel" in message
