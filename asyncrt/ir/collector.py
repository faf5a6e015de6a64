"""Keeps the garbage collector from searching a large program again and again as it is built."""

import contextlib
import gc
import threading
from collections.abc import Iterator


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Pause the collector for the block, unless the process has another thread.

    Building a program makes no garbage, and looking for some takes up to a third of the time. But
    the switch is the whole process's. Another thread may be serving requests, whose garbage would
    pile up, or may set the switch itself, which we would then undo.
    """
    # Python lists a thread that it did not start only once that has asked for `current_thread`.
    pauses = gc.isenabled() and [threading.current_thread()] == threading.enumerate()
    if pauses:
        gc.disable()
    try:
        yield
    finally:
        if pauses:
            gc.enable()
