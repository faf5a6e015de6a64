"""`ChromeTrace`, read back by the rules of the Trace Event format."""

import asyncio
import itertools
import json
import threading
from collections import defaultdict

import pytest

import asyncrt
from tests.runtime.support import Boom, Stage, block, func, inline, later, load, op, wait


class Viewer:
    """Loads a trace as a viewer does, and refuses what one would drop or draw wrongly."""

    def __init__(self, path):
        phases = defaultdict(list)
        for event in json.loads(path.read_bytes())["traceEvents"]:
            assert isinstance(event["name"], str) and isinstance(event["pid"], int)
            phases[event["ph"]].append(event)
        assert phases.keys() <= {"M", "X", "s", "f"}
        self.slices = phases["X"]
        self.tracks = {
            event["tid"]: event["args"]["name"]
            for event in phases["M"]
            if event["name"] == "thread_name"
        }
        for each in self.slices:
            assert each["ts"] >= 0 and each["dur"] >= 0 and each["tid"] in self.tracks
        in_order = sorted(self.slices, key=lambda each: (each["tid"], each["ts"]))
        for first, second in itertools.pairwise(in_order):
            assert first["tid"] != second["tid"] or first["ts"] + first["dur"] <= second["ts"]
        self.arrows = self._bind(phases["s"], phases["f"])

    def _bind(self, starts, finishes):
        """The ends of an arrow share a category, a name and an id, and each lies in a slice."""
        by_key = {(end["cat"], end["name"], end["id"]): end for end in finishes}
        assert len(by_key) == len(finishes) == len(starts)
        arrows = []
        for start in starts:
            finish = by_key.pop((start["cat"], start["name"], start["id"]))
            assert finish["bp"] == "e"  # Without it the arrow ends on the next slice.
            assert start["ts"] < finish["ts"]
            arrows.append((self._around(start), self._around(finish)))
        return arrows

    def _around(self, end):
        # Strictly inside, since viewers order events with equal times as they please.
        (found,) = [
            each
            for each in self.slices
            if (each["pid"], each["tid"]) == (end["pid"], end["tid"])
            and each["ts"] < end["ts"] < each["ts"] + each["dur"]
        ]
        return found

    def named(self, name):
        (found,) = [each for each in self.slices if each["name"] == name]
        return found

    def track_of(self, name):
        return self.tracks[self.named(name)["tid"]]

    def path(self):
        """The names along the arrows, which must form one line."""
        assert all(first[1] is second[0] for first, second in itertools.pairwise(self.arrows))
        return [each["name"] for each in (self.arrows[0][0], *(end for _, end in self.arrows))]


@pytest.fixture
def trace(stage, caplog):
    yield asyncrt.ChromeTrace()
    assert [each for each in caplog.get_records("call") if each.levelname == "ERROR"] == []


@pytest.fixture
def view(trace, tmp_path):
    def save_and_read(observer=trace):
        observer.save(tmp_path / "trace.json")
        return Viewer(tmp_path / "trace.json")

    return save_and_read


def watch(function, trace, **options):
    return asyncrt.Runtime(observers=[trace], **options).load(function)


def step(name, **options):
    return asyncrt.kernel(name=f"traced.{name}", **options)(lambda *values: 1)


first, second, last = (step(name, cost=900) for name in ("first", "second", "last"))
heavy, heavier = step("heavy", cost=5000), step("heavier", cost=9000)


def side():
    return inline(tag="side")


@asyncrt.kernel(name="traced.slow")
async def slow(value, *, tag=""):
    """It ends after `side`, which is therefore off the critical path."""
    await Stage.current.started("side")
    return await later(value, tag=tag)


async def test_each_kernel_is_on_the_track_of_its_thread(trace, view, stage, tier):
    stage.release("open")
    await watch(asyncrt.function(lambda: heavy(block(later(inline()), tag="open"))), trace)()
    seen = view()
    assert seen.track_of("t.inline") == threading.current_thread().name
    assert seen.track_of("t.later") == "tasks"
    assert seen.track_of("t.block") == stage.threads["open"].name
    assert seen.track_of("traced.heavy").startswith("asyncrt-compute")
    assert seen.track_of("<lambda>") == "requests"
    assert seen.named("traced.heavy")["args"]["cost"] == 5000


async def test_a_thread_kernel_with_a_timeout_is_not_drawn_on_the_loops_thread(trace, view):
    guarded = step("guarded", timeout=60)
    await watch(asyncrt.function(lambda: guarded()), trace)()
    assert view().track_of("traced.guarded") == "tasks"


async def test_waiting_for_a_worker_is_queue_time_and_not_run_time(trace, view):
    await watch(asyncrt.function(lambda: (heavy(), heavier())), trace, threads=1)()
    seen = view()
    earlier, waited = sorted(
        [seen.named("traced.heavy"), seen.named("traced.heavier")], key=lambda each: each["ts"]
    )
    assert waited["ts"] >= earlier["ts"] + earlier["dur"]
    since_ready = waited["ts"] - seen.named("<lambda>")["ts"]
    assert waited["args"]["queue_us"] == pytest.approx(since_ready, abs=0.01)


async def test_arrows_pass_through_a_run_of_kernels_on_one_thread(trace, view):
    await watch(asyncrt.function(lambda: last(heavier(heavy(first())))), trace)()
    seen = view()
    assert seen.path() == ["traced.first", "traced.heavy", "traced.heavier", "traced.last"]
    assert seen.track_of("traced.heavy") == seen.track_of("traced.heavier")


async def test_arrows_pass_into_and_out_of_a_call(trace, view, stage):
    callee = func("x", "y", op("y", "later", "x"), name="callee")
    call = "%b = tfrt.call @callee(%a) : (i32) -> i32"
    text = callee + func("", "c", op("a", "block", tag="open"), call, op("c", "inline", "b"))
    main = load(text, observers=[trace])
    stage.release("open")
    await main()
    assert view().path() == ["t.block", "t.later", "t.inline"]


def through_cond(x):
    return asyncrt.cond(x, lambda: slow(x), lambda: x)


def through_map(x):
    return asyncrt.map(slow, [x])


def through_recover(x):
    return asyncrt.recover(slow(x, tag="bad"), default=0)


def through_a_skipped_kernel(x):
    return asyncrt.recover(second(slow(x, tag="bad")), default=0)


def through_loop(x):
    return asyncrt.while_loop(lambda going, _: going, lambda _, y: (False, slow(y)), (x, x))[1]


@pytest.mark.parametrize(
    "middle",
    [slow, through_cond, through_map, through_recover, through_a_skipped_kernel, through_loop],
)
async def test_arrows_follow_the_operand_that_came_last(middle, trace, view):
    await watch(asyncrt.function(lambda: last(middle(first()), side())), trace)()
    path = [name for name in view().path() if not name.startswith("py.")]
    assert path == ["traced.first", "traced.slow", "traced.last"]


async def test_concurrent_requests_get_tracks_and_arrows_of_their_own(trace, view, stage):
    call = watch(asyncrt.function(lambda: last(wait(first(), tag="held"))), trace)
    calls = asyncio.gather(*(call() for _ in range(5)))
    await stage.started("held")
    stage.release("held")
    await calls
    seen = view()
    assert list(seen.tracks.values()).count("requests") == 5
    assert len(seen.arrows) == 10
    assert all(start["args"]["request"] == end["args"]["request"] for start, end in seen.arrows)


async def test_names_and_errors_with_markup_stay_text(trace, view):
    name = '</script>"\\\n<b>é\u2028'

    @asyncrt.kernel(name=name)
    def fail():
        raise Boom(name)

    with pytest.raises(Boom):
        await watch(asyncrt.function(lambda: fail()), trace)()
    seen = view()
    assert seen.named(name)["args"]["error"] == f"Boom: {name}"
    assert seen.named("<lambda>")["args"]["error"] == f"Boom: {name}"


async def test_only_the_latest_events_are_kept_and_no_arrow_dangles(view):
    trace = asyncrt.ChromeTrace(max_events=5)
    call = watch(asyncrt.function(lambda: last(first())), trace)
    for _ in range(10):
        await call()
    seen = view(trace)
    assert len(seen.slices) == 5
    assert seen.path() == ["traced.first", "traced.last"]


def test_a_trace_of_nothing_is_valid(view):
    assert view().slices == []
