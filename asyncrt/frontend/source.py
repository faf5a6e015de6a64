"""The Python of a `Function`, and how it is traced."""

from __future__ import annotations

import inspect
import threading
from collections.abc import Callable
from typing import Any

from asyncrt import ir
from asyncrt.frontend.graph import Scope
from asyncrt.frontend.signatures import signature_of
from asyncrt.frontend.trace import Trace
from asyncrt.frontend.traced import TraceError

_POSITIONAL = (inspect.Parameter.POSITIONAL_ONLY, inspect.Parameter.POSITIONAL_OR_KEYWORD)


class Source:
    """A Python function and its one trace, shared by its bindings to runtimes."""

    def __init__(self, python: Callable[..., Any]) -> None:
        self.python = python
        self.name: str = getattr(python, "__name__", "main")
        self.signature = signature_of(python)
        parameters = self.signature.parameters.values()
        # How many positional arguments make a call that needs no binding, if any number does.
        self.arity = len(parameters) if all(p.kind in _POSITIONAL for p in parameters) else -1
        self._lock = threading.RLock()
        self._trace: Trace | None = None

    def trace(self) -> Trace:
        with self._lock:
            if self._trace is None:
                trace = Trace(self.name, getattr(self.python, "__module__", None) or "")
                trace.record(lambda: self._trace_body(trace, trace.scope))
                self._trace = trace
        return self._trace

    def flatten(self, args: Any, kwargs: dict[str, Any]) -> list[Any]:
        """Return one value for each parameter."""
        try:
            bound = self.signature.bind(*args, **kwargs)
        except TypeError as error:
            raise TypeError(f"{self.name}(): {error}") from None
        bound.apply_defaults()
        return list(bound.arguments.values())

    def _trace_body(self, trace: Trace, scope: Scope) -> Any:
        args, kwargs = [], {}
        for name, parameter in self.signature.parameters.items():
            value = trace.wrap(scope.argument(name))
            if parameter.kind in _POSITIONAL:
                args.append(value)
            elif parameter.kind is parameter.KEYWORD_ONLY:
                kwargs[name] = value
            else:
                raise TraceError(
                    f"{self.name}() is traced once, so it cannot take {parameter}; "
                    "take a list or a dict as one parameter"
                )
        return self._run(trace, args, kwargs)

    def _run(self, trace: Trace, args: Any, kwargs: dict[str, Any]) -> Any:
        trace.inlining.append(self)
        try:
            return trace.call_body(self.python, args, kwargs)
        finally:
            trace.inlining.pop()

    def record(self, trace: Trace, args: Any, kwargs: dict[str, Any]) -> Any:
        """Inline a call from another trace. A recursive one becomes a real call."""
        if self not in trace.inlining:
            return self._run(trace, args, kwargs)
        operands = trace.lift_all(self.flatten(args, kwargs))
        if self not in trace.recursive:
            self._define(trace, effect=False)
        name, effect = trace.recursive[self]
        attributes = {"callee": ir.SymbolAttr(name)}
        return trace.wrap(trace.add("tfrt.call", operands, attributes=attributes, effect=effect)[0])

    def _define(self, trace: Trace, *, effect: bool) -> None:
        """Trace the body as a function. Its calls of itself must know whether it has effects."""
        known, recursive = len(trace.functions), dict(trace.recursive)
        with trace.inside(trace.define(None, self.name)) as scope:
            scope.takes_chain = effect
            trace.recursive[self] = (scope.name, effect)
            scope.returns = [trace.lift(self._trace_body(trace, scope), fresh=True)]
        if scope.takes_chain and not effect:
            del trace.functions[known:]
            trace.recursive = recursive
            self._define(trace, effect=True)
