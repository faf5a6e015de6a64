"""Ops that hold a graph together: constants, identities, checks and prints."""

import logging
import sys
from typing import Any

import numpy as np

from asyncrt.registry import Constant, Site
from asyncrt.registry.tf_ops import Body, tf_op
from asyncrt_kernels.tf.support import FLOATS, DType, Tensor, one_of, scalar

Shape = tuple[int, ...] | None


def _same(x: Tensor) -> Tensor:
    return x


@tf_op("Const", "-> output: dtype", work=None)
def const(site: Site, *, value: Tensor, dtype: DType | None = None) -> Constant:
    if not isinstance(value, np.ndarray):
        raise ValueError("value must be a dense tensor")
    if dtype is not None and dtype.numpy != value.dtype:
        raise ValueError(f"value is {value.dtype}, but dtype is {dtype.name}")
    return Constant((value,))


# No op writes into a tensor that another may read, so even Snapshot need not copy.
@tf_op("Identity", "input: T -> output: T", work=None)
@tf_op("Snapshot", "input: T -> output: T", work=None)
@tf_op("StopGradient", "input: T -> output: T", work=None)
@tf_op("PreventGradient", "input: T -> output: T", work=None, hints="message")
@tf_op("PlaceholderWithDefault", "input: dtype -> output: dtype", work=None, hints="shape")
def identity(site: Site) -> Body:
    return _same


@tf_op("IdentityN", "input: *T -> output: *T", work=None)
def identity_n(site: Site) -> Body:
    return lambda *tensors: tensors


@tf_op("NoOp", "->", work=None)
def no_op(site: Site) -> Body:
    return lambda: None


@tf_op("Placeholder", "-> output: dtype", work=None, hints="shape")
def placeholder(site: Site) -> Body:
    def body() -> None:
        raise ValueError("a value must be fed for this placeholder")

    return body


@tf_op("EnsureShape", "input: T -> output: T", work=None)
def ensure_shape(site: Site, *, shape: Shape) -> Body:
    if shape is None:
        return _same
    known = [(axis, size) for axis, size in enumerate(shape) if size >= 0]

    def body(x: Tensor) -> Tensor:
        actual = x.shape
        if len(actual) != len(shape) or any(actual[axis] != size for axis, size in known):
            raise ValueError(
                f"shape {list(actual)} is not compatible with expected shape {list(shape)}"
            )
        return x

    return body


@tf_op("CheckNumerics", "tensor: T -> output: T", T=FLOATS, state="effect", transient=True)
def check_numerics(site: Site, *, message: str) -> Body:
    def body(x: Tensor) -> Tensor:
        if np.isfinite(x).all():
            return x
        found = [name for name, test in (("Inf", np.isinf), ("NaN", np.isnan)) if test(x).any()]
        raise ValueError(f"{message} : Tensor had {' and '.join(found)} values")

    return body


def _show(element: Any) -> str:
    if isinstance(element, bytes):
        return element.decode(errors="backslashreplace")
    return f"{element:g}" if isinstance(element, float) else str(element)


def _nested(tensor: Tensor, limit: int) -> str:
    """The first `limit` elements, with brackets around each part along the first axis."""
    if tensor.ndim == 1:
        return " ".join(map(_show, tensor[:limit].tolist()))
    parts = []
    for start, part in zip(range(0, limit, tensor[0].size), tensor, strict=False):
        is_cut = part.ndim == 1 and limit - start < part.size
        parts.append(f"[{_nested(part, limit - start)}{'...' * is_cut}]")
    return "".join(parts)


def summarized(tensor: Tensor, limit: int) -> str:
    """A tensor's first elements as TensorFlow's messages have them. A negative limit is none."""
    limit = tensor.size if limit < 0 else limit
    shown = _nested(np.atleast_1d(tensor), limit) if tensor.size else ""
    return shown + "..." if limit < tensor.size else shown


@tf_op("Assert", "condition: bool, data: *T ->", state="effect", transient=True, work=None)
def assert_(site: Site, *, summarize: int = 3) -> Body:
    def body(condition: Tensor, *data: Tensor) -> None:
        if not scalar(condition, "the condition"):
            details = " ".join(f"[{summarized(tensor, summarize)}]" for tensor in data)
            raise ValueError(f"assertion failed: {details}")

    return body


_LOG_LEVELS = {
    "log(info)": logging.INFO,
    "log(warning)": logging.WARNING,
    "log(error)": logging.ERROR,
}


@tf_op("PrintV2", "input: string ->", state="effect", work=None)
def print_v2(site: Site, *, output_stream: str = "stderr", end: str = "\n") -> Body:
    # TensorFlow also takes "file://...". A model that is merely run gets to write no file here.
    one_of("output_stream", output_stream, "stdout", "stderr", *_LOG_LEVELS)

    def body(message: Tensor) -> None:
        text = _show(scalar(message, "the input"))
        if output_stream in _LOG_LEVELS:
            logging.getLogger("asyncrt").log(_LOG_LEVELS[output_stream], "%s", text)
        else:
            print(text, end=end, file=getattr(sys, output_stream), flush=True)

    return body
