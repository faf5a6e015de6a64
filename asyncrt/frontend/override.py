"""`override`: fakes in place of kernels, for tests."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar
from typing import Any

from asyncrt.frontend.declaration import Declaration

_BLOCKS: ContextVar[tuple[_Block, ...]] = ContextVar("asyncrt.overrides", default=())
# Those of every context. While there are none, calls need not look at their own.
OPEN: list[_Block] = []


class _Block:
    def __init__(self, fakes: dict[Declaration, Callable[..., Any]]) -> None:
        self.fakes = fakes
        self.made: dict[Any, Any] = {}  # from the fakes, and so dropped with them


@contextlib.contextmanager
def override(fakes: Mapping[Any, Callable[..., Any]], /) -> Iterator[None]:
    """Within the block, traced and submitted calls of each kernel run its fake instead.

    A fake runs with the kernel's options. The block covers its own context and the tasks that are
    started from it, until it ends.
    """
    block = _Block({_declaration_of(kernel, fake): fake for kernel, fake in fakes.items()})
    _BLOCKS.set((*_blocks(), block))
    OPEN.append(block)
    try:
        yield
    finally:
        # Not `reset`: a test framework may end a fixture in another context than it began it in.
        OPEN.remove(block)
        block.fakes, block.made = {}, {}
        _BLOCKS.set(_blocks())


def _declaration_of(kernel: Any, fake: Any) -> Declaration:
    declaration = getattr(kernel, "_declaration", None)
    if not isinstance(declaration, Declaration):
        raise TypeError(
            f"override takes functions declared with @kernel or @batched, not {kernel!r}"
        )
    if hasattr(kernel, "__self__"):
        raise TypeError(f"override {declaration.label} on its class, with a fake that takes `self`")
    if not callable(fake):
        raise TypeError(f"the fake for {declaration.label} must be callable, not {fake!r}")
    return declaration


def _blocks() -> tuple[_Block, ...]:
    return tuple(block for block in _BLOCKS.get() if block in OPEN)


def in_this_block(key: object, make: Callable[[], Any]) -> Any:
    """Return `make()`, made once for the fakes of this context, or None if it has none."""
    blocks = _blocks()
    if not blocks:
        return None
    made = blocks[-1].made
    if (key, blocks) not in made:
        made[key, blocks] = make()
    return made[key, blocks]


def overridden(declaration: Declaration) -> Declaration:
    """Return the declaration that this context's calls run."""
    for block in reversed(_blocks()):
        if (fake := block.fakes.get(declaration.unbound or declaration)) is not None:
            if declaration not in block.made:
                block.made[declaration] = declaration.faked_by(fake)
            faked: Declaration = block.made[declaration]
            return faked
    return declaration
