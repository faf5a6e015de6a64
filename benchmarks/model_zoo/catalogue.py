"""Which models there are, and where their files and their expected answers lie."""

import hashlib
import json
import subprocess
import sys
import tempfile
from collections.abc import Mapping
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

SMALL = ["mlp", "cross_network", "gru_and_lstm", "attention", "cnn", "two_towers"]
LARGE = ["mobilenet_v2", "encoder", "resnet50"]
BATCH = 64

_PACKAGE = Path(__file__).parent
_RECIPE = ["architectures.py", "fused_onnx.py", "export.py"]


class Model(NamedTuple):
    """A folder that holds `case.json`, `saved_model/` or `graph.pb`, and calls with answers."""

    name: str
    folder: Path
    call: str  # what the names of one call's files start with

    @property
    def case(self) -> dict[str, Any]:
        return json.loads((self.folder / "case.json").read_text())

    @property
    def path(self) -> Path:
        return self.folder / ("saved_model" if self.case["signature"] else "graph.pb")

    def files(self, suffix: str) -> list[Path]:
        return sorted(self.folder.glob(f"{self.call}.*{suffix}"))

    def arrays(self, side: str) -> dict[str, Any]:
        """The call's inputs if `side` is "in", or TensorFlow's answers if it is "out"."""
        with np.load(self.folder / f"{self.call}.{side}.npz") as archive:
            return {k: v.astype(object) if v.dtype.kind == "S" else v for k, v in archive.items()}

    def check(self, answer: Mapping[str, Any], engine: str) -> None:
        case, where = self.case, f"{self.name} on {engine}"
        for name, wanted in self.arrays("out").items():
            got = np.asarray(answer[name])
            if wanted.dtype.kind == "f":
                np.testing.assert_allclose(got, wanted, case["rtol"], case["atol"], err_msg=where)
            else:
                np.testing.assert_array_equal(got, wanted, err_msg=where)


def built(name: str, cache: Path, batch: int = 1) -> Model:
    """Return one of our own models, which is exported first if the cache lacks it."""
    recipe = b"".join((_PACKAGE / file).read_bytes() for file in _RECIPE)
    recipe += " ".join(map(version, ["keras", "tensorflow", "tf2onnx"])).encode()
    folder = cache / f"{name}-{hashlib.sha256(recipe).hexdigest()[:8]}"
    if not folder.is_dir():
        print(f"exporting {name} to {folder}", file=sys.stderr)
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            _export(name, Path(scratch, name))
            if not folder.is_dir():  # Another run may have been quicker.
                Path(scratch, name).rename(folder)
    return Model(name if batch == 1 else f"{name} at batch {batch}", folder, f"batch{batch}")


def _export(name: str, folder: Path) -> None:
    """Converters are noisy and leave threads behind, so they get a process of their own."""
    batches = ["1", str(BATCH)] if name in SMALL else ["1"]
    command = [sys.executable, "-m", "model_zoo.export", name, str(folder.resolve()), *batches]
    done = subprocess.run(command, cwd=_PACKAGE.parent, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{done.stderr[-4000:]}\nexporting {name} failed")


def recorded(folder: Path) -> Model:
    """Return a reference model, with the first call that was recorded from TensorFlow."""
    return Model(folder.name, folder, "call0")
