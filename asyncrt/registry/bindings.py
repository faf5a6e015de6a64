"""What a kernel becomes at one place in one loaded program.

The linker shows a kernel a `Site` and gets back a binding, of one of five kinds. The runtime knows
these kinds and no kernel.

Registers hold plain values: `int`, `bool` and `float` for scalars, and a NumPy array or NumPy
scalar for a `!tfrt_fallback.tf_tensor`. `FallbackTensor` wraps one only where users' code sees it.
"""

import math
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
    owner: object = None  # calls with the same owner share a concurrency limit
    variant: object = None  # and with the same variant too, a batch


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
    calls_blas: bool = False  # with `work`: on the loop, BLAS is kept to one thread
    template: Template | None = None
    context: Context | None = None  # run in a copy of this, not in the request's context
    pure: bool = False  # same operands, same results, no effect: small constant cases are folded
    fresh: bool = False  # each result is a new, writable buffer that nothing else refers to
    effect: bool = False  # once started it may finish although the request has failed
    policy: Policy | None = None
    device: str | None = None  # None: the op's `device` attribute, if that names a device
    label: str | None = None  # for errors and traces, where it says more than the kernel's name
    # Binds a pure op on tensors again, given `Site.constants` and `Site.layouts`. The new binding
    # has the same context and work, and gives the same results and errors for such operands.
    specialise: Callable[[Mapping[int, Any], Sequence[Layout]], "Compute | Constant"] | None = None
    regular: bool = False  # once specialised: the work and the results' layouts never vary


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


class Control(Protocol):
    """What a `Suspend` body may do. Use it only on the loop, from the body or its callbacks."""

    def start(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` within this request. An argument may be an `AsyncValue`."""

    def detach(self, function: Callee, arguments: Sequence[Any]) -> list[AsyncValue[Any]]:
        """Call `function` as a request of its own, which outlives this one."""

    def batch(
        self,
        key: object,
        run: Callable[["Control", list[Any]], Any],
        item: Any,
        *,
        size: int,
        max_size: int,
        timeout: float,
    ) -> AsyncValue[Any]:
        """Add `item` to the batch under `key`, which concurrent requests share, for its result.

        A batch closes at a total `size` of `max_size` or after `timeout` seconds. Then
        `await run(control, items)` gives a result for each item; it may use `control.detach`.
        """

    def absorb(self, error: BaseException) -> None:
        """Mark `error` as handled, so that it is not logged."""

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
    catches: bool = False  # an operand that is an error arrives as a failed `AsyncValue`
    relays: bool = False  # although it catches, its first operand's error fails its first result
    # The results that an error from a started function is sure to fail: all, or that in its place.
    propagates: Literal["none", "same", "all"] = "none"
    # The operands that are its results if none is an error. Compiled code then skips the body.
    passes: tuple[int, ...] = ()


Binding: TypeAlias = Constant | Compute | Branch | Loop | Suspend
