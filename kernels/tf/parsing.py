"""Parsing `tf.train.Example` records and TensorProtos."""

import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tensors import EXAMPLE_SCHEMA, decode_tensor, dtype_of, encode_tensor
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.sparse import sparse_rows
from asyncrt_kernels.tf.strings import attribute_bytes, tensor_of
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, boxed, scalar, staged, vector
from asyncrt_kernels.tf.tensor_list import PartialShape, describe

_KINDS = {"string": "bytes_list", "float32": "float_list", "int64": "int64_list"}

_Column = list[list[Any] | None]  # a feature's values in each example, or None where it is absent


def _work(serialized: Tensor, *others: Tensor) -> float:
    return float(sum(3000 + 30 * len(record) for record in serialized.flat if record))


def _column(examples: Sequence[Any], key: str, dtype: DType) -> _Column:
    wanted = _KINDS[dtype.name]
    column: _Column = []
    for features in examples:
        feature = features.get(key)
        kind = None if feature is None else feature.WhichOneof("kind")
        if kind not in (wanted, None):
            raise ValueError(f"feature {key!r} of example {len(column)} has {kind}, not {wanted}")
        column.append(None if kind is None else getattr(feature, kind).value[:])
    return column


def _flattened(column: _Column, dtype: DType) -> tuple[Tensor, list[int]]:
    """All the values, and how many of them each example has."""
    lengths = [len(row or ()) for row in column]
    values = itertools.chain.from_iterable(filter(None, column))
    return tensor_of(values, [sum(lengths)], dtype.numpy), lengths


def _fixed(key: str, column: _Column, shape: tuple[int, ...], default: Tensor) -> Tensor:
    size = math.prod(shape)
    if default.size and default.shape != shape:
        raise ValueError(
            f"the default of {key!r} has shape {list(default.shape)}, not {list(shape)}"
        )
    for index, row in enumerate(column):
        if row is None and not default.size:
            raise ValueError(
                f"feature {key!r} is required but could not be found in example {index}"
            )
        if row is None:
            column[index] = default.ravel().tolist()
        elif len(row) != size:
            raise ValueError(
                f"feature {key!r} of example {index} has {len(row)} values, not {size}"
            )
    return np.array(column, default.dtype).reshape(len(column), *shape)


def _padded(key: str, column: _Column, tail: tuple[int, ...], padding: Tensor) -> Tensor:
    if padding.size != 1:
        raise ValueError(f"the default of {key!r} pads it, so it must be a single value")
    stride = math.prod(tail)
    lengths = [len(row or ()) for row in column]
    if not stride or any(length % stride for length in lengths):
        raise ValueError(f"feature {key!r} must have a multiple of {stride} values")
    result = padding.repeat(len(column) * max(lengths, default=0))
    result = result.reshape(len(column), max(lengths, default=0))
    for index, row in enumerate(column):
        if row:
            result[index, : len(row)] = np.array(row, padding.dtype)
    return result.reshape(len(column), result.shape[1] // stride, *tail)


class _Parser:
    """What an op's attributes say of the features to parse."""

    def __init__(
        self,
        sparse_types: Sequence[DType],
        dense_types: Sequence[DType],
        dense_shapes: Sequence[PartialShape],
        ragged_types: Sequence[DType] = (),
        split_types: Sequence[DType] = (),
    ) -> None:
        if len(dense_shapes) != len(dense_types) or len(split_types) != len(ragged_types):
            raise ValueError("each dense feature needs a shape, and each ragged one a split type")
        self.dense_shapes = []
        for shape in dense_shapes:
            if shape is None or -1 in shape[1:]:
                raise ValueError(f"only the first dimension can be unknown in {describe(shape)}")
            self.dense_shapes.append(shape)
        self.counts = len(sparse_types), len(dense_types), len(ragged_types)
        self.types = [*sparse_types, *dense_types, *ragged_types]
        self.split_types = split_types

    def keys(self, *groups: Sequence[bytes]) -> list[str]:
        """Check the keys of the sparse, the dense and the ragged features, and join them."""
        if tuple(map(len, groups)) != self.counts:
            raise ValueError(f"the numbers of sparse, dense and ragged keys must be {self.counts}")
        keys = [key.decode() for group in groups for key in group]
        if len(set(keys)) != len(keys):
            raise ValueError(f"a feature is named twice in {keys}")
        return keys

    def parse(
        self, serialized: Tensor, keys: list[str], defaults: Sequence[Tensor]
    ) -> list[Tensor]:
        """The results in the ops' order. For a scalar, they lack the batch dimension."""
        if serialized.ndim > 1:
            raise ValueError(f"serialized must be a scalar or vector, not {list(serialized.shape)}")
        examples = [EXAMPLE_SCHEMA.parse("Example", s).features.feature for s in serialized.flat]
        features = (
            (key, dtype, _column(examples, key, dtype))
            for key, dtype in zip(keys, self.types, strict=True)
        )
        single = int(not serialized.ndim)
        sparse, dense, ragged = [], [], []
        for _, dtype, column in itertools.islice(features, self.counts[0]):
            values, lengths = _flattened(column, dtype)
            indices, dense_shape = sparse_rows(lengths)
            sparse.append((indices[:, single:], values, dense_shape[single:]))
        for shape, default in zip(self.dense_shapes, defaults, strict=True):
            key, _, column = next(features)
            if shape[:1] == (-1,):
                batch = _padded(key, column, shape[1:], default)
            else:
                batch = _fixed(key, column, shape, default)
            dense.append(batch[0, ...] if single else batch)
        for (_, dtype, column), split_type in zip(features, self.split_types, strict=True):
            values, lengths = _flattened(column, dtype)
            splits = np.cumsum([] if single else [0, *lengths], dtype=split_type.numpy)
            ragged.append((values, splits))
        return [*_by_kind(sparse), *dense, *_by_kind(ragged)]


def _by_kind(groups: Sequence[tuple[Tensor, ...]]) -> list[Tensor]:
    """The first tensor of every group, then the second of every group, and so on."""
    return [tensor for kind in zip(*groups, strict=True) for tensor in kind]


def _check_names(serialized: Tensor, names: Tensor) -> None:
    if names.ndim > 1 or names.size not in (0, serialized.size):
        raise ValueError("names must be empty or have one entry for each example")


def _results(count: str) -> str:
    return (
        f"sparse_indices: {count}*int64, sparse_values: *sparse_types,"
        f" sparse_shapes: {count}*int64, dense_values: *Tdense"
    )


_OPTIONS: dict[str, Any] = {"Tdense": _KINDS, "sparse_types": _KINDS, "shaped_by": None}


@tf_op(
    "ParseExample",
    "serialized: string, names: string, sparse_keys: Nsparse*string, dense_keys: Ndense*string,"
    f" dense_defaults: *Tdense -> {_results('Nsparse')}",
    work=_work,
    **_OPTIONS,
)
def parse_example(
    site: Site,
    *,
    Nsparse: int,
    Ndense: int,
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    dense_shapes: tuple[PartialShape, ...],
) -> Body:
    parser = _Parser(sparse_types, Tdense, dense_shapes)
    defaults_start = 2 + Nsparse + Ndense

    def prepare(*key_tensors: Tensor) -> Body:
        texts = [scalar(key, "a key") for key in key_tensors]
        keys = parser.keys(texts[:Nsparse], texts[Nsparse:], ())

        def parse(*operands: Tensor) -> Tensor:
            serialized, names = operands[:2]
            if serialized.ndim != 1:
                raise ValueError(f"serialized must be a vector, not {list(serialized.shape)}")
            _check_names(serialized, names)
            return parser.parse(serialized, keys, operands[defaults_start:])

        return parse

    return staged(site, prepare, *range(2, defaults_start))


@tf_op(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string,"
    f" ragged_keys: string, dense_defaults: *Tdense -> {_results('num_sparse')},"
    " ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types",
    work=_work,
    ragged_value_types=_KINDS,
    ragged_split_types=INDICES,
    **_OPTIONS,
)
def parse_example_v2(
    site: Site,
    *,
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    dense_shapes: tuple[PartialShape, ...],
    ragged_value_types: tuple[DType, ...],
    ragged_split_types: tuple[DType, ...],
) -> Body:
    parser = _Parser(sparse_types, Tdense, dense_shapes, ragged_value_types, ragged_split_types)

    def prepare(*groups: Tensor) -> Body:
        keys = parser.keys(*(vector(group, "a list of keys") for group in groups))

        def parse(serialized: Tensor, names: Tensor, *others: Tensor) -> Tensor:
            _check_names(serialized, names)
            return parser.parse(serialized, keys, others[len(groups) :])

        return parse

    return staged(site, prepare, 2, 3, 4)


@tf_op(
    "ParseSingleExample",
    f"serialized: string, dense_defaults: *Tdense -> {_results('num_sparse')}",
    work=_work,
    **_OPTIONS,
)
def parse_single_example(
    site: Site,
    *,
    sparse_keys: tuple[str, ...],
    dense_keys: tuple[str, ...],
    sparse_types: tuple[DType, ...],
    Tdense: tuple[DType, ...],
    dense_shapes: tuple[PartialShape, ...],
) -> Body:
    parser = _Parser(sparse_types, Tdense, dense_shapes)
    keys = parser.keys(*[list(map(attribute_bytes, k)) for k in (sparse_keys, dense_keys, ())])

    def parse(serialized: Tensor, *defaults: Tensor) -> Tensor:
        scalar(serialized, "serialized")
        return parser.parse(serialized, keys, defaults)

    return parse


@tf_op(
    "ParseTensor",
    "serialized: string -> output: out_type",
    work=lambda serialized: sum(map(len, serialized.flat)),
    shaped_by=None,
)
def parse_tensor(site: Site, *, out_type: DType) -> Body:
    def parse(serialized: Tensor) -> Tensor:
        tensor = decode_tensor(scalar(serialized, "serialized"))
        if tensor.dtype != out_type.numpy:
            found = dtype_of(tensor).name
            raise ValueError(f"the serialized tensor holds {found}, not {out_type.name}")
        return tensor

    return parse


@tf_op("SerializeTensor", "tensor: T -> serialized: string")
def serialize_tensor(site: Site, *, T: DType) -> Body:
    if T.name in ("resource", "variant"):
        raise ValueError(f"T = {T.name} is not supported")
    return lambda tensor: boxed(encode_tensor(tensor, T))
