"""Decodes large requests, encodes large replies and reads large models in other processes.

A parser written in C holds the GIL until it returns, so on a thread it would stall the loop just
as long. A process also takes the parser's memory with it, and can be killed if its client leaves.
`ProcessPoolExecutor` can do neither, and would import a service's main module again.

The processes start when they are first needed, and end when their standard input closes. They are
sent only what the server itself pickled.
"""

import asyncio
import contextlib
import os
import pickle
import subprocess
import sys
from collections import defaultdict
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

from asyncrt.serve.background import in_background
from asyncrt.serve.status import Code, StatusError, status_of
from asyncrt.values.limits import INFLATED_SIZE, REQUEST_SIZE

_T = TypeVar("_T")

# Work is weighed in bytes of JSON. This many take the loop about 2 ms to turn into tensors.
INLINE_WEIGHT = 256 << 10
LIGHT_WEIGHT = 8 << 10  # Less than this need not wait for a turn.
BODIES_IN_MEMORY = 4  # of the largest size
_MOST_PROCESSES = 4
_MOST_WAITING = 512  # of one model
_KEEP_BELOW = 32 << 20  # After heavier work a process ends, so that its memory is given back.


class _Lane:
    """One model's share. Its further jobs wait here, and so not in front of another model's."""

    def __init__(self, processes: int) -> None:
        self.on_loop = asyncio.Lock()
        self.in_processes = asyncio.Semaphore(processes)
        self.jobs = 0


class Offloader:
    def __init__(self) -> None:
        processes = max(2, min(os.cpu_count() or 1, _MOST_PROCESSES))
        # The bytes that are left for gRPC messages and inflated bodies, which pile up before it.
        self.room = BODIES_IN_MEMORY * max(REQUEST_SIZE.value, INFLATED_SIZE.value)
        self._idle: list[_Process] = []
        self._turns = asyncio.Semaphore(processes)
        self._lanes: dict[str, _Lane] = defaultdict(lambda: _Lane(processes))

    async def run(self, model: str, weight: int, function: Callable[..., _T], *args: object) -> _T:
        """Return `function(*args)`, from another process if `weight` is large."""
        lane = self._lanes[model]
        if weight < INLINE_WEIGHT:
            # Hundreds of these can arrive in one turn of the loop. One of them runs in each.
            async with lane.on_loop:
                await asyncio.sleep(0)
                return function(*args)
        if lane.jobs >= _MOST_WAITING:
            raise StatusError(Code.UNAVAILABLE, "too many large requests are waiting")
        lane.jobs += 1
        try:
            async with lane.in_processes, self._turns:
                outcome: _T | StatusError = await self._exchange(weight, function, args)
        finally:
            lane.jobs -= 1
        if isinstance(outcome, StatusError):
            raise outcome
        return outcome

    async def _exchange(self, weight: int, *job: object) -> Any:
        while self._idle and not self._idle[-1].is_alive():
            self._idle.pop().end()
        process = self._idle.pop() if self._idle else _Process()
        keep = False
        try:
            outcome = await in_background(process.call, job)
            keep = weight < _KEEP_BELOW
            return outcome
        except (EOFError, OSError, pickle.UnpicklingError):
            message = "a helper process died, perhaps for lack of memory"
            return StatusError(Code.RESOURCE_EXHAUSTED, message)
        finally:
            if keep:
                self._idle.append(process)
            else:
                await asyncio.shield(in_background(process.end))

    def close(self) -> None:
        while self._idle:
            self._idle.pop().end()


async def in_new_process(function: Callable[..., _T], *args: object) -> _T:
    """Return `function(*args)` from a process that does nothing else, and then ends."""
    return await Offloader().run("", _KEEP_BELOW, function, *args)


class _Process:
    def __init__(self) -> None:
        self._child = subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env={**os.environ, "PYTHONPATH": os.pathsep.join(sys.path), "OMP_NUM_THREADS": "1"},
            start_new_session=True,  # Ctrl-C is for the server, which may still need it to drain.
        )

    def is_alive(self) -> bool:
        return self._child.poll() is None

    def call(self, job: object) -> Any:
        assert self._child.stdin and self._child.stdout
        pickle.dump(job, self._child.stdin, pickle.HIGHEST_PROTOCOL)
        self._child.stdin.flush()
        return pickle.load(self._child.stdout)

    def end(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._child:  # Leaving closes it and waits.
            self._child.kill()


def _answer_one(replies: BinaryIO) -> None:
    function, args = pickle.load(sys.stdin.buffer)
    try:
        outcome = function(*args)
    except Exception as error:
        outcome = status_of(error)
    pickle.dump(outcome, replies, pickle.HIGHEST_PROTOCOL)
    replies.flush()


if __name__ == "__main__":
    import gc

    gc.disable()  # Parsed JSON has no cycles, and looking for them doubles the time of parsing.
    ended = contextlib.suppress(EOFError, BrokenPipeError, pickle.UnpicklingError)
    with ended, open(os.dup(1), "wb") as replies:
        os.dup2(2, 1)  # Whatever a library prints must not become part of a reply.
        while True:
            _answer_one(replies)
            gc.collect(0)
