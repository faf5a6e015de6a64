"""What a kernel becomes at one place in one loaded program.

The linker shows a kernel a `Site` and gets back a binding, of one of the kinds below. The runtime
knows these kinds and no kernel.

Registers hold plain values: `int`, `bool` and `float` for scalars, and a NumPy array or NumPy
scalar for a `!tfrt_fallback.tf_tensor`. `FallbackTensor` wraps one only where users' code sees it.
"""

import functools
import math
from collections import deque
from collections.abc import Callable, Generator, Mapping, Sequence
from contextvars import Context
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from asyncrt.ir import Attributes, Function, Op
from asyncrt.values.async_value import AsyncValue


class Callee(Protocol):
    """A function or region that an op refers to. It can be passed around as a value."""

    function: Function
    name: str
    argument_types: tuple[str, ...]
    result_types: tuple[str, ...]


class Layout(NamedTuple):
    """All that a tensor is but its elements."""

    dtype: Any  # NumPy's
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)


class Site(NamedTuple):
    """One op, as its kernel sees it when the function is linked.

    Operand positions leave chains out, as the arguments of a `Compute` body do. A kernel refuses
    a site by raising `ProgramError(message)`; the linker adds the place.
    """

    op: Op
    operand_types: tuple[str, ...]  # chains included
    result_types: tuple[str, ...]  # chains included
    functions: tuple[Callee, ...]  # from attributes in order of name, then the regions
    constants: Mapping[int, Any]  # the operands whose values are known already
    owned: frozenset[int]  # operands from a `fresh` kernel that nothing else reads: free to reuse
    resources: dict[Any, Any]  # shared by all ops of one loaded program, and dropped with it
    fallback: str | None  # `load`'s argument
    function_named: Callable[[str], Callee]  # any other function of the program
    link: Callable[[Function], Callee] | None = None  # a function that the kernel has built
    # Of every operand, when the op is specialised. It has then run on such operands without error.
    layouts: Sequence[Layout] = ()
    native: bool = False  # whether the runtime allows machine code

    @property
    def attributes(self) -> Attributes:
        return self.op.attributes


class Constant(NamedTuple):
    """The results other than chains are known at link time, and shared by every request."""

    values: tuple[Any, ...]


class Template(NamedTuple):
    """Source that stands in for a call to a one-result body in compiled code.

    `{0}`, `{1}` are the operands, and `{name}` is `helpers[name]`. With `wrap`, the result is
    `wrap(expression)`, and `wrap` leaves an integer from 0 to `safe` as it is, or from `-safe` if
    `signed`. `modular` says that wrapping the operands first changes nothing and that the value
    grows slowly, as for + and -, so a run of such kernels wraps once at its end.
    """

    expression: str
    helpers: Mapping[str, Any] = {}
    wrap: Callable[[int], int] | None = None
    safe: int = 0
    signed: bool = True
    modular: bool = False


class Policy(NamedTuple):
    """The options of a user's kernel that guard each call."""

    timeout: float | None = None
    retries: int = 0
    max_concurrency: int | None = None
    max_batch_size: int | None = None
    batch_timeout: float = 0.0
    split_on: tuple[type[BaseException], ...] = (Exception,)  # the errors that split a batch
    size_of: Callable[..., int] | None = None  # of one call's operands in a batch, if not 1
    owner: object = None  # calls with the same owner share a concurrency limit
    variant: object = None  # and with the same variant too, a batch
    retry_on: tuple[type[BaseException], ...] = (Exception,)
    hedge_after: float | None = None
    turns: deque[float] | None = None  # for how long the owner's latest calls or batches ran


@dataclass(slots=True)
class Compute:
    """Call `body`, a `def` or an `async def`, with the operands that are not chains.

    It returns the results that are not chains: nothing, the one value, or a sequence of them.
    """

    body: Callable[..., Any]
    cost: int | None = None  # None: the kernel's declared cost. `_tfrt_cost` overrides both.
    blocking: bool = False  # it waits rather than computes: always on the pool that grows
    # Makes placement adaptive, for a body whose time depends on its operands. Called like the
    # body, it returns the amount of work in units of about a nanosecond. `total_size` is cheapest.
    work: Callable[..., float] | None = None
    calls_blas: bool = False  # with `work`: a large call claims its cores from the thread budget
    template: Template | None = None
    context: Context | None = None  # run in a copy of this, not in the request's context
    pure: bool = False  # same operands, same results, no effect: small constant cases are folded
    fresh: bool = False  # each result is a new, writable buffer that nothing else refers to
    effect: bool = False  # once started it may finish although the request has failed
    # A built-in kernel "writes" the state of its loaded program if a later call could tell. It only
    # "uses" state if it reads that, or if its effect does not outlast the call. An effect with
    # neither, such as printing, is seen outside the program.
    state: Literal["uses", "writes"] | None = None
    delegate: str | None = None  # the name of the user's kernel that a built-in one runs
    policy: Policy | None = None
    device: str | None = None  # None: the op's `device` attribute, if that names a device
    label: str | None = None  # for errors and traces, where it says more than the kernel's name
    # Binds a pure op on tensors again, given `Site.constants` and `Site.layouts`. The new binding
    # has the same context and work, and gives the same results and errors for such operands.
    specialise: Callable[[Mapping[int, Any], Sequence[Layout]], "Compute | Constant"] | None = None
    regular: bool = False  # once specialised: the work and the results' layouts never vary
    # Says what a pure op computes to the compiler of machine code. See `asyncrt.native.lowering`.
    lower: Callable[..., Any] | None = None
    holds_gil: bool = False  # with `work`: it mostly handles Python objects, so a thread helps less

    def work_of(self, operands: Sequence[Any]) -> float:
        try:
            return 0.0 if self.work is None else self.work(*operands)
        except Exception:
            return 0.0  # The operands are wrong, and the kernel itself says best how.

    def in_context(self) -> Callable[..., Any]:
        """Return the body, made to run in a copy of `context` if there is one."""
        if self.context is None:
            return self.body
        return functools.partial(_run_in_copy, self.context, self.body)


def _run_in_copy(context: Context, body: Callable[..., Any], *operands: Any) -> Any:
    return context.copy().run(body, *operands)


def total_size(*tensors: Any) -> float:
    """The usual `Compute.work`: the operands' element count. Compiled code inlines it."""
    size = 0
    for tensor in tensors:
        size += tensor.size
    return size


def no_work(*operands: Any) -> float:
    """The `Compute.work` of a body whose time does not depend on its operands."""
    return 0


class Branch(NamedTuple):
    """Call one of `functions`, chains and all. Each result resolves when the callee's does.

    `select` maps the first operand to an index, and the callee gets the other operands. Without
    it, the only function gets them all. The linker checks the types.
    """

    functions: tuple[Callee, ...]
    select: Callable[[Any], int] | None = None


class Loop(NamedTuple):
    """Call `body` again and again on the operands after the first, chains and all.

    If `counted`, the first operand is the number of iterations. Otherwise it is the first
    condition, and the body returns the next one last. An iteration waits only for its condition:
    the other values may reach it late. The linker checks the types.
    """

    body: Callee
    counted: bool
    # As in Python, the first error in the state ends the loop and fails all its results. Otherwise
    # an error is a value like any other, as in TFRT, and only a failed condition ends the loop.
    raises: bool = False


class Map(NamedTuple):
    """Call `body` on each item of an iterable, and give the list of its results.

    The operands are a chain if the body has effects, the iterable, and what else the body takes.
    At most `limit` items have work under way. The first error fails every result.
    """

    body: Callee
    limit: float


class Recover(NamedTuple):
    """Give the operand at `attempt`, unless that is an error of one of the kinds `on`.

    Then give the other of two operands or, if there is a `handler`, call it on all the operands
    with the exception in the attempt's place. An `attempt` of 1 follows a chain, whose own error is
    never recovered. A handler's op gives that chain too, as its first result.
    """

    on: tuple[type[BaseException], ...]
    attempt: int
    handler: Callee | None = None


class BatchControl(Protocol):
    """What the body of a batch may do."""

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """As `Control.detach`."""

    async def call_detached(self, function: Callee, arguments: Sequence[Any]) -> list[Any]:
        """Return the results of a call that is cancelled if the batch is."""


class Control(Protocol):
    """What a `Suspend` body may do. Use it only on the loop, from the body or its callbacks."""

    def start(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` within this request. An argument may be an `AsyncValue`."""

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` as a request of its own, which outlives this one."""

    def batch(
        self,
        key: object,
        run: Callable[[BatchControl, list[Any]], Any],
        item: Any,
        *,
        size: int,
        max_size: int,
        timeout: float,
        max_running: int | None = None,
        split_on: tuple[type[BaseException], ...] = (Exception,),
    ) -> AsyncValue[Any]:
        """Add `item` to the batch under `key`, which concurrent requests share, for its result.

        A batch closes at a total `size` of `max_size` or after `timeout` seconds. Then
        `await run(control, items)` gives a result for each item.
        """

    def busy(self) -> bool:
        """Whether this request has other inline work that is ready to run."""

    def cancel(self) -> None:
        """Cancel this request."""


Suspension: TypeAlias = Generator[AsyncValue[Any] | None, None, Sequence[Any]]


class Suspend(NamedTuple):
    """Run `body(control, *operands)` on the loop, for kernels that the other kinds cannot express.

    Unlike a `Compute` body it sees chains, and it returns every result, each as a value or an
    `AsyncValue`, so results may resolve or fail one by one. It may be a generator: `yield value`
    resumes when that `AsyncValue` has resolved, and a bare `yield` after the work already queued.
    """

    body: Callable[..., Suspension | Sequence[Any]]


Binding: TypeAlias = Constant | Compute | Branch | Loop | Map | Recover | Suspend
