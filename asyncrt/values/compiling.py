"""Whether this process is compiling, so that a benchmark can tell if its warm-up was too short."""

import contextlib
from collections.abc import Iterator

_under_way: set[object] = set()
_last_ended = object()


@contextlib.contextmanager
def compiling() -> Iterator[None]:
    """Mark some compiling, on any thread."""
    global _last_ended
    piece = object()
    _under_way.add(piece)
    try:
        yield
    finally:
        _last_ended = piece
        _under_way.discard(piece)


class CompilingWatch:
    def __init__(self) -> None:
        self._seen = _last_ended

    def saw_any(self) -> bool:
        """Tell whether anything has been compiling since the last call."""
        is_under_way = bool(_under_way)  # First, or a piece could end unseen between the two looks.
        before, self._seen = self._seen, _last_ended
        return is_under_way or before is not self._seen
