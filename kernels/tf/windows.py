"""Where the windows of a convolution or a pooling fall, by TensorFlow's rules of padding."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, TypeAlias

import numpy as np

from asyncrt.registry.tf_ops import Body
from asyncrt_kernels.tf.support import Tensor, one_of

Shape: TypeAlias = tuple[int, ...]

PLANS_KEPT = 16  # for each op in a program: one for each recent shape of its operands


class Axis(NamedTuple):
    """The windows along one spatial axis."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int  # the padding in front
    windows: int

    @property
    def span(self) -> int:
        """The distance that one window covers."""
        return (self.taps - 1) * self.dilation + 1

    @property
    def padded(self) -> int:
        """The size with as much padding as the windows reach."""
        return max(self.before + self.size, (self.windows - 1) * self.stride + self.span)

    def tap(self, index: int) -> slice:
        """The elements of the padded axis that the windows have at `index`."""
        start = index * self.dilation
        return slice(start, start + self.windows * self.stride, self.stride)


class Windows:
    """An op's attributes that place windows, checked, for its spatial axes only."""

    def __init__(
        self,
        rank: int,
        data_format: str,
        strides: Sequence[int],
        padding: str,
        explicit_paddings: Sequence[int] = (),
        dilations: Sequence[int] | None = None,
    ) -> None:
        spatial = "DHW"[-rank:]
        one_of("data_format", data_format, f"N{spatial}C", f"NC{spatial}")
        one_of("padding", padding, "SAME", "VALID", "EXPLICIT")
        self.rank = rank
        self.channels_first = data_format[1] == "C"
        self.same = padding == "SAME"
        self.strides = self.spatial("strides", strides)
        self.dilations = [1] * rank if dilations is None else self.spatial("dilations", dilations)
        self.before = self.after = [0] * rank
        if padding == "EXPLICIT":
            self.before = self.spatial("explicit_paddings", explicit_paddings[::2], least=0)
            self.after = self.spatial("explicit_paddings", explicit_paddings[1::2], least=0)
        elif explicit_paddings:
            raise ValueError("explicit_paddings must be empty unless padding is 'EXPLICIT'")

    def spatial(self, name: str, values: Sequence[int], least: int = 1) -> list[int]:
        """The spatial entries of an attribute that has one for each axis."""
        if len(values) != self.rank + 2 or min(values) < least:
            raise ValueError(f"{name} must cover {self.rank + 2} axes with numbers from {least} up")
        batch, *spatial, channels = self.channels_last(values)
        if batch != least or channels != least:
            raise ValueError(f"{name} is not supported on the batch and channel axes")
        return spatial

    def channels_last(self, values: Sequence[int]) -> Shape:
        """Reorder a shape from the op's data format."""
        return (values[0], *values[2:], values[1]) if self.channels_first else tuple(values)

    def axes(self, shape: Shape, taps: Sequence[int]) -> list[Axis]:
        """Place windows of size `taps` on a tensor of `shape`, which has its channels last."""
        self.check_rank("the input", shape)
        axes = []
        for index, size in enumerate(shape[1:-1]):
            stride, before = self.strides[index], self.before[index]
            axis = Axis(size, taps[index], stride, self.dilations[index], before, 0)
            if self.same:
                count = -(-size // stride)
                before = max((count - 1) * stride + axis.span - size, 0) // 2
            else:
                room = before + size + self.after[index] - axis.span + stride
                if room <= -stride:
                    raise ValueError(f"a window of {axis.span} does not fit a dimension of {size}")
                count = max(room // stride, 0)
            axes.append(axis._replace(before=before, windows=count))
        return axes

    def check_rank(self, what: str, shape: Sequence[int]) -> None:
        if len(shape) != self.rank + 2:
            raise ValueError(f"{what} must have rank {self.rank + 2}, not shape {list(shape)}")

    def to_channels_last(self, x: Tensor) -> Tensor:
        self.check_rank("the input", x.shape)
        return np.moveaxis(x, 1, -1) if self.channels_first else x

    def from_channels_last(self, x: Tensor) -> Tensor:
        return np.ascontiguousarray(np.moveaxis(x, -1, 1) if self.channels_first else x)

    def in_data_format(self, body: Body) -> Body:
        """Adapt a body whose first operand and result have their channels last."""
        if not self.channels_first:
            return body
        return lambda x, *rest: self.from_channels_last(body(self.to_channels_last(x), *rest))


def output_shape(batch: int, axes: Sequence[Axis], channels: int) -> Shape:
    return (batch, *(axis.windows for axis in axes), channels)


def padded_shape(shape: Shape, axes: Sequence[Axis]) -> Shape:
    return (shape[0], *(axis.padded for axis in axes), shape[-1])


def interior(axes: Sequence[Axis]) -> tuple[slice, ...]:
    """The index of a tensor within its padded copy."""
    return (slice(None), *(slice(axis.before, axis.before + axis.size) for axis in axes))


def each_tap(axes: Sequence[Axis]) -> Iterator[tuple[Shape, tuple[slice, ...]]]:
    """Each place in a window, and the index of what all windows have there in the padded tensor."""
    for place in itertools.product(*(range(axis.taps) for axis in axes)):
        yield place, (slice(None), *map(Axis.tap, axes, place))


def padder(shape: Shape, axes: Sequence[Axis], fill: Tensor = 0) -> Callable[[Tensor], Tensor]:
    """A function that pads tensors of `shape`. Its result is contiguous, and may be its operand."""
    target = padded_shape(shape, axes)
    if target == shape:
        return np.ascontiguousarray
    inside = interior(axes)

    def pad(x: Tensor) -> Tensor:
        padded = np.full(target, fill, x.dtype) if fill else np.zeros(target, x.dtype)
        padded[inside] = x
        return padded

    return pad


def _window_strides(shape: Shape, axes: Sequence[Axis], itemsize: int) -> Shape:
    """The strides that view the padded tensor as [batch, *windows, *taps, channels]."""
    steps = [itemsize]
    for size in padded_shape(shape, axes)[:0:-1]:
        steps.insert(0, steps[0] * size)
    pairs = list(zip(axes, steps[1:-1], strict=True))
    windows = [axis.stride * step for axis, step in pairs]
    taps = [axis.dilation * step for axis, step in pairs]
    return (steps[0], *windows, *taps, itemsize)


def window_viewer(shape: Shape, axes: Sequence[Axis], itemsize: int) -> Callable[[Tensor], Tensor]:
    """A function that pads with zeros, and views that as [batch, *windows, *taps, channels]."""
    pad = padder(shape, axes)
    view = (shape[0], *(axis.windows for axis in axes), *(axis.taps for axis in axes), shape[-1])
    strides = _window_strides(shape, axes, itemsize)
    return lambda x: np.ndarray(view, x.dtype, pad(x), 0, strides)
