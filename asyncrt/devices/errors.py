"""Carries a kernel's exception from a worker to the caller, with its type and traceback."""

from __future__ import annotations

import contextlib
import pickle
import traceback
from collections.abc import Callable, Iterator
from typing import Any

from asyncrt.compiler.plan import Step
from asyncrt.runtime.core.failures import Failure

Dumps = Callable[[Any], bytes]


class RemoteTraceback(Exception):
    """The `__cause__` of an error from another process. It reads as that process printed it."""


class Raised:
    """An exception on its way. Unlike the exception itself, it always survives pickling."""

    def __init__(self, error: BaseException, dumps: Dumps = pickle.dumps) -> None:
        self.error = error
        self._dumps = dumps

    def __reduce__(self) -> tuple[Any, ...]:
        error = self.error
        text = "".join(traceback.format_exception(error)).rstrip()
        return _arrive, (list(_forms(error, self._dumps)), text)


def _forms(error: BaseException, dumps: Dumps) -> Iterator[bytes]:
    """Yield pickles of `error`, the most faithful first. The caller may lack its class."""
    message = _describe(error)
    if (whole := _pickled(error, dumps)) is not None:
        with contextlib.suppress(Exception):
            twin = pickle.loads(whole)  # This calls `__init__` with `args`, which may not fit it.
            if type(twin) is type(error) and _describe(twin) == message:
                yield whole
    fields = {name: value for name, value in vars(error).items() if _pickled(value, dumps)}
    args = error.args if _pickled(error.args, dumps) else (message,)
    if (bare := _pickled(_Bare(type(error), args, fields), dumps)) is not None:
        yield bare
    base = next(kind for kind in type(error).__mro__ if kind.__module__ == "builtins")
    base = Exception if issubclass(base, BaseExceptionGroup | UnicodeError) else base
    notes = {"__notes__": fields["__notes__"]} if "__notes__" in fields else {}
    yield dumps(_Bare(base, (f"{type(error).__name__}: {message}",), notes))


def _describe(error: BaseException) -> str:
    try:
        return str(error)
    except Exception:
        return type(error).__name__


def _pickled(value: Any, dumps: Dumps) -> bytes | None:
    try:
        return dumps(value)
    except Exception:
        return None


class _Bare:
    """Unpickles as an exception whose `__init__` is never called."""

    def __init__(self, kind: type, args: tuple[Any, ...], fields: dict[str, Any]) -> None:
        self._parts = (kind, args, fields)

    def __reduce__(self) -> tuple[Any, ...]:
        return _without_init, self._parts


def _without_init(
    kind: type[BaseException], args: tuple[Any, ...], fields: dict[str, Any]
) -> BaseException:
    base = next(each for each in kind.__mro__ if each.__module__ == "builtins")
    error: BaseException = base.__new__(kind, *args)
    object.__setattr__(error, "args", args)
    vars(error).update(fields)
    return error


def _arrive(forms: list[bytes], text: str) -> Raised:
    for form in forms:
        with contextlib.suppress(Exception):
            error = pickle.loads(form)
            break
    # An exception that is a frozen dataclass refuses plain assignment.
    object.__setattr__(error, "__cause__", RemoteTraceback(f"\n{text}"))
    # Dask makes tracebacks pickle, and the stand-in frames would hold those of this call.
    object.__setattr__(error, "__context__", None)
    return Raised(error.with_traceback(None))


def kernel_failure(raised: Raised, step: Step) -> Failure:
    return Failure(raised.error).blame(step)


def engine_failure(error: BaseException, step: Step) -> Failure:
    """Blame `step` for a fault of the engine or of pickling.

    An engine may give one exception to many calls, and each needs a note of its own. The copy also
    leaves behind the traceback, whose frames hold futures and operands.
    """
    fields = {name: value for name, value in vars(error).items() if name != "__notes__"}
    try:
        own = type(error)(*error.args)  # Not `copy`, which Dask makes share the original's fields.
        vars(own).update(fields)
    except Exception:
        own = None
    if own is None or _describe(own) != _describe(error):
        own = _without_init(type(error), error.args, fields)
    cause = error.__cause__
    object.__setattr__(own, "__cause__", cause and cause.with_traceback(None))
    return kernel_failure(Raised(own), step)
