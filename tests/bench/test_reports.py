"""The stored format, the HTML page and the HdrHistogram log."""

import asyncio
import csv
import io
import itertools
import json
from html.parser import HTMLParser
from pathlib import Path

import pytest
from pytest import approx

import asyncrt
from asyncrt.bench.comparison import read_result
from asyncrt.bench.exports import to_csv, to_hdr, to_html, to_json
from asyncrt.bench.recording import COMPLETED, FAILED, Recording
from asyncrt.bench.settings import Load
from asyncrt.bench.tables import tables
from asyncrt.bench.text import print_ruled, report_text, title_of
from tests.bench import targets
from tests.bench.simulation import simulate, sleeper

STORED = Path(__file__).with_name("result.json")
HOSTILE = '</title><script>"&[bold]:smile:'


class Page(HTMLParser):
    def __init__(self, document):
        super().__init__()
        self.tags, self.attributes, self.text = [], set(), ""
        self.feed(to_html(document).decode())

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.attributes.update(name for name, _ in attributes)

    def handle_data(self, data):
        self.text += data


def layout(value, path=""):
    """Return the path of every field."""
    if isinstance(value, dict):
        return {path}.union(*(layout(item, f"{path}/{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {path}.union(*(layout(item, path) for item in value))
    return {path}


async def test_a_new_result_has_the_fields_of_the_stored_one():
    turns = itertools.count()

    async def target():
        if next(turns) % 5 == 0:
            await targets.fails()
        await targets.traced()

    options = {"rate": [200, 400], "duration": 0.1, "warmup": 0, "budget": "p50=1s"}
    result = json.loads(to_json((await asyncrt.benchmark(target, **options)).data))
    stored = read_result(str(STORED))
    assert result["format"] == stored["format"] == 1
    assert layout(result) >= layout(json.loads(STORED.read_text()))


def test_the_page_holds_its_charts_and_needs_no_network():
    page = Page(read_result(str(STORED)))
    assert page.tags.count("svg") == 3
    for title in ("by percentile", "over time", "against throughput", "Kernels", "double"):
        assert title in page.text
    assert not {"script", "link", "img"} & set(page.tags)
    assert not {"src", "href"} & page.attributes
    assert "url(" not in page.text


def test_names_stay_text(capsys):
    result = read_result(str(STORED))
    name = f"{HOSTILE}\n\udcff"
    result["target"] = result["failures"][0]["message"] = name
    result["profile"]["kernels"][0] |= {"name": name, "location": None}
    shown = rf"{HOSTILE}\n\udcff"
    page = Page(result)
    assert "script" not in page.tags
    assert page.text.count(shown) == 4
    assert report_text(result).count(shown) == 3
    print_ruled(title_of(result), tables(result, 5))
    assert capsys.readouterr().out.count(shown) >= 2
    assert json.loads(to_json(result))["target"] == name


@pytest.mark.parametrize("seconds", [0, 3, 99])
def test_runs_with_no_spread_or_no_samples_still_render(seconds):
    result = simulate(sleeper(seconds), rates=(0.6 if seconds else 100,), seed=seconds)
    assert "Latency at" in Page(result).text


def test_a_run_with_only_failures_charts_only_its_errors():
    async def target():
        raise asyncio.InvalidStateError

    page = Page(simulate(target, rates=(10,)))
    assert page.tags.count("svg") == 1
    assert page.text.index("the run failed") < page.text.index("Latency at")
    assert "errors/s at 0: " in page.text


def test_the_page_draws_budgets_and_no_chart_of_one_point():
    page = Page(simulate(sleeper(0.005), rates=(100,), budget=["p99=20ms,throughput=90"]))
    assert "against throughput" not in page.text
    assert page.text.count("budget: p99 20 ms") == 2
    assert page.text.count("budget: throughput 90/s") == 1
    assert "svg" not in Page(simulate(sleeper(0.005), requests=1)).tags


def test_the_csv_has_a_row_for_each_measured_request():
    recording = Recording(Load(rate=2.0), opens=1.0, closes=2.0)
    cause = recording.causes.number_of(ValueError('=1,"a"\n'))
    recording.add(0.5, 0.5, 0.6, COMPLETED)
    recording.add(1.5, 1.5, 1.75, FAILED, 500, cause)
    recording.add(1.0, 1.25, 2.0, COMPLETED, 200)
    first, second = csv.DictReader(io.StringIO(to_csv([recording]).decode()))
    times = [float(first[name]) for name in ("rate", "start", "latency", "lateness")]
    assert times == [2, 0, 1, 0.25]
    assert (first["outcome"], first["status"], first["error"]) == ("completed", "200", "")
    assert (second["outcome"], second["error"]) == ("failed", r'ValueError: =1,"a"\n')


def test_a_narrow_terminal_cuts_no_figure(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "40")
    result = simulate(sleeper(0.00512), rates=(10, 20))
    print_ruled("", tables(result, 5))
    assert capsys.readouterr().out.count("5.12 ms") == report_text(result).count("5.12 ms")


def test_the_hdr_log_keeps_every_sample(tmp_path):
    pytest.importorskip("hdrh")
    from hdrh.histogram import HdrHistogram
    from hdrh.log import HistogramLogReader

    recording = Recording(Load(rate=100), opens=0.0, closes=3.0)
    for index, latency in enumerate([2e-6] * 150 + [0.005] * 149 + [7200.0]):
        recording.add(index / 100, index / 100, index / 100 + latency, COMPLETED)
    (tmp_path / "r.hlog").write_bytes(to_hdr(recording))

    whole = HdrHistogram(1, 10**13, 3)
    reader = HistogramLogReader(tmp_path / "r.hlog", whole)
    intervals = list(iter(reader.get_next_interval_histogram, None))
    reader.close()
    assert [interval.get_total_count() for interval in intervals] == [100, 100, 100]
    for interval in intervals:
        whole.add(interval)
    values = [whole.get_value_at_percentile(percent) for percent in (25, 90, 100)]
    assert values == approx([2e3, 5e6, 7.2e12], rel=2e-3)
