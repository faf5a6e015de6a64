"""TensorFlow Serving's three methods. A signature suits one by the names of its tensors."""

from typing import NamedTuple

import numpy as np

from asyncrt.formats.json_tensors import Tensor
from asyncrt.serve.models.requests import Predict, Task
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import PREDICT_METHOD, Signature, Tensors, Typed
from asyncrt.serve.status import Code, StatusError, invalid
from asyncrt.values.dtypes import BY_NAME

CLASSIFY_METHOD = "tensorflow/serving/classify"
REGRESS_METHOD = "tensorflow/serving/regress"
_METHODS = (PREDICT_METHOD, CLASSIFY_METHOD, REGRESS_METHOD)


class Classification(NamedTuple):
    """Both have the shape [examples, classes]."""

    labels: Tensor
    scores: Tensor


def predict_signature(servable: Servable, name: str) -> Signature:
    signature = servable.signature(name, Code.FAILED_PRECONDITION)
    if servable.checks_methods and signature.method_name not in _METHODS:
        message = f"the signature's method {signature.method_name!r} is not one of {_METHODS}"
        raise StatusError(Code.INTERNAL, message)
    return signature


async def predict(servable: Servable, request: Predict) -> dict[str, Typed]:
    signature = predict_signature(servable, request.spec.signature)
    outputs = await signature.run(signature.accept(request.inputs), request.output_filter)
    return signature.typed(outputs)


async def classify(servable: Servable, name: str, examples: Tensor) -> Classification:
    signature, wanted = _suited(servable, name, CLASSIFY_METHOD)
    outputs = await _run(signature, examples, wanted)
    for key, array in outputs.items():
        _check_dtype(key, array, "string" if key == "classes" else "float32")
        if array.ndim != 2 or len(array) != len(examples):
            raise _wrong_shape(key, array, f"[{len(examples)}, classes]")
    shape = outputs[wanted[0]].shape
    if outputs[wanted[-1]].shape != shape:
        raise _wrong_shape("scores", outputs["scores"], f"{list(shape)}, like 'classes'")
    return Classification(
        outputs["classes"] if "classes" in outputs else np.full(shape, b"", object),
        outputs["scores"] if "scores" in outputs else np.zeros(shape, np.float32),
    )


async def regress(servable: Servable, name: str, examples: Tensor) -> Tensor:
    """Return a float32 for each example."""
    signature, wanted = _suited(servable, name, REGRESS_METHOD)
    values = (await _run(signature, examples, wanted))["outputs"]
    _check_dtype("outputs", values, "float32")
    if values.shape not in ((len(examples),), (len(examples), 1)):
        raise _wrong_shape("outputs", values, f"[{len(examples)}] or [{len(examples)}, 1]")
    return values.reshape(-1)


async def multi_inference(
    servable: Servable, tasks: list[Task], examples: Tensor
) -> list[Classification | Tensor]:
    for spec, method in tasks:  # No task runs unless all of them can.
        _suited(servable, spec.signature, method)
    return [
        await (classify if method == CLASSIFY_METHOD else regress)(
            servable, spec.signature, examples
        )
        for spec, method in tasks
    ]


def _suited(servable: Servable, name: str, method: str) -> tuple[Signature, list[str]]:
    """Return a signature that suits classifying or regressing, and the outputs to ask it for."""
    signature = servable.signature(name)
    if method == CLASSIFY_METHOD:
        keys, most, needs = ["classes", "scores"], 2, "the output 'classes', 'scores' or both"
    elif method == REGRESS_METHOD:
        keys, most, needs = ["outputs"], 1, "one output, named 'outputs'"
    else:
        raise StatusError(Code.UNIMPLEMENTED, f"a task cannot have the method {method!r}")
    if servable.checks_methods and signature.method_name != method:
        raise invalid(f"the signature's method is {signature.method_name!r}, not {method!r}")
    wanted = [key for key in keys if key in signature.outputs]
    if list(signature.inputs) != ["inputs"] or not wanted or len(signature.outputs) > most:
        raise invalid(
            f"{method} needs one input, named 'inputs', and {needs}; the signature "
            f"{signature.name!r} takes {list(signature.inputs)} and gives {list(signature.outputs)}"
        )
    return signature, wanted


async def _run(signature: Signature, examples: Tensor, wanted: list[str]) -> Tensors:
    inputs = signature.accept({"inputs": Typed(BY_NAME["string"], examples)})
    return await signature.run(inputs, wanted)


def _check_dtype(key: str, array: Tensor, dtype: str) -> None:
    if array.dtype != BY_NAME[dtype].numpy:
        raise invalid(f"the output {key!r} must be {dtype}")


def _wrong_shape(key: str, array: Tensor, wanted: str) -> StatusError:
    return invalid(f"the output {key!r} has the shape {list(array.shape)}, not {wanted}")
