"""What the subcommands share: usage, `--kernels`, TensorFlow's options, devices and traces."""

import json
import os
import signal
import socket
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pytest

from tests.cli.support import EXAMPLES, KERNELS, write
from tests.support import SHARED, needs_shared

MODELS = SHARED / "tensorflow" / "models"
GRAPH = """
node { name: "x" op: "Placeholder" attr { key: "dtype" value { type: DT_FLOAT } } }
node { name: "minus" op: "Neg" input: "x" attr { key: "T" value { type: DT_FLOAT } } }
node { name: "plus" op: "Relu" input: "minus" attr { key: "T" value { type: DT_FLOAT } } }
"""


def calling(kernel):
    return write(f'func.func @f() -> i64 {{ %x = "{kernel}"() : () -> i64\ntfrt.return %x : i64 }}')


@pytest.mark.parametrize("command", [[], ["run"]])
def test_the_version_is_the_packages(command, cli):
    assert cli(*command, "--version") == (0, f"asyncrt {version('asyncrt')}\n", "")


@pytest.mark.parametrize("command", ["run", "translate", "show", "bench"])
def test_each_command_has_help(command, cli):
    assert command in cli("--help").out
    assert cli(command, "--help").out.startswith(f"usage: asyncrt {command} ")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("", "required: COMMAND"),
        ("walk", "invalid choice"),
        ("run absent.mlir", "absent.mlir: error: "),
        ("run p.mlir --timeout 0", "not a positive number"),
        ("run p.mlir --timeout nan", "not a positive number"),
        ("run p.mlir --work_queue_type=mstd:0", "not s, mstd or mstd:N"),
        ("run p.mlir --function f --functions f", "does not go with"),
        ("run p.mlir --device far=processes:0", "not NAME=processes:N"),
        ("run p.mlir --device processes:2", "not NAME=processes:N"),
        ("run p.mlir --device a=processes:1 --device a=processes:2", "names 'a' twice"),
        ("run p.mlir --kernels absent", "No module named 'absent'"),
        ("run p.mlir --kernels absent.py", "no such file"),
        ("run p.mlir --tags serve", "only to TensorFlow models"),
        ("run p.mlir --feed x=a:0 --feed x=b:0", "names 'x' twice"),
        ("show p.mlir -o g.png", "must end in .dot or .svg"),
    ],
)
def test_bad_usage_has_status_2(arguments, message, cli):
    write("func.func @f() { tfrt.return }")
    status, out, err = cli(*arguments.split())
    assert (status, out) == (2, "")
    assert message in err


def test_a_bad_setting_in_the_environment_is_bad_usage(cli, monkeypatch):
    monkeypatch.setenv("ASYNCRT_COMPILE", "sometimes")
    status, _, err = cli("run", EXAMPLES / "loop.bef")
    assert (status, err[:31]) == (2, "asyncrt: error: ASYNCRT_COMPILE")


def test_kernels_are_imported_by_name_from_the_current_folder(cli):
    Path("cli_service").mkdir()
    text = 'import asyncrt\nasyncrt.kernel(name="cli_test.local", cost=1)(lambda: 5)'
    write(text, "cli_service/kernels.py")
    outcome = cli("run", calling("cli_test.local"), "--kernels=cli_service.kernels", "--function=f")
    assert outcome == (0, "result0 = 5\n", "")


def test_a_module_that_fails_is_reported_with_its_line(cli):
    status, _, err = cli("run", "--kernels", write("\n1 / 0", "cli_broken.py"))
    assert status == 2
    assert "ZeroDivisionError" in err
    assert "cli_broken.py:2" in err


def test_a_file_is_not_mistaken_for_a_module_of_the_same_name(cli):
    status, _, err = cli("run", "--kernels", write("", "json.py"))
    assert status == 2
    assert "another module is named 'json'" in err


def test_a_frozen_graph_takes_feeds_and_fetches(cli):
    options = ["--feed", "in=x:0", "--fetch", "minus:0", "--fetch", "out=plus", "--output", "-"]
    out = cli("run", write(GRAPH, "g.pbtxt"), *options, "--input", "in=[1, -2]").out
    assert json.loads(out) == {"minus": [-1, 2], "out": [0, 2]}


def test_the_fallback_runs_an_op_that_is_otherwise_refused(cli):
    pytest.importorskip("tensorflow")
    graph = write(GRAPH.replace("Relu", "BesselI0e"), "g.pbtxt")
    options = ["--feed=x", "--fetch=plus", "--input=0"]
    status, _, err = cli("run", graph, *options)
    assert status == 2
    assert "--fallback tensorflow" in err
    assert cli("run", graph, *options, "--fallback=tensorflow").out == "plus = float32[] 1.\n"


@needs_shared
@pytest.mark.parametrize("name", ["mlp_classifier", "two_tower", "wide_deep"])
def test_a_saved_model_gives_its_recorded_answers(name, cli):
    folder = MODELS / name
    options = ["--tags=serve", "--input", folder / "call0.in.npz", "--output=out.npz"]
    assert cli("run", folder / "saved_model", *options) == (0, "", "")
    with np.load("out.npz") as actual, np.load(folder / "call0.out.npz") as expected:
        assert set(actual) == set(expected)
        for key, array in expected.items():
            if array.dtype.kind == "f":
                np.testing.assert_allclose(actual[key], array, 1e-4, 1e-5, strict=True)
            else:
                np.testing.assert_array_equal(actual[key], array, strict=True)


def test_a_trace_has_each_kernel(cli):
    assert cli("run", EXAMPLES / "costs.bef", "--trace", "trace.json").status == 0
    events = json.loads(Path("trace.json").read_bytes())["traceEvents"]
    names = [event["name"] for event in events if event["ph"] == "X"]
    assert (names.count("tfrt.mul.i32"), names.count("tfrt.add.i32")) == (2, 1)


def test_a_device_of_processes_runs_the_kernel_and_is_closed(cli):
    options = ["--kernels", KERNELS, "--device=far=processes:1", "--output=-"]
    worker = json.loads(cli("run", calling("cli_test.process_id"), *options).out)["result0"]
    assert worker != os.getpid()
    with pytest.raises(ProcessLookupError):
        os.kill(worker, 0)


def test_ctrl_c_ends_the_workers_too(spawn):
    options = ["--kernels", KERNELS, "--device=far=processes:1", "--function=f"]
    process = spawn("run", calling("cli_test.stuck.device"), *options, start_new_session=True)
    assert process.stdout.readline() == "stuck\n"
    os.killpg(process.pid, signal.SIGINT)  # as a terminal does
    assert process.communicate(timeout=60) == ("", "")  # A live worker would hold the pipes open.
    assert process.returncode == 130


def test_a_dask_device_runs_the_kernel_on_the_cluster(spawn):
    distributed = pytest.importorskip("distributed")
    sys.path.insert(0, str(KERNELS.parent))  # The cluster's worker is a thread of this process.
    settings = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0"}
    settings["scheduler_kwargs"] = {"dashboard": False}
    with distributed.LocalCluster(n_workers=1, processes=False, **settings) as cluster:
        options = [
            "--kernels",
            KERNELS,
            f"--device=far={cluster.scheduler_address}",
            "--function=f",
        ]
        process = spawn("run", calling("cli_test.process_id"), *options)
        assert process.communicate(timeout=60) == (f"result0 = {os.getpid()}\n", "")


def test_a_scheduler_that_does_not_answer_is_named(cli):
    pytest.importorskip("distributed")
    dask = pytest.importorskip("dask")
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.1s"}):
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        status, _, err = cli("run", EXAMPLES / "loop.bef", f"--device=far={address}")
    assert status == 2
    assert f"cannot reach the Dask scheduler at {address}" in err


def test_without_dask_the_message_has_the_install_command(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    status, _, err = cli("run", EXAMPLES / "loop.bef", "--device=far=tcp://127.0.0.1:0")
    assert status == 2
    assert 'pip install ".[dask]"' in err


def test_a_program_of_scalars_starts_without_the_heavy_imports():
    code = (
        "import sys; from asyncrt.cli import main; main(['run', sys.argv[1]]);"
        "print({'numpy', 'google.protobuf', 'asyncrt.formats.mlir'} & set(sys.modules))"
    )
    out = subprocess.check_output([sys.executable, "-c", code, EXAMPLES / "loop.bef"], text=True)
    assert out.endswith("returned 111\nset()\n")


def test_a_module_that_exits_when_imported_is_refused(cli):
    status, _, err = cli("run", calling("a.b"), "--kernels", write("raise SystemExit", "exits.py"))
    assert status == 2
    assert "cannot import exits.py: SystemExit" in err


@pytest.mark.parametrize("option", [("run", "--trace"), ("bench", "--html"), ("bench", "--hdr")])
def test_a_dash_is_never_taken_for_the_name_of_an_output_file(option, cli):
    status, _, err = cli(*option, "-", calling("a.b"))
    assert status == 2
    assert "cannot go to standard output" in err


def test_more_processes_than_can_exist_are_refused(cli):
    status, _, err = cli("run", EXAMPLES / "loop.mlir", "--device", f"a=processes:{10**12}")
    assert status == 2
    assert "more than this system can have" in err
