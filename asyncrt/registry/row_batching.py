"""Concurrent calls of a tensor function, joined along their first axis.

The runtime's batcher decides which calls share a batch. This module joins their rows, pads them,
calls the function and shares out its results. TensorFlow's `BatchFunction` op, `fn.batched(...)`
and the model server all use it. Importing it imports NumPy, so `asyncrt.registry` leaves it out.
"""

import itertools
import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt import ir
from asyncrt.registry.bindings import BatchControl, Callee, Control, Suspension
from asyncrt.values.chain import Chain
from asyncrt.values.errors import KernelError, Overloaded
from asyncrt.values.tensor import FallbackTensor

Tensor = NDArray[Any]

_SMALL_CAPTURE = 4096  # bytes


@dataclass(frozen=True)
class RowRules:
    max_rows: int  # of one caller
    timeout: float  # the seconds that a caller waits for others
    rows_per_call: int  # A batch closes at this size, and a larger caller takes several calls.
    allowed_sizes: tuple[int, ...] = ()  # A call is filled up to the next of these...
    fills_from_last: bool = False  # ...with the first row of its first caller, or of its last.
    pads_lengths: bool = False  # Callers that differ on later axes are padded, and not kept apart.
    max_running: int | None = None  # batches
    max_waiting_rows: float = math.inf
    on_batch: Callable[[int, list[float]], None] | None = None  # hears its rows, and callers' waits


@dataclass(slots=True)
class _Item:
    batched: list[Tensor]
    captured: list[Tensor]
    waiting_rows: int  # 0 once its batch has started, or it has left
    added: float


class _NotRows(Exception):
    """A result has no row for each input row. A smaller batch could only pass by chance."""


class RowBatcher:
    """Batches the first `count` tensors that `function` takes, and passes the rest as they are.

    A batch that fails is split, so that one bad caller cannot fail the others. Pass `splits=False`
    for a function that must not run twice on a row.
    """

    def __init__(
        self, function: Callee, count: int, rules: RowRules, *, splits: bool = True
    ) -> None:
        self._function = function
        self._count = count
        self._rules = rules
        self._split_on = (Exception,) if splits else ()
        self._waiting_rows = 0

    def submit(self, control: Control, operands: Sequence[Any]) -> Suspension:
        """Within a `Suspend` body, return the function's results that are not chains."""
        rules = self._rules
        tensors = [operand for operand in operands if not isinstance(operand, Chain)]
        batched, captured = tensors[: self._count], tensors[self._count :]
        size = max(self._count_rows(batched), 1)
        if self._waiting_rows and self._waiting_rows + size > rules.max_waiting_rows:
            raise Overloaded(f"{self._waiting_rows} rows are waiting for a batch")
        item = _Item(batched, captured, size, perf_counter())
        self._waiting_rows += size
        try:
            outcome = control.batch(
                (self, *map(self._layout, batched), *map(_identify, captured)),
                self._run,
                item,
                size=size,
                max_size=rules.rows_per_call,
                timeout=rules.timeout,
                max_running=rules.max_running,
                split_on=self._split_on,
            )
            yield outcome
        finally:
            self._stop_waiting(item)
        results: list[Any] | str = outcome.result()
        if isinstance(results, str):
            raise KernelError(results, "FailedPrecondition")
        return results

    def _count_rows(self, batched: Sequence[Tensor]) -> int:
        if any(not tensor.ndim for tensor in batched):
            raise ValueError("batching input tensors must have at least one dimension")
        rows = len(batched[0])
        if any(len(tensor) != rows for tensor in batched):
            raise ValueError("batching input tensors must have the same size along axis 0")
        if rows > self._rules.max_rows:
            raise ValueError(
                f"Task size {rows} is larger than maximum input batch size {self._rules.max_rows}"
            )
        return rows

    def _layout(self, tensor: Tensor) -> Hashable:
        """Callers share a batch if they agree on this. An empty tensor has nothing to pad with."""
        if self._rules.pads_lengths and tensor.size:
            return tensor.dtype, tensor.ndim
        return tensor.dtype, tensor.shape[1:]

    def _stop_waiting(self, item: _Item) -> None:
        self._waiting_rows -= item.waiting_rows
        item.waiting_rows = 0

    async def _run(self, control: BatchControl, items: list[_Item]) -> Sequence[list[Any] | str]:
        """Return each item's results, or for each the reason why there are none."""
        rules = self._rules
        bounds = list(itertools.accumulate((len(item.batched[0]) for item in items), initial=0))
        if rules.on_batch is not None:
            now = perf_counter()
            rules.on_batch(bounds[-1], [now - item.added for item in items if item.waiting_rows])
        for item in items:
            self._stop_waiting(item)
        columns = zip(*(item.batched for item in items), strict=True)
        joined = [_join(_padded(column) if rules.pads_lengths else column) for column in columns]
        calls = []
        try:
            # Only a single large item needs more than one call.
            for start in range(0, max(bounds[-1], 1), rules.rows_per_call):
                part = [tensor[start : start + rules.rows_per_call] for tensor in joined]
                filler = min(bounds[-2], len(part[0]) - 1) if rules.fills_from_last else 0
                calls.append(await self._call(control, part, items[0].captured, filler))
        except _NotRows as problem:
            return [str(problem)] * len(items)
        results = list(map(_join, zip(*calls, strict=True)))
        return [[_rows(result, *span) for result in results] for span in itertools.pairwise(bounds)]

    async def _call(
        self, control: BatchControl, batched: list[Tensor], captured: list[Tensor], filler: int
    ) -> list[Any]:
        rows = len(batched[0])
        size = next((size for size in self._rules.allowed_sizes if size >= rows > 0), rows)
        if size > rows:
            batched = [_join([t, t[filler : filler + 1].repeat(size - rows, 0)]) for t in batched]
        arguments = among_chains([*batched, *captured], self._function.argument_types)
        values = await control.call_detached(self._function, arguments)
        return [_rows(value, 0, rows, size) for value in values if not isinstance(value, Chain)]


def among_chains(tensors: Sequence[Any], types: Sequence[str]) -> list[Any]:
    remaining = iter(tensors)
    return [Chain() if type_ == ir.CHAIN_TYPE else next(remaining) for type_ in types]


def _join(parts: Sequence[Any]) -> Any:
    """The inverse of `_rows`."""
    first = parts[0]
    if len(parts) == 1:
        return first
    if isinstance(first, dict):
        return {name: _join([part[name] for part in parts]) for name in first}
    joined = np.concatenate(parts)
    return FallbackTensor(joined) if isinstance(first, FallbackTensor) else joined


def _padded(tensors: Sequence[Tensor]) -> list[Tensor]:
    """Extend the later axes to the longest, each tensor with its own first element."""
    longest = tuple(map(max, zip(*(tensor.shape[1:] for tensor in tensors), strict=True)))
    padded = list(tensors)
    for index, tensor in enumerate(tensors):
        if tensor.shape[1:] != longest:
            padded[index] = np.empty((len(tensor), *longest), tensor.dtype)
            padded[index].fill(tensor.flat[0])
            padded[index][tuple(map(slice, tensor.shape))] = tensor
    return padded


def _rows(result: Any, start: int, stop: int, expected: int | None = None) -> Any:
    """Return some rows of an array or, as a traced function may give, of a tensor or a dict."""
    if isinstance(result, dict):
        return {name: _rows(value, start, stop, expected) for name, value in result.items()}
    if isinstance(result, FallbackTensor):
        return FallbackTensor(_rows(result.numpy(), start, stop, expected))
    if expected is not None and getattr(result, "shape", ())[:1] != (expected,):
        what = f"shape {list(result.shape)}" if hasattr(result, "shape") else type(result)
        raise _NotRows(f"a batch of {expected} rows gave a result of {what}")
    return result[start:stop]


def _identify(captured: Tensor) -> Hashable:
    """A batch has one value for each captured operand, so only requests that agree share one."""
    if captured.nbytes > _SMALL_CAPTURE:
        return id(captured)
    content = tuple(captured.flat) if captured.dtype.hasobject else captured.tobytes()
    return captured.dtype, captured.shape, content
