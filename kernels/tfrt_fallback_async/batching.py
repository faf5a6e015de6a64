"""`batch_function`: concurrent requests share one call of a function, joined along axis 0."""

import itertools
import weakref
from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import Control, Site, Suspend, Suspension, declare_linked, ir
from asyncrt.registry.row_batching import RowBatcher, RowRules, among_chains
from asyncrt_kernels.tf.support import one_of
from asyncrt_kernels.tfrt_fallback_async import forms
from asyncrt_kernels.tfrt_fallback_async.attributes import plain_attributes

_QUEUE_NAMES = ("container", "shared_name", "batching_queue")
_SETTINGS = {
    "Tin",
    "max_batch_size",
    "batch_timeout_micros",
    "allowed_batch_sizes",
    "enable_large_batch_splitting",
    "batch_padding_policy",
    "disable_padding",
    *_QUEUE_NAMES,
}
# These set up TensorFlow's threads and queues. Here the runtime's own limits do that.
_HINTS = {
    "Tcaptured",
    "Tout",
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


@declare_linked(
    "tfrt_fallback_async.batch_function",
    f"({ir.TENSOR_TYPE}...) -> ({ir.TENSOR_TYPE}...)",
    attributes={"device": "string", "f": "function", "op_attrs": "aggregate"},
    syntax=forms.read_batch_function,
    error_code="InvalidArgument",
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
        timeout = _integer(attributes, "batch_timeout_micros", 0) * 1e-6
        sizes = self._allowed_sizes(attributes)
        padded_sizes = () if attributes.get("disable_padding") else sizes
        rules = RowRules(self._max_rows, timeout, min([self._max_rows, *sizes[-1:]]), padded_sizes)
        self._check_types(site)
        batched = attributes.get("Tin")
        operand_count = site.operand_types.count(ir.TENSOR_TYPE)
        if not isinstance(batched, tuple) or not 0 < len(batched) <= operand_count:
            raise ValueError("Tin must list the types of the operands to batch: one or more")
        self._batcher = RowBatcher(self._function, len(batched), rules)
        if attributes.get("shared_name"):
            # Ops of one name share a queue, provided that a batch means the same to each. The table
            # is weak because a batcher's function leads back to the resources.
            names = [str(attributes.get(name, "")) for name in _QUEUE_NAMES]
            key = (*names, self._function.name, len(batched), rules)
            queues = site.resources.setdefault("batching queues", weakref.WeakValueDictionary())
            self._batcher = queues.setdefault(key, self._batcher)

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
        results = yield from self._batcher.submit(control, operands)
        return among_chains(results, self._result_types)
