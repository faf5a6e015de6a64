"""What the generator calls, and how a user's callable becomes that."""

import contextlib
import inspect
from collections.abc import AsyncIterable, AsyncIterator, Callable
from typing import Any, NamedTuple, TypeAlias

# Starts one request. It returns an awaitable or, for a stream, an async iterator.
# It may have `prepare`, to call between requests. A remote one has `count_connections`.
Target: TypeAlias = Callable[[], Any]


class Response(NamedTuple):
    """What an HTTP request gives. The request lasts until its events end, if it has any."""

    status: int
    events: AsyncIterator[object] | None = None


class ErrorStatus(Exception):
    """An HTTP request was answered with a status of 400 or more."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


class Misfit(TypeError):
    """One item of a list of inputs does not suit the target."""

    def __init__(self, index: int, reason: object) -> None:
        super().__init__(f"inputs[{index}] does not fit: {reason}")
        self.index = index
        self.reason = reason


def is_stream(returned: object) -> bool:
    return hasattr(returned, "__aiter__") and not hasattr(returned, "__await__")


def find_manager(
    target: Any, name: str, call: Target
) -> contextlib.AbstractAsyncContextManager[Any] | None:
    """Return the async context manager that `target` is or makes, or None if it takes requests.

    `call` calls it on a request's inputs. It raises `TypeError` if the target is neither kind.
    """
    # What `asynccontextmanager` makes is callable too, but only as a decorator.
    if _is_manager(target) and (
        not callable(target) or isinstance(target, contextlib.AsyncContextDecorator)
    ):
        return target  # type: ignore[no-any-return]
    if not callable(target):
        raise TypeError(f"{name} is not callable, nor an async context manager")
    try:
        check_target(call, name)
    except TypeError:
        # The inputs are for the callable that a manager yields, so its maker is given none.
        with contextlib.suppress(Exception):
            if _is_manager(made := target()):
                return made  # type: ignore[no-any-return]
            _discard(made)
        raise
    return None


def check_target(target: Target, name: str) -> None:
    """Refuse a target that cannot be called, or gives nothing to await. No coroutine is run."""
    try:
        pending = target()
    except Misfit:
        raise
    except TypeError as error:
        raise TypeError(f"cannot call {name} with the given inputs: {error}") from error
    except Exception:
        return  # a failing request, as the run will count
    _discard(pending)
    if not inspect.isawaitable(pending) and not isinstance(pending, AsyncIterable):
        raise TypeError(f"{name} is not async: it returned {type(pending).__name__}")


def _is_manager(value: object) -> bool:
    return isinstance(value, contextlib.AbstractAsyncContextManager)


def _discard(pending: object) -> None:
    if inspect.iscoroutine(pending):
        pending.close()
