"""A linked function, as the runtime runs it.

The linker fills in a plan and its steps, and then freezes them, so every loop and thread can share
them. What changes later is kept in objects of its own: the plan's `Code`, and a step's cost model.
"""

from __future__ import annotations

import enum
import functools
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NoReturn

from asyncrt import ir
from asyncrt.compiler.cost_model import CostModel
from asyncrt.compiler.interface import Activation, Job, Turn
from asyncrt.compiler.overrun import OverrunWatch
from asyncrt.compiler.recipes import Shipping
from asyncrt.registry import Binding, Compute, Kernel, Policy

UNRESOLVED: Any = object()  # what a register holds before its value; None is there after it


class Placement(enum.Enum):
    """Where a step runs."""

    INLINE = "inline"  # on the loop
    ADAPTIVE = "adaptive"  # on the loop or a thread, by operand size and measured time
    THREAD = "thread"
    BLOCKING = "blocking"  # on the pool for kernels that wait
    TASK = "task"
    DEVICE = "device"
    CONTROL = "control"  # any binding but a Compute, which the runtime drives on the loop


@dataclass(frozen=True, slots=True, eq=False)
class Route:
    """What a launch passes through, outermost first. Equal routes are one object."""

    retried: bool
    timed: bool
    hedged: bool
    batched: bool
    limited: bool
    placement: Placement


interned_route = functools.cache(Route)


def route_for(placement: Placement, policy: Policy | None = None) -> Route:
    if policy is None:
        return interned_route(False, False, False, False, False, placement)
    timed, hedged = policy.timeout is not None, policy.hedge_after is not None
    batched = bool(policy.max_batch_size)
    limited = bool(policy.max_concurrency) and not batched
    return interned_route(policy.retries > 0, timed, hedged, batched, limited, placement)


class Step:
    """One op with its binding."""

    __slots__ = (
        *("op", "binding", "kernel", "user", "label", "body", "effect", "callees", "region"),
        *("placement", "route", "launched", "cost", "cost_model", "watch", "device", "shipping"),
        *("arguments", "values", "chains", "inputs", "frees", "shares"),
        *("policy", "successor", "closing", "weight", "yields"),
    )

    body: Callable[..., Any]  # of a Compute, inside its context if it has one
    route: Route  # of a Compute
    policy: Policy  # of a Compute that has one
    shipping: Shipping  # of a step that has a device

    def __init__(self, op: ir.Op, binding: Binding, kernel: Kernel) -> None:
        self.op = op
        self.binding = binding
        self.kernel = kernel
        self.user: Kernel | None = None  # the user's kernel that it runs, perhaps for a built-in
        self.label = op.name
        self.effect = False
        self.callees: tuple[Plan, ...] = ()
        self.region: Any = None  # a `Region`, if this is a call that machine code can stand in for

        self.placement = Placement.CONTROL
        self.launched = False  # it has options, or never runs on the loop
        self.cost: int | None = 1
        self.cost_model: CostModel | None = None
        self.watch: OverrunWatch | None = None
        self.device = ""

        self.arguments = op.operands  # the registers that the binding receives
        self.values = op.results  # the registers that it fills
        self.chains: tuple[int, ...] = ()  # the registers that resolve when it ends
        self.inputs: tuple[int, ...] = ()  # the distinct registers that it waits for
        self.frees: tuple[int, ...] = ()  # the inputs that only this step reads
        self.shares: tuple[int, ...] = ()  # the inputs that other steps read too

        self.successor: Step | None = None  # the only step that reads its results, if one is
        # A call is over when its closing steps are: control flow, and kernels that no step reads.
        self.closing = True
        self.weight: int | None = None  # its cost in compiled code; None for a suspension point
        self.yields = False  # much inline work follows, so let the loop start this step first

    @property
    def compute(self) -> Compute:
        assert isinstance(self.binding, Compute)
        return self.binding

    @property
    def location(self) -> str | None:
        return ir.describe(self.op.position or self.op.location)


@dataclass(slots=True, eq=False)
class Segment:
    """Steps that become ready at one instant, and run as one Python function."""

    index: int
    steps: list[Step] = field(default_factory=list)
    inputs: dict[int, int] = field(default_factory=dict)  # how many steps read each from outside
    releases: set[int] = field(default_factory=set)  # the inputs that no other segment has
    successors: list[int] = field(default_factory=list)  # the segments that wait for it, last first
    code: Callable[[Turn, Activation], int] | None = None


@dataclass(slots=True, frozen=True)
class Schedule:
    """A plan cut into segments."""

    segments: list[Segment]  # The first waits for nothing, and every other for something.
    waits: list[int]  # for how many segments and suspension points each one waits
    waiting: dict[int, list[int]]  # the segments, by the register of a suspension point
    # By launched step: the segment that needs only its result, and is the only one that does.
    following: dict[Step, Segment]
    unwrapped: dict[int, Callable[[int], int]]  # integers that compiled code leaves out of range
    passed_through: tuple[int, ...]  # the arguments that are returned, or that no step reads
    sole_launch: Step | None  # if the plan only launches this step, and returns its one value


@dataclass(slots=True, eq=False)
class Code:
    """What compiling has made of a plan so far."""

    call: Callable[..., tuple[Any, ...]] | None = None  # of a flat plan: (turn, *arguments)
    schedule: Schedule | None = None  # of any other
    job: Job | None = None  # None once it is compiled, or if it never will be
    cold_calls: int = 0  # how many more calls to interpret before compiling


class Plan:
    """A function or region."""

    __slots__ = (
        *("function", "name", "argument_types", "result_types", "threshold", "steps"),
        *("constants", "blank", "readers", "returned", "constant_results", "reach"),
        *("closing", "flat", "weight", "height", "code", "__weakref__"),
    )

    def __init__(self, function: ir.Function, threshold: float) -> None:
        self.function = function
        self.name = function.name
        self.argument_types = function.argument_types
        self.result_types = function.result_types
        self.threshold = threshold
        self.steps: list[Step] = []  # in dependency order, slow work as early as can be

        self.constants: dict[int, Any] = {}  # by register
        self.blank: list[Any] = []  # the registers after the arguments, as a call finds them
        self.readers: list[int] = []  # how many steps read each register
        self.returned: dict[int, tuple[int, ...]] = {}  # the results that a register is
        self.constant_results: tuple[int, ...] = ()  # the constants that are returned
        self.reach: dict[int, int] = {}  # a bit for each result that a register's error must fail
        self.closing = 0  # how many steps are

        # Short, and inline throughout, callees included: it can be one plain Python call.
        self.flat = False
        self.weight = 0  # the inline cost of one call, if it is flat
        self.height = 0  # how deep its calls nest, if it is flat
        self.code = Code()

    def freeze(self) -> None:
        # A class that checks every assignment from the start would make linking much slower.
        for step in self.steps:
            step.__class__ = _FrozenStep
        self.__class__ = _FrozenPlan


def _refuse_change(self: object, name: str, value: object) -> NoReturn:
    raise AttributeError(f"{name!r} cannot change once the plan is linked")


class _FrozenStep(Step):
    __slots__ = ()
    __setattr__ = _refuse_change


class _FrozenPlan(Plan):
    __slots__ = ()
    __setattr__ = _refuse_change
