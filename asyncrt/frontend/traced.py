"""The stand-in for a value while a function is traced."""

from __future__ import annotations

import dis
import sys
from types import FrameType
from typing import Any, NoReturn, Protocol

from asyncrt.frontend.checks.findings import IN_ASYNC_DEF, Findings, Origin, TraceError, outwards
from asyncrt.frontend.graph import Value

__all__ = ["FORMATTED", "TraceError", "Traced", "blind_test", "matching", "refuse_leaks"]


class Recorder(Protocol):
    """What a stand-in needs of its trace."""

    findings: Findings

    def is_active(self) -> bool: ...

    def check_active(self) -> None: ...

    def apply(self, name: str, operands: list[Any], attributes: dict[str, Any]) -> Traced: ...


def _explain(what: str, fix: str) -> str:
    return f"a traced value has no content until the function runs, so {what}; {fix}"


def blind_test(what: str) -> str:
    """Word the warning for a test whose answer is the same for every stand-in."""
    return _explain(what, f"test it inside a @kernel and use asyncrt.cond, or {IN_ASYNC_DEF}")


def matching(frame: FrameType, subject: Traced) -> object:
    """Return the cause that the cases of a `match` share, so that they give one warning."""
    return frame.f_code, subject._value


def _refuse(what: str, fix: str) -> Any:
    def refuse(self: Traced, *args: Any, **kwargs: Any) -> NoReturn:
        self._trace.check_active()
        # If the trace succeeds all the same, something has swallowed the error, as `logging` does.
        _report(self, _explain(what, fix), replace=True)
        raise TraceError(_explain(what, fix))

    return refuse


def _report(value: Traced, message: str, cause: object = None, *, replace: bool = False) -> None:
    """Keep a finding about `value`, unless it was asyncrt that called the method of it."""
    findings = value._trace.findings
    origins = map(findings.origin_of, outwards(sys._getframe(2)))
    asker = next((origin for origin in origins if origin is not Origin.PYTHON), Origin.ASYNCRT)
    if asker is not Origin.ASYNCRT and value._trace.is_active():
        findings.add_here(message, cause, replace=replace)
        findings.misused.add(value._value)


_AS_TEXT = ("it cannot be formatted", "build the text inside a @kernel")
FORMATTED = _explain(*_AS_TEXT)
_IN_A_KERNEL = "do that inside a @kernel, and pass it the value"
_BRANCH = f"use asyncrt.cond or asyncrt.while_loop, or {IN_ASYNC_DEF}"


class Traced:
    """It records `[]` and attribute access. Anything else needs the real value, and says so."""

    __slots__ = ("__weakref__", "_trace", "_value")
    _trace: Recorder
    _value: Value

    def __init__(self, trace: Recorder, value: Value) -> None:
        object.__setattr__(self, "_trace", trace)
        object.__setattr__(self, "_value", value)

    def __getitem__(self, key: Any) -> Any:
        return self._trace.apply("py.getitem", [self, key], {})

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"read {name!r} of a traced value inside a @kernel")
        return self._trace.apply("py.getattr", [self], {"name": name})

    def __repr__(self) -> str:
        _report(self, FORMATTED)
        return "<traced value>"

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """`isinstance` and a class pattern ask for this when the real type is not theirs."""
        frame = sys._getframe(1)
        if dis.opname[frame.f_code.co_code[frame.f_lasti]] == "MATCH_CLASS":
            _report(self, blind_test("`match` tests the stand-in"), matching(frame, self))
        else:
            _report(self, blind_test("`isinstance` tests the stand-in"))
        return Traced

    __hash__ = object.__hash__
    __bool__ = _refuse("`if`, `while`, `and`, `or` and `not` cannot test it", _BRANCH)
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _refuse(
        "it cannot be compared", "compare inside a @kernel, and branch with asyncrt.cond"
    )
    __iter__ = __len__ = _refuse(
        "it cannot be iterated or unpacked",
        "use asyncrt.map(fn, items), index it as in value[0], or declare @kernel(results=n)",
    )
    __str__ = __format__ = _refuse(*_AS_TEXT)
    __await__ = _refuse("it cannot be awaited", "drop the `await`: kernels wait for their inputs")
    __call__ = _refuse("it cannot be called", _IN_A_KERNEL)
    __setitem__ = __setattr__ = __delitem__ = _refuse("it cannot be changed", _IN_A_KERNEL)
    __int__ = __float__ = __index__ = __array__ = _refuse("it cannot be converted", _IN_A_KERNEL)


_arithmetic = _refuse("operators do not work on it", _IN_A_KERNEL)
for _name in ("add", "sub", "mul", "matmul", "truediv", "floordiv", "mod", "pow", "and", "or"):
    setattr(Traced, f"__{_name}__", _arithmetic)
    setattr(Traced, f"__r{_name}__", _arithmetic)
for _name in ("neg", "invert", "abs"):
    setattr(Traced, f"__{_name}__", _arithmetic)


def refuse_leaks(*values: Any) -> None:
    """Outside a trace, raise if one of `values` is left over from one."""
    for value in values:
        if type(value) is Traced:
            value._trace.check_active()
