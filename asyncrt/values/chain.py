"""The empty value that orders side effects."""

from asyncrt.values.async_value import AsyncValue


class Chain:
    """A value with no content. A kernel that takes one runs after the kernel that gave it."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Chain)

    def __hash__(self) -> int:
        return 0

    def __repr__(self) -> str:
        return "Chain()"


CHAIN = Chain()
_READY: AsyncValue[Chain] = AsyncValue()
_READY.set_result(CHAIN)


def ready_chain() -> AsyncValue[Chain]:
    """Return the shared, resolved `AsyncValue` that holds a `Chain`."""
    return _READY
