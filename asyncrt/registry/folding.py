"""Constant folding, for the importer, the linker and the specialiser alike."""

import math
from collections.abc import Sequence
from typing import Any

from asyncrt.registry.bindings import Compute


def fold(
    compute: Compute, operands: Sequence[Any], count: int, max_work: float = math.inf
) -> tuple[Any, ...] | None:
    """Return the `count` results of a pure kernel, read-only since every call will share them.

    Return None if it is too much work or fails. The op then stays, and if it ever runs it fails
    again, at a point where an error is a value.
    """
    try:
        if not compute.pure or (compute.work is not None and compute.work(*operands) > max_work):
            return None
        outcome = compute.in_context()(*operands)
        values = (outcome,) if count == 1 else tuple(outcome or ())
    except Exception:
        return None
    for value in values:
        if hasattr(value, "setflags"):
            value.setflags(write=False)
    return values if len(values) == count else None
