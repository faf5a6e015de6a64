import warnings

import pytest


@pytest.fixture(scope="session")
def tf():
    """TensorFlow. Tests that ask for it skip where it is not installed."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return pytest.importorskip("tensorflow")
