"""The `curl` line that the command prints. It is tried first, so that it is known to work."""

import asyncio
import math
import shlex
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from asyncrt import ir
from asyncrt.frontend.runtime import Runtime
from asyncrt.serve.apis import tf_rest
from asyncrt.serve.background import in_background
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Signature, Spec
from asyncrt.serve.settings import Listening

_MOST_ELEMENTS = 1024  # More would not fit on a screen.
_TRIAL_SECONDS = 2
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


async def curl_line(servable: Servable, listening: Listening, fallback: str | None) -> str:
    """Return a command that gets a prediction or, if we cannot make up inputs, the metadata."""
    host = _EVERY_INTERFACE.get(listening.host) or listening.address(0).removesuffix(":0")
    scheme = "https" if listening.tls_cert else "http"
    url = f"{scheme}://{host}:{listening.http_port}/v1/models/{quote(servable.model, '')}"
    curl = ["curl", "--cacert", listening.tls_cert] if listening.tls_cert else ["curl"]
    try:
        body = _body(servable.main)
        async with asyncio.timeout(_TRIAL_SECONDS):
            await _try(servable, body, fallback)
    except Exception:  # The model may reject made-up inputs in any way.
        return shlex.join([*curl, f"{url}/metadata"])
    return shlex.join([*curl, "-d", body.decode(), f"{url}:predict"])


def _body(signature: Signature) -> bytes:
    inputs = {name: _value(spec) for name, spec in signature.inputs.items()}
    body: dict[str, Any] = {"inputs": inputs}
    if signature.name != DEFAULT_SIGNATURE:
        body = {"signature_name": signature.name, **body}
    return orjson.dumps(body)


def _value(spec: Spec) -> Any:
    shape = [1] if spec.shape is None else [1 if size < 0 else size for size in spec.shape]
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError("the input is too large to print")
    kind = spec.dtype.numpy.kind if spec.dtype else "f"
    # Floats are ones, which can be divided by. Integers are zeros, which index anything.
    element = {"f": 1, "b": True, "O": ""}.get(kind, 0)
    return np.full(shape, element, object).tolist()


async def _try(servable: Servable, body: bytes, fallback: str | None) -> None:
    name, _, inputs = tf_rest.decode_predict(body, servable.input_dtypes)
    signature = servable.signatures[name]
    function = next(f for f in servable.program.functions if f.name == name)
    if not any(
        function.register_types[r] == ir.CHAIN_TYPE for op in function.ops for r in op.results
    ):
        outputs = await signature.run(inputs)
    elif ir.SIGNATURE_OUTPUTS not in function.attributes:
        raise ValueError("a program's effects may reach outside it")
    else:
        # It may change the model's variables, so it is tried on a copy.
        async with Runtime() as runtime:
            loaded = runtime.load(servable.program, fallback=fallback)
            copy = await in_background(Signature, function, lambda _: loaded[name])
            outputs = await copy.run(inputs)
    tf_rest.encode_predict(signature.typed(outputs), by_rows=False)
