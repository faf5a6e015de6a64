"""The tensor type, and the kernels that test, copy and keep tensors."""

from typing import Any

from asyncrt import ProgramError
from asyncrt.registry import (
    Compute,
    OpParser,
    Site,
    ValueType,
    declare,
    declare_linked,
    declare_type,
    ir,
)
from asyncrt.registry.tensors import as_array, dtype_of, expose
from asyncrt_kernels.tf.graph import summarized
from asyncrt_kernels.tf.support import Tensor, is_true, keeper

_CHAIN, _TENSOR = ir.CHAIN_TYPE, ir.TENSOR_TYPE
_C_NAMES = {"float16": "half", "float32": "float", "float64": "double"}
_KEPT = "tfrt_fallback_async resources"

declare_type(_TENSOR, ValueType(accept=as_array, expose=expose))


def _typed_form(parser: OpParser) -> None:
    """Read `%a {attributes} : (types) -> (types)`."""
    operands = parser.operands()
    parser.attributes.update(parser.attribute_dict())
    parser.expect(":")
    operand_types, parser.result_types[:] = parser.function_type()
    parser.check_types(operands, operand_types)


@declare_linked("tfrt_fallback_async.predicate", f"({_TENSOR}) -> (i1)", syntax="$input attr-dict")
def predicate(site: Site) -> Compute:
    """Whether a scalar is not zero or empty, or whether any other tensor has elements."""
    return Compute(is_true, lower=_lower_truth)


def _lower_truth(call: Any, tensor: Any) -> Any:
    return call.folded() if tensor.ndim else tensor.astype(call.dtype)


@declare_linked(
    "tfrt_fallback_async.tensor_to_int32", f"({_TENSOR}) -> (i32)", syntax="$input attr-dict"
)
def tensor_to_int32(site: Site) -> Compute:
    """The value of an int32 scalar, such as the index for `tfrt.case`."""
    return Compute(_to_int32, lower=lambda call, tensor: tensor)


def _to_int32(tensor: Tensor) -> int:
    if tensor.ndim or tensor.dtype != "int32":
        raise ValueError(f"expected an int32 scalar, not {tensor.dtype}{list(tensor.shape)}")
    return int(tensor)


@declare("tfrt_fallback_async.print_tensor", f"({_TENSOR}, {_CHAIN}) -> ({_CHAIN})")
def print_tensor(tensor: Tensor) -> None:
    """Print a tensor's type, its shape and its first three elements."""
    name, shape = dtype_of(tensor).name, ",".join(map(str, tensor.shape))
    values = summarized(tensor, 3)
    print(f"Tensor<type: {_C_NAMES.get(name, name)} shape: [{shape}] values: {values}>")


@declare_linked(
    "tfrt_fallback_async.copy_if_small", f"({_TENSOR}) -> ({_TENSOR}...)", syntax=_typed_form
)
def copy_if_small(site: Site) -> Compute:
    """The tensor, once for each result. Nothing writes into a shared one, so none is copied."""
    count = site.result_types.count(_TENSOR)
    return Compute(lambda tensor: tensor if count == 1 else (tensor,) * count, pure=True)


@declare_linked(
    "tfrt_fallback_async.set_resource",
    f"({_CHAIN}, {_TENSOR}) -> ({_CHAIN})",
    attributes={"device": "string", "index": "i64"},
    syntax="operands attr-dict",
)
def set_resource(site: Site) -> Compute:
    """Keep a tensor under an index, for as long as the program stays loaded."""
    kept: dict[int, Tensor] = site.resources.setdefault(_KEPT, {})
    index = site.attributes["index"].plain()
    if not isinstance(index, int) or index < 0:
        raise ProgramError("index must be an integer that is not negative")

    keep = keeper(site, 0)

    def body(tensor: Tensor) -> None:
        kept[index] = keep(tensor)

    return Compute(body, effect=True, state="writes")


@declare_linked(
    "tfrt_fallback_async.get_resource",
    f"({_CHAIN}) -> ({_CHAIN}, {_TENSOR}...)",
    attributes={"device": "string", "indices": "array<i64>"},
    syntax=_typed_form,
)
def get_resource(site: Site) -> Compute:
    """The tensors that `set_resource` keeps under these indices."""
    kept: dict[int, Tensor] = site.resources.setdefault(_KEPT, {})
    indices: Any = site.attributes["indices"].plain()
    count = site.result_types.count(_TENSOR)
    if len(indices) != count:
        raise ProgramError(f"there are {len(indices)} indices for {count} tensors")

    def body() -> Any:
        try:
            return kept[indices[0]] if count == 1 else [kept[index] for index in indices]
        except KeyError as error:
            raise ValueError(f"no resource has been set at index {error}") from None

    return Compute(body)
