"""Links a function and all that it reaches: each op meets its kernel and becomes a step."""

import dataclasses
import functools
import math
import threading
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any, cast

from asyncrt import ir
from asyncrt.compiler.analysis import analyse, callees_first, weigh
from asyncrt.compiler.checks import check_calls, check_op
from asyncrt.compiler.overrun import OverrunWatch
from asyncrt.compiler.passes.eligibility import Surveyor
from asyncrt.compiler.passes.outline import REGION, outline_regions
from asyncrt.compiler.placement import device_of, integer_attribute, place
from asyncrt.compiler.plan import Placement, Plan, Step
from asyncrt.compiler.regions.linking import REGION_KERNEL, mark_nested, region_of
from asyncrt.compiler.regions.policy import NativePolicy
from asyncrt.compiler.regions.region import Split
from asyncrt.compiler.shipping import find_remote_values, plan_shipping, refusal
from asyncrt.ir.collector import collector_paused
from asyncrt.registry import (
    Branch,
    Compute,
    Constant,
    Kernel,
    Loop,
    Site,
    find_kernel,
    unknown_kernel,
)
from asyncrt.registry.folding import fold
from asyncrt.registry.tf_ops import MissingOps
from asyncrt.values.chain import CHAIN
from asyncrt.values.errors import ProgramError

DEFAULT_THRESHOLD = 1000
_MAX_FOLDED_WORK = 10_000_000
_MAX_SPLITS = 4  # of a region, and then of its parts


class Linker:
    """Holds the plans and resources of one loaded program."""

    def __init__(
        self,
        program: ir.Program,
        *,
        threshold: int = DEFAULT_THRESHOLD,
        fallback: str | None = None,
        kernels: Callable[[str], Kernel | None] = find_kernel,
        on_linked: Callable[[Plan], None] = lambda plan: None,
        native: NativePolicy | None = None,
    ) -> None:
        """`on_linked` hears of each plan once it is frozen, callees first."""
        self.program = program
        self.functions = {function.name: function for function in program.functions}
        self.resources: dict[Any, Any] = {}
        self.fallback = fallback
        self.kernels = kernels
        self.watches: dict[str, OverrunWatch] = {}
        self.ships = False  # whether any step has a device
        self.native = native if native is not None and native.enabled else None
        self._surveyor = Surveyor(self.functions)
        self._splits_left = _MAX_SPLITS
        self._threshold = threshold
        self._on_linked = on_linked
        self._plans: dict[int, Plan] = {}  # by the id of the function
        self._fresh: list[Plan] = []  # those of the link under way
        self._lock = threading.Lock()

    def link(self, function: ir.Function) -> Plan:
        """Return the plan of a function or region of the program. Raises `ProgramError`."""
        with self._lock, collector_paused():
            known = len(self._plans)
            try:
                plan = self.plan_for(function)
                self._link_fresh()
            except BaseException:
                self._plans = dict(list(self._plans.items())[:known])
                raise
            finally:
                self._fresh = []
        return plan

    def plan_named(self, name: str) -> Plan:
        if name not in self.functions:
            raise ProgramError(f"no function is named @{name}")
        return self.plan_for(self.functions[name])

    def plan_for(
        self, function: ir.Function, parent: Plan | None = None, *, outline: bool = True
    ) -> Plan:
        """Return the plan of `function`, which is still empty if this link is the first to ask."""
        if id(function) not in self._plans:
            threshold = parent.threshold if parent else self._threshold_of(function)
            body = self._native_body(function) if function.kind == "native" else function
            if outline and self.native is not None:
                body = outline_regions(body, self._surveyor).function
            self._plans[id(function)] = plan = Plan(body, threshold)
            self._fresh.append(plan)
        return self._plans[id(function)]

    def splitter(self, threshold: float) -> Split | None:
        """A region outlives its linker, so it gets the means to make another one."""
        if not self._splits_left:
            return None
        options = {"fallback": self.fallback, "on_linked": self._on_linked, "native": self.native}
        make = functools.partial(Linker, self.program, threshold=threshold, **options)  # type: ignore[arg-type]
        return functools.partial(Linker._split, make, self._splits_left - 1)

    @staticmethod
    def _split(
        make: Callable[[], "Linker"], left: int, body: ir.Function, barred: Collection[ir.Op]
    ) -> Plan:
        linker = make()
        linker._surveyor, linker._splits_left = Surveyor(linker.functions, barred), left
        return linker.link(body)

    def _link_fresh(self) -> None:
        missing: list[tuple[ir.Op, MissingOps]] = []
        for plan in self._fresh:  # It grows as ops refer to functions.
            missing += _FunctionLinker(self, plan).link()
        if missing:
            every = MissingOps(name for _, error in missing for name in error.names)
            raise self.program.error(every.message, missing[0][0])
        fresh = set(self._fresh)
        for plan in self._fresh:
            analyse(plan)
            if self.ships:
                find_remote_values(plan)
        ordered = [plan for plan in callees_first(self._fresh) if plan in fresh]
        if self.native is not None:
            mark_nested(reversed(ordered))
        for plan in ordered:
            weigh(plan)
            plan.freeze()
        for plan in ordered:
            self._on_linked(plan)

    def _threshold_of(self, function: ir.Function) -> float:
        if function.kind == "sync":
            return math.inf  # It has no chains: only running inline keeps its kernels in order.
        try:
            for attributes in (function.attributes, self.program.attributes):
                if (found := integer_attribute(attributes, ir.COST_THRESHOLD)) is not None:
                    return found
        except ProgramError as error:
            raise self.program.error(error.message, function) from None
        return self._threshold

    def _native_body(self, function: ir.Function) -> ir.Function:
        """Give a native function a body of one op: the kernel with its name."""
        kernel = self.kernels(function.name) or self.kernels(f"native.{function.name}")
        if kernel is None:
            message = f"the native function @{function.name} needs a kernel of the same name"
            raise self.program.error(message, function)
        types = function.argument_types + function.result_types
        operands = tuple(range(len(function.argument_types)))
        results = tuple(range(len(operands), len(types)))
        op = ir.Op(kernel.name, operands, results, {}, (), function.location, function.position)
        return dataclasses.replace(function, register_types=types, ops=(op,), returns=results)


class _FunctionLinker:
    def __init__(self, linker: Linker, plan: Plan) -> None:
        self._linker = linker
        self._plan = plan
        self._types = plan.function.register_types
        self._uses = Counter(register for op in plan.function.ops for register in op.operands)
        self._uses.update(plan.function.returns)
        self._fresh_registers: set[int] = set()

    def link(self) -> list[tuple[ir.Op, MissingOps]]:
        """Return the TensorFlow ops that lack a kernel, so that one error can list them all."""
        missing = []
        for op in self._plan.function.ops:
            try:
                self._link_op(op)
            except MissingOps as error:
                missing.append((op, error.with_traceback(None)))
            except ProgramError as error:
                if error.file is not None:
                    raise
                raise self._linker.program.error(error.message, op) from None
        return missing

    def _link_op(self, op: ir.Op) -> None:
        linker, constants, types = self._linker, self._plan.constants, self._types
        is_region = op.name is REGION  # A program's own op of that name is an unknown one.
        kernel = REGION_KERNEL if is_region else linker.kernels(op.name)
        if kernel is None:
            raise ProgramError(unknown_kernel(op.name))
        operand_types = tuple([types[register] for register in op.operands])
        result_types = tuple([types[register] for register in op.results])
        check_op(op, kernel, operand_types, result_types)
        arguments = self._without_chains(op.operands, operand_types)
        callees = self._callees(op)

        def function_named(name: str) -> Plan:
            callees.append(linker.plan_named(name))
            return callees[-1]

        def link(function: ir.Function) -> Plan:
            callees.append(linker.plan_for(function, self._plan))
            return callees[-1]

        site = Site(
            op,
            operand_types,
            result_types,
            tuple(callees),
            {i: constants[r] for i, r in enumerate(arguments) if r in constants},
            frozenset([i for i, r in enumerate(arguments) if r in self._fresh_registers]),
            linker.resources,
            linker.fallback,
            function_named,
            link,
            native=linker.native is not None,
        )
        binding = kernel.bind(site)
        if isinstance(binding, Constant):
            values = binding.values
            if all(register in constants for register in op.operands):
                self._set_constants(op, values)
                return
            binding = Compute(lambda *_: values[0] if len(values) == 1 else values, device="")
        step = Step(op, binding, kernel)
        if isinstance(binding, Compute):
            step.arguments = arguments
            step.values = self._without_chains(op.results, result_types)
            self._link_compute(step, binding)
            if step.device:
                step.shipping, linker.ships = plan_shipping(step, site), True
            elif binding.pure and self._fold(step, binding):
                return
        elif "device" in op.attributes and device_of(op):
            step.device = device_of(op)
            raise refusal(step, "it directs other kernels, so give those the device")
        elif isinstance(binding, Branch | Loop):
            used = check_calls(op.name, binding, operand_types, result_types)
            step.arguments = op.operands[:used]
            called = binding.functions if isinstance(binding, Branch) else (binding.body,)
            step.callees = cast(tuple[Plan, ...], tuple(called))
            if is_region and linker.native is not None:
                step.region = region_of(step, linker.native, linker.splitter(self._plan.threshold))
        else:  # A map's body or a handler is the op's one region.
            step.callees = tuple(callees)
        self._plan.steps.append(step)

    def _link_compute(self, step: Step, compute: Compute) -> None:
        if len(step.values) < len(step.op.results):
            step.chains = tuple([r for r in step.op.results if self._types[r] == ir.CHAIN_TYPE])
        step.label = compute.label or step.label
        step.effect = compute.effect or bool(step.chains)
        step.body = compute.in_context()
        if not step.kernel.builtin:
            step.user = step.kernel
        elif compute.delegate is not None:
            step.user = find_kernel(compute.delegate)
        place(step, compute, self._plan.threshold)
        if step.placement is Placement.INLINE and step.user is not None:
            step.watch = self._linker.watches.setdefault(step.label, OverrunWatch())
        if compute.fresh:
            self._fresh_registers.update([r for r in step.values if self._uses[r] == 1])

    def _callees(self, op: ir.Op) -> list[Plan]:
        callees = []
        for name in sorted(op.attributes):
            attribute = op.attributes[name]
            for item in attribute.items if isinstance(attribute, ir.ArrayAttr) else (attribute,):
                if isinstance(item, ir.SymbolAttr) and not item.nested:
                    callees.append(self._linker.plan_named(item.name))
        plan_for = functools.partial(self._linker.plan_for, outline=op.name is not REGION)
        return callees + [plan_for(region, self._plan) for region in op.regions]

    def _fold(self, step: Step, compute: Compute) -> bool:
        """Run a cheap, pure step now if its operands are constants. Return whether it ran."""
        constants = self._plan.constants
        if step.launched or not all(register in constants for register in step.op.operands):
            return False
        operands = [constants[register] for register in step.arguments]
        values = fold(compute, operands, len(step.values), _MAX_FOLDED_WORK)
        if values is None:
            return False
        self._set_constants(step.op, values)
        self._fresh_registers.difference_update(step.values)
        return True

    def _set_constants(self, op: ir.Op, values: tuple[Any, ...]) -> None:
        remaining = iter(values)
        for register in op.results:
            is_chain = self._types[register] == ir.CHAIN_TYPE
            self._plan.constants[register] = CHAIN if is_chain else next(remaining)

    @staticmethod
    def _without_chains(registers: tuple[int, ...], types: tuple[str, ...]) -> tuple[int, ...]:
        if ir.CHAIN_TYPE not in types:
            return registers
        return tuple([r for r, t in zip(registers, types, strict=True) if t != ir.CHAIN_TYPE])
