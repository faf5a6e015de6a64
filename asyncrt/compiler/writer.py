"""Writes steps as lines of Python, and compiles the lines into a function.

The source holds only names that this module makes up. Kernels and constants are bound to them by
reference, so no text of a program is ever compiled. There is no error handling in it either: after
an exception, `Listing` tells the runtime which step each line belongs to and what the locals mean.
"""

import itertools
import os
import sys
import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextvars import Context
from time import perf_counter
from types import FunctionType
from typing import Any, NamedTuple

from asyncrt import ir
from asyncrt.compiler.analysis import runs_in_task
from asyncrt.compiler.overrun import Probes, allowance
from asyncrt.compiler.plan import Plan, Step
from asyncrt.compiler.variant import Variant, specialises
from asyncrt.ir.types import SCALAR_TYPES
from asyncrt.registry import Branch, Compute, Suspend, Template, no_work, total_size
from asyncrt.values.chain import CHAIN

LISTING = "__listing__"  # the global of a generated function that holds its Listing
ON_SURPRISE = "surprised"  # the global that a variant calls with a register that fails its check
_DUMP_VARIABLE = "ASYNCRT_DUMP_CODE"
_MAX_TERM_STEPS = 32  # keeps Python's own parser shallow
_serial = itertools.count()


class Line(NamedTuple):
    step: int  # its index
    repeatable: bool  # nothing has happened yet if this line raises, so the step may run again


class _Term(NamedTuple):
    """Consecutive modular steps as one expression, held back so that its reader can absorb it."""

    register: int
    expression: str
    first: int  # the index of its first step, from which all of it can run again


class Listing(NamedTuple):
    owner: weakref.ref[Plan]  # It holds the code, and a cycle would keep a model's weights alive.
    steps: list[Step]
    given: Sequence[int]  # the registers that the function is given, and does not read or compute
    lines: dict[int, Line]
    registers: dict[str, int]  # by the name of the local
    unwrapped: dict[int, Callable[[int], int]]  # the registers whose locals still need wrapping
    folded: Mapping[int, Callable[[], Any]]  # makes the registers that may have no local

    @property
    def plan(self) -> Plan:
        plan = self.owner()
        assert plan is not None
        return plan


def body_name(index: int) -> str:
    """The global that holds the body of the step at `index`, if that step can be specialised."""
    return f"body{index}"


class Writer:
    def __init__(
        self,
        plan: Plan,
        steps: list[Step],
        given: Sequence[int],
        kept: set[int],
        variant: Variant | None = None,
        entered: Context | None = None,
    ) -> None:
        self._variant = variant or Variant(plan, (), ())
        self._entered = entered  # the kernels' context, if the whole function runs in a copy of it
        self._plan = plan
        self._types = plan.function.register_types
        self._steps = steps
        self._kept = kept  # the registers that are needed after the last step
        self._source: list[str] = []
        self._listing = Listing(weakref.ref(plan), steps, given, {}, {}, {}, self._variant.remake)
        self._namespace: dict[str, Any] = {LISTING: self._listing}
        self._names: dict[int, str] = {}  # by the id of a bound object
        self._runners: set[str] = set()
        self._watched: dict[str, Step] = {}
        self._terms: list[_Term] = []
        self._users: dict[int, list[Step]] = {}
        for step in steps:
            for register in step.inputs:
                self._users.setdefault(register, []).append(step)

    def write(self, text: str, line: Line | None = None) -> None:
        self._write_terms()
        self._source.append(f"    {text}")
        if line is not None:
            self._listing.lines[len(self._source) + 1] = line

    def _write_terms(self) -> None:
        terms, self._terms = self._terms, []
        for term in terms:
            self.write(f"{self.local(term.register)} = {term.expression}", Line(term.first, True))

    def bind(self, prefix: str, value: object) -> str:
        name = self._names.setdefault(id(value), f"{prefix}{len(self._names)}")
        self._namespace[name] = value
        return name

    def local(self, register: int) -> str:
        self._listing.registers[f"v{register}"] = register
        return f"v{register}"

    def value(self, register: int) -> str:
        if register in self._plan.constants:
            return self.bind("constant", self._plan.constants[register])
        if self._types[register] == ir.CHAIN_TYPE:
            return self.bind("chain", CHAIN)
        return self.local(register)

    def write_steps(self) -> None:
        timed = any(step.watch and not runs_in_task(step) for step in self._steps)
        if timed:
            self.write(f"started = {self.bind('clock', perf_counter)}()")
        for index, step in enumerate(self._steps):
            self._write_checks(index, step)
            if step in self._variant.folded:
                self._write_folded(step)
            elif isinstance(step.binding, Branch):
                self._write_branch(index, step, step.binding)
            elif isinstance(step.binding, Suspend):
                self._write_passing(step, step.binding)
            elif runs_in_task(step):
                operands = ", ".join(map(self.value, step.arguments))
                self.write(f"frame.spawn({self.bind('step', step)}, [{operands}])")
            elif step.compute.template is not None and len(step.values) == 1:
                self._write_template(index, step, step.compute.template)
            else:
                self._write_call(index, step, step.compute)
            self._write_deletions(step)
        if timed:
            limit = allowance(sum(step.cost or 0 for step in self._steps))
            self.write(f"seconds = {self.bind('clock', perf_counter)}() - started")
            self.write(f"if seconds > {limit:.4f}: probes.overran(seconds)")

    def _write_checks(self, index: int, step: Step) -> None:
        for register, layout in self._variant.checks.get(step, {}).items():
            shape, dtype = self.bind("shape", layout.shape), self.bind("dtype", layout.dtype)
            tensor = self.local(register)
            differs = f"{tensor}.shape != {shape} or {tensor}.dtype != {dtype}"
            self.write(f"if {differs}: {ON_SURPRISE}({register})", Line(index, True))

    def _write_folded(self, step: Step) -> None:
        for register in filter(self._has_local, step.values):
            remake = self.bind("remake", self._variant.remake[register])
            self.write(f"{self.local(register)} = {remake}()")

    def _has_local(self, register: int) -> bool:
        """A folded value needs one only for a reader that is not bound to it."""
        variant = self._variant
        if register not in variant.values or register in self._kept:
            return True
        users = self._users.get(register, ())
        return not all(user in variant.rebound or user in variant.folded for user in users)

    def _write_branch(self, index: int, step: Step, branch: Branch) -> None:
        arguments = [self.value(register) for register in step.arguments]
        calls = tuple(callee.call for callee in step.callees)
        if branch.select is None:
            callee = self.bind("function", calls[0])
        else:
            choice = f"{self.bind('select', branch.select)}({arguments.pop(0)})"
            self.write(f"callee = {self.bind('functions', calls)}[{choice}]", Line(index, True))
            callee = "callee"
        targets = "".join(f"{self.local(register)}, " for register in step.values)
        call = f"{callee}({', '.join(['turn', *arguments])})"
        self.write(f"{targets}= {call}" if targets else call, Line(index, False))

    def _write_passing(self, step: Step, suspend: Suspend) -> None:
        for register, position in zip(step.values, suspend.passes, strict=True):
            self.write(f"{self.local(register)} = {self.value(step.arguments[position])}")

    def _write_template(self, index: int, step: Step, template: Template) -> None:
        (register,) = step.values
        helpers = {key: self.bind("helper", value) for key, value in template.helpers.items()}
        absorbed: dict[int, str] = {}
        first = index
        while self._terms and self._terms[-1].register in step.arguments:
            term = self._terms.pop()
            absorbed[term.register], first = f"({term.expression})", term.first
        operands = [absorbed.get(operand) or self.value(operand) for operand in step.arguments]
        expression = template.expression.format(*operands, **helpers)
        if any(term.register in step.arguments for term in self._terms):
            self._write_terms()  # It reads a term out of turn, so that one needs its local.
        users = self._users.get(register, [])
        raw = template.modular and register not in self._kept and _wrap_later(users, template)
        if raw and template.wrap is not None:
            self._listing.unwrapped[register] = template.wrap
            read_once = [user.op.operands.count(register) for user in users] == [1]
            if read_once and register in users[0].arguments and index - first < _MAX_TERM_STEPS:
                self._terms.append(_Term(register, expression, first))
                return
        target = self.local(register)
        self.write(f"{target} = {expression}", Line(first, True))
        if raw or template.wrap is None:
            return
        low = -template.safe if template.signed else 0
        wrap = f"{target} = {self.bind('wrap', template.wrap)}({target})"
        self.write(f"if {target} > {template.safe} or {target} < {low}: {wrap}", Line(first, True))

    def _write_call(self, index: int, step: Step, compute: Compute) -> None:
        compute, work = self._variant.rebound.get(step, (compute, None))
        operands = [self._operand(step, register) for register in step.arguments]
        if step.watch is not None:
            parts = [self.bind("kernel", step.body), *operands]
            self._watched[parts[0]] = step
        else:
            parts = [self._body(index, step, compute), *operands]
            if compute.context is not None and compute.context is not self._entered:
                parts.insert(0, self._runner(compute))
        call = f"{parts[0]}({', '.join(parts[1:])})"
        if step.gauge is not None and (work is None or work > step.gauge.quick):
            gauge = self.bind("gauge", step.gauge)
            amount = self._work(compute, operands) if work is None else self.bind("work", work)
            self.write(f"work = {amount}", Line(index, True))
            call += f" if work <= {gauge}.quick else {gauge}.run(turn, work, {', '.join(parts)})"
        targets = ", ".join(map(self.local, step.values))
        self.write(f"{targets} = {call}" if targets else call, Line(index, False))

    def _operand(self, step: Step, register: int) -> str:
        if step in self._variant.rebound and register in self._variant.values:
            return self.bind("constant", self._variant.values[register])
        return self.value(register)

    def _body(self, index: int, step: Step, compute: Compute) -> str:
        if not specialises(step):
            return self.bind("kernel", compute.body)
        self._namespace[body_name(index)] = compute.body
        return body_name(index)

    def _runner(self, compute: Compute) -> str:
        """Name the `run` method of this call's copy of a kernel's context."""
        context = self.bind("context", compute.context)
        if context not in self._runners:
            self._runners.add(context)
            self.write(f"in_{context} = {context}.copy().run")
        return f"in_{context}"

    def _work(self, compute: Compute, operands: list[str]) -> str:
        if compute.work is no_work:
            return "0"
        if compute.work is total_size and 0 < len(operands) <= 8:
            return " + ".join(f"{operand}.size" for operand in operands)
        return f"{self.bind('work', compute.work)}({', '.join(operands)})"

    def _write_deletions(self, step: Step) -> None:
        ended = [register for register in step.inputs if self._users[register][-1] is step]
        if not runs_in_task(step):
            ended += [register for register in step.values if register not in self._users]
        self.delete(r for r in ended if r not in self._kept and self._has_local(r))

    def delete(self, registers: Iterable[int]) -> None:
        """Let go of the values that may be large."""
        dead = [
            self.local(register)
            for register in registers
            if self._types[register] not in SCALAR_TYPES and self._types[register] != ir.CHAIN_TYPE
        ]
        if dead:
            self.write(f"del {', '.join(dead)}")

    def build(self, parameters: list[str]) -> Callable[..., Any]:
        name = f"compiled_{next(_serial)}"
        source = "\n".join(
            [f"def {name}({', '.join(parameters)}):", *(self._source or ["    pass"]), ""]
        )
        if os.environ.get(_DUMP_VARIABLE, "") not in ("", "0"):
            self._dump(source)
        module = compile(source, "<asyncrt>", "exec")
        if self._watched:
            self._namespace["probes"] = Probes(self._namespace, self._watched)
        return FunctionType(module.co_consts[0], self._namespace)

    def _dump(self, source: str) -> None:
        lines = [f"# {self._plan.name or 'a region'!a}", *source.splitlines()]
        for number, line in self._listing.lines.items():
            lines[number] += f"  # {self._steps[line.step].label!a}"
        print("\n".join(lines), end="\n\n", file=sys.stderr)


def _wrap_later(users: Iterable[Step], template: Template) -> bool:
    """Whether every user gives the same answer for a value that is not wrapped yet."""
    for user in users:
        other = user.binding.template if isinstance(user.binding, Compute) else None
        if other is None or not other.modular or other.wrap != template.wrap:
            return False
    return True
