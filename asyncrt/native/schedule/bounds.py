"""Proves that no nest reaches outside a buffer, whatever mistake a lowering has made."""

from asyncrt.native.schedule.statements import Nest


def check_bounds(nest: Nest) -> None:
    """A nest's sizes and strides are known, and each index is clamped, so the proof is a sum."""
    moves = {
        0 if lookup is nest.row else lookup.access: (lookup.limit - 1) * lookup.stride
        for lookup in nest.lookups
    }
    for place, (buffer, view, _) in enumerate(nest.accesses):
        low, high = view.bounds()
        move = moves.get(place, 0)
        inside = low + min(move, 0) >= 0 and high + max(move, 0) < buffer.size
        if not inside or view.shape != nest.shape or 0 in nest.shape:
            raise AssertionError(f"{view} does not fit a buffer of {buffer.size} elements")
    if nest.buffers[0] in nest.buffers[1:]:
        raise AssertionError("a nest reads the buffer that it writes")
