"""The code that `await fn(...)` runs first, which is generated for each signature.

A small model takes a microsecond or two, and general code takes longer than that to match names,
check tensors and wrap results. This is the entry of a signature from `x: float32[?, 8]` to `y`:

    async def entry(function, args, kwargs):
        if args or len(kwargs) != 1 or name0 not in kwargs:
            v0, = args if len(args) == 1 and not kwargs else bind(args, kwargs)
        else:
            v0 = kwargs[name0]
        if type(v0) is not ndarray or v0.dtype is not dtype0 or len(shape := v0.shape) != 2 ...:
            v0 = accept(parameter0, v0)
        context, outcome = copy_context(), None
        hook, state = engine.recent
        if code.call is not None and hook is get_asyncgen_hooks()[0] and not set_up:
            outcome = state.call(context, code.call, (state.scheduler, v0, ))
        if type(outcome) is not tuple:
            outcome = function._run([v0, ], context, outcome)
            del args, kwargs, context, v0,
            outcome = await outcome
        r0, = outcome
        return {key0: expose0(r0), }

The entry only recognises what needs no converting. For anything else it calls the `Convention`, so
conversions and errors are written once. Names, sizes and dtypes are globals of the code and never
part of its source. So no text of a program is compiled, and like signatures are compiled once.

A function that is nothing but one tensor region first offers its arguments to that region's machine
code, which checks them itself, and needs no context because it calls no Python:

        if state is not None and state.may_call() and (outcome := region.entry(v0)):
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Coroutine, Sequence, Sized
from contextvars import copy_context
from types import CodeType, FunctionType
from typing import Any

from asyncrt.compiler.plan import Plan
from asyncrt.runtime.convention import Convention, Parameter
from asyncrt.runtime.engine import Engine
from asyncrt.values.chain import CHAIN

Entry = Callable[[Any, Sequence[Any], dict[str, Any]], Coroutine[Any, Any, Any]]

# For more arguments or results than this, the entry calls the convention's loops. Compiling a line
# for each would hold up linking.
_MAX_VALUES = 64

_ENTRY = """\
async def entry(function, args, kwargs):
{take}
    context, outcome = copy_context(), None
    hook, state = engine.recent
    if code.call is not None and hook is get_asyncgen_hooks()[0] and not set_up:
        outcome = state.call(context, code.call, (state.scheduler, {arguments}))
    if type(outcome) is not tuple:
        outcome = function._run([{arguments}], context, outcome)
        del args, kwargs, context, {locals}
        outcome = await outcome
{give}
"""


_SHORT_CUT = """\
state = engine.recent[1]
if state is not None and state.may_call() and (outcome := region.entry({operands})):
    state.tally.requests["completed"] += 1
{give}"""


def generate_entry(engine: Engine, plan: Plan, convention: Convention, set_up: Sized) -> Entry:
    """Return a function's entry. `set_up` is empty once its program's set-up functions have run."""
    writer = _Writer(plan, convention)
    writer.names.update(engine=engine, code=plan.code, set_up=set_up)
    take, arguments = writer.arguments()
    source = _ENTRY.format(
        take=_indented(take),
        arguments=_listed(arguments),
        locals=_listed([name.lstrip("*") for name in arguments if name != "chain"]),
        give=_indented(writer.results()),
    )
    # Python keeps in the code where it last found each global, so each entry needs its own copy.
    # The name is for asyncio's messages about the coroutine.
    return FunctionType(_compiled(source).replace(co_qualname=plan.name), writer.names)


@functools.lru_cache(256)
def _compiled(source: str) -> CodeType:
    module = compile(source, "<asyncrt>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def _indented(lines: list[str]) -> str:
    return "\n".join(f"    {line}" for line in lines)


def _listed(names: Sequence[str]) -> str:
    return "".join(f"{name}, " for name in names)


class _Writer:
    def __init__(self, plan: Plan, convention: Convention) -> None:
        self._plan = plan
        self._convention = convention
        self.names: dict[str, Any] = {
            "accept": convention.accept,
            "bind": convention.bind,
            "chain": CHAIN,
            "convention": convention,
            "copy_context": copy_context,
            "get_asyncgen_hooks": sys.get_asyncgen_hooks,
        }

    def _bound(self, name: str, value: object) -> str:
        self.names[name] = value
        return name

    def arguments(self) -> tuple[list[str], list[str]]:
        """Return the lines that take the arguments, and then an expression for each register."""
        convention, parameters = self._convention, self._convention.parameters
        if convention.packs_scalars or not 0 < len(parameters) <= _MAX_VALUES:
            return ["values = convention.arguments(args, kwargs)"], ["*values"]
        values = {each.position: f"v{each.position}" for each in parameters}
        names = [self._bound(f"name{each.position}", each.name) for each in parameters]
        count = len({each.name for each in parameters})
        absent = " or ".join(f"{name} not in kwargs" for name in names)
        by_position = f"args if len(args) == {len(parameters)} and not kwargs"
        lines = [
            f"if args or len(kwargs) != {count} or {absent}:",
            f"    {_listed([*values.values()])}= {by_position} else bind(args, kwargs)",
            "else:",
            *(f"    {v} = kwargs[{name}]" for v, name in zip(values.values(), names, strict=True)),
            *self._short_cut(),
        ]
        for parameter in parameters:
            if parameter.accept is not None:
                value = values[parameter.position]
                described = self._bound(f"parameter{parameter.position}", parameter)
                convert = f"{value} = accept({described}, {value})"
                misfits = " or ".join(self._misfits(parameter, value))
                lines += [f"if {misfits}:", f"    {convert}"] if misfits else [convert]
        return lines, [values.get(position, "chain") for position in range(convention.arity)]

    def _short_cut(self) -> list[str]:
        plan, convention = self._plan, self._convention
        if len(plan.steps) != 1 or (step := plan.steps[0]).region is None:
            return []
        returned = [plan.function.returns[index] for index in convention.kept]
        # Machine code checks only its own operands, and any other argument must be checked too.
        checks_all = {*step.arguments} == {each.position for each in convention.parameters}
        if not checks_all or {*returned} != {*step.values} or len(returned) > _MAX_VALUES:
            return []
        self._bound("region", step.region)
        give = self._give([f"r{r}" for r in step.values], [f"r{r}" for r in returned])
        operands = ", ".join(f"v{register}" for register in step.arguments)
        return _SHORT_CUT.format(operands=operands, give=_indented(give)).splitlines()

    def _misfits(self, parameter: Parameter, value: str) -> list[str]:
        """Return the tests for a value that may need converting, or none if any value may."""
        if parameter.dtype is None or not parameter.dtype.size:  # Strings are checked one by one.
            return []
        import numpy as np

        ndarray, position = self._bound("ndarray", np.ndarray), parameter.position
        dtype = self._bound(f"dtype{position}", parameter.dtype.numpy)
        misfits = [f"type({value}) is not {ndarray}", f"{value}.dtype is not {dtype}"]
        if parameter.shape is None:
            return misfits
        sizes = [
            f"shape[{axis}] != {self._bound(f'size{position}_{axis}', size)}"
            for axis, size in enumerate(parameter.shape)
            if size >= 0
        ]
        rank = f"len(shape := {value}.shape)" if sizes else f"{value}.ndim"
        return [*misfits, f"{rank} != {len(parameter.shape)}", *sizes]

    def results(self) -> list[str]:
        convention = self._convention
        if not 0 < len(convention.exposers) <= _MAX_VALUES:
            return ["return convention.results(outcome)"]
        names = [f"r{index}" for index in range(len(convention.exposers))]
        return self._give(names, [names[index] for index in convention.kept])

    def _give(self, names: list[str], kept: list[str]) -> list[str]:
        """Return the lines that unpack `outcome` into `names`, and return those that are `kept`."""
        convention, lines = self._convention, [f"{_listed(names)}= outcome"]
        results = []
        for index, name in zip(convention.kept, kept, strict=True):
            expose = convention.exposers[index]
            results.append(f"{self._bound(f'expose{index}', expose)}({name})" if expose else name)
        if convention.result_names is not None:
            keys = [self._bound(f"key{i}", name) for i, name in enumerate(convention.result_names)]
            items = [f"{key}: {result}" for key, result in zip(keys, results, strict=True)]
            return [*lines, f"return {{{_listed(items)}}}"]
        return [*lines, f"return {', '.join(results)}"]
