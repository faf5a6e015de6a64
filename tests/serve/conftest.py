"""Servers for the tests, each a real process on loopback ports."""

import contextlib

import pytest

from tests.serve import models
from tests.support import CAN_SERVE


def pytest_runtest_setup(item):
    if not CAN_SERVE and item.path.name != "test_json_tensors.py":
        pytest.skip("needs the serve extra")


@pytest.fixture(autouse=True)
def no_machine_code(monkeypatch):
    """Compiling it would take longer than the rest of a test. Those that need it ask for it."""
    monkeypatch.setenv("ASYNCRT_NATIVE", "never")


@pytest.fixture
def serve(tmp_path):
    """Starts `asyncrt serve` with the given arguments, and ends it after the test."""
    from tests.serve.processes import Server

    with contextlib.ExitStack() as stack:
        yield lambda *args, **options: stack.enter_context(Server(tmp_path, *args, **options))


@pytest.fixture(scope="session")
def zoo(tmp_path_factory):
    """One server for the tests that leave it as it was. `models.write_zoo` lists its models."""
    from tests.serve.processes import Server

    folder = tmp_path_factory.mktemp("zoo")
    monitoring = folder / "monitoring.config"
    monitoring.write_text("prometheus_config { enable: true }")
    with Server(
        folder,
        f"--model_config_file={models.write_zoo(folder)}",
        f"--monitoring_config_file={monitoring}",
        "--allow_version_labels_for_unavailable_models",
        "--rest_api_enable_cors_support",
        env={"ASYNCRT_NATIVE": "always"},
    ) as server:
        yield server
        assert "Traceback" not in server.log()
