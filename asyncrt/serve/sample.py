"""The `curl` line that the command prints. It is tried first, so that it is known to work."""

import asyncio
import contextlib
import math
import shlex
from collections.abc import AsyncIterator, Iterator
from typing import Any
from urllib.parse import quote

import numpy as np
import orjson

from asyncrt import ir
from asyncrt.frontend.runtime import Runtime
from asyncrt.serve.apis import tf_rest
from asyncrt.serve.background import in_background
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import DEFAULT_SIGNATURE, Signature, Spec, made_up_element
from asyncrt.serve.settings import Listening
from asyncrt.serve.status import StatusError
from asyncrt.values.errors import KernelError

_MOST_ELEMENTS = 1024  # More would not fit on a screen.
_WIDEST_GUESS = 128
_TRIAL_SECONDS = 10
_EVERY_INTERFACE = {"0.0.0.0": "127.0.0.1", "::": "[::1]"}


async def curl_line(servable: Servable, listening: Listening, fallback: str | None) -> str:
    """Return a command that gets a prediction or, if we cannot make up inputs, the metadata."""
    host = _EVERY_INTERFACE.get(listening.host) or listening.address(0).removesuffix(":0")
    scheme = "https" if listening.tls_cert else "http"
    url = f"{scheme}://{host}:{listening.http_port}/v1/models/{quote(servable.model, '')}"
    curl = ["curl", "--cacert", listening.tls_cert] if listening.tls_cert else ["curl"]
    # The model may reject made-up inputs in any way.
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_TRIAL_SECONDS), _for_trials(servable, fallback) as signature:
            for body in _bodies(servable.main):
                with contextlib.suppress(KernelError, StatusError):
                    _, _, inputs = tf_rest.decode_predict(body, servable.input_dtypes)
                    outputs = signature.typed(await signature.run(inputs))
                    tf_rest.encode_predict(outputs, by_rows=False)
                    return shlex.join([*curl, "-d", body.decode(), f"{url}:predict"])
    return shlex.join([*curl, f"{url}/metadata"])


def _bodies(signature: Signature) -> Iterator[bytes]:
    """Where an input's rank is not declared, try a vector of one, and then ever wider rows."""
    guesses = [(1,), *((1, width) for width in range(1, _WIDEST_GUESS + 1))]
    is_declared = all(spec.shape is not None for spec in signature.inputs.values())
    named = {} if signature.name == DEFAULT_SIGNATURE else {"signature_name": signature.name}
    for guess in guesses[:1] if is_declared else guesses:
        inputs = {name: _value(spec, guess) for name, spec in signature.inputs.items()}
        yield orjson.dumps({**named, "inputs": inputs})


def _value(spec: Spec, guess: tuple[int, ...]) -> Any:
    shape = guess if spec.shape is None else [1 if size < 0 else size for size in spec.shape]
    if math.prod(shape) > _MOST_ELEMENTS:
        raise ValueError("the input is too large to print")
    return np.full(shape, made_up_element(spec.dtype), object).tolist()


@contextlib.asynccontextmanager
async def _for_trials(servable: Servable, fallback: str | None) -> AsyncIterator[Signature]:
    """Give the main signature or, if it may change the model's variables, that of a copy."""
    name = servable.main.name
    function = next(f for f in servable.program.functions if f.name == name)
    types = (function.register_types[register] for op in function.ops for register in op.results)
    if ir.CHAIN_TYPE not in types:
        yield servable.main
    elif ir.SIGNATURE_OUTPUTS not in function.attributes:
        raise ValueError("a program's effects may reach outside it")
    else:
        async with Runtime() as runtime:
            loaded = runtime.load(servable.program, fallback=fallback)
            yield await in_background(Signature, function, lambda _: loaded[name])
