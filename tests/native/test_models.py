"""Whole models as machine code, against the answers that TensorFlow gave."""

import pytest

from tests.formats.tensorflow import test_recorded as recorded
from tests.support import needs_shared


@pytest.fixture(autouse=True)
def always(monkeypatch, caplog):
    monkeypatch.setenv("ASYNCRT_NATIVE", "always")
    monkeypatch.setenv("ASYNCRT_COMPILE", "always")
    caplog.set_level("DEBUG", "asyncrt")
    yield
    # Falling back on NumPy would hide wrong code from the comparisons.
    log = "\n".join(record.getMessage() for record in caplog.get_records("call"))
    assert "disagrees with NumPy" not in log and "compiling it failed" not in log


@needs_shared
@pytest.mark.parametrize("file", recorded.CASES, ids=lambda file: file.parent.name)
async def test_a_shared_model(file):
    await recorded.check_shared_model(file)


@pytest.mark.parametrize("as_bef", [False, True], ids=["direct", "bef"])
@pytest.mark.parametrize("folder", recorded.FIXTURES, ids=lambda folder: folder.name)
async def test_a_fixture(folder, as_bef, tmp_path):
    await recorded.test_a_fixture_gives_its_recorded_outputs(folder, as_bef, "always", tmp_path)
