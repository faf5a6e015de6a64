"""The threads that help a worker with its large kernels.

They are daemons, as the workers are. Python waits for the threads of a `ThreadPoolExecutor`, so one
that helped an endless loop would keep the process from exiting.
"""

import os
import queue
import threading
from collections.abc import Callable


class _Pool:
    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        self.size = 0

    def serve(self) -> None:
        while True:
            self.jobs.get()()


_pools: dict[int, _Pool] = {}  # by process, since a fork leaves the threads behind


def summon(helper: Callable[[], None], count: int) -> None:
    """Have `count` threads call `helper`. It must return at once if its run has ended by then."""
    pool = _pools.get(os.getpid()) or _pools.setdefault(os.getpid(), _Pool())
    wanted = min(pool.size + count, max(count, os.cpu_count() or 1))  # Other runs may need some.
    try:
        while pool.size < wanted:
            threading.Thread(target=pool.serve, name="asyncrt-native", daemon=True).start()
            pool.size += 1
    except RuntimeError:  # No thread can start. The worker does whatever nobody helps with.
        pass
    for _ in range(min(count, pool.size)):
        pool.jobs.put(helper)
