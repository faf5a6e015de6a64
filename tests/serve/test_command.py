"""The flags of `asyncrt serve`, and what it refuses to start with."""

import json
import re
import shlex
import socket
import subprocess
import sys

import numpy as np
import pytest

from tests.serve import models
from tests.serve.processes import COMMAND, free_ports, spec, tensors
from tests.support import ROOT

ENTRY = 'model_config_list { config { name: "m" %s } }'
PLATFORM = 'model_platform: "tensorflow"'


def test_a_command_line_written_for_tensorflow_serving_works(serve, tmp_path, tmp_path_factory):
    import grpc

    base = models.several(tmp_path / "1").parent
    path = tmp_path_factory.mktemp("s") / "grpc"
    server = serve(
        "--model_name=first",
        "--model_name=m",
        f"--model_base_path=file://{base}",
        f"--grpc_socket_path={path}",
        "--grpc_channel_arguments=grpc.max_receive_message_length=1000,grpc.lb_policy_name=pick_first",
        "--enable_serialization_as_tensor_content",
        "--enable-signature-method-name-check=True",
        "--enable_grpc_healthcheck_service",
        "--use_alts_credentials=false",
        "--saved_model_tags=serve",
        "--tensorflow_intra_op_parallelism=4",
        "--xla_cpu_compilation_enabled",
        "--enable_model_warmups=false",
    )
    (note,) = re.findall("note: .*", server.log())
    assert note.endswith("--tensorflow_intra_op_parallelism --xla_cpu_compilation_enabled")
    assert "--enable_model_warmups; did you mean --enable_model_warmup?" in server.log()
    total = {"model_spec": spec("m", signature_name="total")}
    with grpc.insecure_channel(f"unix:{path}") as channel:
        reply = server.rpc(
            "Predict", channel=channel, inputs=tensors(x=np.float32([1, 2])), **total
        )
    assert reply.outputs["sum"].tensor_content == np.float32(3).tobytes()
    large = tensors(x=np.zeros(1000, np.float32))
    assert server.rpc_error("Predict", inputs=large, **total)[0] == "RESOURCE_EXHAUSTED"
    assert (
        server.rpc_error("Predict", model_spec=spec("m", signature_name="constant"))[0]
        == "INTERNAL"
    )
    assert server.http("/monitoring/prometheus/metrics")[0] == 404


def test_the_readmes_example(serve):
    text = (ROOT / "README.md").read_text("utf-8").replace("\\\n", "")
    server = serve(ROOT / re.search(r"^asyncrt serve (\S+)", text, re.MULTILINE)[1])
    curl, shown = re.search(r"^(curl .*)\n# (.*)", text, re.MULTILINE).groups()
    _, _, body, url = shlex.split(curl)
    content = server.http(url.partition("8501")[2], body.encode())[2].decode()
    assert content.startswith(shown.removesuffix("..."))
    _, _, body, url = shlex.split(server.logged("curl .*")[0])
    assert "outputs" in server.json(url.partition(str(server.http_port))[2], body.encode())


def test_it_serves_when_a_client_library_has_lowered_protobuf(serve, tmp_path):
    (package := tmp_path / "packages" / "grpc_health").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "v1.py").write_text(
        "from google.protobuf.runtime_version import VersionError\nraise VersionError()"
    )
    server = serve(models.several(tmp_path / "m"), env={"PYTHONPATH": str(package.parent)})
    total = spec("m", signature_name="total")
    assert (
        "sum" in server.rpc("Predict", inputs=tensors(x=np.float32([1])), model_spec=total).outputs
    )
    assert "health checks and reflection are off" in server.log()


def test_trying_the_curl_line_leaves_the_models_variables_alone(serve, tmp_path):
    graph = models.Graph()
    x = graph.input(dims=())
    added = graph.op("AssignAdd", graph.variable(0.0), x, T=models.FLOAT)
    graph.signature("serving_default", {"x": x}, {"y": added})
    server = serve(graph.save(tmp_path / "m") / "saved_model.pb")
    body = server.logged("curl -d '(.*)'")[1]
    assert server.predict("m", **json.loads(body)) == 1


def test_sigterm_while_waiting_for_a_model_exits_0(serve, tmp_path):
    server = serve(f"--model_base_path={tmp_path}", wait=False)
    server.logged("no version to serve")
    assert server.stop() == 0


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ("", "nothing to serve"),
        ("absent", "absent: error: cannot read"),
        ("m --use_alts_credentials", "--use_alts_credentials is not supported"),
        ("--model_base_path=gs://bucket/m", "gs:// paths are not supported"),
        ("m --rest_api_port={busy}", "cannot listen on 127.0.0.1:{busy}: Address already in use"),
        ("m --tls_cert=m/1/saved_model.pb --tls_key=m/1/saved_model.pb", "as PEM text"),
        ("--model_base_path=broken --max_num_load_retries=0", "broken/2: error: not a SavedModel"),
        ("broken", "broken/2: error: not a SavedModel"),
    ],
)
def test_it_refuses_to_start(arguments, complaint, tmp_path):
    models.affine(tmp_path / "m/1", 1)
    models.affine(tmp_path / "broken/1", 1)
    (tmp_path / "broken/2").mkdir()
    ports = [f"--{n}={p}" for n, p in zip(["port", "rest_api_port"], free_ports(2), strict=True)]
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = taken.getsockname()[1]
        command = [*COMMAND, *ports, *arguments.format(busy=busy).split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=60)
    assert done.returncode == 2 and "Traceback" not in done.stderr
    assert complaint.format(busy=busy) in done.stderr


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        (ENTRY % f'base_path: "m" {PLATFORM}', "must be absolute"),
        (ENTRY % 'base_path: "/m"', "needs model_platform"),
        (ENTRY % f'base_path: "/m" {PLATFORM} model_type: TENSORFLOW', "not both"),
        (ENTRY % 'base_path: "/m" model_platform: "pytorch"', "'pytorch' is not supported"),
        (
            ENTRY % f"{PLATFORM} logging_config {{ sampling_config {{ sampling_rate: 1 }} }}",
            "logging_config",
        ),
        (ENTRY % "\n model_version_polcy {}", r"config:2:2: error: .*model_version_polcy"),
        (ENTRY % f'base_path: "/m" {PLATFORM} }} config {{ name: "m"', "two models are named 'm'"),
        ("custom_model_config {}", "custom_model_config is not supported"),
    ],
    ids=lambda value: value[-20:],
)
def test_a_bad_config_file_is_refused_by_name(text, complaint, tmp_path):
    import asyncrt

    (tmp_path / "models.config").write_text(text)
    with pytest.raises(asyncrt.ProgramError, match=complaint):
        asyncrt.ModelServer(model_config_file=tmp_path / "models.config")


@pytest.mark.parametrize("name", ["orjson", "grpc_health", "grpc_reflection"])
def test_without_the_extra_it_says_how_to_install_it(name):
    script = f"import sys, asyncrt.cli; sys.modules['{name}'] = None; sys.exit(asyncrt.cli.main())"
    done = subprocess.run(
        [sys.executable, "-c", script, "serve", "m"], capture_output=True, text=True
    )
    assert (done.returncode, 'pip install ".[serve]"' in done.stderr) == (2, True)
