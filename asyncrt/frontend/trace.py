"""Records what a Python function does with kernels, as a graph."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import sys
import weakref
from collections.abc import Awaitable, Callable, Iterator, Sequence
from types import MethodType
from typing import Any

from asyncrt import ir
from asyncrt.frontend.checks import constants
from asyncrt.frontend.checks.findings import Findings, TraceError
from asyncrt.frontend.checks.guards import check_guards
from asyncrt.frontend.checks.unused import check_unused
from asyncrt.frontend.checks.watcher import Watcher
from asyncrt.frontend.graph import Node, Scope, Value, user_location
from asyncrt.frontend.traced import Traced
from asyncrt.registry import Binding, Branch, Compute, Kernel
from asyncrt.registry.signature import parse_signature
from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.set_up import RunOnce
from asyncrt.runtime.tracing import tracers, tracing

ANY_SIGNATURE = parse_signature("(any...) -> (any...)")
_CONTAINERS: dict[type, str] = {tuple: "py.tuple", list: "py.list", dict: "py.dict"}


class Trace:
    def __init__(self, name: str, module: str) -> None:
        self.scope = Scope(name=name)
        self.functions = [self.scope]
        self.kernels: dict[str, Kernel] = {}  # by the name in the graph
        self.unsaved: dict[str, str] = {}  # what each of those is, if no file could name it
        self.set_up: list[RunOnce] = []  # of the loaded programs that it calls
        self.inlining: list[object] = []  # the traced functions that are being called
        self.recursive: dict[object, tuple[str, bool]] = {}  # a name, and whether an effect
        self.findings = Findings(module)
        self.literal_check: str | None = None  # the kernel that ends each call, if one must
        self._names: dict[Kernel, str] = {}
        self._bound: set[str] = set()  # the names of the kernels that the trace made itself
        self._watcher = Watcher(self.findings)
        self._stand_ins: list[weakref.ref[Traced]] = []
        self._fingerprints: dict[Node, int] = {}  # of each constant, when it was passed
        self._owners: dict[int, object] = {}  # the instances whose methods are traced, by id

    def record(self, body: Callable[[], Any]) -> None:
        """Run `body` as the main function, then warn of what the graph does not honour."""
        outer, tracing.tracer = tracing.tracer, self
        tracers.append(self)
        self.findings.root = sys._getframe()
        try:
            self._watcher.run(lambda: self._return(body()))
        finally:
            self.findings.root = None
            tracers.remove(self)
            tracing.tracer = outer
        self._check()

    def _return(self, outcome: Any) -> None:
        several = type(outcome) is tuple and len(outcome) > 1
        parts = outcome if several else [] if outcome is None else [outcome]
        self.scope.returns = [self.lift_result(part) for part in parts]

    def _check(self) -> None:
        findings = self.findings
        nodes = [node for scope in self.functions for node in scope.all_nodes()]
        # The body's variables have gone, so there is usually no stand-in left to search for.
        kept = {each._value for ref in self._stand_ins if (each := ref()) is not None}
        findings.misused |= kept
        watch = constants.check_literals(findings, nodes)
        if kept:
            constants.refuse_hidden_stand_ins(findings, nodes, self.kernels, self._owners)
        constants.check_unchanged(findings, self._fingerprints)
        for scope in self.functions:
            check_unused(findings, scope, self.kernels.keys() - self._bound)
        if watch:
            name = self.literal_check = "py.check_literals"
            binding = Compute(watch.check, cost=0, device="")
            self.kernels[name] = Kernel(name, ANY_SIGNATURE, lambda site: binding, own_errors=True)
        self._stand_ins, self._fingerprints, self._owners = [], {}, {}
        findings.warn()

    def call_body(self, python: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
        """Call the Python of a traced function."""
        if type(python) is MethodType:
            self._owners[id(python.__self__)] = python.__self__
        if code := getattr(python, "__code__", None):  # A generator function returns on no line.
            self._watcher.last_return = ir.FileLocation(code.co_filename, code.co_firstlineno, 1)
        return python(*args, **kwargs)

    def is_active(self) -> bool:
        return tracing.tracer is self

    def check_active(self) -> None:
        if not self.is_active():
            raise TraceError(
                "a traced value was used after its trace ended, or on another thread; return it "
                "from the @function and await the call, or pass it to a @kernel inside the trace"
            )

    @contextlib.contextmanager
    def inside(self, scope: Scope) -> Iterator[Scope]:
        outer, self.scope = self.scope, scope
        try:
            yield scope
        finally:
            self.scope = outer

    def define(self, parent: Scope | None, stem: str) -> Scope:
        """Add a function to the program, with a name of its own."""
        self.functions.append(Scope(parent, f"{stem}.{len(self.functions)}"))
        return self.functions[-1]

    def name_of(self, kernel: Kernel, unsaved: str | None) -> str:
        """Return the name that the graph knows `kernel` by."""
        if kernel not in self._names:
            name = kernel.name
            if unsaved or name in self.kernels:
                name = f"{name}#{len(self.kernels)}"
                self.unsaved[name] = unsaved or f"a second kernel named {kernel.name!r}"
            self._names[kernel] = name
            self.kernels[name] = kernel
        return self._names[kernel]

    def add(
        self,
        name: str,
        operands: Sequence[Value],
        result_types: Sequence[str] = (ir.OBJECT_TYPE,),
        attributes: dict[str, Any] | None = None,
        regions: Sequence[Scope] = (),
        effect: bool = False,
    ) -> list[Value]:
        node = Node(name, list(operands), attributes or {}, list(regions), user_location())
        node.is_effect = effect
        if name != "py.constant":
            check_guards(self.findings)
        return self.scope.add(node, list(result_types))

    def apply(
        self, name: str, operands: Sequence[Any], attributes: dict[str, Any] | None = None
    ) -> Traced:
        """Add an op with one result, whose operands are Python values."""
        self.check_active()
        return self.wrap(self.add(name, self.lift_all(operands), attributes=attributes)[0])

    def wrap(self, value: Value) -> Traced:
        stand_in = Traced(self, value)
        self._stand_ins.append(weakref.ref(stand_in))
        return stand_in

    def bound(self, label: str, binding: Binding, unsaved: str) -> str:
        """Name a kernel that exists only in this trace."""
        kernel = Kernel(label, ANY_SIGNATURE, lambda site: binding, builtin=False)
        self._bound.add(name := self.name_of(kernel, unsaved))
        return name

    def call_python(
        self, function: Callable[..., Any], operands: list[Value], what: str, effect: bool = False
    ) -> Value:
        """Add a quick call of a plain function."""
        name = self.bound(what, Compute(function, label=what, device=""), what)
        return self.add(name, operands, effect=effect)[0]

    def lift_all(self, objects: Sequence[Any]) -> list[Value]:
        return [self.lift(each) for each in objects]

    def lift_result(self, thing: Any) -> Value:
        """Lift what a body, a branch or a handler has just returned, and name its `return`."""
        known, place = len(self.scope.nodes), self._watcher.last_return
        value = self.lift(thing, fresh=True)
        for node in self.scope.nodes[known:]:
            node.location = place or node.location
        return value

    def lift(self, thing: Any, *, fresh: bool = False) -> Value:
        """Return the graph's value for a traced value, a constant, or a structure of them.

        A structure of constants is one constant, shared by all calls, unless `fresh`.
        """
        if type(thing) is Traced:
            thing._trace.check_active()
            value = self.scope.see(thing._value)
            if value is None:
                raise TraceError(
                    "a traced value escaped from the branch, loop body or function that made it; "
                    "return it from there, or pass it in as an argument"
                )
            return value
        rebuilt = fresh and type(thing) in _CONTAINERS
        if not rebuilt and not holds_traced(thing):
            (constant,) = self.add("py.constant", [], attributes={"value": thing})
            if id(thing) not in self._owners:
                self._fingerprints[self.scope.nodes[-1]] = constants.fingerprint(thing)
            return constant
        parts = [self.lift(part, fresh=fresh) for part in _parts(thing)]
        if type(thing) in _CONTAINERS:
            return self.add(_CONTAINERS[type(thing)], parts)[0]
        return self.call_python(_builder(thing), parts, f"a {type(thing).__name__}")

    def call_awaited(
        self,
        function: Callable[..., Awaitable[Any]],
        name: str,
        unsaved: str,
        args: Sequence[Any],
        kwargs: dict[str, Any],
    ) -> Any:
        """Call a function from an async kernel, and so as a request of its own."""
        body = functools.partial(_await_call, function, len(args), list(kwargs))
        kernel = self.bound(name, Compute(body, label=name, device=""), unsaved)
        self._bound.remove(kernel)  # Like a user's kernel, it is a mistake to leave it unused.
        return self.wrap(self.add(kernel, self.lift_all([*args, *kwargs.values()]))[0])

    def call_loaded(
        self, function: LoadedFunction, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> Any:
        """Call a loaded function's plan directly, in the same request."""
        plan, convention = function._plan, function._convention
        what = f"the call of the loaded function {plan.name!r}"
        self.set_up += function._set_up
        operands = {}
        for parameter, value in zip(
            convention.parameters, convention.bind(args, kwargs), strict=True
        ):
            accept = functools.partial(convention.explicit, parameter.position)
            operands[parameter.position] = self.call_python(accept, [self.lift(value)], what)
        # It is an effect if it hands back a chain that one of its own kernels gave.
        made = {register for step in plan.steps for register in step.op.results}
        chains = [i for i, type_ in enumerate(plan.result_types) if type_ == ir.CHAIN_TYPE]
        effect = any(plan.function.returns[index] in made for index in chains)
        chain = self.scope.chain if effect else self.add("tfrt.new.chain", [], [ir.CHAIN_TYPE])[0]
        results = self.add(
            self.bound(plan.name, Branch((plan,)), what),
            [operands.get(position, chain) for position in range(len(plan.argument_types))],
            [
                ir.CHAIN_TYPE if i in chains else ir.OBJECT_TYPE
                for i in range(len(plan.result_types))
            ],
        )
        ends = [results[index] for index in chains]
        if effect:
            self.add("tfrt.merge.chains", ends, [], effect=True)
        joined = self.scope.nodes[-1] if effect else None
        outputs: list[Any] = [None] * len(results)
        for index, expose in enumerate(convention.exposers):
            if index not in chains:
                value = self.call_python(expose or _same, [results[index], *ends], what)
                if value.node is not None and joined is not None:
                    value.node.stands_for = joined
                outputs[index] = self.wrap(value)
        return convention.arrange(outputs)


def current_trace(user: str) -> Trace:
    trace = tracing.tracer
    if not isinstance(trace, Trace):
        raise TraceError(f"asyncrt.{user} works only inside a function decorated with @function")
    return trace


async def _await_call(
    function: Callable[..., Awaitable[Any]], count: int, names: list[str], *values: Any
) -> Any:
    return await function(*values[:count], **dict(zip(names, values[count:], strict=True)))


def _same(value: Any) -> Any:
    return value


def _parts(thing: Any) -> list[Any]:
    """Return what a structure holds, and nothing for any other object."""
    if isinstance(thing, tuple | list | set | frozenset):
        return list(thing)
    if isinstance(thing, dict):
        return [part for item in thing.items() for part in item]
    if isinstance(thing, slice):
        return [thing.start, thing.stop, thing.step]
    if dataclasses.is_dataclass(thing) and not isinstance(thing, type):
        return [getattr(thing, field.name, None) for field in dataclasses.fields(thing)]
    return []


def holds_traced(thing: Any) -> bool:
    seen = set()
    stack = [thing]
    while stack:
        thing = stack.pop()
        if type(thing) is Traced:
            return True
        if id(thing) not in seen and (parts := _parts(thing)):
            seen.add(id(thing))
            stack += parts
    return False


def _builder(example: Any) -> Callable[..., Any]:
    """Return the function that makes a structure like `example` from its parts."""
    kind = type(example)
    if dataclasses.is_dataclass(example):
        names = [field.name for field in dataclasses.fields(example)]
        return functools.partial(_build_dataclass, kind, names)
    if isinstance(example, slice) or hasattr(example, "_fields"):
        return kind
    if isinstance(example, dict):
        extra = [example.default_factory] if hasattr(example, "default_factory") else []
        return lambda *parts: kind(*extra, dict(zip(parts[::2], parts[1::2], strict=True)))
    return lambda *parts: kind(parts)


def _build_dataclass(kind: type, names: list[str], *parts: Any) -> Any:
    # `__init__` and `__post_init__` ran in the trace, and `parts` is what they left in the fields.
    instance: object = object.__new__(kind)
    for name, part in zip(names, parts, strict=True):
        object.__setattr__(instance, name, part)
    return instance
