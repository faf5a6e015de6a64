"""From the columns that a reader found to the sparse, dense and ragged results of an op."""

import contextlib
import functools
import math
from collections.abc import Callable, Container, Sequence

import numpy as np

from asyncrt_kernels.tf.examples.batches import BatchReader, Irregular
from asyncrt_kernels.tf.examples.wire import FIRST, Column, Entries, quoted, read_column, read_maps
from asyncrt_kernels.tf.rows import row_splits, sparse_rows
from asyncrt_kernels.tf.strings import byte_work
from asyncrt_kernels.tf.support import DType, Tensor, check_size, filled
from asyncrt_kernels.tf.tensor_list import PartialShape, describe

_LEAST_BATCH_WORK = 200  # features in all, from which the batch reader is the quicker

parsing_work: Callable[..., float] = byte_work(10)


def records_of(serialized: Tensor, names: Tensor) -> list[bytes]:
    """The records of a scalar or a vector. `names` only describes them, for TensorFlow's errors."""
    if serialized.ndim > 1:
        raise ValueError(f"serialized must be a scalar or vector, not {list(serialized.shape)}")
    if names.ndim > 1 or names.size not in (0, serialized.size):
        raise ValueError("names must be empty or have one entry for each example")
    records: list[bytes] = serialized.ravel().tolist()
    return records


def maps_of(
    records: Sequence[bytes], tags: Sequence[int] = (FIRST,), keeps: Container[bytes] = ()
) -> list[dict[int, Entries]]:
    maps: list[dict[int, Entries]] = []
    try:
        for record in records:
            maps.append(read_maps(record, tags, keeps))
    except ValueError as error:
        raise ValueError(f"Could not parse example {len(maps)}: {error}") from None
    return maps


def by_kind(groups: Sequence[Sequence[Tensor]]) -> list[Tensor]:
    """The first tensor of every group, then the second of every group, and so on."""
    return [tensor for kind in zip(*groups, strict=True) for tensor in kind]


def padded_rows(values: Tensor, lengths: Tensor, padding: Tensor) -> Tensor:
    """A matrix whose rows start with these numbers of the values."""
    shape = len(lengths), int(lengths.max(initial=0))
    check_size(shape, values.itemsize, "the padded feature")
    matrix = filled(shape, padding)
    matrix[np.arange(shape[1]) < lengths[:, None]] = values
    return matrix


def _fixed(key: bytes, column: Column, shape: tuple[int, ...], default: Tensor) -> Tensor:
    values, lengths, missing = column
    size, count = math.prod(shape), len(lengths)
    if default.size and default.shape != shape:
        shapes = f"{list(default.shape)}, not {list(shape)}"
        raise ValueError(f"the default of {quoted(key)} has shape {shapes}")
    if len(missing) and not default.size:
        raise ValueError(
            f"feature {quoted(key)} is required but could not be found in example {missing[0]}"
        )
    longest = lengths.max() if isinstance(lengths, np.ndarray) else max(lengths, default=0)
    if longest > size or len(values) != size * (count - len(missing)):
        row = int(np.setdiff1d(np.flatnonzero(np.not_equal(lengths, size)), missing)[0])
        raise ValueError(
            f"feature {quoted(key)} of example {row} has {lengths[row]} values, not {size}"
        )
    if not len(missing):
        return values.reshape(count, *shape)
    result = filled((count, *shape), default)
    result[np.not_equal(lengths, 0)] = values.reshape(-1, *shape)
    return result


def _padded(key: bytes, column: Column, tail: tuple[int, ...], padding: Tensor) -> Tensor:
    if padding.size != 1:
        raise ValueError(f"the default of {quoted(key)} pads it, so it must be a single value")
    stride, lengths = math.prod(tail), np.asarray(column.lengths, np.int64)
    if not stride or (lengths % stride).any():
        raise ValueError(f"feature {quoted(key)} must have a multiple of {stride} values")
    matrix = padded_rows(column.values, lengths, padding.reshape(()))
    return matrix.reshape(len(matrix), matrix.shape[1] // stride, *tail)


class FeatureSpec:
    """What an op's attributes say of its features: the sparse ones, the dense, then the ragged."""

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
        first_ragged = len(sparse_types) + len(dense_types)
        self.sparse = slice(len(sparse_types))
        self.dense = slice(len(sparse_types), first_ragged)
        self.ragged = slice(first_ragged, None)

    def keys(self, *groups: Sequence[bytes]) -> list[bytes]:
        """Check the keys of the sparse, the dense and the ragged features, and join them."""
        if tuple(map(len, groups)) != self.counts:
            raise ValueError(f"the numbers of sparse, dense and ragged keys must be {self.counts}")
        keys = [key for group in groups for key in group]
        if len(set(keys)) != len(keys):
            raise ValueError(f"a feature is named twice in {keys}")
        return keys

    def columns(self, keys: Sequence[bytes], examples: Sequence[Entries]) -> list[Column]:
        return [
            read_column([features.get(key) for features in examples], dtype, key)
            for key, dtype in zip(keys, self.types, strict=True)
        ]

    def results(
        self,
        keys: Sequence[bytes],
        columns: Sequence[Column],
        defaults: Sequence[Tensor],
        *,
        single: bool,
    ) -> list[Tensor]:
        """The results in the ops' order. For a `single` record, they lack the batch dimension."""
        sparse, dense, ragged = [], [], []
        for column in columns[self.sparse]:
            indices, dense_shape = sparse_rows(column.lengths)
            if single:
                indices, dense_shape = indices[:, 1:], dense_shape[1:]
            sparse.append((indices, column.values, dense_shape))
        for key, column, shape, default in zip(
            keys[self.dense], columns[self.dense], self.dense_shapes, defaults, strict=True
        ):
            if shape[:1] == (-1,):
                batch = _padded(key, column, shape[1:], default)
            else:
                batch = _fixed(key, column, shape, default)
            dense.append(batch[0, ...] if single else batch)
        for column, dtype in zip(columns[self.ragged], self.split_types, strict=True):
            splits = row_splits(np.asarray(column.lengths, np.int64), dtype.numpy)
            ragged.append((column.values, splits[:0] if single else splits))
        return [*by_kind(sparse), *dense, *by_kind(ragged)]


class ExampleParser:
    def __init__(self, spec: FeatureSpec, *key_groups: Sequence[bytes]) -> None:
        self._spec = spec
        self._keys = spec.keys(*key_groups)
        self._all_keys, self._dense_keys = frozenset(self._keys), frozenset(self._keys[spec.dense])

    @functools.cached_property
    def _batch_reader(self) -> BatchReader:
        return BatchReader(self._keys, self._spec.types)

    def parse(
        self, records: list[bytes], defaults: Sequence[Tensor], *, single: bool
    ) -> list[Tensor]:
        return self._spec.results(self._keys, self._read(records, single), defaults, single=single)

    def _read(self, records: list[bytes], single: bool) -> list[Column]:
        if len(records) * len(self._keys) >= _LEAST_BATCH_WORK:
            with contextlib.suppress(Irregular):
                return self._batch_reader.read(records)
        # TensorFlow has a parser for a single record, in which no empty Feature hides another.
        keeps = self._all_keys if single else self._dense_keys
        examples = [maps[FIRST] for maps in maps_of(records, keeps=keeps)]
        return self._spec.columns(self._keys, examples)
