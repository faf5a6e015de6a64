"""Work that is done a little at a time, so that the event loop can run in between."""

import threading
from collections.abc import Iterator


class Pieces:
    """Some compiling. Any loop that calls the code may carry it on."""

    def __init__(self, pieces: Iterator[bool]) -> None:
        self._pieces = pieces
        self._lock = threading.Lock()

    def advance(self) -> bool:
        """Compile one more piece, unless another thread is at it. Return whether any is left."""
        if not self._lock.acquire(blocking=False):
            return True
        try:
            return next(self._pieces, False)
        finally:
            self._lock.release()
