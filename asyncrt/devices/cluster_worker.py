"""What runs on a Dask cluster: a kernel as a task, and the guard that lets an effect run once."""

from __future__ import annotations

import pickle
from collections.abc import Sequence
from contextvars import Context
from typing import Any

import cloudpickle
import distributed
from dask.sizeof import sizeof

import asyncrt.devices.worker as worker
from asyncrt.devices.errors import Raised
from asyncrt.values.errors import KernelError

_STARTED = "asyncrt.started"


def dumps(value: Any) -> bytes:
    """Pickle as Dask does: by value, where a worker could not import the name."""
    data: bytes = cloudpickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    return data


class KernelFailed(Exception):
    """Fails a task, and with it the tasks that depend on it. It holds a pickled `Raised`."""

    def __init__(self, summary: str, data: bytes) -> None:
        super().__init__(summary, data)

    def __str__(self) -> str:
        return str(self.args[0])  # Dask replaces an exception whose text is long.

    def __repr__(self) -> str:
        return f"KernelFailed({self})"

    def unpack(self) -> Raised:
        raised: Raised = pickle.loads(self.args[1])
        return raised


class Held:
    """The values of a task, for other tasks. On one worker they are never copied.

    Dask tries for ever to move a value that cannot be pickled or unpickled. This always arrives,
    and the fault is raised in the task that reads it.
    """

    def __init__(self, values: list[Any]) -> None:
        self._values = values

    def read(self) -> list[Any]:
        return self._values

    def __sizeof__(self) -> int:
        return int(sizeof(self._values))  # Dask places tasks and spills values by their size.

    def __reduce__(self) -> tuple[Any, ...]:
        buffers: list[pickle.PickleBuffer] = []
        try:
            data = cloudpickle.dumps(self._values, pickle.HIGHEST_PROTOCOL, buffers.append)
        except Exception as error:
            return _Spoiled, (_failed(error),)
        return _arrive, (data, buffers)


class _Spoiled:
    def __init__(self, failed: KernelFailed) -> None:
        self._args = failed.args

    def read(self) -> list[Any]:
        raise KernelFailed(*self._args)


def _arrive(data: bytes, buffers: list[Any]) -> Held | _Spoiled:
    try:
        return Held(pickle.loads(data, buffers=buffers))
    except Exception as error:
        return _Spoiled(_failed(error))


def run_task(stage: bytes, packed: bool, once: bool, *sources: Held) -> bytes | Held:
    """Return the kernel's values: pickled if they are all for the caller."""
    operands = [source.read() for source in sources]
    try:
        if once:
            _refuse_repeat()
        values = worker.run_stage(stage, operands, Context())
        return dumps(values) if packed else Held(values)
    except BaseException as error:
        failed = _failed(error)
    raise failed


def pick(source: Held, positions: Sequence[int]) -> bytes:
    """Pickle those of a task's values that the caller needs."""
    values = source.read()
    try:
        return dumps([values[position] for position in positions])
    except Exception as error:
        failed = _failed(error)
    raise failed


def _failed(error: BaseException) -> KernelFailed:
    return KernelFailed(type(error).__name__, dumps(worker.raised(error, dumps)))


def _refuse_repeat() -> None:
    key = distributed.get_worker().get_current_task()
    if not distributed.get_client().run_on_scheduler(_claim, key):
        raise KernelError(
            "Dask ran this effect again, as it does after losing a worker. It had started before "
            "and may have happened, so it was not repeated",
            "Aborted",
        )


def _claim(key: str, dask_scheduler: Any) -> bool:
    """Return whether this is the task's first start. The mark goes when Dask forgets the task."""
    task = dask_scheduler.tasks.get(key)
    if task is None or _STARTED in (task.metadata or ()):
        return False
    task.metadata = {**(task.metadata or {}), _STARTED: True}
    return True
