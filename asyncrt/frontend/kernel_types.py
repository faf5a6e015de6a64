"""How kernels look to type checkers. At run time a kernel is a function with a `submit`."""

from __future__ import annotations

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Coroutine, Iterable
from typing import Any, Concatenate, ParamSpec, Protocol, Self, TypeVar, overload

from asyncrt.frontend.pending import Pending
from asyncrt.runtime.eager.submission import Submission

P = ParamSpec("P")
R = TypeVar("R")
_Q = ParamSpec("_Q")
_Called = TypeVar("_Called", covariant=True)
_Submitted = TypeVar("_Submitted", covariant=True)
_Item = TypeVar("_Item")


class Kernel(Protocol[P, _Called, _Submitted]):
    __name__: str
    __qualname__: str

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> _Called: ...

    def submit(self, *args: Any, **attributes: Any) -> _Submitted:
        """Start one call with the kernel's options. Any operand may be an `AsyncValue`."""

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: Kernel[Concatenate[Any, _Q], _Called, _Submitted],
        instance: object,
        owner: type | None = None,
    ) -> Kernel[_Q, _Called, _Submitted]: ...


class BatchedKernel(Protocol[P, _Called, _Item]):
    """Called with lists it is the plain function. A trace, like `submit`, calls it with an item."""

    __name__: str
    __qualname__: str

    @overload
    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> _Called: ...

    @overload
    def __call__(self, *args: Any, **kwargs: Any) -> _Item: ...

    def submit(self, *args: Any, **attributes: Any) -> Submission[_Item]: ...

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...

    @overload
    def __get__(
        self: BatchedKernel[Concatenate[Any, _Q], _Called, _Item],
        instance: object,
        owner: type | None = None,
    ) -> BatchedKernel[_Q, _Called, _Item]: ...


class KernelDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, R]], /
    ) -> Kernel[P, Pending[R], Submission[R]]: ...

    @overload
    def __call__(  # type: ignore[overload-overlap]
        self, function: Callable[P, AsyncIterator[R]], /
    ) -> Kernel[P, AsyncGenerator[R, None], AsyncGenerator[R, None]]: ...

    @overload
    def __call__(self, function: Callable[P, R], /) -> Kernel[P, R, Submission[R]]: ...


class BatchedDecorator(Protocol):
    @overload
    def __call__(
        self, function: Callable[P, Coroutine[Any, Any, Iterable[R]]], /
    ) -> BatchedKernel[P, Pending[list[R]], R]: ...

    @overload
    def __call__(self, function: Callable[P, Iterable[R]], /) -> BatchedKernel[P, list[R], R]: ...

    @overload
    def __call__(self, function: Callable[P, Any], /) -> BatchedKernel[P, Any, Any]: ...
