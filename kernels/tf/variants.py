"""Optionals, and the zeros and sums of variants: what gradients of branches and loops are made of.

An optional holds a tuple of tensors, or None.
"""

import functools
from dataclasses import dataclass, replace

import numpy as np

from asyncrt.registry import Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import DType, Tensor, boxed, scalar, zeros
from asyncrt_kernels.tf.tensor_list import Elements, PartialShape, TensorList, merge_shapes


@dataclass(slots=True, eq=False)
class _Optional:
    components: tuple[Tensor, ...] | None


_optional_op = functools.partial(tf_op, work=None, shaped_by=None)


def _open(optional: Tensor) -> _Optional:
    found = scalar(optional, "the optional")
    if not isinstance(found, _Optional):
        raise ValueError("the input is not an optional")
    return found


@_optional_op("OptionalFromValue", "components: *Toutput_types -> optional: variant")
def optional_from_value(site: Site) -> Body:
    return lambda *components: boxed(_Optional(components))


@_optional_op("OptionalNone", "-> optional: variant")
def optional_none(site: Site) -> Body:
    return lambda: boxed(_Optional(None))


@_optional_op("OptionalHasValue", "optional: variant -> has_value: bool")
def optional_has_value(site: Site) -> Body:
    return lambda optional: np.bool_(_open(optional).components is not None)


@_optional_op("OptionalGetValue", "optional: variant -> components: *output_types")
def optional_get_value(
    site: Site, *, output_types: tuple[DType, ...], output_shapes: tuple[PartialShape, ...]
) -> Body:
    def get(optional: Tensor) -> Tensor:
        components = _open(optional).components
        if components is None:
            raise ValueError("the optional has no value")
        if [x.dtype for x in components] != [dtype.numpy for dtype in output_types]:
            names = ", ".join(dtype.name for dtype in output_types)
            raise ValueError(f"the optional's components are not {names}")
        for x, shape in zip(components, output_shapes, strict=True):
            merge_shapes(shape, x.shape)
        return components

    return get


def _zeros_like(x: Tensor) -> Tensor:
    if x is None:
        return None
    is_variant = not x.ndim and isinstance(x[()], TensorList | _Optional)
    return zero_variant(x) if is_variant else zeros(x.shape, x.dtype)


def zero_variant(x: Tensor) -> Tensor:
    """A list or an optional like `x`, with zeros for each of its tensors."""
    match scalar(x, "a variant"):
        case TensorList() as tensors:
            items = list(map(_zeros_like, tensors.elements.items()))
            return boxed(tensors.holding(Elements.of(items)))
        case _Optional(components):
            return boxed(_Optional(components and tuple(map(_zeros_like, components))))
    raise ValueError("the variant is neither a list nor an optional")


def _add(x: Tensor, y: Tensor) -> Tensor:
    if x is None or y is None:  # An element that was never set counts as zeros.
        return y if x is None else x
    if (x.dtype, x.shape) != (y.dtype, y.shape):
        raise ValueError(f"cannot add {x.dtype}{list(x.shape)} and {y.dtype}{list(y.shape)}")
    return add_variants(x, y) if x.dtype.hasobject else x + y


def add_variants(x: Tensor, y: Tensor) -> Tensor:
    """The sum of two lists or of two optionals, tensor by tensor."""
    match scalar(x, "a variant"), scalar(y, "a variant"):
        case TensorList() as a, TensorList() as b if (
            a.dtype == b.dtype and a.elements.length == b.elements.length
        ):
            sums = Elements.of(list(map(_add, a.elements.items(), b.elements.items())))
            return boxed(replace(a, shape=merge_shapes(a.shape, b.shape), elements=sums))
        case _Optional(None), _Optional(None):
            return boxed(_Optional(None))
        case _Optional(tuple(these)), _Optional(tuple(those)) if len(these) == len(those):
            return boxed(_Optional(tuple(map(_add, these, those))))
    raise ValueError("variants must be lists, or optionals, of one dtype and length to be added")
