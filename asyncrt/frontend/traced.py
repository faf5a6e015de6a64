"""The stand-in for a value while a function is traced."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NoReturn

from asyncrt.frontend.graph import Value, user_location

if TYPE_CHECKING:
    from asyncrt.frontend.trace import Trace


class TraceError(TypeError):
    """Python code that cannot be traced. The message starts with the user's line."""

    def __init__(self, message: str) -> None:
        place = user_location()
        super().__init__(f"{place.file}:{place.line}: {message}" if place else message)


def _refuse(what: str, fix: str) -> Any:
    def refuse(self: Traced, *args: Any, **kwargs: Any) -> NoReturn:
        self._trace.check_active()
        raise TraceError(f"a traced value has no content until the function runs, so {what}; {fix}")

    return refuse


_IN_A_KERNEL = "do that inside a @kernel, and pass it the value"
_BRANCH = "use asyncrt.cond(predicate, if_true, if_false) or asyncrt.while_loop"


class Traced:
    """It records `[]` and attribute access. Anything else needs the real value, and says so."""

    __slots__ = ("_trace", "_value")
    _trace: Trace
    _value: Value

    def __init__(self, trace: Trace, value: Value) -> None:
        object.__setattr__(self, "_trace", trace)
        object.__setattr__(self, "_value", value)

    def __getitem__(self, key: Any) -> Any:
        return self._trace.apply("py.getitem", [self, key])

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(f"read {name!r} of a traced value inside a @kernel")
        return self._trace.apply("py.getattr", [self], {"name": name})

    def __repr__(self) -> str:
        return "<traced value>"

    __hash__ = object.__hash__
    __bool__ = _refuse("`if`, `while`, `and`, `or` and `not` cannot test it", _BRANCH)
    __eq__ = __ne__ = __lt__ = __le__ = __gt__ = __ge__ = __contains__ = _refuse(
        "it cannot be compared", "compare inside a @kernel, and branch with asyncrt.cond"
    )
    __iter__ = __len__ = _refuse(
        "it cannot be iterated or unpacked",
        "use asyncrt.map(fn, items), index it as in value[0], or declare @kernel(results=n)",
    )
    __str__ = __format__ = _refuse("it cannot be formatted", "build the text inside a @kernel")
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
