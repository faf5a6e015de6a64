"""How a request or a load ends: gRPC's status codes, which every API here maps to its own."""

import asyncio
import enum
import logging
import re
from typing import Any

from asyncrt.values.errors import Cancelled, KernelError, Overloaded, ProgramError
from asyncrt.values.limits import CLIENT_SILENCE, Limit

log = logging.getLogger("asyncrt.serve")


class Code(enum.IntEnum):
    OK = 0
    CANCELLED = 1
    UNKNOWN = 2
    INVALID_ARGUMENT = 3
    DEADLINE_EXCEEDED = 4
    NOT_FOUND = 5
    ALREADY_EXISTS = 6
    PERMISSION_DENIED = 7
    RESOURCE_EXHAUSTED = 8
    FAILED_PRECONDITION = 9
    ABORTED = 10
    OUT_OF_RANGE = 11
    UNIMPLEMENTED = 12
    INTERNAL = 13
    UNAVAILABLE = 14
    DATA_LOSS = 15
    UNAUTHENTICATED = 16


_HTTP_STATUSES = {
    Code.INVALID_ARGUMENT: 400,
    Code.FAILED_PRECONDITION: 400,
    Code.OUT_OF_RANGE: 400,
    Code.UNAUTHENTICATED: 401,
    Code.PERMISSION_DENIED: 403,
    Code.NOT_FOUND: 404,
    Code.ALREADY_EXISTS: 409,
    Code.ABORTED: 409,
    Code.RESOURCE_EXHAUSTED: 429,
    Code.CANCELLED: 499,
    Code.UNIMPLEMENTED: 501,
    Code.UNAVAILABLE: 503,
    Code.DEADLINE_EXCEEDED: 504,
}
# TensorFlow's ops give their errors a code. For other built-in kernels, the cause suggests one.
_CODES_OF_CAUSES = (
    (NotImplementedError, Code.UNIMPLEMENTED),
    (FileNotFoundError, Code.NOT_FOUND),
    (ValueError | TypeError | LookupError | ArithmeticError, Code.INVALID_ARGUMENT),
)
_MESSAGE_BYTES = 1024  # gRPC carries the message in a header, and clients limit those.


class StatusError(Exception):
    """A failure as its client will hear of it. `http_status` overrides the code's usual one."""

    def __init__(self, code: Code, message: str, http_status: int | None = None) -> None:
        cut = message[:_MESSAGE_BYTES].encode("utf-8", "backslashreplace")[:_MESSAGE_BYTES]
        self.message = cut.decode("utf-8", "ignore")
        self.code = code
        self.http_status = http_status or _HTTP_STATUSES.get(code, 500)
        super().__init__(self.message)

    def __reduce__(self) -> tuple[Any, ...]:
        return StatusError, (self.code, self.message, self.http_status)


def invalid(message: str) -> StatusError:
    return StatusError(Code.INVALID_ARGUMENT, message)


def too_large(limit: Limit, what: str) -> StatusError:
    return StatusError(Code.RESOURCE_EXHAUSTED, limit.refusal(what), 413)


def no_room() -> StatusError:
    return StatusError(Code.UNAVAILABLE, "too many large requests are in memory")


def too_slow() -> StatusError:
    refusal = CLIENT_SILENCE.refusal("the wait for the request")
    return StatusError(Code.DEADLINE_EXCEEDED, refusal, 408)


def status_of(error: BaseException) -> StatusError:
    """Return what to tell a client of `error`. One that nothing expects is logged."""
    match error:
        case StatusError():
            return error
        case ProgramError():
            return invalid(str(error))
        case KernelError():
            return StatusError(_kernel_code(error), _with_notes(error))
        case Overloaded():
            return StatusError(Code.UNAVAILABLE, f"the model is overloaded: {error}")
        case TimeoutError():
            return StatusError(Code.DEADLINE_EXCEEDED, "the request's deadline has passed")
        case Cancelled() | asyncio.CancelledError():
            return StatusError(Code.CANCELLED, "the request was cancelled")
        case MemoryError():
            return StatusError(Code.RESOURCE_EXHAUSTED, "there is not enough memory")
    log.error("unexpected error", exc_info=error)
    return StatusError(Code.UNKNOWN, f"{type(error).__name__}: {_with_notes(error)}")


def _kernel_code(error: KernelError) -> Code:
    name = re.sub(r"(?<=[a-z])(?=[A-Z])", "_", str(error.code)).upper()
    if code := Code.__members__.get(name) if name != "UNKNOWN" else None:
        return code
    causes = (code for kind, code in _CODES_OF_CAUSES if isinstance(error.__cause__, kind))
    return next(causes, Code.UNKNOWN)


def _with_notes(error: BaseException) -> str:
    return " ".join([str(error), *(f"({note})" for note in getattr(error, "__notes__", ()))])
