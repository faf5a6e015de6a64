"""Decides whether the handler of a `recover` is traced or called with the real error.

Running a handler to find out would run its logging and counting when nothing has failed. So the
choice rests on what its code names, itself or through the user's helper functions:

- It is traced if it names a kernel itself, or if it or a helper holds a traced value.
- Otherwise it stays plain Python, in which a kernel is the plain function. If a helper names an
  effect, the handler is an effect as a whole, and takes its place in their order.
- A plain `def` cannot wait for an effect that is an `async def`, so it is traced if it can be.
"""

import functools
import inspect
from collections.abc import Callable, Iterator
from types import CodeType
from typing import Any

from asyncrt.frontend.checks.findings import TraceError
from asyncrt.frontend.graph import Scope
from asyncrt.frontend.pending import is_async
from asyncrt.frontend.trace import Trace, holds_traced
from asyncrt.frontend.traced import Traced
from asyncrt.runtime.function import LoadedFunction


def handler_region(trace: Trace, handler: Callable[[Any], Any]) -> Scope:
    """Return the region that takes the error and gives the handler's result."""
    named = list(_named_by(handler))
    # An `async def` awaits the kernels that it names, which a trace could not.
    is_coroutine = inspect.iscoroutinefunction(handler) and not _is_recorded(handler)
    if not is_coroutine and any(_is_recorded(thing) or holds_traced(thing) for thing in named):
        return _traced(trace, handler)
    reached = list(_through_helpers(trace, named))
    effects = [thing for thing in reached if _mark(thing, "_is_effect")]
    if not is_coroutine and (Traced in map(type, reached) or any(map(is_async, effects))):
        known, found = len(trace.functions), len(trace.findings)
        try:
            region = _traced(trace, handler)
            if len(trace.findings) == found or Traced in map(type, reached):
                return region
        except TraceError:
            if Traced in map(type, reached):
                raise
        # It needs the real error.
        del trace.functions[known:]
        trace.findings.forget_since(found)
    with trace.inside(Scope(trace.scope)) as region:
        what = f"the handler {getattr(handler, '__name__', type(handler).__name__)!r}"
        region.returns = [trace.call_python(handler, [region.argument()], what, bool(effects))]
    return region


def _traced(trace: Trace, handler: Callable[[Any], Any]) -> Scope:
    with trace.inside(Scope(trace.scope)) as region:
        region.returns = [trace.lift_result(handler(trace.wrap(region.argument())))]
    return region


def _mark(thing: Any, name: str) -> bool:
    function = thing.__func__ if inspect.ismethod(thing) else thing
    return inspect.getattr_static(function, name, None) is True


def _is_recorded(thing: Any) -> bool:
    """Whether a call of `thing` in a trace is recorded."""
    return isinstance(thing, LoadedFunction) or _mark(thing, "_records_in_a_trace")


def _through_helpers(trace: Trace, named: list[Any]) -> Iterator[Any]:
    """Yield `named`, what the user's functions among them name, and so on."""
    seen: dict[object, Any] = {}
    stack = list(named)
    while stack:
        thing = stack.pop()
        # Each look-up makes a bound method afresh, so that is known by its two parts.
        key = (id(thing.__func__), id(thing.__self__)) if inspect.ismethod(thing) else id(thing)
        if key in seen:
            continue
        seen[key] = thing
        yield thing
        if type(thing) is Traced:
            continue
        if type(thing) in (dict, list, tuple):  # As in a table of helpers.
            items = thing.values() if type(thing) is dict else thing
            stack += [item for item in items if callable(item)]
        elif isinstance(thing, functools.partial):
            stack += _named_by(thing)
        elif inspect.isfunction(thing) or inspect.ismethod(thing):
            # What a kernel's own body calls is no part of the trace.
            if not _is_recorded(thing) and trace.findings.is_users(inspect.unwrap(thing)):
                direct = [*_named_by(thing), getattr(thing, "__self__", None)]
                names = _names(inspect.unwrap(thing).__code__)
                stack += [*direct, *_members(direct, names)]
        elif _is_recorded(thing):  # A traced function.
            stack.append(getattr(thing, "__wrapped__", None))
        elif callable(thing) and not isinstance(thing, type):
            stack.append(_member(thing, "__call__"))


def _named_by(function: Any) -> Iterator[Any]:
    yield function
    if isinstance(function, functools.partial):
        yield from (*function.args, *function.keywords.values(), *_named_by(function.func))
    elif inspect.isfunction(function) or inspect.ismethod(function):
        plain = getattr(function, "__func__", function)
        if not inspect.isfunction(plain):
            return
        names = _names(plain.__code__)
        things = [*_closure(plain), *(plain.__defaults__ or ())]
        things += [plain.__globals__[name] for name in names if name in plain.__globals__]
        for thing in things:
            yield thing
            if type(thing) is not Traced:  # As in `self.kernel` or `module.kernel`.
                yield from (_member(thing, name) for name in names)


def _members(roots: list[Any], names: set[str]) -> Iterator[Any]:
    """Yield what code with these names could reach from `roots`, as in `self.store.save`."""
    owners = [root for root in roots if root is not None and type(root) is not Traced]
    seen = set(map(id, owners))
    for each in owners:  # It grows.
        for member in (_member(each, name) for name in names):
            if member is not None and id(member) not in seen:
                yield member
                if type(member) is not Traced and not inspect.isroutine(member):
                    seen.add(id(member))
                    owners.append(member)


def _closure(function: Any) -> Iterator[Any]:
    for cell in function.__closure__ or ():
        try:
            yield cell.cell_contents
        except ValueError:  # The variable is set later.
            continue


def _member(owner: Any, name: str) -> Any:
    """Return an attribute without running the user's code. A method comes bound."""
    found = inspect.getattr_static(owner, name, None)
    if isinstance(found, staticmethod | classmethod):
        return found.__get__(None, owner if isinstance(owner, type) else type(owner))
    is_method = inspect.isfunction(found) and found is inspect.getattr_static(type(owner), name, 0)
    return found.__get__(owner) if is_method else found


def _names(code: CodeType) -> set[str]:
    inner = [_names(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    return set(code.co_names).union(*inner)
