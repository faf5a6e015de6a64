"""`--enable_batching` and its parameters."""

import asyncio

import httpx
import pytest

import asyncrt
from tests.serve import gate, models
from tests.serve.processes import samples

HOUR = 3_600_000_000  # microseconds. A batch with this timeout starts only when it is full.


def parameters(text="", **wrapped):
    return "\n".join([text, *(f"{name} {{ value: {value} }}" for name, value in wrapped.items())])


@pytest.fixture
async def start(tmp_path):
    """Opens a batching server, and gives a function that posts to its model."""
    servers = []

    async def start(path, text, **settings):
        (tmp_path / "batching.config").write_text(text)
        settings |= {
            "enable_batching": True,
            "batching_parameters_file": tmp_path / "batching.config",
        }
        server = await asyncrt.ModelServer({"m": path}, **settings).__aenter__()
        servers.append(server)
        client = httpx.AsyncClient(transport=httpx.ASGITransport(server), base_url="http://test")

        async def ask(inputs, signature="", route=""):
            body = {"signature_name": signature, "inputs": inputs}
            reply = await client.post(f"/v1/models/m{route}:predict", json=body)
            return reply.json().get("outputs", reply.status_code)

        async def metrics():
            return samples((await client.get("/metrics")).text)

        ask.metrics = metrics
        return ask

    yield start
    for server in servers:
        await server.__aexit__(None)


async def test_requests_share_a_batch_that_is_counted_in_rows(start, tmp_path):
    text = parameters(max_batch_size=100, batch_timeout_micros=HOUR)
    ask = await start(models.observer(tmp_path / "m"), text, max_in_flight=2, max_queued=0)
    replies = await asyncio.gather(ask([[1], [2]]), *(ask([[n]]) for n in range(98)))
    assert replies[0] == {"x": [[1], [2]], "rows": [100, 100], "total": [4756, 4756]}
    assert [reply["x"] for reply in replies[1:]] == [[[n]] for n in range(98)]
    counted = await ask.metrics()
    assert counted['asyncrt_batch_rows_count{model="m",version="1"}'] == 1
    assert counted['asyncrt_batch_wait_seconds_count{model="m",version="1"}'] == 99
    assert [await ask(unfit) for unfit in ([[1]] * 101, 1)] == [400, 400]


async def test_a_batch_is_filled_with_the_first_row_of_its_last_request(start, tmp_path):
    text = parameters("allowed_batch_sizes: [2, 8]", max_batch_size=8, batch_timeout_micros=HOUR)
    ask = await start(models.observer(tmp_path / "m"), text)
    # The third request does not fit, and so closes the batch of the first two.
    first, last, _ = await asyncio.gather(ask([[1]]), ask([[100], [10]]), ask([[0]] * 8))
    assert first == {"x": [[1]], "rows": [8], "total": [611]}
    assert last["x"] == [[100], [10]]


async def test_lengths_are_padded_with_each_tensors_first_element_or_kept_apart(start, tmp_path):
    path = models.observer(tmp_path / "m")
    text = parameters(
        "pad_variable_length_inputs: true", max_batch_size=3, batch_timeout_micros=HOUR
    )
    ask = await start(path, text)
    short, long = await asyncio.gather(ask([[7], [8]]), ask([[1, 2, 3]]))
    assert (short["x"], long["x"]) == ([[7, 7, 7], [8, 7, 7]], [[1, 2, 3]])
    ask = await start(path, "")
    short, long = await asyncio.gather(ask([[7], [8]]), ask([[1, 2, 3]]))
    assert (short["x"], long["total"]) == ([[7], [8]], [6])


async def test_a_large_request_can_be_split(start, tmp_path):
    text = parameters(
        max_batch_size=9, enable_large_batch_splitting="true", max_execution_batch_size=2
    )
    ask = await start(models.observer(tmp_path / "m"), text)
    assert (await ask([[1], [2], [3], [4], [5]]))["total"] == [3, 3, 7, 7, 5]


async def test_a_bad_request_fails_alone_and_a_result_without_rows_fails_all(start, tmp_path):
    ask = await start(
        models.several(tmp_path / "m"), parameters(max_batch_size=2, batch_timeout_micros=HOUR)
    )
    assert await asyncio.gather(ask([1], "checked"), ask([-1], "checked")) == [[1], 400]
    assert await asyncio.gather(ask([1], "total"), ask([2], "total")) == [400, 400]
    assert await ask({"a": [[1, 2]], "n": [1, 2]}) == 400


async def test_a_batch_that_has_written_a_variable_is_not_run_again(start, tmp_path):
    ask = await start(
        models.counter(tmp_path / "m"), parameters(max_batch_size=2, batch_timeout_micros=HOUR)
    )
    assert await asyncio.gather(ask([5], "add_and_divide"), ask([0], "add_and_divide")) == [
        400,
        400,
    ]
    assert await ask([0, 0]) == [5, 5]


async def test_a_full_queue_is_unavailable_and_a_batch_that_all_have_left_is_cancelled(
    start, tmp_path
):
    text = parameters(max_batch_size=1, max_enqueued_batches=1, num_batch_threads=1)
    ask = await start(gate.write(tmp_path / "m.mlir"), text)
    with gate.Gate() as door:
        running = asyncio.create_task(ask([door.port]))
        held = await asyncio.to_thread(door.arrival)
        others = [asyncio.create_task(ask([0])) for _ in range(2)]
        assert await next(asyncio.as_completed(others)) == 503
        running.cancel()
        assert await asyncio.to_thread(gate.was_cancelled, held)
        assert [0] in await asyncio.gather(*others)


async def test_each_version_can_have_its_own_parameters(start, tmp_path):
    for name, expected in (("own", [4]), ("none", [1])):
        version = models.observer(tmp_path / name / "1")
        if name == "own":
            own = parameters("allowed_batch_sizes: 4", max_batch_size=4)
            (version / "batching_params.pbtxt").write_text(own)
        common = parameters("allowed_batch_sizes: 2", max_batch_size=2)
        ask = await start(version.parent, common, enable_per_model_batching_parameters=True)
        assert (await ask([[1]]))["rows"] == expected


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ("allowed_batch_sizes: [2, 4]", "end at max_batch_size"),
        ("allowed_batch_sizes: [4, 2, 1000]", "must rise"),
        ("max_batch_size { value: 0 }", "max_batch_size must be at least 1"),
        ("max_batch_size: 8", "batching.config:1:"),
    ],
)
async def test_bad_parameters_are_refused(start, tmp_path, text, complaint):
    with pytest.raises(asyncrt.ProgramError, match=complaint):
        await start(models.observer(tmp_path / "m"), text)


def test_the_parameters_need_the_switch():
    with pytest.raises(ValueError, match="needs enable_batching"):
        asyncrt.ModelServer("m", batching_parameters_file="batching.config")
