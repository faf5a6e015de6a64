"""Parsing `tf.train.Example` records and TensorProtos."""

from typing import Any

from asyncrt.registry import Site
from asyncrt.registry.tensors import decode_tensor, dtype_of, encode_tensor
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.examples.features import (
    ExampleParser,
    FeatureSpec,
    parsing_work,
    records_of,
)
from asyncrt_kernels.tf.examples.wire import KINDS
from asyncrt_kernels.tf.strings import attribute_bytes
from asyncrt_kernels.tf.support import INDICES, DType, Tensor, boxed, scalar, staged, vector
from asyncrt_kernels.tf.tensor_list import PartialShape


def _results(count: str) -> str:
    return (
        f"sparse_indices: {count}*int64, sparse_values: *sparse_types,"
        f" sparse_shapes: {count}*int64, dense_values: *Tdense"
    )


_OPTIONS: dict[str, Any] = {
    "Tdense": KINDS,
    "sparse_types": KINDS,
    "shaped_by": None,
    "holds_gil": True,
}


@tf_op(
    "ParseExample",
    "serialized: string, names: string, sparse_keys: Nsparse*string, dense_keys: Ndense*string,"
    f" dense_defaults: *Tdense -> {_results('Nsparse')}",
    work=parsing_work,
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
    spec = FeatureSpec(sparse_types, Tdense, dense_shapes)
    defaults_start = 2 + Nsparse + Ndense

    def prepare(*key_tensors: Tensor) -> Body:
        texts = [scalar(key, "a key") for key in key_tensors]
        parser = ExampleParser(spec, texts[:Nsparse], texts[Nsparse:], ())

        def parse(*operands: Tensor) -> Tensor:
            serialized, names = operands[:2]
            if serialized.ndim != 1:
                raise ValueError(f"serialized must be a vector, not {list(serialized.shape)}")
            return parser.parse(
                records_of(serialized, names), operands[defaults_start:], single=False
            )

        return parse

    return staged(site, prepare, *range(2, defaults_start))


@tf_op(
    "ParseExampleV2",
    "serialized: string, names: string, sparse_keys: string, dense_keys: string,"
    f" ragged_keys: string, dense_defaults: *Tdense -> {_results('num_sparse')},"
    " ragged_values: *ragged_value_types, ragged_row_splits: *ragged_split_types",
    work=parsing_work,
    ragged_value_types=KINDS,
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
    spec = FeatureSpec(sparse_types, Tdense, dense_shapes, ragged_value_types, ragged_split_types)

    def prepare(*groups: Tensor) -> Body:
        parser = ExampleParser(spec, *(vector(group, "a list of keys") for group in groups))

        def parse(serialized: Tensor, names: Tensor, *others: Tensor) -> Tensor:
            records = records_of(serialized, names)
            return parser.parse(records, others[len(groups) :], single=not serialized.ndim)

        return parse

    return staged(site, prepare, 2, 3, 4)


@tf_op(
    "ParseSingleExample",
    f"serialized: string, dense_defaults: *Tdense -> {_results('num_sparse')}",
    work=parsing_work,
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
    spec = FeatureSpec(sparse_types, Tdense, dense_shapes)
    parser = ExampleParser(
        spec, *[list(map(attribute_bytes, k)) for k in (sparse_keys, dense_keys, ())]
    )

    def parse(serialized: Tensor, *defaults: Tensor) -> Tensor:
        return parser.parse([scalar(serialized, "serialized")], defaults, single=True)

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
