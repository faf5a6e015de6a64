"""`batch_function`: concurrent requests share one call of a function, joined along axis 0."""

import itertools
from collections.abc import Hashable, Sequence
from typing import Any

import numpy as np

from asyncrt import Chain, KernelError, ProgramError
from asyncrt.registry import Control, Site, Suspend, Suspension, declare_linked, ir
from asyncrt_kernels.tf.support import Tensor, one_of
from asyncrt_kernels.tfrt_fallback_async import forms
from asyncrt_kernels.tfrt_fallback_async.attributes import plain_attributes

_SETTINGS = {
    "Tin",
    "max_batch_size",
    "batch_timeout_micros",
    "allowed_batch_sizes",
    "enable_large_batch_splitting",
    "batch_padding_policy",
}
# These set up TensorFlow's threads and queues. Here the runtime's own limits do that.
_HINTS = {
    "Tcaptured",
    "Tout",
    "container",
    "shared_name",
    "batching_queue",
    "num_batch_threads",
    "num_warmup_batch_threads",
    "max_enqueued_batches",
    "mixed_priority_policy",
    "per_criticality_batch_timeout_micros",
    "low_priority_max_batch_size",
    "low_priority_batch_timeout_micros",
    "low_priority_allowed_batch_sizes",
    "low_priority_max_enqueued_batches",
    "enable_priority_aware_batch_scheduler",
    "enable_priority_aware_batch_scheduler_resplit",
    "enable_batching_task_lazy_cancellation",
}
_SMALL_CAPTURE = 4096  # bytes


@declare_linked(
    "tfrt_fallback_async.batch_function",
    f"({ir.TENSOR_TYPE}...) -> ({ir.TENSOR_TYPE}...)",
    attributes={"device": "string", "f": "function", "op_attrs": "aggregate"},
    syntax=forms.read_batch_function,
)
def batch_function(site: Site) -> Suspend:
    """Call a function on the rows of concurrent requests together."""
    try:
        return Suspend(_BatchedFunction(site, plain_attributes(site)).submit)
    except ValueError as error:
        raise ProgramError(f"batch_function: {error}") from None


def _integer(attributes: dict[str, Any], name: str, least: int) -> int:
    value = attributes.get(name)
    if type(value) is not int or value < least:
        raise ValueError(f"{name} must be an integer of at least {least}")
    return value


class _BatchedFunction:
    def __init__(self, site: Site, attributes: dict[str, Any]) -> None:
        if unknown := sorted(attributes.keys() - _SETTINGS - _HINTS):
            raise ValueError(f"unknown attribute {unknown[0]!r}")
        # Each of these only chooses among the allowed sizes, and so gives the same results.
        policies = ("PAD_UP", "BATCH_DOWN", "MINIMIZE_TPU_COST_PER_REQUEST")
        one_of("batch_padding_policy", attributes.get("batch_padding_policy", "PAD_UP"), *policies)
        self._function = site.functions[0]
        self._result_types = site.result_types
        self._max_rows = _integer(attributes, "max_batch_size", 1)
        self._timeout = _integer(attributes, "batch_timeout_micros", 0) * 1e-6
        self._sizes = self._allowed_sizes(attributes)
        self._rows_per_call = min([self._max_rows, *self._sizes[-1:]])
        self._check_types(site)
        batched = attributes.get("Tin")
        operand_count = site.operand_types.count(ir.TENSOR_TYPE)
        if not isinstance(batched, tuple) or not 0 < len(batched) <= operand_count:
            raise ValueError("Tin must list the types of the operands to batch: one or more")
        self._batched = len(batched)

    def _allowed_sizes(self, attributes: dict[str, Any]) -> tuple[int, ...]:
        sizes = attributes.get("allowed_batch_sizes", ())
        if not isinstance(sizes, tuple) or not all(type(size) is int for size in sizes):
            raise ValueError("allowed_batch_sizes must be a list of integers")
        if any(low >= high for low, high in itertools.pairwise((0, *sizes))):
            raise ValueError("allowed_batch_sizes must be positive and increasing")
        splits = attributes.get("enable_large_batch_splitting", False)
        if sizes and sizes[-1] != self._max_rows and not splits:
            raise ValueError("the last of allowed_batch_sizes must equal max_batch_size")
        return sizes

    def _check_types(self, site: Site) -> None:
        for what, ours, theirs in (
            ("take", site.operand_types, self._function.argument_types),
            ("return", site.result_types, self._function.result_types),
        ):
            count = ours.count(ir.TENSOR_TYPE)
            if [type_ for type_ in theirs if type_ != ir.CHAIN_TYPE] != [ir.TENSOR_TYPE] * count:
                raise ValueError(f"@{self._function.name} must {what} {count} tensors")

    def submit(self, control: Control, *operands: Any) -> Suspension:
        tensors = [operand for operand in operands if not isinstance(operand, Chain)]
        batched, captured = tensors[: self._batched], tensors[self._batched :]
        rows = self._count_rows(batched)
        layout = tuple((tensor.dtype, tensor.shape[1:]) for tensor in batched)
        outcome = control.batch(
            (self, layout, *map(_identify, captured)),
            self._run,
            tensors,
            size=max(rows, 1),
            max_size=self._rows_per_call,
            timeout=self._timeout,
        )
        yield outcome
        return _among_chains(outcome.result(), self._result_types)

    def _count_rows(self, batched: Sequence[Tensor]) -> int:
        if any(not tensor.ndim for tensor in batched):
            raise ValueError("batching input tensors must have at least one dimension")
        rows = len(batched[0])
        if any(len(tensor) != rows for tensor in batched):
            raise ValueError("batching input tensors must have the same size along axis 0")
        if rows > self._max_rows:
            raise ValueError(
                f"Task size {rows} is larger than maximum input batch size {self._max_rows}"
            )
        return rows

    async def _run(self, control: Control, items: list[list[Tensor]]) -> list[list[Tensor]]:
        columns = [[item[index] for item in items] for index in range(self._batched)]
        joined, captured = list(map(_join, columns)), items[0][self._batched :]
        ends = list(itertools.accumulate(map(len, columns[0])))
        step = self._rows_per_call  # Only a single large item needs more than one call.
        calls = [
            await self._call(control, [tensor[start : start + step] for tensor in joined], captured)
            for start in range(0, max(ends[-1], 1), step)
        ]
        results = list(map(_join, zip(*calls, strict=True)))
        bounds = itertools.pairwise((0, *ends))
        return [[result[start:stop] for result in results] for start, stop in bounds]

    async def _call(
        self, control: Control, batched: list[Tensor], captured: list[Tensor]
    ) -> list[Tensor]:
        rows = len(batched[0])
        size = next((size for size in self._sizes if size >= rows > 0), rows)
        if size > rows:
            batched = [np.concatenate([t, t[:1].repeat(size - rows, 0)]) for t in batched]
        arguments = _among_chains([*batched, *captured], self._function.argument_types)
        values = [await value for value in control.detach(self._function, arguments)]
        results = [value for value in values if not isinstance(value, Chain)]
        for result in results:
            if result.shape[:1] != (size,):
                message = f"a batch of {size} rows gave a result of shape {list(result.shape)}"
                raise KernelError(message, "FailedPrecondition")
        return [result[:rows] for result in results]


def _join(tensors: Sequence[Tensor]) -> Tensor:
    return tensors[0] if len(tensors) == 1 else np.concatenate(tensors)


def _among_chains(tensors: Sequence[Tensor], types: Sequence[str]) -> list[Any]:
    remaining = iter(tensors)
    return [Chain() if type_ == ir.CHAIN_TYPE else next(remaining) for type_ in types]


def _identify(captured: Tensor) -> Hashable:
    """A batch has one value for each captured operand, so only requests that agree share one."""
    if captured.nbytes > _SMALL_CAPTURE:
        return id(captured)
    content = tuple(captured.flat) if captured.dtype.hasobject else captured.tobytes()
    return captured.dtype, captured.shape, content
