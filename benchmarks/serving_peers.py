"""The servers that `serving.py` runs beside ours: python serving_peers.py KIND PORT [MODEL]."""

import sys

import grpc
import model_zoo  # noqa: F401  It turns ONNX Runtime's telemetry off.
import numpy as np
import orjson
import uvicorn
import uvloop

import asyncrt
from asyncrt.serve.messages import API_SCHEMA


def run_asgi(app: object, port: int) -> None:
    options = {"loop": "uvloop", "http": "httptools", "access_log": False, "log_level": "error"}
    uvicorn.run(app, port=port, proxy_headers=False, server_header=False, **options)


def fastapi_on_onnx(port: int, model: str) -> None:
    """FastAPI as one who cares for speed writes it: no validation, no thread, and orjson."""
    import onnxruntime
    from fastapi import FastAPI, Request, Response

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(model, options)
    name = session.get_inputs()[0].name
    app = FastAPI()

    @app.post("/v1/models/small:predict")
    async def predict(request: Request) -> Response:
        rows = np.array(orjson.loads(await request.body())["instances"], np.float32)
        reply = {"predictions": session.run(None, {name: rows})[0]}
        content = orjson.dumps(reply, option=orjson.OPT_SERIALIZE_NUMPY)
        return Response(content, media_type="application/json")

    run_asgi(app, port)


def mounted(port: int, model: str) -> None:
    run_asgi(asyncrt.ModelServer({"small": model}), port)


async def bare_grpc(port: int) -> None:
    """It parses the request and serializes a reply that it already has. There is no model."""
    classes = API_SCHEMA.build()
    reply = API_SCHEMA.new("PredictResponse")
    reply.outputs["y"].float_val.extend([0.1] * 10)

    async def predict(request: object, context: object) -> object:
        return reply

    handler = grpc.unary_unary_rpc_method_handler(
        predict, classes["PredictRequest"].FromString, classes["PredictResponse"].SerializeToString
    )
    server = grpc.aio.server()
    service = "tensorflow.serving.PredictionService"
    server.add_generic_rpc_handlers(
        [grpc.method_handlers_generic_handler(service, {"Predict": handler})]
    )
    server.add_insecure_port(f"127.0.0.1:{port}")
    await server.start()
    await server.wait_for_termination()


if __name__ == "__main__":
    kind, port, *model = sys.argv[1:]
    if kind == "grpc":
        uvloop.run(bare_grpc(int(port)))
    else:
        {"fastapi": fastapi_on_onnx, "mounted": mounted}[kind](int(port), *model)
