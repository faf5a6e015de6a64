"""Control flow that a traced function decides at run time."""

from __future__ import annotations

from collections.abc import Callable, Coroutine, Iterable, Iterator
from typing import Any, TypeAlias, TypeVar, overload

from asyncrt import ir
from asyncrt.frontend import effects
from asyncrt.frontend.effects import Errors
from asyncrt.frontend.graph import Scope, Value
from asyncrt.frontend.handlers import handler_region
from asyncrt.frontend.pending import Pending
from asyncrt.frontend.signatures import signature_of
from asyncrt.frontend.trace import Trace, current_trace
from asyncrt.frontend.traced import Traced, TraceError

_T = TypeVar("_T")
_U = TypeVar("_U")
_E = TypeVar("_E", bound=BaseException)
# To a type checker the call of an async kernel is a coroutine, and that of any other is its result.
# mypy cannot infer `_T` from a union of the two, so each has an overload of its own.
_Later: TypeAlias = Coroutine[Any, Any, _T]
_Branch: TypeAlias = Callable[..., _T]
_Items: TypeAlias = Iterable[_T] | _Later[Iterable[_T]]


@overload
def recover(value: _Later[_T], *, on: Errors = ...) -> _T | None: ...
@overload
def recover(value: _T, *, on: Errors = ...) -> _T | None: ...
@overload
def recover(value: _Later[_T], *, default: _Later[_U], on: Errors = ...) -> _T | _U: ...
@overload
def recover(value: _Later[_T], *, default: _U, on: Errors = ...) -> _T | _U: ...
@overload
def recover(value: _T, *, default: _Later[_U], on: Errors = ...) -> _T | _U: ...
@overload
def recover(value: _T, *, default: _U, on: Errors = ...) -> _T | _U: ...
@overload
def recover(
    value: _Later[_T], *, handler: Callable[[_E], _Later[_U]], on: type[_E] | effects.Kinds = ...
) -> _T | _U: ...
@overload
def recover(
    value: _Later[_T], *, handler: Callable[[_E], _U], on: type[_E] | effects.Kinds = ...
) -> _T | _U: ...
@overload
def recover(
    value: _T, *, handler: Callable[[_E], _Later[_U]], on: type[_E] | effects.Kinds = ...
) -> _T | _U: ...
@overload
def recover(
    value: _T, *, handler: Callable[[_E], _U], on: type[_E] | effects.Kinds = ...
) -> _T | _U: ...
def recover(
    value: Any,
    *,
    default: Any = None,
    handler: Callable[[Any], Any] | None = None,
    on: Errors = Exception,
) -> Any:
    """Return `value` or, if it fails with one of `on`, `default` or `handler(error)`.

    It covers the effects that `value` is computed from: if one fails, so does `value`, and the
    effects after it run once the handler has returned. A handler that names a kernel or a traced
    value is traced. Any other is called on the loop with the real error.
    """
    trace = current_trace("recover")
    kinds = effects.error_kinds("on", on, TraceError)
    if handler is not None and default is not None:
        raise TraceError("recover takes default= or handler=, not both")
    attempt = trace.lift(value)
    effects.repair_covered(trace.scope, attempt, kinds)
    if chains := effects.hidden_chains(trace.scope, attempt):
        (attempt,) = trace.add("tfrt.alias.value", [attempt, *chains])
    if handler is None:
        operands = [attempt, trace.lift(default, fresh=True)]
        return trace.wrap(trace.add("py.recover", operands, attributes={"on": kinds})[0])
    region = handler_region(trace, handler)
    handled = _add_with_region(trace, "py.handle", attempt, region, {"on": kinds})
    effects.wait_for_handler(trace.scope, handled)
    return trace.wrap(handled)


def _add_with_region(
    trace: Trace, name: str, operand: Value, region: Scope, attributes: dict[str, Any]
) -> Value:
    operands = [operand, *region.captures]
    types = [ir.OBJECT_TYPE]
    return trace.add(name, operands, types, attributes, [region], region.takes_chain)[0]


@overload
def cond(
    predicate: object, if_true: _Branch[_Later[_T]], if_false: _Branch[_Later[_U]], *args: Any
) -> _T | _U: ...
@overload
def cond(
    predicate: object, if_true: _Branch[_Later[_T]], if_false: _Branch[_U], *args: Any
) -> _T | _U: ...
@overload
def cond(
    predicate: object, if_true: _Branch[_T], if_false: _Branch[_Later[_U]], *args: Any
) -> _T | _U: ...
@overload
def cond(predicate: object, if_true: _Branch[_T], if_false: _Branch[_U], *args: Any) -> _T | _U: ...
def cond(predicate: Any, if_true: _Branch[Any], if_false: _Branch[Any], *args: Any) -> Any:
    """Return `if_true(*args)` or `if_false(*args)`. Both are traced, and only one runs."""
    trace = current_trace("cond")
    if not callable(if_true) or not callable(if_false) or Traced in (type(if_true), type(if_false)):
        raise TraceError("the branches of cond are functions: write `lambda: value` for a value")
    truth = _truth(trace, predicate)
    regions = [Scope(trace.scope), Scope(trace.scope)]
    outcomes = []
    for region, branch in zip(regions, (if_true, if_false), strict=True):
        with trace.inside(region):
            outcomes.append(branch(*args))
    first, second = outcomes
    split = type(first) is type(second) is tuple and len(first) == len(second) > 0
    for region, outcome in zip(regions, outcomes, strict=True):
        with trace.inside(region):
            region.returns = [trace.lift(p, fresh=True) for p in (outcome if split else [outcome])]
    # The two regions of an `if` have one signature.
    captured = [*regions[0].captures, *regions[1].captures]
    effect = regions[0].takes_chain or regions[1].takes_chain
    for region in regions:
        region.takes_chain = effect
        region.captures = {outer: region.see(outer) or outer for outer in captured}
    types = [ir.OBJECT_TYPE] * len(regions[0].returns)
    results = trace.add("tfrt.if", list(regions[0].captures), types, None, regions, effect)
    trace.scope.nodes[-1].selector = truth
    return tuple(trace.wrap(value) for value in results) if split else trace.wrap(results[0])


def _truth(trace: Trace, predicate: Any) -> Value:
    return trace.add("py.truth", [trace.lift(predicate)], ["i1"])[0]


def while_loop(condition: Callable[..., Any], body: Callable[..., Any], state: Any) -> Any:
    """Set `state = body(state)` while `condition(state)` holds, and return the last state.

    A state that is a tuple stays one, so it can be unpacked. A function with a parameter for each
    of its items is called with the items.
    """
    trace = current_trace("while_loop")
    first = _leaves(trace, state, state)
    truth = _truth(trace, _call_on(condition, _assemble(trace, state, first)))
    with trace.inside(trace.define(trace.scope, "while")) as loop:
        current = _assemble(trace, state, [loop.argument() for _ in first])
        following = _leaves(trace, state, _call_on(body, current))
        again = _truth(trace, _call_on(condition, _assemble(trace, state, following)))
        loop.returns = [*following, *loop.captures.values(), again]
    operands = [*first, *loop.captures]
    attributes = {"body_fn": ir.SymbolAttr(loop.name), "parallel_iterations": ir.IntAttr(1)}
    types = [operand.type for operand in operands]
    results = trace.add("tfrt.while", operands, types, attributes, (), loop.takes_chain)
    trace.scope.nodes[-1].selector = truth
    return _assemble(trace, state, results)


def _is_split(layout: Any) -> bool:
    return isinstance(layout, tuple) and len(layout) > 0


def _leaves(trace: Trace, layout: Any, state: Any) -> list[Value]:
    """Take `state` apart as far as `layout` is made of tuples."""
    if not _is_split(layout):
        return [trace.lift(state, fresh=True)]
    if type(state) is Traced:
        types = [ir.OBJECT_TYPE] * len(layout)
        state = [trace.wrap(value) for value in trace.add("py.unpack", [trace.lift(state)], types)]
    if not isinstance(state, tuple | list) or len(state) != len(layout):
        raise TraceError(
            f"the body of while_loop must return {len(layout)} values, as its state has"
        )
    return [leaf for pair in zip(layout, state, strict=True) for leaf in _leaves(trace, *pair)]


def _assemble(trace: Trace, layout: Any, leaves: list[Value]) -> Any:
    return _arrange(layout, (trace.wrap(leaf) for leaf in leaves))


def _arrange(layout: Any, leaves: Iterator[Traced]) -> Any:
    if not _is_split(layout):
        return next(leaves)
    parts = [_arrange(part, leaves) for part in layout]
    return layout._make(parts) if hasattr(layout, "_make") else tuple(parts)


def _call_on(function: Callable[..., Any], state: Any) -> Any:
    if isinstance(state, tuple):
        try:
            signature_of(function).bind(state)
        except TypeError:
            return function(*state)
    return function(state)


@overload
def map(
    fn: Callable[[_U], Pending[_T]], items: _Items[_U], *, limit: int | None = None
) -> list[_T]: ...
@overload
def map(fn: Callable[[_U], _T], items: _Items[_U], *, limit: int | None = None) -> list[_T]: ...
def map(fn: Callable[[Any], Any], items: Any, *, limit: int | None = None) -> Any:
    """Return the list of `fn(item)`, with at most `limit` items under way at once.

    Effects inside `fn` keep the order of the items. The first error is the result.
    """
    trace = current_trace("map")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise TraceError(
            f"limit= takes a positive integer that is known when tracing, not {limit!r}"
        )
    if isinstance(items, Iterator):
        items = list(items)  # The first call would use it up.
    sequence = trace.lift(items)
    with trace.inside(Scope(trace.scope)) as region:
        region.returns = [trace.lift_result(fn(trace.wrap(region.argument())))]
    attributes = {"limit": ir.IntAttr(limit or 0)}
    return trace.wrap(_add_with_region(trace, "py.map", sequence, region, attributes))
