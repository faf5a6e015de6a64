"""The ranking service, driven over loopback. Its upstream holds or fails requests on demand."""

import asyncio
import contextlib
import inspect
import json
import re
import signal
import sqlite3
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import pytest

import asyncrt
from tests.runtime.support import PATIENCE

pytest.importorskip("fastapi")
pytest.importorskip("httpx")
pytest.importorskip("uvicorn")

from fastapi import Response

from examples.ranking_service import model
from examples.ranking_service.app import create_app
from examples.ranking_service.settings import Settings
from examples.ranking_service.upstream import create_upstream
from examples.serving import in_background, listen
from tests.examples.support import client_of, complaints, connect, service

BEST_SHOES = {1: "running shoes", 2: "leather shoes", None: "canvas shoes"}


class Upstream:
    def __init__(self):
        self.hold = self.fail = None  # the start of a path
        self.holding, self.released = threading.Event(), threading.Event()
        self._app = create_upstream()

    async def __call__(self, scope, receive, send):
        path = scope.get("path", "")
        if self.hold and path.startswith(self.hold):
            self.holding.set()
            await asyncio.to_thread(self.released.wait)
        app = Response(status_code=500) if self.fail and path.startswith(self.fail) else self._app
        await app(scope, receive, send)


@pytest.fixture
def upstream():
    upstream = Upstream()
    with in_background(upstream) as upstream.url:
        yield upstream
        upstream.released.set()


@pytest.fixture
def database(tmp_path):
    return tmp_path / "audit log.sqlite"


@pytest.fixture
def start(upstream, database):
    """Starts the service on a thread. No timer fires unless the test sets it."""
    with contextlib.ExitStack() as stack:

        def start_service(**options):
            options = {"deadline": PATIENCE, "profile_timeout": PATIENCE, **options}
            app = create_app(Settings(str(database), **options), upstream.url)
            return stack.enter_context(connect(stack.enter_context(in_background(app))))

        yield start_service


def command(database, *options):
    patient = ["--deadline=600", "--profile-timeout=600"]
    return service("ranking_service", f"--database={database}", *patient, *options)


def rank(client, user=1, query="shoes"):
    return client.get("/rank", params={"user": user, "query": query})


def names(response):
    return [item["name"] for item in response.raise_for_status().json()]


def audited(database):
    with contextlib.closing(sqlite3.connect(database)) as connection:
        rows = connection.execute("SELECT user_id, query, shown FROM audit").fetchall()
    return [(user, query, json.loads(shown)) for user, query, shown in rows]


def test_one_command_sets_up_ranks_audits_and_stops_on_ctrl_c(database):
    with command(database) as process, client_of(process) as client:
        shown = names(rank(client))
        assert shown == ["running shoes", "canvas shoes", "leather shoes"]
        assert audited(database) == [(1, "shoes", shown)]
        process.send_signal(signal.SIGINT)
        assert process.wait(PATIENCE) == 0


def test_sigterm_lets_an_open_request_finish(upstream, database):
    upstream.hold = "/search"
    with (
        ThreadPoolExecutor() as pool,
        command(database, "--upstream", upstream.url) as process,
        client_of(process) as client,
    ):
        response = pool.submit(rank, client)
        assert upstream.holding.wait(PATIENCE)
        process.terminate()
        assert any("Waiting for connections to close" in line for line in process.stderr)
        upstream.released.set()
        assert names(response.result())[0] == BEST_SHOES[1]
        assert process.wait(PATIENCE) == 0
        assert complaints(process) == []
    assert len(audited(database)) == 1


def test_a_port_in_use_is_named(database):
    with listen() as taken:
        port = taken.getsockname()[1]
        with command(database, f"--port={port}") as process:
            assert f"cannot listen on port {port}" in process.stderr.read()
            assert process.wait(PATIENCE) == 2


def test_an_unknown_user_gets_the_fallback(start):
    assert names(rank(start(), user=404))[0] == BEST_SHOES[None]


def test_a_slow_profile_gets_the_fallback(start, upstream):
    upstream.hold = "/users"
    assert names(rank(start(profile_timeout=0.01)))[0] == BEST_SHOES[None]


def test_a_request_past_its_deadline_gets_504_and_no_audit_record(start, upstream, database):
    upstream.hold = "/search"
    client = start(deadline=0.2)
    assert rank(client).status_code == 504
    requests = client.get("/stats").json()["requests"]
    assert (requests["failed"], requests["in_flight"]) == (1, 0)
    assert audited(database) == []


def test_a_failed_search_gets_502_without_waiting_for_the_profile(start, upstream, database):
    upstream.hold, upstream.fail = "/users", "/search"
    assert rank(start(deadline=600, profile_timeout=600)).status_code == 502
    assert audited(database) == []


def test_overload_gets_503_until_there_is_room(start, upstream):
    upstream.hold = "/search"
    client = start(max_in_flight=1, max_queued=0)
    with ThreadPoolExecutor() as pool:
        admitted = pool.submit(rank, client)
        assert upstream.holding.wait(PATIENCE)
        refused = rank(client)
        upstream.released.set()
    assert (refused.status_code, refused.headers["Retry-After"]) == (503, "1")
    assert admitted.result().status_code == rank(client).status_code == 200


def test_concurrent_requests_share_a_batch_and_get_their_own_answers(start):
    client = start(batch_size=4, batch_timeout=600)
    asked = [(1, "shoes"), (2, "jacket"), (1, "no such thing"), (2, "shoes")]
    with ThreadPoolExecutor(len(asked)) as pool:
        answers = list(pool.map(lambda pair: names(rank(client, *pair))[:1], asked))
    assert answers == [[BEST_SHOES[1]], ["dinner jacket"], [], [BEST_SHOES[2]]]
    batches = client.get("/stats").json()["batches"]["score"]
    assert (batches["count"], batches["max_size"]) == (1, 4)


def test_odd_input_is_stored_as_text_or_refused(start, database):
    client = start()
    query = "'); -- é&user=2"
    assert names(rank(client, query=query)) == []
    assert rank(client, user=2**63).status_code == 422
    assert audited(database) == [(1, query, [])]


def test_the_request_traces_with_no_warning_and_runs_as_compiled_segments(
    start, monkeypatch, capsys
):
    monkeypatch.setenv("ASYNCRT_DUMP_CODE", "1")
    monkeypatch.delenv("ASYNCRT_COMPILE", raising=False)
    callers, original = [], model.features

    def features(profile, items):
        callers.append(inspect.stack(0)[1].function)
        return original(profile, items)

    monkeypatch.setattr(model, "features", features)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", asyncrt.TraceWarning)
        assert names(rank(start()))[0] == BEST_SHOES[1]
    assert caught == []
    segments = re.findall(r"^def (\w+)\(turn, frame\)", capsys.readouterr().err, re.MULTILINE)
    assert len(segments) > 1
    assert len(callers) == 1 and callers[0] in segments
