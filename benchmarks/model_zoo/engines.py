"""Each engine's ways to run a model.

A peer has several *forms*: each of its files, on one thread and on all that it may use. It is timed
in the fastest. Peers are called beneath their Python wrappers' checks where they have any, and
without an `await`, so that no ratio comes from a peer's avoidable overhead.
"""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any

import asyncrt
from model_zoo.catalogue import Model

Call = Callable[[], Mapping[str, Any]]
Forms = Iterator[tuple[str, Call]]


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_asyncrt(model: Model, runtime: asyncrt.Runtime) -> Callable[..., Any]:
    case = model.case
    options = {key: case[key] for key in ("tags", "inputs", "outputs") if key in case}
    if "fallback_ops" in case:
        options["fallback"] = "tensorflow"
    return runtime.load(model.path, **options)[case["signature"] or "main"]


def _files_and_threads(model: Model, suffix: str) -> Iterator[tuple[str, str, int]]:
    for file in model.files(suffix):
        for threads in sorted({1, cores()}):
            yield f"{file.suffixes[0][1:]}, threads={threads}", str(file), threads


def on_onnx_runtime(model: Model) -> Forms:
    import onnxruntime

    def call(file: str, threads: int) -> Call:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        options.log_severity_level = 3
        # Its threads spin within a call, but must not spin on through another engine's turn.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        session = onnxruntime.InferenceSession(file, options, ["CPUExecutionProvider"])
        run, inputs = session._sess.run, model.arrays("in")
        outputs = [session.get_outputs()[0].name]
        return lambda: {"y": run(outputs, inputs, None)[0]}

    for form, file, threads in _files_and_threads(model, ".onnx"):
        yield form, call(file, threads)


def on_litert(model: Model) -> Forms:
    from ai_edge_litert.interpreter import Interpreter

    def call(file: str, threads: int) -> Call:
        interpreter = Interpreter(file, num_threads=threads)  # It uses XNNPACK by default.
        interpreter.allocate_tensors()
        inputs = model.arrays("in")
        feeds = [(each["index"], inputs[each["name"]]) for each in interpreter.get_input_details()]
        output = interpreter.get_output_details()[0]["index"]
        native = interpreter._interpreter
        put, invoke, get = native.SetTensor, native.Invoke, native.GetTensor

        def run() -> Mapping[str, Any]:
            for index, array in feeds:
                put(index, array)
            invoke()
            return {"y": get(output)}

        return run

    for form, file, threads in _files_and_threads(model, ".tflite"):
        yield form, call(file, threads)


def on_tensorflow(model: Model) -> Forms:
    """TensorFlow sizes its own pools, for the whole process, by the cores that it may use."""
    import tensorflow as tf
    from tensorflow.python.saved_model import load_v1_in_v2

    case = model.case
    tensors = {name: tf.constant(x) for name, x in model.arrays("in").items()}
    if not case["signature"]:
        graph = tf.compat.v1.GraphDef.FromString(model.path.read_bytes())
        whole = tf.compat.v1.wrap_function(lambda: tf.import_graph_def(graph, name=""), [])
        pruned = whole.prune([case["inputs"][name] for name in tensors], case["outputs"])
        yield "graph", lambda: pruned(*tensors.values())
        return
    try:
        loaded = tf.saved_model.load(str(model.path), case.get("tags"))
    except AttributeError:  # Under Keras 3, this loader fails on a Keras 2 optimiser.
        loaded = load_v1_in_v2.load(str(model.path), case.get("tags"))
    yield "signature", lambda: loaded.signatures[case["signature"]](**tensors)
    if case.get("xla"):
        signature = loaded.signatures[case["signature"]]
        compiled = tf.function(signature, jit_compile=True).get_concrete_function(**tensors)
        yield "XLA", lambda: compiled(**tensors)


ONNX_RUNTIME, LITERT, TENSORFLOW = "ONNX Runtime", "LiteRT", "TensorFlow"
PEERS = {ONNX_RUNTIME: on_onnx_runtime, LITERT: on_litert, TENSORFLOW: on_tensorflow}
