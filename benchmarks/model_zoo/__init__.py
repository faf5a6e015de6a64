"""The models that `benchmarks/models.py` measures, and the engines that it runs them on."""

import os

# Each library reads its variable as it is imported.
os.environ["ORT_DISABLE_TELEMETRY"] = "1"
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.pop("OPENBLAS_CORETYPE", None)  # Set to an older processor, it can halve NumPy's speed.
