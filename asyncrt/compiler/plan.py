"""A linked function, as the runtime runs it."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from asyncrt import ir
from asyncrt.registry import Binding, Compute, Kernel

if TYPE_CHECKING:
    from asyncrt.compiler.compilation import Compilation
    from asyncrt.compiler.gauge import Gauge
    from asyncrt.compiler.overrun import OverrunWatch
    from asyncrt.compiler.shipping import Shipping


class Placement(enum.Enum):
    """Where a step runs."""

    INLINE = "inline"  # on the loop
    ADAPTIVE = "adaptive"  # on the loop or a thread, by operand size and measured time
    THREAD = "thread"
    BLOCKING = "blocking"  # on the pool that grows
    TASK = "task"
    DEVICE = "device"
    CONTROL = "control"  # a Branch, Loop or Suspend, which the runtime drives on the loop

    __hash__ = object.__hash__  # Enum's own is written in Python, and dispatch is by dict.


class Step:
    """One op with its binding."""

    __slots__ = (
        "arguments",
        "binding",
        "body",
        "callees",
        "chains",
        "cost",
        "device",
        "effect",
        "frees",
        "gauge",
        "guarded",
        "inputs",
        "kernel",
        "label",
        "only_batched",
        "op",
        "placement",
        "shares",
        "shipping",
        "successor",
        "values",
        "watch",
        "yields",
    )

    body: Callable[..., Any]  # of a Compute, inside its context if it has one
    shipping: Shipping  # of a step that has a device

    def __init__(self, op: ir.Op, binding: Binding, kernel: Kernel) -> None:
        self.op = op
        self.binding = binding
        self.kernel = kernel
        self.label = op.name
        self.placement = Placement.CONTROL
        self.cost: int | None = 1
        self.device = ""
        self.effect = False
        self.only_batched = False  # it joins a batch, and waits for that without a timeout
        self.guarded = False  # it has options or a device, so its body is not simply called
        self.gauge: Gauge | None = None
        self.watch: OverrunWatch | None = None
        self.callees: tuple[Plan, ...] = ()
        self.arguments = op.operands  # the registers that the binding receives
        self.values = op.results  # the registers that it fills
        self.chains: tuple[int, ...] = ()  # the registers that resolve when it ends
        self.inputs: tuple[int, ...] = ()  # the distinct registers that it waits for
        self.frees: tuple[int, ...] = ()  # the inputs that only this step reads
        self.shares: tuple[int, ...] = ()  # the inputs that other steps read too
        self.successor: Step | None = None  # the only step that reads its results, if one is
        self.yields = False  # much inline work follows, so let the loop start this step first

    @property
    def compute(self) -> Compute:
        assert isinstance(self.binding, Compute)
        return self.binding

    @property
    def location(self) -> str | None:
        return ir.describe(self.op.position or self.op.location)


class Block:
    """Inline steps that become ready at one instant, compiled to one Python function."""

    __slots__ = ("gates", "inputs", "run", "steps")

    inputs: tuple[int, ...]  # the registers that it reads from outside
    gates: tuple[int, ...]  # the inputs that every one of its steps depends on
    run: Callable[..., Any]  # (scheduler, frame)

    def __init__(self, steps: list[Step]) -> None:
        self.steps = steps


class Wiring(NamedTuple):
    """The compiled segments of a plan. Each takes the scheduler and the frame first."""

    entry: Callable[..., None]  # and the arguments
    arrivals: dict[Step, Callable[..., None]]  # and a list that holds the task's outcome
    waits: list[int]  # how many events each segment waits for
    steps: list[list[Step]]  # of each segment


class Plan:
    """A function or region. The linker fills it in, and compiling replaces its schedule."""

    def __init__(self, function: ir.Function, threshold: float) -> None:
        self.function = function
        self.name = function.name
        self.argument_types = function.argument_types
        self.result_types = function.result_types
        self.threshold = threshold
        self.steps: list[Step] = []  # in dependency order, slow work as early as can be
        self.schedule: list[Step] | list[Step | Block] = self.steps
        self.constants: dict[int, Any] = {}  # by register
        self.readers: dict[int, int] = {}  # how many steps read a register, where any does
        self.returned: dict[int, tuple[int, ...]] = {}  # the results that a register is
        self.constant_results: tuple[int, ...] = ()  # the registers in both of those
        self.reach: dict[int, int] = {}  # a bit for each result that a register's error must fail
        self.weight = 0  # the inline cost of one call, if it is flat
        self.height = 0  # how deep its calls nest, if it is flat
        # Short, and inline throughout, callees included: it can be one plain Python call.
        self.flat = False
        self.call: Callable[..., tuple[Any, ...]] | None = None  # (scheduler, *arguments)
        self.wiring: Wiring | None = None
        self.cold_calls = 0  # how many more calls to interpret before compiling
        self.compilation: Compilation | None = None  # None once compiled, or if it never will be
