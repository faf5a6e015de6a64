"""A value that a frame is given before it exists."""

from collections.abc import Callable
from typing import Any

from asyncrt.runtime.failures import Failure
from asyncrt.runtime.request import Request


class Late:
    """The light, single-request cousin of `AsyncValue`: its listeners are work items."""

    __slots__ = ("_listeners", "_request", "done", "value")

    def __init__(self, request: Request) -> None:
        self._request = request
        self._listeners: list[tuple[Callable[[Any, Any], None], Any]] = []
        self.done = False
        self.value: Any = None

    def listen(self, listener: Callable[[Any, Any], None], key: Any) -> None:
        if self.done:
            self._request.work.append((listener, key, self.value))
        else:
            self._listeners.append((listener, key))

    def resolve(self, value: Any) -> None:
        self.done = True
        self.value = value
        while self._listeners:
            self.listen(*self._listeners.pop())


UNUSUAL = frozenset([Failure, Late])  # the types of argument that compiled code cannot take


def unwrap(value: Any) -> Any:
    """Return the value of a `Late` that has one, and anything else as it is."""
    return value.value if type(value) is Late and value.done else value
