"""Folds batch normalisation, and any other constant scale or shift, into the layer before it.

A fused batch normalisation is first split into a Mul and an Add, which is how Keras 3 exports one
anyway. Then, where nothing else reads the values in between:

    (x @ w + b) * scale + shift  ->  x @ (w * scale) + (b * scale + shift)

Neither step is taken where it could change a result by more than rounding.
"""

import functools
from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from asyncrt.formats.tensorflow.builder import Builder, Folder, constants, type_attribute
from asyncrt.formats.tensorflow.graph import Constant, Graph, Node, Value
from asyncrt.ir import ArrayAttr, IntAttr

_FLOATS = ("float32", "float64")
_BATCH_NORMS = ("FusedBatchNorm", "FusedBatchNormV2", "FusedBatchNormV3")
_TRAILING_AXES = {"NHWC": 0, "NDHWC": 0, "NCHW": 2, "NCDHW": 3}  # after the channels
_SPATIAL_AXES = [ArrayAttr((IntAttr(axis),)) for axis in (1, 2, -3, -2)]
# The terms of a product may cancel, so a large scale could make them overflow where their sum would
# not. Up to this one, that takes terms of 1e32.
_LARGEST_SCALE = 2.0**20
# `x * a + b` subtracts the mean last, so its rounding error grows with the mean. This bounds the
# mean's share of `b`, against the size of the results.
_LARGEST_SHIFT = 2.0**10
# For each product: the rank of its weights, their axes that make up its output's channels, and the
# least rank of that output.
_PRODUCTS = {
    "MatMul": (2, (1,), 2),
    "BatchMatMulV2": (2, (1,), 2),
    "Conv2D": (4, (3,), 4),
    "Conv2DBackpropInput": (4, (2,), 4),
    "DepthwiseConv2dNative": (4, (2, 3), 4),
}


def split_batch_norm(node: Node, builder: Builder) -> Value | None:
    """Return the first output of a batch normalisation with fixed statistics, as `x * a + b`."""
    if node.op not in _BATCH_NORMS or len(node.inputs) != 5 or node.attribute("is_training", True):
        return None
    statistics = constants(node.inputs[1:])
    if not statistics or {(each.dtype.name, len(each.shape)) for each in statistics} != {
        ("float32", 1)
    }:
        return None
    epsilon, layout = node.attribute("epsilon", 1e-4), str(node.attribute("data_format", "NHWC"))
    usable = (
        node.attribute("T") == "f32" and isinstance(epsilon, float) and layout in _TRAILING_AXES
    )
    if not usable or len({each.size for each in statistics}) > 1:
        return None
    if not builder.folder.spend(statistics[0].size):
        return None
    gamma, beta, mean, variance = (each.array.astype(np.float64) for each in statistics)
    with np.errstate(all="ignore"):
        scale = gamma / np.sqrt(variance + epsilon)
        terms = {"Mul": scale.astype(np.float32), "AddV2": (beta - mean * scale).astype(np.float32)}
        is_sound = abs(mean * scale) <= _LARGEST_SHIFT * (abs(gamma) + abs(beta))
        is_sound &= np.isfinite(terms["Mul"]) & np.isfinite(terms["AddV2"])
    if not is_sound.all():
        return None
    value = node.inputs[0]
    for op, term in terms.items():
        operand = builder.folder.constant(term.reshape(term.shape + (1,) * _TRAILING_AXES[layout]))
        value = builder.derive(node, op, [value, operand], {"T": node.attributes["T"]})
    return value


@dataclass
class _Layer:
    """A product with constant weights and channels last, and the node that adds its bias."""

    product: Node
    weights: Constant
    axes: tuple[int, ...]
    rank: int  # of its output, or a lower bound
    bias_node: Node | None = None
    bias: NDArray[Any] | float = 0.0
    scale: NDArray[Any] | None = None

    @property
    def channel_shape(self) -> list[int]:
        """The shape in which a vector of channels lines up with the weights."""
        return [size if axis in self.axes else 1 for axis, size in enumerate(self.weights.shape)]

    @functools.cached_property
    def magnitudes(self) -> tuple[NDArray[Any], NDArray[Any]]:
        """The least and the greatest of each channel's weights, less those that count as zero."""
        sizes, limits = abs(self.weights.array), np.finfo(self.weights.dtype.numpy)
        others = tuple(axis for axis in range(sizes.ndim) if axis not in self.axes)
        least = np.where(sizes < limits.tiny, np.inf, sizes).min(others)
        return least.ravel().astype(np.float64), sizes.max(others).ravel().astype(np.float64)

    def multiply(self, factor: NDArray[Any]) -> bool:
        """Take in a factor, unless a weight or the bias would leave the range of its dtype."""
        limits, (least, greatest) = np.finfo(self.weights.dtype.numpy), self.magnitudes
        before = 1.0 if self.scale is None else self.scale
        size = abs(before * factor)
        fits = (size * np.minimum(least, 1) >= limits.tiny) | (before == 0) | (factor == 0)
        fits &= (size * greatest <= limits.max) & (np.maximum(size, abs(factor)) <= _LARGEST_SCALE)
        if not fits.all() or not self.set_bias(self.bias * factor):
            return False
        self.scale = before * factor
        return True

    def set_bias(self, bias: NDArray[Any]) -> bool:
        """Take a new bias, unless it overflows."""
        fits = bool(np.isfinite(bias.astype(self.weights.dtype.numpy)).all())
        if fits:
            self.bias = bias
        return fits

    def per_channel(self, value: Value) -> NDArray[Any] | None:
        """Return a constant as a vector over the channels, if it varies along no other axis."""
        operand = value.node
        channels = int(np.prod(self.channel_shape))
        if not isinstance(operand, Constant) or operand.dtype != self.weights.dtype:
            return None
        *leading, last = operand.shape or (1,)
        if len(leading) >= self.rank or set(leading) - {1} or last not in (1, channels):
            return None
        vector = np.broadcast_to(operand.array.ravel().astype(np.float64), channels)
        return vector if np.isfinite(vector).all() else None


class WeightFolder:
    def __init__(self, folder: Folder) -> None:
        self._folder = folder
        self._scaled: dict[tuple[Constant, tuple[int, ...], bytes], Value] = {}

    def run(self, root: Graph) -> None:
        graphs = list(root.walk())
        uses = Counter(value for graph in graphs for value in graph.uses())
        skipped: dict[Value, Value] = {}
        with np.errstate(all="ignore"):
            for graph in graphs:
                self._fold_graph(graph, uses, skipped)

    def _fold_graph(self, graph: Graph, uses: Counter[Value], skipped: dict[Value, Value]) -> None:
        layers = []
        ends: dict[Value, _Layer] = {}  # the outputs so far of layers that may still grow
        kept = []
        for node in graph.nodes:
            originals = node.inputs
            node.inputs = [skipped.get(value, value) for value in originals]
            side = next((i for i, value in enumerate(originals[:2]) if value in ends), 0)
            layer = ends.get(originals[side]) if originals else None
            if layer is not None and _extend(layer, node, side):
                if node.op != "Squeeze" and node is not layer.bias_node:
                    skipped[Value(node)] = node.inputs[side]
            elif (layer := _start(node)) and self._folder.affords(layer.weights.size):
                layers.append(layer)
            else:
                layer = None
            if layer is not None and uses[Value(node)] == 1:
                ends[Value(node)] = layer
            if Value(node) not in skipped:
                kept.append(node)
        graph.nodes = kept
        graph.results = [skipped.get(value, value) for value in graph.results]
        for layer in layers:
            self._rewrite(layer)

    def _rewrite(self, layer: _Layer) -> None:
        dtype = layer.weights.dtype
        if layer.scale is not None:
            key = (layer.weights, layer.axes, layer.scale.tobytes())
            if key not in self._scaled:  # Signatures share their weights.
                self._folder.spend(layer.weights.size)
                scale = layer.scale.astype(dtype.numpy).reshape(layer.channel_shape)
                self._scaled[key] = self._folder.constant(layer.weights.array * scale)
            inputs = layer.product.inputs
            layer.product.inputs = [inputs[0], self._scaled[key], *inputs[2:]]
        if (node := layer.bias_node) is not None:
            node.op, node.attributes = "BiasAdd", {"T": type_attribute(dtype)}
            node.inputs = [
                node.inputs[0],
                self._folder.constant(np.asarray(layer.bias, dtype.numpy)),
            ]


def _start(node: Node) -> _Layer | None:
    if node.op not in _PRODUCTS or len(node.inputs) < 2:
        return None
    weights = node.inputs[1].node
    rank, axes, output_rank = _PRODUCTS[node.op]
    if not isinstance(weights, Constant) or weights.dtype.name not in _FLOATS or not weights.size:
        return None
    if len(weights.shape) != rank or node.attribute("data_format", "NHWC") != "NHWC":
        return None
    transposed = node.attribute("transpose_b") or node.attribute("adj_y")
    return _Layer(node, weights, (0,) if transposed else axes, output_rank)


def _extend(layer: _Layer, node: Node, side: int) -> bool:
    """Take in a node whose input at `side` is the layer's output, if it can be a part of it."""
    if node.op == "Squeeze":  # as after a one-dimensional convolution
        inner = layer.rank == 4 and node.attribute("squeeze_dims") in _SPATIAL_AXES
        if inner:
            layer.rank = 3
        return inner
    if len(node.inputs) != 2 or node.attribute("data_format", "NHWC") != "NHWC":
        return False
    vector = layer.per_channel(node.inputs[1 - side])
    if vector is None:
        return False
    if node.op == "Mul" or (node.op == "RealDiv" and side == 0 and vector.all()):
        return layer.multiply(vector if node.op == "Mul" else 1 / vector)
    adds = node.op in ("Add", "AddV2") or (node.op in ("BiasAdd", "Sub") and side == 0)
    if not adds or not layer.set_bias(layer.bias + (-vector if node.op == "Sub" else vector)):
        return False
    if layer.bias_node is None:
        layer.bias_node = node
        node.inputs = [node.inputs[side]]
    return True
