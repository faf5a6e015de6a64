"""Writes one model in each engine's format: `python -m model_zoo.export NAME FOLDER BATCH...`.

asyncrt and TensorFlow get what `model.export` writes, whose batch size is left open. ONNX Runtime
and LiteRT are faster with every size fixed, so they get files for each batch size.
"""

import json
import sys
from pathlib import Path
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

from model_zoo.architectures import build, random_inputs
from model_zoo.fused_onnx import FUSED

_CASE = {"signature": "serving_default", "rtol": 2e-3, "atol": 2e-5, "xla": True}


def export(name: str, folder: Path, batches: list[int]) -> None:
    model = build(name)
    model.export(folder / "saved_model", verbose=False)
    (folder / "case.json").write_text(json.dumps(_CASE))
    recurrent = [layer for layer in model.layers if isinstance(layer, keras.layers.RNN)]
    for batch in batches:
        inputs = random_inputs(model, batch)
        np.savez(folder / f"batch{batch}.in.npz", **inputs)
        np.savez(folder / f"batch{batch}.out.npz", **model(inputs))
        for form in ("converted", "unrolled") if recurrent else ("converted",):
            for layer in recurrent:
                layer.unroll = form == "unrolled"
            _convert(model, inputs, folder, f"batch{batch}.{form}")
        if name in FUSED:
            onnx.save(FUSED[name](model, inputs), folder / f"batch{batch}.fused.onnx")


def _convert(model: keras.Model, inputs: dict[str, Any], folder: Path, stem: str) -> None:
    """Both files take the inputs in the order of `inputs`, and give the one output."""
    specs = [tf.TensorSpec(x.shape, x.dtype, name) for name, x in inputs.items()]
    function = tf.function(lambda *given: model(dict(zip(inputs, given, strict=True)))["y"])
    converted, _ = tf2onnx.convert.from_function(function, specs, opset=17)
    onnx.save(_without_erfc(converted), folder / f"{stem}.onnx")
    concrete = function.get_concrete_function(*specs)
    frozen = convert_variables_to_constants_v2(concrete, lower_control_flow=False)
    converter = tf.lite.TFLiteConverter.from_concrete_functions([frozen])
    (folder / f"{stem}.tflite").write_bytes(converter.convert())


def _without_erfc(model: onnx.ModelProto) -> onnx.ModelProto:
    """Keras writes GELU with `Erfc`, which ONNX lacks and tf2onnx leaves as it is."""
    nodes = []
    for node in model.graph.node:
        if node.op_type != "Erfc":
            nodes.append(node)
            continue
        one, erf = f"{node.name}/one", f"{node.name}/erf"
        nodes.append(onnx.helper.make_node("Constant", [], [one], value_float=1.0))
        nodes.append(onnx.helper.make_node("Erf", node.input, [erf]))
        nodes.append(onnx.helper.make_node("Sub", [one, erf], node.output))
    model.graph.ClearField("node")
    model.graph.node.extend(nodes)
    return model


if __name__ == "__main__":
    export(sys.argv[1], Path(sys.argv[2]), list(map(int, sys.argv[3:])))
