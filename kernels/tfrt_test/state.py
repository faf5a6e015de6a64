"""Kernels whose values change or end: counters, a resource and a shared context."""

import threading
import weakref

from asyncrt.registry import declare
from asyncrt_kernels.tfrt.prints import emit
from asyncrt_kernels.tfrt.scalars import wrap_i32

_COUNTER = "!test.atomic.i32"
_RESOURCE = "!tfrt.test.resource"


class Counter:
    def __init__(self) -> None:
        self.value = 0
        self.lock = threading.Lock()


@declare("tfrt_test.atomic.create.i32", f"() -> ({_COUNTER})")
def create_counter() -> Counter:
    """Make a counter that starts at 0, and that threads may share."""
    return Counter()


@declare("tfrt_test.atomic.add.i32", f"({_COUNTER}, i32) -> (!tfrt.chain)")
def add_to_counter(counter: Counter, amount: int) -> None:
    """Add to a counter."""
    with counter.lock:
        counter.value = wrap_i32(counter.value + amount)


@declare("tfrt_test.atomic.inc.i32", f"({_COUNTER}) -> (!tfrt.chain)")
def increment_counter(counter: Counter) -> None:
    """Add 1 to a counter."""
    add_to_counter(counter, 1)


@declare("tfrt_test.atomic.get.i32", f"({_COUNTER}) -> (i32, !tfrt.chain)")
def read_counter(counter: Counter) -> int:
    """Read a counter."""
    return counter.value


class Resource:
    """Reports its end once: when told to, or else when the last reference to it goes."""

    def __init__(self) -> None:
        self.destroy = weakref.finalize(self, emit, "Destroyed TestResource")


@declare("tfrt_test.allocate_resource", f"(!tfrt.chain) -> ({_RESOURCE}, !tfrt.chain)")
def allocate_resource() -> Resource:
    """Make a value that prints a line when it is made and when it is released."""
    emit("Allocated TestResource")
    return Resource()


@declare("tfrt_test.deallocate_resource", f"({_RESOURCE}, !tfrt.chain) -> (!tfrt.chain)")
def deallocate_resource(resource: Resource) -> None:
    """Release a value from `allocate_resource` now."""
    resource.destroy()
    emit("tfrt_test.deallocate_resource done")


@declare("tfrt_test.use_sample_shared_context", "(!tfrt.chain) -> (!tfrt.string, !tfrt.chain)")
def use_sample_shared_context() -> str:
    """Give the name that TFRT gives its one sample context."""
    return "sample_shared_context0"
