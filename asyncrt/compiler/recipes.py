"""What travels to a device in place of a step.

A bound body is often a closure, which no other process can receive. So a `Recipe` travels instead,
and the worker binds the kernel again.
"""

import os
from collections.abc import Callable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Any, NoReturn

from asyncrt import ir
from asyncrt.registry import Compute, Kernel, Site, find_kernel, register
from asyncrt.values.errors import ProgramError


@dataclass(frozen=True)
class Recipe:
    """One op, less its program. Copies compare equal, so a worker binds it only once."""

    kernel: Kernel | str = field(compare=False)  # a built-in one goes by its name
    named: tuple[Kernel, ...] = field(compare=False)  # users' kernels that binding looks up
    op: ir.Op = field(compare=False)
    operand_types: tuple[str, ...]
    result_types: tuple[str, ...]
    fallback: str | None
    count: int  # of the values that its body returns
    token: bytes = field(default_factory=lambda: os.urandom(16))

    def bind(self, resources: dict[Any, Any]) -> tuple[Callable[..., Any], Context | None]:
        """Return the body, and the context that it needs, if any."""
        adopt(self.named)
        kernel = find_kernel(self.kernel) if isinstance(self.kernel, str) else self.kernel
        if kernel is None:
            raise ProgramError(f"the worker has no kernel named {self.kernel!r}")
        types = self.operand_types, self.result_types
        site = Site(self.op, *types, (), {}, frozenset(), resources, self.fallback, _no_function)
        compute = kernel.bind(site)
        assert isinstance(compute, Compute)
        return compute.body, compute.context


def _no_function(name: str) -> NoReturn:
    raise ProgramError(f"@{name} cannot be called from a device")


_adopted: set[str] = set()


def adopt(kernels: tuple[Kernel, ...]) -> None:
    """Register kernels that came from the caller, unless this process declares them itself."""
    for kernel in kernels:
        if kernel.name in _adopted or find_kernel(kernel.name) is None:
            _adopted.add(kernel.name)
            register(kernel)


@dataclass(slots=True)
class Shipping:
    recipe: Recipe
    repeatable: bool  # running it twice does no harm
    device: Any = None  # None: the one of that name in the runtime that runs the step
    # For a device that keeps values. These are positions among the results.
    kept: tuple[int, ...] = ()  # only kernels on the same device read them
    fetched: tuple[int, ...] = ()
    early: bool = False  # all are kept, and their readers may go out before this step has ended
    pickles: dict[object, bytes] = field(default_factory=dict)  # of the recipe, by pickler
