"""A result as one HTML file. It is built as a tree, so names can only ever be text."""

import math
import re
from collections.abc import Iterator
from xml.etree.ElementTree import Element, SubElement, tostring

from asyncrt.bench.charts import Axis, Chart, Limit, Series, line_chart, linear_ticks
from asyncrt.bench.document import Document, Percentiles, Verdict, count_errors, runs_of
from asyncrt.bench.settings import THROUGHPUT
from asyncrt.bench.tables import Table, alarms, heading, tables, warnings
from asyncrt.bench.units import duration, number
from asyncrt.values.text import printable

_KERNEL_ROWS = 100
_CHARTED = ("p50", "p99", "max")
_OF_LATENCY = re.compile(r"p[\d.]+|mean|max")  # the names of such budgets
_STYLE = """
:root { color-scheme: light dark; --rule: #8884; --faint: #777; }
body { font: 15px/1.5 system-ui, sans-serif; max-width: 880px; margin: 2em auto; padding: 0 1em; }
h1 { font-size: 1.5em; margin: 0; overflow-wrap: anywhere; }
h2 { font-size: 1.1em; margin: 1.8em 0 .4em; }
p { margin: .3em 0; overflow-wrap: anywhere; }
.faint { color: var(--faint); }
.warning { border-left: 4px solid #e69f00; background: #e69f0020; padding: .3em .8em; }
.alarm { border-color: #d1495b; background: #d1495b20; font-weight: 600; }
.scroll { overflow-x: auto; margin-bottom: .6em; }
table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums; }
th, td { padding: .25em .45em; border-bottom: 1px solid var(--rule); text-align: right; }
th, td { white-space: nowrap; }
.label { text-align: left; }
.label:first-child { white-space: normal; overflow-wrap: anywhere; min-width: 5em; }
.strong { font-weight: 600; } .good { color: #00875a; } .bad { color: #d1495b; }
.doubtful { color: #b07900; }
svg text { font-size: 12px; fill: var(--faint); }
.end { text-anchor: end; } .middle { text-anchor: middle; }
.grid { stroke: var(--rule); }
.line { fill: none; stroke: currentColor; stroke-width: 2; stroke-linejoin: round; }
.dot, svg .legend { fill: currentColor; } .hidden:not(:hover) { opacity: 0; }
.series0 { color: #2b83c6; } .series1 { color: #e69f00; } .series2 { color: #cc79a7; }
.series3 { color: #d1495b; }
.budget { stroke: CanvasText; stroke-dasharray: 6 4; }
svg .budget-label { fill: CanvasText; stroke: Canvas; stroke-width: 3; paint-order: stroke; }
"""


def render_page(document: Document) -> str:
    name = printable(document["target"])
    page = Element("html", lang="en")
    head = SubElement(page, "head")
    SubElement(head, "meta", charset="utf-8")
    SubElement(head, "meta", name="viewport", content="width=device-width, initial-scale=1")
    _add(head, "title", f"{name}: asyncrt bench")
    _add(head, "style", _STYLE)

    body = SubElement(page, "body")
    _add(body, "h1", name)
    _add(body, "p", heading(document), "faint")
    for warning in warnings(document):
        _add(body, "p", warning, "warning alarm" if warning in alarms(document) else "warning")
    figures = list(tables(document, _KERNEL_ROWS))
    kernels = [figures.pop()] if document["profile"] else []
    for table in figures:
        _add_table(body, table)
    for chart in _charts(document):
        if any(len(line.points) > 1 for line in chart.series):  # The tables show a single point.
            _add(body, "h2", chart.title)
            body.append(line_chart(chart))
    for table in kernels:
        _add_table(body, table)
    _add(body, "h2", "Settings and machine")
    for facts in ({"started": document["started"]}, document["settings"], document["machine"]):
        shown = (f"{key}: {value}" for key, value in facts.items() if value not in ([], None))
        _add(body, "p", " · ".join(shown), "faint")
    return f"<!DOCTYPE html>\n{tostring(page, encoding='unicode', method='html')}\n"


def _add(parent: Element, tag: str, text: str = "", classes: str = "") -> Element:
    element = SubElement(parent, tag, {"class": classes} if classes else {})
    element.text = text
    return element


def _add_table(body: Element, table: Table) -> None:
    _add(body, "h2", table.title)
    grid = SubElement(_add(body, "div", classes="scroll"), "table")
    for tag, cells, tone in [("th", table.header, ""), *(("td", *row) for row in table.rows)]:
        line = _add(grid, "tr", classes=tone)
        for index, cell in enumerate(cells):
            _add(line, tag, cell, "label" if index < table.labels else "")
    for note in table.notes:
        _add(body, "p", note)


def _charts(document: Document) -> Iterator[Chart]:
    verdicts = document["budgets"]
    limits = [_limit(v, duration(v["limit"])) for v in verdicts if _OF_LATENCY.fullmatch(v["name"])]
    least = [_limit(v, f"{number(v['limit'])}/s") for v in verdicts if v["name"] == THROUGHPUT]

    if document["curve"]:
        points = [(2 - math.log10(100 - percent), time) for percent, time in document["curve"]]
        nines = range(max(1, math.ceil(round(points[-1][0], 6))) + 1)
        axis = Axis("percentile", nines, lambda count: f"{100 - 100 / 10**count:.8g}%")
        yield Chart(
            "Latency by percentile", axis, [Series("latency", points, 0)], limits, has_legend=False
        )

    ticks, timeline = linear_ticks(document["duration"]), document["timeline"]
    axis = Axis("planned start", ticks, _time_label)
    series = _series([(part["start"], part["latency"]) for part in timeline])
    yield Chart("Latency over time", axis, series, limits)
    series = _series([(p["start"], p["first_item"]) for p in timeline if p["first_item"]])
    firsts = [_limit(v, duration(v["limit"])) for v in verdicts if "first_item" in v["name"]]
    yield Chart("Time to the first item", axis, series, firsts)

    traffic = document["traffic"] if count_errors(document)[1] > 1 else []
    series = [
        Series("completed/s", [(part["start"], part["throughput"]) for part in traffic], 0),
        Series("errors/s", [(part["start"], part["errors"]) for part in traffic], 3),
    ]
    axis = Axis("time", ticks, _time_label)
    yield Chart("Throughput and errors over time", axis, series, least, shows_rates=True)

    runs = runs_of(document)
    ticks = linear_ticks(max(run["throughput"] for run in runs))
    series = _series([(run["throughput"], run["latency"]) for run in runs])
    axis = Axis("requests completed per second", ticks, number)
    yield Chart("Latency against throughput", axis, series, limits)


def _limit(verdict: Verdict, shown: str) -> Limit:
    return Limit(f"budget: {verdict['name']} {shown}", verdict["limit"])


def _time_label(seconds: float) -> str:
    return duration(seconds) if seconds else "0"


def _series(points: list[tuple[float, Percentiles]]) -> list[Series]:
    """With few samples p99 is the maximum. Its line would hide that one, so they share a name."""
    series: list[Series] = []
    for colour, name in enumerate(_CHARTED):
        line = [(x, time) for x, times in points if (time := times[name]) is not None]
        if series and series[-1].points == line:
            series[-1] = series[-1]._replace(name=f"{series[-1].name} = {name}")
        else:
            series.append(Series(name, line, colour))
    return series
