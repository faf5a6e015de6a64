"""What a kernel declares, and the table of all kernels.

A dialect's module is imported when a name with its prefix is first looked up. Only installed
`asyncrt.dialects` entry points can be loaded that way: a program cannot name a module.
"""

import functools
import importlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from asyncrt.registry.bindings import Binding, Compute, Site, Template
from asyncrt.registry.signature import Signature, parse_signature
from asyncrt.registry.syntax import Syntax

_Body = TypeVar("_Body", bound=Callable[..., Any])
_Binder = TypeVar("_Binder", bound=Callable[[Site], Binding])

# TensorFlow's converters write these. Their ops look like ours, but are not TFRT's kernels.
_COMPILER_DIALECTS = ("tf", "tf_device", "tf_executor", "tf_saved_model", "tfg", "tfl", "stablehlo")


@dataclass(frozen=True, slots=True, eq=False)
class Kernel:
    """A kernel's declaration.

    `attributes` gives the kind of each required attribute, which BEF may leave out: a scalar type
    such as `i32`, or `string`, `type`, `shape`, `dense`, `aggregate`, `array<i64>` and the like,
    `function`, `functions` for a list of them, or `any`.
    """

    name: str
    signature: Signature
    bind: Callable[[Site], Binding]
    attributes: Mapping[str, str] = field(default_factory=dict)
    cost: int = 1
    syntax: Syntax | None = None
    summary: str = ""
    builtin: bool = True  # it may run on any thread, and no user's kernel can take its name
    own_errors: bool = False  # its exceptions stay as they are, as a user's do, and not KernelError
    error_code: str = "Unknown"  # of the KernelError that its other exceptions become


_kernels: dict[str, Kernel] = {}


def register(kernel: Kernel) -> None:
    """Add `kernel`. A user's kernel may replace another user's, but not a built-in one."""
    known = _kernels.get(kernel.name) if kernel.builtin else find_kernel(kernel.name)
    if known is not None and known.builtin:
        raise ValueError(f"{kernel.name!r} is the name of a built-in kernel")
    _kernels[kernel.name] = kernel


def declare_linked(
    name: str,
    signature: str,
    *,
    attributes: Mapping[str, str] | None = None,
    cost: int = 1,
    syntax: Syntax | None = None,
    own_errors: bool = False,
    error_code: str = "Unknown",
) -> Callable[[_Binder], _Binder]:
    """Declare a built-in kernel by a function from each `Site` to its binding."""

    def decorate(bind: _Binder) -> _Binder:
        summary = (bind.__doc__ or "").strip().partition("\n")[0]
        types = parse_signature(signature)
        register(
            Kernel(
                name,
                types,
                bind,
                attributes or {},
                cost,
                syntax,
                summary,
                True,
                own_errors,
                error_code,
            )
        )
        return bind

    return decorate


def declare(
    name: str,
    signature: str,
    *,
    attributes: Mapping[str, str] | None = None,
    cost: int = 1,
    syntax: Syntax | None = None,
    blocking: bool = False,
    work: Callable[..., float] | None = None,
    template: Template | None = None,
) -> Callable[[_Body], _Body]:
    """Declare a built-in kernel by its `Compute` body, which gets `attributes` as keywords."""

    def decorate(body: _Body) -> _Body:
        shared = Compute(body, blocking=blocking, work=work, template=template)

        def bind(site: Site) -> Compute:
            if not attributes:
                return shared
            keywords = {key: site.attributes[key].plain() for key in attributes}
            return Compute(functools.partial(body, **keywords), blocking=blocking, work=work)

        bind.__doc__ = body.__doc__
        declare_linked(name, signature, attributes=attributes, cost=cost, syntax=syntax)(bind)
        return body

    return decorate


@functools.cache
def _dialects() -> dict[str, str]:
    from importlib.metadata import entry_points

    return {entry.name: entry.module for entry in entry_points(group="asyncrt.dialects")}


def load_dialect(name: str) -> None:
    """Import the dialect that the kernel or type `name` belongs to, if one is installed."""
    module = _dialects().get(name.removeprefix("!").partition(".")[0])
    if module is not None:
        importlib.import_module(module)


def find_kernel(name: str) -> Kernel | None:
    if name not in _kernels:
        load_dialect(name)
    return _kernels.get(name)


def all_kernels() -> dict[str, Kernel]:
    """Load every dialect, and return every kernel by name."""
    for dialect in _dialects():
        load_dialect(dialect)
    return dict(_kernels)


def unknown_kernel(name: str) -> str:
    """Return the message for a name that is no kernel's, with the nearest one that is."""
    import difflib

    if (prefix := name.partition(".")[0]) in _COMPILER_DIALECTS:
        return (
            f"unknown kernel {name!r}: the {prefix} dialect is for TensorFlow's compilers, and"
            " asyncrt does not read it; pass the SavedModel or the frozen graph instead"
        )
    # Loading every dialect would take seconds, and the kernel that was meant is in a similar one.
    for dialect in difflib.get_close_matches(name[:200].partition(".")[0], _dialects(), 1):
        load_dialect(dialect)
    nearest = difflib.get_close_matches(name[:200], _kernels, n=1)
    return f"unknown kernel {name!r}" + (f"; did you mean {nearest[0]!r}?" if nearest else "")
