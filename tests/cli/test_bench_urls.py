"""`asyncrt bench` on a URL, against servers of the tests' own on loopback."""

import asyncio
import gzip
import json
import socket
from pathlib import Path

import pytest

import asyncrt
from asyncrt.bench.endpoint import Address, Endpoint, connect
from tests.bench.web import running_site
from tests.cli.support import write
from tests.serve import models
from tests.support import CAN_SERVE

EXACTLY = ("--warmup", "0", "--timeout", "1m", "--requests")


@pytest.fixture
def site():
    with running_site() as server:
        yield server


@pytest.fixture
def bench(cli):
    def measure(url, count, *options):
        outcome = cli("bench", url, *EXACTLY, count, *options, "--json", "r.json")
        assert outcome.status != 2, outcome.err
        return outcome, json.loads(Path("r.json").read_text())

    return measure


def test_a_url_gets_exactly_its_requests_on_one_connection(site, bench):
    outcome, result = bench(f"{site.url}/a?b=c%2Fd%26", 5)
    assert (outcome.status, result["statuses"]) == (0, {"200": 5})
    assert "status codes: 5 x 200" in outcome.out
    assert [seen[:2] for seen in site.seen] == [("GET", "/a?b=c%2Fd%26")] * 5
    assert len({seen.port for seen in site.seen}) == 1
    assert "Cookie" not in site.seen[-1].headers


def test_the_method_headers_and_body_are_sent_and_no_secret_is_stored(site, bench):
    Path("photo").write_bytes(b"\xff\x00")
    url = site.url.replace("//", "//me:hunter2@")
    outcome, result = bench(url, 1, "-X", "put", "-H", "X-Key:  hunter2", "--body", "@photo")
    [seen] = site.seen
    assert (seen.method, seen.body, seen.headers["X-Key"]) == ("PUT", b"\xff\x00", "hunter2")
    assert seen.headers["Authorization"].startswith("Basic ")
    assert "hunter2" not in json.dumps([outcome, result])


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["-d", "{}", "-c", "1", "-n", "1"], "application/json"),
        (["--data", "a=b"], "application/octet-stream"),
        (["--body", "{}", "-H", "content-type: text/csv"], "text/csv"),
    ],
)
def test_a_body_is_posted_with_its_type(site, bench, options, expected):
    bench(site.url, 1, *options)
    headers = {name.lower(): value for name, value in site.seen[0].headers.items()}
    assert (site.seen[0].method, headers["content-type"]) == ("POST", expected)


def test_an_error_status_is_a_failure_with_what_the_server_said(site, bench):
    bodies = write("200\r\n503\r\n\r\n404\r\n503\r\n", "bodies.jsonl")
    outcome, result = bench(f"{site.url}/status", 8, "--inputs", bodies)
    assert result["statuses"] == {"200": 2, "404": 2, "503": 4}
    assert result["requests"] == {"completed": 2, "failed": 6, "shed": 0, "timed_out": 0}
    assert "4 x HTTP 503: it says 503" in outcome.out
    assert len({seen.port for seen in site.seen}) == 1


def test_nothing_is_sent_to_a_redirect_or_a_proxy(site, bench, monkeypatch):
    with running_site() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.delenv(name, raising=False)
        outcome, result = bench(f"{site.url}/moved", 2)
    assert ([seen.path for seen in site.seen], proxy.seen) == (["/moved"] * 2, [])
    assert result["statuses"] == {"302": 2}
    assert "redirects, which are not followed" in outcome.err


def test_a_broken_connection_is_a_failure_and_is_not_tried_again(site, bench):
    outcome, result = bench(f"{site.url}/drop", 30)
    assert (outcome.status, result["requests"]["failed"], len(site.seen)) == (1, 30, 30)
    assert "30 connections were opened" in outcome.err


def test_a_server_that_never_answers_is_timed_out(bench):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        url = f"http://127.0.0.1:{silent.getsockname()[1]}"
        outcome, result = bench(url, 2, "--timeout", "50ms")
    assert (outcome.status, result["requests"]["timed_out"]) == (1, 2)


def test_the_connections_can_be_limited(site, bench):
    bench(site.url, 20, "--concurrency", "8", "--connections", "2")
    assert len({seen.port for seen in site.seen}) == 2


async def test_each_request_in_flight_gets_a_connection_in_the_end():
    everyone = asyncio.Barrier(60)

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        await everyone.wait()
        writer.write(b"HTTP/1.1 204 No Content\r\n\r\n")
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        result = await asyncrt.benchmark(url, concurrency=60, requests=60, warmup=0, timeout=60)
    assert result.data["statuses"] == {"204": 60}


def test_server_sent_events_are_a_stream(site, bench):
    _, result = bench(f"{site.url}/events", 3)
    assert (result["stream"]["items"], result["statuses"]) == (6, {"200": 3})


async def test_an_event_is_an_item_as_it_arrives_and_giving_up_closes_the_connection():
    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: a\n\n")
        await reader.read()  # until the client gives up
        writer.close()
        closed.set()

    closed = asyncio.Event()
    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        async with asyncio.timeout(60), connect(Address(url)) as session:
            events = (await Endpoint(session, Address(url), [])()).events
            await anext(events)
            assert not closed.is_set()
            await events.aclose()
            await closed.wait()


async def test_python_sends_objects_as_json(site):
    options = {"headers": {"X-A": "b"}, "requests": 3, "warmup": 0, "timeout": 60}
    result = await asyncrt.benchmark(site.url, inputs=[{"a": 1}, b"raw"], **options)
    assert result.passed
    assert [seen.body for seen in site.seen] == [b'{"a": 1}', b"raw", b'{"a": 1}']


@pytest.mark.parametrize(
    ("path", "options", "message"),
    [
        ("99999", [], "bad URL"),
        ("/", ["-X", "GET /"], "not an HTTP method"),
        ("/", ["-H", "Accept"], "write a header like"),
        ("/", ["-H", "A: b\r\nC: d"], "bad header 'A'"),
        ("/", ["-H", "Content-Length: 5"], "set from the body"),
        ("/", ["--body", "@absent"], "absent: error"),
        ("/", ["--input", "1"], "takes --body or --inputs"),
        ("/", ["--inputs", "a", "--body", "b"], "not both"),
        ("/", ["-R2000", "-d30s"], "could be a time or a body"),
        ("/", ["-R2000", "-c100"], "a rate may have --connections"),
        ("/", ["--connections", "0"], "at least 1"),
        ("/", ["--cacert", "absent"], "cannot read certificates"),
        ("/", ["--function", "f"], "only for a model's URL"),
        ("/v1/models/m:classify", [], "does not list the features"),
    ],
)
def test_bad_usage_is_refused_before_anything_is_sent(site, cli, path, options, message):
    status, _, err = cli("bench", site.url + path, *options)
    assert (status, site.seen) == (2, [])
    assert message in err


def test_metadata_of_another_shape_is_refused(site, cli):
    status, _, err = cli("bench", f"{site.url}/v1/models/m/versions/2:predict")
    assert (status, [seen.path for seen in site.seen]) == (2, ["/v1/models/m/versions/2/metadata"])
    assert "not as its API defines" in err


@pytest.mark.skipif(not CAN_SERVE, reason="needs the serve extra")
def test_a_served_model_gets_a_body_made_from_its_metadata(bench, cli, tmp_path):
    from tests.serve.processes import Server

    config = f"--model_config_file={models.write_zoo(tmp_path)}"
    with Server(tmp_path, config, "--allow_version_labels_for_unavailable_models") as server:
        root = f"http://127.0.0.1:{server.http_port}"
        for path, *options in (
            ["/v1/models/several:predict"],
            ["/v1/models/several:predict", "--function", "product"],
            ["/v1/models/versions/labels/stable:predict"],
            ["/v1/models/echo:predict", "--function", "string"],
            ["/v2/models/several/infer"],
            ["/v2/models/mixed/versions/1/infer"],
        ):
            outcome, result = bench(root + path, 2, *options)
            assert result["statuses"] == {"200": 2}, outcome.out
            assert "these are generated" in outcome.err
        assert "HTTP 404" in cli("bench", f"{root}/v1/models/absent:predict").err


async def measure_reply(status, headers, body):
    """Measure one request to a server that sends these bytes, and then closes the connection."""

    async def answer(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(f"HTTP/1.1 {status} Phrase\r\n{headers}\r\n\r\n".encode() + body)
        writer.close()

    async with await asyncio.start_server(answer, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        return (await asyncrt.benchmark(url, requests=1, warmup=0, timeout=60)).data


@pytest.mark.parametrize(
    "headers", ["Content-Encoding: br", f"Set-Cookie: {'a' * 20_000}"], ids=len
)
async def test_a_reply_completes_whatever_its_encoding_and_the_size_of_its_headers(headers):
    assert (await measure_reply(200, headers, b"abc"))["requests"]["completed"] == 1


@pytest.mark.parametrize(
    ("headers", "body", "message"),
    [
        ("Content-Encoding: gzip", gzip.compress(b"no room", mtime=0), "no room"),
        ("Content-Encoding: br", b"\x0b", "Phrase"),
        ("Content-Length: 9", b"", "Phrase"),
    ],
)
async def test_an_error_status_is_counted_whatever_becomes_of_its_text(headers, body, message):
    result = await measure_reply(503, headers, body)
    assert (result["statuses"], result["failures"][0]["message"]) == ({"503": 1}, message)


async def test_compressed_events_are_counted():
    headers = "Content-Type: text/event-stream\r\nContent-Encoding: gzip"
    result = await measure_reply(200, headers, gzip.compress(b"data: a\n\n" * 3))
    assert result["stream"]["items"] == 3
