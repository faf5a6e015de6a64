"""Line charts as inline SVG, so that a page needs no script, no network and no extra."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import NamedTuple
from xml.etree.ElementTree import Element, SubElement

from asyncrt.bench.units import duration, number

_WIDTH, _HEIGHT = 880, 300
_LEFT, _RIGHT, _TOP, _BOTTOM = 72, 850, 30, 255
_SHORTEST = 1e-7  # a logarithmic axis cannot show 0
_MOST_DOTS = 30


class Axis(NamedTuple):
    title: str
    ticks: Sequence[float]  # ascending; the first and the last are its ends
    label: Callable[[float], str]


class Series(NamedTuple):
    name: str
    points: Sequence[tuple[float, float]]  # a place on the horizontal axis, and a value
    colour: int  # which of the page's colours


class Limit(NamedTuple):
    """A budget, which is drawn as a dashed line across the chart."""

    label: str
    value: float


class Chart(NamedTuple):
    title: str
    axis: Axis
    series: Sequence[Series]
    limits: Sequence[Limit] = ()
    shows_rates: bool = False  # on a linear scale from 0; otherwise times, on a logarithmic one
    has_legend: bool = True


def linear_ticks(highest: float) -> list[float]:
    """Return round numbers from 0 to at least `highest`."""
    highest = highest or 1.0
    magnitude = 10.0 ** math.floor(math.log10(highest / 8))
    step = next(magnitude * m for m in (1, 2, 5, 10) if highest / (magnitude * m) <= 10)
    return [index * step for index in range(math.ceil(round(highest / step, 6)) + 1)]


def _time_ticks(low: float, high: float) -> list[float]:
    decades = range(math.floor(math.log10(low)) - 1, math.ceil(math.log10(high)) + 2)
    mantissas = (1,) if high > 300 * low else (1, 2, 5) if high > 8 * low else (1, 1.5, 2, 3, 5, 7)
    ticks = [m * 10.0**decade for decade, m in itertools.product(decades, mantissas)]
    first = max(tick for tick in ticks if tick <= low)
    last = min(tick for tick in ticks if tick > high)
    return [tick for tick in ticks if first <= tick <= last]


def line_chart(chart: Chart) -> Element:
    """Draw a chart, which must have at least one point."""
    title, axis, series, limits, shows_rates, _ = chart
    values = [value for line in series for _, value in line.points]
    values += [limit.value for limit in limits]
    label: Callable[[float], str] = number if shows_rates else duration
    if shows_rates:
        ticks = linear_ticks(max(values))
    else:
        ticks = _time_ticks(max(min(values), _SHORTEST), max(*values, _SHORTEST))

    def x_of(value: float) -> float:
        share = (value - axis.ticks[0]) / (axis.ticks[-1] - axis.ticks[0])
        return round(_LEFT + share * (_RIGHT - _LEFT), 1)

    def y_of(value: float) -> float:
        if shows_rates:
            share = value / ticks[-1]
        else:
            share = math.log(max(value, _SHORTEST) / ticks[0]) / math.log(ticks[-1] / ticks[0])
        return round(_BOTTOM - share * (_BOTTOM - _TOP), 1)

    svg = Element("svg", {"viewBox": f"0 0 {_WIDTH} {_HEIGHT}", "role": "img", "aria-label": title})
    for tick in ticks:
        _add(svg, "path", "grid", d=f"M{_LEFT} {y_of(tick)}H{_RIGHT}")
        _add(svg, "text", "end", x=_LEFT - 8, y=y_of(tick) + 4).text = label(tick)
    for tick in axis.ticks:
        _add(svg, "path", "grid", d=f"M{x_of(tick)} {_TOP}V{_BOTTOM}")
        _add(svg, "text", "middle", x=x_of(tick), y=_BOTTOM + 18).text = axis.label(tick)
    _add(svg, "text", "middle", x=(_LEFT + _RIGHT) / 2, y=_HEIGHT - 6).text = axis.title

    for index, line in reversed(list(enumerate(series))):  # the first on top
        group = _add(svg, "g", f"series series{line.colour}")
        places = [(x_of(value), y_of(time)) for value, time in line.points]
        _add(group, "polyline", "line", points=" ".join(f"{x},{y}" for x, y in places))
        look = "dot" if len(places) <= _MOST_DOTS else "dot hidden"
        for (x, y), (value, time) in zip(places, line.points, strict=True):
            tip = SubElement(_add(group, "circle", look, cx=x, cy=y, r=3.5), "title")
            tip.text = f"{line.name} at {axis.label(value)}: {label(time)}"
        if chart.has_legend:
            _add(group, "text", "legend", x=_LEFT + 110 * index, y=16).text = f"● {line.name}"
    for index, limit in enumerate(limits):
        y = y_of(limit.value)
        _add(svg, "path", "budget", d=f"M{_LEFT} {y}H{_RIGHT}")
        # Each label has a column of its own, since two budgets may be close together.
        x = _LEFT + 6 + (_RIGHT - _LEFT) * index / max(len(limits), 3)
        _add(svg, "text", "budget-label", x=round(x), y=y - 5).text = limit.label
    return svg


def _add(parent: Element, tag: str, classes: str, **attributes: object) -> Element:
    texts = {name: str(value) for name, value in attributes.items()}
    return SubElement(parent, tag, {"class": classes, **texts})
