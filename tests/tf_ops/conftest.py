import os
import warnings

import pytest


@pytest.fixture(scope="session")
def tf():
    """TensorFlow. Tests that ask for it skip where it is not installed."""
    # The reference is TensorFlow's own kernels. oneDNN's vary by processor, and some can hang.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("tensorflow")
