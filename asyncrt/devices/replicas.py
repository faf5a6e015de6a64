"""`load(source, device=...)`: each worker loads the program for itself, and calls go to any.

The caller links the program too, but only to check it. What it calls is a function of one op, whose
kernel runs on the device and calls that worker's replica. So a replica's function is called,
executed, traced and cancelled like any other.
"""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import os
from collections.abc import Sequence
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from asyncrt import ir
from asyncrt.compiler.analysis import callees_first
from asyncrt.compiler.link import Linker
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.recipes import adopt
from asyncrt.formats.files import read_program
from asyncrt.registry import Compute, Kernel, Site, find_kernel
from asyncrt.registry.signature import parse_signature
from asyncrt.runtime.engine import Engine
from asyncrt.runtime.function import LoadedFunction
from asyncrt.runtime.launch.routes import unknown_device
from asyncrt.runtime.loaded import LoadedProgram
from asyncrt.runtime.set_up import INIT_FUNCTIONS
from asyncrt.runtime.settings import Settings
from asyncrt.runtime.tiering import compile_mode
from asyncrt.values.chain import CHAIN
from asyncrt.values.errors import ProgramError

if TYPE_CHECKING:
    from _typeshed import StrPath

_CACHED_PROGRAMS = 32
_CALL = "asyncrt.replica"
_ANY = parse_signature("(any...) -> (any...)")


@dataclass(frozen=True)
class _Source:
    """Where a worker gets the program. Copies compare equal, and each `load` has its own."""

    path: str | None = field(compare=False)
    text: str | None = field(compare=False)
    options: dict[str, Any] = field(compare=False)
    threshold: int
    token: bytes = field(default_factory=lambda: os.urandom(16))


class Replicas(LoadedProgram):
    def __init__(
        self,
        engine: Engine,
        program: ir.Program,
        source: StrPath | ir.Program,
        options: dict[str, Any],
        device: str,
    ) -> None:
        if device not in engine.settings.devices:
            raise ProgramError(unknown_device(device, engine.settings.devices))
        super().__init__(engine, program, options["fallback"])
        self._linker = Linker(program, fallback=options["fallback"])  # It need compile nothing.
        self._device = device
        if isinstance(source, ir.Program):
            from asyncrt.formats.mlir import print_program

            path, text = None, program.text or print_program(program)
        else:
            path, text = os.path.abspath(source), None
        self._source = _Source(path, text, options, engine.settings.cost_threshold)
        self._refuse_writers()

    def _refuse_writers(self) -> None:
        """Only the set-up functions may write, as they leave every replica in the same state."""
        set_up = {plan.name for plan in self._set_up_plans()}
        for name in self:
            plans = []
            if name not in set_up:
                with contextlib.suppress(ProgramError):  # That is for whoever indexes it to hear.
                    plans = callees_first([self._linker.link(self._linker.functions[name])])
            self._check(name, plans)

    def _set_up_plans(self) -> list[Plan]:
        functions = self._linker.functions
        return callees_first(self._linker.link(functions[n]) for n in INIT_FUNCTIONS if n in self)

    def _check(self, name: str, plans: Sequence[Plan]) -> None:
        for step in _computing(plans):
            if step.device:
                reason = f"runs {step.label!r} on the device {step.device!r}, which no worker has"
            elif step.compute.state == "writes":
                reason = (
                    f"writes variables or other state with {step.label!r}, "
                    "so the workers' copies would drift apart"
                )
            else:
                continue
            message = f"cannot load replicas on the device {self._device!r}: @{name} {reason}"
            raise self._program.error(message, step.op)

    def _link(self, function: ir.Function) -> LoadedFunction:
        convention = super()._link(function)._convention
        plan = self._linker.link(function)
        plans = callees_first([plan])
        self._check(function.name, plans)
        kernels = {step.user for step in _computing([*plans, *self._set_up_plans()])}
        effect = any(map(_has_effect, _computing(plans)))
        named = tuple(filter(None, kernels))
        bind = _Call(self._source, function.name, named, self._device, effect)
        kernel = Kernel(_CALL, _ANY, bind, builtin=False)
        stub = _stub(plan)
        linker = Linker(
            dataclasses.replace(self._program, functions=(stub,)),
            kernels=lambda name: kernel if name == _CALL else find_kernel(name),
        )
        remote = linker.link(stub)
        for step in remote.steps:
            step.shipping.repeatable = not effect  # Its chains alone do not make it an effect.
            step.shipping.device = self._engine.settings.devices[self._device]
        return LoadedFunction(self._engine, remote, convention)


def _computing(plans: Sequence[Plan]) -> list[Step]:
    return [step for plan in plans for step in plan.steps if isinstance(step.binding, Compute)]


def _has_effect(step: Step) -> bool:
    """Whether running the step again could be seen from outside the replica."""
    return step.effect if step.user else step.compute.effect and step.compute.state is None


def _stub(plan: Plan) -> ir.Function:
    """Return a function of the same type, in which one op stands for all the steps of `plan`."""
    function = plan.function
    types = list(function.argument_types)
    made = {register for step in plan.steps for register in step.op.results}
    ops, results, returns = [], [], []
    # A trace takes a call for an effect if a step gives one of its chains, so keep that as it is.
    ready = len(types)
    types.append(ir.CHAIN_TYPE)
    ops.append(ir.Op("tfrt.new.chain", (), (ready,)))
    for register, type_ in zip(function.returns, function.result_types, strict=True):
        if type_ == ir.CHAIN_TYPE and register not in made:
            returns.append(min(register, ready))
        else:
            results.append(len(types))
            returns.append(len(types))
            types.append(type_)
    places = function.location, function.position
    ops.append(ir.Op(_CALL, tuple(range(ready)), tuple(results), {}, (), *places))
    return dataclasses.replace(
        function, register_types=tuple(types), ops=tuple(ops), returns=tuple(returns), kind="async"
    )


@dataclass(frozen=True)
class _Call:
    """Binds the op of a stub, on the caller and again on each worker."""

    source: _Source
    name: str
    kernels: tuple[Kernel, ...]  # the user's, which the worker may not have imported
    device: str
    effect: bool

    def __call__(self, site: Site) -> Compute:
        return Compute(self._run, effect=self.effect, device=self.device, label=f"@{self.name}")

    async def _run(self, *operands: Any) -> Any:
        # This is on the worker's one loop, so no two calls can both load the program.
        function = _load(self.source).function(self)
        # A kernel's body takes and gives registers' values, less the chains.
        convention = function._convention
        arguments: list[Any] = [CHAIN] * convention.arity
        for parameter, value in zip(convention.parameters, operands, strict=True):
            arguments[parameter.position] = value
        values = await function._run(arguments, copy_context())
        kept = [values[index] for index in convention.kept]
        return kept[0] if len(kept) == 1 else kept


class _Replica:
    def __init__(self, source: _Source) -> None:
        from asyncrt.formats.mlir import parse

        options = source.options
        program = read_program(source.path, **options) if source.path else parse(source.text or "")
        engine = Engine(Settings(cost_threshold=source.threshold, compile=compile_mode(None)))
        self._loaded = LoadedProgram(engine, program, options["fallback"])
        self._functions: dict[str, LoadedFunction] = {}

    def function(self, call: _Call) -> LoadedFunction:
        if call.name not in self._functions:
            adopt(call.kernels)
            self._functions[call.name] = self._loaded[call.name]
        return self._functions[call.name]


_load = functools.lru_cache(_CACHED_PROGRAMS)(_Replica)
