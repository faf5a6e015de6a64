"""A *key* is the dtypes and shapes of a region's operands. A *family* leaves out the batch size."""

from collections.abc import Sequence
from typing import Any

Key = tuple[Any, ...]


def key_of(operands: Sequence[Any]) -> Key:
    return tuple([(operand.dtype, operand.shape) for operand in operands])


def family_of(key: Key, batched: Sequence[int]) -> Key | None:
    """Return None unless the operands at these places have one number of rows."""
    rows = {key[place][1][:1] for place in batched}
    if len(rows) != 1 or () in rows:
        return None
    return tuple((dtype, shape[place in batched :]) for place, (dtype, shape) in enumerate(key))


def batched_places(key: Key, other: Key) -> tuple[int, ...]:
    """The operands in which two keys differ, if they differ only by their batch size."""
    places = tuple(place for place in range(len(key)) if key[place] != other[place])
    family = family_of(key, places)
    return places if family is not None and family == family_of(other, places) else ()
