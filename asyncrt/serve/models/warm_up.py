"""A version's warm-up file: recorded requests, which it answers once before it serves."""

import asyncio
import contextlib
import functools
import math
import struct
from collections.abc import Awaitable, Callable, Iterator
from pathlib import Path
from time import perf_counter

import numpy as np

from asyncrt.compiler.regions.policy import warming_up
from asyncrt.formats.tensorflow.messages import read_file
from asyncrt.formats.tensorflow.sorted_table import masked_crc
from asyncrt.serve import metrics
from asyncrt.serve.background import in_background
from asyncrt.serve.messages import VERSION_SCHEMA
from asyncrt.serve.models import methods, requests
from asyncrt.serve.models.servable import Servable
from asyncrt.serve.models.signature import made_up_element
from asyncrt.serve.status import Code, StatusError, invalid, status_of

_FILE = Path("assets.extra", "tf_serving_warmup_requests")
_MOST_RECORDS = 1000
_MOST_COMPILED = 16  # records that wait for machine code, which takes a while for each new shape
_MOST_MADE_UP = 1 << 22  # elements of an input
_MADE_UP_SECONDS = 10
_HEADER = struct.Struct("<QI")  # a TFRecord's length, and the checksum of that
_CHECKSUM = struct.Struct("<I")

_Request = Callable[[], Awaitable[object]]


async def warm_up(servable: Servable, iterations: int, counts: metrics.Metrics) -> None:
    """Run the version's warm-up requests, and raise `StatusError` if one fails."""
    file = servable.path / _FILE
    started, code, done = perf_counter(), Code.OK, 0
    if not file.exists():
        await _warm_up_on_one_row(servable)
        return
    try:
        for request in await in_background(_read_requests, servable, file):
            done += 1
            with warming_up() if done <= _MOST_COMPILED else contextlib.nullcontext():
                for _ in range(iterations):
                    await request()
    except Exception as error:
        status = status_of(error)
        code = status.code
        where = f"warm-up request {done}" if done else "the warm-up file"
        raise StatusError(code, f"{where} of {file}: {status.message}") from None
    finally:
        labels = (*servable.labels, str(servable.path), code.name)
        counts.observe(metrics.WARM_UP_TIME, labels, perf_counter() - started)
        counts.count(metrics.WARM_UP_RECORDS, labels, done)


async def _warm_up_on_one_row(servable: Servable) -> None:
    """Compile the main signature for a request of one row, if its declared shapes tell how.

    That is the commonest request, and compiling it later would slow the first seconds of serving.
    """
    signature, inputs = servable.main, {}
    if not servable.is_stateless(signature.name):
        return
    for name, (dtype, declared) in signature.inputs.items():
        if dtype is None or declared is None or min(declared[1:], default=0) < 0:
            return
        shape = [1 if size < 0 else size for size in declared]
        if math.prod(shape) > _MOST_MADE_UP:
            return
        inputs[name] = np.full(shape, made_up_element(dtype) if dtype.size else b"", dtype.numpy)
    # The model may reject made-up inputs in any way, or never finish with them.
    with contextlib.suppress(Exception):
        async with asyncio.timeout(_MADE_UP_SECONDS):
            with warming_up():
                await servable.unbatched(signature.name)(**inputs)


def _read_requests(servable: Servable, file: Path) -> list[_Request]:
    found: list[_Request] = []
    for record in _records(read_file(file)):
        if len(found) == _MOST_RECORDS:
            raise invalid(f"it has more than {_MOST_RECORDS} records")
        found.append(_request(servable, record))
    return found


def _records(data: bytes) -> Iterator[bytes]:
    """Yield the records of an uncompressed TFRecord file."""
    damaged = StatusError(Code.DATA_LOSS, "it is cut short, corrupt or compressed")
    start = 0
    while start < len(data):
        try:
            length, checksum = _HEADER.unpack_from(data, start)
            if masked_crc(data[start : start + 8]) != checksum:
                raise damaged
            start += _HEADER.size
            record = data[start : start + length]
            if masked_crc(record) != _CHECKSUM.unpack_from(data, start + len(record))[0]:
                raise damaged
        except struct.error:
            raise damaged from None
        start += length + _CHECKSUM.size
        yield record


def _request(servable: Servable, record: bytes) -> _Request:
    """Aim a PredictionLog's request at this version, whichever model it names."""
    log = VERSION_SCHEMA.parse("PredictionLog", record)
    match log.WhichOneof("log_type"):
        case "predict_log":
            request = requests.decode_predict(log.predict_log.request)
            return functools.partial(methods.predict, servable, request)
        case "classify_log":
            spec, given = requests.decode_examples(
                "ClassificationRequest", log.classify_log.request
            )
            return functools.partial(methods.classify, servable, spec.signature, given)
        case "regress_log":
            spec, given = requests.decode_examples("RegressionRequest", log.regress_log.request)
            return functools.partial(methods.regress, servable, spec.signature, given)
        case "multi_inference_log":
            tasks, given = requests.decode_multi_inference(log.multi_inference_log.request)
            return functools.partial(methods.multi_inference, servable, tasks, given)
        case other:
            raise StatusError(
                Code.UNIMPLEMENTED, f"a {other or 'record with no log'} cannot be run"
            )
