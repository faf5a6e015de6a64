"""A stand-in for a trained model: logistic regression with fixed weights."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Json = dict[str, Any]
Array = NDArray[np.float64]

_WEIGHTS = np.array([0.5, -0.01, 2.0])


def features(profile: Json, items: list[Json]) -> Array:
    """Return a row for each item: its rating, its price, and whether the user likes its style."""
    rows = [(item["rating"], item["price"], item["style"] in profile["likes"]) for item in items]
    return np.array(rows, np.float64).reshape(len(items), len(_WEIGHTS))


def predict(rows: Array) -> Array:
    scores: Array = 1 / (1 + np.exp(-rows @ _WEIGHTS))
    return scores
