"""What a register or an argument can hold in place of an ordinary value, besides a `Failure`."""

from collections import deque
from collections.abc import Callable
from typing import Any

from asyncrt.runtime.core.request import Request

# When a step started and ended, and on which thread. The loop's has no name here.
Timing = tuple[float, float, str]


class Placeholder:
    """A value that a frame is given before it exists.

    It is a lighter `AsyncValue`, for one request: its listeners run as that request's work.
    """

    __slots__ = ("_listeners", "_request", "done", "value")

    def __init__(self, request: Request) -> None:
        self._request = request
        self._listeners: list[tuple[Callable[[Any, Any], None], Any]] = []
        self.done = False
        self.value: Any = None

    def listen(self, listener: Callable[[Any, Any], None], key: Any) -> None:
        """Run `listener(key, value)` once there is a value."""
        if self.done:
            self._request.push((listener, key, self.value))
        else:
            self._listeners.append((listener, key))

    def resolve(self, value: Any) -> None:
        self.done = True
        self.value = value
        while self._listeners:
            self.listen(*self._listeners.pop())


def unwrap(value: Any) -> Any:
    """Return the value of a `Placeholder` that has one, and anything else as it is."""
    return value.value if type(value) is Placeholder and value.done else value


class Fused:
    """The result of several steps that ran one after another on a worker, in one hop.

    The frame still dispatches each of them. It finds this in place of an operand, so it knows that
    the step has run, takes its timing, and passes this on. The last step gets the outcome.
    """

    __slots__ = ("outcome", "timings")

    def __init__(self) -> None:
        self.timings: deque[Timing] = deque()
        self.outcome: Any = None
