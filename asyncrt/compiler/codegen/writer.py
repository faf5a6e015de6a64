"""Writes steps as lines of Python, and compiles the lines into a function.

The source holds only names that this module makes up. Kernels and constants are bound to them by
reference, so no text of a program is ever compiled.

The code knows no rule about errors. It only keeps track of the point that it has reached, and on
any exception it unwinds, so that the interpreter can take over from there. It raises one itself
whenever something else happens that it cannot deal with.
"""

import itertools
import os
import sys
from collections.abc import Callable, Collection, Iterable, Mapping
from contextvars import Context
from types import CoroutineType, FunctionType
from typing import Any, NamedTuple

from asyncrt import ir
from asyncrt.compiler.codegen.bytecode import may_cancel, may_return_a_coroutine
from asyncrt.compiler.codegen.listing import Listing, Point
from asyncrt.compiler.codegen.probes import Probes
from asyncrt.compiler.codegen.variant import Variant, specialises
from asyncrt.compiler.interface import Returned
from asyncrt.compiler.overrun import allowance
from asyncrt.compiler.plan import Plan, Step
from asyncrt.ir.types import SCALAR_TYPES
from asyncrt.registry import Branch, Compute, Recover, Template, no_work, total_size
from asyncrt.values.chain import CHAIN

ON_SURPRISE = "surprised"  # the global that a variant calls with a register that fails its check
_DUMP_VARIABLE = "ASYNCRT_DUMP_CODE"
_MAX_TERM_STEPS = 32  # keeps Python's own parser shallow
_serial = itertools.count()

Unwrapped = Mapping[int, Callable[[int], int]]


class _Term(NamedTuple):
    """Consecutive modular steps as one expression, held back so that its reader can absorb it."""

    register: int
    expression: str
    steps: int


def body_name(index: int) -> str:
    """The global that holds the body of the step at `index`, if that step can be specialised."""
    return f"body{index}"


def is_small(plan: Plan, register: int) -> bool:
    """Whether a register's value is too small to be worth releasing."""
    type_ = plan.function.register_types[register]
    return type_ in SCALAR_TYPES or type_ == ir.CHAIN_TYPE


class Writer:
    def __init__(
        self,
        plan: Plan,
        steps: list[Step],
        kept: Collection[int],  # the registers that are needed after the last step
        unwrapped: Unwrapped,
        variant: Variant | None = None,
        entered: Context | None = None,  # the kernels' context, if the function runs in a copy
    ) -> None:
        self._plan = plan
        self._steps = steps
        self._kept = kept
        self._variant = variant or Variant(plan, (), ())
        self._entered = entered
        self._listing = Listing(steps, [], {}, unwrapped, self._variant.remake)
        self._namespace: dict[str, Any] = {}
        self._names: dict[int, str] = {}  # by the id of a bound object
        self._source: list[str] = []
        self._notes: dict[int, str] = {}  # the kernel that starts at a line, for a dump
        self._indent = "    "
        self._repeatable = False  # all that is written since the latest point can run again
        self._runners: set[str] = set()
        self._watched: dict[str, Step] = {}
        self._terms: list[_Term] = []
        self.expressions: dict[int, str] = {}  # for the registers that are read with no local
        self._users: dict[int, list[Step]] = {}
        for step in steps:
            for register in step.inputs:
                self._users.setdefault(register, []).append(step)

    def write(self, text: str, step: Step | None = None) -> None:
        self._write_terms()
        self._source.append(self._indent + text)
        if step is not None:
            self._notes[len(self._source)] = step.label

    def _write_terms(self) -> None:
        terms, self._terms = self._terms, []
        for term in terms:
            self.write(f"{self.local(term.register)} = {term.expression}")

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
        if self._plan.function.register_types[register] == ir.CHAIN_TYPE:
            return self.bind("chain", CHAIN)
        return self.expressions.get(register) or self.local(register)

    def operands(self, step: Step) -> str:
        return f"[{', '.join(map(self.value, step.arguments))}]"

    def write_steps(self) -> None:
        """Write every step, except for control flow at the end, which the runtime starts."""
        inline = [step for step in self._steps if step.weight is not None]
        if timed := any(step.watch for step in inline):
            self.write("started = turn.now()")
        self.write("try:")
        self._indent += "    "
        self._reach(0, repeatable=True)
        for index, step in enumerate(self._steps):
            if step.weight is not None or step.launched:
                self._write_step(index, step)
        self._write_terms()
        self._indent = self._indent[4:]
        self.write("except BaseException as error:")
        self.write(f"    raise {self.bind('listing', self._listing)}.unwind(error, at)")
        if timed:
            limit = allowance(sum(step.cost or 0 for step in inline))
            self.write("seconds = turn.now() - started")
            self.write(f"if seconds > {limit:.4f}: probes.overran(seconds, turn.now)")

    def _reach(self, index: int, *, repeatable: bool) -> None:
        """Note a new point, unless starting again from the latest one would do as well."""
        if repeatable and self._repeatable:
            return
        self._write_terms()
        points = self._listing.points
        if points and self._source[-1].endswith(f"at = {len(points) - 1}"):
            points[-1] = Point(index, repeatable)  # No code has followed it.
        else:
            self.write(f"at = {len(points)}")
            points.append(Point(index, repeatable))
        self._repeatable = repeatable

    def _write_step(self, index: int, step: Step) -> None:
        self._write_checks(index, step)
        binding = step.binding
        if step.launched:
            self._reach(index, repeatable=False)
            launch = f"frame, {self.bind('step', step)}, {self.operands(step)}"
            self.write(f"frame.request.launch({launch})", step)
            if step.yields:
                self.write("turn.end_slice()")
        elif step in self._variant.folded:
            self._write_folded(index, step)
        elif step.region is not None:
            self._write_region(index, step)
        elif isinstance(binding, Branch):
            self._write_branch(index, step, binding)
        elif isinstance(binding, Recover):
            self._write_recover(index, step, binding)
        elif step.compute.template is not None and len(step.values) == 1:
            self._write_template(index, step, step.compute.template)
        else:
            self._write_call(index, step, step.compute)
        ended = [register for register in step.inputs if self._users[register][-1] is step]
        if not step.launched:
            ended += [register for register in step.values if register not in self._users]
        self._delete(r for r in ended if r not in self._kept and self._has_local(r))

    def _write_checks(self, index: int, step: Step) -> None:
        for register, layout in self._variant.checks.get(step, {}).items():
            shape, dtype = self.bind("shape", layout.shape), self.bind("dtype", layout.dtype)
            tensor = self.value(register)
            differs = f"{tensor}.shape != {shape} or {tensor}.dtype != {dtype}"
            self._reach(index, repeatable=True)
            self.write(f"if {differs}: {ON_SURPRISE}({register})")

    def _write_folded(self, index: int, step: Step) -> None:
        for register in filter(self._has_local, step.values):
            remake = self.bind("remake", self._variant.remake[register])
            self._reach(index, repeatable=True)
            self.write(f"{self.local(register)} = {remake}()", step)

    def _has_local(self, register: int) -> bool:
        """A folded value needs one only for a reader that is not bound to it."""
        variant = self._variant
        if register not in variant.values or register in self._kept:
            return True
        users = self._users.get(register, ())
        return not all(user in variant.rebound or user in variant.folded for user in users)

    def _write_branch(self, index: int, step: Step, branch: Branch) -> None:
        arguments = [self.value(register) for register in step.arguments]
        calls = tuple(callee.code.call for callee in step.callees)
        if branch.select is None:
            callee = self.bind("function", calls[0])
        else:
            choice = f"{self.bind('select', branch.select)}({arguments.pop(0)})"
            callee = f"{self.bind('functions', calls)}[{choice}]"
        targets = "".join(f"{self.local(register)}, " for register in step.values)
        call = f"{callee}({', '.join(['turn', *arguments])})"
        self._reach(index, repeatable=False)
        self.write(f"{targets}= {call}" if targets else call, step)

    def _write_region(self, index: int, step: Step) -> None:
        region, operands = self.bind("region", step.region), self.operands(step)[1:-1]
        targets = "".join(f"{self.local(register)}, " for register in step.values)
        self._reach(index, repeatable=False)
        call = f"{region}.entry({operands}) or {region}.miss(turn, {operands})"
        self.write(f"{targets}= {call}", step)

    def _write_recover(self, index: int, step: Step, recover: Recover) -> None:
        """Compiled code is never given an error, so there is nothing to recover from."""
        passed = step.arguments[: recover.attempt + 1][-len(step.values) :]
        for register, operand in zip(step.values, passed, strict=True):
            self.write(f"{self.local(register)} = {self.value(operand)}", step)

    def _write_template(self, index: int, step: Step, template: Template) -> None:
        self._reach(index, repeatable=True)
        (register,) = step.values
        helpers = {key: self.bind("helper", value) for key, value in template.helpers.items()}
        absorbed: dict[int, str] = {}
        steps = 1
        while self._terms and self._terms[-1].register in step.arguments:
            term = self._terms.pop()
            absorbed[term.register], steps = f"({term.expression})", steps + term.steps
        operands = [absorbed.get(operand) or self.value(operand) for operand in step.arguments]
        expression = template.expression.format(*operands, **helpers)
        if any(term.register in step.arguments for term in self._terms):
            self._write_terms()  # It reads a term out of turn, so that one needs its local.
        unwrapped = register in self._listing.unwrapped
        if unwrapped and register not in self._kept and steps < _MAX_TERM_STEPS:
            users = self._users.get(register, [])
            if [user.op.operands.count(register) for user in users] == [1]:
                self._terms.append(_Term(register, expression, steps))
                return
        target = self.local(register)
        self.write(f"{target} = {expression}", step)
        if template.wrap is not None and not unwrapped:
            low = -template.safe if template.signed else 0
            wrap = f"{target} = {self.bind('wrap', template.wrap)}({target})"
            self.write(f"if {target} > {template.safe} or {target} < {low}: {wrap}")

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
        if step.cost_model is not None and (work is None or work > step.cost_model.quick):
            model = self.bind("model", step.cost_model)
            if work is None:  # Wrong operands may fail this, and the kernel says better why.
                self._reach(index, repeatable=True)
            amount = self._work(compute, operands) if work is None else self.bind("work", work)
            self.write(f"work = {amount}")
            call += f" if work <= {model}.quick else {model}.run(turn, work, {', '.join(parts)})"
        self._reach(index, repeatable=False)
        targets = ", ".join(map(self.local, step.values))
        if step.user is None:
            self.write(f"{targets} = {call}" if targets else call, step)
            return
        # A user's kernel may cancel its own request, or return a coroutine that must be awaited.
        outcome = targets if len(step.values) == 1 else "outcome"
        self.write(f"{outcome} = {call}", step)
        checks = ["turn.stopped"] if step.effect or may_cancel(step.body) else []
        if may_return_a_coroutine(step.body):
            checks.append(f"type({outcome}) is {self.bind('coroutine', CoroutineType)}")
        if checks:
            returned = self.bind("returned", Returned)
            self.write(f"if {' or '.join(checks)}: raise {returned}({outcome})")
        if outcome != targets:
            self.write(f"{targets} = outcome; del outcome" if targets else "del outcome")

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

    def _delete(self, registers: Iterable[int]) -> None:
        if dead := [self.local(r) for r in registers if not is_small(self._plan, r)]:
            self.write(f"del {', '.join(dead)}")
            self._repeatable = False  # The steps that read them cannot run again.

    def build(self, parameters: list[str]) -> Callable[..., Any]:
        lines = [f"def compiled_{next(_serial)}({', '.join(parameters)}):", *self._source]
        if os.environ.get(_DUMP_VARIABLE, "") not in ("", "0"):
            self._dump(lines)
        module = compile("\n".join(lines), "<asyncrt>", "exec")
        if self._watched:
            self._namespace["probes"] = Probes(self._namespace, self._watched)
        return FunctionType(module.co_consts[0], self._namespace)

    def _dump(self, lines: list[str]) -> None:
        notes = {number: f"  # {label!a}" for number, label in self._notes.items()}
        noted = [line + notes.get(number, "") for number, line in enumerate(lines)]
        print(f"# {self._plan.name or 'a region'!a}", *noted, "", sep="\n", file=sys.stderr)
