"""A variable's value, which concurrent requests read and update on any thread."""

import threading

import numpy as np

from asyncrt import KernelError
from asyncrt_kernels.tf.support import DType, Tensor


class Variable:
    """An array that a reader has been given is never written again, so a read sees a whole value.

    An update holds `lock` from its first look at the value to its last change. It either calls
    `publish` with a new array, or writes into `draft()`, which copies only if the value has been
    read since the last such update.
    """

    __slots__ = ("_draft", "_published", "dtype", "lock", "name")

    def __init__(self, name: str, dtype: DType) -> None:
        self.name = name
        self.dtype = dtype
        self.lock = threading.RLock()
        # Once the variable is initialized, one of the two holds its value.
        self._published: Tensor | None = None
        self._draft: Tensor | None = None

    @property
    def size(self) -> int:
        """The number of elements, for an estimate of work. It waits for no update."""
        published, draft = self._published, self._draft
        return int(getattr(draft if published is None else published, "size", 0))

    def is_initialized(self) -> bool:
        with self.lock:
            return self._published is not None or self._draft is not None

    def read(self) -> Tensor:
        value = self._published
        if value is not None:
            return value
        with self.lock:
            self.publish(self.peek())
            return self._published

    def peek(self) -> Tensor:
        """The value, to look at only while `lock` is held."""
        value = self._draft if self._published is None else self._published
        if value is None:
            message = f"the variable {self.name!r} has not been initialized"
            raise KernelError(message, "FailedPrecondition")
        return value

    def publish(self, value: Tensor) -> None:
        """Replace the value by an array that nothing will write into. Hold `lock`."""
        value = np.asarray(value)
        value.flags.writeable = False
        self._published, self._draft = value, None

    def draft(self) -> Tensor:
        """The value, to change in place while `lock` is held."""
        if self._draft is None:
            self._draft, self._published = self.peek().copy(), None
        return self._draft


def variable_in(handle: Tensor, dtype: DType | None = None) -> Variable:
    """The variable that a resource tensor refers to, which must be of `dtype` if that is given."""
    variable = handle[()]
    if type(variable) is not Variable:
        raise ValueError("the resource is not a variable")
    if dtype is not None and variable.dtype is not dtype:
        raise ValueError(
            f"the variable {variable.name!r} holds {variable.dtype.name}, not {dtype.name}"
        )
    return variable


def update_work(handle: Tensor, *operands: Tensor) -> float:
    """The work of changing a part of a variable, which may have to be copied first."""
    return float(getattr(handle[()], "size", 0) + 10 * sum(operand.size for operand in operands))
