"""The body of a request to a model server, made up from the metadata that it gives."""

import asyncio
import json
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import aiohttp
import numpy as np
from yarl import URL

from asyncrt.bench.endpoint import raise_for_status
from asyncrt.bench.inputs import generate_tensor
from asyncrt.bench.target import ErrorStatus
from asyncrt.runtime.convention import describe_shape
from asyncrt.values.dtypes import BY_NAME, DType

_TENSORFLOW_SERVING = re.compile(r"(.*/v1/models/.+):(predict|classify|regress)")
_OPEN_INFERENCE = re.compile(r"(.*/v2/models/.+)/infer")
_UNCOMPRESSED = {"Accept-Encoding": "identity"}
_DEFAULT_SIGNATURE = "serving_default"
# The two protocols' names for a dtype, in lower case and less `DT_`, where they are not ours.
_DTYPE_NAMES = {
    "half": "float16",
    "float": "float32",
    "double": "float64",
    "fp16": "float16",
    "fp32": "float32",
    "fp64": "float64",
    "bf16": "bfloat16",
    "bytes": "string",
}


class _Input(NamedTuple):
    name: str
    datatype: str  # as the server spells it
    shape: list[int]


def is_model_url(url: str) -> bool:
    path = URL(url).raw_path
    return bool(_TENSORFLOW_SERVING.fullmatch(path) or _OPEN_INFERENCE.fullmatch(path))


async def make_body(
    session: aiohttp.ClientSession, url: str, signature: str | None, seed: int, timeout: float
) -> tuple[bytes, str]:
    """Return a body for the model at `url`, and its inputs in words, or raise `ValueError`."""
    path = URL(url).raw_path
    random = np.random.default_rng(abs(seed))
    body: dict[str, Any]
    try:
        if match := _OPEN_INFERENCE.fullmatch(path):
            if signature is not None:
                raise ValueError("this protocol cannot name a signature")
            entries = (await _fetch(session, url, match[1], timeout))["inputs"]
            inputs = [_Input(each["name"], each["datatype"], each["shape"]) for each in entries]
            body = {"inputs": [_flat(each, _tensor(each, random)) for each in inputs]}
        else:
            match = _TENSORFLOW_SERVING.fullmatch(path)
            if match is None or match[2] != "predict":
                raise ValueError("a model's metadata does not list the features of its examples")
            metadata = await _fetch(session, url, f"{match[1]}/metadata", timeout)
            signature, definition = _choose_signature(metadata, signature)
            inputs = list(_inputs_of(definition))
            tensors = {each.name: _tensor(each, random).tolist() for each in inputs}
            body = {"signature_name": signature, "inputs": tensors}
    except (LookupError, TypeError, AttributeError) as error:
        raise ValueError(f"the model's metadata is not as its API defines: {error!r}") from None
    described = [f"{each.name}: {_dtype(each).name}{describe_shape(each.shape)}" for each in inputs]
    return json.dumps(body).encode(), ", ".join(described)


async def _fetch(session: aiohttp.ClientSession, url: str, path: str, timeout: float) -> Any:
    location = URL(url).with_path(path, encoded=True).with_query(URL(url).query)
    try:
        request = session.get(location, headers=_UNCOMPRESSED, allow_redirects=False)
        async with asyncio.timeout(timeout), request as reply:
            await raise_for_status(reply)
            return json.loads(await reply.read())
    except (aiohttp.ClientError, ErrorStatus, TimeoutError, ValueError) as error:
        status = f"HTTP {error.status}: " if isinstance(error, ErrorStatus) else ""
        reason = f"{status}{str(error) or 'it timed out'}"
        raise ValueError(f"cannot get the model's metadata from {path}: {reason}") from None


def _choose_signature(metadata: Any, name: str | None) -> tuple[str, Any]:
    signatures = metadata["metadata"]["signature_def"]["signature_def"]
    names = [each for each in signatures if not each.startswith("__")]
    name = name or (names[0] if len(names) == 1 else _DEFAULT_SIGNATURE)
    if name not in signatures:
        raise ValueError(f"no signature is named {name!r}; the model has {sorted(names)}")
    return name, signatures[name]


def _inputs_of(signature: Any) -> Iterator[_Input]:
    for name, info in sorted(signature["inputs"].items()):
        declared = info.get("tensor_shape", {})
        shape = [int(each.get("size", 0)) for each in declared.get("dim", [])]
        # The Open Inference Protocol shows an unknown rank as a vector too.
        yield _Input(name, info["dtype"], [-1] if declared.get("unknown_rank") else shape)


def _dtype(spec: _Input) -> DType:
    name = spec.datatype.lower().removeprefix("dt_")
    dtype = BY_NAME.get(_DTYPE_NAMES.get(name, name))
    if dtype is None or dtype.name.startswith(("complex", "resource", "variant")):
        raise ValueError(f"cannot make up input {spec.name!r}, which is {spec.datatype}")
    return dtype


def _tensor(spec: _Input, random: np.random.Generator) -> Any:
    """Return an array whose `tolist` gives what JSON can hold."""
    dtype = _dtype(spec)
    tensor = generate_tensor(spec.name, dtype, spec.shape, random)
    if dtype.name == "string":
        return tensor.astype(str)
    # Real clients send a float's few digits, and the server's time to parse them is measured.
    return tensor.astype(np.float64).round(6) if "float" in dtype.name else tensor


def _flat(spec: _Input, tensor: Any) -> dict[str, Any]:
    data = tensor.ravel().tolist()
    return {"name": spec.name, "datatype": spec.datatype, "shape": tensor.shape, "data": data}
