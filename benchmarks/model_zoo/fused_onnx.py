"""The recurrent and attention models, written with ONNX Runtime's fused operators.

tf2onnx turns Keras 3's recurrent layers into a general loop, and its attention into separate
products. A user who cared for speed would not stop there, so these graphs take the same weights.
"""

from typing import Any

import keras
import numpy as np
import onnx
from onnx import helper, numpy_helper

_CONTRIB = "com.microsoft"


class _Graph:
    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._weights: list[onnx.TensorProto] = []

    def add(self, op: str, *operands: Any, result: int = 0, **attributes: Any) -> str:
        """Add a node and name one of its results. An operand is such a name, or an array."""
        name = f"node{len(self._nodes)}"
        inputs = [x if isinstance(x, str) else self._weight(x) for x in operands]
        self._nodes.append(helper.make_node(op, inputs, [""] * result + [name], **attributes))
        return name

    def _weight(self, array: Any) -> str:
        self._weights.append(numpy_helper.from_array(np.asarray(array), f"w{len(self._weights)}"))
        return self._weights[-1].name

    def finish(self, result: str, inputs: dict[str, Any]) -> onnx.ModelProto:
        self._nodes.append(helper.make_node("Identity", [result], ["y"]))
        declared = [
            helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
            for name, x in inputs.items()
        ]
        output = helper.make_tensor_value_info("y", onnx.TensorProto.FLOAT, None)
        graph = helper.make_graph(self._nodes, "fused", declared, [output], self._weights)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_CONTRIB, 1)]
        return helper.make_model(graph, opset_imports=versions, ir_version=8)


def _recurrent(model: keras.Model, inputs: dict[str, Any]) -> onnx.ModelProto:
    graph = _Graph()
    x = graph.add("Transpose", "x", perm=[1, 0, 2])  # The fused operators want time first.

    kernel, recurrent, bias = model.get_layer("gru").get_weights()
    weights = kernel.T[None], recurrent.T[None], bias.reshape(1, -1)
    x = graph.add("GRU", x, *weights, hidden_size=len(recurrent), linear_before_reset=1)
    x = graph.add("Squeeze", x, [1])

    def reordered(array: Any) -> Any:
        entry, forget, cell, output = np.split(array.T, 4)
        return np.concatenate([entry, output, forget, cell])[None]

    kernel, recurrent, bias = map(reordered, model.get_layer("lstm").get_weights())
    bias = np.concatenate([bias, np.zeros_like(bias)], 1)
    x = graph.add("LSTM", x, kernel, recurrent, bias, result=1, hidden_size=recurrent.shape[-1])
    x = graph.add("Gemm", graph.add("Squeeze", x, [0]), *model.get_layer("head").get_weights())
    return graph.finish(x, inputs)


def _transformer(model: keras.Model, inputs: dict[str, Any]) -> onnx.ModelProto:
    graph = _Graph()

    def add_and_normalise(x: str, skip: str, kernel: Any, bias: Any, layer: keras.Layer) -> str:
        operands = graph.add("MatMul", x, kernel), skip, *layer.get_weights(), bias
        return graph.add(
            "SkipLayerNormalization", *operands, epsilon=layer.epsilon, domain=_CONTRIB
        )

    (words,) = model.get_layer("words").get_weights()
    width = words.shape[1]
    x = graph.add("Add", graph.add("Gather", words, "ids"), model.positions)
    for block in range(model.depth):
        names = "attention", "first_norm", "widen", "narrow", "second_norm"
        attention, first, widen, narrow, second = (model.get_layer(f"{n}{block}") for n in names)
        *projections, kernel, bias = attention.get_weights()
        kernels = np.concatenate([each.reshape(width, width) for each in projections[::2]], 1)
        biases = np.concatenate([each.ravel() for each in projections[1::2]])
        heads = attention.num_heads
        mixed = graph.add("Attention", x, kernels, biases, num_heads=heads, domain=_CONTRIB)
        x = add_and_normalise(mixed, x, kernel.reshape(width, width), bias, first)
        kernel, bias = widen.get_weights()
        widened = graph.add("BiasGelu", graph.add("MatMul", x, kernel), bias, domain=_CONTRIB)
        x = add_and_normalise(widened, x, *narrow.get_weights(), second)
    return graph.finish(graph.add("ReduceMean", x, axes=[1], keepdims=0), inputs)


FUSED = {"gru_and_lstm": _recurrent, "attention": _transformer, "encoder": _transformer}
