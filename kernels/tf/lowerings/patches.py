"""A window is an overlapping view of the padded input, so it needs no copy."""

from collections.abc import Sequence

from asyncrt.native.graph import Tensor, View, pad
from asyncrt_kernels.tf.windows import Axis


def patches_of(x: Tensor, axes: Sequence[Axis], fill: float = 0) -> Tensor:
    """View [batch, *space, channels] as [batch, *windows, *taps, channels]."""
    margins = [(axis.before, axis.padded - axis.before - axis.size) for axis in axes]
    x = pad(x, [(0, 0), *margins, (0, 0)], fill)
    first, *steps, last = x.view.strides
    pairs = list(zip(axes, steps, strict=True))
    shape = (x.shape[0], *(a.windows for a in axes), *(a.taps for a in axes), x.shape[-1])
    strides = (first, *(a.stride * s for a, s in pairs), *(a.dilation * s for a, s in pairs), last)
    return x.through(View(shape, strides, x.view.offset))
