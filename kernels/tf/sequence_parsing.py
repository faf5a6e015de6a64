"""Parsing `tf.train.SequenceExample` records: a context of features, and lists of features."""

import math
from collections.abc import Container, Sequence
from typing import Any, NamedTuple

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.examples.features import (
    FeatureSpec,
    by_kind,
    maps_of,
    padded_rows,
    records_of,
)
from asyncrt_kernels.tf.examples.wire import (
    FIRST,
    KINDS,
    SECOND,
    Entries,
    quoted,
    read_column,
    repeated,
)
from asyncrt_kernels.tf.rows import owners, row_splits, spans
from asyncrt_kernels.tf.strings import attribute_bytes, byte_work
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, scalar, vector, zeros
from asyncrt_kernels.tf.tensor_list import PartialShape

_Types = tuple[DType, ...]
_Shapes = tuple[PartialShape, ...]


class _Lists(NamedTuple):
    """One feature list of every record."""

    values: Tensor
    lengths: Tensor  # the number of values in each step
    steps: Tensor  # the number of steps in each record


def _read_lists(key: bytes, dtype: DType, records: Sequence[Entries], required: bool) -> _Lists:
    features: list[bytes] = []
    steps: list[int] = []
    for lists in records:
        if required and key not in lists:
            raise ValueError(
                f"feature list {quoted(key)} is required but could not be found in example "
                f"{len(steps)}; allow_missing would take it to be empty"
            )
        data = lists.get(key, b"")
        try:
            found = repeated(data, 0, len(data))
        except ValueError as error:
            raise ValueError(
                f"feature list {quoted(key)} of example {len(steps)}: {error}"
            ) from None
        features += found
        steps.append(len(found))
    column = read_column(features, dtype, key, "the batch's step")
    return _Lists(column.values, np.array(column.lengths, np.int64), np.array(steps, np.int64))


def _sparse(lists: _Lists, single: bool) -> tuple[Tensor, Tensor, Tensor]:
    values, lengths, steps = lists
    places = [owners(steps).repeat(lengths), spans(0, steps).repeat(lengths), spans(0, lengths)]
    shape = [len(steps), steps.max(initial=0), lengths.max(initial=0)]
    return np.stack(places[single:], 1), values, np.array(shape[single:], np.int64)


def _dense(
    key: bytes, lists: _Lists, shape: tuple[int, ...], single: bool
) -> tuple[Tensor, Tensor]:
    values, lengths, steps = lists
    size = math.prod(shape)
    if (wrong := lengths != size).any():
        step = wrong.argmax()
        place = f"step {spans(0, steps)[step]} of example {owners(steps)[step]}"
        raise ValueError(
            f"feature list {quoted(key)} has {lengths[step]} values in {place}, not {size}"
        )
    padded = padded_rows(values, steps * size, zeros((), values.dtype))
    padded = padded.reshape(len(steps), steps.max(initial=0), *shape)
    return (padded[0], steps[0]) if single else (padded, steps)


def _ragged(lists: _Lists, dtype: DType, single: bool) -> tuple[Tensor, Tensor, Tensor]:
    outer = row_splits(lists.steps, dtype.numpy)
    return lists.values, outer[0] if single else outer, row_splits(lists.lengths, dtype.numpy)


class _Parser:
    def __init__(self, context: FeatureSpec, lists: FeatureSpec) -> None:
        if any(-1 in shape for shape in (*context.dense_shapes, *lists.dense_shapes)):
            raise ValueError("the shapes of dense features must be fully known")
        self._context = context
        self._lists = lists

    def parse(
        self,
        serialized: Tensor,
        names: Tensor,
        key_groups: Sequence[Sequence[bytes]],
        optional: Container[bytes],
        defaults: Sequence[Tensor],
    ) -> list[Tensor]:
        """`key_groups` has the sparse, dense and ragged keys of the context, then of the lists."""
        context_keys, keys = self._context.keys(*key_groups[:3]), self._lists.keys(*key_groups[3:])
        maps = maps_of(records_of(serialized, names), (FIRST, SECOND))
        single = not serialized.ndim
        columns = self._context.columns(context_keys, [each[FIRST] for each in maps])
        context = self._context.results(context_keys, columns, defaults, single=single)

        spec, records = self._lists, [each[SECOND] for each in maps]
        required = {key for key in keys[spec.dense] if key not in optional}
        lists = [
            _read_lists(key, dtype, records, key in required)
            for key, dtype in zip(keys, spec.types, strict=True)
        ]
        dense = zip(keys[spec.dense], lists[spec.dense], spec.dense_shapes, strict=True)
        ragged = zip(lists[spec.ragged], spec.split_types, strict=True)
        return [
            *context,
            *by_kind([_sparse(each, single) for each in lists[spec.sparse]]),
            *by_kind([_dense(*each, single) for each in dense]),
            *by_kind([_ragged(*each, single) for each in ragged]),
        ]


def _outputs(prefix: str, dense_types: str) -> str:
    count = f"N{prefix}_sparse"
    return (
        f"{prefix}_sparse_indices: {count}*int64, {prefix}_sparse_values: *{prefix}_sparse_types,"
        f" {prefix}_sparse_shapes: {count}*int64, {prefix}_dense_values: *{dense_types}"
    )


_DEFAULTS = "context_dense_defaults: *Tcontext_dense"
_CONTEXT = _outputs("context", "Tcontext_dense")
_LISTS = _outputs("feature_list", "feature_list_dense_types")
_LENGTHS = "feature_list_dense_lengths: Nfeature_list_dense*int64"
_OPTIONS: dict[str, Any] = {
    "Tcontext_dense": KINDS,
    "context_sparse_types": KINDS,
    "feature_list_dense_types": KINDS,
    "feature_list_sparse_types": KINDS,
    "work": byte_work(100),
    "shaped_by": None,
}


@tf_op(
    "ParseSequenceExampleV2",
    "serialized: string, debug_name: string, context_sparse_keys: string,"
    " context_dense_keys: string, context_ragged_keys: string, feature_list_sparse_keys: string,"
    " feature_list_dense_keys: string, feature_list_ragged_keys: string,"
    f" feature_list_dense_missing_assumed_empty: bool, {_DEFAULTS} -> {_CONTEXT},"
    " context_ragged_values: *context_ragged_value_types,"
    f" context_ragged_row_splits: *context_ragged_split_types, {_LISTS}, {_LENGTHS},"
    " feature_list_ragged_values: *feature_list_ragged_value_types,"
    " feature_list_ragged_outer_splits: *feature_list_ragged_split_types,"
    " feature_list_ragged_inner_splits: *feature_list_ragged_split_types",
    context_ragged_value_types=KINDS,
    context_ragged_split_types=INDICES,
    feature_list_ragged_value_types=KINDS,
    feature_list_ragged_split_types=INDICES,
    **_OPTIONS,
)
def parse_sequence_example_v2(
    site: Site,
    *,
    Ncontext_sparse: int = 0,
    Tcontext_dense: _Types = (),
    context_sparse_types: _Types = (),
    context_ragged_value_types: _Types = (),
    context_ragged_split_types: _Types = (),
    context_dense_shapes: _Shapes = (),
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    feature_list_dense_types: _Types = (),
    feature_list_sparse_types: _Types = (),
    feature_list_ragged_value_types: _Types = (),
    feature_list_ragged_split_types: _Types = (),
    feature_list_dense_shapes: _Shapes = (),
) -> Body:
    context = FeatureSpec(
        context_sparse_types,
        Tcontext_dense,
        context_dense_shapes,
        context_ragged_value_types,
        context_ragged_split_types,
    )
    lists = FeatureSpec(
        feature_list_sparse_types,
        feature_list_dense_types,
        feature_list_dense_shapes,
        feature_list_ragged_value_types,
        feature_list_ragged_split_types,
    )
    parser = _parser(context, lists, Ncontext_sparse, Nfeature_list_sparse, Nfeature_list_dense)

    def parse(serialized: Tensor, names: Tensor, *others: Tensor) -> list[Tensor]:
        groups = [group.ravel().tolist() for group in others[:6]]
        may_lack = others[6].ravel().tolist()
        if len(may_lack) != len(groups[4]):
            raise ValueError("feature_list_dense_missing_assumed_empty needs a flag for each key")
        optional = {key for key, flag in zip(groups[4], may_lack, strict=True) if flag}
        return parser.parse(serialized, names, groups, optional, others[7:])

    return parse


def _parser(context: FeatureSpec, lists: FeatureSpec, *counts: int) -> _Parser:
    """`counts` are the attributes that give the numbers of the results."""
    if counts != (context.counts[0], *lists.counts[:2]):
        raise ValueError("the numbers of features disagree with the lists of their types")
    return _Parser(context, lists)


@tf_op(
    "ParseSequenceExample",
    f"serialized: string, debug_name: string, {_DEFAULTS} -> {_CONTEXT}, {_LISTS}, {_LENGTHS}",
    hints="Ncontext_dense",
    **_OPTIONS,
)
def parse_sequence_example(
    site: Site,
    *,
    feature_list_dense_missing_assumed_empty: tuple[str, ...],
    context_sparse_keys: tuple[str, ...],
    context_dense_keys: tuple[str, ...],
    feature_list_sparse_keys: tuple[str, ...],
    feature_list_dense_keys: tuple[str, ...],
    Ncontext_sparse: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    context_sparse_types: _Types = (),
    Tcontext_dense: _Types = (),
    feature_list_dense_types: _Types = (),
    context_dense_shapes: _Shapes = (),
    feature_list_sparse_types: _Types = (),
    feature_list_dense_shapes: _Shapes = (),
) -> Body:
    context = FeatureSpec(context_sparse_types, Tcontext_dense, context_dense_shapes)
    lists = FeatureSpec(
        feature_list_sparse_types, feature_list_dense_types, feature_list_dense_shapes
    )
    parser = _parser(context, lists, Ncontext_sparse, Nfeature_list_sparse, Nfeature_list_dense)
    named = context_sparse_keys, context_dense_keys, (), feature_list_sparse_keys
    groups = [list(map(attribute_bytes, keys)) for keys in (*named, feature_list_dense_keys, ())]
    optional = set(map(attribute_bytes, feature_list_dense_missing_assumed_empty))

    def parse(serialized: Tensor, names: Tensor, *defaults: Tensor) -> list[Tensor]:
        vector(serialized, "serialized")
        return parser.parse(serialized, names, groups, optional, defaults)

    return parse


@tf_op(
    "ParseSingleSequenceExample",
    "serialized: string, feature_list_dense_missing_assumed_empty: string,"
    " context_sparse_keys: Ncontext_sparse*string, context_dense_keys: Ncontext_dense*string,"
    " feature_list_sparse_keys: Nfeature_list_sparse*string,"
    f" feature_list_dense_keys: Nfeature_list_dense*string, {_DEFAULTS}, debug_name: string"
    f" -> {_CONTEXT}, {_LISTS}",
    **_OPTIONS,
)
def parse_single_sequence_example(
    site: Site,
    *,
    Ncontext_sparse: int = 0,
    Ncontext_dense: int = 0,
    Nfeature_list_sparse: int = 0,
    Nfeature_list_dense: int = 0,
    context_sparse_types: _Types = (),
    Tcontext_dense: _Types = (),
    feature_list_dense_types: _Types = (),
    context_dense_shapes: _Shapes = (),
    feature_list_sparse_types: _Types = (),
    feature_list_dense_shapes: _Shapes = (),
) -> Body:
    context = FeatureSpec(context_sparse_types, Tcontext_dense, context_dense_shapes)
    lists = FeatureSpec(
        feature_list_sparse_types, feature_list_dense_types, feature_list_dense_shapes
    )
    parser = _parser(context, lists, Ncontext_sparse, Nfeature_list_sparse, Nfeature_list_dense)
    counts = Ncontext_sparse, Ncontext_dense, 0, Nfeature_list_sparse, Nfeature_list_dense, 0

    def parse(serialized: Tensor, may_lack: Tensor, *others: Tensor) -> list[Tensor]:
        scalar(serialized, "serialized")
        operands = iter(others)
        groups = [[scalar(next(operands), "a key") for _ in range(count)] for count in counts]
        *defaults, name = operands
        optional = vector(may_lack, "feature_list_dense_missing_assumed_empty")
        results = parser.parse(serialized, name, groups, optional, defaults)
        return results[: len(results) - Nfeature_list_dense]  # This op does not give the lengths.

    return parse
