"""Stops a user's code, which runs in a task that is not ours, as `asyncio.timeout` does."""

from asyncio import AbstractEventLoop, CancelledError, Task, current_task
from collections.abc import Callable
from typing import Any, Self

Interrupt = Callable[[BaseException], None]


class Interrupter:
    """A block that `interrupt` ends with an error, by cancelling the task that is inside it.

    If the task has been cancelled from outside as well, that cancellation goes on instead.
    """

    __slots__ = ("_cancelling", "_loop", "_reason", "task")

    def __init__(self, loop: AbstractEventLoop) -> None:
        self._loop = loop
        self._reason: BaseException | None = None
        self.task: Task[Any] | None = None  # while it is inside

    def __enter__(self) -> Self:
        self.task = task = current_task(self._loop)
        self._cancelling = 0 if task is None else task.cancelling()
        return self

    def interrupt(self, reason: BaseException) -> None:
        if self.task is not None and self._reason is None:
            self._reason = reason
            self.task.cancel()

    def __exit__(self, kind: object, error: BaseException | None, _: object) -> None:
        task, self.task = self.task, None
        if self._reason is None or task is None:
            return
        try:
            if task.uncancel() <= self._cancelling and kind in (None, CancelledError):
                raise self._reason from error
        finally:
            self._reason = None
